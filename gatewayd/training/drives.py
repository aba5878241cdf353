"""Labelled CAN traffic: clean drives, learned in part and watched in the rest, with life and attacks edited in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from capture.batch import Batch, Records
from features.baseline import Baseline
from features.vehicle.baseline import BusBaseline
from features.vehicle.frames import tags_of
from features.vehicle.learner import learned_from
from gatewayd.synthetic import driving, tampering, vehicle
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.synthetic.tampering import Edit, NoTargetError, Target
from gatewayd.training.scenes import Scene

Attack = Callable[[Target], Edit]

LOUD_ATTACKS = (tampering.flood, tampering.fuzz, tampering.fuzz)
BLATANT = (tampering.inject, partial(tampering.masquerade, forgery="everything"))
ATTACKS: tuple[Attack, ...] = (
    *LOUD_ATTACKS,
    *BLATANT * 3,
    tampering.hammer,
    *[tampering.replay] * 3,
    *[tampering.suspend] * 2,
    *[tampering.masquerade] * 10,
    *[partial(tampering.masquerade, forgery="freeze")] * 8,
)
LIFE = (
    driving.hurry,
    driving.hurry,
    driving.restart,
    driving.fidget,
    driving.diagnose,
    driving.couple,
    driving.doze,
    driving.switch,
    driving.lose,
)
QUIET_SCENES = 5  # for each baseline
EXCERPT_S = 24


def edited_drives(
    drives: Sequence[Records], baselines: int, rng: np.random.Generator, attacks: Sequence[Attack] = ATTACKS
) -> Iterator[Scene]:
    """Each baseline watches the rest of a drive as it is, then excerpts with ordinary life, then with attacks."""
    for _ in range(baselines):
        learned, watched = _split(_varied(drives, rng), rng)
        known = learned_from([learned])
        whole = learned_from([excerpt(watched, 60, rng)], known)
        yield Scene("drive", [Batch(watched)], [], Baseline({"": known}), recorded=True)
        for attack in (*[None] * QUIET_SCENES, *attacks):
            blind = attack in (None, tampering.flood, tampering.fuzz) and rng.random() < 0.25
            baseline = Baseline({"": _partial(known, rng) if attack in (None, tampering.flood) else known})
            with suppress(NoTargetError):
                frames, episodes = _edited(excerpt(watched, EXCERPT_S, rng), whole, attack, blind, rng)
                yield Scene(
                    episodes[0].family if episodes else "life", [Batch(frames)], episodes, None if blind else baseline
                )


def _edited(frames: Records, known: BusBaseline, attack: Attack | None, blind: bool, rng: np.random.Generator) -> Edit:
    for life in LIFE:
        if rng.random() < (0.05 if attack else 0.4):
            frames = life(rng, frames, known, *some_time(frames, rng))
    episodes: list[Episode] = []
    if attack:
        start_s, seconds = some_time(frames, rng)
        if attack in (tampering.inject, tampering.replay) and rng.random() < 0.5:  # long enough for a trickle to add up
            seconds = max(frames["time_ns"][-1] / 1e9 - start_s, 1)
        frames, episodes = attack(Target(rng, frames, known, start_s, seconds))
        first = episodes[0]
        if attack in BLATANT and rng.random() < 0.5:  # the other ECUs notice
            frames = driving.react(rng, frames, known, first.start_s, seconds, rng.uniform(0.05, 0.3))
        if blind and first.family == "Fuzzing":  # it takes far more to rule out a vehicle waking up
            if first.kind == "id":
                raise NoTargetError
            episodes = [replace(first, evident_s=first.start_s + min(10 * (first.evident_s - first.start_s), 2.5))]
        if attack in (tampering.flood, tampering.fuzz) and rng.random() < 0.15:  # the capture begins during it
            frames = frames[frames["time_ns"] >= first.start_s * 1e9]
    elif rng.random() < 0.3:
        frames = driving.step_clock(rng, frames, known, *some_time(frames, rng))
    return driving.bunch(rng, frames) if rng.random() < (0.1 if attack else 0.3) else frames, episodes


def generated_drive(rng: np.random.Generator) -> Records:
    """Of a vehicle with up to 250 IDs. On a truck most of them are slow."""
    periods_s = rng.choice(
        [0.02, 0.05, 0.1, 0.25, 0.5, 1, 5], rng.integers(30, 250), p=rng.dirichlet([1, 1, 2, 1, 1, 4, 1])
    )
    return vehicle.drive(int(rng.integers(1 << 32)), rng, 0, 60, [0.01, *periods_s])


def some_time(frames: Records, rng: np.random.Generator) -> tuple[float, float]:
    """A start, at one of the frames, and a length in seconds."""
    start_s = rng.choice(frames["time_ns"][len(frames) // 8 : len(frames) * 2 // 3 + 1]) / 1e9 - 1e-6
    return start_s, min(rng.uniform(2, 8), max(frames["time_ns"][-1] / 1e9 - start_s, 1))


def _varied(drives: Sequence[Records], rng: np.random.Generator) -> Sequence[Records]:
    """With a rare ID and, now and then, with an ID that comes and goes, or with fewer IDs."""
    rare = int(rng.integers(0x600))
    drives = [_with_rare_id(drive, rare, rng) for drive in drives]
    drives = [driving.come_and_go(rng, drives[0])] if len(drives) == 1 and rng.random() < 0.4 else drives
    tags = np.unique(tags_of(drives[0]))
    if len(tags) < 30 or rng.random() < 0.75:
        return drives
    kept = rng.choice(tags, int(rng.integers(15, len(tags))), replace=False)
    return [drive[np.isin(tags_of(drive), kept)] for drive in drives]


def _with_rare_id(drive: Records, tag: int, rng: np.random.Generator) -> Records:
    seconds = drive["time_ns"][-1] / 1e9
    times_s = rng.uniform(0, seconds, round(seconds / 8))
    return drive if tag in tags_of(drive) else vehicle.merge(drive, vehicle.make_frames(times_s, tag, 0))


def _split(drives: Sequence[Records], rng: np.random.Generator) -> tuple[Records, Records]:
    """Frames to learn from, and other frames to watch."""
    drive = drives[int(rng.integers(len(drives)))]
    size = round(len(drive) * rng.uniform(0.3, 0.6))
    learned, watched = (drive[:size], drive[size:]) if rng.random() < 0.5 else (drive[-size:], drive[:-size])
    if len(drives) > 1 and (rng.random() < 0.3 or np.ptp(drive["time_ns"]) < 25e9):
        learned, watched = next(other for other in drives if other is not drive), drive
    return excerpt(learned, spread(rng, 15, 500), rng), watched


def excerpt(frames: Records, seconds: float, rng: np.random.Generator) -> Records:
    times_ns = frames["time_ns"]
    start_ns = rng.uniform(times_ns[0], max(times_ns[0], times_ns[-1] - seconds * 1e9))
    return frames[slice(*np.searchsorted(times_ns, [int(start_ns), int(start_ns + seconds * 1e9)]))].copy()


def _partial(known: BusBaseline, rng: np.random.Generator) -> BusBaseline:
    """Often some ECUs were absent or asleep during the learning drive."""
    missing = rng.choice([0, 0, 0, 0.05, 0.2, 0.5])
    return replace(known, ids={tag: one for tag, one in known.ids.items() if rng.random() >= missing})
