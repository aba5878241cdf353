"""What ordinary traffic on a vehicle's CAN buses looks like. The field names here are the file format.

It holds counts and not conclusions, so that more drives add to it and every rule knows how often it has held.
A payload is cut into words of 8 bytes. Bit 8n + k of a word is bit k of its byte n, whatever the byte order.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from capture.records import MAX_ID, MAX_STANDARD_ID

MAX_IDS = 4096  # on one bus
MAX_PAGES = 8192  # likewise
MAX_MUX_VALUES = 32
EXTENDED_BIT = 1 << 31  # set in the tag of a 29-bit ID, which is another ID than the 11-bit one of that value
CHECKSUM_KINDS = ("xor", "sum", "complement", "nibble sum", "nibble xor", "crc")


def id_text(tag: int) -> str:
    return f"0x{tag ^ EXTENDED_BIT:08X}" if tag & EXTENDED_BIT else f"0x{tag:03X}"


def id_tag(text: str) -> int:
    """In hexadecimal. Eight digits, or a value over 0x7FF, make a 29-bit ID."""
    digits = text.strip().lower().removeprefix("0x")
    if not 0 < len(digits) <= 8 or digits.strip("0123456789abcdef") or int(digits, 16) > MAX_ID:
        raise ValueError(f"`{text}` is no CAN ID; write one in hexadecimal, as 0x6E0 or 0x0C00000B")
    return int(digits, 16) | (EXTENDED_BIT if len(digits) == 8 or int(digits, 16) > MAX_STANDARD_ID else 0)


def _check(what: str, sound: object, counts: Iterable[float] = ()) -> None:
    if not sound or not all(0 <= count < 2**53 for count in counts):
        raise ValueError(f"{what} is out of range")


@dataclass(frozen=True)
class Field:
    """Neighbouring bits of one byte."""

    byte: int
    shift: int
    width: int

    def __post_init__(self) -> None:
        _check("a field", 0 <= self.byte < 64 and 0 <= self.shift < self.shift + self.width <= 8)

    def mask(self, word: int) -> int:
        return ((1 << self.width) - 1) << 8 * (self.byte % 8) + self.shift if self.byte // 8 == word else 0


@dataclass(frozen=True)
class Counter:
    """It goes up by `step` with every frame, through `span` values from `first`."""

    field: Field
    first: int
    span: int
    step: int
    held: int = 0
    broken: int = 0

    def __post_init__(self) -> None:
        _check("a counter", 0 < self.step < self.span <= 256 - self.first, (self.first, self.held, self.broken))


@dataclass(frozen=True)
class Checksum:
    """With the field filled in rightly, the frame leaves a fixed residue: one, or one for each counter value."""

    field: Field
    kind: str
    polynomial: int
    residues: tuple[int, ...]
    held: int = 0
    broken: int = 0
    covers: tuple[int, ...] = (0,) * 8  # for each word, the bits that have changed while it held

    def __post_init__(self) -> None:
        covers = len(self.covers) == 8 and all(0 <= mask < 1 << 64 for mask in self.covers)
        sound = covers and self.kind in CHECKSUM_KINDS and len(self.residues) in (1, 16)
        bytes_only = all(0 <= value < 256 for value in (self.polynomial, *self.residues))
        _check("a checksum", sound and bytes_only, (self.held, self.broken))


@dataclass(frozen=True)
class Motion:
    """How often the signal whose lowest bit this is changes."""

    bit: int
    pairs: int
    changes: int
    longest_still: int  # frames without a change, other than at zero

    def __post_init__(self) -> None:
        _check("a signal", 0 <= self.bit < 64, (self.pairs, self.changes, self.longest_still))


@dataclass(frozen=True)
class Page:
    """One word of the frames that have one multiplexer value, compared from each such frame to the next.

    A bit *leaps* when it flips with no carry from the bit below. The upper bits of a measurement never do.
    """

    mux: int
    word: int
    pairs: int
    ones: int  # the bits that were ever set
    zeros: int
    flips: tuple[int, ...]  # for each bit
    big_leaps: tuple[int, ...]  # if the word is big-endian
    little_leaps: tuple[int, ...]
    little: bool
    motions: tuple[Motion, ...] = ()

    def __post_init__(self) -> None:
        sound = 0 <= self.mux < 256 and 0 <= self.word < 8 and 0 <= self.ones | self.zeros < 1 << 64
        whole = len(self.flips) == len(self.big_leaps) == len(self.little_leaps) == 64
        _check("a page", sound and whole, (self.pairs, *self.flips, *self.big_leaps, *self.little_leaps))


@dataclass(frozen=True)
class Named:
    """A signal from a DBC."""

    name: str
    mux: int | None
    masks: tuple[int, ...]  # for each word
    little: bool
    signed: bool
    limits: tuple[int, ...]  # the lowest and highest raw value; empty if there are none, or a drive broke them

    def __post_init__(self) -> None:
        numbers = all(0 <= mask < 1 << 64 for mask in self.masks) and all(abs(one) < 1 << 62 for one in self.limits)
        _check("a named signal", numbers and len(self.limits) in (0, 2) and 0 < len(self.masks) <= 8)


@dataclass(frozen=True)
class Timing:
    period_s: float | None = None  # None for an ID that is sent on events, or was seen too seldom to tell
    jitter_s: float = 0.0  # the furthest behind its schedule that it ran
    seconds: float = 0.0  # for which it kept to the period
    beats: int = 0  # frames in that time
    surplus: int = 0  # of them, those that the schedule had no room for
    dropouts: int = 0  # times that it stopped while the bus went on
    longest_dropout_s: float = 0.0
    peak_per_s: int = 0  # the most frames in any second; 0 if the log had no times

    def __post_init__(self) -> None:
        sound = self.period_s is None or 1e-6 <= self.period_s < 1e6
        _check("an ID's timing", sound, (self.jitter_s, self.seconds, self.beats, self.surplus, self.dropouts))
        _check("an ID's rate", True, (self.peak_per_s, self.longest_dropout_s))


@dataclass(frozen=True)
class IdBaseline:
    frames: int = 0
    lengths: tuple[int, ...] = ()
    timing: Timing = Timing()
    conversation: bool = False  # it carries diagnostics or a transport protocol, and so has no signals
    follows: int | None = None  # the ID that usually comes just before it
    followed: int = 0  # how often it did
    counter: Counter | None = None
    checksum: Checksum | None = None
    mux: Field | None = None
    pages: tuple[Page, ...] = ()
    name: str = ""  # from a DBC
    named: tuple[Named, ...] = ()

    def __post_init__(self) -> None:
        _check("an ID", all(0 <= length <= 64 for length in self.lengths), (self.frames, self.followed))
        _check("an ID's multiplexer", len({page.mux for page in self.pages}) <= MAX_MUX_VALUES)
        _check("an ID's order", self.follows is None or 0 <= self.follows < 1 << 32)

    def framing(self, word: int) -> int:
        """The bits that hold no signal."""
        fields = (self.counter and self.counter.field, self.checksum and self.checksum.field, self.mux)
        return sum({1 << bit for field in fields if field for bit in range(64) if field.mask(word) >> bit & 1})


class Place(NamedTuple):
    """Of a signal, by its lowest bit."""

    tag: int
    mux: int
    word: int
    bit: int


@dataclass(frozen=True)
class Coupling:
    """A signal moves `slope` times as far as its witness does, to within `tolerance`."""

    signal: Place
    witness: Place
    slope: float
    tolerance: float

    def __post_init__(self) -> None:
        _check("a coupling", math.isfinite(self.slope) and 0 < self.tolerance < math.inf)


@dataclass(frozen=True)
class BusBaseline:
    seconds: float
    ids: dict[int, IdBaseline]  # by tag
    couplings: tuple[Coupling, ...] = ()

    def __post_init__(self) -> None:
        _check("a bus's time", all(0 <= tag < 1 << 32 for tag in self.ids), [self.seconds])
        if len(self.ids) > MAX_IDS or sum(len(one.pages) for one in self.ids.values()) > MAX_PAGES:
            raise ValueError(f"a bus has over {MAX_IDS:,} IDs or {MAX_PAGES:,} pages")
