import ipaddress
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.config import conf
from scapy.contrib.mpls import MPLS
from scapy.layers import inet6
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Ether, Loopback
from scapy.layers.ppp import PPP, PPPoE
from scapy.utils import RawPcapReader

from capture import records
from capture.parser import PacketParser
from features.subjects import address_text
from tests.support import read_all

ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
V4 = IP(src="192.0.2.1", dst="192.0.2.2")
V6 = IPv6(src="2001:db8::1", dst="2001:db8::2")
SEGMENT = TCP(sport=1234, dport=80, flags="PA") / b"hello"
SOUND = [
    (1, ETHER / V4 / SEGMENT),
    (1, ETHER / V6 / SEGMENT),
    (1, ETHER / Dot1AD() / Dot1Q() / V4 / SEGMENT),
    (1, ETHER / PPPoE() / PPP(b"\x00\x21") / V4 / SEGMENT),
    (1, ETHER / MPLS(s=0) / MPLS(s=1) / V6 / SEGMENT),
    (1, ETHER / IP(src=V4.src, dst=V4.dst, options=[IPOption_NOP()] * 8) / SEGMENT),
    (1, ETHER / V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / IPv6ExtHdrFragment() / SEGMENT),
    (113, CookedLinux() / V4 / SEGMENT),
    (276, CookedLinuxV2() / V6 / SEGMENT),
    (101, V4 / SEGMENT),
    (229, V6 / SEGMENT),
    (0, Loopback() / V4 / SEGMENT),
]


def parse(packet, link=1):
    parser = PacketParser()
    parser.add(bytes(packet), link, 1)
    return parser.take(), parser


def fields(record):
    numbers = (int(record[name]) for name in ("protocol", "src_port", "dst_port", "detail", "payload"))
    return address_text(record["src"]), address_text(record["dst"]), *numbers


@pytest.mark.parametrize(("link", "packet"), SOUND, ids=lambda value: getattr(value, "summary", value.__str__)())
def test_every_encapsulation_gives_the_same_fields(link, packet):
    (record,), _ = parse(bytes(packet) + bytes(7), link)  # padding is not payload
    hosts = (V6.src, V6.dst) if IPv6 in packet else (V4.src, V4.dst)
    assert fields(record) == (*hosts, 6, 1234, 80, 0x18, 5)


@pytest.mark.parametrize(
    "packet",
    [
        bytes(13),
        ETHER / IP(src=V4.src, dst=V4.dst, ihl=4) / SEGMENT,
        ETHER / IP(src=V4.src, dst=V4.dst, len=19) / SEGMENT,
        ETHER / IP(src=V4.src, dst=V4.dst, len=30) / SEGMENT,
        ETHER / IP(src=V4.src, dst=V4.dst, version=5) / SEGMENT,
        ETHER / V4 / TCP(dataofs=4),
        bytes(ETHER / V4 / UDP())[:-1],
        bytes(ETHER / V6 / IPv6ExtHdrHopByHop(len=200) / SEGMENT),
        bytes(ETHER / ARP(hwsrc=ETHER.src, psrc=V4.src))[:-1],
    ],
    ids=range(9),
)
def test_a_malformed_packet_is_counted_and_skipped(packet):
    parsed, parser = parse(packet)
    assert (len(parsed), parser.records, parser.skipped) == (0, 1, 1)


def test_other_protocols_are_not_called_malformed():
    parsed, parser = parse(Ether(src=ETHER.src, dst=ETHER.dst, type=0x88CC) / bytes(40))
    assert (len(parsed), parser.records, parser.skipped) == (0, 1, 0)


@pytest.mark.parametrize(
    "first", [IP(src=V4.src, dst=V4.dst, frag=9, proto=6), V6 / IPv6ExtHdrFragment(offset=9, nh=6)]
)
def test_a_later_fragment_has_no_ports(first):
    (record,), _ = parse(ETHER / first / bytes(range(1, 41)))
    assert fields(record)[2:] == (6, 0, 0, 0, 40)
    assert record["traits"] == records.FRAGMENT


def test_an_offloaded_packet_takes_its_size_from_the_wire():
    (record,), _ = parse(ETHER / IP(src=V4.src, dst=V4.dst, len=0) / TCP() / bytes(3000))
    assert record["payload"] == 3000


