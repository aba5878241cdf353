"""The papers' baselines and ablations. Each is a recipe with other options."""

from dataclasses import replace
from typing import Any, NamedTuple, get_args

from gatewayd.options import Evaluating, Learner, Training

PLAIN = {"recipe": "dals", "subsets": False, "balance": "none"}
BASELINES: dict[str, dict[str, Any]] = {
    **{name: PLAIN | {"learners": (name,), "combine": "mean"} for name in get_args(Learner)},
    "soft voting": PLAIN | {"combine": "vote"},
    "plain stacking": PLAIN,
}
ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "dals": {
        "no subsets": {"subsets": False},
        "class weights": {"balance": "weights"},
        "SMOTE": {"balance": "smote"},
        "no balancing": {"balance": "none"},
    },
    "adapt": {
        "CNN": {"recurrent": "none", "boost": False},
        "CNN + LSTM": {"recurrent": "lstm", "boost": False},
        "CNN + BiLSTM": {"boost": False},
        "CNN + BiLSTM + plain XGBoost": {"focal_beta": 0.0, "balance": "none"},
        "float32": {"quantize": False},
    },
    "gtmlp": {"no search": {"search": "none"}, "no MLP": {"mlp": False}},
}


class Candidate(NamedTuple):
    name: str
    role: str  # recipe, baseline, ablation or model
    options: Training


def candidates(evaluating: Evaluating, training: Training) -> list[Candidate]:
    """The first is the one that the rest are compared with."""
    found = [Candidate(name, "recipe", replace(training, recipe=name)) for name in evaluating.recipe]
    if evaluating.ablations:
        found += [
            Candidate(f"{recipe}: {name}", "ablation", replace(training, recipe=recipe, **change))
            for recipe in evaluating.recipe
            for name, change in ABLATIONS[recipe].items()
        ]
    if evaluating.baselines:
        found += [Candidate(name, "baseline", replace(training, **change)) for name, change in BASELINES.items()]
    distinct: dict[Training, Candidate] = {}
    for candidate in found:
        distinct.setdefault(candidate.options, candidate)
    return list(distinct.values())
