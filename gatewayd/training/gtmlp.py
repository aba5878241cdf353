"""GTMLP-SRS: boosted trees, tuned by a cross-validated grid search, under an MLP fitted to their out-of-fold evidence.

The number of trees is not a side of the grid: at every setting, early stopping finds it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewayd.options import Training
from gatewayd.progress import Progress
from gatewayd.training import layers, learners, networks, search
from gatewayd.training.adapt import fit_ramps
from gatewayd.training.balancing import balanced, class_weights
from gatewayd.training.calibration import calibrate
from gatewayd.training.examples import Examples, Fitted, Places, Prepared, capped, deal
from gatewayd.training.networks import Lessons
from runtime.model import Member, Model, Probabilities, evidence_of, softmax
from runtime.network import Network

XGBOOST = {"min_child_weight": 0.1, "colsample_bynode": 0.5, "max_delta_step": 3}
SEARCH_FOLDS = 3
SEARCH_ROWS = 25_000  # shared equally among the classes
NEURONS = (32, 128)
RAMPS = 12
EPOCHS = 6


def fit(examples: Examples, options: Training, progress: Progress) -> Fitted:
    data, rows = examples.data, examples.labelled
    trials = _search(examples, options, progress.part(0, 3)) if options.search != "none" else [search.MIDDLE]
    settings = {name: trials[0][name] for name in search.GRID}
    opinions, stops = np.zeros((len(data), examples.class_count)), []
    for held, probabilities, rounds in _cross_validate(examples, settings, options):
        opinions[held] = probabilities
        stops.append(rounds)
        progress.part(1, 3)("trees, out of fold", len(stops) / (options.folds + 1))
    rounds = int(np.ceil(np.mean(stops)))
    prepared, member, _ = _fit_trees(examples, rows, None, settings, replace(options, rounds=rounds))
    record: dict[str, Any] = {"settings": settings, "rounds": rounds, "trials": trials}
    mlp = None
    if options.mlp:
        with networks.seeded(options.seed):
            mlp, opinions, record["neurons"] = _fit_mlp(examples, prepared, opinions, options, progress.part(2, 3))
    head, held_back = calibrate(opinions[rows], data, rows, options)
    return Fitted(prepared.inputs, Model((member,), *head, mlp), record | held_back)


def _fit_trees(
    examples: Examples, fitted: Places, held: Places | None, settings: search.Settings, options: Training
) -> tuple[Prepared, Member, int]:
    labels, prepared = examples.data.labels, examples.prepare(fitted)
    part = balanced(prepared, fitted, labels, options.balance, options.seed)
    watched = None if held is None else balanced(prepared, held, labels, "none", options.seed)
    grown = learners.grow_xgboost(
        part, watched, options.rounds or learners.ROUNDS, XGBOOST | settings | {"seed": options.seed}
    )
    return prepared, grown.member("xgboost", np.arange(len(prepared.inputs)), prepared.fills), grown.rounds


def _cross_validate(
    examples: Examples, settings: search.Settings, options: Training
) -> Iterator[tuple[Places, Probabilities, int]]:
    for fitted, held in examples.splits():
        prepared, member, rounds = _fit_trees(examples, fitted, held, settings, options)
        yield held, member.probabilities(prepared.values[held, None]), rounds


def _search(examples: Examples, options: Training, progress: Progress) -> list[search.Settings]:
    rng = np.random.default_rng(options.seed)
    data = examples.data.take(capped(examples.labelled, examples.data.labels, SEARCH_ROWS // examples.class_count, rng))
    fewer = Examples(data, deal(data.labels, SEARCH_FOLDS, None if data.domain else rng))
    weights = class_weights(data.labels)

    def loss_of(settings: search.Settings) -> float:
        folds = _cross_validate(fewer, settings, options)
        return sum(_loss(probabilities, data.labels[held], weights[held]) for held, probabilities, _ in folds) / len(
            data
        )

    return search.search(loss_of, options.search, options.seed, progress)


def _loss(probabilities: Probabilities, labels: NDArray[np.intp], weights: NDArray[np.float64]) -> float:
    return float(-weights @ evidence_of(probabilities[np.arange(len(labels)), labels]))


def _fit_mlp(
    examples: Examples, prepared: Prepared, opinions: Probabilities, options: Training, progress: Progress
) -> tuple[Network, Probabilities, int]:
    """Its width is cross-validated too. Also gives its own out-of-fold probabilities, and that width."""
    labels, rows, splits = examples.data.labels, examples.labelled, list(examples.splits())
    pool = np.hstack([prepared.values, evidence_of(opinions)], dtype=np.float32)
    weights = np.ones(len(labels))
    weights[rows] = class_weights(labels[rows]) if options.balance != "none" else 1
    parts = (progress.part(number, len(NEURONS) * len(splits) + 1) for number in range(len(NEURONS) * len(splits) + 1))

    def lessons_of(places: Places) -> Lessons:
        return Lessons(pool, places[:, None].astype(np.int32), labels[places], weights[places])

    results = {neurons: (np.zeros_like(opinions), []) for neurons in NEURONS}  # type: dict[int, tuple[Probabilities, list[int]]]
    for fitted, held in splits:
        ramps = fit_ramps(prepared, fitted, examples, RAMPS, options.seed)
        for neurons, (out_of_fold, stops) in results.items():
            module = layers.MetaLearner(ramps, examples.class_count, neurons)
            stops.append(
                networks.teach(module, lessons_of(fitted), lessons_of(held), options.epochs or EPOCHS, next(parts))
            )
            out_of_fold[held] = softmax(networks.outputs(module, lessons_of(held)))
    neurons = min(NEURONS, key=lambda one: _loss(results[one][0][rows], labels[rows], weights[rows]))
    out_of_fold, stops = results[neurons]
    module = layers.MetaLearner(fit_ramps(prepared, rows, examples, RAMPS, options.seed), examples.class_count, neurons)
    networks.teach(module, lessons_of(rows), None, int(np.ceil(np.mean(stops))), next(parts))
    return networks.export(module, lessons_of(rows), int8=False), out_of_fold, neurons
