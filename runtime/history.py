"""Each entity's recent rows, as the sequences that a network reads. Training and serving both use this."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORGET_S = 300.0  # after a silence this long, an entity begins anew


class History:
    """With more than `capacity` entities, the one that has been silent longest is forgotten."""

    def __init__(self, length: int, capacity: float = np.inf) -> None:
        self._length = length
        self._capacity = capacity
        self._recent: OrderedDict[Hashable, tuple[float, bytes]] = OrderedDict()

    def extend(self, entities: Iterable[Hashable], times_s: Iterable[float], rows: NDArray[Any]) -> NDArray[Any]:
        """For each row, in order, the sequence that ends in it. A short one is padded with its first row."""
        sequences = []
        for entity, time_s, row in zip(entities, times_s, map(np.ndarray.tobytes, rows), strict=True):
            last_s, past = self._recent.pop(entity, (-np.inf, b""))
            sequences.append(past[len(row) :] + row if abs(time_s - last_s) <= FORGET_S else row * self._length)
            self._recent[entity] = time_s, sequences[-1]
            if len(self._recent) > self._capacity:
                self._recent.popitem(last=False)
        return np.frombuffer(b"".join(sequences), rows.dtype).reshape(len(rows), self._length, rows.shape[1])
