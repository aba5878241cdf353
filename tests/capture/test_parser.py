import ipaddress
import lzma
import random

import pytest
from scapy.config import conf
from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III, ERSPAN_PlatformSpecific
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.contrib.mpls import MPLS, EoMCW
from scapy.layers import inet6
from scapy.layers.dot11 import Dot11, Dot11QoS, RadioTap
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
from scapy.layers.ipsec import AH
from scapy.layers.l2 import ARP, GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Ether, Loopback
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.vxlan import VXLAN
from scapy.packet import Raw
from scapy.utils import RawPcapReader

from capture import records
from tests.capture.packets import ETHER, OUTER, SEGMENT, V4, V6, altered, fields, parse, station
from tests.support import read_all

TUNNEL = ETHER / OUTER
AP = "02:00:00:00:00:aa"
TO_AP = Dot11(type=2, FCfield=1, addr1=AP, addr2=ETHER.src, addr3=ETHER.dst)
FROM_AP = Dot11(type=2, subtype=8, FCfield=2, addr1=ETHER.dst, addr2=AP, addr3=ETHER.src) / Dot11QoS()
BRIDGED = Dot11(type=2, FCfield=3, addr1=AP, addr2=AP, addr3=ETHER.dst, addr4=ETHER.src)
SNAPPED = bytes(LLC() / SNAP() / V4 / SEGMENT)
FRAME = bytes(ETHER / V4 / SEGMENT)
LONG_RADIOTAP = bytes.fromhex("0000 1900 03000080 00000000 00000000") + b"\xff" * 8  # two words, a timer, then flags
WIRELESS = [
    (105, TO_AP / SNAPPED),
    (105, BRIDGED / SNAPPED),
    (105, Raw(bytes(altered(FROM_AP, FCfield=0x82)) + bytes(4) + SNAPPED)),  # with HT control
    (105, Raw(bytes(FROM_AP)[:16] + bytes(8) + b"\x80\0" + FRAME[:12] + b"\0\x35" + SNAPPED)),  # an aggregate
    (127, RadioTap() / FROM_AP / SNAPPED),
    (127, RadioTap() / TO_AP / SNAPPED[6:]),  # 802.11p
    (127, Raw(LONG_RADIOTAP + b"\x20" + bytes(FROM_AP) + bytes(2) + SNAPPED)),
]
TUNNELLED = [
    TUNNEL / V4 / SEGMENT,
    TUNNEL / V6 / SEGMENT,
    TUNNEL / GRE(chksum_present=1, key_present=1, seqnum_present=1) / V6 / SEGMENT,
    TUNNEL / GRE(proto=0x6558) / FRAME,
    TUNNEL / GRE(proto=0x88BE) / FRAME,
    TUNNEL / GRE(proto=0x88BE, seqnum_present=1) / ERSPAN_II() / FRAME,
    TUNNEL / GRE(proto=0x22EB) / ERSPAN_III() / FRAME,
    TUNNEL / GRE(proto=0x22EB) / ERSPAN_III(o=1) / ERSPAN_PlatformSpecific() / FRAME,
    TUNNEL / UDP(sport=9, dport=4789) / VXLAN(flags=8, vni=5) / FRAME,
    TUNNEL / UDP() / GTP_U_Header(gtp_type=255) / V4 / SEGMENT,
    TUNNEL / UDP() / GTP_U_Header(gtp_type=255, E=1, next_ex=0x85) / GTPPDUSessionContainer() / V4 / SEGMENT,
    ETHER / MPLS() / EoMCW() / FRAME,
    ETHER / MPLS() / FRAME,
]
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
    (1, ETHER / V6 / AH(nh=6, payloadlen=4, icv=bytes(12)) / SEGMENT),
    *WIRELESS,
    *((1, packet) for packet in TUNNELLED),
]


@pytest.mark.parametrize(("link", "packet"), SOUND, ids=range(len(SOUND)))
def test_every_encapsulation_gives_the_same_fields(link, packet):
    (record,), _ = parse(bytes(packet) + bytes(7), link=link)  # padding is not payload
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
    assert (record["src_port"], record["dst_port"], record["detail"]) == (161, 5000, 17)
    assert record["traits"] == records.RESPONSE | records.UNREACHABLE


@pytest.mark.parametrize(("link", "packet"), WIRELESS, ids=range(len(WIRELESS)))
def test_an_access_point_is_not_taken_for_the_sender(link, packet):
    (record,), _ = parse(packet, link=link)
    assert station(record) == (ETHER.src, 0)
    assert record["next_hop"] == parse(FRAME)[0]["next_hop"][0]


def test_wireless_frames_that_cannot_be_read_are_counted_by_cause():
    beacon, encrypted = RadioTap() / Dot11(type=0, subtype=8), RadioTap() / altered(TO_AP, FCfield=0x41) / bytes(40)
    parsed, parser = parse(beacon, encrypted, LONG_RADIOTAP + b"\x40" + bytes(TO_AP / SNAPPED), link=127)
    assert (len(parsed), parser.passed_over, parser.encrypted, parser.skipped) == (0, 1, 1, 2)


