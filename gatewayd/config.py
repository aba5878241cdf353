"""The daemon's settings. docs/configuration.md is written from these declarations."""

import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from capture.errors import InputError
from features.network.extractor import DEFAULT_HOSTS
from gatewayd.rules import Rule
from gatewayd.settings import SettingError, setting
from gatewayd.suppression import labels

UNFIT_IN_TOPIC = re.compile(r"[^A-Za-z0-9._-]")


def default_state_dir() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    if os.geteuid() == 0:
        return Path("/var/lib/gatewayd")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "gatewayd"


@dataclass(frozen=True)
class Can:
    channel: str = setting("The channel, such as `can0` or `PCAN_USBBUS1`.")
    interface: str = setting("The python-can interface.", "socketcan")
    bitrate: int | None = setting("Bits a second, for adapters. SocketCAN takes it from `ip link`.", None, (1, 10**8))
    fd: bool | None = setting("Receive CAN FD. Default: on for SocketCAN, else as the driver has it.", None)
    options: dict[str, Any] | None = setting("Further arguments for python-can's `Bus`.", None)

    def bus_arguments(self) -> dict[str, Any]:
        named = {"bitrate": self.bitrate, "fd": self.fd}
        return (self.options or {}) | {name: value for name, value in named.items() if value is not None}


@dataclass(frozen=True)
class Source:
    name: str | None = setting("Names it in events. Default: its interface, channel or file.", None)
    interface: str | None = setting("A network interface, for live IP.", None)
    can: Can | None = setting("A live CAN bus.", None)
    file: Path | None = setting("A recording to replay. The daemon stays up afterwards.", None)
    backend: Literal["ring", "scapy"] = setting("How an `interface` is read. The ring is far faster.", "ring")
    filter: str | None = setting("A tcpdump expression for an `interface`. Needs libpcap.", None)
    promiscuous: bool = setting("Also see an `interface`'s packets for other hosts, as on a mirror port.", True)
    buffer_mb: int = setting("MiB of kernel buffer for an `interface`.", 8, (1, 1024))
    hosts: int = setting("IP hosts tracked at once; each takes about 8 KB in all.", DEFAULT_HOSTS, (64, 1 << 20))
    baseline: Path | None = setting("From `gatewayd learn`. Without one, a live source or a CAN log is learned.", None)
    speed: float = setting("For a `file`: 1 is real time, 0 is flat out.", 1.0, (0, 10**6))

    def __post_init__(self) -> None:
        given = [key for key in ("interface", "can", "file") if getattr(self, key)]
        if len(given) != 1:
            raise SettingError("".join(given[1:2]), "a source needs exactly one of `interface`, `can` and `file`")
        if self.filter and not self.interface:
            raise SettingError("filter", "`filter` applies only to an `interface`")

    @property
    def label(self) -> str:
        return self.name or self.interface or (self.can.channel if self.can else self.file.name if self.file else "")


@dataclass(frozen=True)
class Mqtt:
    url: str = setting("`mqtts://HOST[:PORT]`, or `mqtt://` for a broker on this machine. It must speak MQTT 5.")
    ca: Path | None = setting("The certificate that signed the broker's. Default: the system's store.", None)
    cert: Path | None = setting("This gateway's client certificate.", None)
    key: Path | None = setting("Its private key, unencrypted.", None)
    allow_plaintext: bool = setting("Accept `mqtt://` to another machine.", False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in ("mqtt", "mqtts") and self.host.encode("idna") and parts.port != 0
        except ValueError:
            sound = False
        if not sound or parts.path.strip("/") or parts.query or "@" in parts.netloc:
            raise SettingError("url", "`url` must look like mqtts://broker.example:8883, with no user or path")
        if not (self.tls or self.allow_plaintext or _is_loopback(self.host)):
            raise SettingError(
                "url", "mqtt:// to another machine is unencrypted; use mqtts://, or set `allow_plaintext`"
            )
        if not self.tls and (self.ca or self.cert or self.key):
            raise SettingError("url", "`ca`, `cert` and `key` need an mqtts:// URL")
        if self.key and not self.cert:
            raise SettingError("key", "`key` needs `cert`")

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.tls else 1883)


@dataclass(frozen=True)
class Config:
    sources: tuple[Source, ...] = setting("What to watch.")
    gateway: str | None = setting("Names this gateway in events and topics. Default: the host name.", None)
    state_dir: Path | None = setting(
        "Holds the database. Default: systemd's state directory, `/var/lib/gatewayd` for root, "
        "else `~/.local/state/gatewayd`.",
        None,
    )
    models: tuple[Path, ...] = setting("Bundles that replace the default models, one for each domain.", ())
    mqtt: Mqtt | None = setting("The broker. Without one, events go only to the database and stdout.", None)
    suppress: tuple[Rule, ...] = setting("Rules for what is not to be reported.", ())

    def __post_init__(self) -> None:
        self._check_sources()
        _check_distinct("sources", "sources", [source.label for source in self.sources])
        _check_distinct("suppress", "rules", labels(self.suppress))
        if self.gateway and (UNFIT_IN_TOPIC.search(self.gateway) or len(self.gateway) > 64):
            raise SettingError(
                "gateway", "`gateway` is part of a topic: use up to 64 letters, digits, `.`, `_` and `-`"
            )

    def _check_sources(self) -> None:
        if not self.sources:
            raise SettingError("sources", "`sources` is empty, so there is nothing to watch")
        names = [source.label for source in self.sources]
        for rule in self.suppress:
            if unknown := [name for name in rule.source if name not in names]:
                raise InputError(f"{rule.place}: no source is called `{unknown[0]}`; use {', '.join(names)}")

    @property
    def name(self) -> str:
        return self.gateway or UNFIT_IN_TOPIC.sub("-", socket.gethostname())


@dataclass(frozen=True)
class ScanConfig(Config):
    """The same file as `scan` reads it, whose sources are its recordings."""

    sources: tuple[Source, ...] = setting("Not used.", ())

    def _check_sources(self) -> None:
        pass


def _check_distinct(key: str, things: str, names: Sequence[str]) -> None:
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SettingError(key, f"two {things} are called `{twice}`; give each its own `name`")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
