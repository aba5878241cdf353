"""`gatewayd features`: the rows that the models see, with the time and entity of each."""

import csv
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError
from capture.recording import Recording
from features import counters
from features.baseline import load_baseline
from features.schema import SCHEMAS, Schema
from features.stream import RowStream
from features.subjects import flow_fields, parties
from gatewayd.commands.files import read_with_progress
from gatewayd.incidents import seconds
from gatewayd.log import printable
from gatewayd.tables.cells import inert
from gatewayd.writing import replacing

LABELS = {  # the columns before the features, with their Parquet types
    "ip": {"file": "string", "time": "float64", "kind": "string", "src": "string", "dst": "string"}
    | {"protocol": "string", "src_port": "int32", "dst_port": "int32"},
    "can": {"file": "string", "time": "float64", "kind": "string", "bus": "string", "can_id": "string"},
}
PARQUET_GROUP_ROWS = 1 << 15

Write = Callable[[list[tuple[Any, ...]], NDArray[np.float32]], None]


def main(arguments: Namespace) -> bool:
    baseline = load_baseline(arguments.baseline) if arguments.baseline else None
    writer = _parquet_writer if arguments.output.suffix.lower() == ".parquet" else _csv_writer
    schema = None
    with replacing(arguments.output, [*arguments.files, arguments.baseline]) as draft, ExitStack() as stack:
        for path in arguments.files:
            with Recording(path) as recording:
                if schema is None:
                    schema = SCHEMAS[recording.domain]
                    write = stack.enter_context(writer(draft, schema))
                elif schema.domain != recording.domain:
                    raise InputError(f"{path}: IP and CAN have different features; export them separately")
                sink = partial(_export, write, schema, printable(str(path)))
                stream = RowStream(
                    schema.domain, sink, baseline and baseline.fitted_to(recording.first_buses), timed=recording.timed
                )
                for batch in read_with_progress(recording):
                    stream.feed(batch)
                stream.finish()
                if not recording.complete:
                    raise InputError(f"{path}: could not be read in full, so nothing was written")
    return True


def _export(
    write: Write, schema: Schema, file: str, bus: str, rows: NDArray[np.float32], subjects: NDArray[np.void]
) -> None:
    subjects = subjects.copy()
    subjects["samples"] = 0  # name the entity alone
    labels = []
    for subject in subjects:
        kind = subject["kind"]
        src, dst, can_id = (names[0] if names else None for names in parties(schema.domain, subject)[:3])
        if schema.domain == "can":
            entity: tuple[Any, ...] = (bus, can_id)
        else:
            entity = (src, dst, *(flow_fields(int(subject["key"]["tag"])) if kind == counters.FLOW else [None] * 3))
        labels.append((file, seconds(int(subject["time_ns"])), schema.kinds[kind], *entity))
    write(labels, rows)


@contextmanager
def _csv_writer(path: Path, schema: Schema) -> Iterator[Write]:
    numbers = ",".join(["%.9g"] * len(schema.columns))  # nine digits give back the same float32

    def write(labels: list[tuple[Any, ...]], rows: NDArray[np.float32]) -> None:
        for label, row in zip(labels, rows.tolist(), strict=True):
            table.writerow([*map(inert, label), *(numbers % tuple(row)).replace("nan", "").split(",")])

    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow([*LABELS[schema.domain], *schema.index])
        yield write


@contextmanager
def _parquet_writer(path: Path, schema: Schema) -> Iterator[Write]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError("Parquet needs pyarrow: install gatewayd's `parquet` extra, or write a .csv") from error
    layout = pyarrow.schema([*LABELS[schema.domain].items(), *((name, "float32") for name in schema.index)])
    group: list[Any] = []

    def flush() -> None:
        file.write_table(pyarrow.Table.from_batches(group, layout))
        group.clear()

    def write(labels: list[tuple[Any, ...]], rows: NDArray[np.float32]) -> None:
        group.append(pyarrow.record_batch([*zip(*labels, strict=True), *rows.T.copy()], schema=layout))
        if sum(map(len, group)) >= PARQUET_GROUP_ROWS:
            flush()

    with pyarrow.parquet.ParquetWriter(path, layout) as file:
        yield write
        flush()
