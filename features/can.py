# cython: boundscheck=False
"""Measures each frame of one bus against the baseline, and adds the result to its ID's window and the bus's.

An ID's value is never a feature. Without a baseline the counters that need one stay at zero, so their ratios
are NaN, and rates alone are left to judge by.

Key: a[0] is the ID, with bit 31 set if it has 29 bits. The bus's key is all zeros.
"""

import cython
from cython.cimports.capture.machine import count_ones
from cython.cimports.capture.records import ERROR, EXTENDED, REMOTE, Frame, Frames
from cython.cimports.features.can import Sender
from cython.cimports.features.counters import (
    BUS,
    DUE,
    EARLY,
    FLAPS,
    FLIPS,
    FRAMES,
    ID,
    IDS,
    JUDGED,
    KNOWN,
    NEWCOMERS,
    ODD_BITS,
    ODD_LENGTHS,
    OUTRANKING,
    REPEATS,
    SURPLUS,
    TIMED,
    UNKNOWN,
    UNKNOWN_IDS,
)
from cython.cimports.features.extractor import Extractor
from cython.cimports.features.table import NONE, Entry, Key, Table
from cython.cimports.features.windows import LONGEST_STEPS, Counts, RowWriter, Windows
from cython.cimports.libc.stdint import INT64_MAX, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

from features.baseline import EXTENDED_BIT, BusBaseline, IdBaseline
from features.extractor import Sink
from features.schema import CAN

STEP_NS = cython.declare(int64_t, CAN.step_ns)
STRANGERS = 2048
FRAME_NEWS = cython.declare(uint32_t, 4)
SUSPECT_NEWS = cython.declare(uint32_t, 40)
LONGEST_GAP_PERIODS = cython.declare(cython.double, 3)
WIDE = cython.declare(uint64_t, EXTENDED_BIT)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(tag: uint64_t) -> Key:
    key = cython.declare(Key)
    memset(cython.address(key), 0, cython.sizeof(Key))
    key.a[0] = tag
    return key


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _rank(tag: uint64_t) -> uint64_t:
    """The order of arbitration: the lowest wins the bus."""
    return tag ^ WIDE if tag & WIDE else tag << 18


