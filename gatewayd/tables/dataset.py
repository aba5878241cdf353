"""Labelled rows in memory, and the step from their cells to a model's numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from capture.batch import Domain
from gatewayd.tables.cells import Column, category, is_word, translated
from runtime.bundle import Input, Order
from runtime.history import History

UNLABELLED = -1  # such a row is only ever the past of another
MAX_CATEGORIES = 254


@dataclass(frozen=True)
class Dataset:
    """`rows` has an array for each of `label`, `weight` and `copies`, and may have `time`, `entity`, `group`, `kind`.

    `weight` is how many different rows of the input this one stands for, and `copies` how often it came.
    """

    source: str
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    rows: dict[str, NDArray[Any]]
    classes: tuple[str, ...]
    benign: bool  # whether the first class is
    layout: str = ""
    domain: Domain | None = None
    order: Order | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # what was read, and what was left out

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labels(self) -> NDArray[np.intp]:
        return self.rows["label"]

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.classes))

    def take(self, chosen: NDArray[Any]) -> Self:
        rows = {name: values[chosen] for name, values in self.rows.items()}
        return replace(self, columns=tuple(column[chosen] for column in self.columns), rows=rows)

    def relabelled(self, classes: Sequence[str]) -> Self:
        """With other classes. A row whose class is not among them has no label."""
        places = [classes.index(name) if name in classes else UNLABELLED for name in self.classes]
        labels = np.array([*places, UNLABELLED])[self.labels]
        return replace(
            self, rows=self.rows | {"label": labels}, classes=tuple(classes), benign=self.benign and not places[0]
        )


def describe(names: Sequence[str], columns: Iterable[Column], benign: NDArray[np.bool_]) -> tuple[Input, ...]:
    """Fits the encoding and the usual values to these rows. Categories are numbered from the commonest."""
    inputs = []
    for name, column in zip(names, columns, strict=True):
        if is_word(column).any():
            cells = translated(column, category)
            counts = Counter(cells.tolist())
            categories = tuple(sorted(counts, key=lambda one: (-counts[one], one))[:MAX_CATEGORIES])
            usual = Counter(cells[benign].tolist())
            inputs.append(Input(name, float(np.argmax([usual[one] for one in categories])), categories))
        else:
            values = column[benign].astype(np.float32)
            values = values[~np.isnan(values)]
            inputs.append(Input(name, float(np.quantile(values, 0.5, method="lower")) if len(values) else None))
    return tuple(inputs)


def encode(inputs: Sequence[Input], columns: Sequence[Column]) -> NDArray[np.float32]:
    """An unseen category, or a word among numbers, counts as missing."""
    values = np.empty((len(columns[0]), len(inputs)), np.float32)
    for place, (one, column) in enumerate(zip(inputs, columns, strict=True)):
        if one.categories:
            values[:, place] = _codes(one.categories, column)
        else:
            values[:, place] = np.where(is_word(column), np.nan, column) if column.dtype == object else column
    return values


def _codes(categories: Sequence[str], column: Column) -> Column:
    codes = {name: code for code, name in enumerate(categories)}
    return translated(column, lambda cell: codes.get(category(cell), np.nan), np.float32)


def pasts(rows: dict[str, NDArray[Any]], count: int, length: int) -> NDArray[np.int32]:
    """For each row, the places of its entity's latest rows in time order, itself last."""
    places = np.arange(count, dtype=np.int32)[:, None]
    if length == 1 or "time" not in rows or "entity" not in rows:
        return np.repeat(places, length, axis=1)
    order = np.argsort(rows["time"], kind="stable")
    found = np.empty((count, length), np.int32)
    found[order] = History(length).extend(rows["entity"][order].tolist(), rows["time"][order].tolist(), places[order])[
        ..., 0
    ]
    return found
