"""IP attacks. Each function adds one, drawing from the generator whatever it is not told, and returns its label."""

import numpy as np

from capture.records import ACK, ARP, FIN, ICMP, PSH, RST, SYN, TCP, UDP
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.synthetic.ordinary import MOST_PACKETS, Stage, strangers
from gatewayd.synthetic.traffic import ECHO_REQUEST, LATER_FRAGMENT, UNREACHABLE, Times, Traffic, text

PROBE_FLAGS = (SYN, SYN, SYN, SYN, ACK, FIN, 0, FIN | PSH | 0x20)


def _label(family: str, kind: str, stage: Stage, times: Times, enough: int, linger_s: float = 0) -> Episode:
    attackers = () if kind == "destination" else (text(stage.client),)
    victims = () if kind == "source" else (text(stage.server),)
    evident_s = float(times[enough]) if enough < len(times) else np.inf
    return Episode(family, kind, float(times[0]), float(times[-1]) + linger_s, attackers, victims, None, evident_s)


def _flood_times(traffic: Traffic, stage: Stage, rate: float) -> Times:
    seconds = max(min(stage.seconds, spread(traffic.rng, 0.05, 100)), 400 / rate)
    return traffic.arrivals(stage.start_s, min(seconds, MOST_PACKETS / rate), rate)


def port_scan(traffic: Traffic, stage: Stage, ports: int = 0, rate: float = 0) -> Episode:
    rng = traffic.rng
    rate = rate or spread(rng, 0.2, 30_000)
    ports = ports or min(round(spread(rng, 25, 20_000)), round(900 * rate))
    times = traffic.arrivals(stage.start_s, ports / rate, rate)
    source_ports = traffic.ports(len(times) if rng.random() < 0.5 else 1)
    targets = 1 + rng.permutation(max(len(times), 10_000))[: len(times)]
    protocol, flags = TCP if rng.random() < 0.8 else UDP, int(rng.choice(PROBE_FLAGS))
    refused, size = rng.choice([0, 0.1, 0.97, 0.97]), rng.choice([0, 0, 8, 40]) * (protocol == UDP)
    tries = 1 if refused > 0.5 else int(rng.integers(1, 4))
    for attempt in range(tries):
        ends = (*stage[:2], source_ports + attempt * rng.integers(2), targets)
        traffic.requests(times + 1.1 * attempt, ends, protocol, 0.01, refused, (size, 0), flags)
    return _label("Recon", "pair", stage, times, 20, 1.1 * (tries - 1))


def host_sweep(traffic: Traffic, stage: Stage) -> Episode:
    """Once through a range of addresses or, as a worm does, round and round a subnet."""
    rng = traffic.rng
    rate = spread(rng, 0.4, 20_000)
    times = traffic.arrivals(stage.start_s, min(spread(rng, 60, 8000) / rate, 900), rate)
    protocol = int(rng.choice([ARP, ARP, ICMP, TCP, TCP, UDP]))
    port = 1 if protocol == ICMP else traffic.ports(len(times))
    targets = np.resize(strangers(rng, len(times) if rng.random() < 0.6 else round(spread(rng, 60, 500))), len(times))
    alive, flags = spread(rng, 0.005, 0.3), int(rng.choice([SYN, SYN, SYN, ACK]))
    size = 0 if protocol == TCP else int(rng.choice([0, 8, 56]))
    tries, again_s = int(rng.integers(1, 4)), spread(rng, 0.1, 5)
    for attempt in range(tries):
        ends = (stage.client, targets, port, 1 if protocol == ICMP else 23 + attempt * rng.integers(2))
        traffic.requests(times + again_s * attempt, ends, protocol, alive, rng.choice([0, alive]), (size, size), flags)
    return _label("Recon", "source", stage, times, 40, again_s * (tries - 1))


def password_guessing(traffic: Traffic, stage: Stage, rate: float = 0) -> Episode:
    rng = traffic.rng
    rate = rate or spread(rng, 0.045, 30)
    starts = traffic.arrivals(stage.start_s, min(max(stage.seconds, 30 / rate), 1500 / rate), rate)
    ssh = rng.random() < 0.6
    rounds, think_s = int(rng.integers(3, 12)), spread(rng, 0.01, 2)
    sent, received = (rng.uniform(900, 4000, 2) if ssh else rng.uniform(20, 400, 2)) / rounds
    served = traffic.some(starts, rng.choice([1, 1, rng.uniform(0.3, 1)]))
    traffic.sessions(served, stage[:2], 22 if ssh else 23, rounds, (sent, received), think_s)
    turned_down = np.where(np.isnan(served), starts, np.nan)  # servers drop connections past their limit
    traffic.sessions(turned_down, stage[:2], 22 if ssh else 23, 1, (30, 0))
    return _label("BruteForce", "pair", stage, starts, 10, rounds * think_s)


