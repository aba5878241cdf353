"""Columns that a caller of the API already holds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from capture.errors import InputError
from gatewayd.tables.cells import Column, keyed, parsed
from gatewayd.tables.table import Chunk, Table


class InMemory(Table):
    name = "the rows"

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = keyed(map(str, columns))
        self._arrays = dict(zip(self.columns, (np.atleast_1d(columns[name]) for name in columns), strict=True))
        shapes = {array.shape for array in self._arrays.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise InputError("the rows: every column must be a list, and all of one length")
        self._count = shape[0]

    def where(self, place: int) -> str:
        return f"row {place}"

    def chunks(self, cells: Sequence[str], texts: Sequence[str]) -> Iterator[Chunk]:
        if self._count:
            numbers = {name: self._arrays[name] for name in cells if self._arrays[name].dtype.kind in "biuf"}
            read = {name: numbers[name] if name in numbers else parsed(self._texts(name)) for name in cells}
            yield Chunk(read, {name: self._texts(name) for name in texts}, np.arange(self._count), 1)

    def _texts(self, name: str) -> Column:
        return np.array(list(map(str, self._arrays[name])), object)
