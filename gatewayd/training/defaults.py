"""Trains the default models: `python -m gatewayd.training.defaults DATA_FOLDER`.

Each detector is a cascade. Its screen is a small monotone forest. Its full model is a stack of `dals`'s three forests
and `adapt`'s int8 CNN-BiLSTM, under a logistic regression that is fitted on scenes that none of them saw.
"""

import argparse
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capture.batch import Records
from features.schema import CAN, IP, Schema
from gatewayd.options import Training
from gatewayd.pipeline import DEFAULT_MODELS
from gatewayd.progress import Progress
from gatewayd.tables.dataset import UNLABELLED, Dataset
from gatewayd.tables.layouts import DAEMON
from gatewayd.terminal import progress_bar
from gatewayd.training import adapt, corpus, dals, learners, tasks
from gatewayd.training.balancing import balanced
from gatewayd.training.calibration import calibrate
from gatewayd.training.drives import LOUD_ATTACKS, edited_drives, generated_drive
from gatewayd.training.examples import Examples, Part, Places, Prepared
from gatewayd.training.labelfile import Capture
from gatewayd.training.labelling import SceneRows
from gatewayd.training.mixing import mixed_scenes, packets_of
from gatewayd.training.recipes import versioned
from gatewayd.training.scenes import Scene, generated_networks, recorded
from gatewayd.training.tasks import TASKS, Rule, Task, Windows
from runtime import archive
from runtime.bundle import BENIGN, Bundle, Detector, Gate, Input, Screen
from runtime.model import Member, Model

SEED = 1
THRESHOLD = 0.9
VETO = 0.5  # the threshold of a stack whose screen is that strict already
IP_SCENES = 10_000
MIXES = 6  # of each recorded attack
BASELINES_PER_VEHICLE = 24
GENERATED_VEHICLES = 24
HELD_SHARE = 0.25  # of the scenes
MONOTONE: dict[str, Any] = {
    "learning_rate": 0.12,
    "max_depth": 5,
    "num_leaves": 24,
    "min_data_in_leaf": 30,
    "lambda_l2": 5,
}
MONOTONE |= {"feature_fraction": 0.6, "monotone_constraints_method": "intermediate", "seed": SEED}
SCREEN_ROUNDS = 120
STACK = Training(seed=SEED, balance="none", trees=24, leaves=128, rounds=60, length=tasks.LENGTH, epochs=8)
STACK_ROUNDS = 200
STACK_ROWS = 40_000

Gathered = list[Sequence[Windows]]  # for each task, each scene's windows


def fit(task: Task, schema: Schema, scenes: Sequence[Windows], progress: Progress) -> tuple[Detector, dict[str, Any]]:
    values, labels, entities, times_s = map(np.concatenate, zip(*scenes, strict=True))
    numbers = np.repeat(np.arange(len(scenes)), [len(scene.labels) for scene in scenes])
    columns = [schema.columns[place] for place in task.columns(schema)]
    names = tuple(column.name for column in columns)
    rows = {
        "label": labels,
        "weight": np.ones(len(labels)),
        "copies": np.ones_like(labels),
        "entity": numbers << 32 | entities,
        "time": times_s,
    }
    data = Dataset("", names, tuple(values.T), rows, (BENIGN, task.family), True, domain=schema.domain)
    folds = (np.random.default_rng(SEED).random(len(scenes)) >= HELD_SHARE).astype(np.intp)[numbers]
    gate = Gate(names.index(task.floor[0]), float(task.floor[1]))
    signs = np.array([task.sign_of(column) for column in columns])

    everything = Examples(data, folds)
    prepared = _unimputed(everything, everything.labelled)
    part = balanced(prepared, everything.labelled, labels, "none", SEED)
    small = _monotone("screen", part, None, SCREEN_ROUNDS, signs, np.arange(len(names)))
    screen = Model((small,), np.eye(2), np.zeros(2), np.ones(2), max(THRESHOLD, task.clears), vote=True)
    admitted = gate.admits(values[:, gate.feature])
    if schema.domain == "can":  # whole scenes, so that their windows keep their pasts
        admitted &= numbers % math.ceil(admitted.sum() / STACK_ROWS) == 0
    else:  # every scene, since each variant of an attack has few; the windows left over serve as pasts
        data = replace(data, rows=rows | {"label": _thinned(np.where(admitted, labels, UNLABELLED), numbers)})
    model, record = _fit_stack(Examples(data.take(admitted), folds[admitted]), signs, progress)
    model = replace(model, threshold=THRESHOLD if task.clears < THRESHOLD else VETO)
    detector = Detector(
        task.kind, data.classes, versioned(prepared.inputs, schema), model, Screen(screen, task.clears), gate
    )
    return detector, {"rows": dict(zip(data.classes, data.counts().tolist(), strict=True))} | record


