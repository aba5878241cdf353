import random
import struct

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import GRE, Dot1Q, Ether

from capture import records
from tests.capture.packets import ETHER, OUTER, SEGMENT, V4, V6, altered, parse

ROUTER = Ether(src="02:00:00:00:00:03", dst="02:00:00:00:00:04")
UNNUMBERED = altered(V4, id=0)
DATAGRAM = UDP(sport=1234, dport=80)


@pytest.mark.parametrize("body", [SEGMENT, DATAGRAM / bytes(99), DATAGRAM, ICMP()], ids=range(4))
@pytest.mark.parametrize(("header", "hops"), [(V4, "ttl"), (UNNUMBERED, "ttl"), (V6, "hlim")], ids=range(3))
def test_a_routed_or_tunnelled_packet_is_not_counted_again(header, hops, body):
    routed = bytes(ROUTER / Dot1Q() / altered(header, **{hops: 9}) / body) + b"padding"
    parsed, parser = parse(ETHER / header / body, routed, ROUTER / OUTER / GRE() / header / body)
    assert (len(parsed), parser.copies) == (1, 2)


def test_a_syn_whose_segment_size_was_clamped_is_still_a_copy():
    assert len(parse(*(ETHER / V6 / TCP(options=[("MSS", size)]) for size in (1440, 1400)))[0]) == 1


@pytest.mark.parametrize("header", [UNNUMBERED, V6], ids=["identifier 0", "IPv6"])
@pytest.mark.parametrize(
    "body",
    [
        lambda n: TCP(flags="A", window=n, chksum=1),
        lambda n: TCP(flags="A", chksum=1, options=[("Timestamp", (1, 1)), ("SAck", (9, n))]),
        lambda n: TCP(flags="S", seq=n),
        lambda n: UDP(sport=9, dport=9, chksum=0) / (bytes(10) + bytes([n])),
        lambda n: UDP(sport=9, dport=9, chksum=0) / (bytes(40) + bytes([n]) + bytes(99)),
        lambda n: ICMP(seq=n),
    ],
    ids=["window", "selective ACK", "sequence", "short counter", "deep counter", "echo"],
)
def test_packets_with_no_identifier_are_told_apart_by_content(header, body):
    assert len(parse(*(ETHER / header / body(n) for n in range(5)))[0]) == 5


@pytest.mark.parametrize(
    ("header", "places"),
    [(V4, (15, 19)), (V4, (19, 22)), (V4, (22, 27)), (V4, (15, 27)), (V6, (31, 39)), (V6, (15, 23))],
    ids=range(6),
)
def test_the_probes_of_a_sweep_are_no_copies_of_each_other(header, places):
    """Two bytes vary, of the addresses, the port and the sequence number."""
    probe, probes = bytearray(bytes(header / TCP())), []
    for number in random.Random(1).sample(range(1 << 16), 4000):
        probe[places[0]], probe[places[1]] = divmod(number, 256)
        probes.append(bytes(probe))
    assert parse(*probes, link=101)[1].copies == 0


@pytest.mark.parametrize(("gap_ms", "kept"), [(0.01, 97), (20, 97), (45, 97), (60, 100)])
def test_a_flood_of_one_packet_is_not_thinned(gap_ms, kept):
    assert len(parse(*[bytes(ETHER / V4 / DATAGRAM)] * 100, gap_ms=gap_ms)[0]) == kept


@pytest.mark.parametrize("transport", [DATAGRAM, TCP(sport=1234, dport=80, flags="A", ack=0x12345678)], ids=range(2))
@pytest.mark.parametrize("header", [V4, UNNUMBERED, V6 / IPv6ExtHdrFragment(id=7)], ids=range(3))
def test_later_fragments_get_the_ports_of_their_first(header, transport):
    whole = header / transport / bytes(3000)
    parsed, _ = parse(*(fragment(whole) if IP in whole else fragment6(whole, 1280)), link=101)
    assert parsed[["src_port", "dst_port"]].tolist() == [(1234, 80)] * 3
    assert parsed["traits"].tolist() == [records.FRAGMENT] + [records.FRAGMENT | records.SEQUEL] * 2


@pytest.mark.parametrize("other", [{"id": 2}, {"proto": 6}, {"src": "192.0.2.3"}], ids=str)
def test_a_fragment_of_another_datagram_gets_no_ports(other):
    first, second = fragment(V4 / DATAGRAM / bytes(2000))
    assert parse(first, altered(second, **other), link=101)[0]["dst_port"].tolist() == [80, 0]


def through_gre(pairs, times=1, gap_ms=0.1):
    """The protocols that come of 200 large datagrams among so many pairs of hosts."""
    packet, packets = bytearray(bytes(OUTER / GRE() / V4 / DATAGRAM / bytes(512))), []
    for number in range(200):
        struct.pack_into(">H", packet, 4, number)
        struct.pack_into(">H", packet, 28, number)
        packet[39] = number % pairs
        packets += [bytes(packet)] * times
    return parse(*packets, link=101, gap_ms=gap_ms)[0]["protocol"].tolist()


@pytest.mark.parametrize("times", [1, 2], ids=["seen once", "seen twice"])
def test_a_gre_flood_is_not_spread_over_its_made_up_hosts(times):
    protocols = through_gre(200, times)
    assert protocols[15:] == [records.GRE] * 185


@pytest.mark.parametrize(("pairs", "gap_ms"), [(5, 0.1), (200, 30)], ids=["busy", "many hosts"])
def test_a_true_tunnel_is_not_taken_for_a_gre_flood(pairs, gap_ms):
    assert through_gre(pairs, gap_ms=gap_ms) == [records.UDP] * 200
