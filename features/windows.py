# cython: boundscheck=False
"""Sliding windows of counters at three time scales, for one kind of entity, and the rows made from them.

Time passes in steps. Each scale is a ring of buckets, and its window is their sum:

    scale    buckets   steps in each   window, in steps
    short       2            1             2
    medium      4            5            16 to 20
    long        4          150           451 to 600

Common and rare counters have rings of their own, so a long flow's packets touch little memory. A bucket
is never emptied: a bit says whether it holds counts, so that time passes with no loop and no branch.

An entity gets a row only when it has news, so the cost of scoring follows the traffic and not the table:
at the end of this step if there is much of it, within 10 steps if it is notable, and within 120 otherwise.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.capture.machine import prefetch
from cython.cimports.features.counters import COMMON, COUNTERS, RARE
from cython.cimports.features.table import NONE, Key, Table
from cython.cimports.features.windows import (
    LONGEST_STEPS,
    NOTABLE,
    PAUSE_STEPS,
    ROUTINE,
    SAMPLES,
    SCALES,
    URGENT,
    URGENT_NEWS,
    Counts,
    Floats,
    Subject,
    Subjects,
    Sums,
    Tidings,
    Window,
)
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset
from numpy.typing import NDArray

WINDOW_STEPS = (2, 20, LONGEST_STEPS)
BUFFER_ROWS = 1024


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _ring_size(scale: cython.int) -> cython.int:
    return 2 if scale == 0 else 4


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _serial(scale: cython.int, step: uint64_t) -> int64_t:
    """Numbers a scale's buckets from the beginning of time."""
    return step if scale == 0 else step // 5 if scale == 1 else step // 150


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _position(scale: cython.int, serial: int64_t) -> int64_t:
    """Where a bucket lies, among those of all three rings."""
    return (0 if scale == 0 else 4 * scale - 2) + (serial & (_ring_size(scale) - 1))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _period(urgency: cython.int) -> int64_t:
    return 1 if urgency == URGENT else 10 if urgency == NOTABLE else 120


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _blend(bucket: Floats, keep: cython.float, counts: Floats, take: cython.float, width: cython.int) -> cython.void:
    sums = cython.declare(Counts)
    i: cython.int
    for i in range(width):  # through a local array, which cannot overlap, so that the loop is vectorized
        sums[i] = bucket[i] * keep + counts[i] * take
    memcpy(bucket, sums, width * cython.sizeof(cython.float))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _aged(held: uint32_t, scale: cython.int, last_step: int64_t, step: int64_t) -> uint32_t:
    """A ring's bits, as they are at a later step."""
    return held << min(_serial(scale, step) - _serial(scale, last_step), 4) & (1 << _ring_size(scale)) - 1


def _subject_layout() -> np.dtype[np.void]:
    subject = cython.declare(Subject[1])
    subjects: Subjects = subject
    return np.asarray(subjects).dtype


SUBJECT = _subject_layout()


@cython.cclass
class Gauges:
    """Knows what state an entity is in, as opposed to what it did over a window."""

    def read(self, kind: cython.int, key: cython.pointer[Key], gauges: Floats) -> cython.void:
        """Fills in the gauges that apply. The rest stay at zero."""


