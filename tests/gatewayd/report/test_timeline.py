import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatewayd.report.chart import Axis, chart
from gatewayd.report.timeline import MAX_BINS, MAX_CUTS, Timeline
from tests.support import T0

DAY_S = 86_400


def counted(*parts_s, batch=4096):
    timeline, times_ns = Timeline(), (np.concatenate(parts_s) * 1e9).astype(np.int64)
    for start in range(0, len(times_ns), batch):
        timeline.add(times_ns[start : start + batch])
    return timeline


def steady(start_s, seconds, count=5000):
    return np.linspace(start_s, start_s + seconds, count, endpoint=False)


def test_a_year_takes_bounded_memory_and_loses_no_record():
    timeline = counted(steady(T0, 365 * DAY_S, 300_000))
    (stretch,), _ = timeline.stretches(360)
    assert len(timeline.bins.keys) <= MAX_BINS
    assert stretch.counts.sum() == 300_000
    assert np.ptp(stretch.counts[1:-1]) <= 1


@pytest.mark.parametrize("batch", [97, 4096])
def test_a_flood_of_20_ms_keeps_its_height_in_a_week_at_any_batch_size(batch):
    week = steady(T0, 7 * DAY_S, 20_000)
    (stretch,), _ = counted(np.sort([*week, *steady(T0 + DAY_S + 0.01, 0.02)]), batch=batch).stretches(360)
    assert sorted(stretch.peaks)[-2:] == [1, 5000]


def test_a_recording_of_20_ms_fills_the_width():
    axis = Axis(counted(steady(T0, 0.02)))
    assert axis.width > 200
    assert [axis.percent(T0 + at) for at in (0, 0.01, 0.02)] == pytest.approx([0, 50, 100], abs=1)


def test_a_leap_from_1970_and_runs_months_apart_share_the_width():
    starts_s = 5, T0, T0 + 90 * DAY_S
    axis = Axis(counted(*(steady(start_s, 100) for start_s in starts_s)))
    assert [axis.percent(start_s + 50) for start_s in starts_s] == pytest.approx([16.5, 50, 83.5], abs=1)


def test_a_regular_heartbeat_is_not_cut_to_pieces():
    assert len(Axis(counted(steady(T0, DAY_S, 288))).stretches) == 1


def test_a_step_back_is_drawn_at_its_own_time():
    axis = Axis(counted(steady(T0, 100, 3000), steady(T0 - 3600, 100, 1000)))
    assert [stretch.counts.sum() for stretch in axis.stretches] == [1000, 3000]


@given(st.lists(st.integers(0, 2**63 - 1) | st.integers(0, 10**12) | st.integers(-5, 5), min_size=1, max_size=99))
def test_any_clock_gives_a_chart_of_bounded_size(times_ns):
    timeline = Timeline()
    timeline.add(np.array(times_ns))
    stretches, _ = timeline.stretches(360)
    assert sum(stretch.counts.sum() for stretch in stretches) == len(times_ns)
    assert len(stretches) <= MAX_CUTS + 1
    assert len(chart(timeline, [], "packet", True)) < 20_000
