"""Labelled traffic for training and evaluation: recordings and generated networks."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch
from capture.errors import InputError
from capture.pcap import PcapDecoder
from capture.recording import Recording
from capture.records import GEONET
from features.baseline import Baseline, load_baseline
from gatewayd.synthetic import attacks, ordinary
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.traffic import Traffic, address
from gatewayd.synthetic.wire import write_pcap
from gatewayd.training.labelfile import Capture


class Scene(NamedTuple):
    """Its batches can be read once, and before the next scene is taken."""

    name: str
    batches: Iterable[Batch]
    episodes: Sequence[Episode]
    baseline: Baseline | None = None
    recorded: bool = False
    timed: bool = True


def recorded(captures: Iterable[Capture]) -> Iterator[Scene]:
    for capture in captures:
        with Recording(capture.path) as recording:
            baseline = load_baseline(capture.baseline).fitted_to(recording.first_buses) if capture.baseline else None
            yield Scene(capture.name, recording, capture.episodes, baseline, True, recording.timed)
            if not recording.complete:
                raise InputError(next(iter(recording.faults()), f"{capture.path}: could not be read in full"))


def generated_networks(
    count: int, rng: np.random.Generator, attacking: Sequence[Callable[[Traffic, Stage], Episode]] = attacks.ATTACKS
) -> Iterator[Scene]:
    """Half of them, picked at random, hold an attack."""
    for benign in (rng.permutation(count) % 2).tolist():
        traffic = Traffic(rng)
        stage = Stage(address("192.0.2.7"), address("192.0.2.100"), rng.uniform(1000, 2000), spread(rng, 10, 600))
        choices = ordinary.BEHAVIOURS if benign else attacking
        act = choices[int(rng.integers(len(choices)))]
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
    inbound |= rows["protocol"] == GEONET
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
