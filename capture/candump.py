# cython: boundscheck=True
"""Finds the frames in candump logs. `decode` keeps the contract that pcap.py describes.

    (1700000000.123456) can0 123#DEADBEEF        -l and -L; also 123#R, 123##1DEADBEEF (FD), 123#11..88_E
     (000.001234)  can0  18FEDF00   [2]  8A A0   -ta, -tz and -tA; also with -x, -a and "remote request"

Anything after the data is ignored. So are empty lines, comments, and a title above the first frame.
"""

import calendar
import string

import cython
import numpy as np
from cython.cimports.capture.records import BATCH_RECORDS, ERROR, EXTENDED, FD, REMOTE, Bytes, Frame, Frames
from cython.cimports.libc.stdint import int64_t, uint8_t
from cython.cimports.libc.string import memchr, memcmp, memset
from numpy.typing import NDArray

from capture.records import FRAME

MAX_BUSES = 16
MAX_LINE_BYTES = 1 << 16
END = cython.declare(cython.int, 10)  # what `peek` gives past the end of the line
ERROR_ID_FLAG = cython.declare(int64_t, 0x20000000)
DIGITS = cython.declare(uint8_t[256], [int(chr(c), 16) if chr(c) in string.hexdigits else 99 for c in range(256)])


@cython.final
@cython.cclass
class CandumpDecoder:
    records = cython.declare(int64_t, visibility="readonly")
    skipped = cython.declare(int64_t, visibility="readonly")
    lines = cython.declare(int64_t, visibility="readonly")
    first_bad_line = cython.declare(int64_t, visibility="readonly")
    damage = cython.declare(str, visibility="readonly")
    bus_names = cython.declare(list, visibility="readonly")  # as bytes

    batch: NDArray[np.void]
    slots: Frames
    count: cython.Py_ssize_t
    data: Bytes
    at: cython.Py_ssize_t
    end: cython.Py_ssize_t
    digits: cython.int  # how many the last `number` read

    def __init__(self) -> None:
        self.damage = ""
        self.bus_names = []
        self.batch = np.zeros(BATCH_RECORDS, FRAME)
        self.slots = self.batch

    def take(self) -> NDArray[np.void]:
        """The frames parsed since the last call. The next frames overwrite them."""
        count, self.count = self.count, 0
        return self.batch[:count]

    def decode(self, data: Bytes) -> int:
        self.data = data
        start: cython.Py_ssize_t = 0
        line_feed: cython.Py_ssize_t = -1
        while start < len(data) and self.count < BATCH_RECORDS:
            if line_feed < start:
                line_feed = self.find(END, start, len(data))
            self.at = start
            self.end = self.find(ord("\r"), start, line_feed)  # alone, as a serial console logs it, it ends a line
            if self.end == line_feed - 1:
                self.end = line_feed
            if self.end == len(data):
                if len(data) - start > MAX_LINE_BYTES:
                    self.damage = f"line {self.lines + 1:,} is over {MAX_LINE_BYTES:,} bytes long"
                break
            self.lines += 1
            self.read_line()
            if self.damage:
                break
            start = self.end + 1
        return start

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def find(self, char: cython.int, start: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Its first place from `start` on, or else `stop`."""
        text: cython.p_char = cython.cast(cython.p_char, cython.address(self.data[start]))
        found: cython.p_char = cython.cast(cython.p_char, memchr(text, char, stop - start))
        return stop if found == cython.NULL else start + cython.cast(cython.Py_ssize_t, found - text)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_line(self) -> cython.int:
        while self.peek() > 0x7F:  # a byte-order mark
            self.at += 1
        self.skip_spaces()
        if self.peek() in (END, ord("#")) or (self.peek() != ord("(") and not self.records):
            return 0
        frame: cython.pointer[Frame] = cython.address(self.slots[self.count])
        memset(frame, 0, cython.sizeof(Frame))
        self.records += 1
        if self.read_frame(frame):
            self.count += 1
        else:
            self.skipped += 1
            self.first_bad_line = self.first_bad_line or self.lines
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_frame(self, frame: cython.pointer[Frame]) -> cython.bint:
        if not self.read_time(frame):
            return False
        self.skip_spaces()
        name_start: cython.Py_ssize_t = self.at
        self.skip_word()
        name_end: cython.Py_ssize_t = self.at
        if not self.read_id(frame):
            return False
        if not (self.read_packed(frame) if self.accept(ord("#")) else self.read_spaced(frame)):
            return False
        frame.bus = self.find_bus(name_start, name_end - name_start)
        return not self.damage

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def peek(self) -> cython.int:
        return cython.cast(cython.int, self.data[self.at]) if self.at < self.end else END

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def accept(self, char: cython.int) -> cython.bint:
        found: cython.bint = self.peek() == char
        self.at += found
        return found

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def at_space(self) -> cython.bint:
        return self.peek() <= ord(" ")

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def skip_spaces(self) -> cython.int:
        while self.at < self.end and self.at_space():
            self.at += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def skip_word(self) -> cython.int:
        while not self.at_space():
            self.at += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def number(self, base: cython.int, most_digits: cython.int) -> int64_t:
        value: int64_t = 0
        at: cython.Py_ssize_t = self.at
        stop: cython.Py_ssize_t = min(at + most_digits, self.end)
        while at < stop and DIGITS[self.data[at]] < base:
            value = value * base + DIGITS[self.data[at]]
            at += 1
        self.digits = at - self.at
        self.at = at
        return value

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_time(self, frame: cython.pointer[Frame]) -> cython.bint:
        if not self.accept(ord("(")):
            return False
        seconds: int64_t = self.number(10, 12)
        if self.digits and self.peek() == ord("-"):
            seconds = self.read_date(seconds)
        if not self.digits or not 0 <= seconds < 1 << 32:
            return False
        frame.time_ns = seconds * 1_000_000_000
        if self.accept(ord(".")) or self.accept(ord(",")):
            fraction: int64_t = self.number(10, 9)
            _: cython.int
            for _ in range(9 - self.digits):
                fraction *= 10
            frame.time_ns += fraction
        return self.accept(ord(")"))

    @cython.cfunc
    def read_date(self, year: int64_t) -> int64_t:
        """The rest of "2024-03-01 12:00:00", taken as UTC, or -1."""
        parts = [year]
        for _ in range(5):
            self.at += 1
            parts.append(self.number(10, 2))
        return calendar.timegm(tuple(parts)) if 1970 <= year < 2106 and 1 <= parts[1] <= 12 else -1

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def find_bus(self, start: cython.Py_ssize_t, size: cython.Py_ssize_t) -> cython.int:
        text: cython.p_char = cython.cast(cython.p_char, cython.address(self.data[start]))
        bus: cython.int = 0
        name: bytes
        for name in self.bus_names:
            if len(name) == size and memcmp(cython.cast(cython.p_char, name), text, size) == 0:
                return bus
            bus += 1
        if bus == MAX_BUSES:
            self.damage = f"line {self.lines:,} names a bus past the limit of {MAX_BUSES}"
        else:
            self.bus_names.append(text[:size])
        return bus

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_id(self, frame: cython.pointer[Frame]) -> cython.bint:
        self.skip_spaces()
        _: cython.int
        if self.peek() in (ord("R"), ord("T")):  # -x adds three columns, as in "RX B -"
            for _ in range(3):
                self.skip_word()
                self.skip_spaces()
        can_id: int64_t = self.number(16, 8)
        if can_id & ERROR_ID_FLAG:
            frame.traits = ERROR
        elif self.digits > 4 or can_id > 0x7FF:
            frame.traits = EXTENDED
        frame.can_id = can_id & (ERROR_ID_FLAG - 1)
        return self.digits > 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_packed(self, frame: cython.pointer[Frame]) -> cython.bint:
        if self.accept(ord("R")) or self.accept(ord("r")):
            frame.traits |= REMOTE
            frame.length = self.number(10, 1)
            return bool(frame.length <= 8)
        if self.accept(ord("#")):
            frame.traits |= FD
            self.number(16, 1)  # bit-rate switch and error state
        while frame.length < (64 if frame.traits & FD else 8) and not self.at_space():
            if not self.read_byte(frame):
                return False
            self.accept(ord("."))
        return self.at_space() or self.peek() == ord("_")

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read_spaced(self, frame: cython.pointer[Frame]) -> cython.bint:
        self.skip_spaces()
        if not self.accept(ord("[")):
            return False
        length: int64_t = self.number(10, 2)
        if self.digits == 2:
            frame.traits |= FD
        if not self.digits or length > (64 if self.digits == 2 else 8) or not self.accept(ord("]")):
            return False
        self.skip_spaces()
        if self.peek() | 0x20 == ord("r"):
            frame.traits |= REMOTE
            frame.length = length
        while frame.length < length:
            if not self.read_byte(frame) or not self.at_space():
                return False
            self.skip_spaces()
        return True

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def read_byte(self, frame: cython.pointer[Frame]) -> cython.bint:
        cython.cast(cython.p_char, frame.data)[frame.length] = self.number(16, 2)
        frame.length += 1
        return self.digits == 2
