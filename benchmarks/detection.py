"""Scores the shipped models on recorded traffic: `python -m benchmarks.detection DATA_FOLDER [--role ROLE]`.

An attack is found if an incident overlaps it in time and names its attacker, victim or CAN ID. An incident that
matches no labelled attack is false, even in the unlabelled background of an attack's recording.
"""

import argparse
import ipaddress
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capture.batch import Batch, Records
from capture.recording import Recording
from features.baseline import EXTENDED_BIT, Baseline, id_text
from features.learner import BusLearner
from gatewayd.incidents import Event
from gatewayd.pipeline import Models, Pipeline
from gatewayd.synthetic.episode import Episode
from gatewayd.training import corpus

SAME_FAMILY = {"DDoS": "DoS", "Mirai": "Recon"}
WIDE = EXTENDED_BIT


@dataclass(frozen=True)
class Drive:
    """A recording of a held-out vehicle, scored from `since_s` on, and the clean time that its baseline is from."""

    role: str
    file: str
    clean: tuple[tuple[str, float], ...]  # files, each up to this many seconds
    family: str = ""
    attack_s: tuple[float, float] = (0, 0)
    tag: int | None = None
    since_s: float = 0
    layout: str = "candump"


ROAD_A = (("road/correlated_signal_attack_1.log.xz", 9.1), ("road/fuzzing_attack_1.log.xz", 4.6))
ROAD_B = (("road/reverse_light_off_attack_1.log.xz", 16.6), ("road/fuzzing_attack_2.log.xz", 11.3))
TRUCK = (("j1939-csu/normal.log.xz", 30.0),)
IMPALA = "can-train-and-test/DoS-1.csv.xz"
DRIVES = (
    Drive("validation", "road/correlated_signal_attack_1.log.xz", ROAD_B, "Injection", (9.19, 30.05), 0x6E0),
    Drive("validation", "road/correlated_signal_attack_2.log.xz", ROAD_B, "Injection", (6.83, 28.23), 0x6E0),
    Drive("validation", "road/reverse_light_off_attack_1.log.xz", ROAD_A, "Injection", (16.63, 23.35), 0x0D0),
    Drive("validation", "road/fuzzing_attack_1.log.xz", ROAD_B, "Fuzzing", (4.62, 7.96)),
    Drive("validation", "road/fuzzing_attack_2.log.xz", ROAD_A, "Fuzzing", (11.37, 13.37)),
    Drive("validation", IMPALA, ((IMPALA, 3.0),), "DoS", (3.35, 10.57), 0, 3.0, "can-train-and-test"),
    Drive("test", "j1939-csu/dos_full.log.xz", TRUCK, "DoS", (16.55, 24.36), WIDE),
    Drive("test", "j1939-csu/fuzz_1ms_Data_Only.log.xz", TRUCK, "DoS", (16.45, 24.84), WIDE | 0x1FFFFFFF),
    Drive("test", "j1939-csu/fuzz_1ms_ID_and_Data.log.xz", TRUCK, "Fuzzing", (15.45, 24.46)),
    Drive("test", "j1939-csu/tsc1.log.xz", TRUCK, "Injection", (14.98, 24.40), WIDE | 0x0C00000B),
    Drive("test", "j1939-csu/address_claim_attack.log.xz", TRUCK, "Protocol", (15.49, 15.5), WIDE | 0x18EEFF00),
)


@dataclass(frozen=True)
class Result:
    name: str
    hours: float
    episodes: list[Episode]
    incidents: list[Event]


def incidents_in(pipeline: Pipeline, batches: Iterable[Batch]) -> tuple[float, list[Event]]:
    """With the hours recorded, leaving out gaps of over a day."""
    events: list[Event] = []
    times = []
    for batch in batches:
        events += pipeline.feed(batch)
        times.append(batch.records["time_ns"].copy())
    gaps_s = np.diff(np.concatenate(times)) / 1e9
    closed = [event for event in events + pipeline.finish() if event["state"] == "closed"]
    return float(gaps_s[np.abs(gaps_s) < 86400].sum() / 3600), closed


def ip_results(data: Path, role: str, models: Models) -> Iterator[Result]:
    for capture in corpus.ip_captures(data):
        if capture.role == role:
            with Recording(capture.path) as recording:
                hours, incidents = incidents_in(Pipeline("", "", models["ip"]), recording)
            yield Result(str(capture.path.relative_to(data)), hours, capture.episodes, incidents)


def can_results(data: Path, role: str, models: Models, learn: bool) -> Iterator[Result]:
    def frames(drive: Drive, file: str, since_s: float, until_s: float) -> Records:
        whole = corpus.can_frames(data, file, drive.layout)
        return whole[(whole["time_ns"] >= since_s * 1e9) & (whole["time_ns"] < until_s * 1e9)]

    for drive in DRIVES:
        if drive.role == role:
            learner = BusLearner()
            for file, until_s in drive.clean:
                learner.next_recording()
                learner.feed(frames(drive, file, 0, until_s))
            pipeline = Pipeline("", "", models["can"], Baseline({"": learner.baseline()}) if learn else None)
            hours, incidents = incidents_in(pipeline, [Batch(frames(drive, drive.file, drive.since_s, np.inf))])
            episode = Episode(drive.family, "", *drive.attack_s, tag=drive.tag)
            yield Result(f"can/{drive.file}", hours, [episode], incidents)


def matches(incident: Event, episode: Episode) -> bool:
    def names(addresses: list[str], networks: tuple[str, ...]) -> bool:
        return any(ipaddress.ip_address(one) in ipaddress.ip_network(net) for one in addresses for net in networks)

    if incident["end"] < episode.start_s - 0.01 or incident["start"] > episode.end_s + 0.01:
        return False
    if incident["domain"] == "can":
        return incident["family"] == episode.family if episode.tag is None else id_text(episode.tag) in incident["can_ids"]
    return names(incident["src"], episode.attackers) or (not episode.attackers and names(incident["dst"], episode.victims))


def report(title: str, results: Iterable[Result]) -> None:
    print(f"\n{title}")
    attacks = found = right = raised = false = 0
    hours = 0.0
    for result in results:
        hours += result.hours
        for episode in result.episodes:
            hits = [incident for incident in result.incidents if matches(incident, episode)]
            families = [incident["family"] for incident in hits]
            attacks, found, raised = attacks + 1, found + bool(hits), raised + len(hits)
            right += SAME_FAMILY.get(episode.family, episode.family) in (SAME_FAMILY.get(f, f) for f in families)
            delay = f"after {min(hit['detected'] for hit in hits) - episode.start_s:.2f} s" if hits else "MISSED"
            print(f"  {result.name:50} {episode.family:11} {' '.join(families):12} {delay}")
        for incident in result.incidents:
            if not any(matches(incident, episode) for episode in result.episodes):
                false += 1
                print(f"  {result.name:50} FALSE       {incident['family']:12} {incident['summary']}")
    print(f"  {found} of {attacks} found, {right} with the right family, in {raised} incidents; ", end="")
    print(f"{false} false incidents in {hours:,.2f} hours")


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the shipped models on recorded traffic.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--role", choices=("test", "validation", "training"), action="append")
    arguments = parser.parse_args()
    models = Models([])
    for role in arguments.role or ("test", "validation"):
        report(f"IP, {role} networks", ip_results(arguments.data, role, models))
        if role != "training":
            report(f"CAN, {role} vehicles, with a baseline", can_results(arguments.data, role, models, True))
            report(f"CAN, {role} vehicles, with no baseline", can_results(arguments.data, role, models, False))


if __name__ == "__main__":
    main()