def _thinned(labels: NDArray[np.intp], scenes: NDArray[np.intp]) -> NDArray[np.intp]:
    """About STACK_ROWS keep their labels: as many of each class in each scene."""
    places = np.random.default_rng(SEED).permutation(np.flatnonzero(labels != UNLABELLED))
    groups = 2 * scenes[places] + labels[places]
    places, groups = places[order := np.argsort(groups, kind="stable")], groups[order]
    ranks = np.arange(len(groups)) - np.searchsorted(groups, groups)
    thinned = labels.copy()
    thinned[places[ranks > np.sort(ranks)[:STACK_ROWS][-1]]] = UNLABELLED
    return thinned


def fixed(schema: Schema, rule: Rule) -> Detector:
    """A forest that says what the rule does. Where rows come without cause, a gate spares it most of them."""
    wanted = rule.least | dict([rule.given] if rule.given else [])
    least = np.array(list(rule.least.values()))
    cases = np.tile(np.vstack([np.diag(least), np.diag(least - 1)]).astype(np.float32), (100, 1))
    part = Part(cases, (cases >= least).sum(axis=1, dtype=np.intp), np.ones(len(cases)))
    grown = learners.grow_lightgbm(part, None, 8, {"learning_rate": 1, "min_data_in_leaf": 1})
    member = Member("rule", np.arange(len(least), dtype=np.int32), grown.forest, grown.known)
    model = Model((member,), np.eye(2), np.zeros(2), np.ones(2), THRESHOLD, vote=True)
    inputs = versioned(tuple(Input(name, 0.0) for name in wanted), schema)
    busy = rule.kind in ("flow", "pair", "source", "destination")
    gate = Gate(len(wanted) - 1, float(list(wanted.values())[-1])) if busy else None
    return Detector(rule.kind, (BENIGN, rule.family), inputs, model, gate=gate)


def _fit_stack(examples: Examples, signs: np.ndarray[Any, Any], progress: Progress) -> tuple[Model, dict[str, Any]]:
    fitted, held = next(examples.splits())
    prepared, labels = _unimputed(examples, fitted), examples.data.labels
    part, watched = (balanced(prepared, places, labels, "none", SEED) for places in (fitted, held))
    members = []
    for name, columns in zip(STACK.learners, dals.subsets(part, STACK), strict=True):
        if name == "lightgbm":
            members.append(_monotone(name, part, watched, STACK_ROUNDS, signs, columns))
        else:
            grown = learners.grow_bagged(name, learners.narrowed(part, columns), STACK, signs[columns])
            members.append(grown.member(name, columns, prepared.fills))
    opinions = [member.probabilities(watched.values[:, None]) for member in members]
    taught = adapt.teach(examples, STACK, progress)
    network, opinion = adapt.member_of(taught, STACK)
    head, _ = calibrate(np.hstack([*opinions, opinion]), examples.data, held, STACK)
    return Model((*members, network), *head), taught.record


def _unimputed(examples: Examples, fitted: Places) -> Prepared:
    """A ratio with nothing below the line is no gap in the data."""
    prepared = examples.prepare(fitted)
    return prepared._replace(fills=np.full_like(prepared.fills, np.nan))


def _monotone(
    name: str, part: Part, held: Part | None, rounds: int, signs: np.ndarray[Any, Any], columns: Places
) -> Member:
    parameters = MONOTONE | {"monotone_constraints": signs[columns].tolist()}
    watched = held and learners.narrowed(held, columns)
    grown = learners.grow_lightgbm(learners.narrowed(part, columns), watched, rounds, parameters)
    return Member(name, columns.astype(np.int32), grown.forest, grown.known)


