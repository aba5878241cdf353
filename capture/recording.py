"""Reads a recording, whatever its format and compression, as batches of records."""

import io
import itertools
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Self

import numpy as np

from capture.batch import Batch, Records
from capture.clock import Clock
from capture.compression import READ_ERRORS, unpacked
from capture.errors import InputError
from capture.formats import recognise
from capture.pcap import MAX_BLOCK_BYTES, PcapDecoder, PcapngDecoder
from capture.records import BATCH_RECORDS

READ_BYTES = 1 << 18  # small enough to be parsed while it is still in the processor's cache
SNIFF_BYTES = 1 << 16
AHEAD_FRAMES = 1 << 14  # a CAN log's clock and buses are judged by this many


class Recording:
    """A file in any format of docs/formats.md, or "-" for standard input. Iterate over it once.

    A file that is cut short or damaged gives every record before the fault. `cut` or `damage` then says where.
    `timed` is false for a CAN log with no usable timestamps, whose frame n is given the time n milliseconds.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut = ""
        self.damage = ""
        try:
            self._file = open(0 if str(path) == "-" else path, "rb")  # noqa: PTH123, SIM115
            self.size = os.fstat(self._file.fileno()).st_size  # 0 for a pipe
            self._stream: io.BufferedIOBase = unpacked(self._file)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        self._buffer = np.empty(MAX_BLOCK_BYTES + READ_BYTES, np.uint8)  # resident only as far as it is used
        self._filled = 0
        self._offset = 0  # of the buffer's first byte, in the decompressed file
        self._stream_ended_early = False
        self._gave_packets = False
        while self._filled < SNIFF_BYTES and self._fill():
            pass
        try:
            head = self._buffer[: min(self._filled, SNIFF_BYTES)].tobytes()
            self.format, self._decoder, self.domain = recognise(head)
        except InputError as error:
            self._file.close()
            raise InputError(self.damage or f"{path}: {error}") from error
        self._rest = self._decode()
        self._ahead = self._read_ahead() if self.domain == "can" else []
        if self.domain == "can" and self.damage and not self.records:
            self.close()
            raise InputError(self.damage)
        times_ns = np.concatenate([np.empty(0, np.int64), *(frames["time_ns"] for frames in self._ahead)])
        self._clock = Clock(times_ns[:AHEAD_FRAMES], may_be_gaps=self.format == "candump")
        self.timed = self._clock.timed
        self.first_buses = [_bus_name(name) for name in self._decoder.bus_names]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rest.close()
        self._file.close()

    @property
    def records(self) -> int:
        return self._decoder.records

    @property
    def skipped(self) -> int:
        return self._decoder.skipped + self._clock.dropped

    @property
    def copies(self) -> int:
        """Packets that were left out for having just been seen."""
        return self._decoder.copies if isinstance(self._decoder, PcapDecoder | PcapngDecoder) else 0

    @property
    def position(self) -> int:
        """How much of `size` has been read."""
        return self._file.tell() if self.size else 0

    def __iter__(self) -> Iterator[Batch]:
        ahead, self._ahead = iter(self._ahead), []
        for records in itertools.chain(ahead, self._rest):
            if self.domain == "ip":
                self._gave_packets = True
                yield Batch(records)
            else:
                yield from self._by_bus(self._clock.mend(records))

    @property
    def unanalysed(self) -> int:
        """Its sound packets, if every one of them is of a protocol that holds nothing to judge."""
        return self.records - self.skipped if self.domain == "ip" and not self._gave_packets else 0

    @property
    def complete(self) -> bool:
        """Whether finding nothing in it means anything: it is undamaged, of known links, and partly analysed."""
        if isinstance(self._decoder, PcapDecoder | PcapngDecoder) and self._decoder.unsupported:
            return False
        return not self.damage and (self.skipped + self.unanalysed < self.records or not self.records)

    def faults(self) -> list[str]:
        """What kept any of it from being analysed, in words."""
        causes = [self._decoder.why_skipped()] * bool(self._decoder.skipped)
        causes += ["having a negative time"] * bool(self._clock.dropped)
        share = "all" if self.skipped == self.records else f"{self.skipped:,} of"
        skips = f"{self.path}: {share} {self.records:,} records were skipped as {' or as '.join(causes)}"
        idle = ""
        if self.unanalysed and isinstance(self._decoder, PcapDecoder | PcapngDecoder):
            idle = f"{self.path}: nothing could be analysed: {self._decoder.why_passed_over()}"
        return [fault for fault in (skips * bool(self.skipped), idle, self.cut, self.damage) if fault]

    def _read_ahead(self) -> list[Records]:
        ahead: list[Records] = []
        count = 0
        while count < AHEAD_FRAMES and (frames := next(self._rest, None)) is not None:
            ahead.append(frames.copy())
            count += len(frames)
        return ahead

    def _decode(self) -> Generator[Records, None, None]:
        """Every record, in batches that are not empty."""
        decoder = self._decoder
        yield from self._drain()
        while not decoder.damage and self._fill():
            yield from self._drain()
        if decoder.damage:
            self.damage = f"{self.path}: damaged at byte {self._offset:,}: {decoder.damage}"
            return
        for records in decoder.finish(self._buffer[: self._filled].tobytes(), self._offset):
            yield from (records[at : at + BATCH_RECORDS] for at in range(0, len(records), BATCH_RECORDS))
        if decoder.damage:
            self.damage = self.damage or f"{self.path}: {decoder.damage}"
        if (decoder.cut or self._stream_ended_early) and not self.damage:
            where = decoder.cut or f"byte {self._offset + self._filled:,}"
            self.cut = f"{self.path}: cut short at {where}; the {self.records:,} records before it were read"

    def _fill(self) -> bool:
        if self.damage or self._stream_ended_early:
            return False
        try:
            count = self._stream.readinto1(self._buffer.data[self._filled : self._filled + READ_BYTES])
        except EOFError:
            self._stream_ended_early = True
            return False
        except READ_ERRORS as error:
            self.damage = f"{self.path}: cannot be read past byte {self._offset + self._filled:,}: {error}"
            return False
        self._filled += count
        return count > 0

    def _drain(self) -> Iterator[Records]:
        start = 0
        while not self._decoder.damage:
            used = self._decoder.decode(self._buffer[start : self._filled])
            start += used
            if len(records := self._decoder.take()):
                yield records
            elif not used:
                break
        if start:
            self._buffer[: self._filled - start] = self._buffer[start : self._filled]
            self._filled -= start
            self._offset += start

    def _by_bus(self, frames: Records) -> Iterator[Batch]:
        names = self._decoder.bus_names
        for index, name in enumerate(names):
            if len(part := frames if len(names) == 1 else frames.compress(frames["bus"] == index)):
                yield Batch(part, _bus_name(name))


def _bus_name(raw: bytes) -> str:
    """Escaped and cut to length, since it is the file's own text."""
    return ascii(raw[:64])[2:-1]
