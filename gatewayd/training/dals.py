"""DALS-IDS: LightGBM, ExtraTrees and Random Forest on feature subsets, under an out-of-fold logistic regression."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from gatewayd.options import Training
from gatewayd.progress import Progress
from gatewayd.training import learners
from gatewayd.training.balancing import balanced
from gatewayd.training.calibration import calibrate, macro_f1
from gatewayd.training.examples import Examples, Fitted, Part, Places, Prepared, capped
from runtime.model import Member, Model, Probabilities

SHARED_FEATURES = 0.5  # the most telling share of the features goes to every learner
RANKING_ROWS = 1000  # of each class


def fit(examples: Examples, options: Training, progress: Progress) -> Fitted:
    data, classes, count = examples.data, examples.class_count, len(options.learners)
    splits = list(examples.splits())[: 1 if options.combine == "mean" else None]  # one is enough to stop early by
    opinions = np.zeros((len(data), count * classes))
    stops = []
    for number, (fitted, held) in enumerate(splits):
        part = progress.part(number, len(splits) + 1, f"fold {number + 1} of {len(splits)}")
        rounds = [options.rounds or learners.ROUNDS] * count
        prepared, members, stopped = _fit_members(examples, fitted, held, rounds, options, part)
        opinions[held] = np.hstack([member.probabilities(prepared.values[held, None]) for member in members])
        stops.append(stopped)
    rounds = np.ceil(np.mean(stops, axis=0)).astype(int).tolist()
    last = progress.part(len(splits), len(splits) + 1, "all rows")
    prepared, members, _ = _fit_members(examples, examples.labelled, None, rounds, options, last)
    record = {"rounds": {name: stop for name, stop in zip(options.learners, rounds, strict=True) if stop}}
    if options.combine != "stack":
        return Fitted(prepared.inputs, _vote(members, opinions[examples.labelled], examples, options), record)
    head, held_back = calibrate(opinions[examples.labelled], data, examples.labelled, options)
    return Fitted(prepared.inputs, Model(members, *head), record | held_back)


def _fit_members(
    examples: Examples, fitted: Places, held: Places | None, rounds: list[int], options: Training, progress: Progress
) -> tuple[Prepared, tuple[Member, ...], list[int]]:
    """Encoding, imputation, balancing and the subsets all come from the fitted rows alone."""
    labels = examples.data.labels
    prepared = examples.prepare(fitted)
    part = balanced(prepared, fitted, labels, options.balance, options.seed)
    watched = None if held is None else balanced(prepared, held, labels, "none", options.seed)
    members, stops = [], []
    for number, (name, columns) in enumerate(zip(options.learners, subsets(part, options), strict=True)):
        progress(name, number / len(options.learners))
        own, own_watched = learners.narrowed(part, columns), watched and learners.narrowed(watched, columns)
        grown = learners.grow(name, own, own_watched, rounds[number], options)
        members.append(grown.member(name, columns, prepared.fills))
        stops.append(grown.rounds)
    return prepared, tuple(members), stops


def subsets(part: Part, options: Training) -> list[NDArray[np.intp]]:
    """The features are ranked. Each of the lesser ones is withheld from one learner, in turn."""
    everything, count = np.arange(part.values.shape[1]), len(options.learners)
    if not options.subsets or count == 1:
        return [everything] * count
    some = capped(np.arange(len(part.labels)), part.labels, RANKING_ROWS, np.random.default_rng(options.seed))
    ranker = ExtraTreesClassifier(32, max_features=0.3, max_leaf_nodes=256, random_state=options.seed)
    with np.errstate(over="ignore", invalid="ignore"):
        ranked = np.argsort(-ranker.fit(part.values[some], part.labels[some]).feature_importances_, kind="stable")
    lesser = ranked[int(np.ceil(len(ranked) * SHARED_FEATURES)) :]
    return [np.setdiff1d(everything, lesser[count - 1 - number :: count]) for number in range(count)]


def _vote(members: tuple[Member, ...], opinions: Probabilities, examples: Examples, options: Training) -> Model:
    """The paper's baselines: a mean, with no calibration and no budget."""
    classes, labels = examples.class_count, examples.data.labels[examples.labelled]
    say = np.ones(len(members))
    if options.combine == "vote":
        say = np.array([macro_f1(labels, one.argmax(axis=1)) + 1e-9 for one in np.hsplit(opinions, len(members))])
    weights = np.vstack([np.eye(classes) * share for share in say / say.sum()])
    return Model(
        members, weights, np.zeros(classes), np.ones(classes), 0.5 if examples.data.benign else None, vote=True
    )
