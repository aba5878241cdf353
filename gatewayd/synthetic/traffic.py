"""Builds IPv4 traffic from conversations, many at a time."""

import ipaddress
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capture.records import ACK, ARP, FIN, ICMP, PSH, RST, SYN, TCP, UDP
from gatewayd.synthetic.episode import spread

Times = NDArray[np.float64]

ECHO_REPLY, UNREACHABLE, ECHO_REQUEST = 0, 3, 8
ARP_REQUEST, ARP_REPLY = 1, 2
MORE_FRAGMENTS, LATER_FRAGMENT = 0x2000, 185
FULL_SEGMENT = 1448
ROW = np.dtype(
    [
        *[("time", "f8"), ("src", "u4"), ("dst", "u4"), ("protocol", "u2"), ("src_port", "u2"), ("dst_port", "u2")],
        *[("detail", "u1"), ("payload", "u2"), ("fragment", "u2"), ("seq", "u4"), ("ack", "u4")],
        *[("serial", "u2"), ("manner", "u1"), ("station", "u4"), ("text", "u1"), ("word", "u2")],
    ]
)
COUNTING, REPEATING, RANDOM, GIVEN = range(4)  # manners: how `seq`, or a datagram's first bytes, go on
DNS_NAME = b"\x00\x00\x00\x00\x03www\x07example\x00\x00\x01\x00\x01"
TEXTS = {  # what payloads begin with. A row's `word` takes the place of ####, in hexadecimal.
    "": b"",
    "ssh": b"SSH-2.0-Generated\r\n",
    "get": b"GET /#### HTTP/1.1\r\n",
    "get login": b"GET /login?user=admin&password=#### HTTP/1.1\r\n",
    "get exploit": b"GET /item?id=####%27+UNION+SELECT+1,2-- HTTP/1.1\r\n",
    "200": b"HTTP/1.1 200 OK\r\n",
    "401": b"HTTP/1.1 401 Unauthorized\r\n",
    "404": b"HTTP/1.1 404 Not Found\r\n",
    "pass": b"PASS ####\r\n",
    "230": b"230 Login successful.\r\n",
    "530": b"530 Login incorrect.\r\n",
    "prompt": b"Password: ",
    "incorrect": b"\r\nLogin incorrect\r\nlogin: ",
    "connect": b"\x10\x19\x00\x04MQTT\x04\xc2\x00\x3c\x00\x01c\x00\x04user\x00\x04####",
    "accepted": b"\x20\x02\x00\x00",
    "unauthorised": b"\x20\x02\x00\x05",
    "publish": b"\x30\xff\x0a\x00\x06t/####",
    "query": b"\x00\x00\x01\x00\x00\x01\x00\x00" + DNS_NAME,  # `seq` gives the ID
    "answer": b"\x00\x00\x81\x80\x00\x01\x00\x01" + DNS_NAME + b"\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x3c\x00\x04####",
}
Turn = tuple[bool, str, int]  # whether the server speaks, its text, and its size if that is more than the text's


def said(name: str, size: int = 0) -> dict[str, Any]:
    """The fields of a packet that begins with one of TEXTS."""
    return {"text": list(TEXTS).index(name), "payload": max(size, len(TEXTS[name]))}


def address(text: str) -> int:
    return int(ipaddress.IPv4Address(text))


def text(host: int) -> str:
    return str(ipaddress.IPv4Address(int(host)))


def mac_text(host: int) -> str:
    return (b"\x02\x00" + int(host).to_bytes(4)).hex(":")