@cython.final
@cython.cclass
class RowWriter:
    """Collects rows and passes them to `sink(rows, subjects)`, which must copy what it keeps.

    Column i is sums[numerators[i]] / sums[denominators[i]], or the bare sum where the denominator is -1.
    A ratio with nothing below the line is NaN. The gauges follow the sums.
    """

    def __init__(
        self,
        numerators: Sequence[int],
        denominators: Sequence[int],
        sink: Callable[[NDArray[np.float32], NDArray[np.void]], Any],
        gauges: Gauges | None = None,
    ) -> None:
        self.gauges = gauges
        self.numerators = np.array(numerators, np.int32)
        self.denominators = np.array(denominators, np.int32)
        self.rows = self.row_array = np.empty((BUFFER_ROWS, len(numerators)), np.float32)
        self.subjects = self.subject_array = np.zeros(BUFFER_ROWS, SUBJECT)
        self.sink = sink
        self.count = 0

    def append(self, sums: cython.pointer[cython.float]) -> cython.pointer[Subject]:
        if self.count == self.rows.shape[0]:
            self.flush()
        row: cython.pointer[cython.float] = cython.address(self.rows[self.count, 0])
        i: cython.Py_ssize_t
        for i in range(self.rows.shape[1]):
            below: cython.float = sums[self.denominators[i]] if self.denominators[i] >= 0 else 1
            row[i] = sums[self.numerators[i]] / (below if below > 0 else NAN)
        self.count += 1
        return cython.address(self.subjects[self.count - 1])

    def flush(self) -> object:
        count, self.count = self.count, 0
        return self.sink(self.row_array[:count], self.subject_array[:count]) if count else None