def network_scenes(captures: Sequence[Capture], name: str, backgrounds: Sequence[Records]) -> Iterator[Scene]:
    """A network's own recordings, and its attacks mixed into the ordinary traffic of others."""
    rng = np.random.default_rng([SEED, *name.encode()])
    own = [capture for capture in captures if capture.network == name]
    return chain(recorded(own), *(mixed_scenes(capture, backgrounds, MIXES, rng) for capture in own))


def gather_networks(data: Path, progress: Progress) -> dict[str, Gathered]:
    captures = corpus.ip_captures(data)
    names = sorted({capture.network for capture in captures} - corpus.NEVER_TRAINED_ON)
    benign = [(one.network, packets_of(one)) for one in captures if one.network in names and not one.episodes]
    gathered = {}
    for name in names:  # from its own fold, so that leaving out a fold leaves out all of that fold's traffic
        hosts = [
            packets
            for network, packets in benign
            if network != name and corpus.fold_of(network) == corpus.fold_of(name)
        ]
        gathered[name] = gather(IP, network_scenes(captures, name, hosts), progress)
    return gathered | {"generated": gather(IP, generated_networks(IP_SCENES, np.random.default_rng(SEED)), progress)}


def vehicle_scenes(data: Path, name: str) -> Iterator[Scene]:
    """Generated vehicles teach only what a large bus looks like: their signals are too tame to learn content from."""
    rng = np.random.default_rng([SEED, *name.encode()])
    if files := corpus.TRAINING_DRIVES.get(name):
        return edited_drives([corpus.can_frames(data, file) for file in files], BASELINES_PER_VEHICLE, rng)
    generated = (edited_drives([generated_drive(rng)], 1, rng, LOUD_ATTACKS) for _ in range(GENERATED_VEHICLES))
    return chain.from_iterable(generated)


def gather_vehicles(data: Path, progress: Progress) -> dict[str, Gathered]:
    return {name: gather(CAN, vehicle_scenes(data, name), progress) for name in (*corpus.TRAINING_DRIVES, "generated")}


def joined(parts: Iterable[Gathered]) -> Gathered:
    return [list(chain(*scenes)) for scenes in zip(*parts, strict=True)]


def gather(schema: Schema, scenes: Iterable[Scene], progress: Progress) -> Gathered:
    rng, by_scene = np.random.default_rng(SEED), []
    for number, scene in enumerate(scenes):
        progress(f"scene {number:,}", 0)
        rows = SceneRows(schema.domain, scene)
        by_scene.append([tasks.windows(task, schema, rows, rng) for task in TASKS[schema.domain]])
    return list(zip(*by_scene, strict=True))


def train(schema: Schema, gathered: Gathered, trained_on: list[str], progress: Progress) -> Bundle:
    fitted = [
        fit(task, schema, scenes, progress.part(number, len(gathered), f"{task.kind} {task.family}"))
        for number, (task, scenes) in enumerate(zip(TASKS[schema.domain], gathered, strict=True))
    ]
    detectors, records = zip(*fitted, strict=True)
    detectors += tuple(fixed(schema, rule) for rule in tasks.RULES[schema.domain])
    provenance = {"seed": SEED, "data": {"files": trained_on}, "detectors": list(records)}
    return Bundle(f"default-{schema.domain}", schema.domain, detectors, provenance, DAEMON[schema.domain].name)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains the default models.")
    parser.add_argument("data", type=Path, help="the folder that holds pcap/ and can/")
    parser.add_argument("--domain", choices=TASKS, action="append", help="default: both")
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_MODELS, help="the folder for the bundles")
    arguments = parser.parse_args()
    for schema, gather_all in ((IP, gather_networks), (CAN, gather_vehicles)):
        if schema.domain in (arguments.domain or TASKS):
            with progress_bar() as show:
                progress = Progress(show, prefix=f"{schema.domain}: ")
                gathered = gather_all(arguments.data, progress)
                packed = archive.pack(train(schema, joined(gathered.values()), list(gathered), progress))
            (arguments.output / f"{schema.domain}.bundle").write_bytes(packed)
            print(archive.unpack(packed).label)


if __name__ == "__main__":
    main()