def test_segments_that_reuse_addresses_are_kept_apart():
    tags = [Dot1Q(vlan=5, prio=7), Dot1Q(vlan=6), Dot1AD(vlan=6) / Dot1Q(vlan=5), Dot1AD(vlan=5) / Dot1Q(vlan=6)]
    packets = [ETHER / tag / V4 / SEGMENT for tag in tags]
    packets += [TUNNEL / UDP(sport=9, dport=4789) / VXLAN(flags=8, vni=vni) / FRAME for vni in (8, 9)]
    stations = [station(record) for record in parse(*packets, gap_ms=100)[0]]
    assert stations[0] == (ETHER.src, 5)
    assert len(set(stations)) == 6


@pytest.mark.parametrize(
    "body", [GRE(proto=0x880B) / bytes(40), GRE(proto=0x0800) / bytes(40), UDP(sport=9, dport=4789) / bytes(60)]
)
def test_a_tunnel_that_cannot_be_read_gives_itself(body):
    (record,), _ = parse(TUNNEL / body)
    assert fields(record)[:2] == (OUTER.src, OUTER.dst)


def test_tunnels_are_not_opened_without_end():
    (record,), _ = parse(bytes(altered(OUTER, proto=4, len=0)) * 3000 + bytes(V4 / SEGMENT), link=101)
    assert fields(record)[:3] == (OUTER.src, OUTER.dst, 4)


@pytest.mark.parametrize("ethertype", [0x8947, 0x88DC])
def test_a_v2x_frame_is_known_by_its_sender_and_its_last_byte_counts(ethertype):
    parsed, _ = parse(*(altered(ETHER, type=ethertype) / (bytes(42) + last) for last in (b"a", b"b", b"b")))
    assert [fields(record) for record in parsed] == [(ETHER.src, "ff:ff:ff:ff:ff:ff", records.GEONET, 0, 0, 0, 43)] * 2


@pytest.mark.parametrize(
    ("body", "src", "message"),
    [
        (inet6.ICMPv6ND_NS() / inet6.ICMPv6NDOptSrcLLAddr(lladdr=AP), V6.src, records.SOLICITATION),
        (inet6.ICMPv6ND_NA(tgt="2001:db8::9") / inet6.ICMPv6NDOptDstLLAddr(lladdr=AP), "2001:db8::9", records.CLAIM),
        (
            inet6.ICMPv6ND_RA() / inet6.ICMPv6NDOptMTU() / inet6.ICMPv6NDOptSrcLLAddr(lladdr=AP),
            V6.src,
            records.ANNOUNCEMENT,
        ),
    ],
    ids=["solicitation", "advertisement", "router"],
)
def test_neighbour_discovery_gives_the_binding_that_it_claims(body, src, message):
    (record,), _ = parse(ETHER / V6 / body)
    assert (fields(record)[0], record["message"]) == (src, message)
    assert int(record["gist"]).to_bytes(8, "little")[2:].hex(":") == AP


@pytest.mark.parametrize(("link", "packet"), SOUND, ids=range(len(SOUND)))
def test_damaged_packets_never_reach_a_bounds_check(link, packet):
    rng, whole = random.Random(1), bytes(packet)
    damaged = [whole[:size] for size in range(len(whole))]
    for _ in range(2000):
        data = bytearray(whole)
        for _ in range(rng.randrange(6)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        damaged.append(data[: rng.randrange(2 * len(data))])
    parsed, parser = parse(*damaged, link=link)
    assert len(parsed) + parser.skipped + parser.passed_over + parser.copies == len(damaged)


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
        if protocol == 51 and not later:
            return *hosts, bytes(layer)[0]
    if isinstance(layer, inet6.ICMPv6ND_NA) and layer.O:
        return layer.tgt, hosts[1], protocol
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
    """Up to 300 packets, spread through each file: scapy is too slow for them all."""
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
        for port in ("src_port", "dst_port"):  # scapy sees each fragment alone
            ours[port][ours["traits"] & records.SEQUEL != 0] = 0
        whole = len(theirs) < 300 and not recording.copies
        in_file = {(int(record["time_ns"]), fields(record)) for record in ours} if whole else None
        for raw, link, meta in theirs[:: len(theirs) // 300 + 1]:
            link = reader.linktype if link is None else link
            parsed, parser = parse(raw, link=link)
            if parser.unsupported or link not in conf.l2types.num2layer:
                continue
            expected = scapy_fields(conf.l2types[link](raw))
            if expected and (expected[2] in (4, 41, 47) or expected[4:5] in ((2152,), (4789,), (8472,))):
                continue  # test_links.py compares tunnels
            if expected and not len(parsed):
                assert len(expected) == 3 or expected[-1] < 0 or "mpls" in path.name, (path, expected)
            elif expected:
                assert fields(parsed[0])[: len(expected)] == expected, path
                compared += 1
                if in_file and hasattr(meta, "sec") and len(expected) > 3:
                    assert (meta.sec * 10**9 + meta.usec * (1 if reader.nano else 1000), expected) in in_file
    assert compared > 20_000
