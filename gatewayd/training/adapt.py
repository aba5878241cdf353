"""SmartCPS-ADAPT: a CNN-BiLSTM gives an embedding to XGBoost, which has a class-weighted focal objective.

The trees start from the network's own output and correct it. From nothing, they would have to find a class of a few
rows again in the embedding, and which way they went would hang on its rounding.

The first fold is held back: both stop early by it, and the scores are calibrated on it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from gatewayd.options import Training
from gatewayd.progress import Progress
from gatewayd.training import layers, learners, networks
from gatewayd.training.balancing import balanced, class_weights
from gatewayd.training.calibration import calibrate
from gatewayd.training.examples import Examples, Fitted, Part, Places, Prepared, capped
from gatewayd.training.focal import FocalObjective
from gatewayd.training.networks import Lessons
from runtime.model import Member, Model, Probabilities
from runtime.network import Network

ROUNDS = 200
XGBOOST = {
    "max_depth": 8,
    "eta": 0.1,
    "max_bin": 64,
    "min_child_weight": 0.5,
    "colsample_bynode": 0.3,
    "subsample": 0.7,
}
STEPS_SEEN = 2_500_000  # rows x steps x passes: the work that is planned for
EPOCHS = (4, 40)
RAMP_ROWS = 5000  # of each class


class Taught(NamedTuple):
    """The network, still in PyTorch: its embedder, then an output layer."""

    classifier: nn.Sequential
    prepared: Prepared
    lessons: Lessons
    watched: Lessons
    record: dict[str, Any]


def fit(examples: Examples, options: Training, progress: Progress) -> Fitted:
    taught = teach(examples, options, progress.part(0, 5, parts=4))
    progress("XGBoost on the embedding", 0.8)
    return finish(examples, taught, options)


def teach(examples: Examples, options: Training, progress: Progress) -> Taught:
    fitted, held = next(examples.splits())
    prepared, labels, pasts = examples.prepare(fitted), examples.data.labels, examples.pasts(options.length)
    preset = options.preset or ("edge" if examples.data.domain else "paper")
    sizes, length = layers.PRESETS[preset], pasts.shape[1]

    def lessons_of(places: Places) -> Lessons:
        weights = class_weights(labels[places]) if options.balance == "weights" else np.ones(len(places))
        return Lessons(prepared.values, pasts[places], labels[places], weights)

    lessons, watched = lessons_of(fitted), lessons_of(held)
    epochs = options.epochs or int(np.clip(STEPS_SEEN // lessons.pasts.size, *EPOCHS))
    with networks.seeded(options.seed):
        ramps = fit_ramps(prepared, fitted, examples, sizes.ramps, options.seed)
        embedder = layers.Embedder(ramps, sizes, length, options.heads, options.recurrent)
        classifier = nn.Sequential(embedder, nn.Linear(sizes.embedding, examples.class_count))
        epochs = networks.teach(classifier, lessons, watched, epochs, progress)
    return Taught(classifier, prepared, lessons, watched, {"preset": preset, "length": length, "epochs": epochs})


def member_of(taught: Taught, options: Training) -> tuple[Member, Probabilities]:
    """Also gives its probabilities for the rows held back."""
    module = layers.WithMargins(taught.classifier) if options.boost else taught.classifier
    network = networks.export(module, taught.lessons, options.quantize)
    member = Member("cnn-bilstm", np.arange(len(taught.prepared.inputs), dtype=np.int32), None, None, network)
    if options.boost:  # the trees are fitted to what the exported graph gives, so they allow for its rounding
        width = layers.PRESETS[taught.record["preset"]].embedding
        part, watched = (_embedded(one, network, width) for one in (taught.lessons, taught.watched))
        objective = FocalObjective(part.labels, part.weights, options.focal_beta, options.focal_gamma)
        parameters = XGBOOST | {"seed": options.seed, "base_score": 0.5}  # which adds nothing to the margins
        grown = learners.grow_xgboost(part, watched, options.rounds or ROUNDS, parameters, objective)
        member = replace(member, forest=grown.forest, known=grown.known)
    return member, np.concatenate([*map(member.probabilities, taught.watched.batches())])


def _embedded(lessons: Lessons, network: Network, width: int) -> Part:
    embedding, starts = np.hsplit(np.concatenate([*map(network.run, lessons.batches())]), [width])
    return Part(np.ascontiguousarray(embedding), lessons.labels, lessons.weights, np.ascontiguousarray(starts))


def finish(examples: Examples, taught: Taught, options: Training) -> Fitted:
    member, opinions = member_of(taught, options)
    head, held_back = calibrate(opinions, examples.data, next(examples.splits())[1], options)
    return Fitted(taught.prepared.inputs, Model((member,), *head), taught.record | held_back)


def fit_ramps(prepared: Prepared, fitted: Places, examples: Examples, most: int, seed: int) -> layers.Ramps:
    some = capped(fitted, examples.data.labels, RAMP_ROWS, np.random.default_rng(seed))
    return layers.Ramps(balanced(prepared, some, examples.data.labels, "weights", seed), prepared.medians, most)
