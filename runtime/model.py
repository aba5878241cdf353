"""One shape for every recipe: members, whose evidence a meta-learner turns into calibrated probabilities.

    sequence -> member: its features -> [network] -> [forest] -> probabilities -> log -+
    sequence -> member ...                                                             +-> [MLP] -> weights -> softmax

A sequence is steps x features, with the latest step last. A model with no network reads that step alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runtime.forest import Forest
from runtime.network import Network

Sequences: TypeAlias = NDArray[np.float32]
Probabilities: TypeAlias = NDArray[np.float64]

FLOOR = 1e-3  # added before the logarithm, so that no member can veto a class
TOLERANCE = 1e-4  # of a forest's known answers; XGBoost adds up in float32
MAX_LENGTH = 64


class Known(NamedTuple):
    """Inputs of a forest, with the outputs that its training library gave."""

    questions: NDArray[np.float32]
    answers: NDArray[np.float64]


def softmax(logits: NDArray[np.floating]) -> Probabilities:
    """A single column is the log odds of the second of two classes."""
    logits = logits if logits.shape[1] > 1 else np.hstack([np.zeros_like(logits), logits])
    raised = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def evidence_of(probabilities: Probabilities) -> NDArray[np.float64]:
    return np.log(probabilities + FLOOR)


@dataclass(frozen=True)
class Member:
    name: str
    columns: NDArray[np.int32]  # its subset of the features
    forest: Forest | None
    known: Known | None
    network: Network | None = None  # gives logits or, for a forest, an embedding and then the margins to start from

    def __post_init__(self) -> None:
        if self.columns.dtype != np.int32 or self.columns.ndim != 1 or not len(self.columns) or self.columns.min() < 0:
            raise ValueError("a member has a feature out of range")
        if self.network and (self.network.questions.shape[2] != len(self.columns) or self.network.length > MAX_LENGTH):
            raise ValueError("a network does not fit its features")
        if not self.forest:
            if not self.network:
                raise ValueError("a member is empty")
            return
        given = self.network.answers.shape[1] - len(self.forest.base) if self.network else len(self.columns)
        if self.forest.feature_count != given:
            raise ValueError("a forest does not fit its features")
        if not self.known or self.known.answers.shape != (len(self.known.questions), len(self.forest.base)):
            raise ValueError("a forest has no known answers")
        if not np.abs(self.forest.predict(self.known.questions) - self.known.answers).max() <= TOLERANCE:
            raise ValueError("a forest does not give its known answers")

    def probabilities(self, sequences: Sequences) -> Probabilities:
        if self.network:
            logits: NDArray[np.floating] = self.network.run(sequences[:, :, self.columns])
            if self.forest:
                embedding, start = np.hsplit(logits.astype(np.float32), [self.forest.feature_count])
                logits = start + self.forest.margins(embedding)
            return softmax(logits)
        assert self.forest
        outputs = self.forest.predict(sequences[:, -1, self.columns])
        return np.concatenate([1 - outputs, outputs], axis=1) if outputs.shape[1] == 1 else outputs


@dataclass(frozen=True)
class Model:
    members: tuple[Member, ...]
    weights: NDArray[np.float64]  # evidence x classes: the meta-learner and the calibration in one
    bias: NDArray[np.float64]
    leanings: NDArray[np.float64]  # multiply the probabilities when a class is picked, in favour of rare ones
    threshold: float | None  # on the score, 1 - P(class 0); None if no class is benign
    mlp: Network | None = None  # from the latest step and the members' evidence, to evidence
    vote: bool = False  # the weights average the members' probabilities instead

    def __post_init__(self) -> None:
        classes = len(self.bias)
        evidence = self.mlp.answers.shape[1] if self.mlp else classes * len(self.members)
        shapes = self.weights.shape, self.bias.shape, self.leanings.shape
        if classes < 2 or not self.members or shapes != ((evidence, classes), (classes,), (classes,)):
            raise ValueError("a meta-learner does not fit its members")
        for member in self.members:
            outputs = len(member.forest.base) if member.forest else member.network and member.network.answers.shape[1]
            if outputs != classes and (outputs, classes, bool(member.forest)) != (1, 2, True):
                raise ValueError("a member does not fit the classes")
        if not all(np.isfinite(table).all() for table in (self.weights, self.bias, self.leanings)):
            raise ValueError("a meta-learner has a weight out of range")
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise ValueError("a threshold is out of range")

    @cached_property
    def length(self) -> int:
        """The steps that it reads."""
        return max(member.network.length if member.network else 1 for member in self.members)

    @property
    def networks(self) -> list[Network]:
        return [network for network in (*(member.network for member in self.members), self.mlp) if network]

    def probabilities(self, sequences: Sequences) -> Probabilities:
        return self.combine(np.concatenate([member.probabilities(sequences) for member in self.members], 1), sequences)

    def combine(self, opinions: Probabilities, sequences: Sequences) -> Probabilities:
        """From the members' probabilities, side by side. einsum, unlike BLAS, adds up alike in every batch."""
        if self.vote:
            return np.asarray(np.einsum("re,ec->rc", opinions, self.weights))
        evidence = evidence_of(opinions)
        if self.mlp:
            inputs = np.concatenate([sequences[:, -1], evidence], axis=1, dtype=np.float32)
            evidence = evidence_of(softmax(self.mlp.run(inputs[:, None])))
        return softmax(np.einsum("re,ec->rc", evidence, self.weights) + self.bias)

    def decide(self, probabilities: Probabilities) -> NDArray[np.intp]:
        return decide(probabilities, self.leanings, self.threshold)


def decide(probabilities: Probabilities, leanings: NDArray[np.float64], threshold: float | None) -> NDArray[np.intp]:
    """The threshold alone says whether a row is an attack, so the leanings cannot add false alarms."""
    leaning = probabilities * leanings
    if threshold is None:
        return np.asarray(leaning.argmax(axis=1))
    return np.where(1 - probabilities[:, 0] >= threshold, 1 + leaning[:, 1:].argmax(axis=1), 0)
