# cython: boundscheck=True
"""The one packet parser. Each IP source subclasses it, finds packets in `data`, and calls `parse`.

Every step checks its header against `end`, the last captured byte of this packet, and gives an Outcome.
Cython's bounds checks on `data` stand behind those checks, so a slip here raises and cannot read astray.
Sizes come from the IP header, because captures are often cut short or padded.
A tunnel gives the packet inside it or, where that cannot be read, itself.
"""

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.capture.parser import (
    AUTHENTICATION,
    DNS_PORT,
    ENCRYPTED,
    ETHER_ARP,
    ETHER_BRIDGED,
    ETHER_ERSPAN,
    ETHER_ERSPAN_3,
    ETHER_GEONET,
    ETHER_IPV4,
    ETHER_IPV6,
    ETHER_MPLS,
    ETHER_MPLS_GROUP,
    ETHER_OLD_QINQ,
    ETHER_PPPOE,
    ETHER_QINQ,
    ETHER_VLAN,
    ETHER_WSMP,
    GTP_PORT,
    IP_IN_IP,
    IPV6_FRAGMENT,
    IPV6_HOP_BY_HOP,
    IPV6_IN_IP,
    IPV6_OPTIONS,
    IPV6_ROUTING,
    LINUX_VXLAN_PORT,
    MALFORMED,
    MOST_TUNNELS,
    NOT_IP,
    PARSED,
    PPP_IPV4,
    PPP_IPV6,
    UNSUPPORTED,
    VXLAN_PORT,
    Outcome,
)
from cython.cimports.capture.payloads import EXCERPT_BYTES, OPENERS, PADDING, mixed, read_dns, read_tcp
from cython.cimports.capture.records import (
    ACK,
    ANNOUNCEMENT,
    ARP,
    BATCH_RECORDS,
    CLAIM,
    FIN,
    FIN_WITHOUT_ACK,
    FRAGMENT,
    GEONET,
    GRE,
    GROUP,
    ICMP,
    ICMP_INQUIRY,
    ICMPV6,
    LINK_COOKED,
    LINK_COOKED_V2,
    LINK_DLT_RAW,
    LINK_ETHERNET,
    LINK_IPV4,
    LINK_IPV6,
    LINK_LOOP,
    LINK_NULL,
    LINK_RADIOTAP,
    LINK_RAW,
    LINK_WIFI,
    MAC_PREFIX,
    NO_FLAGS,
    ODD_ECHO,
    PROBE,
    RESPONSE,
    RST,
    SOLICITATION,
    SYN,
    SYN_WITH_END,
    TCP,
    UDP,
    UNREACHABLE,
    WORM,
    Bytes,
    Packet,
    hop_digest,
)
from cython.cimports.capture.sightings import Sightings
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset
from numpy.typing import NDArray

from capture.records import PACKET

TRACED_BYTES = cython.declare(cython.int, 24)
NUMBERED_BYTES = cython.declare(cython.int, 64)  # more than a TCP header with every option


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mapped(word: uint64_t) -> uint64_t:
    """The second word of ::ffff:a.b.c.d, for the IPv4 address in the low half."""
    return word << 32 | cython.cast(uint32_t, 0xFFFF) << 16


