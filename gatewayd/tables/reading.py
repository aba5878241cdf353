"""Reads labelled tables into a Dataset: decides what each column is for, then streams the rows through a sampler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from capture.batch import Domain
from capture.errors import InputError
from features.schema import SCHEMAS
from gatewayd.options import Reading
from gatewayd.progress import Progress
from gatewayd.tables import layouts
from gatewayd.tables.cells import Column, folded, is_word, key, narrowed, translated
from gatewayd.tables.dataset import UNLABELLED, Dataset
from gatewayd.tables.files import open_tables
from gatewayd.tables.labels import Labels, label_in_name
from gatewayd.tables.sampling import Rows, Sampler, fingerprints
from gatewayd.tables.table import Chunk, Table
from gatewayd.tables.times import seconds_of
from runtime.bundle import Order

DAEMON_ENTITY = ("file", "kind", "src", "dst", "protocol", "src_port", "dst_port", "bus", "can_id")
STRAY_WORDS = 0.05  # words in no more than this share of a column of many different numbers are mistakes
MANY_NUMBERS = 12


@dataclass(frozen=True)
class Plan:
    """What one table's columns are for, by their keys."""

    layout: layouts.Layout
    domain: Domain | None
    label: str | None  # None if the file's name is the label
    features: dict[str, str]
    left_out: list[str]


def read_tables(
    paths: Sequence[Path], reading: Reading, progress: Progress, seed: int = 0, timed: bool = False
) -> Dataset:
    """Times and entities are read only if `timed`, so that a job with no use for them cannot fail on them."""
    tables = open_tables(paths)
    source = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    plans = [_plan(table, reading) for table in tables]
    plan = plans[0]
    for table, other in zip(tables, plans, strict=True):
        check_same_meaning(plan.layout.name, other.layout.name, tables[0].name, table.name)
        for name in plan.features.values():
            table.find(name, f"{tables[0].name} has")
        for name in other.features.values():
            tables[0].find(name, f"{table.name} has")
    for option, names in (("drop", reading.drop), ("keep", reading.keep)):
        for name in names:
            next((table for table in tables if key(name) in table.columns), tables[0]).find(name, f"--{option} names")
    order = _order(tables, plan, reading) if timed else None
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
    del rows["table"], rows["place"]
    classes, benign, places = labels.classes(source)
    rows["label"] = places[rows["label"]]
    if order:
        rows["time"] = seconds_of(rows["time"], f"{source}, column `{order.time}`", order.day_first)
    notes: dict[str, Any] = {"files": [Path(table.name).name for table in tables], "rows_read": sampler.seen}
    notes |= {"rows_unlabelled": unlabelled, "left_out": plan.left_out, "sampled": bool(rows["weight"].max() > 1)}
    names = tuple(plan.features.values())
    return Dataset(source, names, columns, rows, classes, benign, plan.layout.name, plan.domain, order, notes)


def _plan(table: Table, reading: Reading) -> Plan:
    layout = layouts.recognise(table.columns)
    domain = next((domain for domain, one in layouts.DAEMON.items() if one is layout), None)
    label = _label(table, layout, reading)
    spoken_for = {label, *map(key, (*reading.drop, *reading.entity, reading.time or "", reading.group or ""))}
    supplied = {key(name): name for name in SCHEMAS[domain].index} if domain else table.columns
    usable = {one for one in supplied if one not in spoken_for and not (layout.is_label(one) or layout.is_leak(one))}
    usable |= set(map(key, reading.keep)) - {label}
    features = {column: supplied.get(column, name) for column, name in table.columns.items() if column in usable}
    if not features:
        raise InputError(f"{table.name}: has no feature columns, only {', '.join(table.columns.values())[:200]}")
    left_out = [name for column, name in table.columns.items() if column not in features and column != label]
    if not features.keys() <= supplied.keys():  # the daemon cannot supply what --keep added
        layout, domain = replace(layout, name=f"{layout.name} and other columns"), None
    return Plan(layout, domain, label, features, left_out)


def _label(table: Table, layout: layouts.Layout, reading: Reading) -> str | None:
    found = [column for column in layout.labels if column in table.columns][:1]
    found = found or [column for column in table.columns if layout.is_label(column)]
    if not found and label_in_name(table.name, layout) and key(reading.label or "label") == "label":
        return None
    if reading.label:
        return table.find(reading.label, "--label names")
    if len(found) != 1:
        cause = f"could be labelled by {' or '.join(f'`{table.columns[one]}`' for one in found)}" if found else ""
        raise InputError(f"{table.name}: {cause or 'has no label column'}; name the column with --label")
    return found[0]


def _order(tables: Sequence[Table], plan: Plan, reading: Reading) -> Order | None:
    def usual(candidates: Sequence[str]) -> list[str]:
        present = [one for one in candidates if all(key(one) in table.columns for table in tables)]
        return [tables[0].columns[key(one)] for one in present if key(one) not in map(key, reading.drop)]

    time = reading.time or next(iter(usual(layouts.TIMES)), None)
    if reading.entity and not time:
        raise InputError(f"{tables[0].name}: sequences by --entity need a time; name its column with --time")
    entity = reading.entity or (usual(DAEMON_ENTITY) if plan.domain else usual(layouts.ENTITIES)[:1])
    return Order(time, tuple(entity), plan.layout.day_first) if time else None


def order_keys(order: Order | None, table: Table) -> list[str]:
    return [table.find(name, "puts rows in sequence") for name in (order.time, *order.entity)] if order else []


def order_rows(order: Order | None, chunk: Chunk) -> Rows:
    """Times stay text until all have been seen, since a later date may tell whether the day comes first."""
    if not order:
        return {}
    parts = [translated(chunk.texts[key(name)], folded) for name in order.entity]
    return {"time": chunk.texts[key(order.time)]} | ({"entity": fingerprints(parts)} if parts else {})


def kinds_of(chunk: Chunk, table: Table, domain: Domain) -> Column:
    kinds = translated(chunk.texts["kind"], key)
    if len(unknown := np.flatnonzero(~np.isin(kinds, SCHEMAS[domain].kinds))):
        raise InputError(
            f"{table.where(chunk.places[unknown[0]])}: `{kinds[unknown[0]]}` is no kind of {domain} window"
        )
    return kinds


def check_same_meaning(layout: str, other: str, name: str, other_name: str) -> None:
    """A shared name does not show that two tools measure the same thing."""
    if layout and other and layout != other:
        raise InputError(f"{other_name}: is {other}, and {name} is {layout}; their features do not mean the same")


def not_a_number(where: str, name: str, cell: str) -> InputError:
    return InputError(f"{where}: `{cell[:40]}` in column `{name}` is not a number")


def _stray_words(column: Column) -> Column:
    words = is_word(column)
    numbers = column[~words].astype(np.float32) if words.any() else np.empty(0)
    numbers = numbers[~np.isnan(numbers)]
    stray = words.sum() <= max(STRAY_WORDS * len(numbers), 1) and len(np.unique(numbers)) >= MANY_NUMBERS
    return np.flatnonzero(words & stray)


def _repeated(text: str | None, count: int) -> Column:
    return np.full(count, text, object)
