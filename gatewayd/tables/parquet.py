"""Parquet, through pyarrow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from capture.errors import InputError
from gatewayd.tables.cells import Column, keyed, parsed
from gatewayd.tables.table import CHUNK_CELLS, MAX_COLUMNS, Chunk, Table

try:
    import pyarrow
    import pyarrow.parquet
except ImportError as error:
    raise InputError("Parquet needs pyarrow: install gatewayd's `parquet` extra, or use CSV") from error


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._opened() as file:
            names = file.schema_arrow.names
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{path}: over the limit of {MAX_COLUMNS:,} columns")
        self.columns = keyed(names)

    def where(self, place: int) -> str:
        return f"{self.name}: row {place}"

    def chunks(self, cells: Sequence[str], texts: Sequence[str]) -> Iterator[Chunk]:
        with self._opened() as file:
            done = 0
            for group in range(file.num_row_groups):  # asked for all at once, pyarrow keeps what it has read
                for batch in file.iter_batches(CHUNK_CELLS // len(self.columns), [group], use_threads=False):
                    read = dict(zip(self.columns, batch.columns, strict=True))
                    places = done + 1 + np.arange(len(batch))
                    done += len(batch)
                    yield Chunk(
                        {name: _cells(read[name]) for name in cells},
                        {name: _texts(read[name]) for name in texts},
                        places,
                        done / file.metadata.num_rows,
                    )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with pyarrow.parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 16) as file:
                yield file
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"{self.name}: cannot be read as Parquet: {error}") from error


def _cells(array: Any) -> Column:
    if pyarrow.types.is_integer(array.type) or pyarrow.types.is_floating(array.type):
        return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
    return parsed(_texts(array))


def _texts(array: Any) -> Column:
    if pyarrow.types.is_boolean(array.type) or pyarrow.types.is_floating(array.type):  # spelled as pandas spells them
        return np.array(["" if value is None else str(value) for value in array.to_pylist()], object)
    return np.asarray(array.cast(pyarrow.large_string()).fill_null("").to_numpy(zero_copy_only=False))