@cython.final
@cython.cclass
class Windows:
    def __init__(self, kind: int, capacity: int) -> None:
        self.kind = kind
        self.patience_ns = 0  # an urgent row waits a step if all its news is more recent than this
        self.current = [0, 0, 0]  # each scale's bucket for this step
        self.queued = [0, 0, 0]  # by urgency
        self.table = Table(capacity, cython.sizeof(Window), LONGEST_STEPS)
        self.queues = np.empty((URGENT + 1, capacity), np.int32)  # of slots, by urgency
        self.samples = np.empty((capacity, SAMPLES, 2), np.uint64)

    def begin_step(self, step: int64_t) -> cython.void:
        self.step = step
        scale: cython.int
        for scale in range(SCALES):
            self.current[scale] = _position(scale, _serial(scale, step))

    def at(self, slot: cython.int) -> cython.pointer[Window]:
        return cython.cast(cython.pointer[Window], self.table.slots + slot * self.table.stride)

    def expect(self, slot: cython.int) -> cython.void:
        """Start fetching from memory what `add` will touch."""
        if slot == NONE:
            return
        window: cython.pointer[Window] = self.at(slot)
        prefetch(window)
        prefetch(cython.address(window.run))
        scale: cython.int
        for scale in range(SCALES):
            prefetch(window.common + self.current[scale] * COMMON)

    def open(self, slot: cython.int, key: cython.pointer[Key]) -> cython.void:
        window: cython.pointer[Window] = self.at(slot)
        head: cython.p_char = cython.cast(cython.p_char, self.table.assign(slot, key, self.step) + 1)
        memset(head, 0, cython.cast(cython.p_char, window.common) - head)
        window.marked_step = self.step - 2 * PAUSE_STEPS
        memset(window.notes, 0, cython.sizeof(window.notes))

    def find_or_open(self, key: cython.pointer[Key], hint: cython.int) -> cython.int:
        slot: cython.int = self.table.find_near(key, hint)
        if slot == NONE:
            slot = self.table.vacancy(self.step)
            self.open(slot, key)
        return slot

    def slid(self, slot: cython.int) -> cython.pointer[Window]:
        """The window, brought up to this step."""
        window: cython.pointer[Window] = self.at(slot)
        scale: cython.int
        for scale in range(SCALES):
            window.common_held[scale] = _aged(window.common_held[scale], scale, window.entry.last_step, self.step)
            window.rare_held[scale] = _aged(window.rare_held[scale], scale, window.entry.last_step, self.step)
        window.entry.last_step = self.step
        return window

    def add(self, slot: cython.int, counts: Floats, records: uint32_t) -> cython.void:
        window: cython.pointer[Window] = self.slid(slot)
        window.entry.worth += records if window.entry.worth < 1 << 30 else 0
        i: cython.int
        for i in range(SCALES):
            _blend(window.common + self.current[i] * COMMON, window.common_held[i] & 1, counts, 1, COMMON)
            window.common_held[i] |= 1
        rare_bits: uint32_t = 0
        for i in range(COMMON, COUNTERS):
            rare_bits |= cython.cast(cython.pointer[uint32_t], counts)[i]
        if rare_bits:
            for i in range(SCALES):
                _blend(window.rare + self.current[i] * RARE, window.rare_held[i] & 1, counts + COMMON, 1, RARE)
                window.rare_held[i] |= 1

    def count_once(self, slot: cython.int, counter: cython.int, previous_step: int64_t) -> cython.void:
        """Count a distinct thing, such as a peer, in a rare counter: move it here from the step that last did."""
        if slot == NONE:
            return
        window: cython.pointer[Window] = self.slid(slot)
        column: Floats = window.rare + counter - COMMON
        scale: cython.int
        for scale in range(SCALES):
            if window.rare_held[scale] & _aged(1, scale, previous_step, self.step):
                old: int64_t = _position(scale, _serial(scale, previous_step)) * RARE
                column[old] -= column[old] >= 1  # it is missing if the window is younger than the thing
            if not window.rare_held[scale] & 1:
                memset(window.rare + self.current[scale] * RARE, 0, RARE * cython.sizeof(cython.float))
                window.rare_held[scale] |= 1
            column[self.current[scale] * RARE] += 1

    def this_step(self, slot: cython.int, counter: cython.int) -> cython.float:
        """Of a rare counter."""
        window: cython.pointer[Window] = self.at(slot)
        held: cython.bint = window.entry.last_step == self.step and window.rare_held[0] & 1
        return window.rare[self.current[0] * RARE + counter - COMMON] if held else 0

    def mark(self, slot: cython.int, first_ns: int64_t, last_ns: int64_t, count: uint32_t) -> cython.void:
        """Note records that an incident would count as its own."""
        window: cython.pointer[Window] = self.at(slot)
        pause: uint32_t = self.step - window.marked_step
        if pause:
            window.burst.first_ns = first_ns
            window.burst.count = 0
            window.last_ns = last_ns
            if pause > PAUSE_STEPS:
                window.run = window.burst
            window.marked_step = self.step
        window.burst.first_ns = min(window.burst.first_ns, first_ns)
        window.run.first_ns = min(window.run.first_ns, first_ns)
        window.last_ns = max(window.last_ns, last_ns)
        window.burst.count += count
        window.run.count += count
        window.fresh += count

    def credit(self, slot: cython.int, counts: Floats, tidings: cython.pointer[Tidings]) -> cython.void:
        """The usual steps in one call, since calls between modules are not inlined."""
        if slot != NONE:
            self.add(slot, counts, tidings.records)
            if tidings.marked:
                self.mark(slot, tidings.first_ns, tidings.last_ns, tidings.marked)
                self.vote(slot, tidings.port, tidings.marked)
            self.schedule(slot, tidings.news, tidings.notable)

    def vote(self, slot: cython.int, port: uint16_t, count: uint32_t) -> cython.void:
        """Say where the records just marked went. This is Boyer and Moore's majority vote, with no branch."""
        window: cython.pointer[Window] = self.at(slot)
        lead: int64_t = count
        lead = window.port_lead + lead * (2 * (port == window.port) - 1)
        window.port ^= (window.port ^ port) * (lead < 0)
        window.port_lead = max(lead, -lead)

    def notice(self, key: cython.pointer[Key], time_ns: int64_t, port: uint16_t) -> cython.int:
        """For an entity that is judged by its gauges: one record calls for a row. Returns the slot."""
        slot: cython.int = self.find_or_open(key, NONE)
        self.slid(slot).entry.worth += 1
        self.mark(slot, time_ns, time_ns, 1)
        self.vote(slot, port, 1)
        self.schedule(slot, URGENT_NEWS // 4, True)
        return slot

    def sample(self, slot: cython.int, value: cython.pointer[uint64_t]) -> cython.void:
        """Keep the last few peers or IDs, for the next row to name."""
        window: cython.pointer[Window] = self.at(slot)
        memcpy(cython.address(self.samples[slot, window.samples % SAMPLES, 0]), value, 16)
        window.samples = window.samples + 1 if window.samples < 2 * SAMPLES - 1 else SAMPLES

    def schedule(self, slot: cython.int, news: uint32_t, notable: cython.bint) -> cython.void:
        window: cython.pointer[Window] = self.at(slot)
        window.news = min(window.news + news, cython.cast(uint32_t, URGENT_NEWS))
        urgency: cython.int = URGENT if window.news == URGENT_NEWS else NOTABLE if notable else ROUTINE
        if urgency >= window.due:
            window.due = urgency + 1
            if not window.entry.lists & 1 << urgency:
                window.entry.lists |= 1 << urgency
                self.queues[urgency, self.queued[urgency]] = slot
                self.queued[urgency] += 1

    def next_due(self) -> int64_t:
        """The next step after this one at whose end a row may be due."""
        due: int64_t = INT64_MAX
        urgency: cython.int
        for urgency in range(URGENT + 1):
            if self.queued[urgency]:
                due = min(due, ((self.step + 1) // _period(urgency) + 1) * _period(urgency) - 1)
        return due

    def write_due(self, writer: RowWriter, time_ns: int64_t) -> cython.int:
        urgency: cython.int
        i: cython.int
        for urgency in range(URGENT + 1):
            if (self.step + 1) % _period(urgency):
                continue
            waiting: cython.int = 0
            for i in range(self.queued[urgency]):
                slot: cython.int = self.queues[urgency, i]
                window: cython.pointer[Window] = self.at(slot)
                sudden: cython.bint = self.patience_ns and 0 <= time_ns - window.burst.first_ns < self.patience_ns
                if urgency == URGENT and sudden and window.burst.count == window.fresh:
                    self.queues[urgency, waiting] = slot
                    waiting += 1
                    continue
                window.entry.lists &= ~(1 << urgency)
                if window.due == urgency + 1:
                    self.write(slot, writer, time_ns)
            self.queued[urgency] = waiting
        return 0

    def write(self, slot: cython.int, writer: RowWriter, time_ns: int64_t) -> cython.int:
        window: cython.pointer[Window] = self.at(slot)
        sums = cython.declare(Sums)
        memset(sums, 0, cython.sizeof(sums))
        scale: cython.int
        age: cython.int
        for scale in range(SCALES):
            common: uint32_t = _aged(window.common_held[scale], scale, window.entry.last_step, self.step)
            rare: uint32_t = _aged(window.rare_held[scale], scale, window.entry.last_step, self.step)
            for age in range(_ring_size(scale)):
                bucket: int64_t = _position(scale, _serial(scale, self.step) - age)
                _blend(sums + scale * COUNTERS, 1, window.common + bucket * COMMON, common >> age & 1, COMMON)
                _blend(sums + scale * COUNTERS + COMMON, 1, window.rare + bucket * RARE, rare >> age & 1, RARE)
        if writer.gauges is not None:
            writer.gauges.read(self.kind, cython.address(window.entry.key), sums + SCALES * COUNTERS)
        subject: cython.pointer[Subject] = writer.append(sums)
        subject.step = self.step
        subject.time_ns = time_ns
        subject.kind = self.kind
        subject.key = window.entry.key
        subject.run = window.run
        subject.burst = window.burst
        subject.last_ns = window.last_ns
        subject.fresh = window.fresh
        subject.port = window.port if window.port_lead > window.fresh // 2 else 0
        subject.samples = min(window.samples, SAMPLES)
        memset(subject.sample, 0, cython.sizeof(subject.sample))
        memcpy(subject.sample, cython.address(self.samples[slot, 0, 0]), 16 * subject.samples)
        window.fresh = window.port_lead = window.news = window.due = window.samples = 0
        return 0
