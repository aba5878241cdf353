"""Window features against values worked out by hand."""

import math

import numpy as np
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Ether

from capture.batch import Batch
from capture.parser import PacketParser
from capture.records import PACKET, SYN
from features.stream import RowStream
from tests.support import T0, assert_row, rows_of

A, B, C = "192.0.2.9", "192.0.2.2", "192.0.2.3"
ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def records(*timed):
    parser = PacketParser()
    for seconds, packet in timed:
        parser.add(bytes(ETHER / packet), 1, T0 * 10**9 + round(seconds * 1e9))
    return parser.take()


def tcp(src, dst, sport, dport, flags, size=0):
    return (IPv6 if ":" in src else IP)(src=src, dst=dst) / TCP(sport=sport, dport=dport, flags=flags) / bytes(size)


def of_kind(rows, kind):
    return [row for row in rows if row["kind"] == kind]


@pytest.mark.parametrize(("a", "b"), [(A, B), (B, A), ("2001:db8::1", "2001:db8:1::1")])
def test_one_login_session_counts_the_same_in_all_four_windows(a, b):
    rows = rows_of(
        "ip",
        records(
            (4.1, tcp(a, b, 5000, 22, "S")),
            (4.2, tcp(b, a, 22, 5000, "SA")),
            (4.3, tcp(a, b, 5000, 22, "A")),
            (4.6, tcp(a, b, 5000, 22, "PA", 100)),
            (4.7, tcp(b, a, 22, 5000, "PA", 300)),
            (4.8, tcp(a, b, 5000, 22, "FA")),
        ),
    )
    assert [(row["kind"], row["time"]) for row in rows] == [("pair", 5), ("destination", 5), ("flow", 5), ("source", 5)]
    assert rows[0]["who"][:2] == ((a,), (b,))
    for row in rows:
        assert_row(row, packets_1s=4, flows_1s=1, syns_1s=1, logins_1s=1, packet_size_1s=25, reply_size_1s=150)
        assert_row(row, replies_per_packet_10s=0.5, bytes_per_flow_10s=100, reply_bytes_per_flow_10s=300)
        assert_row(row, syn_share_300s=0.25, tcp_share_300s=1, udp_share_300s=0, answered_share_300s=1)
        assert_row(row, exchange_share_300s=1, ended_share_300s=1, refused_share_300s=0, stray_share_300s=0)


def test_each_window_forgets_at_its_own_age():
    times = [0.1, 74.9, 75.1, 289.9, 292.4, 292.6, 298.9, 299.1, 299.9, 301]
    rows = of_kind(rows_of("ip", records(*((t, tcp(A, B, 5000 + n, 80, "S")) for n, t in enumerate(times)))), "pair")
    by_time = {row["time"]: (row["flows_1s"], row["flows_10s"], row["flows_300s"]) for row in rows}
    assert by_time[300] == (2, 5, 9)  # [299, 300), [290, 300), [0, 300)
    assert by_time[305] == (0, 4, 8)  # [304, 305), [295, 305), [75, 305)


def test_ports_and_peers_count_once_however_often_they_are_used():
    probes = [(0.1, B, 80), (0.2, B, 81), (1.0, C, 80), (6.0, B, 80), (14.2, B, 82), (14.9, B, 82)]
    rows = rows_of("ip", records(*((t, tcp(A, dst, 5000 + n, port, "S")) for n, (t, dst, port) in enumerate(probes))))
    source, pair = of_kind(rows, "source")[-1], of_kind(rows, "pair")[-1]
    assert source["time"] == pair["time"] == 15
    assert_row(source, peers_1s=1, peers_10s=1, peers_300s=2, ports_1s=1, ports_10s=2, ports_300s=4, flows_300s=6)
    assert_row(pair, ports_1s=1, ports_10s=2, ports_300s=3, ports_per_flow_300s=3 / 5)