@pytest.mark.parametrize(
    "error", [V4 / ICMP(type=3, code=3) / IP(src=V4.dst, dst=V4.src), V6 / inet6.ICMPv6DestUnreach() / V6]
)
def test_an_icmp_error_carries_the_ports_that_it_refuses(error):
    (record,), _ = parse(ETHER / error / UDP(sport=5000, dport=161))
    assert (record["src_port"], record["dst_port"], record["quoted_protocol"]) == (161, 5000, 17)
    assert record["traits"] == records.RESPONSE | records.UNREACHABLE


@given(
    st.sampled_from(SOUND),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 255)), max_size=6),
    st.integers(0, 130),
)
def test_damaged_packets_never_reach_a_bounds_check(sample, edits, size):
    data = bytearray(bytes(sample[1]))
    for at, value in edits:
        data[at % len(data)] = value
    parsed, parser = parse(data[:size], sample[0])
    assert parser.records == 1
    assert len(parsed) + parser.skipped <= 1


def scapy_fields(packet):
    """None where scapy finds no whole header to compare."""
    while packet and type(packet) not in (IP, IPv6, ARP):
        packet = packet.payload
    if not packet or getattr(packet, "version", None) != {IP: 4, IPv6: 6, ARP: None}[type(packet)]:
        return None
    if isinstance(packet, ARP):
        return packet.psrc, packet.pdst, 0x806, 0, 0, packet.op, 0
    hosts = tuple(str(ipaddress.ip_address(host)) for host in (packet.src, packet.dst))
    layer = packet.payload
    if isinstance(packet, IP):
        protocol, size, later = packet.proto, packet.len - 4 * packet.ihl, packet.frag > 0
    else:
        protocol, size, later = packet.nh, packet.plen, False
        while isinstance(layer, inet6._IPv6ExtHdr) and not later:
            later = getattr(layer, "offset", 0) > 0
            size -= 8 if isinstance(layer, IPv6ExtHdrFragment) else 8 + 8 * layer.len
            protocol, layer = layer.nh, layer.payload
    if size <= 0 or later or protocol not in (1, 6, 17, 58):
        return (*hosts, protocol, 0, 0, 0, size) if size > 0 else (*hosts, protocol)
    if isinstance(layer, TCP) and layer.dataofs >= 5:
        return *hosts, 6, layer.sport, layer.dport, int(layer.flags) & 0xFF, size - 4 * layer.dataofs
    if isinstance(layer, UDP):
        return *hosts, 17, layer.sport, layer.dport, 0, size - 8
    if isinstance(layer, ICMP) and layer.type in (0, 8):
        return *hosts, 1, layer.id, layer.id, layer.type, size - 8
    return *hosts, protocol


def test_fields_agree_with_scapy_on_the_public_captures(data):
    """Up to 600 packets, spread through each file: scapy is too slow for them all."""
    paths = sorted(path for folder in ("pcap", "formats/pcap") for path in (data / folder).rglob("*.*cap*"))
    compared = 0
    for path in paths:
        ours, recording = read_all(path)
        with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
            try:
                reader = RawPcapReader(file)
                theirs = [(raw, getattr(meta, "linktype", None), meta) for raw, meta in reader]
            except Exception:  # scapy cannot read some of the pcapng conformance files
                assert "conformance" in str(path)
                continue
        if "conformance" not in str(path):
            assert recording.records == len(theirs), path
        in_file = {(int(record["time_ns"]), fields(record)) for record in ours} if len(theirs) < 600 else None
        for raw, link, meta in theirs[:: len(theirs) // 600 + 1]:
            link = reader.linktype if link is None else link
            parsed, parser = parse(raw, link)
            if parser.unsupported or link not in conf.l2types.num2layer:
                continue
            expected = scapy_fields(conf.l2types[link](raw))
            if expected and not len(parsed):
                assert len(expected) == 3 or expected[-1] < 0 or "mpls" in path.name, (path, expected)
            elif expected:
                assert fields(parsed[0])[: len(expected)] == expected, path
                compared += 1
                if in_file and hasattr(meta, "sec") and len(expected) > 3:
                    assert (meta.sec * 10**9 + meta.usec * (1 if reader.nano else 1000), expected) in in_file
    assert compared > 40_000
