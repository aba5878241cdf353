"""Draws one timeline, with its incidents in a lane for each family.

The shapes are SVG that stretches to any width. Labels and links are HTML, placed in percent, so they keep their size.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from gatewayd.markup import cells, escape, grid
from gatewayd.report.incident import Listed
from gatewayd.report.timeline import INSTANT_NS, Timeline
from gatewayd.report.words import duration, number
from gatewayd.terminal import FIRST_DATE_S, clock, plural

COLUMNS, FEWEST_COLUMNS = 360, 60
CUT_WIDTH = 0.008  # of the traffic's width
LOG_ABOVE = 30  # times the usual rate: on a linear scale the ordinary traffic would vanish
LABEL_WIDTH, MARK_WIDTH = 15.0, 1.3  # percent
LANE_ROWS = 4
TICKS_S = (
    *(digit * 10.0**power for power in range(-6, 0) for digit in (1, 2, 5)),
    *(unit * count for unit in (1, 60) for count in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(86_400 * digit * 10**power for power in range(6) for digit in (1, 2, 5)),
)


class Axis:
    """Lays the stretches side by side, on one scale, with a narrow cut for each silence."""

    def __init__(self, timeline: Timeline) -> None:
        records = int(timeline.bins.counts.sum())
        self.stretches, self.column_ns = timeline.stretches(min(max(records // 4, FEWEST_COLUMNS), COLUMNS))
        lengths = [len(stretch.counts) for stretch in self.stretches]
        self.cut = CUT_WIDTH * sum(lengths)
        self.lefts = list(accumulate((length + self.cut for length in lengths[:-1]), initial=0.0))  # in columns
        self.width = self.lefts[-1] + lengths[-1]
        self.starts_s = [max(stretch.start_ns, timeline.first_ns) / 1e9 for stretch in self.stretches]
        self.ends_s = [
            min(stretch.start_ns + len(stretch.counts) * self.column_ns, timeline.last_ns) / 1e9
            for stretch in self.stretches
        ]

    def percent(self, seconds: float) -> float:
        """A time in a silence goes to the end of the stretch before it."""
        at = max(bisect_right(self.stretches, seconds * 1e9 + 2000, key=lambda stretch: stretch.start_ns) - 1, 0)
        columns = (seconds * 1e9 - self.stretches[at].start_ns) / self.column_ns
        return 100 * (self.lefts[at] + min(max(columns, 0), len(self.stretches[at].counts))) / self.width

    def labels(self) -> Iterator[str]:
        """Round times or, on a cut axis, also the start of each stretch that has room."""
        least_s = LABEL_WIDTH / 100 * self.width * self.column_ns / 1e9
        tick_s = min(tick for tick in TICKS_S if tick >= least_s)
        decimals = max(0, -math.floor(math.log10(tick_s)))
        times_s = self.starts_s * (len(self.stretches) > 1)
        for start_s, end_s in zip(self.starts_s, self.ends_s, strict=True):
            times_s += [tick * tick_s for tick in range(math.ceil(start_s / tick_s), math.floor(end_s / tick_s) + 1)]
        placed: dict[float, float] = {}
        for time_s in times_s or self.starts_s:
            at = self.percent(time_s)
            if at < 100 - LABEL_WIDTH / 2 and all(abs(at - other) > LABEL_WIDTH * 0.99 for other in placed):
                placed[at] = time_s
        several_days = len({time_s // 86_400 for time_s in (self.starts_s[0], self.ends_s[-1])}) > 1
        for at, time_s in sorted(placed.items()):
            words = clock(time_s, decimals)
            if time_s >= FIRST_DATE_S:
                date, words = words.split()
                words += f"<br>{date}" * several_days
            yield f'<span style="left:{at:.2f}%"{" class=late" * (at > 78)}>{words}</span>'


class Scale:
    """From a rate to a height, in percent."""

    def __init__(self, means: NDArray[np.float64], highest: float) -> None:
        busy = means[means > 0]
        self.logarithmic = highest > LOG_ABOVE * float(np.median(busy))
        if self.logarithmic:
            top = math.ceil(math.log10(highest))
            self._bottom = max(math.floor(math.log10(busy.min()) - 0.3), top - 8)
            self._top = 10.0**top
            self.lines = [10.0**power for power in range(top, self._bottom, -1 - (top - self._bottom > 5))]
        else:
            decade = 10.0 ** math.floor(math.log10(highest))
            self._top = next(decade * digit for digit in (1, 2, 3, 4, 6, 8, 10, 20) if decade * digit >= highest)
            self.lines = [self._top, self._top / 2]

    def height(self, rate: float) -> float:
        """Any traffic at all is high enough to see."""
        if not rate:
            return 0
        if self.logarithmic:
            return max(100 * (math.log10(rate) - self._bottom) / (math.log10(self._top) - self._bottom), 1)
        return max(100 * rate / self._top, 1)


@dataclass
class Mark:
    """An incident, and those that found no room of their own."""

    first: Listed
    left: float
    right: float
    others: int = 0


def chart(timeline: Timeline, incidents: Sequence[Listed], noun: str, timed: bool) -> str:
    axis = Axis(timeline)
    means = [stretch.counts * 1e9 / axis.column_ns for stretch in axis.stretches]
    layers = {"mean": means}
    if axis.column_ns >= 2 * INSTANT_NS:
        peaks = [stretch.peaks * 1e9 / INSTANT_NS for stretch in axis.stretches]
        layers = {"peak": list(map(np.maximum, peaks, means))} | layers
    highest = max(float(rates.max()) for layer in layers.values() for rates in layer)
    scale = Scale(np.concatenate(means), highest)
    lanes = _lanes(axis, incidents)
    shapes = "".join(f'<path class="{name}" d="{_outline(axis, scale, layer)}"/>' for name, layer in layers.items())
    cuts = "".join(f'<rect x="{left - axis.cut:.2f}" width="{axis.cut:.2f}" height="100"/>' for left in axis.lefts[1:])
    lines = "".join(
        f'<div class="level" style="bottom:{scale.height(rate):.1f}%"><span>{_short(rate)}</span></div>'
        for rate in scale.lines
    )
    bands = "".join(_placed("i", mark, "band", "></i>") for rows in lanes.values() for row in rows for mark in row)
    about = f"{noun}s a second, up to {number(highest)}, with {plural(len(incidents), 'incident')}"
    legend = [f'<span class="key mean">mean over {duration(axis.column_ns / 1e9)}</span>']
    legend += [f'<span class="key peak">busiest {duration(INSTANT_NS / 1e9)}</span>'] * ("peak" in layers)
    legend += ['<span class="key cut">silence, cut out</span>'] * bool(cuts)
    return (
        f"<figure><figcaption><b>{noun.capitalize()}s a second{', log scale' * scale.logarithmic}</b>{''.join(legend)}"
        f"<span>{_span(axis) if timed else 'No usable timestamps: 1 s stands for 1,000 frames'}</span></figcaption>"
        f'<div class="plot"><div class="bands">{bands}</div>{lines}'
        f'<svg viewBox="0 0 {axis.width:.2f} 100" preserveAspectRatio="none" role="img" aria-label="{about}">'
        f'{shapes}{cuts}</svg></div><div class="times">{"".join(axis.labels())}</div>'
        f"{''.join(_lane(family, rows) for family, rows in lanes.items())}{_stretches(axis, noun)}</figure>"
    )


def _outline(axis: Axis, scale: Scale, layer: Sequence[NDArray[np.float64]]) -> str:
    steps = []
    for left, rates in zip(axis.lefts, layer, strict=True):
        steps += [f"M{left:.2f} 100", *(f"V{100 - scale.height(rate):.3g}h1" for rate in rates.tolist()), "V100Z"]
    return "".join(steps)


def _short(rate: float) -> str:
    size, suffix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if rate >= pair[0]), (1, ""))
    return f"{rate / size:.3g}{suffix}"


def _span(axis: Axis) -> str:
    first, last = clock(axis.starts_s[0]), clock(axis.ends_s[-1])
    if axis.starts_s[0] >= FIRST_DATE_S:
        last = last.removeprefix(first.split()[0] + " ")
    return first + f" to {last}" * (not first.endswith(last)) + " UTC" * (axis.ends_s[-1] >= FIRST_DATE_S)


def _lanes(axis: Axis, incidents: Sequence[Listed]) -> dict[str, list[list[Mark]]]:
    """Marks that would overlap go into further rows. Past the last row, they join the mark that ends soonest."""
    lanes: dict[str, list[list[Mark]]] = {}
    for listed in sorted(incidents, key=lambda listed: listed.event["start"]):
        left = min(axis.percent(listed.event["start"]), 100 - MARK_WIDTH)
        right = max(axis.percent(listed.event["end"]), left + MARK_WIDTH)
        rows = lanes.setdefault(listed.event["family"], [])
        if row := next((row for row in rows if row[-1].right < left), None):
            row.append(Mark(listed, left, right))
        elif len(rows) < LANE_ROWS:
            rows.append([Mark(listed, left, right)])
        else:
            mark = min((row[-1] for row in rows), key=lambda mark: mark.right)
            mark.right, mark.others = max(mark.right, right), mark.others + 1
    return lanes


def _lane(family: str, rows: list[list[Mark]]) -> str:
    drawn = "".join(f'<div class="row">{"".join(map(_link, row))}</div>' for row in rows)
    return f'<div class="lane {rows[0][0].first.group}"><span>{escape(family)}</span><div>{drawn}</div></div>'


def _link(mark: Mark) -> str:
    first = mark.first
    words = f"#{first.number} {first.event['family']}: {first.event['summary']}"
    words = escape(words + f" (and {mark.others:,} more that follow it)" * bool(mark.others))
    label = f"{first.number}{'+' * bool(mark.others)}"
    shown = f"<span>{label}</span>" * (mark.right - mark.left > 0.8 * len(label) + 0.4)
    return _placed("a", mark, "mark", f' href="#{first.anchor}" title="{words}" aria-label="{words}">{shown}</a>')


def _placed(tag: str, mark: Mark, kind: str, rest: str) -> str:
    place = f"left:{mark.left:.2f}%;width:{mark.right - mark.left:.2f}%"
    return f'<{tag} class="{kind} {mark.first.classes}" style="{place}"{rest}'


def _stretches(axis: Axis, noun: str) -> str:
    if len(axis.stretches) == 1:
        return ""
    silences = ["", *(duration(start - end) for start, end in zip(axis.starts_s[1:], axis.ends_s, strict=False))]
    rows = [
        (clock(start_s), cells(silence, duration(end_s - start_s), f"{stretch.counts.sum():,}"))
        for stretch, start_s, end_s, silence in zip(axis.stretches, axis.starts_s, axis.ends_s, silences, strict=True)
    ]
    table = grid(["Began", "After a silence of", "Lasted about", f"{noun.capitalize()}s"], rows)
    return f'<details class="stretches"><summary>{len(rows)} stretches of traffic</summary>{table}</details>'
