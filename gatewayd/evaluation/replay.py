"""Replays labelled traffic through the daemon's pipeline, and matches its incidents to the attacks.

An attack is found if an incident overlaps it in time and names its attacker, victim or CAN ID. An incident that
matches no labelled attack is false.
"""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.subjects import address_words
from features.vehicle.baseline import id_text
from gatewayd.incidents import Event
from gatewayd.pipeline import Pipeline
from gatewayd.synthetic.episode import Episode
from gatewayd.training.labelling import within
from gatewayd.training.scenes import Scene
from runtime.bundle import Bundle

LONGEST_SILENCE_S = 3600  # a longer one is a gap in the recording, and no time watched


class Outcome(NamedTuple):
    """Of one scene."""

    hours: float
    attacks: list[tuple[Episode, list[Event], float | None]]  # each with its incidents, and the first one's delay
    false: list[Event]


def watch(scene: Scene, bundle: Bundle, since_s: float = -np.inf) -> Outcome:
    """Only what begins from `since_s` on is counted."""
    pipeline = Pipeline("", "", bundle, scene.baseline, timed=scene.timed)
    events: list[Event] = []
    seconds, first_s, last_s = 0.0, np.inf, np.nan
    for batch in scene.batches:
        events += pipeline.feed(batch)
        if len(times_s := batch.records["time_ns"] / 1e9):
            gaps_s = np.diff(times_s, prepend=last_s)
            seconds += gaps_s[(np.abs(gaps_s) < LONGEST_SILENCE_S) & (times_s >= since_s)].sum()
            first_s, last_s = min(first_s, times_s[0]), times_s[-1]
    closed = [event for event in events + pipeline.finish() if event["state"] == "closed"]
    attacks = []
    for episode in scene.episodes:
        if (start_s := max(episode.start_s, first_s)) >= since_s:
            hits = [incident for incident in closed if matches(incident, episode)]
            attacks.append((episode, hits, max(min(hit["detected"] for hit in hits) - start_s, 0) if hits else None))
    false = [
        one
        for one in closed
        if one["detected"] >= since_s and not any(matches(one, episode) for episode in scene.episodes)
    ]
    return Outcome(float(seconds / 3600), attacks, false)


def names(addresses: Sequence[str], networks: Sequence[str]) -> bool:
    return bool(addresses and networks and within(np.array(list(map(address_words, addresses))), networks).any())


def matches(incident: Event, episode: Episode) -> bool:
    if incident["end"] < episode.start_s - 0.01 or incident["start"] > episode.end_s + 0.01:
        return False
    if episode.tag is not None:
        return id_text(episode.tag) in incident["can_ids"]
    if episode.attackers or episode.victims:
        return names(incident["src"], episode.attackers) or (
            not episode.attackers and names(incident["dst"], episode.victims)
        )
    return str(incident["family"]).lower() == episode.family.lower()


def replay(scenes: Iterable[Scene], bundle: Bundle, since_s: float) -> dict[str, Any]:
    outcomes = [watch(scene, bundle, since_s) for scene in scenes]
    delays_s = [delay_s for outcome in outcomes for _, _, delay_s in outcome.attacks]
    counts = {
        "attacks": len(delays_s),
        "false": sum(len(one.false) for one in outcomes),
        "hours": sum(one.hours for one in outcomes),
    }
    return totalled([counts | {"delays_s": [round(delay_s, 3) for delay_s in delays_s if delay_s is not None]}])


def totalled(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    attacks, false, hours = (sum(part[name] for part in parts) for name in ("attacks", "false", "hours"))
    delays_s = [delay_s for part in parts for delay_s in part["delays_s"]]
    return {
        "attacks": attacks,
        "found": len(delays_s),
        "median_delay_s": statistics.median(delays_s) if delays_s else None,
        "delays_s": delays_s,
        "hours": hours,
        "false": false,
        "false_per_hour": false / hours if hours else None,
    }
