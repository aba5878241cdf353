"""What each family of attack means to an operator: what makes one incident, how grave it is, and its words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from capture.batch import Domain
from features.network.trails import SLOW_SCAN_S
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
    quiet_s: int = 0  # it stays open at least this long after a verdict
    shares_ids: bool = False  # a verdict goes to any open incident of such a family that names its ID already


def _some(names: Sequence[str]) -> str:
    if len(names) > 3:
        return f"{', '.join(names[:3])} and others"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "an unnamed party"


def _peak(peaks: Peaks, *names: str) -> str:
    return f"{max(peaks.get(name, 0) for name in names):,.0f}"


def _on_port(who: Parties) -> str:
    return f"{_some(who.dst)}{f' (port {who.ports[0]})' if len(who.ports) == 1 else ''}"


def _scan(who: Parties, peaks: Peaks) -> str:
    if "source.peers_300s" in peaks:
        return f"{_some(who.src)} probed {_peak(peaks, 'source.peers_300s')} hosts, among them {_some(who.dst)}"
    if "pair.ports_300s" in peaks:
        return (
            f"{_some(who.src)} probed {_peak(peaks, 'pair.ports_300s', 'pair.closed_ports')} ports on {_some(who.dst)}"
        )
    if peaks.get("dialogue.missing_registers"):
        return f"{_some(who.src)} asked {_some(who.dst)} for one Modbus register after another"
    return f"{_some(who.src)} sent {_some(who.dst)} packets that tell its operating system or services"


def _worm(who: Parties, peaks: Peaks) -> str:
    return f"{_scan(who, peaks)}, as Mirai does when it spreads"


def _rate(peaks: Peaks, *kinds: str) -> str:
    """Of requests or messages if it is a flood of those, and else of packets."""
    for name, unit in (("web_requests", "requests"), ("publications", "messages"), ("packets", "packets")):
        most = max(peaks.get(f"{kind}.{name}_1s", 0) for kind in kinds)
        if most >= 100 or unit == "packets":
            break
    return f"up to {most:,.0f} {unit} a second"


def _flood(who: Parties, peaks: Peaks) -> str:
    held = peaks.get("pair.ended_share_300s", 1) < 0.5 < peaks.get("pair.answered_share_300s", 0)
    if held and peaks.get("pair.syn_share_300s", 1) < 0.5 and peaks.get("pair.flows_300s", 0) >= 100:
        return f"{_some(who.src)} tied up {_on_port(who)} with {_peak(peaks, 'pair.flows_300s')} connections"
    return f"{_some(who.src)} flooded {_on_port(who)} with {_rate(peaks, 'pair', 'flow')}"


def source_count(who: Parties, peaks: Peaks) -> int:
    """Of a distributed flood. The victim's ordinary clients are among them."""
    return max(len(who.src), round(peaks.get("destination.peers_300s", 0)))


def _distributed_flood(who: Parties, peaks: Peaks) -> str:
    sources = float(f"{source_count(who, peaks):.2g}")
    return f"about {sources:,.0f} addresses flooded {_on_port(who)} with {_rate(peaks, 'destination', 'pair', 'flow')}"


def _guessing(who: Parties, peaks: Peaks) -> str:
    if peaks.get("dialogue.guesses"):
        return f"{_some(who.src)} tried {_peak(peaks, 'dialogue.guesses')} passwords on {_on_port(who)}"
    return (
        f"{_some(who.src)} opened {_peak(peaks, 'pair.logins_300s')} login sessions on {_on_port(who)} within 5 minutes"
    )


def _web(who: Parties, peaks: Peaks) -> str:
    if peaks.get("dialogue.exploits"):
        return f"{_some(who.src)} sent {_on_port(who)} web requests that hold an exploit"
    return f"{_some(who.src)} searched {_on_port(who)} for hidden pages"


def _spoofing(who: Parties, peaks: Peaks) -> str:
    deeds = {
        "claimed other hosts' addresses": peaks.get("station.forged_claims", 0),
        "forged DNS answers": peaks.get("station.rival_answers", 0) + peaks.get("station.unasked_answers", 0),
    }
    done = _some([deed for deed, seen in deeds.items() if seen] or ["forged packets"])
    return f"{' at '.join(who.src[-2:]) or 'a host'} {done}, affecting {_some(who.dst)}"


def _anomaly(who: Parties, peaks: Peaks) -> str:
    if peaks.get("device.visits"):
        return f"{_some(who.dst)} had {_peak(peaks, 'device.visits')} calls from hosts new to it: {_some(who.src)}"
    deeds = {
        "strange_upload": "sent {} bytes to new hosts",
        "strangers": "contacted {} new hosts",
        "strange_services": "used {} new services",
        "strange_flows": "used a new service on a new host",
        "upload": "sent {} bytes",
        "sessions": "began {} sessions",
        "sent_packets": "sent {} packets that had no answer",
    }
    seen = [
        words.format(_peak(peaks, f"device.{name}")) for name, words in deeds.items() if peaks.get(f"device.{name}")
    ]
    return f"{_some(who.src)} left its baseline: it {_some(seen or ['changed its ways'])}, reaching {_some(who.dst)}"


def _bus_flood(who: Parties, peaks: Peaks) -> str:
    return f"ID {_some(who.can_ids)} flooded the bus with up to {_peak(peaks, 'id.frames_1s')} frames a second"


def _ids(who: Parties) -> str:
    return f"ID{'s' * (len(who.can_ids) > 1)} {_some(who.can_ids)}"


