"""Benign IP behaviour, chosen for how much it resembles attacks. Each function adds one host's doings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.records import ACK, ARP, ESP, GEONET, ICMP, PSH, SYN, TCP, UDP
from gatewayd.synthetic.episode import spread
from gatewayd.synthetic.traffic import (
    ARP_REPLY,
    ARP_REQUEST,
    COUNTING,
    FULL_SEGMENT,
    GIVEN,
    LATER_FRAGMENT,
    MORE_FRAGMENTS,
    RANDOM,
    REPEATING,
    UNREACHABLE,
    Traffic,
    Turn,
    address,
    said,
)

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


def neighbours(rng: np.random.Generator, count: int, in_order: bool = False) -> NDArray[np.int64]:
    """Different addresses of as few subnets as hold them."""
    return address("198.19.0.1") + (np.arange(count) if in_order else rng.permutation(max(count, 254))[:count])


def ssh_login(failures: int, succeeds: bool) -> list[Turn]:
    """With the sizes of OpenSSH's default cipher. The first failure is that of asking with no password."""
    keys = [(False, "ssh", 0), (True, "ssh", 0), (False, "", 1400), (True, "", 1080), (False, "", 48), (True, "", 500)]
    tries = [(False, "", 60), (True, "", 44), *[(False, "", 84), (True, "", 52)] * (1 + failures)]
    session = [
        (False, "", 84),
        (True, "", 28),
        (False, "", 112),
        (True, "", 628),
        (True, "", 44),
        (True, "", 180),
        (False, "", 36),
    ]
    return [*keys, *tries, *session * succeeds]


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
        answered = rng.choice([0, 0.9, 1, 1])
        times = _times(traffic, stage, spread(rng, 0.05, 1500 if answered else 150), 2)
        ends = (*stage[:2], traffic.ports(len(times)), rng.choice([53, 161, 5683]))
        traffic.requests(times, ends, UDP, answered, sizes=sizes)


def hold(traffic: Traffic, stage: Stage) -> None:
    """A pool of long connections, as to a broker or a database."""
    rng = traffic.rng
    starts = stage.start_s + rng.uniform(0, spread(rng, 0.01, 5), round(spread(rng, 1, 300)))
    rounds = int(rng.integers(3, 40 if len(starts) < 50 else 8))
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
    """One-way: signals, voice, video, lidar or a VPN, to one host or a group, perhaps in fragments.

    Most streams number their packets. The slower ones may also repeat a value, or be all ciphertext.
    """
    rng = traffic.rng
    large, manner = rng.random() < 0.5, rng.choice([COUNTING, COUNTING, COUNTING, REPEATING, RANDOM])
    fastest = (60_000 if large else 12_000) if manner == COUNTING else (2500 if large else 700)
    times = _times(traffic, stage, spread(rng, 100 if large else 20, fastest))
    target = stage.server if rng.random() < 0.7 else address("239.1.1.1")
    streams = rng.integers(0, rng.choice([1, 1, 2, 6]), len(times))
    fragments = np.where(np.arange(len(times)) % rng.integers(2, 20), LATER_FRAGMENT, MORE_FRAGMENTS)
    size = rng.integers(900, 1472) if large else spread(rng, 8, 900)
    ends = (stage.client, target, 40000 + streams, 5004 + streams)
    if manner == COUNTING and rng.random() < 0.2:
        traffic.emit(times, ends, ESP, payload=size)
        traffic.emit(traffic.some(times, rng.choice([0, 0.5])), ends, ESP, True, payload=80)
    else:
        traffic.emit(
            times,
            ends,
            UDP,
            payload=size,
            manner=manner,
            fragment=fragments * (large and manner == COUNTING and rng.random() < 0.3),
        )
        traffic.emit(
            traffic.some(times[::100], manner == COUNTING and rng.random() < 0.2),
            (*ends[:2], 40000, 5004),
            ICMP,
            True,
            detail=UNREACHABLE,
            payload=28,
        )


