"""Tells whether an IP verdict is only another face of an attack that already has an incident.

Each test names a party of that incident, so an attacker that merely acts at the same time gets an incident of its own.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from features.subjects import Parties
from gatewayd.families import Family

TELNET_PORTS = ((23,), (2323,))
JUST_NOW_STEPS = 4
SEPARATE_VICTIMS = 3
BOTS = 8  # a flood's victim may have this many scanners; any more are bots that pick their ports at random

Key = tuple[object, ...]  # of an incident


class Open(Protocol):
    family: Family
    who: Parties
    last_step: int


def is_side_effect(
    family: Family, who: Parties, kind: str, value: Callable[[str], float], step: int, incidents: Collection[Open]
) -> bool:
    """For a verdict that would open an incident. `value` reads its row."""

    def having(group: str, src: Collection[str] = (), dst: Collection[str] = ()) -> list[Open]:
        return [
            one
            for one in incidents
            if one.family.group == group and set(src) <= set(one.who.src) and set(dst) <= set(one.who.dst)
        ]

    if family.name == "Anomaly":
        return any(explains(one.family, one.who, who, value("strange_upload") > 0) for one in incidents)
    if family.group == "flood":
        if value("echo_share_300s") > 0.5 and having("scan", who.dst, who.src) + having("flood", dst=who.src):
            return kind != "destination"  # a victim's refusals, which the tap could not match to their causes
        # Guesses, or requests for pages, that come fast.
        served = kind != "flow" and (value("exchange_share_10s") > 0.5 or value("web_requests_1s") > 0)
        talks = having("guessing", who.src, who.dst) + having("web", who.src, who.dst)
        return served and any(one.who.ports == who.ports and step - one.last_step <= JUST_NOW_STEPS for one in talks)
    if family.group == "guessing":  # a worm tries passwords on what it finds
        return who.ports in TELNET_PORTS and any(one.family.name == "Mirai" for one in having("scan", who.src))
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


def explains(family: Family, who: Parties, anomaly: Parties, upload: bool) -> bool:
    """Whether an attack of a known family accounts for an anomaly. For an upload, it must be on the same hosts."""
    if family.name == "Anomaly":
        return False
    attacker, victim = not set(anomaly.src).isdisjoint(who.src), not set(anomaly.dst).isdisjoint(who.dst)
    if upload:
        return attacker and victim
    return attacker or (family.group == "flood" and (victim or not set(anomaly.src).isdisjoint(who.dst)))


def carpet(who: Parties, incidents: Mapping[Key, Open]) -> Key | None:
    """A flood that is spread over a subnet has no incident for each host. Gives the one that takes a further victim."""
    beside = [
        key
        for key, one in incidents.items()
        if one.family.group == "flood" and one.who.ports == who.ports and _subnets(one.who.dst) == _subnets(who.dst)
    ]
    return beside[-1] if len(beside) >= SEPARATE_VICTIMS else None


def _subnets(addresses: Collection[str]) -> set[str]:
    return {one.rpartition("." if "." in one else ":")[0] for one in addresses}


def _is_relayed(asker: Parties, sweep: Parties) -> bool:
    """A router asks by ARP for each host that a sweep from outside is aimed at."""
    asked, swept, scanner = map(_subnets, (asker.dst, sweep.dst, sweep.src))
    return len(sweep.dst) > 1 and asked <= swept and asked.isdisjoint(scanner)
