"""Scores the rows of tables with a bundle. It imports no training library."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewayd.progress import Progress
from gatewayd.tables import layouts
from gatewayd.tables.cells import Column, is_word, key, narrowed
from gatewayd.tables.dataset import encode, pasts
from gatewayd.tables.ordering import DAEMON_ENTITY, kinds_of, order_keys, order_rows, order_times
from gatewayd.tables.plan import check_same_meaning
from gatewayd.tables.reading import not_a_number
from gatewayd.tables.sampling import Rows
from gatewayd.tables.table import Table
from runtime.bundle import Bundle, Detector, Order
from runtime.explanation import explain
from runtime.model import Probabilities

BATCH_ROWS = 4096


@dataclass(frozen=True)
class Predictions:
    """One for each row of the input, in its order."""

    classes: tuple[str, ...]
    picked: NDArray[np.intp]
    probabilities: Probabilities  # calibrated; rows x classes
    benign: bool  # whether the first class is
    explanations: dict[int, dict[str, Any]]  # by row, if they were asked for
    kept: dict[str, Column]  # columns of the input, as text

    @cached_property
    def labels(self) -> list[str]:
        return [self.classes[one] for one in self.picked.tolist()]

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """The probability of an attack or, if no class is benign, of the class that was picked."""
        return (
            1 - self.probabilities[:, 0]
            if self.benign
            else self.probabilities[np.arange(len(self.picked)), self.picked]
        )


def needed_columns(bundle: Bundle) -> dict[str, bool]:
    """Their names, and whether each may hold words. One that training found empty may."""
    inputs = (one for detector in bundle.detectors for one in detector.inputs)
    return {one.name: bool(one.categories) or (one.usual is None and not bundle.domain) for one in inputs}


def predict_rows(
    bundle: Bundle, columns: Mapping[str, Column], rows: Rows, progress: Progress, explained: bool = False
) -> Predictions:
    """`columns` go by their keys. A row that several detectors judge gets the gravest verdict, as in the daemon."""
    count, classes = len(next(iter(columns.values()))), bundle.classes
    probabilities, picked = np.zeros((count, len(classes))), np.zeros(count, np.intp)
    probabilities[:, 0] = 1
    gravity, explanations = np.full(count, -1.0), {}
    for number, detector in enumerate(bundle.detectors):
        values = encode(detector.inputs, [columns[key(one.name)] for one in detector.inputs])
        asked = rows["kind"] == detector.kind if detector.kind else np.ones(count, np.bool_)
        places = np.flatnonzero(
            asked & detector.gate.admits(values[:, detector.gate.feature]) if detector.gate else asked
        )
        past = places[pasts({name: cells[places] for name, cells in rows.items()}, len(places), detector.model.length)]
        own = np.array([classes.index(name) for name in detector.classes])
        for start in range(0, len(places), BATCH_ROWS):
            progress.part(number, len(bundle.detectors))("Scoring", start / len(places))
            some, sequences = places[start : start + BATCH_ROWS], values[past[start : start + BATCH_ROWS]]
            chances, choices = _judge(detector, sequences)
            graver = np.flatnonzero((choices > 0) + 1 - chances[:, 0] > gravity[some])
            gravity[some[graver]] = ((choices > 0) + 1 - chances[:, 0])[graver]
            probabilities[some[graver]] = 0
            probabilities[some[graver, None], own], picked[some[graver]] = chances[graver], own[choices[graver]]
            for at in graver[(choices[graver] > 0) | (detector.model.threshold is None)] if explained else ():
                schema = bundle.schema if bundle.domain else None
                explanations[int(some[at])] = explain(detector, detector.model, sequences[at], choices[at], schema)
    return Predictions(classes, picked, probabilities, bundle.benign, explanations, {})


def _judge(detector: Detector, sequences: NDArray[np.float32]) -> tuple[Probabilities, NDArray[np.intp]]:
    """The cascade, with no budget."""
    chances, choices = np.empty((len(sequences), len(detector.classes))), np.zeros(len(sequences), np.intp)
    doubtful = np.ones(len(sequences), np.bool_)
    if detector.screen:
        chances = detector.screen.model.probabilities(sequences)
        doubtful = detector.screen.doubts(chances)
    if doubtful.any():
        chances[doubtful] = detector.model.probabilities(sequences[doubtful])
        choices[doubtful] = detector.model.decide(chances[doubtful])
    return chances, choices


def predict_tables(
    bundle: Bundle, tables: Sequence[Table], progress: Progress, explained: bool = False, keep: Sequence[str] = ()
) -> Iterator[Predictions]:
    """A stretch of rows at a time, unless the model reads sequences: a row's past may be anywhere in the tables."""
    order = bundle.order
    if bundle.domain and any(detector.model.length > 1 for detector in bundle.detectors):
        order = Order(("time",), tuple(name for name in DAEMON_ENTITY if key(name) in tables[0].columns))

    def predictions(rows: Rows, progress: Progress) -> Predictions:
        columns = {key(name): rows.pop(("cells", key(name))) for name in needed_columns(bundle)}
        copied = {name: rows[("kept", key(name))] for name in keep}
        return replace(predict_rows(bundle, columns, rows, progress, explained), kept=copied)

    first = progress.part(0, 2 if order else 1)
    stretches = (
        rows
        for number, table in enumerate(tables)
        for rows in _stretches(bundle, table, order, keep, first.part(number, len(tables)))
    )
    if not order:
        yield from (predictions(rows, Progress()) for rows in stretches)
    elif waiting := list(stretches):
        rows = {name: np.concatenate([part.pop(name) for part in waiting]) for name in list(waiting[0])}
        rows["time"] = order_times(order, rows["time"], tables[0].name)
        yield predictions(rows, progress.part(1, 2))


def _stretches(
    bundle: Bundle, table: Table, order: Order | None, keep: Sequence[str], progress: Progress
) -> Iterator[Rows]:
    check_same_meaning(bundle.layout, layouts.recognise(table.columns).name, "the model", table.name)
    needed = {table.find(name, "the model needs"): wordy for name, wordy in needed_columns(bundle).items()}
    kept = [table.find(name, "--keep names") for name in keep]
    texts = [*kept, *order_keys(order, table), *([table.find("kind", "the model needs")] if bundle.domain else [])]
    for chunk in table.chunks(list(needed), list(dict.fromkeys(texts))):
        progress(table.name, chunk.done)
        for name in (name for name, wordy in needed.items() if not wordy):
            for row in np.flatnonzero(is_word(chunk.cells[name])):
                raise not_a_number(table.where(chunk.places[row]), table.columns[name], chunk.cells[name][row])
        rows: Rows = {("cells", name): narrowed(chunk.cells[name]) for name in needed}
        rows |= {("kept", name): chunk.texts[name] for name in kept} | order_rows(order, chunk)
        yield rows | ({"kind": kinds_of(chunk, table, bundle.domain)} if bundle.domain else {})
