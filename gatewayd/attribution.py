"""Tells whether an IP verdict is only another face of an attack that already has an incident.

Each test names a party of that incident, so an attacker that merely acts at the same time gets an incident of its own.
"""

from collections.abc import Callable, Collection
from typing import Protocol

from features.subjects import Parties
from gatewayd.families import Family

BOTS = 3  # a flood's victim may have this many scanners; any more are bots that pick their ports at random


class Open(Protocol):
    family: Family
    who: Parties


def is_side_effect(
    family: Family, who: Parties, kind: str, value: Callable[[str], float], incidents: Collection[Open]
) -> bool:
    """For a verdict that would open an incident. `value` reads its row."""

    def having(group: str, src: Collection[str] = (), dst: Collection[str] = ()) -> list[Open]:
        return [
            one
            for one in incidents
            if one.family.group == group and set(src) <= set(one.who.src) and set(dst) <= set(one.who.dst)
        ]

    if family.name == "Anomaly":
        return any(explains(one.family, one.who, who) for one in incidents)
    if family.group == "flood":  # guesses or page requests that come fast
        return kind != "destination" and any(
            set(who.ports) <= set(one.who.ports)
            for group in ("guessing", "web")
            for one in having(group, who.src, who.dst)
        )
    if family.group == "guessing":  # a worm tries passwords on what it finds
        return any(one.family.name == "Mirai" for one in having("scan", who.src))
    if family.group != "scan":
        return False
    if kind == "source":
        asking = value("arp_share_300s") > 0.5
        if (asking or value("echo_share_300s") > 0.5) and having("flood", dst=who.src):  # it answers forged sources
            return True
        return asking and any(_is_relayed(who, one.who) for one in having("scan"))
    if kind == "dialogue" and having("flood", who.src, who.dst):  # a flood with flags at random
        return True
    return bool(having("flood", dst=who.dst)) and len(having("scan", dst=who.dst)) >= BOTS


def explains(family: Family, who: Parties, anomaly: Parties) -> bool:
    """Whether an attack of a known family accounts for an anomaly: either end of that is the attack's same end."""
    if family.name == "Anomaly":
        return False
    attacker = not set(anomaly.src).isdisjoint(who.src)
    return attacker or (family.group == "flood" and not set(anomaly.src + anomaly.dst).isdisjoint(who.dst))


def _is_relayed(asker: Parties, sweep: Parties) -> bool:
    """A router asks by ARP for each host that a sweep from outside is aimed at."""
    asked, swept, scanner = ({one.rpartition(".")[0] for one in side} for side in (asker.dst, sweep.dst, sweep.src))
    return len(sweep.dst) > 1 and asked <= swept and asked.isdisjoint(scanner)
