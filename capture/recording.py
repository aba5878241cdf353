"""Reads a recording, whatever its format and compression, as batches of records."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch, Domain, Records
from capture.candump import CandumpDecoder
from capture.errors import InputError
from capture.pcap import MAX_BLOCK_BYTES, PCAP_MAGICS, PCAPNG_MAGIC, PcapDecoder, PcapngDecoder

READ_BYTES = 1 << 18  # small enough to be parsed while it is still in the processor's cache
SNIFF_BYTES = 1 << 16
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
UNTIMED_CANDUMP = re.compile(rb"^\s*\S+\s+[0-9A-Fa-f]{3,8}(#|\s+\[\d+\])", re.MULTILINE)
LINK_NAMES = {
    9: "PPP",
    105: "802.11",
    127: "802.11 radiotap",
    227: "SocketCAN",
    239: "NFLOG",
    253: "netlink",
}


class Recording:
    """A pcap, pcapng or candump file, or "-" for standard input. Iterate over it once.

    A file that is cut short or damaged gives every record before the fault. `cut` or `damage` then says where.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut = ""
        self.damage = ""
        self.first_buses: list[str] = []  # those in the first SNIFF_BYTES of a CAN log
        try:
            self._file = open(0 if str(path) == "-" else path, "rb")  # noqa: PTH123, SIM115
            self.size = os.fstat(self._file.fileno()).st_size  # 0 for a pipe
            magic = self._file.peek(8)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        opener = next((opener for start, opener in DECOMPRESSORS.items() if magic.startswith(start)), None)
        self._stream: io.BufferedIOBase = opener(self._file) if opener else self._file
        self._buffer = np.empty(MAX_BLOCK_BYTES + READ_BYTES, np.uint8)  # resident only as far as it is used
        self._filled = 0
        self._offset = 0  # of the buffer's first byte, in the decompressed file
        self._stream_ended_early = False
        while self._filled < SNIFF_BYTES and self._fill():
            pass
        try:
            self._decoder = self._choose_decoder(self._buffer[: min(self._filled, SNIFF_BYTES)].tobytes())
        except InputError:
            self.close()
            raise
        self.domain: Domain = "can" if isinstance(self._decoder, CandumpDecoder) else "ip"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @property
    def records(self) -> int:
        return int(self._decoder.records)

    @property
    def skipped(self) -> int:
        return int(self._decoder.skipped)

    @property
    def position(self) -> int:
        """How much of `size` has been read."""
        return self._file.tell() if self.size else 0

    def __iter__(self) -> Iterator[Batch]:
        yield from self._drain()
        while not self._decoder.damage and self._fill():
            yield from self._drain()
        if self._decoder.damage:
            self.damage = f"{self.path}: damaged at byte {self._offset:,}: {self._decoder.damage}"
            return
        where = f"byte {self._offset:,}"
        cut = self._filled > 0
        if cut and isinstance(self._decoder, CandumpDecoder):  # a last line may lack only its newline
            skipped = self.skipped
            self._decoder.decode(self._buffer[: self._filled].tobytes() + b"\n")
            yield from self._batches(self._decoder.take())
            where, cut = f"line {self._decoder.lines:,}", self.skipped > skipped
        if (cut or self._stream_ended_early) and not self.damage:
            self.cut = f"{self.path}: cut short at {where}; the {self.records:,} records before it were read"

    @property
    def complete(self) -> bool:
        """Whether finding nothing in it means anything: it is undamaged, and not all of it was skipped."""
        return not self.damage and (self.skipped < self.records or not self.records)

    def faults(self) -> list[str]:
        """What kept any of it from being analysed, in words."""
        share = "all" if self.skipped == self.records else f"{self.skipped:,} of"
        skips = f"{self.path}: {share} {self.records:,} records were skipped as {self._why_skipped()}"
        return [fault for fault in (skips * bool(self.skipped), self.cut, self.damage) if fault]

    def _why_skipped(self) -> str:
        if isinstance(self._decoder, CandumpDecoder):
            return f"not candump frames, the first on line {self._decoder.first_bad_line:,}"
        links = self._decoder.unsupported
        causes = [f"of unsupported link type {LINK_NAMES.get(link, link)}" for link in sorted(links)[:5]]
        return " or ".join(causes + ["malformed"] * (self.skipped > sum(links.values())))

    def _fill(self) -> bool:
        if self.damage or self._stream_ended_early:
            return False
        try:
            count = self._stream.readinto1(self._buffer.data[self._filled : self._filled + READ_BYTES])
        except EOFError:
            self._stream_ended_early = True
            return False
        except (OSError, lzma.LZMAError, zlib.error) as error:
            self.damage = f"{self.path}: cannot be read past byte {self._offset + self._filled:,}: {error}"
            return False
        self._filled += count
        return count > 0

    def _drain(self) -> Iterator[Batch]:
        start = 0
        while not self._decoder.damage and (used := self._decoder.decode(self._buffer[start : self._filled])):
            start += used
            yield from self._batches(self._decoder.take())
        if start:
            self._buffer[: self._filled - start] = self._buffer[start : self._filled]
            self._filled -= start
            self._offset += start

    def _batches(self, records: Records) -> Iterator[Batch]:
        if isinstance(self._decoder, CandumpDecoder):
            names = self._decoder.bus_names
            for index, name in enumerate(names):
                frames = records if len(names) == 1 else records[records["bus"] == index]
                if len(frames):
                    yield Batch(frames, _bus_name(name))
        elif len(records):
            yield Batch(records)

    def _choose_decoder(self, head: bytes) -> PcapDecoder | PcapngDecoder | CandumpDecoder:
        if head.startswith(PCAP_MAGICS):
            return PcapDecoder()
        if head.startswith(PCAPNG_MAGIC):
            return PcapngDecoder()
        trial = CandumpDecoder()
        trial.decode(head + b"\n")
        times = trial.take()["time_ns"]
        if len(times):
            self._check_times(times)
            self.first_buses = [_bus_name(name) for name in trial.bus_names]
        elif UNTIMED_CANDUMP.search(head):
            raise InputError(f"{self.path}: this candump log has no timestamps; record with `candump -l`")
        elif head.strip() or self.damage:
            raise InputError(self.damage or f"{self.path}: not a pcap, pcapng or candump (UTF-8 text) file")
        return CandumpDecoder()

    def _check_times(self, times_ns: NDArray[np.int64]) -> None:
        """Refuse times that would pile the frames up into what looks like a flood."""
        gaps_ns = np.diff(times_ns)
        if len(gaps_ns) < 50:
            return
        if np.mean(gaps_ns < 0) > 0.2 and np.median(times_ns) < 0.1e9:
            fault = "the gaps between frames (candump -td)"
        elif np.mean(gaps_ns == 0) > 0.5 and not np.any(times_ns % 100_000_000):
            fault = "rounded to 0.1 s or more"
        else:
            return
        raise InputError(f"{self.path}: the timestamps are {fault}; record with `candump -l`")


def _bus_name(raw: bytes) -> str:
    """Escaped and cut to length, since it is the file's own text."""
    return ascii(raw[:64])[2:-1]
