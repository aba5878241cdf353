"""IP attacks. Each function adds one, drawing from the generator whatever it is not told, and returns its label."""

from dataclasses import replace
from typing import Any

import numpy as np

from capture.records import ACK, ARP, FIN, GEONET, GRE, ICMP, PSH, RST, SYN, TCP, UDP, URG
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.synthetic.ordinary import MOST_PACKETS, Stage, neighbours, ssh_login, strangers
from gatewayd.synthetic.traffic import (
    ARP_REPLY,
    ARP_REQUEST,
    ECHO_REQUEST,
    GIVEN,
    LATER_FRAGMENT,
    MORE_FRAGMENTS,
    RANDOM,
    REPEATING,
    UNREACHABLE,
    Times,
    Traffic,
    mac_text,
    said,
    text,
)

PROBE_FLAGS = (SYN, SYN, SYN, SYN, ACK, FIN, 0, FIN | PSH | URG)


def _label(family: str, kind: str, stage: Stage, times: Times, enough: int, linger_s: float = 0) -> Episode:
    attackers = () if kind == "destination" else (text(stage.client),)
    victims = () if kind == "source" else (text(stage.server),)
    evident_s = float(times[enough]) if enough < len(times) else np.inf
    return Episode(family, kind, float(times[0]), float(times[-1]) + linger_s, attackers, victims, None, evident_s)


def _flood_times(traffic: Traffic, stage: Stage, rate: float, fewest: int = 400) -> Times:
    seconds = max(min(stage.seconds, spread(traffic.rng, 0.05, 100)), fewest / rate)
    return traffic.arrivals(stage.start_s, min(seconds, MOST_PACKETS / rate), rate)


def port_scan(traffic: Traffic, stage: Stage, ports: int = 0, rate: float = 0) -> Episode:
    rng = traffic.rng
    rate = rate or spread(rng, 0.1, 30_000)
    ports = ports or min(round(spread(rng, 20, 20_000)), round(900 * rate))
    times = traffic.arrivals(stage.start_s, ports / rate, rate)
    source_ports = traffic.ports(len(times) if rng.random() < 0.5 else 1)
    targets = 1 + rng.permutation(max(len(times), 10_000))[: len(times)]
    protocol, flags = TCP if rng.random() < 0.8 else UDP, int(rng.choice(PROBE_FLAGS))
    refused, size = rng.choice([0, 0.1, 0.97, 0.97]), rng.choice([0, 0, 8, 40]) * (protocol == UDP)
    tries = 1 if refused > 0.5 else int(rng.integers(1, 4))
    for attempt in range(tries):
        ends = (*stage[:2], source_ports + attempt * rng.integers(2), targets)
        traffic.requests(times + 1.1 * attempt, ends, protocol, 0.01, refused, (size, 0), flags)
    return _label("Recon", "pair", stage, times, 15, 1.1 * (tries - 1))


def host_sweep(traffic: Traffic, stage: Stage) -> Episode:
    """Once through a range of addresses or, as a worm does, round and round a subnet."""
    rng = traffic.rng
    rate, protocol = spread(rng, 0.09, 20_000), int(rng.choice([ARP, ARP, ICMP, TCP, TCP, UDP]))
    near = protocol == ARP or rng.random() < 0.6
    in_order = near and rng.random() < 0.6
    rate = rate if in_order else max(rate, 12 if protocol == ARP else 0.5 if near else 1)
    times = traffic.arrivals(
        stage.start_s, min(spread(rng, 50 if in_order else 100 if near else 200, 8000) / rate, 900), rate
    )
    port = 1 if protocol == ICMP else traffic.ports(len(times))
    count = len(times) if rng.random() < 0.6 else round(spread(rng, 200, 500))
    targets = np.resize(neighbours(rng, count, in_order) if near else strangers(rng, count), len(times))
    alive, flags = spread(rng, 0.005, 0.3), int(rng.choice([SYN, SYN, SYN, ACK]))
    size = 0 if protocol == TCP else int(rng.choice([0, 8, 56]))
    tries, again_s = int(rng.integers(1, 4)), spread(rng, 0.1, 5)
    for attempt in range(tries):
        ends = (stage.client, targets, port, 1 if protocol == ICMP else 23 + attempt * rng.integers(2) * near)
        traffic.requests(times + again_s * attempt, ends, protocol, alive, rng.choice([0, alive]), (size, size), flags)
    return _label("Recon", "source", stage, times, 20 if in_order else 60 if near else 130, again_s * (tries - 1))


