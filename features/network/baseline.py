"""What ordinary traffic on an IP network looks like, device by device. The field names here are the file format."""

import ipaddress
import re
from dataclasses import dataclass

MAX_DEVICES = 1024
MAX_ACQUAINTANCES = 32 * MAX_DEVICES  # peers, services and names, of all devices together
MAX_HABITS = 1024
SHORTEST_DEVICE_S = 60.0  # for which one must have been known, before it is judged
MAC_ADDRESS = re.compile(r"([0-9a-f]{2}:){5}[0-9a-f]{2}")
SERVICE = re.compile(r"\d{1,5}/\d{1,5}")
MEASURES = (  # as counters.pxd orders them
    *("strange_upload", "strangers", "strange_services", "strange_flows"),
    *("upload", "sessions", "sent_packets", "visits"),
)


@dataclass(frozen=True)
class DeviceBaseline:
    address: str
    mac: str  # empty if it is behind a router
    seconds: float
    peers: tuple[str, ...]  # a private host's address, or the first of a public /24 or /48
    services: tuple[str, ...]  # that it uses, as protocol/port
    names: tuple[int, ...]  # digests of those that it looks up
    peaks: tuple[float, ...]  # the most in 5 minutes, for each of MEASURES

    def __post_init__(self) -> None:
        for address in (self.address, *self.peers):
            ipaddress.ip_address(address.replace("%", "/"))  # a zone has no place in a packet
        sound = all(map(SERVICE.fullmatch, self.services)) and (not self.mac or MAC_ADDRESS.fullmatch(self.mac))
        numbers = (self.seconds, *self.peaks, *self.names)
        if not sound or len(self.peaks) != len(MEASURES) or not all(0 <= number < 2**53 for number in numbers):
            raise ValueError("a device is out of range")


@dataclass(frozen=True)
class Habit:
    """What looks like an attack, and went on all through the learning."""

    family: str
    kind: str  # of the window
    src: str  # empty where that kind of window has none
    dst: str
    peak: float  # of its detector's evidence

    def __post_init__(self) -> None:
        if not 0 <= self.peak < 2**53:
            raise ValueError("a habit is out of range")

    @property
    def window(self) -> tuple[str, str, str, str]:
        return self.family, self.kind, self.src, self.dst


@dataclass(frozen=True)
class NetworkBaseline:
    seconds: float = 0.0
    devices: tuple[DeviceBaseline, ...] = ()
    habits: tuple[Habit, ...] = ()

    def __post_init__(self) -> None:
        known = sum(len(one.peers) + len(one.services) + len(one.names) for one in self.devices)
        if len(self.devices) > MAX_DEVICES or known > MAX_ACQUAINTANCES or not 0 <= self.seconds < 2**53:
            raise ValueError("a network is out of range")
