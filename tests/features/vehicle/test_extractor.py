"""CAN features against values worked out by hand."""

import math

import numpy as np
import pytest

from capture.records import FRAME
from features.baseline import Baseline
from features.vehicle.baseline import EXTENDED_BIT
from features.vehicle.extractor import STRANGERS, CanExtractor
from features.vehicle.frames import payloads_of
from features.vehicle.learner import learned_from
from gatewayd.synthetic.vehicle import make_frames, merge
from tests.support import T0, assert_row, rows_of
from tests.vehicles import car, measuring, outing, ticking, wave

TICKING = learned_from([ticking(0x100, 0.02, 20)])
MEASURING = learned_from([merge(*(measuring(tag, tag * wave(2000, tag)) for tag in (1, 2, 3)))])


def rows(frames, known):
    return rows_of("can", frames, baseline=Baseline({"": known}))


def row_at(found, kind, time, can_id=None):
    (row,) = (
        r for r in found if (r["kind"], round(r["time"], 2)) == (kind, time) and can_id in (None, *r["who"].can_ids)
    )
    return row


def test_ordinary_frames_match_their_baseline():
    row = row_at(rows(ticking(0x100, 0.02, 6), TICKING), "id", 6)
    assert_row(row, frames_100ms=5, frames_1s=50, frames_30s=300, rate_ratio_1s=1, surplus_30s=0, miscounts_30s=0)
    assert_row(row, suspect_bits=0, silence=0, odd_lengths_30s=0)


@pytest.mark.parametrize("phase", np.arange(0.03, 1, 0.08).round(2))
def test_one_extra_frame_is_one_surplus_wherever_it_falls(phase):
    false = make_frames([T0 + 3.001 + 0.02 * phase], 0x100, [0, 0xAA, *[0x55] * 6])
    last = rows(merge(ticking(0x100, 0.02, 6), false), TICKING)
    row = [row for row in last if row["kind"] == "id"][-1]
    assert_row(row, surplus_30s=1, conflicts_30s=8, suspect_bits=0)


def test_frames_that_were_held_back_and_catch_up_are_not_surplus():
    frames = ticking(0x100, 0.02, 6)
    frames["time_ns"][100:108] = frames["time_ns"][108] - 200_000 * np.arange(8, 0, -1)
    assert_row(row_at(rows(frames, TICKING), "id", 6), surplus_30s=0, miscounts_30s=0)


def test_lost_frames_are_no_miscount_but_a_repeated_count_is():
    frames = np.delete(ticking(0x100, 0.02, 6), [50, 90, 91])
    assert_row(row_at(rows(frames, TICKING), "id", 6), miscounts_30s=0)
    payloads_of(frames)[200:, 0] = (payloads_of(frames)[200:, 0] - 1) % 4
    assert max(row["miscounts_30s"] for row in rows(frames, TICKING)) == 1


def three_signals(edit):
    """The first ID's values are edited from 4 s to 7 s."""
    values = wave(500, 1)
    values[200:350] = edit(values[200:350])
    return rows(merge(measuring(1, values), *(measuring(tag, tag * wave(500, tag)) for tag in (2, 3))), MEASURING)


def test_a_leap_is_suspect_until_the_signal_comes_back_and_its_witnesses_are_not():
    found = three_signals(lambda values: values + 0x1100)
    suspect = [row for row in found if row["suspect_bits"]]
    assert {row["who"].can_ids for row in suspect} == {("0x001",)}
    assert (suspect[0]["time"], suspect[-1]["time"]) == pytest.approx((4.05, 7), abs=0.06)
    assert row_at(found, "id", 5, "0x001")["leap"] >= 4
    assert row_at(found, "id", 5, "0x001")["joint_drift"] > 100


def test_a_frozen_signal_is_set_against_its_witnesses():
    row = row_at(three_signals(lambda values: values[0]), "id", 5, "0x001")
    assert_row(row, odd_bits=0, stir=0)
    assert row["stillness"] > 5
    assert row["joint_drift"] > 3


def test_a_change_in_many_ids_at_once_is_a_stir():
    frames = merge(*(measuring(tag, tag * wave(500, tag)) for tag in (1, 2, 3)))
    payloads_of(frames)[600:, 6] = 0xFF
    assert_row(row_at(rows(frames, MEASURING), "id", 4.5, "0x001"), odd_bits=8, new_bits=8, stir=2, sudden_stir=2)


def test_silence_counts_only_while_the_bus_goes_on():
    frames = merge(*(measuring(tag, tag * wave(500, tag)) for tag in (1, 2, 3)))
    late = frames["time_ns"] > (T0 + 4) * 10**9
    row = row_at(rows(frames[~(late & (frames["can_id"] == 1))], MEASURING), "id", 6, "0x001")
    assert (row["silence"], row["silent_share"]) == pytest.approx((2, 1 / 3), abs=0.06)
    frames["time_ns"][late] += 100 * 10**9
    assert not any(row["silence"] for row in rows(frames, MEASURING))


def test_the_bus_counts_ids_that_the_baseline_lacks():
    strangers = make_frames(T0 + np.array([5.1, 5.2, 5.3, 5.96]), [0x001, 0x001, 0x200, 0x300], 0)
    found = rows(merge(ticking(0x100, 0.02, 6), strangers), TICKING)
    assert_row(row_at(found, "bus", 6), frames_1s=54, ids_1s=4, ids_100ms=2, unknown_ids_1s=3, newcomers_1s=3)
    assert_row(row_at(found, "bus", 6), unknown_share_1s=4 / 54, outranking_share_1s=2 / 54)


def test_with_no_baseline_the_relative_features_are_missing_and_not_zero():
    row = row_at(rows_of("can", ticking(0x100, 0.02, 6)), "id", 6)
    assert_row(row, frames_1s=50, rate_ratio_1s=math.nan, unknown_share_1s=math.nan, strictness=math.nan)


def test_a_fuzzer_that_walks_the_29_bit_space_fills_no_more_than_the_tables():
    extractor = CanExtractor(lambda *_: None, car())
    extractor.feed(
        merge(outing(2), make_frames(T0 + 1 + np.arange(200_000) / 4000, np.arange(200_000) + EXTENDED_BIT, 0))
    )
    assert extractor.windows[0].table.used <= STRANGERS + 512
    assert extractor.watch.judging


@pytest.mark.parametrize("seed", range(5))
def test_frames_of_random_bytes_give_finite_rows(seed):
    rng = np.random.default_rng(seed)
    frames = np.frombuffer(rng.bytes(20_000 * FRAME.itemsize), FRAME).copy()
    frames["time_ns"] = T0 * 10**9 + np.cumsum(rng.integers(-(10**6), 3 * 10**6, len(frames)))
    ids = [*car().ids, 0x7E0, 0x18EC00F9, 0x18ECF900, 0x18EEFF00, 0x18EA00F9, 0x0C00000B, 0x18FEF100, 0x0CF00400]
    frames["can_id"], frames["length"] = rng.choice(ids, len(frames)), rng.choice([0, 3, 8, 8, 8, 64], len(frames))
    frames["traits"] = frames["can_id"] > 0x7FF
    found = []
    extractor = CanExtractor(lambda new, _: found.append(new.copy()), car())
    extractor.feed(merge(outing(1), frames))
    assert len(found) > 1
    assert not np.isinf(np.concatenate(found)).any()