def password_guessing(traffic: Traffic, stage: Stage, rate: float = 0) -> Episode:
    """Sessions of which only the sizes show."""
    rng = traffic.rng
    rate = rate or spread(rng, 0.045, 30)
    starts = traffic.arrivals(stage.start_s, spread(rng, 10, 1500) / rate, rate)
    ssh = rng.random() < 0.6
    rounds, think_s = int(rng.integers(3, 12)), spread(rng, 0.01, 2)
    sent, received = (rng.uniform(900, 4000, 2) if ssh else rng.uniform(20, 400, 2)) / rounds
    served = traffic.some(starts, rng.choice([1, 1, rng.uniform(0.3, 1)]))
    traffic.sessions(served, stage[:2], 22 if ssh else 23, rounds, (sent, received), think_s)
    turned_down = np.where(np.isnan(served), starts, np.nan)  # servers drop connections past their limit
    traffic.sessions(turned_down, stage[:2], 22 if ssh else 23, 1, (30, 0))
    return _label("BruteForce", "pair", stage, starts, 9, rounds * think_s)


def flood(traffic: Traffic, stage: Stage) -> Episode:
    """From one host, with a new flow for every packet."""
    rng = traffic.rng
    protocol = TCP if rng.random() < 0.55 else UDP
    times = _flood_times(traffic, stage, spread(rng, 120 if protocol == TCP else 600, 60_000))
    size = 0 if protocol == TCP else round(spread(rng, 1, 1400)) - 1
    size = int(rng.integers(200, 1473)) if size and rng.random() < 0.4 else size
    port = rng.integers(1, 65536, len(times)) if size > 200 and rng.random() < 0.6 else 80
    answered, refused = [(0, 0), (0, 1), (rng.random(), 0)][rng.integers(3 if protocol == TCP else 2)]
    flags = int(rng.choice([SYN, SYN, SYN, ACK, RST])) if len(times) > 2000 else SYN
    ends = (*stage[:2], traffic.ports(len(times)), port)
    traffic.requests(times, ends, protocol, answered, refused, (size, 0), flags)
    return _label("DoS", "pair", stage, times, 100)


