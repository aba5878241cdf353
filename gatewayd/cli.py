"""The command line. A command's module is imported only when it runs, so that `--help` is instant."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from capture.errors import InputError
from gatewayd import __version__
from gatewayd.log import log, log_to_stderr

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="gatewayd", description="Finds attacks in IP and CAN traffic. It only listens.")
    parser.add_argument("--version", action="version", version=f"gatewayd {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, files: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        if files:
            sub.add_argument("files", nargs="+", type=Path, metavar="FILE", help=f"{files}; - is standard input")
        return sub

    recordings = "a packet capture or a CAN log, plain or .gz, .xz or .bz2"
    demo = command("demo", "watch the daemon find attacks in generated traffic")
    run = command("run", "watch live interfaces and report incidents")
    scan = command("scan", "look for attacks in recordings", recordings)
    learn = command("learn", "learn a vehicle or a network from clean traffic", recordings)
    baseline = command("baseline", "say what a baseline knows, and how sure it is")
    inject = command("inject", "edit attacks into a clean drive, and write it with its labels")
    features = command("features", "export the feature rows of recordings", recordings)
    inputs = "a CSV or Parquet table, a folder of them or, with --labels, a recording"
    train = command("train", "train a model on tables or labelled recordings")
    predict = command("predict", "class each row of a table")
    evaluate = command("evaluate", "score recipes, or a model, on rows that training did not see")
    model = command("model", "look into a bundle").add_subparsers(dest="action", required=True, metavar="ACTION")
    inspect = model.add_parser("inspect", help="check a bundle, and say what it holds")

    demo.add_argument("--seed", type=_natural, default=0, help="picks the traffic (default: 0)")
    run.add_argument("-c", "--config", type=Path, help="a YAML config")
    run.add_argument("-i", "--interface", action="append", default=[], help="an IP interface; may be repeated")
    run.add_argument("--can", action="append", default=[], metavar="CHANNEL", help="a SocketCAN channel; likewise")
    run.add_argument("--state-dir", type=Path, metavar="DIR", help="where incidents are stored")
    scan.add_argument("-c", "--config", type=Path, help="a YAML config, for its `suppress` rules and `models`")
    scan.add_argument("--source", metavar="NAME", help="also apply the rules for this source of the config")
    scan.add_argument("--report", type=Path, metavar="OUT.html", help="a page with timelines, incidents and reasons")
    learn.add_argument("-o", "--output", type=Path, required=True, metavar="BASELINE")
    learn.add_argument("--extend", type=Path, metavar="BASELINE", help="add the files to this one, which may be -o")
    learn.add_argument("--dbc", type=Path, help="gives names, limits and cycle times")
    learn.add_argument("--keep-all", action="store_true", help="also learn what looks like an attack")
    learn.add_argument("--ids", action="store_true", help="also print a line for each ID or device")
    baseline.add_argument("baseline", type=Path, metavar="BASELINE")
    inject.add_argument("file", type=Path, metavar="FILE", help="a clean CAN log; - is standard input")
    inject.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.log", help="a candump log")
    inject.add_argument("--labels", type=Path, metavar="OUT.csv", help="default: beside OUT.log, as OUT.labels.csv")
    inject.add_argument("--attack", action="append", default=[], metavar="NAME,NAME", help="default: one of each")
    inject.add_argument("--id", metavar="HEX", help="the ID to attack (default: at random)")
    inject.add_argument("--bus", help="the bus to attack (default: the busiest)")
    inject.add_argument("--start", type=float, metavar="S", help="seconds from the first frame to the first attack")
    inject.add_argument("--seconds", type=float, default=4.0, metavar="S", help="the length of each (default: 4)")
    inject.add_argument("--seed", type=_natural, default=0, help="picks the details (default: 0)")
    features.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .csv or .parquet file")
    for sub in (run, scan, features):
        sub.add_argument("--baseline", type=Path, help="from `gatewayd learn`")
    for sub in (run, scan):
        sub.add_argument(
            "--model", type=Path, action="append", default=[], metavar="BUNDLE", help="replaces its domain's default"
        )
    for sub in (train, evaluate):
        sub.add_argument("files", nargs="+", type=Path, metavar="INPUT", help=inputs)
    train.add_argument("-o", "--output", type=Path, required=True, metavar="BUNDLE")
    evaluate.add_argument("-o", "--output", type=Path, metavar="OUT.json", help="also write the results here")
    evaluate.add_argument("--report", type=Path, metavar="OUT.html", help="a page with tables and plots")
    for name, sub in (("train", train), ("evaluate", evaluate)):
        if name in argv[:1]:  # the other commands start sooner without these
            importlib.import_module("gatewayd.commands.flags").add_flags(sub, name)
    predict.add_argument("bundle", type=Path, metavar="BUNDLE")
    predict.add_argument("files", nargs="+", type=Path, metavar="TABLE", help="a CSV or Parquet table")
    predict.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.csv")
    predict.add_argument("--keep", action="append", default=[], metavar="COL,COL", help="copy these to the output")
    predict.add_argument("--explain", action="store_true", help="add the reasons for each attack")
    inspect.add_argument("bundle", metavar="BUNDLE", help="a file, or `ip` or `can` for a default model")
    for sub in (demo, scan, train, evaluate, inspect):
        sub.add_argument("--format", choices=("text", "json"), type=str.lower, default="text")
    run.add_argument(
        "--format", choices=("text", "json"), type=str.lower, help="default: text on a terminal, else json"
    )
    return parser


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _load(command: str) -> ModuleType:
    """Imports make objects that live for ever, so the collector is spared looking at them."""
    gc.disable()
    module = importlib.import_module(f"gatewayd.commands.{command}")
    gc.freeze()
    gc.enable()
    return module


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start an idle, spinning thread on every core
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # on a busy machine, threads that spin make training crawl
    arguments = build_parser(sys.argv[1:] if argv is None else argv).parse_args(argv)
    log_to_stderr()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        complete: bool = _load(arguments.command).main(arguments)
        sys.stdout.flush()
    except InputError as error:
        log.error("%s", error)
        return BAD_INPUT
    except BrokenPipeError:  # as in `gatewayd scan ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        log.error("%s", error)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return DONE if complete else BAD_INPUT
