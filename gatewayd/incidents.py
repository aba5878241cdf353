"""Gathers verdicts into incidents that open, update and close.

Deadlines are counted in the extractor's steps, which never go back, so events depend only on the records.
"""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from features.counters import VISITORS
from features.network.baseline import MAC_ADDRESS
from features.subjects import Parties, suspect_bits
from gatewayd.attribution import Key, carpet, explains, is_side_effect
from gatewayd.blame import blame
from gatewayd.buses import Bus
from gatewayd.families import Family, family_of, kind_of_flood, kind_of_forgery, pause_of, source_count
from runtime.bundle import Bundle
from runtime.cascade import Verdict
from runtime.explanation import explain

Event: TypeAlias = dict[str, Any]

SCHEMA = 1
MAX_OPEN = 1024  # on one source and bus
MAX_NAMED = {"ip": 16, "can": 128}  # addresses or IDs in each list
MAX_SUBJECTS = 256  # windows whose records one incident counts exactly
QUIET_S = {"ip": 30, "can": 5}  # without a verdict, until it closes; more for an attack that pauses
LONGEST_QUIET_S = 300
FIRST_UPDATE_S, LONGEST_UPDATE_S = 5, 300


@dataclass
class Incident:
    id: str
    family: Family
    detected_ns: int
    start_ns: int
    opened_step: int
    last_step: int
    quiet_steps: int
    end_ns: int = 0
    seq: int = 0
    announced_step: int = 0
    score: float = 0.0
    explanation: dict[str, Any] = field(default_factory=dict)
    who: Parties = field(default_factory=Parties)
    counts: Counter[str] = field(default_factory=Counter)  # by kind: each kind's windows see the same records
    ports: Counter[int] = field(default_factory=Counter)  # its records, by the port that most in a row went to
    votes: Counter[str] = field(default_factory=Counter)  # its verdicts, by family
    suspect_bits: dict[str, int] = field(default_factory=dict)  # by CAN ID
    peaks: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # by kind
    counted: dict[bytes, tuple[int, int]] = field(default_factory=dict)  # each subject's run at its last verdict

    @property
    def deadline(self) -> int:
        return self.last_step + self.quiet_steps


