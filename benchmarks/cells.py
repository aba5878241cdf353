"""Which cells, each of one ID and 100 ms, a method flags. Only cells that hold a frame count."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch, Records
from features import counters
from features.baseline import Baseline
from features.stream import RowStream
from features.vehicle.baseline import BusBaseline
from features.vehicle.frames import groups_of, tags_of
from runtime.bundle import Bundle
from runtime.cascade import Cascade

CELL_NS = 10**8
METHODS = ("unknown ID or early frame", "that, or a constant bit changed", "gates", "screens", "whole cascade")

Cells = set[tuple[int, int]]


def cells_of(frames: Records) -> Cells:
    return set(zip(tags_of(frames).tolist(), (frames["time_ns"] // CELL_NS).tolist(), strict=True))


def f1(flagged: Cells, true: Cells) -> float:
    return 2 * len(flagged & true) / (len(flagged) + len(true))


def by_rules(frames: Records, learned: Records, known: BusBaseline) -> list[Cells]:
    """The two simple rules. A frame is early if it comes within half a period of its ID's last."""
    odd, changed = np.ones(len(frames), np.bool_), np.zeros(len(frames), np.bool_)
    examples = groups_of(tags_of(learned))
    for tag, places in groups_of(tags_of(frames)).items():
        if tag in known.ids:
            gaps_s = np.diff(frames["time_ns"][places] / 1e9, prepend=-np.inf)
            odd[places] = gaps_s < (known.ids[tag].timing.period_s or 0) / 2
            usual = learned["data"][examples[tag]]
            changed[places] = ((frames["data"][places] ^ usual[0]) & ~np.bitwise_or.reduce(usual ^ usual[0])).any(
                axis=1
            )
    return [cells_of(frames[odd]), cells_of(frames[odd | changed])]


def screens_of(bundle: Bundle) -> Bundle:
    """With the last word left to each screen."""
    screens = (replace(one, model=one.screen.model, screen=None) if one.screen else one for one in bundle.detectors)
    return replace(bundle, detectors=tuple(screens))


def by_stages(frames: Records, known: BusBaseline, bundle: Bundle) -> tuple[list[Cells], dict[int, list[float]]]:
    """For the gates, the screens and the whole cascade; and the times at which the last flagged each ID.

    A flagged ID's window flags the cells of its suspect frames. The bus's flags those of its unknown IDs.
    """
    cascades = Cascade(screens_of(bundle)), Cascade(bundle)
    strangers = frames[~np.isin(tags_of(frames), list(known.ids))]
    flagged: list[Cells] = [set(), set(), set()]
    times_s: dict[int, list[float]] = {}

    def cells(subject: np.void) -> Cells:
        first_ns, last_ns = int(subject["burst"]["first_ns"]), int(subject["last_ns"])
        if subject["kind"] == counters.BUS:
            return cells_of(strangers[slice(*np.searchsorted(stranger_ns, [first_ns, last_ns + 1]))])
        return {(int(subject["key"]["a"][0]), time_ns // CELL_NS) for time_ns in (first_ns, last_ns)}

    def score(_: str, rows: NDArray[np.float32], subjects: NDArray[np.void]) -> None:
        gated = np.zeros(len(rows), np.bool_)
        for one in bundle.detectors:
            values = rows[:, [bundle.schema.index[name] for name, *_ in one.inputs]]
            admitted = one.gate.admits(values[:, one.gate.feature]) if one.gate else values.any(axis=1)
            gated |= admitted & (subjects["kind"] == bundle.schema.kinds.index(one.kind)) & (subjects["fresh"] > 0)
        flagged[0].update(*map(cells, subjects[gated]))
        flagged[1].update(*(cells(verdict.subject) for verdict in cascades[0].judge(rows, subjects)))
        for verdict in cascades[1].judge(rows, subjects):
            flagged[2].update(found := cells(verdict.subject))
            for tag, _cell in found:
                times_s.setdefault(tag, []).append(int(verdict.subject["time_ns"]) / 1e9)

    stranger_ns = np.ascontiguousarray(strangers["time_ns"])
    stream = RowStream("can", score, Baseline({"": known}))
    stream.feed(Batch(frames))
    stream.finish()
    present = cells_of(frames)
    return [one & present for one in flagged], times_s
