"""From predictions on rows that the members did not fit, to calibrated scores and a rule for deciding."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.stats import binom

from gatewayd.options import Training
from gatewayd.tables.dataset import Dataset
from gatewayd.training.examples import Places, capped
from runtime.model import Probabilities, decide, evidence_of, softmax

FALSE_ALARMS = {"table": 0.01, "daemon": 0.0001}
LEAST_THRESHOLD = 0.01
ROWS_PER_CLASS = 10_000
CROSS_PENALTY = 30.0  # on each weight, less what its member has for every class
BIAS_PENALTY = 0.1
LEANINGS = 2.0 ** (np.array([0, 1, -1, 2, -2, 3, -3, 4, -4]) / 2)
ENOUGH_TO_LEAN = 100  # rows of a class; with fewer, a leaning of its own would follow noise


class Head(NamedTuple):
    """The fields of a Model that follow its members."""

    weights: NDArray[np.float64]
    bias: NDArray[np.float64]
    leanings: NDArray[np.float64]
    threshold: float | None


def calibrate(opinions: Probabilities, data: Dataset, places: Places, options: Training) -> tuple[Head, dict[str, Any]]:
    """`opinions` are the members' probabilities for the rows at `places`, side by side."""
    labels, stands_for = data.labels[places], data.rows["weight"][places]
    some = capped(np.arange(len(labels)), labels, ROWS_PER_CLASS, np.random.default_rng(options.seed))
    shares = np.bincount(labels, stands_for)[labels[some]] / np.bincount(labels[some])[labels[some]]
    evidence = evidence_of(opinions)
    weights, bias = regress(evidence[some], labels[some], shares / stands_for.mean(), len(data.classes))
    probabilities = softmax(evidence @ weights + bias)
    threshold = None
    if data.benign:
        copies = data.rows["copies"][places][labels == 0]
        threshold = _threshold(1 - probabilities[labels == 0, 0], copies, data, options)
    leanings = _leanings(probabilities, labels, stands_for, threshold)
    picked = decide(probabilities, leanings, threshold)
    record = {"rows": len(labels), "macro_f1": round(macro_f1(labels, picked, stands_for), 4)}
    if data.benign:
        record["false_positive_rate"] = round(float(np.mean(picked[labels == 0] > 0)), 6)
        record["attack_recall"] = round(float(np.average(picked[labels > 0] > 0, weights=stands_for[labels > 0])), 4)
    return Head(weights, bias, leanings, threshold), {"held_back": record}


def regress(
    evidence: NDArray[np.float64], labels: NDArray[np.intp], shares: NDArray[np.float64], classes: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Multinomial logistic regression, shrunk towards one weight for each member and not towards nothing.

    A class of a few rows thus keeps what the members say of it. With one member, this is temperature scaling
    with a correction for each pair of classes.
    """
    members, truth = evidence.shape[1] // classes, np.eye(classes)[labels]
    centre = np.average(evidence, axis=0, weights=shares)
    centred, own = evidence - centre, np.tile(np.eye(classes), (members, 1))

    def unpack(flat: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
        trust, offset, cross = np.split(flat, [members, members + classes])
        shared = own * np.repeat(trust, classes)[:, None]
        cross = cross.reshape(own.shape)
        return shared, cross, offset

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        shared, cross, offset = unpack(flat)
        chances = softmax(evidence @ shared + centred @ cross + offset)
        errors = (chances - truth) * shares[:, None]
        drift = flat[:members] - 1 / members
        value = -shares @ np.log(chances[np.arange(len(labels)), labels] + 1e-300)
        value += (CROSS_PENALTY * np.sum(cross**2) + BIAS_PENALTY * (offset @ offset + drift @ drift)) / 2
        by_trust = ((evidence.T @ errors) * own).reshape(members, -1).sum(axis=1) + BIAS_PENALTY * drift
        by_cross = centred.T @ errors + CROSS_PENALTY * cross
        return float(value), np.concatenate([by_trust, errors.sum(axis=0) + BIAS_PENALTY * offset, by_cross.ravel()])

    start = np.concatenate([np.full(members, 1 / members), np.zeros(classes + own.size)])
    bounds = [(0, None)] * members + [(None, None)] * (len(start) - members)  # no member counts against itself
    shared, cross, offset = unpack(minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 200}).x)
    return shared + cross, offset - centre @ cross


def _threshold(benign_scores: NDArray[np.float64], copies: NDArray[np.intp], data: Dataset, options: Training) -> float:
    """The lowest that keeps to the budget, whether repeated rows count once or each time.

    A budget that the user gave must hold for new rows too, with 95% confidence. The usual one lets at least one
    row through, so that a single mislabelled attack cannot lift the threshold above every other.
    """
    count = len(benign_scores)
    if options.false_alarms is None:
        allowed, least = math.ceil(FALSE_ALARMS["daemon" if data.domain else "table"] * count), 0.5
    else:
        allowed, least = max(int(binom.ppf(0.05, count, options.false_alarms)) - 1, 0), LEAST_THRESHOLD
        least = least if allowed else 0.5  # too few rows to show the share, so they are no reason to go lower
    order = np.argsort(-benign_scores)
    allowed = min(allowed, int((np.cumsum(copies[order]) * count <= allowed * copies.sum()).sum()))
    return float(np.clip(benign_scores[order[allowed]] + 1e-9 if allowed < count else 0, least, 1))


def macro_f1(labels: NDArray[np.intp], picked: NDArray[np.intp], weights: NDArray[np.float64] | None = None) -> float:
    """Over the classes that have rows."""
    size = max(labels.max(), picked.max()) + 1
    actual, predicted = (np.bincount(side, weights, size) for side in (labels, picked))
    right = np.bincount(labels, (labels == picked) * (1 if weights is None else weights), size)
    return float(np.mean(2 * right[actual > 0] / (actual + predicted)[actual > 0]))


def _leanings(
    probabilities: Probabilities, labels: NDArray[np.intp], weights: NDArray[np.float64], threshold: float | None
) -> NDArray[np.float64]:
    """Those with the best macro-F1: first one power of each class's rarity, then a factor for each larger class."""

    def merit(leanings: NDArray[np.float64]) -> float:
        return macro_f1(labels, decide(probabilities, leanings, threshold), weights)

    totals = np.bincount(labels, weights, probabilities.shape[1]).clip(min=1)
    best: NDArray[np.float64] = max(
        ((totals.max() / totals) ** power for power in (0, 0.1, 0.2, 0.3, 0.4, 0.5)), key=merit
    )
    for label in np.flatnonzero(np.bincount(labels) >= ENOUGH_TO_LEAN)[threshold is not None :]:
        best = max((np.where(np.arange(len(best)) == label, best * factor, best) for factor in LEANINGS), key=merit)
    return best