@cython.cfunc
@cython.exceptval(check=False)
def _compare_payloads(
    sender: cython.pointer[Sender], frame: cython.pointer[Frame], counts: cython.pointer[cython.float]
) -> cython.void:
    from_last: cython.int = 0
    from_previous: cython.int = 0
    i: cython.int
    for i in range((frame.length + 7) // 8):
        from_last += count_ones(frame.data[i] ^ sender.last[0][i])
        from_previous += count_ones(frame.data[i] ^ sender.last[1][i])
        sender.last[1][i] = sender.last[0][i]
        sender.last[0][i] = frame.data[i]
    if sender.history:
        counts[REPEATS] = from_last == 0
        counts[FLIPS] = from_last / (8.0 * max(frame.length, 1))
        counts[FLAPS] = sender.history == 2 and 2 * from_previous < from_last
    sender.history = min(sender.history + 1, 2)


@cython.cfunc
@cython.exceptval(check=False)
def _compare_with_baseline(
    sender: cython.pointer[Sender], frame: cython.pointer[Frame], counts: cython.pointer[cython.float]
) -> cython.void:
    gap_ns: cython.double = frame.time_ns - sender.last_ns
    if not sender.history or gap_ns < -STEP_NS:  # the first frame, or the clock was set back
        sender.credit = sender.burst
    else:
        gap_ns = max(gap_ns, 0)
        sender.credit = min(sender.credit + gap_ns * sender.frames_per_ns, sender.burst)
        if sender.period_ns:
            counts[TIMED] = 1
            counts[DUE] = min(gap_ns / sender.period_ns, LONGEST_GAP_PERIODS)
            counts[EARLY] = 2 * gap_ns < sender.period_ns
    if sender.credit >= 1:
        sender.credit -= 1
    else:
        counts[SURPLUS] = 1
    sender.last_ns = frame.time_ns
    counts[ODD_LENGTHS] = not sender.lengths[frame.length >> 6] >> (frame.length & 63) & 1
    odd: uint64_t = 0
    i: cython.int
    for i in range((frame.length + 7) // 8):
        odd |= (frame.data[i] ^ sender.usual[i]) & sender.steady[i]
    counts[ODD_BITS] = odd != 0


@cython.final
@cython.cclass
class CanExtractor(Extractor):  # type: ignore[misc]
    ids: Windows
    bus: Windows
    known: Table  # the baseline's IDs, which are never evicted
    strangers: Table
    top_rank: uint64_t

    def __init__(self, sink: Sink, baseline: BusBaseline | None = None) -> None:
        ids = baseline.ids if baseline else {}
        self.ids = Windows(ID, len(ids) + STRANGERS)
        self.bus = Windows(BUS, 1)
        self.known = Table(len(ids) + 1, cython.sizeof(Sender), INT64_MAX)
        self.strangers = Table(STRANGERS, cython.sizeof(Sender), LONGEST_STEPS)
        self.top_rank = min([_rank(tag) for tag in ids], default=0)
        for tag, learned in ids.items():
            self.recall(tag, learned)
        super().__init__(STEP_NS, [self.ids, self.bus], RowWriter(CAN.numerators, CAN.denominators, sink))

    def recall(self, tag: uint64_t, learned: IdBaseline) -> None:
        key: Key = _key(tag)
        sender: cython.pointer[Sender] = self.admit(self.known, cython.address(key))
        steady: bytes = learned.steady_bits.ljust(64, b"\0")
        usual: bytes = learned.steady_values.ljust(64, b"\0")
        memcpy(sender.steady, cython.cast(cython.p_char, steady), 64)
        memcpy(sender.usual, cython.cast(cython.p_char, usual), 64)
        length: cython.int
        for length in learned.lengths:
            sender.lengths[length >> 6 & 1] |= cython.cast(uint64_t, 1) << (length & 63)
        sender.period_ns = (learned.period_s or 0) * 1e9
        frames_per_s, sender.burst = learned.allowance()
        sender.frames_per_ns = frames_per_s / 1e9

    def feed(self, frames: Frames) -> None:
        i: cython.Py_ssize_t
        for i in range(len(frames)):
            frame: cython.pointer[Frame] = cython.address(frames[i])
            if not self.earliest_ns <= frame.time_ns < self.step_end_ns:
                self.seek(frame.time_ns)
            if not frame.traits & ERROR and frame.length <= 64:
                self.measure(frame)
        self.writer.flush()

    @cython.cfunc
    @cython.exceptval(check=False)
    def admit(self, table: Table, key: cython.pointer[Key]) -> cython.pointer[Sender]:
        entry: cython.pointer[Entry] = table.assign(table.vacancy(self.step), key, 0)
        memset(entry + 1, 0, cython.sizeof(Sender) - cython.sizeof(Entry))
        return cython.cast(cython.pointer[Sender], entry)

    @cython.cfunc
    @cython.exceptval(check=False)
    def measure(self, frame: cython.pointer[Frame]) -> cython.void:
        key: Key = _key(frame.can_id | (WIDE if frame.traits & EXTENDED else 0))
        counts = cython.declare(Counts)
        memset(counts, 0, cython.sizeof(counts))
        counts[FRAMES] = 1
        counts[JUDGED] = self.known.used > 0
        sender: cython.pointer[Sender]
        slot: cython.int = self.known.find(cython.address(key))
        if slot != NONE:
            sender = cython.cast(cython.pointer[Sender], self.known.at(slot))
            counts[KNOWN] = 1
            if not frame.traits & REMOTE:  # a request for the ID's frame, and not one of them
                _compare_with_baseline(sender, frame, counts)
        else:
            slot = self.strangers.find(cython.address(key))
            if slot == NONE:
                sender = self.admit(self.strangers, cython.address(key))
            else:
                sender = cython.cast(cython.pointer[Sender], self.strangers.at(slot))
            counts[UNKNOWN] = counts[JUDGED]
            counts[OUTRANKING] = _rank(key.a[0]) < self.top_rank
            counts[NEWCOMERS] = self.step - sender.entry.last_step > LONGEST_STEPS
        if not frame.traits & REMOTE:
            _compare_payloads(sender, frame, counts)
        self.credit(sender, frame, counts)

    @cython.cfunc
    @cython.exceptval(check=False)
    def credit(
        self, sender: cython.pointer[Sender], frame: cython.pointer[Frame], counts: cython.pointer[cython.float]
    ) -> cython.void:
        whole: Key = _key(0)
        bus: cython.int = self.bus.find_or_open(cython.address(whole), 0 if self.bus.table.used else NONE)
        slot: cython.int = self.ids.find_or_open(
            cython.address(sender.entry.key), sender.slot if sender.entry.worth else NONE
        )
        self.ids.add(slot, counts, 1)
        self.bus.add(bus, counts, 1)
        if sender.entry.last_step != self.step:
            self.bus.count_once(bus, IDS, sender.entry.last_step)
            if counts[UNKNOWN]:
                self.bus.count_once(bus, UNKNOWN_IDS, sender.entry.last_step)
        sender.slot = slot
        sender.entry.last_step = self.step
        sender.entry.worth += sender.entry.worth < 1 << 30
        suspect: cython.bint = counts[SURPLUS] + counts[NEWCOMERS] > 0
        if suspect or not counts[KNOWN] or frame.traits & REMOTE:
            self.ids.mark(slot, frame.time_ns, frame.time_ns, 1)
        if counts[NEWCOMERS] or counts[UNKNOWN]:
            self.bus.mark(bus, frame.time_ns, frame.time_ns, 1)
        if counts[NEWCOMERS]:
            self.bus.sample(bus, sender.entry.key.a)
        self.ids.schedule(slot, SUSPECT_NEWS if suspect else FRAME_NEWS, suspect)
        self.bus.schedule(bus, SUSPECT_NEWS if suspect else 1, suspect)