@cython.cclass
class PacketParser:
    if TYPE_CHECKING:  # the buffers of the .pxd file
        excerpt: Any
        serials: Any

    def __init__(self) -> None:
        self.records = self.skipped = 0
        self.encrypted = 0  # of the skipped
        self.unsupported: dict[int, int] = {}  # of the skipped, by link type
        self.passed_over = self.last_link = 0  # packets that hold nothing to judge, and the link type of the last
        self.copies = 0
        self.batch = np.zeros(BATCH_RECORDS, PACKET)
        self.slots = self.batch
        self.sightings = Sightings()
        self.count = self.vlan = self.depth = 0

    def take(self) -> NDArray[np.void]:
        """The packets parsed since the last call. The next packets overwrite them."""
        count = self.sightings.drop_copies(cython.address(self.slots[0]), self.serials, self.count)
        self.copies, self.count = self.copies + self.count - count, 0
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
        self.packet.time_ns, self.packet.station = time_ns, self.vlan
        self.end = start + size
        self.wire_end = start + max(size, wire_size)
        self.serial = 0
        outcome: Outcome = self.parse_link(start, link) if time_ns >= 0 else MALFORMED
        self.records += 1
        if outcome == PARSED:
            self.serials[self.count] = self.serial
            self.count += 1
        elif outcome == NOT_IP:
            self.passed_over += 1
            self.last_link = link
        else:
            self.skipped += 1
            self.encrypted += outcome == ENCRYPTED
            if outcome == UNSUPPORTED:
                self.unsupported[link] = self.unsupported.get(link, 0) + 1
        return 0

    def be16(self, at: cython.Py_ssize_t) -> cython.int:
        pair: cython.p_uchar = cython.cast(cython.p_uchar, cython.address(self.data[at + 1])) - 1
        return pair[0] << 8 | pair[1]

    def word_at(self, at: cython.Py_ssize_t) -> uint64_t:
        """Eight bytes, of which the first is the lowest."""
        word: uint64_t = 0
        memcpy(cython.address(word), cython.address(self.data[at + 7]) - 7, 8)
        return word

    def mac_at(self, at: cython.Py_ssize_t) -> uint64_t:
        """As in a packet's `station`. Two bytes of the packet must come before it."""
        return self.word_at(at - 2) >> 16 << 16

    def copy_address(self, target: cython.p_void, at: cython.Py_ssize_t) -> cython.int:
        """Of IPv6."""
        memcpy(target, cython.address(self.data[at + 15]) - 15, 16)
        return 0

    def number_by_content(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> cython.int:
        """Adds up to `size` bytes, of which there must be eight, to the serial of a packet that has no identifier."""
        last: cython.Py_ssize_t = min(at + size, self.end) - 8
        while at < last:
            self.serial = mixed(self.serial, self.word_at(at))
            at += 8
        self.serial = mixed(self.serial, self.word_at(last))
        return 0

    def take_excerpt(self, at: cython.Py_ssize_t) -> cython.int:
        """Of the payload that begins here, before `end`."""
        size: cython.int = min(self.end - at, self.packet.payload, cython.cast(cython.int, EXCERPT_BYTES))
        memset(self.excerpt.text, 0, EXCERPT_BYTES + PADDING)
        memcpy(self.excerpt.text, cython.address(self.data[at + size - 1]) + 1 - size, size)
        self.excerpt.size, self.excerpt.whole = size, size == cython.cast(cython.int, self.packet.payload)
        return 0

    def parse_link(self, at: cython.Py_ssize_t, link: cython.int) -> Outcome:
        if link == LINK_ETHERNET:
            return self.parse_ethernet(at)
        if link in (LINK_COOKED, LINK_COOKED_V2):
            old: cython.bint = link == LINK_COOKED
            size: cython.int = 16 if old else 20
            if at + size > self.end:
                return MALFORMED
            if self.data[at + (1 if old else 10)] in (1, 2):  # PACKET_BROADCAST, PACKET_MULTICAST
                self.packet.traits = GROUP
            if self.data[at + (5 if old else 11)] == 6:  # the length of the sender's address
                self.packet.station = self.mac_at(at + (6 if old else 12))
            return self.parse_ethertype(at + size, self.be16(at + (14 if old else 0)))
        if link in (LINK_RAW, LINK_DLT_RAW, LINK_IPV4, LINK_IPV6):
            return self.parse_ip(at)
        if link in (LINK_NULL, LINK_LOOP):
            return self.parse_ip(at + 4)
        if link == LINK_RADIOTAP:
            return self.parse_radiotap(at)
        return self.parse_wifi(at, False) if link == LINK_WIFI else UNSUPPORTED

    def note_stations(self, sender: cython.Py_ssize_t, receiver: cython.Py_ssize_t) -> cython.int:
        self.packet.station = self.mac_at(sender) | self.packet.station & 0xFFFF
        self.packet.next_hop = hop_digest(self.word_at(receiver) << 16)
        self.packet.traits = GROUP * (self.data[receiver] & 1)
        return 0

    def parse_ethernet(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 14 > self.end:
            return MALFORMED
        self.note_stations(at + 6, at)
        ethertype: cython.int = self.be16(at + 12)
        return self.parse_ipv4(at + 14) if ethertype == ETHER_IPV4 else self.parse_ethertype(at + 14, ethertype)

    def parse_radiotap(self, at: cython.Py_ssize_t) -> Outcome:
        """Version, length, words that say which fields are present, then the fields: a timer and flags come first."""
        if at + 8 > self.end:
            return MALFORMED
        stop: cython.Py_ssize_t = at + self.data[at + 2] + (self.data[at + 3] << 8)
        if not at + 8 <= stop <= self.end:
            return MALFORMED
        field: cython.Py_ssize_t = 8
        while at + field + 4 <= stop and self.data[at + field - 1] & 0x80:
            field += 4
        if self.data[at + 4] & 1:
            field = (field + 7) // 8 * 8 + 8
        flags: cython.int = self.data[at + field] if self.data[at + 4] & 2 and at + field < stop else 0
        return MALFORMED if flags & 0x40 else self.parse_wifi(stop, flags & 0x20)  # a bad checksum; padding

    def parse_wifi(self, at: cython.Py_ssize_t, padded: cython.bint) -> Outcome:
        if at + 2 > self.end:
            return MALFORMED
        if self.data[at] & 0x4F != 0x08:  # not a data frame with a body
            return NOT_IP
        flags: cython.int = self.data[at + 1]
        inbound: cython.bint = flags & 1
        outbound: cython.bint = flags >> 1 & 1
        qos: cython.bint = self.data[at] >> 7
        header: cython.int = 24 + 6 * (inbound & outbound)
        body: cython.Py_ssize_t = header + qos * (6 if flags & 0x80 else 2)
        body = at + ((body + 3) // 4 * 4 if padded else body)
        if body + 8 > self.end:
            return MALFORMED
        self.note_stations(at + (10 if not outbound else 24 if inbound else 16), at + (16 if inbound else 4))
        if qos and self.data[at + header] & 0x80 and not flags & 0x40:  # an aggregate; its first frame is read
            if body + 22 > self.end:
                return MALFORMED
            self.note_stations(body + 6, body)
            body += 14
        if self.be16(body) == 0xAAAA and self.be16(body + 2) == 0x0300:  # LLC, which a driver may have decrypted
            return self.parse_ethertype(body + 8, self.be16(body + 6))
        if flags & 0x40:
            return ENCRYPTED
        return self.parse_ethertype(body + 2, self.be16(body))  # as on 802.11p

    def parse_ethertype(self, at: cython.Py_ssize_t, ethertype: cython.int) -> Outcome:
        while ethertype in (ETHER_VLAN, ETHER_QINQ, ETHER_OLD_QINQ):
            if at + 4 > self.end:
                return MALFORMED
            segment: uint64_t = (self.packet.station & 0xFFFF) * 4099 + (self.be16(at) & 0xFFF)
            self.packet.station = self.packet.station >> 16 << 16 | segment & 0xFFFF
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
        if ethertype in (ETHER_GEONET, ETHER_WSMP):
            return self.parse_v2x(at)
        return self.parse_mpls(at) if ethertype in (ETHER_MPLS, ETHER_MPLS_GROUP) else NOT_IP

    def parse_mpls(self, at: cython.Py_ssize_t) -> Outcome:
        while at + 5 <= self.end:
            at += 4
            if self.data[at - 2] & 1:  # the bottom of the label stack
                if self.data[at] >> 4 in (4, 6):
                    return self.parse_ip(at)
                if self.depth == MOST_TUNNELS or at + 2 > self.end:
                    return NOT_IP
                self.depth += 1  # a pseudowire, with or without a control word
                outcome: Outcome = self.parse_ethernet(at if self.be16(at) else at + 4)
                self.depth -= 1
                return outcome
        return MALFORMED

    def parse_ip(self, at: cython.Py_ssize_t) -> Outcome:
        if at >= self.end:
            return MALFORMED
        return self.parse_ipv6(at) if self.data[at] >> 4 == 6 else self.parse_ipv4(at)

    def parse_arp(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 28 > self.end or self.be16(at + 2) != ETHER_IPV4 or self.be16(at + 4) != 0x0604:
            return MALFORMED
        packet: cython.pointer[Packet] = self.packet
        packet.src[1], packet.dst[1] = _mapped(self.word_at(at + 14)), _mapped(self.word_at(at + 20) >> 32)
        packet.protocol, packet.detail, packet.gist = ARP, self.data[at + 7], self.mac_at(at + 8)
        if packet.src[1] == packet.dst[1] or (packet.detail == 2 and packet.traits & GROUP):
            packet.message = ANNOUNCEMENT
        else:
            packet.message = CLAIM if packet.detail == 2 else SOLICITATION
        packet.traits = RESPONSE if packet.detail == 2 else 0  # broadcast, but asks one host
        return PARSED

    def parse_v2x(self, at: cython.Py_ssize_t) -> Outcome:
        """A frame from a vehicle or a roadside unit, for all in range. Its sender is known by its MAC address."""
        packet: cython.pointer[Packet] = self.packet
        packet.src[0] = packet.dst[0] = MAC_PREFIX
        packet.src[1], packet.dst[1] = packet.station >> 16 << 16, ~cython.cast(uint64_t, 0xFFFF)
        packet.protocol, packet.payload = GEONET, self.wire_end - at
        packet.traits |= GROUP
        if at + 8 <= self.end:
            self.number_by_content(at, self.end - at)  # its time lies deep inside
        return PARSED

    def parse_ipv4(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 20 > self.end:
            return MALFORMED
        word: uint64_t = self.word_at(at)  # version and header size, class, size, identifier, fragment
        header: cython.int = (word & 0x0F) * 4
        size: cython.Py_ssize_t = self.be16(at + 2)
        if size == 0:  # segmentation offload leaves the length to the network card
            size = self.wire_end - at
        if word >> 4 & 0x0F != 4 or header < 20 or size < header:
            return MALFORMED
        hosts: uint64_t = self.word_at(at + 12)
        self.packet.src[1], self.packet.dst[1] = _mapped(hosts), _mapped(hosts >> 32)
        self.packet.protocol = self.data[at + 9]
        self.serial = word >> 32
        if hosts >> 32 & 0xFF >= 224:
            self.packet.traits |= GROUP
        if word >> 48 & 0xFF3F:  # "more fragments", or an offset
            return self.parse_fragment(at + header, size - header, not word >> 48 & 0xFF1F)
        return self.parse_transport(at + header, size - header)

    def parse_ipv6(self, at: cython.Py_ssize_t) -> Outcome:
        if at + 40 > self.end or self.data[at] >> 4 != 6:
            return MALFORMED
        size: cython.Py_ssize_t = self.be16(at + 4)
        stop: cython.Py_ssize_t = at + 40 + size if size else self.wire_end
        self.copy_address(self.packet.src, at + 8)
        self.copy_address(self.packet.dst, at + 24)
        if self.data[at + 24] == 0xFF:
            self.packet.traits |= GROUP
        protocol: cython.int = self.data[at + 6]
        offset: cython.int = -1  # of a fragment
        at += 40
        while offset <= 0 and protocol in (IPV6_HOP_BY_HOP, IPV6_ROUTING, IPV6_FRAGMENT, IPV6_OPTIONS, AUTHENTICATION):
            if at + 8 > self.end:
                return MALFORMED
            size = 8 + (4 if protocol == AUTHENTICATION else 8) * self.data[at + 1]
            if protocol == IPV6_FRAGMENT:
                offset, size = self.be16(at + 2) >> 3, 8
                self.serial = offset << 16 | self.be16(at + 6)
            protocol = self.data[at]
            at += size
        if at > stop:
            return MALFORMED
        self.packet.protocol = protocol
        return self.parse_transport(at, stop - at) if offset < 0 else self.parse_fragment(at, stop - at, not offset)

    def parse_fragment(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t, first: cython.bint) -> Outcome:
        packet: cython.pointer[Packet] = self.packet
        identifier: uint32_t = self.serial & 0xFFFF
        packet.traits |= FRAGMENT
        if not first:
            packet.payload = size
        elif packet.protocol == TCP and size < 20 and at + 4 <= self.end:  # a scanner hides its flags in the next
            packet.src_port, packet.dst_port = self.be16(at), self.be16(at + 2)
        elif self.parse_transport(at, size) != PARSED:
            return MALFORMED
        self.sightings.join_fragment(packet, identifier, first)
        return PARSED

    def parse_transport(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> Outcome:
        if self.packet.protocol == TCP:
            return self.parse_tcp(at, size)
        return self.parse_icmp(at, size) if self.packet.protocol in (ICMP, ICMPV6) else self.parse_datagram(at, size)

    def parse_tcp(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> Outcome:
        if at + 14 > self.end:
            return MALFORMED
        packet: cython.pointer[Packet] = self.packet
        header: cython.int = (self.data[at + 12] >> 4) * 4
        if not 20 <= header <= size:
            return MALFORMED
        flags: cython.int = self.data[at + 13]
        numbers: uint64_t = self.word_at(at + 4)  # sequence and acknowledgement
        packet.src_port, packet.dst_port = self.be16(at), self.be16(at + 2)
        packet.payload, packet.detail = size - header, flags
        packet.trace = (numbers & 0xC0) << 8 | mixed(0, numbers) >> 50
        if self.serial & 0xFFFF or flags & SYN:  # a router may rewrite the options of a SYN
            self.serial ^= numbers << 32 | numbers >> 32
        else:
            self.number_by_content(at, min(size, NUMBERED_BYTES))
        if flags & (ACK | SYN) != ACK:
            if flags & SYN and flags & (FIN | RST):
                packet.message, packet.gist = PROBE, SYN_WITH_END
            elif not flags & (SYN | RST):
                packet.message, packet.gist = PROBE, FIN_WITHOUT_ACK if flags & FIN else NO_FLAGS
            elif flags == SYN and cython.cast(uint32_t, numbers) == packet.dst[1] >> 32:
                packet.message = WORM
        elif packet.payload and at + header < self.end:
            by_port: cython.bint = packet.src_port in (23, 502, 2323) or packet.dst_port == 502  # Telnet and Modbus
            if by_port or OPENERS[self.data[at + header]]:
                self.take_excerpt(at + header)
                read_tcp(packet, cython.address(self.excerpt))
        return PARSED

    def parse_datagram(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> Outcome:
        """UDP, or a protocol with no ports."""
        packet: cython.pointer[Packet] = self.packet
        digest: uint64_t = 0
        if packet.protocol == UDP:
            if at + 8 > self.end or size < 8:
                return MALFORMED
            packet.src_port, packet.dst_port = self.be16(at), self.be16(at + 2)
            digest = self.be16(at + 6)
            at, size = at + 8, size - 8
        packet.payload = size
        seen: cython.Py_ssize_t = min(size, self.end - at)
        offset: cython.Py_ssize_t
        for offset in range(0, min(seen, TRACED_BYTES) - 7, 8):
            digest = mixed(digest, self.word_at(at + offset))
        for offset in range(seen if seen < 8 else 0):
            digest = mixed(digest, self.data[at + offset])
        packet.trace = ((self.data[at] & 0xC0) << 8 if seen > 0 else 0) | digest & 0x3FFF
        if self.serial & 0xFFFF or seen < 8:
            self.serial ^= digest << 32
        else:
            self.serial ^= digest
            self.number_by_content(at, min(size, NUMBERED_BYTES))
        if seen > 0 and DNS_PORT in (packet.src_port, packet.dst_port):
            self.take_excerpt(at)
            read_dns(packet, cython.address(self.excerpt))
        elif packet.protocol in (GRE, IP_IN_IP, IPV6_IN_IP) or packet.dst_port in (
            VXLAN_PORT,
            LINUX_VXLAN_PORT,
            GTP_PORT,
        ):
            return self.parse_tunnel(at)
        return PARSED

    def parse_icmp(self, at: cython.Py_ssize_t, size: cython.Py_ssize_t) -> Outcome:
        if at + 8 > self.end or size < 8:
            return MALFORMED
        packet: cython.pointer[Packet] = self.packet
        kind: cython.int = self.data[at]
        v6: cython.bint = packet.protocol == ICMPV6
        packet.payload, packet.detail = size - 8, kind
        self.serial ^= self.word_at(at) >> 16 << 16
        if kind in (128, 129) if v6 else kind in (0, 8):  # echo
            packet.src_port = packet.dst_port = self.be16(at + 4)
        if kind < 128 or kind in (129, 136) if v6 else kind in (0, 3, 4, 5, 11, 12, 14):
            packet.traits |= RESPONSE
        if kind == (1 if v6 else 3):
            self.parse_quote(at + 8)
        elif kind == (128 if v6 else 8) and self.data[at + 1]:
            packet.message, packet.gist = PROBE, ODD_ECHO
        elif not v6 and kind in (13, 15, 17):  # for the time, the network or its mask
            packet.message, packet.gist = PROBE, ICMP_INQUIRY
        elif v6 and kind in (134, 135, 136):
            self.parse_neighbour(at)
        return PARSED

    def parse_neighbour(self, at: cython.Py_ssize_t) -> cython.int:
        """A router's advertisement, or a neighbour's solicitation or advertisement, whose target becomes its source."""
        packet: cython.pointer[Packet] = self.packet
        advertised: cython.bint = packet.detail == 136
        option: cython.Py_ssize_t = at + (16 if packet.detail == 134 else 24)
        stop: cython.Py_ssize_t = min(self.end, at + 8 + packet.payload)
        if option > stop or (advertised and not self.data[at + 4] & 0x20):  # a proxy does not override
            return 0
        while option + 8 <= stop and self.data[option + 1] and self.data[option] != 1 + advertised:
            option += 8 * self.data[option + 1]
        named: cython.bint = option + 8 <= stop and self.data[option + 1] == 1
        packet.gist = self.mac_at(option + 2) if named else packet.station >> 16 << 16
        packet.message = SOLICITATION if packet.detail == 135 else ANNOUNCEMENT
        if advertised:
            self.copy_address(packet.src, at + 8)
            packet.message = ANNOUNCEMENT if packet.traits & GROUP else CLAIM
        return 0

    def parse_quote(self, at: cython.Py_ssize_t) -> cython.int:
        if at + 20 > self.end:
            return 0
        v6: cython.bint = self.packet.protocol == ICMPV6
        protocol: cython.int = self.data[at + (6 if v6 else 9)]
        at += 40 if v6 else (self.data[at] & 0x0F) * 4
        if protocol in (TCP, UDP) and at + 4 <= self.end:
            self.packet.traits |= UNREACHABLE
            self.packet.detail = protocol
            self.packet.dst_port = self.be16(at)
            self.packet.src_port = self.be16(at + 2)
        return 0

    def parse_tunnel(self, at: cython.Py_ssize_t) -> Outcome:
        if self.depth == MOST_TUNNELS or self.packet.traits & FRAGMENT or at + 12 > self.end:
            return PARSED
        outer: Packet = self.packet[0]
        serial: uint64_t = self.serial
        memset(self.packet, 0, cython.sizeof(Packet))
        self.packet.time_ns, self.packet.protocol, self.packet.dst_port = outer.time_ns, outer.protocol, outer.dst_port
        self.serial = 0
        self.depth += 1
        outcome: Outcome = self.parse_inner(at)
        self.depth -= 1
        if outcome != PARSED:
            self.packet[0], self.serial = outer, serial
        elif outer.protocol == GRE and self.sightings.is_stuffing(self.packet, self.serial):
            self.packet[0], self.serial = outer, serial
            self.packet.trace = 0
        return PARSED

    def parse_inner(self, at: cython.Py_ssize_t) -> Outcome:
        """The packet's protocol and port still tell the tunnel."""
        port: cython.int = self.packet.dst_port
        flags: cython.int = self.data[at]
        self.packet.dst_port = 0
        if port == GTP_PORT:
            if flags >> 4 != 3 or self.data[at + 1] != 0xFF:  # not version 1, or not a user's packet
                return NOT_IP
            at += 12 if flags & 7 else 8
            while flags & 4 and at < self.end and self.data[at - 1] and self.data[at]:  # extension headers
                at += 4 * self.data[at]
            return self.parse_ip(at)
        if port:
            outcome: Outcome = self.parse_ethernet(at + 8) if flags & 0x08 else NOT_IP
            self.packet.station ^= self.be16(at + 5)  # each virtual network has addresses of its own
            return outcome
        if self.packet.protocol != GRE:
            return self.parse_ip(at)
        carried: cython.int = self.be16(at + 2)
        at += 4 + 4 * ((flags >> 7) + (flags >> 5 & 1) + (flags >> 4 & 1))  # a checksum, a key, a sequence number
        if carried == ETHER_ERSPAN:  # type I has no sequence number, and no header
            return self.parse_ethernet(at + (8 if flags & 0x10 else 0))
        if carried == ETHER_ERSPAN_3:  # its last bit announces a subheader
            return self.parse_ethernet(at + 12 + 8 * (self.data[at + 11] & 1)) if at + 12 <= self.end else MALFORMED
        return self.parse_ethernet(at) if carried == ETHER_BRIDGED else self.parse_ethertype(at, carried)