def flood(traffic: Traffic, stage: Stage) -> Episode:
    """From one host, with a new flow for every packet."""
    rng = traffic.rng
    protocol = TCP if rng.random() < 0.7 else UDP
    times = _flood_times(traffic, stage, spread(rng, 120 if protocol == TCP else 600, 60_000))
    size = 0 if protocol == TCP else round(spread(rng, 1, 1400)) - 1
    port = rng.integers(1, 65536, len(times)) if size > 200 and rng.random() < 0.5 else 80
    answered, refused = [(0, 0), (0, 1), (rng.random(), 0)][rng.integers(3 if protocol == TCP else 2)]
    flags = int(rng.choice([SYN, SYN, SYN, ACK, RST])) if len(times) > 2000 else SYN
    ends = (*stage[:2], traffic.ports(len(times)), port)
    traffic.requests(times, ends, protocol, answered, refused, (size, 0), flags)
    return _label("DoS", "pair", stage, times, 100)


def single_flow_flood(traffic: Traffic, stage: Stage) -> Episode:
    rng = traffic.rng
    protocol, detail, slowest, largest = [
        (ICMP, ECHO_REQUEST, 600, 1400),
        (ICMP, UNREACHABLE, 600, 60),
        (TCP, SYN, 200, 1),
        (UDP, 0, 10_000, 400),
    ][rng.integers(4)]
    times = _flood_times(traffic, stage, spread(rng, slowest, 200_000))
    ends, size = (*stage[:2], 4000, 4000), round(spread(rng, 1, largest)) - 1
    if detail == UNREACHABLE:
        traffic.emit(times, ends, ICMP, detail=detail, payload=28 + size)
    else:
        traffic.requests(times, ends, protocol, rng.choice([0, 1]) * (protocol != UDP), sizes=(size, size))
    return _label("DoS", "flow", stage, times, slowest // 2)


def connection_flood(traffic: Traffic, stage: Stage) -> Episode:
    """Whole connections: very many short ones, or hundreds that are held open to use up the server's slots."""
    rng = traffic.rng
    if rng.random() < 0.4:
        starts = _flood_times(traffic, stage, spread(rng, 250, 5000))[:10_000]
        traffic.sessions(starts, stage[:2], 80, int(rng.integers(2)), (spread(rng, 20, 500), spread(rng, 4, 1400)))
        return _label("DoS", "pair", stage, starts, 150)
    rate = spread(rng, 10, 5000)
    starts = traffic.arrivals(stage.start_s, spread(rng, 130, 3000) / rate, rate)
    rounds, think_s = int(rng.integers(2, 6)), rng.uniform(5, 15)
    traffic.sessions(starts, stage[:2], 80, rounds, (spread(rng, 10, 200), rng.choice([0, 0, 4])), think_s, False)
    return _label("DoS", "pair", stage, starts, 100)


def distributed_flood(traffic: Traffic, stage: Stage, rate: float = 0) -> Episode:
    """From forged sources, a botnet or reflectors."""
    rng = traffic.rng
    protocol, detail, slowest = [
        *[(TCP, SYN, 80)] * 4,
        (TCP, SYN | ACK, 500),
        (TCP, ACK, 1500),
        (ICMP, ECHO_REQUEST, 500),
        *[(UDP, 0, 1200)] * 3,
    ][0 if rate else rng.integers(10)]
    times = (
        traffic.arrivals(stage.start_s, stage.seconds, rate)
        if rate
        else _flood_times(traffic, stage, spread(rng, slowest, 200_000))
    )
    sources = strangers(rng, len(times) if rate or rng.random() < 0.6 else round(spread(rng, 30, 3000)))
    reflected = detail == SYN | ACK or (protocol == UDP and rng.random() < 0.5)
    ports = rng.integers(1024, 65536, len(times))
    ends = (np.resize(sources, len(times)), stage.server, *((123, ports) if reflected else (ports, 80)))
    size = 0 if protocol == TCP else round(spread(rng, 100 if reflected else 1, 1400))
    if reflected:
        fragments = LATER_FRAGMENT * (rng.random(len(times)) < rng.choice([0, 0.6]) * (protocol == UDP))
        traffic.emit(times, ends, protocol, detail=detail, payload=size, fragment=fragments)
    else:
        answered = rng.choice([0, rng.random(), 1]) * (detail in (SYN, ECHO_REQUEST))
        traffic.requests(times, ends, protocol, answered, rng.choice([0, 0, 1 - answered]), (size, size), detail)
    return _label("DDoS", "destination", stage, times, max(60, slowest // 3))


ATTACKS = (port_scan, host_sweep, password_guessing, flood, single_flow_flood, connection_flood, distributed_flood)
