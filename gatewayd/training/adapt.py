"""SmartCPS-ADAPT: a CNN-BiLSTM gives an embedding to XGBoost, which has a class-weighted focal objective.

The first fold is held back: both stop early by it, and the scores are calibrated on it.
"""

from typing import Any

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

ROUNDS = 200
XGBOOST = {
    "max_depth": 8,
    "eta": 0.1,
    "max_bin": 64,
    "min_child_weight": 0.5,
    "colsample_bynode": 0.3,
    "subsample": 0.7,
}
STEPS_SEEN = 4_000_000  # rows x steps x passes: the work that is planned for
EPOCHS = (4, 60)
RAMP_ROWS = 5000  # of each class


def fit(examples: Examples, options: Training, progress: Progress) -> Fitted:
    fitted, held = next(examples.splits())
    prepared = examples.prepare(fitted)
    member, opinions, record = fit_member(examples, prepared, fitted, held, options, progress)
    head, held_back = calibrate(opinions, examples.data, held, options)
    return Fitted(prepared.inputs, Model((member,), *head), record | held_back)


def fit_member(
    examples: Examples, prepared: Prepared, fitted: Places, held: Places, options: Training, progress: Progress
) -> tuple[Member, Probabilities, dict[str, Any]]:
    """Also gives its probabilities for the rows held back."""
    labels, pasts = examples.data.labels, examples.pasts(options.length)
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
        epochs = networks.teach(classifier, lessons, watched, epochs, progress.part(0, 4, parts=3))
        network = networks.export(embedder if options.boost else classifier, lessons, options.quantize)
    columns = np.arange(len(prepared.inputs), dtype=np.int32)
    member = Member("cnn-bilstm", columns, None, None, network)
    record = {"preset": preset, "length": length, "epochs": epochs, "int8": options.quantize}
    if options.boost:
        progress("XGBoost on the embedding", 0.75)
        # The trees are fitted to what the exported graph gives, so they allow for its rounding.
        part, watched_part = (
            Part(np.concatenate([*map(network.run, one.batches())]), one.labels, one.weights)
            for one in (lessons, watched)
        )
        objective = FocalObjective(part.labels, part.weights, options.focal_beta, options.focal_gamma)
        grown = learners.grow_xgboost(
            part, watched_part, options.rounds or ROUNDS, XGBOOST | {"seed": options.seed}, objective
        )
        member = Member(member.name, columns, grown.forest, grown.known, network)
        record["rounds"] = grown.rounds
    return member, np.concatenate([*map(member.probabilities, watched.batches())]), record


def fit_ramps(prepared: Prepared, fitted: Places, examples: Examples, most: int, seed: int) -> layers.Ramps:
    some = capped(fitted, examples.data.labels, RAMP_ROWS, np.random.default_rng(seed))
    return layers.Ramps(balanced(prepared, some, examples.data.labels, "weights", seed), prepared.medians, most)
