"""What the readers of CSV and Parquet have in common."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError
from gatewayd.tables.cells import Column, key

MAX_COLUMNS = 4096
CHUNK_CELLS = 1 << 19


class Chunk(NamedTuple):
    """Some rows of a table. Columns go by their keys."""

    cells: dict[str, Column]
    texts: dict[str, Column]  # as they were spelled
    places: NDArray[np.int64]  # each row's line or number
    done: float  # the share of the file read so far


class Table(ABC):
    name: str
    columns: dict[str, str]  # names, by their keys

    @abstractmethod
    def chunks(self, cells: Sequence[str], texts: Sequence[str]) -> Iterator[Chunk]: ...

    @abstractmethod
    def where(self, place: int) -> str: ...

    def find(self, name: str, purpose: str) -> str:
        """The key of a column that must be there."""
        if key(name) not in self.columns:
            nearest = difflib.get_close_matches(key(name)[:64], self.columns, 1, 0.7)
            hint = f"; did you mean `{self.columns[nearest[0]]}`?" if nearest else ""
            raise InputError(f"{self.name}: has no column `{name}`, which {purpose}{hint}")
        return key(name)
