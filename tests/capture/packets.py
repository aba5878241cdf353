"""Packets and parsing that the tests of the parser share."""

from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from capture.parser import PacketParser
from features.subjects import address_text

ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
V4 = IP(src="192.0.2.1", dst="192.0.2.2")
V6 = IPv6(src="2001:db8::1", dst="2001:db8::2")
OUTER = IP(src="198.51.100.1", dst="198.51.100.2")
SEGMENT = TCP(sport=1234, dport=80, flags="PA") / b"hello"


def parse(*packets, link=1, gap_ms=0.001):
    parser = PacketParser()
    for number, packet in enumerate(packets):
        parser.add(bytes(packet), link, round(1 + number * gap_ms * 1e6))
    return parser.take(), parser


def fields(record):
    numbers = (int(record[name]) for name in ("protocol", "src_port", "dst_port", "detail", "payload"))
    return address_text(record["src"]), address_text(record["dst"]), *numbers


def station(record):
    """The sender's MAC address and VLAN."""
    word = int(record["station"])
    return (word >> 16).to_bytes(6, "little").hex(":"), word & 0xFFFF


def altered(packet, **values):
    copy = packet.copy()
    for name, value in values.items():
        setattr(copy, name, value)
    return copy