class Traffic:
    """Arguments are numbers or arrays with one value for each conversation."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._parts = [np.empty(0, ROW)]

    def arrivals(self, start_s: float, seconds: float, rate: float) -> Times:
        """At least one time, evenly spaced or at random."""
        count = max(1, round(seconds * rate))
        if self.rng.random() < 0.5:
            return start_s + np.arange(count) / rate
        return np.append(start_s, start_s + np.sort(self.rng.uniform(0, seconds, count - 1)))

    def ports(self, count: int) -> NDArray[np.int64]:
        """Ephemeral ports."""
        return 32768 + (self.rng.integers(28000) + np.arange(count)) % 28000

    def emit(
        self, time: ArrayLike, ends: tuple[Any, ...], protocol: int, reply: bool = False, **fields: ArrayLike
    ) -> None:
        """`ends` is client, server, client's port, server's port. A time of NaN sends nothing."""
        names = ("dst", "src", "dst_port", "src_port") if reply else ("src", "dst", "src_port", "dst_port")
        fields = {"time": time, "protocol": protocol, **dict(zip(names, ends, strict=True)), **fields}
        rows = np.zeros(np.broadcast(*fields.values()).shape, ROW)
        for name, values in fields.items():
            rows[name] = values
        self._parts.append(rows[~np.isnan(rows["time"])].ravel())

    def some(self, times: Times, share: float) -> Times:
        return np.where(self.rng.random(times.shape) < share, times, np.nan)

    def sessions(
        self,
        starts: Times,
        hosts: tuple[ArrayLike, ArrayLike],
        port: ArrayLike,
        rounds: int,
        sizes: tuple[float, float],
        think_s: float = 0.01,
        close: bool = True,
    ) -> None:
        """TCP connections of some requests and responses of about these sizes. A size of 0 sends nothing."""
        ends, delay = (*hosts, self.ports(len(starts)), port), spread(self.rng, 0.0002, 0.05)
        now = self.connect(starts, ends, delay)
        for _ in range(rounds):
            for reply, size in enumerate(sizes):
                segments = int(np.ceil(size / FULL_SEGMENT))
                for segment in range(segments):
                    now = now + delay / segments / 2
                    payload = size / segments * self.rng.uniform(0.8, 1, len(starts)) + 1
                    self.emit(now, ends, TCP, bool(reply), detail=ACK | PSH, payload=payload)
                    if segment % 2 == 0:
                        self.emit(now + 1e-5, ends, TCP, not reply, detail=ACK)
            now = now + think_s * self.rng.uniform(0.5, 1.5, len(starts))
        if close:
            self.close(now, ends, delay)

    def talk(
        self,
        starts: Times,
        hosts: tuple[ArrayLike, ArrayLike],
        port: int,
        turns: Sequence[Turn],
        think_s: float = 0.01,
        varied: bool = True,
    ) -> float:
        """TCP connections in which these things are said, with other words each time if `varied`. Returns their end."""
        ends, delay = (*hosts, self.ports(len(starts)), port), spread(self.rng, 0.0002, 0.05)
        now = self.connect(starts, ends, delay)
        for reply, name, size in turns:
            now = now + (delay if reply else think_s) * self.rng.uniform(0.8, 1.2, len(starts))
            words = self.rng.integers(1 << 16, size=len(starts)) * varied
            self.emit(now, ends, TCP, reply, detail=ACK | PSH, word=words, **said(name, size))
        self.close(now + delay, ends, delay)
        return float(np.nanmax(now))

    def connect(self, starts: Times, ends: tuple[Any, ...], delay: float) -> Times:
        self.emit(starts, ends, TCP, detail=SYN)
        self.emit(starts + delay, ends, TCP, True, detail=SYN | ACK)
        self.emit(starts + 1.1 * delay, ends, TCP, detail=ACK)
        return starts + 1.1 * delay

    def close(self, times: Times, ends: tuple[Any, ...], delay: float) -> None:
        self.emit(times, ends, TCP, detail=FIN | ACK)
        self.emit(times + delay, ends, TCP, True, detail=FIN | ACK)
        self.emit(times + 1.1 * delay, ends, TCP, detail=ACK)

    def arp(
        self, times: ArrayLike, sender: ArrayLike, target: ArrayLike, operation: int, station: ArrayLike = 0
    ) -> None:
        """A host's MAC address is 02:00 and its IP address. `station` gives it another host's."""
        self.emit(times, (sender, target, 0, 0), ARP, detail=operation, station=station)

    def requests(
        self,
        times: Times,
        ends: tuple[Any, ...],
        protocol: int,
        answered: float = 0,
        refused: float = 0,
        sizes: tuple[int, int] = (0, 0),
        flags: int = SYN,
        **fields: Any,
    ) -> None:
        """Single packets, of which these shares get an answer or a refusal."""
        question, answer = {
            TCP: (flags, SYN | ACK),
            ICMP: (ECHO_REQUEST, ECHO_REPLY),
            ARP: (ARP_REQUEST, ARP_REPLY),
            UDP: (0, 0),
        }[protocol]
        self.emit(times, ends, protocol, detail=question, payload=sizes[0], **fields)
        later = times + spread(self.rng, 0.0001, 0.05)
        fate = self.rng.random(times.shape)
        self.emit(np.where(fate < answered, later, np.nan), ends, protocol, True, detail=answer, payload=sizes[1])
        refusals = np.where(fate > 1 - refused, later, np.nan)
        if protocol == TCP:
            self.emit(refusals, ends, TCP, True, detail=RST | ACK)
        elif protocol == UDP:
            self.emit(refusals, ends, ICMP, True, detail=UNREACHABLE, payload=28)

    def rows(self) -> NDArray[np.void]:
        rows = np.concatenate(self._parts)
        rows = rows[np.argsort(rows["time"], kind="stable")]
        rows["serial"] = numbers = np.arange(len(rows), dtype=np.uint32)
        scrambled = numbers * np.uint32(0x9E3779B1)
        rows["seq"] = np.choose(rows["manner"], [numbers, 0, (scrambled ^ scrambled >> 15) * 0x85EBCA6B, rows["seq"]])
        firsts = np.maximum.accumulate(np.where(rows["fragment"] == MORE_FRAGMENTS, numbers, 0))
        sequels = (rows["fragment"] == LATER_FRAGMENT) & (firsts > 0)  # they share their first fragment's identifier
        rows["serial"][sequels], rows["fragment"][sequels] = (
            firsts[sequels],
            LATER_FRAGMENT + (numbers - firsts)[sequels] % 4096,
        )
        return rows
