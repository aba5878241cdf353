# cython: boundscheck=True
"""The one packet parser. Each IP source subclasses it, finds packets in `data`, and calls `parse`.

Every step checks its header against `end`, the last captured byte of this packet, and gives an Outcome.
Cython's bounds checks on `data` stand behind those checks, so a slip here raises and cannot read astray.
Sizes come from the IP header, because captures are often cut short or padded.
"""

import cython
import numpy as np
from cython.cimports.capture.parser import (
    ETHER_ARP,
    ETHER_IPV4,
    ETHER_IPV6,
    ETHER_MPLS,
    ETHER_OLD_QINQ,
    ETHER_PPPOE,
    ETHER_QINQ,
    ETHER_VLAN,
    IPV6_FRAGMENT,
    IPV6_HOP_BY_HOP,
    IPV6_OPTIONS,
    IPV6_ROUTING,
    MALFORMED,
    NOT_IP,
    PARSED,
    PPP_IPV4,
    PPP_IPV6,
    UNSUPPORTED,
    Outcome,
)
from cython.cimports.capture.records import (
    ARP,
    BATCH_RECORDS,
    FRAGMENT,
    GROUP,
    ICMP,
    ICMPV6,
    LINK_COOKED,
    LINK_COOKED_V2,
    LINK_DLT_RAW,
    LINK_ETHERNET,
    LINK_IPV4,
    LINK_IPV6,
    LINK_LOOP,
    LINK_NULL,
    LINK_RAW,
    RESPONSE,
    SSH_BANNER,
    TCP,
    UDP,
    UNREACHABLE,
    Bytes,
    Packet,
)
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy, memset
from numpy.typing import NDArray

from capture.records import PACKET