def test_refusals_belong_to_the_asker_and_make_no_window_for_the_victim():
    probe = IP(src=A, dst=B) / UDP(sport=5000, dport=161)
    rows = rows_of(
        "ip",
        records(
            (0.1, tcp(A, B, 5000, 81, "S")),
            (0.2, tcp(B, A, 81, 5000, "RA")),
            (0.3, probe),
            (0.4, IP(src=B, dst=A) / ICMP(type=3, code=3) / probe),
            (0.5, tcp(A, B, 5000, 82, "F")),
            (0.6, tcp(A, B, 443, 5000, "SA")),
        ),
    )
    (source,) = of_kind(rows, "source")
    assert_row(source, flows_10s=4, refused_share_10s=0.5, answered_share_10s=0, udp_share_10s=0.25)
    assert_row(source, stray_share_10s=0.25, echo_share_10s=0.25, packet_size_1s=math.nan)
    assert_row(source, reply_size_10s=28 / 2)  # the ICMP error quotes 28 bytes


def test_each_arp_request_is_a_flow_that_a_reply_answers():
    def arp(op, src, dst):
        return ARP(op=op, hwsrc=ETHER.src, psrc=src, pdst=dst)

    rows = rows_of("ip", records((0.1, arp(1, A, B)), (0.2, arp(2, B, A)), (1, arp(1, A, C)), (2, arp(1, A, C))))
    (source,) = of_kind(rows, "source")
    assert_row(source, flows_10s=3, peers_10s=2, arp_share_10s=1, answered_share_10s=1 / 3)


def test_answers_to_a_multicast_search_are_echoes_but_other_datagrams_are_not():
    search = IP(src=A, dst="239.255.255.250") / UDP(sport=5000, dport=1900)
    answer, probe = (IP(src=B, dst=A) / UDP(sport=40_000, dport=port) for port in (5000, 5001))
    rows = rows_of("ip", records((0.1, search), (0.2, answer), (0.3, probe)))
    (device,) = (row for row in of_kind(rows, "source") if row["who"].src == (B,))
    assert_row(device, flows_10s=2, echo_share_10s=0.5)


def test_traceroute_is_one_port():
    probes = [(n / 100, IP(src=A, dst=B) / UDP(sport=5000, dport=33434 + n)) for n in range(90)]
    assert of_kind(rows_of("ip", records(*probes)), "pair")[-1]["ports_300s"] == 1


def test_windows_close_on_a_silent_link():
    times = []
    stream = RowStream("ip", lambda _, __, subjects: times.extend(subjects["time_ns"]))
    stream.feed(Batch(records((0.1, tcp(A, B, 5000, 80, "S")))))
    stream.advance((T0 + 5) * 10**9 - 1)
    assert not times
    stream.advance((T0 + 5) * 10**9)
    assert times == [(T0 + 5) * 10**9] * 4


def steady(times_s):
    packets = np.repeat(records((0, IP(src=A, dst=B) / UDP(sport=5000, dport=5001))), len(times_s))
    packets["time_ns"] = np.round(np.asarray(times_s) * 1000).astype(np.int64) * 10**6
    return packets


@pytest.mark.parametrize("second_start", [T0 - 3600, T0 + 18, T0 + 10**9])
def test_a_clock_step_does_not_pile_packets_up(second_start):
    seconds = np.arange(20_000) / 1000
    rows = rows_of("ip", steady(np.concatenate([T0 + seconds, second_start + seconds])))
    assert max(row["packets_1s"] for row in rows) == 1000
    assert any(second_start - T0 < row["time"] <= second_start - T0 + 1 for row in rows)


def test_forged_sources_do_not_push_out_a_slow_scan_or_the_victim():
    flood = np.repeat(records((0, tcp("10.0.0.1", B, 5000, 80, "S"))), 300_000)
    flood["time_ns"] += np.arange(len(flood)) * 200_000
    flood["src"].view(">u4")[:, 3] += np.arange(len(flood), dtype=np.uint32)
    scan = records(*((0.25 + port, tcp(A, C, 5000, 1 + port, "S")) for port in range(59)))
    packets = np.concatenate([flood, scan], dtype=PACKET)
    assert (packets["detail"] == SYN).all()
    rows = rows_of("ip", packets[np.argsort(packets["time_ns"], kind="stable")], hosts=256)
    assert [row for row in of_kind(rows, "pair") if row["who"].src == (A,)][-1]["ports_300s"] == 59
    victim = [row for row in of_kind(rows, "destination") if row["who"].dst == (B,)][-1]
    assert_row(victim, packets_1s=5000, peers_300s=300_000)