def single_flow_flood(traffic: Traffic, stage: Stage) -> Episode:
    rng = traffic.rng
    protocol, detail, slowest, sizes = [
        (ICMP, ECHO_REQUEST, 300, (1, 1400)),
        (ICMP, ECHO_REQUEST, 300, (500, 1472)),
        (ICMP, UNREACHABLE, 600, (1, 60)),
        (TCP, SYN, 200, (1, 1)),
        (TCP, int(rng.choice([ACK, ACK | PSH, RST, FIN | ACK])), 600, (1, rng.choice([1, 1400]))),
        (UDP, 0, 300, (1, 1)),
        (UDP, 0, 900, (2, 900)),
        (UDP, 0, 900, (300, 900)),
        (UDP, 0, 3300, (900, 1472)),
        (GRE, 0, 1000, (20, 1400)),
        (GEONET, 0, 220, (20, 900)),
    ][rng.integers(11)]
    refused = rng.choice([0, 0, 0, 0.01, 1])
    slowest = min(slowest, 800) if refused else slowest
    fastest = 2500 if protocol == GEONET else rng.choice([4 * slowest, 200_000])
    times = _flood_times(traffic, stage, spread(rng, slowest, fastest), 2 * slowest)
    ends, size = (*stage[:2], 4000, 4000), round(spread(rng, *sizes)) - 1
    manner = rng.choice([REPEATING, RANDOM]) if size > 3 or protocol == TCP else REPEATING
    if detail == UNREACHABLE or protocol in (GRE, GEONET):
        traffic.emit(times, ends, protocol, detail=detail, payload=28 + size, manner=manner)
    else:
        answered = rng.choice([0, 1]) * (detail in (SYN, ECHO_REQUEST))
        refused *= not answered
        traffic.requests(times, ends, protocol, answered, refused, (size, size), detail, manner=manner)
    label = _label("DoS", "flow", stage, times, slowest * 9 // 10)
    return replace(label, attackers=(mac_text(stage.client),), victims=()) if protocol == GEONET else label


def fragment_flood(traffic: Traffic, stage: Stage) -> Episode:
    """Whole datagrams in fragments, or only their tails."""
    rng = traffic.rng
    times = _flood_times(traffic, stage, spread(rng, 800, rng.choice([4000, 100_000])), 1600)
    heads = np.arange(len(times)) % round(spread(rng, 2, 45)) < (rng.random() < 0.75)
    fields: dict[str, Any] = {"payload": rng.integers(8, 1473), "manner": rng.choice([REPEATING, RANDOM])}
    protocol, fragments = UDP if rng.random() < 0.7 else ICMP, np.where(heads, MORE_FRAGMENTS, LATER_FRAGMENT)
    traffic.emit(times, (*stage[:2], 4000, 4000), protocol, detail=ECHO_REQUEST, fragment=fragments, **fields)
    return _label("DoS", "flow", stage, times, 700)


def connection_flood(traffic: Traffic, stage: Stage) -> Episode:
    """Whole connections: very many short ones, or hundreds that are held open to use up the server's slots."""
    rng = traffic.rng
    if rng.random() < 0.4:
        starts = _flood_times(traffic, stage, spread(rng, 150, 5000))[:10_000]
        turns = [(False, "get", round(spread(rng, 20, 500))), (True, "200", round(spread(rng, 20, 1400)))]
        traffic.talk(starts, stage[:2], 80, turns * int(rng.integers(2)))
        return _label("DoS", "pair", stage, starts, 150)
    rate, reply = spread(rng, 2, 5000), rng.choice([0, 0, 4])
    fewest = 450 if reply else 130  # a pool of connections that are being served may be large too
    starts = traffic.arrivals(stage.start_s, spread(rng, fewest, 3000) / rate, rate)
    rounds, think_s = int(rng.integers(2, 6)), rng.uniform(5, 15)
    if reply or rng.random() < 0.4:
        traffic.sessions(starts, stage[:2], 80, rounds, (spread(rng, 10, 200), reply), think_s, False)
    else:  # a request that never ends
        ends = (*stage[:2], traffic.ports(len(starts)), 80)
        ready = traffic.connect(starts, ends, spread(rng, 0.0002, 0.05))
        for turn in range(rounds):
            words = said("get", round(spread(rng, 20, 300))) if not turn else {"payload": 10}
            traffic.emit(ready + turn * think_s, ends, TCP, detail=ACK | PSH, **words)
            traffic.emit(ready + turn * think_s + 0.001, ends, TCP, True, detail=ACK)
    return _label("DoS", "pair", stage, starts, fewest * 4 // 5)


def distributed_flood(traffic: Traffic, stage: Stage, rate: float = 0) -> Episode:
    """From forged sources, a botnet or reflectors."""
    rng = traffic.rng
    protocol, detail, slowest = [
        *[(TCP, SYN, 80)] * 4,
        (TCP, SYN | ACK, 500),
        (TCP, ACK, 1500),
        (ICMP, ECHO_REQUEST, 500),
        *[(UDP, 0, 1200)] * 3,
        (GEONET, 0, 500),
    ][0 if rate else rng.integers(11)]
    times = (
        traffic.arrivals(stage.start_s, stage.seconds, rate)
        if rate
        else _flood_times(traffic, stage, spread(rng, slowest, 200_000))
    )
    forged = rate or protocol == GEONET or rng.random() < 0.6
    local = not rate and protocol != GEONET and len(times) > 1200 * (times[-1] - times[0]) and rng.random() < 0.2
    sources = (neighbours if local else strangers)(
        rng, len(times) if forged and not local else round(spread(rng, 30, 3000))
    )
    reflected = detail == SYN | ACK or (protocol == UDP and rng.random() < 0.5)
    ports = rng.integers(1024, 65536, len(times))
    ends = (
        np.resize(sources, len(times)),
        stage.server,
        *((rng.choice([123, 3702]) if protocol == UDP else 80, ports) if reflected else (ports, 80)),
    )
    size = 0 if protocol == TCP else round(spread(rng, 100 if reflected else 1, 1400))
    if reflected and protocol == UDP:  # some answer twice, and a few with an error
        traffic.emit(traffic.some(times + 1e-4, rng.uniform(0, 1)), ends, UDP, payload=size)
        traffic.emit(traffic.some(times, rng.uniform(0, 0.1)), ends, ICMP, detail=UNREACHABLE, payload=60)
    if reflected or protocol == GEONET:
        fragments = LATER_FRAGMENT * (rng.random(len(times)) < rng.choice([0, 0.6]) * (protocol == UDP))
        traffic.emit(times, ends, protocol, detail=detail, payload=size, fragment=fragments)
    else:
        answered = rng.choice([0, rng.random(), 1]) * (detail in (SYN, ECHO_REQUEST))
        traffic.requests(times, ends, protocol, answered, rng.choice([0, 0, 1 - answered]), (size, size), detail)
    label = _label("DDoS", "destination", stage, times, 400 if protocol == GEONET else max(60, slowest // 3))
    return replace(label, victims=("ff:ff:ff:ff:ff:ff",)) if protocol == GEONET else label


def request_flood(traffic: Traffic, stage: Stage) -> Episode:
    """HTTP requests or MQTT publications, on connections that stay open."""
    rng = traffic.rng
    web, clients = rng.random() < 0.5, round(spread(rng, 1, 300))
    slowest = 180 if web else 250 if clients >= 16 else 900
    ports, port = traffic.ports(clients), 80 if web else 1883
    ready = traffic.connect(stage.start_s + rng.uniform(0, 0.1, clients), (*stage[:2], ports, port), 0.001)
    times = _flood_times(traffic, stage._replace(start_s=ready.max()), spread(rng, slowest, 40_000), 4 * slowest)
    ends = (*stage[:2], rng.choice(ports, len(times)), port)
    traffic.emit(times, ends, TCP, detail=ACK, **said("get" if web else "publish", round(spread(rng, 20, 1400))))
    reply = said("200", round(spread(rng, 100, 1400))) if web else {"payload": int(rng.choice([0, 4]))}
    traffic.emit(traffic.some(times + 0.001, 1 if web else rng.uniform(0.2, 1)), ends, TCP, True, detail=ACK, **reply)
    return replace(_label("DoS", "pair", stage, times, 330 if web else slowest * 9 // 10), start_s=stage.start_s)


def botnet_requests(traffic: Traffic, stage: Stage) -> Episode:
    """An HTTP flood in which no one bot is fast."""
    rng = traffic.rng
    each = int(rng.choice([1, 1, 10]))
    starts = _flood_times(traffic, stage, spread(rng, 450, 10_000) / each, 1000 // each)[: 10_000 // each]
    bots = rng.choice(strangers(rng, round(spread(rng, 20, 3000))), len(starts))
    end_s = traffic.talk(starts, (bots, stage.server), 80, [(False, "get", 300), (True, "200", 900)] * each)
    return _label("DDoS", "destination", stage, starts, 400 // each, end_s - starts[-1])


def amplification(traffic: Traffic, stage: Stage) -> Episode:
    """A few reflectors, each with large answers to a query that the victim never sent."""
    rng = traffic.rng
    times = _flood_times(traffic, stage, spread(rng, 150, 20_000))
    sources = rng.choice(strangers(rng, round(spread(rng, 8, 100))), len(times))
    ports = rng.integers(1024, 65536, len(times))
    fragments = LATER_FRAGMENT * (rng.random(len(times)) < rng.choice([0, 0.6]))
    ends = (sources, stage.server, int(rng.choice([19, 53, 123, 389])), ports)
    traffic.emit(times, ends, UDP, payload=spread(rng, 800, 1472), fragment=fragments)
    return _label("DDoS", "destination", stage, times, 75)


def login_guessing(traffic: Traffic, stage: Stage) -> Episode:
    """From ten passwords up, on SSH, Telnet, FTP, HTTP or MQTT, with one or several in a session."""
    rng = traffic.rng
    each = int(rng.choice([1, 2, 5]))
    port, turns = [
        (int(rng.choice([22, 2222])), ssh_login(each, False)),
        (23, [(False, "", 6), (True, "prompt", 0), (False, "", 9), (True, "incorrect", 0)] * each),
        (21, [(False, "", 12), (True, "", 34), (False, "pass", 0), (True, "530", 0)] * each),
        (80, [(False, "get", 200), (True, "401", 300)] * each),
        (80, [(False, "get login", 0), (True, "200", 900)] * each),
        (1883, [(False, "connect", 0), (True, "unauthorised", 0)]),
    ][rng.integers(6)]
    rate, sessions = spread(rng, 0.1, 30), round(spread(rng, 10, 200)) // (1 if port == 1883 else each)
    starts = stage.start_s + np.arange(sessions) / rate
    end_s = traffic.talk(starts, stage[:2], port, turns, spread(rng, 0.01, 1))
    return _label("BruteForce", "dialogue", stage, starts, 0, end_s - starts[-1] + 1)


def web_attack(traffic: Traffic, stage: Stage) -> Episode:
    """A search for hidden pages, or a few injections."""
    rng = traffic.rng
    search = rng.random() < 0.5
    rate = spread(rng, 0.1, 100)
    starts = traffic.arrivals(stage.start_s, (spread(rng, 60, 2000) if search else spread(rng, 1, 50)) / rate, rate)
    turns = [(False, "get", 150), (True, "404", 400)] if search else [(False, "get exploit", 0), (True, "200", 900)]
    return _label("Web", "dialogue", stage, starts, 0, traffic.talk(starts, stage[:2], 80, turns) - starts[-1] + 1)


def worm(traffic: Traffic, stage: Stage) -> Episode:
    """As Mirai spreads: Telnet probes to random hosts, and passwords for the few that answer."""
    rng = traffic.rng
    rate = spread(rng, 0.5, 2000)
    times = traffic.arrivals(stage.start_s, spread(rng, 100, 5000) / rate, rate)
    targets = strangers(rng, len(times))
    ends = (stage.client, targets, 40_000, np.where(np.arange(len(times)) % 10, 23, 2323))
    traffic.requests(times, ends, TCP, 0.01, 0.03, seq=targets, manner=GIVEN)
    turns = [(True, "prompt", 0), (False, "", 9), (True, "incorrect", 0)] * 3
    end_s = traffic.talk(times[-1] + np.arange(4.0), (stage.client, targets[0]), 23, turns)
    return _label("Mirai", "source", stage, times, 60, end_s - times[-1] + 1)


def arp_poisoning(traffic: Traffic, stage: Stage) -> Episode:
    """The attacker tells a host that it is the router and, perhaps, the router that it is the host."""
    rng = traffic.rng
    attacker, victim, router = stage.client, stage.server, stage.server + 50
    for asker, asked, age_s in ((victim, router, 20), (attacker, victim, 1))[rng.integers(2) :]:
        traffic.arp(stage.start_s - age_s, asker, asked, ARP_REQUEST)
        traffic.arp(stage.start_s - age_s + 0.001, asked, asker, ARP_REPLY)
    times = stage.start_s + spread(rng, 0.5, 10) * np.arange(round(spread(rng, 3, 100)))
    for claimed, told in ((router, victim), (victim, router))[: rng.integers(1, 3)]:
        traffic.arp(times, claimed, told, ARP_REPLY, attacker)
    return Episode("Spoofing", "station", times[0], times[-1], (mac_text(attacker),), (text(victim),))


def dns_forgery(traffic: Traffic, stage: Stage) -> Episode:
    """Answers that beat the server's, or a spray of guesses at one query's ID."""
    rng = traffic.rng
    times = traffic.arrivals(stage.start_s, stage.seconds, spread(rng, 0.05, 1))
    ends = (stage.server, stage.server + 50, traffic.ports(len(times)), 53)
    numbers = rng.integers(1 << 16, size=len(times)) << 16
    traffic.emit(times, ends, UDP, seq=numbers, manner=GIVEN, **said("query"))
    traffic.emit(times + 0.05, ends, UDP, True, seq=numbers, manner=GIVEN, **said("answer"))
    guesses = np.arange(1) if rng.random() < 0.6 else np.arange(1, 40)
    forged: dict[str, Any] = {
        "seq": numbers ^ guesses[:, None] << 16,
        "manner": GIVEN,
        "station": stage.client,
        "word": 1,
    }
    traffic.emit(times + 0.001 * (1 + guesses[:, None]), ends, UDP, True, **forged, **said("answer"))
    return Episode("Spoofing", "station", times[0], times[-1] + 1, (mac_text(stage.client),), (text(stage.server),))


ATTACKS = (  # those with many variants come up more often
    *(port_scan, host_sweep, flood, connection_flood, distributed_flood) * 2,
    *(single_flow_flood,) * 4,
    *(password_guessing, fragment_flood),
)
RULE_BREACHES = (
    request_flood,
    botnet_requests,
    amplification,
    login_guessing,
    web_attack,
    worm,
    arp_poisoning,
    dns_forgery,
)  # which fixed trees find
