import fcntl
import socket
import struct
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scapy.layers import inet
from scapy.layers.dot11 import Dot11, RadioTap
from scapy.layers.l2 import LLC, SNAP, Dot1Q, Ether

from capture.errors import InputError
from capture.interface import RingCapture, ScapyCapture
from capture.records import PACKET, UDP
from features.subjects import address_text
from tests.capture.packets import station
from tests.hosts import CLIENT, GATEWAY, inside, ip
from tests.support import require

TUNSETIFF, TUNSETLINK, IFF_TUN = 0x400454CA, 0x400454CD, 1
DATAGRAM = inet.IP(src=CLIENT, dst=GATEWAY) / inet.UDP(sport=9, dport=9)

pytestmark = pytest.mark.parametrize("backend", [RingCapture, ScapyCapture])


def datagrams(capture):
    """Those that come before a silence."""
    parts = [np.empty(0, PACKET)]
    while len(records := capture.read(0.3).records):
        parts.append(records[records["protocol"] == UDP])
    return np.concatenate(parts, dtype=PACKET)


def test_each_packet_arrives_once_with_its_whole_size_and_its_time(hosts, backend):
    with closing(backend("lan", None, True, 1 << 20)) as capture:
        found = []
        for _ in range(20):  # more than the ring holds, so that it wraps round
            before_ns = time.time_ns()
            hosts.send(50)
            while sum(map(len, found)) < 50 * (_ + 1):
                records = capture.read(1).records
                found.append(records[records["protocol"] == UDP])
        packets = np.concatenate([*found, datagrams(capture)], dtype=PACKET)
        assert not any(capture.losses().values())
    assert len(packets) == 1000
    assert {(address_text(one["src"]), address_text(one["dst"])) for one in packets} == {(CLIENT, GATEWAY)}
    assert set(packets["payload"]) == {1000}
    assert before_ns < packets["time_ns"][-1] < time.time_ns()


def test_loopback_packets_are_not_seen_twice(hosts, backend):
    with closing(backend("lo", None, False, 1 << 20)) as capture, socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.sendto(b"once", ("127.0.0.1", 9))
        assert len(datagrams(capture)) == 1


def test_a_vlan_tag_that_the_kernel_took_off_is_not_lost(hosts, backend):
    with closing(backend("lan", None, True, 1 << 20)) as capture:
        with inside(hosts.client), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sock:
            sock.bind(("lan", 0))
            own = sock.getsockname()[4].hex(":")
            sock.send(bytes(Ether(src=own, dst="ff:ff:ff:ff:ff:ff") / Dot1Q(vlan=300, prio=5) / DATAGRAM))
        hosts.send(1)
        assert [station(record) for record in datagrams(capture)] == [(own, 300), (own, 0)]


@pytest.mark.parametrize(
    ("hardware", "packet"),
    [(778, DATAGRAM), (803, RadioTap() / Dot11(type=2) / LLC() / SNAP() / DATAGRAM)],
    ids=["GRE", "monitor mode"],
)
def test_tunnel_and_monitor_interfaces_are_not_refused(hosts, backend, hardware, packet):
    """A tun device poses as each, since few kernels have their drivers."""
    require(Path("/dev/net/tun").exists(), "the kernel has no tun devices")
    with Path("/dev/net/tun").open("r+b", buffering=0) as device:
        fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"posing", IFF_TUN))
        fcntl.ioctl(device, TUNSETLINK, hardware)
        ip("link set posing up")
        with closing(backend("posing", "udp", False, 1 << 20)) as capture:
            device.write(b"\0\0\0\x19" + bytes(packet))  # a protocol that the kernel leaves alone
            assert [address_text(record["src"]) for record in datagrams(capture)] == [CLIENT]


def test_a_filter_keeps_only_what_it_names(hosts, backend):
    with closing(backend("lan", "udp dst port 7", True, 1 << 20)) as capture:
        hosts.send(5, port=9)
        hosts.send(3, port=7)
        assert datagrams(capture)[["dst_port", "payload"]].tolist() == [(7, 1000)] * 3


def test_a_bad_filter_is_quoted(hosts, backend):
    with pytest.raises(InputError, match="udp prot 7"):
        backend("lan", "udp prot 7", True, 1 << 20)


def test_every_packet_is_either_read_or_counted_as_dropped(hosts, backend):
    with closing(backend("lan", "udp", True, 1 << 20)) as capture:
        hosts.send(10_000)
        read = len(datagrams(capture))
        assert 0 < read < 10_000 == read + capture.losses()["dropped by the kernel"]


def test_a_missing_interface_lists_the_real_ones(hosts, backend):
    with pytest.raises(InputError, match=r"eth9: no such interface; this machine has lo, .*lan"):
        backend("eth9", None, True, 1 << 20)


def test_an_interface_that_is_down_is_no_silent_link(hosts, backend):
    ip("link set lan down")
    with pytest.raises(InputError, match="ip link set lan up"), closing(backend("lan", None, True, 1 << 20)) as capture:
        capture.read(1)
