"""Reads labelled tables into a Dataset, by streaming their rows through a sampler."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from capture.errors import InputError
from gatewayd.log import log
from gatewayd.options import Reading
from gatewayd.progress import Progress
from gatewayd.tables.cells import Column, folded, is_word, narrowed, translated
from gatewayd.tables.dataset import UNLABELLED, Dataset
from gatewayd.tables.files import open_tables
from gatewayd.tables.labels import Labels, label_in_name
from gatewayd.tables.ordering import find_order, kinds_of, order_keys, order_rows, order_times
from gatewayd.tables.plan import plans_for
from gatewayd.tables.sampling import Rows, Sampler, fingerprints

MANY_NUMBERS = 12  # a column with this many different ones holds numbers, if it has few words
FEW_WORDS = 2
TELLING_ROWS = 200  # with fewer, a column may fit the labels by chance


def read_tables(
    paths: Sequence[Path], reading: Reading, progress: Progress, seed: int = 0, timed: bool = False
) -> Dataset:
    """Times and entities are read only if `timed`, so that a job with no use for them cannot fail on them."""
    tables = open_tables(paths)
    source = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    plans = plans_for(tables, reading)
    plan = plans[0]
    order = find_order(tables, plan, reading) if timed else None
    labels = Labels(plan.layout, reading.classes, reading.benign)
    distinct = not (reading.keep_duplicates or plan.domain)  # windows that repeat are real observations
    sampler = Sampler(len(plan.features), reading.memory_mb, seed, distinct, bool(order and order.entity))
    unlabelled = 0
    for number, (table, own) in enumerate(zip(tables, plans, strict=True)):
        part = progress.part(number, len(tables))
        group = table.find(reading.group, "--group names") if reading.group else None
        texts = [own.label, group, "kind" if plan.domain else None, *order_keys(order, table)]
        for chunk in table.chunks(list(plan.features), list(dict.fromkeys(filter(None, texts)))):
            part(f"Reading {Path(table.name).name}", chunk.done)
            count = len(chunk.places)
            spelled = chunk.texts[own.label] if own.label else _repeated(label_in_name(table.name, own.layout), count)
            rows: Rows = {place: narrowed(chunk.cells[name]) for place, name in enumerate(plan.features)}
            rows |= order_rows(order, chunk) | ({"kind": kinds_of(chunk, table, plan.domain)} if plan.domain else {})
            rows |= {
                "label": labels.number(spelled, table.name),
                "place": chunk.places,
                "table": np.full(count, number),
            }
            rows["group"] = translated(chunk.texts[group], folded) if group else _repeated(table.name, count)
            if not (labelled := rows["label"] != UNLABELLED).all():
                unlabelled += int((~labelled).sum())
                rows = {name: values[labelled] for name, values in rows.items()}
            sampler.add(rows | {"class": labels.fingerprints()[rows["label"]]})
    if not sampler.seen:
        raise InputError(f"{source}: has no labelled rows")
    rows = sampler.sample()
    columns = tuple(rows.pop(place) for place in range(len(plan.features)))
    for name, column in zip(plan.features.values(), columns, strict=True):
        if len(strays := _stray_words(column)):
            where = tables[rows["table"][strays[0]]].where(rows["place"][strays[0]])
            raise not_a_number(where, name, column[strays[0]])
        if _gives_away(column, rows["label"]):
            log.warning("column `%s` alone gives every label; if it is one too, leave it out with --drop", name)
    del rows["table"], rows["place"]
    classes, benign, places = labels.classes(source)
    rows["label"] = places[rows["label"]]
    if order:
        rows["time"] = order_times(order, rows["time"], source)
    notes: dict[str, Any] = {"files": [Path(table.name).name for table in tables], "rows_read": sampler.seen}
    notes |= {"rows_unlabelled": unlabelled, "left_out": plan.left_out, "sampled": bool(rows["weight"].max() > 1)}
    notes["labels"] = {"label": reading.label, "classes": reading.classes, "benign": reading.benign}
    names = tuple(plan.features.values())
    return Dataset(source, names, columns, rows, classes, benign, plan.layout.name, plan.domain, order, notes)


def not_a_number(where: str, name: str, cell: str) -> InputError:
    return InputError(f"{where}: `{cell[:40]}` in column `{name}` is not a number; leave a missing value empty")


def _stray_words(column: Column) -> Column:
    words = is_word(column)
    numbers = column[~words].astype(np.float32) if words.any() else np.empty(0)
    numbers = numbers[~np.isnan(numbers)]
    few = words.sum() < len(numbers) or len(set(column[words])) <= FEW_WORDS
    return np.flatnonzero(words & (few and len(np.unique(numbers)) >= MANY_NUMBERS))


def _gives_away(column: Column, labels: Column) -> bool:
    classes = len(np.unique(labels))
    if classes < 2 or len(labels) < TELLING_ROWS:
        return False
    values = len(np.unique(fingerprints([column])))
    return values <= len(labels) / 20 and len(np.unique(fingerprints([column, labels]))) == values


def _repeated(text: str | None, count: int) -> Column:
    return np.full(count, text, object)