def retry(traffic: Traffic, stage: Stage) -> None:
    """A device that keeps trying its servers while they, or the uplink, are down."""
    rng = traffic.rng
    protocol = int(rng.choice([TCP, TCP, UDP, ARP, ICMP]))
    times = _times(traffic, stage, spread(rng, 0.05, 20))
    count = round(spread(rng, 1, 20 if protocol == ARP else 100))
    near = count if protocol == ARP else min(round(count * rng.random()), 45)  # a cloud's servers share subnets
    pool = np.append(neighbours(rng, near), strangers(rng, count - near))[1:]
    targets = rng.choice(np.append(stage.server, pool), len(times))
    ports = rng.choice(rng.choice([22, 53, 80, 123, 443, 1883, 8080, 8883], rng.integers(1, 9)), len(times))
    ends = (stage.client, targets, 1 if protocol == ICMP else traffic.ports(len(times)), ports)
    refused = float(rng.random() < 0.4)
    for delay_s in (0, 1, 3, 7)[: 1 if refused else rng.integers(1, 5)]:
        traffic.requests(times + delay_s, ends, protocol, 0, refused, (0 if protocol == TCP else 40, 0))


def serve(traffic: Traffic, stage: Stage) -> None:
    """A server with up to thousands of clients."""
    rng = traffic.rng
    tcp = rng.random() < 0.7
    rate = spread(rng, 2, 3000 if tcp else 400)
    starts = _times(traffic, stage, rate, 12 if tcp else 2)
    clients = rng.choice(strangers(rng, round(spread(rng, max(10, rate / 5), 5000))), len(starts))
    sizes = round(spread(rng, 20, 500)), round(spread(rng, 4, 1400))
    if tcp:
        think_s, close = spread(rng, 0.001, 5), bool(rng.random() < 0.7)
        traffic.sessions(starts, (clients, stage.server), 443, int(rng.integers(1, 3)), sizes, think_s, close)
    else:
        traffic.requests(starts, (clients, stage.server, traffic.ports(len(starts)), 53), UDP, 0.99, sizes=sizes)


def resume(traffic: Traffic, stage: Stage) -> None:
    """The capture begins while a server, or a client, has many flows under way."""
    rng = traffic.rng
    protocol = TCP if rng.random() < 0.6 else UDP
    flows = round(spread(rng, 20, 3000 if protocol == TCP else 800))
    times = _times(traffic, stage, flows * spread(rng, 0.1, 10), 2)
    weights = np.arange(1, flows + 1) ** -rng.uniform(0, 1.2)
    flow = rng.choice(flows, len(times), p=weights / weights.sum())
    others = rng.choice(strangers(rng, max(1, round(flows / spread(rng, 1, 20)))), flows)[flow]
    hosts = (others, stage.server) if rng.random() < 0.7 else (stage.client, others)
    ends = (*hosts, traffic.ports(flows)[flow], rng.choice(rng.choice([80, 443, 1883, 8080], 2), flows)[flow])
    turn = rng.random(len(times)) < rng.choice([0, 0.3, 0.5])
    for reply in (False, True):
        size = spread(rng, 2, 900 if protocol == TCP else 200)
        traffic.emit(np.where(turn == reply, times, np.nan), ends, protocol, reply, detail=ACK | PSH, payload=size)


def reconnect(traffic: Traffic, stage: Stage) -> None:
    """A server is back after a restart. All its clients return at once, and it takes a while to serve them."""
    rng = traffic.rng
    clients = strangers(rng, round(spread(rng, 50, 3000)))
    ends = (clients, stage.server, traffic.ports(len(clients)), 1883)
    now = stage.start_s + rng.exponential(spread(rng, 0.2, 5), len(clients))
    round_trips_s = spread(rng, 0.001, 0.3) * rng.lognormal(0, 0.5, len(clients))
    waits_s = spread(rng, 0.01, 1.5) * rng.lognormal(0, 1.5, len(clients))
    sizes = spread(rng, 4, 300), spread(rng, 4, 300)
    for turn in range(int(rng.integers(4, 16))):
        flags, size = ((SYN, SYN | ACK)[turn], 0) if turn < 2 else (ACK | PSH, sizes[turn % 2])
        traffic.emit(now, ends, TCP, bool(turn % 2), detail=flags, payload=size)
        now = now + (round_trips_s / 2 if turn < 2 else rng.exponential(waits_s))  # the kernel shakes hands at once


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
    near = protocol == ARP or rng.random() < 0.4
    count = round(spread(rng, 5, 1500 if protocol == UDP else 200))
    hosts = neighbours(rng, count, protocol != ARP and rng.random() < 0.5) if near else strangers(rng, count)
    times = _times(traffic, stage, len(hosts) / spread(rng, 5, 120), 2)
    port = 1 if protocol == ICMP else traffic.ports(len(times))
    ends = (stage.client, np.resize(hosts, len(times)), port, port if protocol == ICMP else 161)
    traffic.requests(times, ends, protocol, rng.uniform(0.6, 1) if protocol == UDP else 0.9, sizes=(56, 56))


