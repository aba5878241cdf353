"""The columns that put a table's rows in sequence, and that say which kind of window a daemon's row is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from capture.batch import Domain
from capture.errors import InputError
from features.schema import SCHEMAS
from gatewayd.options import Reading
from gatewayd.tables import layouts
from gatewayd.tables.cells import Column, folded, key, translated
from gatewayd.tables.plan import Plan
from gatewayd.tables.sampling import Rows, fingerprints
from gatewayd.tables.table import Chunk, Table
from gatewayd.tables.times import seconds_of
from runtime.bundle import Order

DAEMON_ENTITY = ("file", "kind", "src", "dst", "protocol", "src_port", "dst_port", "bus", "can_id")


def find_order(tables: Sequence[Table], plan: Plan, reading: Reading) -> Order | None:
    def usual(candidates: Sequence[str]) -> list[str]:
        present = [one for one in candidates if all(key(one) in table.columns for table in tables)]
        return [tables[0].columns[key(one)] for one in present if key(one) not in map(key, reading.drop)]

    time = reading.time or usual(layouts.TIMES)[:1] or usual(("date", "time"))
    if reading.entity and not time:
        raise InputError(f"{tables[0].name}: sequences by --entity need a time; name its column with --time")
    entity = list(reading.entity or (usual(DAEMON_ENTITY) if plan.domain else usual(layouts.ENTITIES)[:1]))
    entity += [reading.group] if entity and reading.group else []  # two networks can use one address
    return Order(tuple(time), tuple(entity), plan.layout.cic_clock) if time else None


def order_keys(order: Order | None, table: Table) -> list[str]:
    return [table.find(name, "puts rows in sequence") for name in (*order.time, *order.entity)] if order else []


def order_rows(order: Order | None, chunk: Chunk) -> Rows:
    """Times stay text until all have been seen, since a later date may tell whether the day comes first."""
    if not order:
        return {}
    times, *more = (chunk.texts[key(name)] for name in order.time)
    for part in more:
        times = times + " " + part
    parts = [translated(chunk.texts[key(name)], folded) for name in order.entity]
    return {"time": times} | ({"entity": fingerprints(parts)} if parts else {})


def order_times(order: Order, texts: Column, source: str) -> NDArray[np.float64]:
    return seconds_of(texts, f"{source}, column `{order.time[0]}`", cic_clock=order.cic_clock)


def kinds_of(chunk: Chunk, table: Table, domain: Domain) -> Column:
    kinds = translated(chunk.texts["kind"], key)
    if len(unknown := np.flatnonzero(~np.isin(kinds, SCHEMAS[domain].kinds))):
        raise InputError(
            f"{table.where(chunk.places[unknown[0]])}: `{kinds[unknown[0]]}` is no kind of {domain} window"
        )
    return kinds