class IncidentTracker:
    """The open incidents of one source and bus. `origin` holds the fields that all their events share."""

    def __init__(self, bundle: Bundle, origin: dict[str, str], bus: Bus | None = None) -> None:
        self.refused = 0  # verdicts that found MAX_OPEN incidents open
        self._bundle = bundle
        self._origin = origin
        self._bus = bus
        self._steps_per_s = 10**9 // bundle.schema.step_ns
        self._open: dict[Key, Incident] = {}
        self._deadlines: dict[Key, int] = {}  # of the incidents that closed last
        self._checked_step = 0

    @property
    def open(self) -> list[Incident]:
        return list(self._open.values())

    def add(self, verdict: Verdict, family: Family, who: Parties) -> list[Event]:
        step = int(verdict.subject["step"])
        events = self.close_before(step)
        key = self._key(family, who, verdict)
        incident = self._open.get(key)
        if incident is None:
            age = int(verdict.subject["time_ns"] - verdict.subject["last_ns"]) // self._bundle.schema.step_ns
            if step - age <= self._deadlines.get(key, 0):  # an attack's last few records can get their row late
                return events
            if len(self._open) == MAX_OPEN:
                self.refused += 1
                return events
            if not self._bus and is_side_effect(
                family, who, verdict.detector.kind, self._reader(verdict), step, self.open
            ):
                return events
            incident = self._open[key] = self._begin(key, family, verdict)
            self._take_over_anomaly(incident, who)
        if not self._bus:
            family = family_of("ip", kind_of_flood(family.name, incident.who))
        incident.votes[family.name] += 1
        outvoted = incident.votes[family.name] > 2 * incident.votes[incident.family.name]
        graver = family.rank > incident.family.rank or (family.rank == incident.family.rank and outvoted)
        if graver := graver or not incident.explanation:
            picked = verdict.detector.classes.index(verdict.family)
            incident.family = family
            incident.explanation = explain(
                verdict.detector, verdict.model, verdict.sequence, picked, self._bundle.schema
            )
        self._absorb(incident, verdict, who)
        # Updates thin out as an incident ages: a day-long flood takes about 300 messages.
        age = incident.announced_step - incident.opened_step
        interval = min(max(age, FIRST_UPDATE_S * self._steps_per_s), LONGEST_UPDATE_S * self._steps_per_s)
        if graver or step - incident.announced_step >= interval:
            incident.announced_step = step
            events.append(self._event(incident, "updated" if incident.seq else "open"))
        return events

    def family_of(self, verdict: Verdict) -> Family:
        name = (
            kind_of_forgery(verdict.family, self._reader(verdict)) if verdict.detector.kind == "id" else verdict.family
        )
        return family_of(self._bundle.schema.domain, name)

    def _reader(self, verdict: Verdict) -> Callable[[str], float]:
        return lambda column: float(verdict.row[self._bundle.schema.index[column]])

    def _take_over_anomaly(self, incident: Incident, who: Parties) -> None:
        """An anomaly that turns out to be a known attack goes on as that, under the same ID."""
        for key, other in self._open.items():
            if other.family.name == "Anomaly" and explains(
                incident.family, who, other.who, self._peaks(other).get("device.strange_upload", 0) > 0
            ):
                incident.id, incident.seq, incident.detected_ns = other.id, other.seq, other.detected_ns
                incident.start_ns = min(incident.start_ns, other.start_ns)
                del self._open[key]
                return

    def _key(self, family: Family, who: Parties, verdict: Verdict) -> Key:
        """False frames on one ID are one incident, whatever each window calls them. A flood is never one of many."""
        for key, incident in self._open.items() if family.shares_ids and verdict.detector.kind == "id" else ():
            alone = len(incident.who.can_ids) == 1
            if incident.family.shares_ids and who.can_ids[0] in incident.suspect_bits and (alone or not family.rank):
                return key
        if verdict.detector.kind == "device" and verdict.subject["key"]["tag"] == VISITORS:  # its visitors are many
            return family.group, (), who.dst
        key = (family.group, *(getattr(who, name) for name in family.keyed_on))
        return (family.group == "flood" and key not in self._open and carpet(who, self._open)) or key

    def close_before(self, step: int) -> list[Event]:
        if step == self._checked_step:
            return []
        self._checked_step = step
        over = [key for key, incident in self._open.items() if incident.deadline < step]
        over.sort(key=lambda key: self._open[key].deadline)
        return [self._close(key) for key in over]

    def _close(self, key: Key) -> Event:
        incident = self._open.pop(key)
        self._deadlines.pop(key, None)
        self._deadlines[key] = incident.deadline
        if len(self._deadlines) > MAX_OPEN:
            del self._deadlines[next(iter(self._deadlines))]
        return self._event(incident, "closed")

    def close_all(self) -> list[Event]:
        return self.close_before(2**63)

    def _begin(self, key: Key, family: Family, verdict: Verdict) -> Incident:
        step, now_ns = int(verdict.subject["step"]), int(verdict.subject["time_ns"])
        start_ns, _ = _onset(family, verdict.subject)
        name = repr((self._origin, key, start_ns, now_ns)).encode()
        build_up = (now_ns - start_ns) // self._bundle.schema.step_ns
        quiet = max(QUIET_S[self._bundle.schema.domain] * self._steps_per_s, build_up)
        return Incident(hashlib.blake2s(name, digest_size=10).hexdigest(), family, now_ns, start_ns, step, step, quiet)

    def _absorb(self, incident: Incident, verdict: Verdict, who: Parties) -> None:
        subject, kind = verdict.subject, verdict.detector.kind
        step = int(subject["step"])
        pause = step - incident.last_step
        longest = LONGEST_QUIET_S * self._steps_per_s
        lingering = 0 if self._bus else pause_of(incident.family, self._reader(verdict)) * self._steps_per_s
        incident.quiet_steps = max(incident.quiet_steps, min(3 * pause, longest), lingering)
        incident.last_step = step
        incident.end_ns = max(incident.end_ns, incident.start_ns, int(subject["last_ns"]))
        incident.score = max(incident.score, verdict.score)
        incident.peaks[kind] = np.fmax(incident.peaks.get(kind, verdict.row), verdict.row)
        most = MAX_NAMED[self._bundle.schema.domain]
        src, dst, can_ids = (
            tuple(dict.fromkeys(old + new))[:most] for old, new in zip(incident.who[:3], who[:3], strict=True)
        )
        port = who.ports[0] if who.ports and (who.ports[0] in incident.ports or len(incident.ports) < most) else 0
        incident.ports[port] += int(subject["fresh"])
        ports = tuple(
            port for port, count in incident.ports.most_common() if port and 4 * count > incident.ports.total()
        )
        incident.who = Parties(
            tuple(sorted(src, key=lambda one: bool(MAC_ADDRESS.fullmatch(one)))), dst, can_ids, ports
        )
        if kind == "id" and who.can_ids[0] in incident.who.can_ids:
            incident.suspect_bits[who.can_ids[0]] = incident.suspect_bits.get(who.can_ids[0], 0) | suspect_bits(subject)
        name = kind.encode() + subject["key"].tobytes()
        run_ns, run_count = subject["run"].item()
        if name in incident.counted:
            last_run_ns, last_count = incident.counted[name]
            incident.counts[kind] += run_count - (last_count if run_ns == last_run_ns else 0)
        elif len(incident.counted) < MAX_SUBJECTS:
            incident.counts[kind] += _onset(incident.family, subject)[1]
        else:
            incident.counts[kind] += int(subject["fresh"])
            return
        incident.counted[name] = run_ns, run_count

    def _peaks(self, incident: Incident) -> dict[str, float]:
        return {
            f"{kind}.{column.name}": value
            for kind, row in incident.peaks.items()
            for column, value in zip(self._bundle.schema.columns, row.tolist(), strict=True)
        }

    def _event(self, incident: Incident, state: str) -> Event:
        incident.seq += 1
        peaks = self._peaks(incident)
        bus = self._bus
        places, words = blame(incident.who.can_ids, incident.suspect_bits, bus.baseline, bus.j1939) if bus else ({}, "")
        return {
            "type": "incident",
            "schema": SCHEMA,
            "id": incident.id,
            "seq": incident.seq,
            "state": state,
            **self._origin,
            "domain": self._bundle.schema.domain,
            "family": incident.family.name,
            "severity": incident.family.severity,
            "score": round(incident.score, 4),
            "start": seconds(incident.start_ns),
            "detected": seconds(incident.detected_ns),
            "end": seconds(incident.end_ns),
            **{name: list(values) for name, values in incident.who._asdict().items()},
            **places,
            **({"sources": source_count(incident.who, peaks)} if incident.family.name == "DDoS" else {}),
            "count": max(incident.counts.values()),
            "model": self._bundle.label,
            "summary": incident.family.describe(incident.who, peaks) + words,
            **incident.explanation,
        }


def seconds(time_ns: int) -> float:
    return time_ns // 1000 / 1e6


def _onset(family: Family, subject: np.void) -> tuple[int, int]:
    """When the attack began, and its records so far. An entity that was busy long before gives only its last step."""
    recent = subject["time_ns"] - subject["run"]["first_ns"] <= family.build_up_s * 10**9
    first_ns, count = subject["run" if recent else "burst"].item()
    return first_ns, count