def route(traffic: Traffic, stage: Stage) -> None:
    """On a switch, a router's ARP requests for its hosts reach everyone, and their replies do not."""
    rng = traffic.rng
    times = _times(traffic, stage, spread(rng, 0.1, 4))
    targets = rng.choice(neighbours(rng, round(spread(rng, 30, 1000))), len(times))
    for delay_s in (0, 1, 2)[: rng.integers(1, 4)]:
        traffic.arp(traffic.some(times + delay_s, 0.5 if delay_s else 1), stage.client, targets, ARP_REQUEST)


def outage(traffic: Traffic, stage: Stage) -> None:
    """Every device on the site keeps calling one server, which is down."""
    rng = traffic.rng
    devices = neighbours(rng, round(spread(rng, 5, 300)), rng.random() < 0.5)
    times = _times(traffic, stage, len(devices) / spread(rng, 0.7, 30), 3)
    protocol, refused = TCP if rng.random() < 0.7 else UDP, float(rng.random() < 0.4)
    ends = (np.resize(devices, len(times)), stage.server, traffic.ports(len(times)), 8883 if protocol == TCP else 53)
    for delay_s in (0, 1, 3)[: 1 if refused else rng.integers(1, 4)]:
        traffic.requests(times + delay_s, ends, protocol, 0, refused, (0 if protocol == TCP else 40, 0))


def swarm(traffic: Traffic, stage: Stage) -> None:
    """Peer-to-peer: a great many hosts, each on a port of its own, most of which have gone."""
    rng = traffic.rng
    alive = spread(rng, 0.05, 0.7)
    for protocol in ([TCP], [UDP], [TCP, UDP])[rng.integers(3)]:
        times = _times(traffic, stage, spread(rng, 0.3, 30), 4)
        peers = rng.integers(round(spread(rng, 50, 3000)), size=len(times))
        hosts = (
            strangers(rng, 3000)[peers] if rng.random() < 0.7 else address("198.18.0.0") + peers % 8 * 256 + peers // 12
        )
        ends = (stage.client, hosts, traffic.ports(len(times) if protocol == TCP else 1), 1024 + peers * 7919 % 60_000)
        sizes = (0, 0) if protocol == TCP else (round(spread(rng, 18, 150)), round(spread(rng, 18, 400)))
        traffic.requests(times, ends, protocol, alive, rng.choice([0, 0.1]), sizes)


def publish(traffic: Traffic, stage: Stage) -> None:
    """A busy broker: one host passes on many readings, or stands for many sensors that each send a few."""
    rng = traffic.rng
    few = rng.random() < 0.6
    clients = round(spread(rng, 1, 8) if few else spread(rng, 8, 60))
    ports = traffic.ports(clients)
    ends = (*stage[:2], ports, 1883)
    ready = traffic.connect(stage.start_s + rng.uniform(0, spread(rng, 0.01, 5), clients), ends, 0.001)
    traffic.emit(ready, ends, TCP, detail=ACK, word=ports, **said("connect"))
    traffic.emit(ready + 0.002, ends, TCP, True, detail=ACK, **said("accepted"))
    times = _times(traffic, stage._replace(start_s=ready.max() + 0.01), spread(rng, 20, 600 if few else 120), 2)
    ends = (*stage[:2], rng.choice(ports, len(times)), 1883)
    traffic.emit(times, ends, TCP, detail=ACK, **said("publish", round(spread(rng, 20, 1400))))
    traffic.emit(
        traffic.some(times + 0.001, rng.uniform(0.2, 1)), ends, TCP, True, detail=ACK, payload=rng.choice([0, 4])
    )


