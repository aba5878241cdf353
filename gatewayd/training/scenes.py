"""Labelled traffic for training and evaluation: recordings, generated networks, and edited drives."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch, Records
from capture.errors import InputError
from capture.pcap import PcapDecoder
from capture.recording import Recording
from features.baseline import Baseline, BusBaseline
from features.learner import BusLearner
from gatewayd.synthetic import attacks, ordinary, vehicle
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.traffic import Traffic, address, write_pcap
from gatewayd.training import corpus
from gatewayd.training.labelfile import Capture


class Scene(NamedTuple):
    """Its batches can be read once, and before the next scene is taken."""

    name: str
    batches: Iterable[Batch]
    episodes: Sequence[Episode]
    baseline: Baseline | None = None
    recorded: bool = False


def recorded_networks(data: Path, role: str) -> Iterator[Scene]:
    return recorded(corpus.ip_captures(data, role))


def recorded(captures: Iterable[Capture]) -> Iterator[Scene]:
    for capture in captures:
        with Recording(capture.path) as recording:
            baseline = Baseline.load(capture.baseline).fitted_to(recording.first_buses) if capture.baseline else None
            yield Scene(capture.name, recording, capture.episodes, baseline, recorded=True)
            if not recording.complete:
                raise InputError(next(iter(recording.faults()), f"{capture.path}: could not be read in full"))


def generated_networks(count: int, rng: np.random.Generator) -> Iterator[Scene]:
    """Every other one holds an attack."""
    for number in range(count):
        traffic = Traffic(rng)
        stage = Stage(address("192.0.2.7"), address("192.0.2.100"), rng.uniform(1000, 2000), spread(rng, 10, 600))
        choices = ordinary.BEHAVIOURS if number % 2 else attacks.ATTACKS
        act = choices[number // 2 % len(choices)]
        episode = act(traffic, stage)
        for _ in range(rng.choice([0, 0, 1, 2])):  # the same hosts have an ordinary life too, before and after
            client, server = stage.client + int(rng.integers(2)), stage.server + int(rng.integers(2))
            life = Stage(client, server, stage.start_s - rng.uniform(0, 200), rng.uniform(100, 600))
            ordinary.LIGHT[rng.integers(len(ordinary.LIGHT))](traffic, life)
        rows = _as_captured(traffic.rows(), stage, bool(episode), rng)
        yield Scene(act.__name__, parsed(rows), [episode] if episode else [])


def _as_captured(rows: NDArray[np.void], stage: Stage, attack: bool, rng: np.random.Generator) -> NDArray[np.void]:
    """A tap may see only one direction, and a router sees each packet twice."""
    inbound: NDArray[np.bool_] = (rows["src"] == stage.client) | (rows["dst"] == stage.server)
    view = rng.random()
    if view < 0.15:
        return rows[inbound]
    if view < 0.27 and not attack:
        return rows[~inbound]
    return np.repeat(rows, 2) if view > 0.9 else rows


def parsed(rows: NDArray[np.void]) -> Iterator[Batch]:
    pcap = io.BytesIO()
    write_pcap(pcap, rows)
    decoder, rest = PcapDecoder(), pcap.getbuffer()
    while used := decoder.decode(rest):
        rest = rest[used:]
        yield Batch(decoder.take())


def edited_drives(drives: Sequence[Records], count: int, rng: np.random.Generator) -> Iterator[Scene]:
    """Excerpts of one vehicle's clean drives, with benign oddities edited in. Three in four get an attack too."""
    for number in range(count):
        learned, frames = _split(drives, rng)
        baseline = Baseline({"": _partial_baseline(learned, rng)}) if rng.random() < 0.75 else None
        for oddity in (vehicle.hurry, vehicle.hurry, vehicle.hurry, vehicle.diagnose, vehicle.doze):
            if rng.random() < 0.4:
                frames = oddity(rng, frames, *_some_time(frames, rng))
        attack = (None, vehicle.flood, vehicle.fuzz, vehicle.inject if baseline else None)[number % 4]
        episodes = []
        if attack:
            frames, episode = attack(rng, frames, *_some_time(frames, rng))
            if attack is vehicle.fuzz and not baseline:  # it takes far more to rule out a vehicle waking up
                wait_s = min(10 * (episode.evident_s - episode.start_s), 2.5)
                episode = replace(episode, evident_s=episode.start_s + wait_s)
            episodes.append(episode)
            if rng.random() < 0.15:  # the capture begins during the attack
                frames = frames[frames["time_ns"] >= episode.start_s * 1e9]
        frames = vehicle.bunch(rng, frames) if rng.random() < 0.2 else frames
        yield Scene(attack.__name__ if attack else "drive", [Batch(frames)], episodes, baseline)


def generated_drive(rng: np.random.Generator) -> Records:
    """Of a vehicle with up to 250 IDs. On a truck most of them are slow."""
    periods_s = rng.choice(
        [0.02, 0.05, 0.1, 0.25, 0.5, 1, 5], rng.integers(30, 250), p=rng.dirichlet([1, 1, 2, 1, 1, 4, 1])
    )
    return vehicle.drive(int(rng.integers(1 << 32)), rng, 0, 60, [0.01, *periods_s])


def _some_time(frames: Records, rng: np.random.Generator) -> tuple[float, float]:
    """A start, at one of the frames, and a length in seconds."""
    start_s = rng.choice(frames["time_ns"][: len(frames) * 3 // 4 + 1]) / 1e9 - 1e-6
    return start_s, min(spread(rng, 1, 15), max(frames["time_ns"][-1] / 1e9 - start_s, 1))


def _split(drives: Sequence[Records], rng: np.random.Generator) -> tuple[Records, Records]:
    """Frames to learn from, and up to 45 s of other frames to watch."""
    drive = drives[int(rng.integers(len(drives)))]
    halves = np.array_split(drive, [round(len(drive) * rng.uniform(0.3, 0.7))])
    learned, watched = halves if rng.random() < 0.5 else halves[::-1]
    if len(drives) > 1 and rng.random() < 0.5:
        learned, watched = next(other for other in drives if other is not drive), drive
    return _excerpt(learned, spread(rng, 10, 300), rng), _excerpt(watched, 45, rng)


def _excerpt(frames: Records, seconds: float, rng: np.random.Generator) -> Records:
    times_ns = frames["time_ns"]
    start_ns = rng.uniform(times_ns[0], max(times_ns[0], times_ns[-1] - seconds * 1e9))
    return frames[vehicle.between(frames, start_ns / 1e9, seconds)]


def _partial_baseline(frames: Records, rng: np.random.Generator) -> BusBaseline:
    """Often some ECUs were absent or asleep during the learning drive."""
    learner = BusLearner()
    learner.feed(frames)
    learned = learner.baseline()
    missing = rng.choice([0, 0, 0.05, 0.2, 0.5])
    return BusBaseline(learned.seconds, {tag: one for tag, one in learned.ids.items() if rng.random() >= missing})
