"""A bundle is a model as data: detectors, the features that they need, and where they came from."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.batch import Domain
from capture.errors import InputError
from features.schema import SCHEMAS, Schema
from runtime.model import Model, Probabilities

BENIGN = "Benign"
MAX_DETECTORS = 64


class Input(NamedTuple):
    """A named feature. A text one is given to the model as its place in `categories`, and as NaN if it has none."""

    name: str
    usual: float | None  # its median, or its commonest category, in benign training rows
    categories: tuple[str, ...] = ()
    version: int = 1


class Gate(NamedTuple):
    """Windows with less than this in one feature are benign, and no model is asked.

    A model has seen no attack there, so it could only guess.
    """

    feature: int  # among the detector's own
    least: float

    def admits(self, values: NDArray[np.float32]) -> NDArray[np.bool_]:
        """From that feature's values."""
        return values >= self.least


class Screen(NamedTuple):
    """The small forest that stands before the full model in the daemon."""

    model: Model
    clears: float  # a window that scores less is benign

    def doubts(self, probabilities: Probabilities) -> NDArray[np.bool_]:
        return np.asarray(1 - probabilities[:, 0] >= self.clears)


@dataclass(frozen=True)
class Detector:
    """Judges the windows of one kind of entity or, with no kind, the rows of a table."""

    kind: str
    classes: tuple[str, ...]  # the benign one first, if there is one
    inputs: tuple[Input, ...]
    model: Model
    screen: Screen | None = None
    gate: Gate | None = None

    def __post_init__(self) -> None:
        for model in self.models:
            if len(model.bias) != len(self.classes) or (self.kind and model.threshold is None):
                raise ValueError("a detector's classes or threshold do not fit its model")
            if max(member.columns.max() for member in model.members) >= len(self.inputs):
                raise ValueError("a member has a feature out of range")
            if model.mlp and model.mlp.questions.shape[2] != len(self.inputs) + len(model.members) * len(self.classes):
                raise ValueError("an MLP does not fit its features")
        if self.gate and not (0 <= self.gate.feature < len(self.inputs) and math.isfinite(self.gate.least)):
            raise ValueError("a detector's gate is out of range")
        if self.screen and not (0 <= self.screen.clears <= 1 and self.screen.model.length == 1):
            raise ValueError("a detector's screen is out of range")

    @property
    def models(self) -> list[Model]:
        return [self.screen.model, self.model] if self.screen else [self.model]


class Order(NamedTuple):
    """The columns by which a table's rows make sequences."""

    time: tuple[str, ...]  # one column, or a date and a time of day
    entity: tuple[str, ...]
    cic_clock: bool = False


@dataclass(frozen=True)
class Bundle:
    name: str
    domain: Domain | None  # None if it was trained on other features than the daemon's
    detectors: tuple[Detector, ...]
    provenance: dict[str, Any] = field(default_factory=dict)
    layout: str = ""  # the family of tables whose columns mean what its features do
    order: Order | None = None
    digest: str = ""  # of the detectors, once it has been through a file

    def __post_init__(self) -> None:
        if not 0 < len(self.detectors) <= MAX_DETECTORS or not self.name.isprintable():
            raise ValueError(f"it needs a printable name and 1 to {MAX_DETECTORS} detectors")
        if self.domain not in (None, *SCHEMAS):
            raise InputError(f"is for the domain {self.domain!r}, which this release lacks; upgrade gatewayd")
        kinds = [detector.kind for detector in self.detectors]
        if not set(kinds) <= set(self.schema.kinds) if self.domain else kinds != [""]:
            raise ValueError(f"its detectors are for windows of an unknown kind: {kinds}")
        supplied = {(column.name, column.feature.version) for column in self.schema.columns} if self.domain else None
        for name, _, categories, version in (one for detector in self.detectors for one in detector.inputs):
            if supplied and (categories or (name, version) not in supplied):
                raise InputError(f"needs feature {name!r} version {version!r}, which this release lacks")

    @property
    def label(self) -> str:
        """Names this model in incidents, and changes whenever its verdicts could."""
        return f"{self.name}-{self.digest}" if self.digest else self.name

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for detector in self.detectors for name in detector.classes))

    @property
    def benign(self) -> bool:
        """Whether the first class is."""
        return self.detectors[0].model.threshold is not None

    @property
    def schema(self) -> Schema:
        if not self.domain:
            names = ", ".join(repr(one.name) for one in self.detectors[0].inputs[:3])
            raise InputError(
                f"was trained on features that the daemon does not compute ({self.layout or 'a table'}: {names}); "
                "use it with `gatewayd predict`, or train on recordings"
            )
        return SCHEMAS[self.domain]

    def start(self) -> None:
        """Opens and checks every network now, and not at the first attack."""
        for network in (network for detector in self.detectors for network in detector.model.networks):
            network.run(network.questions[:0])
