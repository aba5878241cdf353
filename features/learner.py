"""Learns one bus's baseline from clean frames, in memory that does not grow with the length of the drive."""

import numpy as np
from numpy.typing import NDArray

from capture.batch import Records
from capture.errors import InputError
from capture.records import ERROR, EXTENDED, REMOTE
from features.baseline import EXTENDED_BIT, MAX_IDS, BusBaseline, IdBaseline

GAP_EDGES_S = 2.0 ** np.arange(-16, 5, 1 / 8)  # 15 us to 29 s, in eighths of an octave
SILENCE_S = 1.0  # a longer gap in all traffic is not time spent learning
PERIODIC_GAPS = 5  # an ID is periodic if it has this many gaps
PERIODIC_SHARE = 0.8  # and this share of them lie within half a median of the median


class BusLearner:
    """Every array has one row for each tag in `_tags`, which is sorted."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._last_ns: int | None = None
        self._tags = np.empty(0, np.int64)
        self._ids = np.empty(
            0,
            [
                ("frames", np.int64),
                ("last_ns", np.int64),  # -1 before its first frame in this recording
                ("in_second", np.int64),  # frames in the whole second that holds last_ns
                ("peak", np.int64),
                ("lengths", np.bool_, 65),
                ("ones", np.uint64, 8),  # payload bits seen set
                ("zeros", np.uint64, 8),
                ("gaps", np.int64, len(GAP_EDGES_S) + 1),  # a histogram
                ("gap_sums_ns", np.int64, len(GAP_EDGES_S) + 1),
            ],
        )

    def next_recording(self) -> None:
        self._last_ns = None
        self._ids["last_ns"] = -1

    def feed(self, frames: Records) -> None:
        wanted = np.flatnonzero(frames["traits"] & (ERROR | REMOTE) == 0)
        if not len(wanted):
            return
        times_ns = frames["time_ns"][wanted]
        gaps_s = np.diff(times_ns, prepend=times_ns[0] if self._last_ns is None else self._last_ns) / 1e9
        self._seconds += gaps_s[np.abs(gaps_s) < SILENCE_S].sum()
        self._last_ns = int(times_ns[-1])
        wide = frames["traits"][wanted] & EXTENDED != 0
        rows = self._rows(frames["can_id"][wanted] + wide * EXTENDED_BIT)
        order = np.argsort(rows, kind="stable")
        rows, wanted = rows[order], wanted[order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        self._learn_timing(rows, starts, frames["time_ns"][wanted])
        self._ids["lengths"][rows, frames["length"][wanted]] = True
        data = frames["data"][wanted]
        self._ids["ones"][rows[starts]] |= np.bitwise_or.reduceat(data, starts)
        self._ids["zeros"][rows[starts]] |= ~np.bitwise_and.reduceat(data, starts)

    def baseline(self) -> BusBaseline:
        ids = {}
        for tag, seen in zip(self._tags.tolist(), self._ids, strict=True):
            lengths = tuple(np.flatnonzero(seen["lengths"]).tolist())
            steady = seen["ones"] ^ seen["zeros"]
            ids[tag] = IdBaseline(
                int(seen["frames"]),
                _period_s(seen["gaps"], seen["gap_sums_ns"], seen["peak"]),
                int(seen["peak"]),
                lengths,
                steady.tobytes()[: max(lengths)],
                (steady & seen["ones"]).tobytes()[: max(lengths)],
            )
        return BusBaseline(round(max(float(self._seconds), 0.0), 3), ids)

    def _rows(self, tags: NDArray[np.int64]) -> NDArray[np.intp]:
        new = np.setdiff1d(tags, self._tags)
        if len(self._tags) + len(new) > MAX_IDS:
            raise InputError(f"over {MAX_IDS:,} IDs on one bus, which looks like fuzzing; learn from a clean drive")
        if len(new):
            blank = np.zeros(len(new), self._ids.dtype)
            blank["last_ns"] = -1
            places = np.searchsorted(self._tags, new)
            self._tags, self._ids = np.insert(self._tags, places, new), np.insert(self._ids, places, blank)
        return np.searchsorted(self._tags, tags)

    def _learn_timing(self, rows: NDArray[np.intp], starts: NDArray[np.intp], times_ns: NDArray[np.int64]) -> None:
        """The frames are grouped by row, and each group begins at one of `starts`."""
        ids = self._ids
        ends = np.append(starts[1:], len(rows)) - 1
        before_ns = np.roll(times_ns, 1)
        before_ns[starts] = ids["last_ns"][rows[starts]]
        timed = (before_ns >= 0) & (times_ns >= before_ns)
        gaps_ns = (times_ns - before_ns)[timed]
        cells = rows[timed], np.searchsorted(GAP_EDGES_S, gaps_ns / 1e9)
        np.add.at(ids["gaps"], cells, 1)
        np.add.at(ids["gap_sums_ns"], cells, gaps_ns)

        same_second = times_ns // 10**9 == before_ns // 10**9
        carried = np.zeros(len(rows), np.int64)
        carried[starts] = ids["in_second"][rows[starts]] * same_second[starts]
        same_second[starts] = False
        position = np.arange(len(rows))
        first = np.maximum.accumulate(np.where(same_second, 0, position))
        in_second = position - first + 1 + carried[first]
        ids["peak"][rows[starts]] = np.maximum(ids["peak"][rows[starts]], np.maximum.reduceat(in_second, starts))
        ids["in_second"][rows[starts]] = in_second[ends]
        ids["last_ns"][rows[starts]] = times_ns[ends]
        ids["frames"][rows[starts]] += ends - starts + 1


def _period_s(gaps: NDArray[np.int64], sums_ns: NDArray[np.int64], peak_per_s: int) -> float | None:
    """An ID that has a faster mode, as when a clutch slips or a lamp blinks, gets the period of that."""
    if gaps.sum() < PERIODIC_GAPS:
        return None
    means_s = sums_ns / np.maximum(gaps, 1) / 1e9
    typical_s = means_s[np.searchsorted(np.cumsum(gaps), gaps.sum() / 2)]
    regular = np.abs(means_s - typical_s) <= typical_s / 2
    if typical_s < GAP_EDGES_S[0] or gaps[regular].sum() < PERIODIC_SHARE * gaps.sum():
        return None
    # Short gaps that never filled a second are an adapter's bunches, and no mode.
    faster = (means_s < typical_s / 2) & (means_s * (peak_per_s - 1) >= PERIODIC_SHARE)
    if gaps[faster].sum() >= PERIODIC_GAPS:
        regular = faster
    return round(float(sums_ns[regular].sum() / gaps[regular].sum() / 1e9), 7)
