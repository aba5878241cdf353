"""Keeps a sample of a stream of rows that fits in memory: rare classes whole, and equal parts of the rest.

Every row has a priority, and each class keeps its lowest. The priority is a hash of the row, so duplicates meet
and the order of the input changes nothing. Where sequences matter it is a hash of the row's entity and stretch of
the input instead, so that runs of rows are kept or dropped together.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewayd.tables.cells import Column, category, is_word, translated
from gatewayd.tables.dataset import Dataset

STRETCH_ROWS = 1 << 14
EVERYTHING = np.iinfo(np.uint64).max
# What training holds at its peak, measured with each recipe.
LIBRARY_MB = 700
BYTES_PER_ROW, BYTES_PER_FEATURE, BYTES_PER_CLASS = 400, 32, 160

Rows = dict[Any, NDArray[Any]]  # features under their numbers, and the rest under their names in a Dataset


def fingerprints(columns: Sequence[Column], seed: int = 0) -> NDArray[np.uint64]:
    hashes = np.full(len(columns[0]), seed, np.uint64)
    for column in columns:
        hashes = (hashes ^ _bits(column)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _bits(column: Column) -> NDArray[np.uint64]:
    if column.dtype != object:
        return (column.view(np.uint32) if column.dtype == np.float32 else column).astype(np.uint64)
    words = is_word(column)
    bits = _bits(np.where(words, 0, column).astype(np.float32))
    bits[words] = translated(column[words], _text_bits, np.uint64)
    return bits


def _text_bits(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(category(text).encode(errors="surrogateescape"), digest_size=8).digest())


class Sampler:
    def __init__(self, features: int, memory_mb: int, seed: int, distinct: bool, runs: bool) -> None:
        self._features, self._bytes = features, (memory_mb - LIBRARY_MB) << 20
        self._seed, self._distinct, self._runs = seed, distinct, runs
        self._parts: list[Rows] = []
        self._held = 0
        self._seen = np.empty(0, np.int64)  # by class
        self._bars = np.empty(0, np.uint64)  # by class: no row with a higher priority is kept

    @property
    def seen(self) -> int:
        return int(self._seen.sum())

    @property
    def capacity(self) -> int:
        return self._bytes // (BYTES_PER_ROW + BYTES_PER_FEATURE * self._features + BYTES_PER_CLASS * len(self._bars))

    def add(self, rows: Rows) -> None:
        """`label` numbers the classes from 0, in any order."""
        labels = rows["label"]
        if not len(labels):
            return
        places = self.seen + np.arange(len(labels))
        identity = [rows[name] for name in (*range(self._features), "kind", "class") if name in rows]
        hashes = fingerprints(identity if self._distinct else [places], self._seed)
        priority = fingerprints([rows["entity"], places // STRETCH_ROWS], self._seed) if self._runs else hashes
        self._bars = np.append(self._bars, np.full(max(labels.max() + 1 - len(self._bars), 0), EVERYTHING, np.uint64))
        self._seen = np.pad(self._seen, (0, len(self._bars) - len(self._seen))) + np.bincount(
            labels, None, len(self._bars)
        )
        rows = rows | {"hash": hashes, "priority": priority, "copies": np.ones(len(labels), np.int64)}
        kept = priority <= self._bars[labels]
        if kept.any():
            self._parts.append({name: values[kept] for name, values in rows.items()})
            self._held += kept.sum()
        if self._held > 2 * self.capacity:
            self._shrink()

    def sample(self) -> Rows:
        """In the order of the input."""
        self._shrink()
        rows = self._parts[0]
        labels = rows["label"]
        if self._distinct and not self._runs:  # the share of the hashes that passed is that of the different rows
            weight = (EVERYTHING / self._bars.clip(min=1))[labels]
        else:
            weight = self._seen[labels] / np.bincount(labels, rows["copies"])[labels]
        return {name: rows[name] for name in rows.keys() - {"hash", "priority", "class"}} | {"weight": weight}

    def _shrink(self) -> None:
        parts = self._parts
        rows = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        _, firsts, which = np.unique(rows["hash"], return_index=True, return_inverse=True)
        rows["copies"][firsts] = np.bincount(which, rows["copies"])
        labels = rows["label"][firsts]
        quota = _quota(np.bincount(labels), self.capacity)
        kept = []
        for label in np.unique(labels):
            places = firsts[labels == label]
            if len(places) > quota:
                places = places[np.lexsort((places, rows["priority"][places]))[:quota]]
                self._bars[label] = rows["priority"][places[-1]]
            kept.append(places)
        chosen = np.sort(np.concatenate(kept))
        self._parts, self._held = [{name: rows.pop(name)[chosen] for name in list(rows)}], len(chosen)


def _quota(counts: NDArray[np.intp], capacity: int) -> int:
    """The most rows that a class may keep, when the smaller ones leave their room to the larger."""
    for place, count in enumerate(np.sort(counts)):
        if count > (share := capacity // (len(counts) - place)):
            return max(share, 1)
        capacity -= count
    return int(counts.max())


def without_duplicates(data: Dataset) -> Dataset:
    """For training rows that were read with theirs."""
    _, firsts, copies = np.unique(fingerprints([*data.columns, data.labels]), return_index=True, return_counts=True)
    kept = data.take(np.sort(firsts))
    return replace(kept, rows=kept.rows | {"copies": copies[np.argsort(firsts)]})
