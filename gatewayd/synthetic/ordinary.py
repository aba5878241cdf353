"""Benign IP behaviour, chosen for how much it resembles attacks. Each function adds one host's doings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.records import ACK, ARP, ICMP, PSH, SYN, TCP, UDP
from gatewayd.synthetic.episode import spread
from gatewayd.synthetic.traffic import FULL_SEGMENT, LATER_FRAGMENT, MORE_FRAGMENTS, Traffic, address

MOST_PACKETS = 120_000  # in one behaviour


class Stage(NamedTuple):
    """Who acts, on whom, and when."""

    client: int
    server: int
    start_s: float
    seconds: float


def strangers(rng: np.random.Generator, count: int) -> NDArray[np.int64]:
    """Different addresses in the range reserved for benchmarks."""
    return address("198.18.0.0") + rng.choice(1 << 17, count, replace=False)


def _times(traffic: Traffic, stage: Stage, rate: float, packets_each: float = 1) -> NDArray[np.float64]:
    return traffic.arrivals(stage.start_s, min(stage.seconds, MOST_PACKETS / rate / packets_each), rate)


def browse(traffic: Traffic, stage: Stage) -> None:
    """Pages that each look up and fetch from dozens of servers at once. A few do not answer."""
    rng = traffic.rng
    for page_s in _times(traffic, stage, spread(rng, 0.01, 0.1))[:12]:
        servers = strangers(rng, round(spread(rng, 3, 90)))
        starts = page_s + rng.exponential(spread(rng, 0.1, 2), round(len(servers) * rng.uniform(1, 3)))
        lookups = (stage.client, stage.server, traffic.ports(len(starts)), 53)
        traffic.requests(starts, lookups, UDP, 0.98, sizes=(35, 120))
        hosts = (stage.client, rng.choice(servers, len(starts)))
        sizes = spread(rng, 200, 1500), spread(rng, 300, 12_000)
        traffic.sessions(starts + 0.03, hosts, 443, int(rng.integers(1, 4)), sizes, spread(rng, 0.02, 3))
        dead = strangers(rng, int(rng.integers(1, 6)))
        traffic.requests(page_s + rng.random(len(dead)), (stage.client, dead, traffic.ports(len(dead)), 443), TCP)


def poll(traffic: Traffic, stage: Stage) -> None:
    """A new connection, or a new datagram port, for every reading."""
    rng = traffic.rng
    sizes = round(spread(rng, 8, 600)), round(spread(rng, 4, 1400))
    if rng.random() < 0.6:
        starts = _times(traffic, stage, spread(rng, 0.05, 60), 20)
        ports = rng.choice(rng.integers(80, 9000, rng.integers(1, 9)), len(starts))
        traffic.sessions(starts, stage[:2], ports, int(rng.integers(1, 4)), sizes)
    else:
        times = _times(traffic, stage, spread(rng, 0.05, 150), 2)
        ends = (*stage[:2], traffic.ports(len(times)), rng.choice([53, 161, 5683]))
        traffic.requests(times, ends, UDP, rng.choice([0, 0.9, 1, 1]), sizes=sizes)


def hold(traffic: Traffic, stage: Stage) -> None:
    """A pool of long connections, as to a broker or a database."""
    rng = traffic.rng
    starts = stage.start_s + rng.uniform(0, spread(rng, 0.01, 5), round(spread(rng, 1, 50)))
    rounds = int(rng.integers(3, 40))
    sizes = spread(rng, 2, 900), spread(rng, 2, 900)
    traffic.sessions(starts, stage[:2], 1883, rounds, sizes, stage.seconds / rounds, close=False)


def transfer(traffic: Traffic, stage: Stage) -> None:
    """A download, backup, speed test or busy control link, over TCP or QUIC, in either direction."""
    rng = traffic.rng
    protocol = TCP if rng.random() < 0.75 else UDP
    times = _times(traffic, stage, spread(rng, 100, 80_000))
    ports = traffic.ports(int(rng.choice([1, 1, 4, 16])))
    ends = (*stage[:2], rng.choice(ports, len(times)), rng.choice([22, 443, 5201]))
    if rng.random() < 0.6:  # else the capture begins in the middle of it
        traffic.requests(np.full(len(ports), times[0] - 0.06), (*ends[:2], ports, ends[3]), protocol, 1)
    download = bool(rng.random() < 0.5)
    size = FULL_SEGMENT if protocol == UDP or rng.random() < 0.5 else spread(rng, 4, FULL_SEGMENT)
    traffic.emit(times, ends, protocol, download, detail=ACK, payload=size)
    acks = traffic.some(times + 1e-4, rng.uniform(0.1, 1) if protocol == TCP else 0.1)
    traffic.emit(acks, ends, protocol, not download, detail=ACK, payload=0 if protocol == TCP else 35)


def stream(traffic: Traffic, stage: Stage) -> None:
    """One-way UDP: signals, voice, video or lidar, to one host or a group, perhaps in fragments."""
    rng = traffic.rng
    large = rng.random() < 0.5
    times = _times(traffic, stage, spread(rng, 100, 30_000) if large else spread(rng, 5, 4000))
    target = stage.server if rng.random() < 0.7 else address("239.1.1.1")
    streams = rng.integers(0, rng.choice([1, 1, 2, 6]), len(times))
    fragments = np.where(np.arange(len(times)) % rng.integers(2, 20), LATER_FRAGMENT, MORE_FRAGMENTS)
    size = rng.integers(800, 1472) if large else spread(rng, 8, 800)
    ends = (stage.client, target, 40000 + streams, 5004 + streams)
    traffic.emit(times, ends, UDP, payload=size, fragment=fragments * (large and rng.random() < 0.2))


def retry(traffic: Traffic, stage: Stage) -> None:
    """A device that keeps trying a few servers while they, or the uplink, are down."""
    rng = traffic.rng
    protocol = int(rng.choice([TCP, TCP, UDP, ARP, ICMP]))
    times = _times(traffic, stage, spread(rng, 0.05, 20))
    targets = rng.choice(np.append(stage.server, strangers(rng, round(spread(rng, 1, 20)) - 1)), len(times))
    ports = rng.choice(rng.choice([22, 53, 80, 123, 443, 1883, 8080, 8883], rng.integers(1, 9)), len(times))
    ends = (stage.client, targets, 1 if protocol == ICMP else traffic.ports(len(times)), ports)
    refused = float(rng.random() < 0.4)
    for delay_s in (0, 1, 3, 7)[: 1 if refused else rng.integers(1, 5)]:
        traffic.requests(times + delay_s, ends, protocol, 0, refused, (0 if protocol == TCP else 40, 0))


def serve(traffic: Traffic, stage: Stage) -> None:
    """A server with up to thousands of clients."""
    rng = traffic.rng
    tcp = rng.random() < 0.7
    starts = _times(traffic, stage, spread(rng, 2, 3000 if tcp else 400), 12 if tcp else 2)
    clients = rng.choice(strangers(rng, round(spread(rng, 10, 5000))), len(starts))
    sizes = round(spread(rng, 20, 500)), round(spread(rng, 4, 1400))
    if tcp:
        think_s, close = spread(rng, 0.001, 5), bool(rng.random() < 0.7)
        traffic.sessions(starts, (clients, stage.server), 443, int(rng.integers(1, 3)), sizes, think_s, close)
    else:
        traffic.requests(starts, (clients, stage.server, traffic.ports(len(starts)), 53), UDP, 0.99, sizes=sizes)


def resume(traffic: Traffic, stage: Stage) -> None:
    """The capture begins while a server, or a client, has many flows under way."""
    rng = traffic.rng
    flows = round(spread(rng, 20, 3000))
    times = _times(traffic, stage, flows * spread(rng, 0.1, 10), 2)
    weights = np.arange(1, flows + 1) ** -rng.uniform(0, 1.2)
    flow = rng.choice(flows, len(times), p=weights / weights.sum())
    others = rng.choice(strangers(rng, max(1, round(flows / spread(rng, 1, 20)))), flows)[flow]
    hosts = (others, stage.server) if rng.random() < 0.7 else (stage.client, others)
    ends = (*hosts, traffic.ports(flows)[flow], rng.choice(rng.choice([80, 443, 1883, 8080], 2), flows)[flow])
    turn = rng.random(len(times)) < rng.choice([0, 0.3, 0.5])
    protocol = TCP if rng.random() < 0.6 else UDP
    for reply in (False, True):
        size = spread(rng, 2, 900 if protocol == TCP else 200)
        traffic.emit(np.where(turn == reply, times, np.nan), ends, protocol, reply, detail=ACK | PSH, payload=size)


def reconnect(traffic: Traffic, stage: Stage) -> None:
    """A server is back after a restart. All its clients return at once, and it takes a while to serve them."""
    rng = traffic.rng
    clients = strangers(rng, round(spread(rng, 50, 3000)))
    ends = (clients, stage.server, traffic.ports(len(clients)), 1883)
    now = stage.start_s + rng.exponential(spread(rng, 0.2, 5), len(clients))
    waits_s = spread(rng, 0.01, 1.5) * rng.lognormal(0, 1.5, len(clients))
    sizes = spread(rng, 4, 300), spread(rng, 4, 300)
    for turn in range(int(rng.integers(4, 16))):
        flags, size = ((SYN, SYN | ACK)[turn], 0) if turn < 2 else (ACK | PSH, sizes[turn % 2])
        traffic.emit(now, ends, TCP, bool(turn % 2), detail=flags, payload=size)
        now = now + rng.exponential(waits_s)


def announce(traffic: Traffic, stage: Stage) -> None:
    """SSDP or mDNS, and the answers, which come to the asker from every device and to many ports."""
    rng = traffic.rng
    times = _times(traffic, stage, spread(rng, 0.1, 30), 20)
    ports = traffic.ports(len(times))
    traffic.emit(times, (stage.client, address("239.255.255.250"), ports, 1900), UDP, payload=130)
    for device in stage.server + np.arange(round(spread(rng, 1, 20))):
        ends = (stage.client, device, ports, 1900 if rng.random() < 0.7 else traffic.ports(len(times)))
        traffic.emit(times + rng.random(len(times)), ends, UDP, True, payload=rng.integers(200, 450))


def administer(traffic: Traffic, stage: Stage) -> None:
    """A few SSH logins, a monitor that reads the banner, or a script that copies a file in each session."""
    rng = traffic.rng
    style = rng.integers(3)
    if style == 0:
        starts = stage.start_s + rng.uniform(0, spread(rng, 2, 300), rng.integers(1, 8))
        sizes = spread(rng, 30, 600), spread(rng, 30, 900)
        traffic.sessions(starts, stage[:2], 22, int(rng.integers(4, 40)), sizes, spread(rng, 0.02, 3))
    elif style == 1:
        traffic.sessions(_times(traffic, stage, spread(rng, 0.003, 0.02)), stage[:2], 22, 1, (25, 40))
    else:
        sizes = spread(rng, 3000, 20_000), spread(rng, 100, 20_000)
        starts = _times(traffic, stage, spread(rng, 0.03, 2), 400)
        traffic.sessions(starts, stage[:2], 22, 6, sizes if rng.random() < 0.5 else sizes[::-1], 0.05)


def use_many_ports(traffic: Traffic, stage: Stage) -> None:
    """Passive FTP or RPC: every connection is to a new port, and every one is served."""
    rng = traffic.rng
    starts = _times(traffic, stage, spread(rng, 0.1, 50), 30)
    sizes = [spread(rng, 50, 9000), spread(rng, 50, 2000) * rng.integers(2)]
    rng.shuffle(sizes)
    traffic.sessions(starts, stage[:2], traffic.ports(len(starts)), 1, (sizes[0], sizes[1]))


def monitor(traffic: Traffic, stage: Stage) -> None:
    """A router, monitor, resolver or peer that keeps in touch with many hosts, most of which answer."""
    rng = traffic.rng
    protocol = int(rng.choice([ARP, ICMP, UDP, UDP]))
    hosts = strangers(rng, round(spread(rng, 5, 1500 if protocol == UDP else 200)))
    times = _times(traffic, stage, len(hosts) / spread(rng, 5, 120), 2)
    port = 1 if protocol == ICMP else traffic.ports(len(times))
    ends = (stage.client, np.resize(hosts, len(times)), port, port if protocol == ICMP else 161)
    traffic.requests(times, ends, protocol, rng.uniform(0.6, 1) if protocol == UDP else 0.9, sizes=(56, 56))


Behaviour = Callable[[Traffic, Stage], None]
LIGHT: tuple[Behaviour, ...] = (browse, poll, hold, announce, administer)
BEHAVIOURS: tuple[Behaviour, ...] = (*LIGHT, transfer, stream, retry, serve, resume, reconnect, use_many_ports, monitor)
