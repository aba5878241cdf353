"""Counts records over time, in one pass and in bounded memory, whatever their clock does.

Only bins with records exist, so a leap of months costs nothing. When there are too many, all become twice as wide.
Each also keeps its busiest instant, so a short flood shows however wide they get. Records that the clock puts at the
same time share a bin, even if it stepped back between them.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.int64]

MAX_BINS = 8192
FINEST_SHIFT = 10  # a bin is 2 ** shift nanoseconds wide
INSTANT_NS = 100_000_000
MAX_CUTS = 31
SHORTEST_CUT_NS = 60 * 10**9
CUT_SHARE = 8  # a silence is cut out if it is longer than this fraction of what is then left to draw


class Bins(NamedTuple):
    keys: Numbers  # times, shifted right
    counts: Numbers
    peaks: Numbers  # the most records in one instant

    def merged(self, shift: int = 0) -> "Bins":
        """In order, each key once, and 2 ** shift times as wide."""
        order = self.keys.argsort(kind="stable")
        keys = self.keys[order] >> shift
        starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
        counts, peaks = np.add.reduceat(self.counts[order], starts), np.maximum.reduceat(self.peaks[order], starts)
        return Bins(keys[starts], counts, peaks)


class Stretch(NamedTuple):
    """Traffic with no long silence, in columns of equal width."""

    start_ns: int
    counts: Numbers
    peaks: Numbers


class Timeline:
    def __init__(self) -> None:
        self.bins = Bins(*np.empty((3, 0), np.int64))
        self.first_ns, self.last_ns = 2**63, -(2**63)
        self._shift = FINEST_SHIFT
        self._instant, self._in_instant = 0, 0  # the last record's, and how many it has had

    def add(self, times_ns: Numbers) -> None:
        if not len(times_ns):
            return
        self.first_ns, self.last_ns = min(self.first_ns, int(times_ns.min())), max(self.last_ns, int(times_ns.max()))
        instants, places = times_ns // INSTANT_NS, np.arange(len(times_ns))
        begins = np.diff(instants, prepend=self._instant) != 0
        so_far = places + 1 - np.maximum.accumulate(np.where(begins, places, -self._in_instant))
        self._instant, self._in_instant = int(instants[-1]), int(so_far[-1])
        new = Bins(times_ns >> self._shift, np.ones_like(places), so_far).merged()
        self.bins = Bins(*map(np.concatenate, zip(self.bins, new, strict=True))).merged()
        while len(self.bins.keys) > MAX_BINS:
            self.bins, self._shift = self.bins.merged(1), self._shift + 1

    def stretches(self, columns: int) -> tuple[list[Stretch], int]:
        """Of about that many columns in all, at the most, and the nanoseconds of one column."""
        cuts = self._cuts()
        parts = [Bins(*part) for part in zip(*(np.split(values, cuts) for values in self.bins), strict=True)]
        length = sum(int(part.keys[-1] - part.keys[0]) + 1 for part in parts)
        width = -(-length // columns)  # whole bins, or steady traffic would be drawn as a comb
        stretches = []
        for part in parts:
            coarse = part._replace(keys=(part.keys - part.keys[0]) // width).merged()
            counts, peaks = np.zeros((2, coarse.keys[-1] + 1), np.int64)
            counts[coarse.keys], peaks[coarse.keys] = coarse.counts, coarse.peaks
            stretches.append(Stretch(int(part.keys[0]) << self._shift, counts, peaks))
        return stretches, width << self._shift

    def _cuts(self) -> list[int]:
        """The bins that follow a silence too long to draw."""
        gaps = np.diff(self.bins.keys) - 1
        longest = np.argsort(-gaps, kind="stable")[:MAX_CUTS]
        left = self.bins.keys[-1] - self.bins.keys[0] - gaps[longest].cumsum()
        worth_it = np.flatnonzero(
            (gaps[longest] > left // CUT_SHARE) & (gaps[longest] > SHORTEST_CUT_NS >> self._shift)
        )
        return sorted((longest[: worth_it[-1] + 1] + 1).tolist()) if len(worth_it) else []
