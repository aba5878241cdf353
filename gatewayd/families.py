"""What each family of attack means to an operator: what makes one incident, how grave it is, and its words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from capture.batch import Domain
from features.subjects import Parties

Peaks = Mapping[str, float]  # the highest value of each column, as "kind.column", in an incident's windows


@dataclass(frozen=True)
class Family:
    name: str
    severity: Literal["medium", "high", "critical"]
    group: str  # verdicts of one group, with the same `keyed_on` parties, are one incident
    keyed_on: tuple[str, ...]
    build_up_s: int  # activity that began up to this long before the first verdict is part of the attack
    describe: Callable[[Parties, Peaks], str]
    rank: int = 0  # within a group, the incident takes the family of the highest rank


def _some(names: Sequence[str]) -> str:
    if len(names) > 3:
        return f"{', '.join(names[:3])} and others"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "an unnamed party"


def _peak(peaks: Peaks, *names: str) -> str:
    return f"{max(peaks.get(name, 0) for name in names):,.0f}"


def _scan(who: Parties, peaks: Peaks) -> str:
    if "source.peers_300s" in peaks:
        return f"{_some(who.src)} probed {_peak(peaks, 'source.peers_300s')} hosts, among them {_some(who.dst)}"
    return f"{_some(who.src)} probed {_peak(peaks, 'pair.ports_300s')} ports on {_some(who.dst)}"


def _flood(who: Parties, peaks: Peaks) -> str:
    if peaks.get("pair.syn_share_300s", 1) < 0.5 and peaks.get("pair.flows_300s", 0) >= 100:
        return f"{_some(who.src)} tied up {_some(who.dst)} with {_peak(peaks, 'pair.flows_300s')} connections"
    rate = _peak(peaks, "pair.packets_1s", "flow.packets_1s")
    return f"{_some(who.src)} flooded {_some(who.dst)} with up to {rate} packets a second"


def _distributed_flood(who: Parties, peaks: Peaks) -> str:
    sources = float(f"{peaks.get('destination.peers_300s', 0):.2g}")  # its ordinary clients are among them
    rate = _peak(peaks, "destination.packets_1s")
    return f"about {sources:,.0f} addresses flooded {_some(who.dst)} with up to {rate} packets a second"


def _guessing(who: Parties, peaks: Peaks) -> str:
    sessions = _peak(peaks, "pair.logins_300s")
    return f"{_some(who.src)} opened {sessions} login sessions on {_some(who.dst)} within 5 minutes"


def _bus_flood(who: Parties, peaks: Peaks) -> str:
    return f"ID {_some(who.can_ids)} flooded the bus with up to {_peak(peaks, 'id.frames_1s')} frames a second"


def _injection(who: Parties, peaks: Peaks) -> str:
    extra = _peak(peaks, "id.surplus_1s")
    return f"ID {_some(who.can_ids)} came up to {extra} times a second more often than its ECU sends it"


def _fuzzing(who: Parties, peaks: Peaks) -> str:
    return f"{_peak(peaks, 'bus.newcomers_30s')} IDs never seen before appeared, among them {_some(who.can_ids)}"


_KNOWN: dict[Domain, tuple[Family, ...]] = {
    "ip": (
        Family("Recon", "medium", "scan", ("src",), 300, _scan),
        Family("BruteForce", "high", "guessing", ("src", "dst"), 300, _guessing),
        Family("DoS", "high", "flood", ("dst",), 5, _flood),
        Family("DDoS", "critical", "flood", ("dst",), 5, _distributed_flood, rank=1),
    ),
    "can": (
        Family("Injection", "high", "id", ("can_ids",), 3, _injection),
        Family("DoS", "critical", "id", ("can_ids",), 1, _bus_flood, rank=1),
        Family("Fuzzing", "high", "bus", (), 3, _fuzzing),
    ),
}


def family_of(domain: Domain, name: str) -> Family:
    """A family that only a user's own model knows gets general words."""

    def describe(who: Parties, _: Peaks) -> str:
        return f"traffic of {_some(who.src + who.dst + who.can_ids)} looks like {name}"

    general = Family(name, "medium", name, ("src", "can_ids"), 5, describe)
    return next((family for family in _KNOWN[domain] if family.name.lower() == name.lower()), general)
