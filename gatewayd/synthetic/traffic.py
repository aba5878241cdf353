"""Builds IPv4 traffic from conversations, many at a time, and writes it as a pcap of headers."""

import ipaddress
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capture.records import ACK, ARP, FIN, ICMP, LINK_ETHERNET, PSH, RST, SYN, TCP, UDP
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
    ]
)


def address(text: str) -> int:
    return int(ipaddress.IPv4Address(text))


def text(host: int) -> str:
    return str(ipaddress.IPv4Address(int(host)))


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
        ends = (*hosts, self.ports(len(starts)), port)
        delay = spread(self.rng, 0.0002, 0.05)
        self.emit(starts, ends, TCP, detail=SYN)
        self.emit(starts + delay, ends, TCP, True, detail=SYN | ACK)
        now = starts + 1.1 * delay
        self.emit(now, ends, TCP, detail=ACK)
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
            self.emit(now, ends, TCP, detail=FIN | ACK)
            self.emit(now + delay, ends, TCP, True, detail=FIN | ACK)
            self.emit(now + 1.1 * delay, ends, TCP, detail=ACK)

    def requests(
        self,
        times: Times,
        ends: tuple[Any, ...],
        protocol: int,
        answered: float = 0,
        refused: float = 0,
        sizes: tuple[int, int] = (0, 0),
        flags: int = SYN,
    ) -> None:
        """Single packets, of which these shares get an answer or a refusal."""
        question, answer = {
            TCP: (flags, SYN | ACK),
            ICMP: (ECHO_REQUEST, ECHO_REPLY),
            ARP: (ARP_REQUEST, ARP_REPLY),
            UDP: (0, 0),
        }[protocol]
        self.emit(times, ends, protocol, detail=question, payload=sizes[0])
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
        return rows[np.argsort(rows["time"], kind="stable")]


def write_pcap(file: BinaryIO, rows: NDArray[np.void], snap: int = 72, header: bool = True) -> None:
    """Every packet is cut, or padded, to `snap` captured bytes."""
    if header:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, LINK_ETHERNET))
    is_arp = rows["protocol"] == ARP
    size = 20 + np.where(rows["protocol"] == TCP, 20, 8) + rows["payload"].astype(np.int64)
    microseconds = np.round(rows["time"] * 1e6).astype(np.int64)
    records = np.zeros((len(rows), 16 + max(snap, 72)), np.uint8)

    def put(offset: int, dtype: str, values: ArrayLike, where: ArrayLike = True) -> None:
        """Offsets count from the Ethernet header."""
        field = records[:, 16 + offset : 16 + offset + np.dtype(dtype).itemsize].view(dtype)[:, 0]
        np.copyto(field, values, "unsafe", where)

    for offset, values in enumerate((*np.divmod(microseconds, 10**6), snap, np.maximum(14 + size, snap))):
        put(4 * offset - 16, "<u4", values)
    for offset, hosts in ((0, rows["dst"]), (6, rows["src"])):
        put(offset, ">u2", 0x0200)
        put(offset + 2, ">u4", hosts)
    put(12, ">u2", np.where(is_arp, ARP, 0x0800))

    words = [0x4500, size, 0, rows["fragment"], 0x4000 | rows["protocol"], 0]
    words += [half for name in ("src", "dst") for half in np.divmod(rows[name], 1 << 16)]
    words[5] = 0xFFFF - (sum(np.asarray(word, np.int64) for word in words) - 1) % 0xFFFF - 1
    for index, word in enumerate(words):
        put(14 + 2 * index, ">u2", word, ~is_arp)
    is_tcp, is_udp, is_icmp = (rows["protocol"] == protocol for protocol in (TCP, UDP, ICMP))
    put(34, ">u2", rows["src_port"], is_tcp | is_udp)
    put(36, ">u2", rows["dst_port"], is_tcp | is_udp)
    put(38, ">u2", size - 20, is_udp)
    put(38, ">u4", rows["seq"], is_tcp)
    put(42, ">u4", rows["ack"], is_tcp)
    put(46, ">u4", 0x5000FFFF | rows["detail"].astype(np.uint32) << 16, is_tcp)  # header size, flags, window

    is_error = is_icmp & (rows["detail"] == UNREACHABLE)
    put(34, "u1", rows["detail"], is_icmp)
    put(38, ">u2", rows["src_port"], is_icmp & ~is_error)  # the echo's identifier
    for offset, dtype, values in (  # the UDP packet that an error quotes
        *((35, "u1", 3), (42, "u1", 0x45), (51, "u1", UDP), (54, ">u4", rows["dst"]), (58, ">u4", rows["src"])),
        *((62, ">u2", rows["dst_port"]), (64, ">u2", rows["src_port"])),
    ):
        put(offset, dtype, values, is_error)

    put(14, ">u8", 0x0001_0800_0604_0000 | rows["detail"].astype(np.uint64), is_arp)
    records[is_arp, 16 + 22 : 16 + 28] = records[is_arp, 16 + 6 : 16 + 12]
    put(28, ">u4", rows["src"], is_arp)
    put(38, ">u4", rows["dst"], is_arp)
    file.write(records[:, : 16 + snap].tobytes())