def call(traffic: Traffic, stage: Stage) -> None:
    """A web page of many parts, a busy client of an API or a crowd of them, behind a digest login or not."""
    rng = traffic.rng
    crowd, burst = rng.random(2) < (0.3, 0.4)
    rate = spread(rng, 1, 250 if crowd else 2000 if burst else 100)
    sizes = round(spread(rng, 60, 900)), round(spread(rng, 100, 1400))
    challenge = [(False, "get", sizes[0]), (True, "401", 300)] * (rng.random() < 0.3)
    turns = [*challenge, *[(False, "get", sizes[0]), (True, "200", sizes[1])] * 12, (False, "get", 0), (True, "404", 0)]
    connections = round(spread(rng, 1, 8))
    starts = _times(traffic, stage, rate / 14, 40)[: 16 if burst and not crowd else None]
    traffic.talk(
        starts, (strangers(rng, len(starts)) if crowd else stage.client, stage.server), 80, turns, connections / rate
    )


def log_in(traffic: Traffic, stage: Stage) -> None:
    """A script that logs in every few seconds, a user who mistypes, or a device whose password is out of date."""
    rng = traffic.rng
    often = _times(traffic, stage, spread(rng, 0.03, 2), 30)
    style = rng.integers(4)
    if style == 0:
        traffic.talk(often, stage[:2], 22, ssh_login(int(rng.integers(2)), True))
    elif style == 1:
        traffic.talk(stage.start_s + np.array([0.0, 40]), stage[:2], 22, ssh_login(2, True), 2)
    elif style == 2:
        traffic.talk(often, stage[:2], 21, [(False, "pass", 0), (True, "230", 0), (False, "", 30)], varied=False)
    else:
        traffic.talk(often, stage[:2], 1883, [(False, "connect", 0), (True, "unauthorised", 0)], varied=False)


def renumber(traffic: Traffic, stage: Stage) -> None:
    """DHCP hands each device its neighbour's address, or a standby router takes over. Each announces itself."""
    rng = traffic.rng
    failover = rng.random() < 0.3
    devices = stage.client + np.arange(2 if failover else round(spread(rng, 2, 40)))
    moved_s = stage.start_s + 60 + rng.uniform(0, spread(rng, 0.1, 30), len(devices))
    for age_s in range(-60, 90, 15):
        held = devices if age_s < 0 or failover else np.roll(devices, 1)
        stations = devices[1] if failover and age_s >= 0 else devices
        traffic.arp(moved_s + age_s + 3, stage.server, held, ARP_REQUEST)
        traffic.arp(moved_s + age_s + 3.001, held, stage.server, ARP_REPLY, stations)
    for delay_s in (0, 0.1, 0.2, 2, 5, 5.1, 5.2) if failover else (0, 2):
        taken, takers = (devices[:1], devices[1:]) if failover else (np.roll(devices, 1), devices)
        traffic.arp(moved_s[: len(taken)] + delay_s, taken, taken, ARP_REQUEST, takers)


def resolve(traffic: Traffic, stage: Stage) -> None:
    """Lookups from one port. Some are repeated, and then get two answers that differ."""
    rng = traffic.rng
    times = _times(traffic, stage, spread(rng, 0.5, 200), 4)
    ends, numbers = (*stage[:2], 5300, 53), rng.integers(1 << 16, size=len(times)) << 16
    for word, asked in enumerate((times, traffic.some(times + 1, 0.1))):
        traffic.emit(asked, ends, UDP, seq=numbers, manner=GIVEN, **said("query"))
        traffic.emit(asked + 1.2, ends, UDP, True, seq=numbers, manner=GIVEN, word=word, **said("answer"))


def drive_by(traffic: Traffic, stage: Stage) -> None:
    """What a roadside unit hears: its own messages, and those of up to hundreds of vehicles."""
    rng = traffic.rng
    traffic.emit(
        _times(traffic, stage, spread(rng, 10, 130)), (stage.client, 0, 0, 0), GEONET, payload=spread(rng, 100, 900)
    )
    vehicles = strangers(rng, round(spread(rng, 2, 300)))
    times = _times(traffic, stage, len(vehicles) * spread(rng, 1, 12))
    traffic.emit(times, (np.resize(vehicles, len(times)), 0, 0, 0), GEONET, payload=spread(rng, 100, 500))


Behaviour = Callable[[Traffic, Stage], None]
LIGHT: tuple[Behaviour, ...] = (browse, poll, hold, announce, administer)
BEHAVIOURS: tuple[Behaviour, ...] = (
    *(*LIGHT, transfer, stream, stream, retry, retry, serve, resume, reconnect, use_many_ports, monitor),
    *(route, outage, swarm, publish, call, call, outage, log_in, renumber, resolve, drive_by),
)
