"""What ordinary traffic on a vehicle's CAN buses looks like, and the JSON file that keeps it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capture.errors import InputError

FORMAT = "gatewayd-baseline"
VERSION = 1
MAX_IDS = 4096  # on one bus
MAX_FILE_BYTES = 1 << 26
EXTENDED_BIT = 1 << 31  # set in the tag of a 29-bit ID, which is another ID than the 11-bit one of that value


def id_text(tag: int) -> str:
    return f"0x{tag ^ EXTENDED_BIT:08X}" if tag & EXTENDED_BIT else f"0x{tag:03X}"


def id_tag(text: str) -> int:
    value = int(text, 16)
    if not 0 <= value < 1 << 29:
        raise ValueError(f"{text!r} is no CAN ID")
    return value | (EXTENDED_BIT if len(text) > len("0x7FF") else 0)


@dataclass(frozen=True)
class IdBaseline:
    frames: int
    period_s: float | None  # of its fastest mode; None for an ID that is sent on events, or was seen too seldom to tell
    peak_per_s: int  # the most frames in any second
    lengths: tuple[int, ...]
    steady_bits: bytes  # the payload bits that never changed
    steady_values: bytes

    def __post_init__(self) -> None:
        if not (
            (self.period_s is None or 1e-6 <= self.period_s < math.inf)
            and 0 < self.peak_per_s <= self.frames < 2**63
            and all(0 <= length <= 64 for length in self.lengths)
            and len(self.steady_bits) == len(self.steady_values) <= 64
        ):
            raise ValueError("an ID's period, rate, lengths or bits are out of range")

    def allowance(self) -> tuple[float, float]:
        """Frames a second, and frames at once, beyond which the ID's frames are surplus."""
        if self.period_s is None:
            return 2.0 * self.peak_per_s, 2.0 * self.peak_per_s + 10
        rate = 1.05 / self.period_s
        # Adapters deliver frames in bunches, and a busy bus holds them back: allow 50 ms of catching up.
        return rate, max(3.0 + 0.05 * rate, self.peak_per_s - rate + 2)


@dataclass(frozen=True)
class BusBaseline:
    seconds: float
    ids: dict[int, IdBaseline]  # by tag


@dataclass(frozen=True)
class Baseline:
    buses: dict[str, BusBaseline]

    def fitted_to(self, buses: Sequence[str]) -> "Baseline":
        """Buses go by name, but a baseline of one bus also fits a source of one bus with another name."""
        if len(buses) == len(self.buses) == 1:
            return Baseline(dict(zip(buses, self.buses.values(), strict=True)))
        return self

    def to_json(self) -> str:
        buses = {
            name: {"seconds": bus.seconds, "ids": {id_text(tag): vars(bus.ids[tag]) for tag in sorted(bus.ids)}}
            for name, bus in self.buses.items()
        }
        return json.dumps({"format": FORMAT, "version": VERSION, "buses": buses}, indent=1, default=bytes.hex)

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        try:
            with path.open("rb") as file:
                document = json.loads(file.read(MAX_FILE_BYTES))
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] != VERSION:
                raise InputError(
                    f"{path}: baseline format {document['version']!r}, but this release reads {VERSION}; "
                    "upgrade gatewayd"
                )
            return cls({name: _read_bus(bus) for name, bus in document["buses"].items()})
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; `gatewayd learn` makes a baseline") from error
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise InputError(f"{path}: damaged, or not a baseline from `gatewayd learn` ({error})") from error


def _read_bus(bus: dict[str, Any]) -> BusBaseline:
    if len(bus["ids"]) > MAX_IDS:
        raise ValueError(f"a bus has over {MAX_IDS:,} IDs")
    ids = {
        id_tag(text): IdBaseline(
            int(learned["frames"]),
            learned["period_s"],
            int(learned["peak_per_s"]),
            tuple(map(int, learned["lengths"])),
            bytes.fromhex(learned["steady_bits"]),
            bytes.fromhex(learned["steady_values"]),
        )
        for text, learned in bus["ids"].items()
    }
    return BusBaseline(float(bus["seconds"]), ids)
