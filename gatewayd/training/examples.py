"""What a recipe is given, and what it gives back. Whatever is fitted to rows is fitted in `Examples.prepare`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gatewayd.tables.dataset import UNLABELLED, Dataset, describe, encode, pasts
from runtime.bundle import Input
from runtime.model import Model

Places: TypeAlias = NDArray[np.intp]
Values: TypeAlias = NDArray[np.float32]

LEARNABLE_GAPS = 0.01  # with fewer missing values than this share, a tree cannot learn where they should go


class Fitted(NamedTuple):
    inputs: tuple[Input, ...]
    model: Model
    record: dict[str, Any]  # what was chosen on the way, for the bundle's provenance


class Part(NamedTuple):
    """Rows as a learner takes them."""

    values: Values
    labels: NDArray[np.intp]
    weights: NDArray[np.float64]
    starts: Values | None = None  # margins for XGBoost to boost from


class Prepared(NamedTuple):
    """Every row of a data set, encoded as some of them taught."""

    inputs: tuple[Input, ...]
    values: Values
    medians: Values
    fills: Values  # the median where a missing value is imputed, and NaN where the trees route it themselves

    def imputed(self, places: Places) -> Values:
        values = self.values[places]
        return np.where(np.isnan(values), self.fills, values)


@dataclass(frozen=True)
class Examples:
    """Every class has at least two rows, in different folds."""

    data: Dataset
    folds: NDArray[np.intp]  # for each row; -1 if it has no label

    @cached_property
    def labelled(self) -> Places:
        return np.flatnonzero(self.data.labels != UNLABELLED)

    @property
    def class_count(self) -> int:
        return len(self.data.classes)

    def splits(self) -> Iterator[tuple[Places, Places]]:
        """For each fold, the rows to fit and the rows held back."""
        for fold in range(self.folds.max() + 1):
            held = self.folds[self.labelled] == fold
            yield self.labelled[~held], self.labelled[held]

    def prepare(self, fitted: Places) -> Prepared:
        data = self.data
        usual = (data.labels[fitted] == 0) | (not data.benign)
        inputs = describe(data.names, (column[fitted] for column in data.columns), usual)
        values = encode(inputs, data.columns)
        medians, fills = np.zeros((2, len(inputs)), np.float32)
        for place in range(len(inputs)):
            present = values[fitted, place][~np.isnan(values[fitted, place])]
            medians[place] = np.quantile(present, 0.5, method="lower") if len(present) else 0
            routed = len(present) <= (1 - LEARNABLE_GAPS) * len(fitted)
            fills[place] = np.nan if routed else len(inputs[place].categories) or medians[place]  # unseen: the rarest
        return Prepared(inputs, values, medians, fills)

    def pasts(self, length: int) -> NDArray[np.int32]:
        """Of length 1 if the rows have no time or no entity."""
        ordered = {"time", "entity"} <= self.data.rows.keys()
        return pasts(self.data.rows, len(self.data), length if ordered else 1)


def deal(labels: NDArray[np.intp], folds: int, rng: np.random.Generator | None) -> NDArray[np.intp]:
    """Stratified folds. With no generator each class is cut into runs, which keeps overlapping windows together."""
    dealt = np.full(len(labels), -1)
    for label in np.unique(labels[labels != UNLABELLED]):
        places = np.flatnonzero(labels == label)
        dealt[rng.permutation(places) if rng else places] = np.arange(len(places)) * folds // len(places)
    return dealt


def capped(places: Places, labels: NDArray[np.intp], most: int, rng: np.random.Generator) -> Places:
    """Up to this many of each class."""
    own = labels[places]
    return np.sort(np.concatenate([rng.permutation(places[own == label])[:most] for label in np.unique(own)]))
