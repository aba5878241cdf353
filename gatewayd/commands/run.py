"""`gatewayd run`: the daemon, until SIGTERM or Ctrl-C."""

import json
import os
import signal
import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial

from capture.errors import InputError
from gatewayd.config import Can, Config, Source
from gatewayd.daemon import Daemon
from gatewayd.incidents import Event
from gatewayd.log import log
from gatewayd.settings import SettingError, read_settings
from gatewayd.terminal import event_line


def main(arguments: Namespace) -> bool:
    config = _config(arguments)
    form = arguments.format or ("text" if sys.stdout.isatty() else "json")
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    with Daemon(config, partial(_show, form)) as daemon:
        log.info("%s is watching %s", config.name, ", ".join(source.label for source in config.sources))
        daemon.run(lambda: bool(signals))
    return True


def _config(arguments: Namespace) -> Config:
    if bool(arguments.config) == bool(arguments.interface or arguments.can):
        raise InputError("`run` needs either -c CONFIG, or -i INTERFACE and --can CHANNEL")
    if arguments.baseline and arguments.config:
        raise InputError("--baseline goes with -i or --can; in a config, set `baseline` on the source")
    if arguments.config:
        config = read_settings(arguments.config, Config)
    else:
        try:
            sources = [Source(interface=name, baseline=arguments.baseline) for name in arguments.interface]
            sources += [Source(can=Can(channel), baseline=arguments.baseline) for channel in arguments.can]
            config = Config(tuple(sources))
        except SettingError as error:
            raise InputError(str(error)) from error
    return replace(
        config, state_dir=arguments.state_dir or config.state_dir, models=tuple(arguments.model) or config.models
    )


def _show(form: str, event: Event) -> None:
    try:
        print(json.dumps(event) if form == "json" else event_line(event), flush=True)
    except OSError as error:  # the database and the broker still get every event
        log.warning("standard output failed (%s), and is no longer written", error.strerror)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
