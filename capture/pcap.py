# cython: boundscheck=True
"""Finds the IP packets, or else the CAN frames, in pcap and pcapng files. The other sort is counted as skipped.

pcap:   a 24-byte header, then records of seconds, fraction, captured size, wire size, packet.
pcapng: blocks of type, size, body, size. A section block sets the byte order and forgets the interfaces.

A CAN frame's ID is big-endian under link type 227, and in the file's byte order behind a Linux cooked header.
"""

from collections.abc import Iterable

import cython
import numpy as np
from cython.cimports.capture.frames import CAN_DATA, CAN_FD_FLAGS, CAN_FD_MTU, CAN_LENGTH, FrameDecoder
from cython.cimports.capture.machine import swap_bytes
from cython.cimports.capture.parser import PacketParser
from cython.cimports.capture.records import (
    BATCH_RECORDS,
    LINK_COOKED,
    LINK_COOKED_V2,
    LINK_SOCKETCAN,
    MAX_ID,
    MAX_STANDARD_ID,
    Bytes,
)
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from numpy.typing import NDArray

NANOSECOND_MAGICS = (b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d")
PCAP_MAGICS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", *NANOSECOND_MAGICS)
PCAPNG_MAGIC = b"\x0a\x0d\x0d\x0a"
MAX_BLOCK_BYTES = 1 << 24
LINK_NAMES = {
    0: "loopback",
    1: "Ethernet",
    9: "PPP",
    50: "PPP in HDLC",
    104: "Cisco HDLC",
    105: "802.11",
    113: "Linux cooked",
    119: "802.11 Prism",
    127: "802.11 radiotap",
    163: "802.11 AVS",
    192: "PPI",
    195: "802.15.4",
    201: "Bluetooth HCI",
    220: "USB",
    239: "NFLOG",
    253: "netlink",
    276: "Linux cooked v2",
}

MAX_PACKET_BYTES = cython.declare(uint32_t, 1 << 19)
MAX_INTERFACES = cython.declare(uint32_t, 4096)
MAX_SECONDS = cython.declare(int64_t, 1 << 32)  # as in pcap; keeps nanoseconds well inside 63 bits
SECOND_NS = cython.declare(int64_t, 1_000_000_000)

SECTION_BLOCK = cython.declare(uint32_t, 0x0A0D0D0A)
INTERFACE_BLOCK = cython.declare(uint32_t, 1)
OLD_PACKET_BLOCK = cython.declare(uint32_t, 2)
SIMPLE_PACKET_BLOCK = cython.declare(uint32_t, 3)
PACKET_BLOCK = cython.declare(uint32_t, 6)
NAME_OPTION = cython.declare(uint32_t, 2)
RESOLUTION_OPTION = cython.declare(uint32_t, 9)
OFFSET_OPTION = cython.declare(uint32_t, 14)

PROTOCOL_CAN = cython.declare(cython.int, 0x0C)  # in a cooked header
PROTOCOL_CAN_FD = cython.declare(cython.int, 0x0D)
PROTOCOL_CAN_XL = cython.declare(cython.int, 0x0E)
FD_FRAME_FLAG = cython.declare(cython.int, 4)  # the two flags below it are the bit-rate switch and the error state


def _ticks_per_second(resolution: int) -> int:
    base: int = 2 if resolution & 0x80 else 10
    return int(min(base ** (resolution & 0x7F), 2**63))


@cython.final
@cython.cclass
class _Interface:
    number: cython.int
    name: bytes  # may be None
    link: cython.int
    snap_size: uint32_t
    ticks_per_second: uint64_t
    offset_s: int64_t

    @cython.cfunc
    def time_ns(self, ticks: uint64_t) -> int64_t:
        """-1, which the parser skips, for a time before 1970 or after 2106."""
        whole: uint64_t = ticks // self.ticks_per_second
        if whole >= cython.cast(uint64_t, MAX_SECONDS) or not -MAX_SECONDS < self.offset_s < MAX_SECONDS:
            return -1
        seconds: int64_t = cython.cast(int64_t, whole) + self.offset_s
        if not 0 <= seconds < MAX_SECONDS:
            return -1
        tick_ns: cython.double = 1e9 / self.ticks_per_second
        return seconds * SECOND_NS + cython.cast(int64_t, (ticks % self.ticks_per_second) * tick_ns)


@cython.cclass
class _FileDecoder(PacketParser):  # type: ignore[misc]
    damage = cython.declare(str, visibility="readonly")
    cut = cython.declare(str, visibility="readonly")
    bus_names = cython.declare(list, visibility="readonly")
    others = cython.declare(int64_t, visibility="readonly")  # packets of the sort that it does not read
    big_endian: cython.bint
    frames: FrameDecoder  # None if it reads IP

    def __init__(self, can: bool = False) -> None:
        super().__init__()
        self.damage = self.cut = ""
        self.frames = FrameDecoder() if can else None
        self.bus_names = self.frames.bus_names if can else []

    def take(self) -> NDArray[np.void]:
        if self.frames is not None:
            self.count = 0
        records: NDArray[np.void] = PacketParser.take(self) if self.frames is None else self.frames.take()
        return records

    def finish(self, rest: bytes, offset: int) -> Iterable[NDArray[np.void]]:
        self.cut = f"byte {offset:,}" if rest else ""
        return ()

    def why_passed_over(self) -> str:
        return f"its {LINK_NAMES.get(self.last_link, self.last_link)} frames carry no IP, ARP or GeoNetworking"

    def why_skipped(self) -> str:
        causes = [f"of unsupported link type {LINK_NAMES.get(link, link)}" for link in sorted(self.unsupported)[:5]]
        causes += ["encrypted 802.11"] * bool(self.encrypted)
        if self.skipped > self.others + self.encrypted + sum(self.unsupported.values()):
            causes.append("malformed")
        if self.others:
            left, read, wanted = ("CAN", "IP", "can") if self.frames is None else ("not CAN", "CAN", "'not can'")
            causes.append(
                f"{left} ({self.others:,} of them), since this file was read for {read}; "
                f"`tshark -r FILE -Y {wanted} -w OUT` gives them a file of their own"
            )
        return " or ".join(causes)

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def add_packet(
        self, at: cython.Py_ssize_t, size: int64_t, wire_size: int64_t, interface: _Interface, time_ns: int64_t
    ) -> cython.int:
        header: cython.int = 0
        protocol: cython.int = PROTOCOL_CAN if interface.link == LINK_SOCKETCAN else 0
        if interface.link == LINK_COOKED and size >= 16:
            header, protocol = 16, self.be16(at + 14)
        elif interface.link == LINK_COOKED_V2 and size >= 20:
            header, protocol = 20, self.be16(at)
        can: cython.bint = PROTOCOL_CAN <= protocol <= PROTOCOL_CAN_XL
        if can == (self.frames is None):
            self.others += 1
            self.skip()
        elif not can:
            self.parse(at, size, wire_size, interface.link, time_ns)
        elif time_ns >= 0 and self.read_frame(at + header, size - header, protocol, not header):
            self.frames.frame.time_ns = time_ns
            self.frames.frame.bus = self.find_bus(at, interface)
            self.frames.settle(True, 0)
            self.damage = self.frames.damage
            self.records += 1
            self.count += 1
        else:
            self.skip()
        return 0

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def read_frame(self, at: cython.Py_ssize_t, size: int64_t, protocol: cython.int, bare: cython.bint) -> cython.bint:
        if size < CAN_DATA or protocol == PROTOCOL_CAN_XL:
            return False
        word: uint32_t = self.number(at, 4)
        fd: cython.bint = protocol == PROTOCOL_CAN_FD
        if bare:
            word = word if self.big_endian else swap_bytes(word)
            fd = size == CAN_FD_MTU or self.data[at + CAN_FD_FLAGS] & ~3 == FD_FRAME_FLAG
            fd |= self.data[at + CAN_LENGTH] > 8
        if not word >> 31 and word & MAX_ID > MAX_STANDARD_ID:  # as an ID in the wrong byte order would be
            return False
        self.frames.data = self.data
        self.frames.begin()
        return bool(self.frames.unpack(word, at, size, fd))

    @cython.cfunc
    @cython.final
    @cython.exceptval(-1, check=False)
    def find_bus(self, at: cython.Py_ssize_t, interface: _Interface) -> cython.int:
        name: bytes = interface.name
        if name is None and interface.link == LINK_COOKED_V2:  # which has the kernel's number for the interface
            name = f"if{cython.cast(int64_t, self.be16(at + 4)) << 16 | self.be16(at + 6)}".encode()
        bus: cython.int = self.frames.named_bus(name, len(name)) if name else self.frames.numbered_bus(interface.number)
        return bus

    @cython.cfunc
    @cython.final
    def skip(self) -> cython.void:
        self.records += 1
        self.skipped += 1

    @cython.cfunc
    @cython.final
    @cython.inline
    @cython.exceptval(-1, check=False)
    def number(self, at: cython.Py_ssize_t, size: cython.int) -> int64_t:
        """An unsigned number of up to four bytes, in the file's byte order."""
        first: cython.p_uchar = cython.cast(cython.p_uchar, cython.address(self.data[at + size - 1])) + 1 - size
        value: uint32_t = 0
        memcpy(cython.address(value), first, size)  # every supported processor is little-endian
        return swap_bytes(value) >> 8 * (4 - size) if self.big_endian else value


@cython.final
@cython.cclass
class PcapDecoder(_FileDecoder):
    interface: _Interface
    fraction_ns: int64_t  # 0 until the header is read

    def decode(self, data: Bytes) -> int:
        self.data = data
        at: cython.Py_ssize_t = 0
        if not self.fraction_ns:
            if len(data) < 24:
                return 0
            self.big_endian = data[0] == 0xA1
            self.fraction_ns = 1 if bytes(data[:4]) in NANOSECOND_MAGICS else 1000
            self.interface = _Interface()
            self.interface.link = self.number(20, 4) & 0xFFFF
            at = 24
        while at + 16 <= len(data) and self.count < BATCH_RECORDS and not self.damage:
            size: int64_t = self.number(at + 8, 4)
            if size > MAX_PACKET_BYTES:
                self.damage = f"a packet claims to be {size:,} bytes long"
                break
            if at + 16 + size > len(data):
                break
            time_ns: int64_t = self.number(at, 4) * SECOND_NS + self.number(at + 4, 4) * self.fraction_ns
            self.add_packet(at + 16, size, self.number(at + 12, 4), self.interface, time_ns)
            at += 16 + size
        return at


@cython.final
@cython.cclass
class PcapngDecoder(_FileDecoder):
    interfaces: list[_Interface]
    last_ns: int64_t  # a simple packet block has no time of its own

    def __init__(self, can: bool = False) -> None:
        super().__init__(can)
        self.interfaces = []

    def decode(self, data: Bytes) -> int:
        self.data = data
        at: cython.Py_ssize_t = 0
        limit: int64_t = MAX_BLOCK_BYTES
        while at + 12 <= len(data) and self.count < BATCH_RECORDS:
            kind: int64_t = self.number(at, 4)
            if kind == SECTION_BLOCK:
                self.big_endian = data[at + 8] == 0x1A
                self.interfaces.clear()
            size: int64_t = self.number(at + 4, 4)
            if size < 12 or size % 4 or size > limit:
                self.damage = f"a block claims to be {size:,} bytes long"
                break
            if at + size > len(data):
                break
            if self.number(at + size - 4, 4) != size:
                self.damage = "a block's two length fields differ"
            elif kind in (PACKET_BLOCK, OLD_PACKET_BLOCK):
                self.read_packet(at + 8, size - 12, 4 if kind == PACKET_BLOCK else 2)
            elif kind == SIMPLE_PACKET_BLOCK:
                self.read_simple_packet(at + 8, size - 12)
            elif kind == INTERFACE_BLOCK:
                self.read_interface(at + 8, size - 12)
            if self.damage:
                break
            at += size
        return at

    @cython.cfunc
    def read_packet(self, at: cython.Py_ssize_t, size: int64_t, index_size: cython.int) -> cython.void:
        """Interface, time high, time low, captured size, wire size, packet."""
        if size < 20 or self.number(at, index_size) >= len(self.interfaces):
            self.skip()
            return
        captured: int64_t = self.number(at + 12, 4)
        if captured > size - 20:
            self.skip()
            return
        interface: _Interface = self.interfaces[self.number(at, index_size)]
        high: uint64_t = self.number(at + 4, 4)
        self.last_ns = interface.time_ns(high << 32 | self.number(at + 8, 4))
        self.add_packet(at + 20, captured, self.number(at + 16, 4), interface, self.last_ns)

    @cython.cfunc
    def read_simple_packet(self, at: cython.Py_ssize_t, size: int64_t) -> cython.void:
        """Wire size, packet."""
        if size < 4 or not self.interfaces:
            self.skip()
            return
        interface: _Interface = self.interfaces[0]
        wire_size: int64_t = self.number(at, 4)
        captured: int64_t = min(wire_size, size - 4, interface.snap_size or MAX_PACKET_BYTES)
        self.add_packet(at + 4, captured, wire_size, interface, max(self.last_ns, 0))

    @cython.cfunc
    def read_interface(self, at: cython.Py_ssize_t, size: int64_t) -> cython.void:
        """Link type, reserved, snap size, then options of code, size, value."""
        if size < 8 or len(self.interfaces) == MAX_INTERFACES:
            self.damage = f"an interface block is too short, or there are over {MAX_INTERFACES:,} of them"
            return
        interface: _Interface = _Interface()
        interface.number = len(self.interfaces)
        interface.link = self.number(at, 2)
        interface.snap_size = self.number(at + 4, 4)
        interface.ticks_per_second = 1_000_000
        end: cython.Py_ssize_t = at + size
        at += 8
        while at + 4 <= end and at + 4 + self.number(at + 2, 2) <= end:
            code: int64_t = self.number(at, 2)
            length: int64_t = self.number(at + 2, 2)
            value = bytes(self.data[at + 4 : at + 4 + length])
            if code == NAME_OPTION and value.rstrip(b"\0") not in (b"", b"any"):
                interface.name = value.rstrip(b"\0")
            elif code == RESOLUTION_OPTION and length == 1:
                interface.ticks_per_second = _ticks_per_second(value[0])
            elif code == OFFSET_OPTION and length == 8:
                interface.offset_s = int.from_bytes(value, "big" if self.big_endian else "little", signed=True)
            at += 4 + (length + 3) // 4 * 4
        self.interfaces.append(interface)