def _injection(who: Parties, peaks: Peaks) -> str:
    if peaks.get("id.commands", 0):
        return f"{_ids(who)} demanded engine power, which its sender has no reason to do"
    return f"{_ids(who)} had false frames among its own, up to {_peak(peaks, 'id.surplus_1s')} a second"


def _replay(who: Parties, peaks: Peaks) -> str:
    return f"old frames of {_ids(who)} were sent again, up to {_peak(peaks, 'id.surplus_1s')} a second for one ID"


def _masquerade(who: Parties, peaks: Peaks) -> str:
    signs = {
        "wrong checksums": peaks.get("id.bad_checksums_1s", 0) >= 2,
        "a counter out of step": peaks.get("id.miscounts_1s", 0) >= 1,
        "a value that leapt": peaks.get("id.odd_bits", 0) >= 1,
        "a frozen value": peaks.get("id.stillness", 0) >= 2,
        "a value that left those it moves with": peaks.get("id.drift", 0) >= 3,
    }
    return f"{_ids(who)} came on time, with {_some([sign for sign, seen in signs.items() if seen] or ['odd content'])}"


def _suspension(who: Parties, peaks: Peaks) -> str:
    return f"{_ids(who)} fell silent for {peaks.get('id.silence', 0):,.1f} s while the bus went on"


def _fuzzing(who: Parties, peaks: Peaks) -> str:
    if "bus.newcomers_30s" not in peaks:
        return f"{_ids(who)} carried random payloads"
    return f"{_peak(peaks, 'bus.newcomers_30s')} IDs never seen before appeared, among them {_some(who.can_ids)}"


def _protocol(who: Parties, peaks: Peaks) -> str:
    abuses = {
        "false_claims": "claimed the J1939 address of a working ECU",
        "requests": "sent a flood of J1939 requests",
        "transport_faults": "abused the J1939 transport protocol",
        "probes": f"scanned over UDS, with {_peak(peaks, 'id.probes')} different tries",
        "key_guesses": f"tried UDS security access {_peak(peaks, 'id.key_guesses')} times",
    }
    seen = [words for name, words in abuses.items() if peaks.get(f"id.{name}", 0)]
    return f"{_ids(who)} {_some(seen or ['broke a protocol'])}"


KNOWN_FAMILIES: dict[Domain, tuple[Family, ...]] = {
    "ip": (
        Family("Recon", "medium", "scan", ("src",), 300, _scan, quiet_s=120),
        Family("Mirai", "critical", "scan", ("src",), 300, _worm, rank=1, quiet_s=120),
        Family("BruteForce", "high", "guessing", ("src",), 300, _guessing, quiet_s=120),
        Family("Web", "high", "web", ("src",), 300, _web, quiet_s=120),
        Family("Spoofing", "critical", "spoofing", ("station",), 300, _spoofing, quiet_s=120),
        Family("Anomaly", "medium", "anomaly", ("src",), 300, _anomaly, rank=-1, quiet_s=300),
        Family("DoS", "high", "flood", ("dst",), 5, _flood),
        Family("DDoS", "critical", "flood", ("dst",), 5, _distributed_flood, rank=1),
    ),
    "can": (
        Family("Masquerade", "critical", "id", ("can_ids",), 10, _masquerade, shares_ids=True),
        Family("Injection", "high", "id", ("can_ids",), 3, _injection, shares_ids=True),
        Family("DoS", "critical", "id", ("can_ids",), 1, _bus_flood, rank=1, shares_ids=True),
        Family("Replay", "high", "replay", (), 3, _replay, shares_ids=True),
        Family("Fuzzing", "high", "bus", (), 3, _fuzzing, shares_ids=True),
        Family("Suspension", "high", "silence", (), 60, _suspension),
        Family("Protocol", "high", "protocol", (), 1, _protocol),
    ),
}


@cache
def family_of(domain: Domain, name: str) -> Family:
    """A family that only a user's own model knows gets general words."""

    def describe(who: Parties, _: Peaks) -> str:
        return f"traffic of {_some(who.src + who.dst + who.can_ids)} looks like {name}"

    general = Family(name, "medium", name, ("src", "can_ids"), 5, describe)
    return next((family for family in KNOWN_FAMILIES[domain] if family.name.lower() == name.lower()), general)


def pause_of(family: Family, value: Callable[[str], float]) -> int:
    """The seconds for which the IP attack in this row may pause, and still be the same."""
    slow_scan = value("closed_ports") >= 10 and 0 < value("ports_300s") <= 40
    return SLOW_SCAN_S if family.group == "scan" and slow_scan else family.quiet_s


def kind_of_flood(name: str, who: Parties) -> str:
    """Floods from several hosts on one victim are one distributed flood."""
    return "DDoS" if name == "DoS" and len(who.src) >= 3 else name


def kind_of_forgery(name: str, value: Callable[[str], float]) -> str:
    """One detector finds false frames among an ID's own, and one false content. The row says what they came from."""
    surplus = value("surplus_1s")
    if name not in ("Injection", "Masquerade") or value("commands"):
        return name
    if value("bus_newcomers") >= 10 and surplus < max(value("frames_1s") / 2, 5):  # a fuzzer has hit a real ID
        return "Fuzzing"
    if name == "Masquerade" and surplus < 2 and not value("conflicts_1s"):
        return name
    if 2 * value("noisy_1s") >= surplus:
        return "Fuzzing"
    genuine = value("new_bits") < 2 and not value("bad_checksums_1s")
    return "Replay" if 2 * value("replayed_1s") >= surplus or (genuine and value("company") >= 5) else "Injection"
