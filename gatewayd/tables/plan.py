"""Decides what each column of a labelled table is for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from capture.batch import Domain
from capture.errors import InputError
from features.schema import SCHEMAS
from gatewayd.options import Reading
from gatewayd.tables import layouts
from gatewayd.tables.cells import key
from gatewayd.tables.labels import label_in_name
from gatewayd.tables.table import Table


@dataclass(frozen=True)
class Plan:
    """What one table's columns are for, by their keys."""

    layout: layouts.Layout
    domain: Domain | None
    label: str | None  # None if the file's name is the label
    features: dict[str, str]
    left_out: list[str]


def plans_for(tables: Sequence[Table], reading: Reading) -> list[Plan]:
    """They all have the same features."""
    plans = [_plan(table, reading) for table in tables]
    for table, other in zip(tables, plans, strict=True):
        check_same_meaning(plans[0].layout.name, other.layout.name, tables[0].name, table.name)
        for name in plans[0].features.values():
            table.find(name, f"{tables[0].name} has")
        for name in other.features.values():
            tables[0].find(name, f"{table.name} has")
    for option in ("drop", "keep", "time", "entity"):
        for name in getattr(reading, option):
            next((table for table in tables if key(name) in table.columns), tables[0]).find(name, f"--{option} names")
    return plans


def _plan(table: Table, reading: Reading) -> Plan:
    layout = layouts.recognise(table.columns)
    domain = next((domain for domain, one in layouts.DAEMON.items() if one is layout), None)
    label = _label(table, layout, reading)
    spoken_for = {label, *map(key, (*reading.drop, *reading.entity, *reading.time, reading.group or ""))}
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


def check_same_meaning(layout: str, other: str, name: str, other_name: str) -> None:
    """A shared name does not show that two tools measure the same thing."""
    if layout and other and layout != other:
        raise InputError(f"{other_name}: is {other}, and {name} is {layout}; their features do not mean the same")