@cython.cclass
class PacketParser:
    def __init__(self) -> None:
        self.records = 0
        self.skipped = 0
        self.unsupported: dict[int, int] = {}  # packets by link type
        self.batch = np.zeros(BATCH_RECORDS, PACKET)
        self.slots = self.batch
        self.count = 0

    def take(self) -> NDArray[np.void]:
        """The packets parsed since the last call. The next packets overwrite them."""
        count, self.count = self.count, 0
        return self.batch[:count]

    def add(self, data: Bytes, link: cython.int, time_ns: int64_t) -> bool:
        """Parse one packet that is not in a larger buffer. Returns whether the batch has room for more."""
        self.data = data
        self.parse(0, len(data), len(data), link, time_ns)
        return bool(self.count < BATCH_RECORDS)

    def parse(
        self,
        start: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
        wire_size: cython.Py_ssize_t,
        link: cython.int,
        time_ns: int64_t,
    ) -> cython.int:
        self.packet = cython.address(self.slots[self.count])
        memset(self.packet, 0, cython.sizeof(Packet))
        self.packet.time_ns = time_ns
        self.end = start + size
        self.wire_end = start + max(size, wire_size)
        outcome: Outcome = self.parse_link(start, link) if time_ns >= 0 else MALFORMED
        self.records += 1
        if outcome == PARSED:
            self.count += 1
        elif outcome != NOT_IP:
            self.skipped += 1
            if outcome == UNSUPPORTED:
                self.unsupported[link] = self.unsupported.get(link, 0) + 1
        return 0

    def be16(self, at: cython.Py_ssize_t) -> cython.int:
        pair: cython.p_uchar = cython.cast(cython.p_uchar, cython.address(self.data[at + 1])) - 1
        return pair[0] << 8 | pair[1]

    def copy_address(self, target: cython.p_void, at: cython.Py_ssize_t, size: cython.int) -> cython.int:
        """Copy a 4-byte or 16-byte address into a zeroed 16-byte field."""
        field: cython.p_char = cython.cast(cython.p_char, target)
        field[15] = self.data[at + size - 1]  # the bounds check for the copy below
        memset(field + 10, 0xFF, 2)
        memcpy(field + 16 - size, cython.address(self.data[at]), size)
        return 0

    def parse_link(self, at: cython.Py_ssize_t, link: cython.int) -> Outcome:
        if link == LINK_ETHERNET:
            if at + 14 > self.end:
                return MALFORMED
            if self.data[at] & 1:
                self.packet.traits = GROUP
            return self.parse_ethertype(at + 14, self.be16(at + 12))
        if link in (LINK_COOKED, LINK_COOKED_V2):
            old: cython.bint = link == LINK_COOKED
            size: cython.int = 16 if old else 20
            if at + size > self.end:
                return MALFORMED
            if self.data[at + (1 if old else 10)] in (1, 2):  # PACKET_BROADCAST, PACKET_MULTICAST
                self.packet.traits = GROUP
            return self.parse_ethertype(at + size, self.be16(at + (14 if old else 0)))
        if link in (LINK_RAW, LINK_DLT_RAW, LINK_IPV4, LINK_IPV6):
            return self.parse_ip(at)
        if link in (LINK_NULL, LINK_LOOP):
            return self.parse_ip(at + 4)
        return UNSUPPORTED

    def parse_ethertype(self, at: cython.Py_ssize_t, ethertype: cython.int) -> Outcome:
        while ethertype in (ETHER_VLAN, ETHER_QINQ, ETHER_OLD_QINQ):
            if at + 4 > self.end:
                return MALFORMED
            ethertype = self.be16(at + 2)
            at += 4
        if ethertype == ETHER_IPV4:
            return self.parse_ipv4(at)
        if ethertype == ETHER_IPV6:
            return self.parse_ipv6(at)
        if ethertype == ETHER_ARP:
            return self.parse_arp(at)
        if ethertype == ETHER_PPPOE:
            if at + 8 > self.end:
                return MALFORMED
            return self.parse_ip(at + 8) if self.be16(at + 6) in (PPP_IPV4, PPP_IPV6) else NOT_IP
        if ethertype == ETHER_MPLS:
            while at + 5 <= self.end:
                at += 4
                if self.data[at - 2] & 1:  # the bottom of the label stack
                    return self.parse_ip(at) if self.data[at] >> 4 in (4, 6) else NOT_IP
            return MALFORMED
        return NOT_IP

    def parse_ip(self, at: cython.Py_ssize_t) -> Outcome:
        if at >= self.end:
            return MALFORMED
        return self.parse_ipv6(at) if self.data[at] >> 4 == 6 else self.parse_ipv4(at)

    def parse_arp(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 28 > self.end or self.be16(at + 2) != ETHER_IPV4 or self.be16(at + 4) != 0x0604:
            return MALFORMED
        self.copy_address(self.packet.src, at + 14, 4)
        self.copy_address(self.packet.dst, at + 24, 4)
        self.packet.protocol = ARP
        self.packet.detail = self.data[at + 7]
        self.packet.traits = RESPONSE if self.packet.detail == 2 else 0  # broadcast, but asks one host
        return PARSED

    def parse_ipv4(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 20 > self.end or self.data[at] >> 4 != 4:
            return MALFORMED
        header: cython.int = (self.data[at] & 0x0F) * 4
        size: cython.Py_ssize_t = self.be16(at + 2)
        if size == 0:  # segmentation offload leaves the length to the network card
            size = self.wire_end - at
        if header < 20 or size < header:
            return MALFORMED
        self.copy_address(self.packet.src, at + 12, 4)
        self.copy_address(self.packet.dst, at + 16, 4)
        self.packet.protocol = self.data[at + 9]
        if self.data[at + 16] >= 224:
            self.packet.traits |= GROUP
        fragment: cython.int = self.be16(at + 6) & 0x3FFF  # "more fragments", then the offset
        if fragment:
            self.packet.traits |= FRAGMENT
            if fragment & 0x1FFF:
                self.packet.payload = size - header
                return PARSED
        return self.parse_transport(at + header, size - header)

    def parse_ipv6(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 40 > self.end or self.data[at] >> 4 != 6:
            return MALFORMED
        size: cython.Py_ssize_t = self.be16(at + 4)
        stop: cython.Py_ssize_t = at + 40 + size if size else self.wire_end
        self.copy_address(self.packet.src, at + 8, 16)
        self.copy_address(self.packet.dst, at + 24, 16)
        if self.data[at + 24] == 0xFF:
            self.packet.traits |= GROUP
        protocol: cython.int = self.data[at + 6]
        continuation: cython.bint = False
        at += 40
        while not continuation and protocol in (IPV6_HOP_BY_HOP, IPV6_ROUTING, IPV6_FRAGMENT, IPV6_OPTIONS):
            if at + 4 > self.end:
                return MALFORMED
            size = 8 + 8 * self.data[at + 1]
            if protocol == IPV6_FRAGMENT:
                self.packet.traits |= FRAGMENT
                continuation = self.be16(at + 2) >> 3 != 0
                size = 8
            protocol = self.data[at]
            at += size
        if at > stop:
            return MALFORMED
        self.packet.protocol = protocol
        self.packet.payload = stop - at
        return PARSED if continuation else self.parse_transport(at, stop - at)

    def parse_transport(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> Outcome:
        header: cython.int = 0
        if self.packet.protocol == TCP:
            if at + 14 > self.end:
                return MALFORMED
            header = (self.data[at + 12] >> 4) * 4
            if header < 20:
                return MALFORMED
            self.packet.detail = self.data[at + 13]
            text: cython.Py_ssize_t = at + header
            if text + 4 <= self.end and self.be16(text) == 0x5353 and self.be16(text + 2) == 0x482D:  # "SSH-"
                self.packet.traits |= SSH_BANNER
        elif self.packet.protocol in (UDP, ICMP, ICMPV6):
            header = 8
            if at + header > self.end:
                return MALFORMED
        if size < header:
            return MALFORMED
        self.packet.payload = size - header
        if self.packet.protocol in (TCP, UDP):
            self.packet.src_port = self.be16(at)
            self.packet.dst_port = self.be16(at + 2)
        elif header:
            self.parse_icmp(at)
        return PARSED

    def parse_icmp(self, at: cython.Py_ssize_t) -> cython.int:
        kind: cython.int = self.data[at]
        v6: cython.bint = self.packet.protocol == ICMPV6
        self.packet.detail = kind
        if kind in (128, 129) if v6 else kind in (0, 8):  # echo
            self.packet.src_port = self.packet.dst_port = self.be16(at + 4)
        if kind < 128 or kind in (129, 136) if v6 else kind in (0, 3, 4, 5, 11, 12, 14):
            self.packet.traits |= RESPONSE
        if kind == (1 if v6 else 3):
            self.parse_quote(at + 8)
        return 0

    def parse_quote(self, at: cython.Py_ssize_t) -> cython.int:
        if at + 20 > self.end:
            return 0
        v6: cython.bint = self.packet.protocol == ICMPV6
        protocol: cython.int = self.data[at + (6 if v6 else 9)]
        at += 40 if v6 else (self.data[at] & 0x0F) * 4
        if protocol in (TCP, UDP) and at + 4 <= self.end:
            self.packet.traits |= UNREACHABLE
            self.packet.quoted_protocol = protocol
            self.packet.dst_port = self.be16(at)
            self.packet.src_port = self.be16(at + 2)
        return 0
