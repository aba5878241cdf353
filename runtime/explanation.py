"""Says why a model picked a class, in named features with their values and usual values.

Each forest on named features is explained by exact TreeSHAP, on its own scale. Those attributions are never mixed
with each other or with the meta-learner's weights. An embedding has no names, so a model with no such forest is
explained as a whole: by Shapley values sampled between the usual values and the actual ones.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.schema import Schema
from runtime.bundle import Detector, Input
from runtime.forest import Forest
from runtime.model import Model

REASONS = 3
ORDERS = 2  # of the features, each taken forwards and backwards


def explain(
    detector: Detector, model: Model, sequence: NDArray[np.float32], picked: int, schema: Schema | None = None
) -> dict[str, Any]:
    """`votes` has each member's probability, weight and reasons. `why` has one model's reasons, named in `why_from`.

    That is the screen if it agrees, since it knows all of the ordinary traffic and the members only the doubtful.
    Otherwise it is the forest that counted most.
    """
    votes = [_vote(detector, model, number, sequence, picked, schema) for number in range(len(model.members))]
    forests = [vote for vote in votes if "why" in vote]
    leader = max(forests, key=lambda vote: (vote["weight"] or 0) * vote["probability"], default=None)
    if detector.screen:
        screen = _vote(detector, detector.screen.model, 0, sequence, picked, schema)
        leader = screen | {"model": "screen"} if screen["probability"] >= 0.5 else leader
    if leader:
        return {"why": leader["why"], "why_from": leader["model"], "votes": votes}
    values = sampled_shap(model, sequence, detector.inputs, picked)
    return {"why": _reasons(values, sequence[-1], detector.inputs, schema), "why_from": "sampling", "votes": votes}


def _vote(
    detector: Detector, model: Model, number: int, sequence: NDArray[np.float32], picked: int, schema: Schema | None
) -> dict[str, Any]:
    member = model.members[number]
    probability = float(member.probabilities(sequence[None])[0, picked])
    weight = None if model.mlp else model.weights[number * len(detector.classes) + picked, picked]
    vote: dict[str, Any] = {"model": member.name, "probability": round(probability, 4), "weight": json_number(weight)}
    if member.forest and not member.network:
        values = np.zeros(len(detector.inputs))
        values[member.columns] = _tree_shap(member.forest, sequence[-1:, member.columns], picked, model)
        vote["why"] = _reasons(values, sequence[-1], detector.inputs, schema)
    return vote


def _tree_shap(forest: Forest, row: NDArray[np.float32], picked: int, model: Model) -> NDArray[np.float64]:
    if len(forest.base) == 1:
        return np.asarray(forest.shap(row)[0] * (1 if picked else -1))
    against_benign = forest.link == "softmax" and picked and model.threshold is not None  # log odds, as with a sigmoid
    return np.asarray(forest.shap(row, picked)[0] - (forest.shap(row, 0)[0] if against_benign else 0))


def sampled_shap(
    model: Model, sequence: NDArray[np.float32], inputs: tuple[Input, ...], picked: int
) -> NDArray[np.float64]:
    """They add up to the class's log odds, less what those would be if every feature had its usual value."""
    usual = np.array([one.usual for one in inputs], np.float32)
    odd = np.flatnonzero(~((sequence == usual) | (np.isnan(sequence) & np.isnan(usual))).all(axis=0))
    values, rng = np.zeros(len(inputs)), np.random.default_rng(0)
    for forwards in (rng.permutation(odd) for _ in range(ORDERS)):
        for order in (forwards, forwards[::-1]):
            actual = np.zeros((len(order) + 1, 1, len(inputs)), np.bool_)
            actual[:, 0, order] = np.tri(len(order) + 1, len(order), -1, np.bool_)
            chance = model.probabilities(np.where(actual, sequence, usual))[:, picked].clip(1e-12, 1 - 1e-12)
            values[order] += np.diff(np.log(chance / (1 - chance))) / (2 * ORDERS)
    return values


def _reasons(
    values: NDArray[np.float64], row: NDArray[np.float32], inputs: tuple[Input, ...], schema: Schema | None
) -> list[dict[str, Any]]:
    """The strongest that speak for the class, leaving out any that has its usual value.

    Of a daemon's feature, only the strongest time scale is given.
    """
    reasons: dict[str, dict[str, Any]] = {}
    for index in np.argsort(-values, kind="stable")[: (values > 0).sum()]:
        one = inputs[index]
        column = schema.columns[schema.index[one.name]] if schema else None
        reason = {"feature": one.name, "words": column.words if column else one.name}
        numbers = {"value": shown(one, row[index]), "usual": shown(one, one.usual), "shap": json_number(values[index])}
        if numbers["value"] != numbers["usual"]:
            reasons.setdefault(column.feature.name if column else one.name, reason | numbers)
        if len(reasons) == REASONS:
            break
    return list(reasons.values())


def shown(one: Input, value: float | None) -> float | str | None:
    """A category by its name. None stands for a missing value, or a category that training never saw."""
    if one.categories and value is not None and 0 <= value < len(one.categories):
        return one.categories[int(value)]
    return json_number(value)


def json_number(value: float | np.floating | None) -> float | None:
    """Six significant digits, and null for NaN, which JSON lacks."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None
