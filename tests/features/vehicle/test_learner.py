"""What is learned from frames whose structure is known."""

import json

import numpy as np
import pytest

from capture.errors import InputError
from capture.records import FD
from features.baseline import Baseline, dump_baseline, load_baseline
from features.vehicle.baseline import EXTENDED_BIT, MAX_IDS, Field
from features.vehicle.frames import payloads_of
from features.vehicle.learner import BusLearner, learned_from
from features.vehicle.seals import trusted
from features.vehicle.signals import signals_of, turned
from gatewayd.synthetic.vehicle import make_frames, merge
from tests.support import T0
from tests.vehicles import car, measuring, outing, ticking, watched, wave


def test_periodic_event_and_diagnostic_ids_are_told_apart():
    times_s = T0 + np.array([0.1, 0.11, 0.12, 3, 3.5, 7, 7.01])
    events = make_frames(times_s, 0x100 | EXTENDED_BIT, 0, [2, 2, 2, 3, 2, 2, 2])
    polls = make_frames(T0 + np.arange(100) / 10, 0x7DF, [2, 1, 0x0C, 0, 0, 0, 0, 0])
    learned = learned_from([merge(ticking(0x100, 0.02, 10), ticking(0x101, 0.02, 10, 0.0012), events, polls)])
    periodic, sporadic = learned.ids[0x100], learned.ids[0x100 | EXTENDED_BIT]
    assert (periodic.frames, periodic.timing.period_s, periodic.timing.surplus) == (500, 0.02, 0)
    assert (sporadic.timing.period_s, sporadic.timing.peak_per_s, sporadic.lengths) == (None, 3, (2, 3))
    assert [tag for tag, one in learned.ids.items() if one.conversation] == [0x7DF]
    assert learned.ids[0x101].follows == 0x100
    assert learned.seconds == pytest.approx(9.98, abs=0.01)


def test_bunched_timestamps_still_give_the_period():
    frames = ticking(0x100, 0.01, 20)
    frames["time_ns"] += -frames["time_ns"] % 25_000_000
    timing = learned_from([frames]).ids[0x100].timing
    assert (timing.period_s, timing.jitter_s) == pytest.approx((0.01, 0.015), rel=0.03)


def test_the_gap_between_recordings_is_no_period_and_a_stop_of_the_bus_is_no_dropout():
    assert learned_from(make_frames([T0 + s], 0x100, 0) for s in range(8)).ids[0x100].timing.period_s is None
    steady, broken = ticking(0x100, 0.02, 30), np.delete(ticking(0x200, 0.02, 30), np.s_[200:300])
    frames = merge(steady, broken)
    ids = learned_from([frames[np.abs(frames["time_ns"] - (T0 + 20) * 10**9) > 2e9]]).ids
    assert (ids[0x100].timing.dropouts, ids[0x200].timing.dropouts) == (0, 1)


@pytest.mark.parametrize("little", [False, True])
def test_a_signal_is_found_in_either_byte_order(little):
    (page,) = learned_from([measuring(0x100, wave(2000), little=little)]).ids[0x100].pages
    (signal,) = signals_of(page, 0)
    assert (page.little, turned(signal.low, little), signal.field) == (little, 16 if little else 24, 16)
    assert signal.free <= 5  # it moves by up to about 20


def crc8(data, polynomial):
    value = 0xFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = (value << 1 ^ polynomial * (value >> 7)) & 0xFF
    return value ^ 0xFF


@pytest.mark.parametrize(
    ("kind", "seal"),
    [
        ("xor", lambda data: np.bitwise_xor.reduce(data) ^ 0x5A),
        ("sum", lambda data: sum(data) + 0x13),
        ("complement", lambda data: -sum(data)),
        ("crc", lambda data: crc8(data, 0x1D)),
        ("crc", lambda data: crc8(data, 0x2F) ^ 17 * data[6]),
    ],
)
def test_a_counter_and_its_checksum_are_found(kind, seal):
    frames = measuring(0x100, wave(1000))
    payloads_of(frames)[:, 6] = np.arange(1000) % 15
    payloads_of(frames)[:, 7] = [seal(data) % 256 for data in payloads_of(frames)[:, :7].tolist()]
    one = learned_from([frames]).ids[0x100]
    assert (one.counter.field, one.counter.span, one.counter.step) == (Field(6, 0, 4), 15, 1)
    assert (one.checksum.field, one.checksum.kind) == (Field(7, 0, 8), kind)
    assert trusted(one.counter)
    assert trusted(one.checksum)


def test_two_signals_that_agree_are_no_checksum():
    frames = measuring(0x100, np.cumsum(np.random.default_rng(0).integers(1, 9, 1000)))
    payloads_of(frames)[:, 4:6] = payloads_of(frames)[:, 2:4]
    assert learned_from([frames]).ids[0x100].checksum is None


def test_a_multiplexer_gets_a_page_for_each_value():
    frames = ticking(0x100, 0.01, 10)
    payloads_of(frames)[:, 1:8] = np.random.default_rng(0).integers(0, 256, (4, 7))[np.arange(1000) % 4]
    one = learned_from([frames]).ids[0x100]
    assert (one.mux.byte, [page.mux for page in one.pages]) == (0, [0, 1, 2, 3])
    assert not any(any(page.flips) for page in one.pages)


def test_signals_that_move_together_are_coupled_and_those_that_only_trend_are_not():
    ramp = np.arange(2000) + np.random.default_rng(0).normal(0, 2, (2, 2000)) + 100
    parts = measuring(1, wave(2000)), measuring(2, 2 * wave(2000, 1)), measuring(3, ramp[0]), measuring(4, ramp[1])
    couplings = learned_from([merge(*parts)]).couplings
    assert {(one.signal.tag, one.witness.tag): round(one.slope, 1) for one in couplings} == {(1, 2): 0.5, (2, 1): 2}


def test_an_fd_frame_is_learned_to_its_last_word():
    frames = measuring(0x100, wave(1000))
    frames["data"][:, 7], frames["length"], frames["traits"] = frames["data"][:, 0], 64, FD
    assert [any(page.flips) for page in learned_from([frames]).ids[0x100].pages] == [True, *[False] * 6, True]


def test_learning_does_not_depend_on_batch_size():
    frames, learners = outing(12), [BusLearner(chunk_frames=6000), BusLearner(chunk_frames=6000)]
    for learner, size in zip(learners, (77, len(frames)), strict=True):
        for start in range(0, len(frames), size):
            learner.feed(frames[start : start + size])
    assert learners[0].baseline() == learners[1].baseline()
    assert sum(one.frames for one in learners[0].known.ids.values()) == len(frames)


def test_a_saved_baseline_is_extended_as_if_both_drives_were_learned_at_once(tmp_path):
    (tmp_path / "b").write_text(dump_baseline(Baseline({"can0": car()})))
    again = load_baseline(tmp_path / "b").buses["can0"]
    assert again == car()
    longer = learned_from([outing(20)], again)
    assert longer == learned_from([outing(20)], car())
    assert longer.seconds == pytest.approx(80, abs=0.1)


def test_a_fuzzed_drive_is_not_learned():
    with pytest.raises(InputError, match="fuzzing"):
        learned_from([make_frames(T0 + np.arange(MAX_IDS + 1) / 1000, np.arange(MAX_IDS + 1) + EXTENDED_BIT, 0)])


def test_a_baseline_of_one_bus_fits_one_bus_of_any_name_but_not_two():
    baseline = Baseline({"can0": car()})
    assert list(baseline.fitted_to(["vcan3"]).buses) == ["vcan3"]
    assert baseline.fitted_to(["can0", "can1"]) == baseline


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":3', '"version":4', "upgrade"),
        ('"period_s":0.02', '"period_s":-1', "damaged"),
        ('"period_s":0.02', '"period_s":"x"', "damaged"),
        ("0x100", "0xFFFFFFFFF", "damaged"),
        ('"byte":0', '"byte":64', "damaged"),
        ("{", "[", "damaged"),
    ],
)
def test_a_bad_baseline_is_refused_in_one_line(tmp_path, old, new, cause):
    text = dump_baseline(Baseline({"": learned_from([ticking(0x100, 0.02, 10)])}))
    assert old in text
    (tmp_path / "b").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_baseline(tmp_path / "b")


def test_a_baseline_with_any_number_changed_is_refused_or_runs(tmp_path):
    frames = merge(measuring(1, wave(600)), measuring(2, wave(600, 1)), ticking(3, 0.02, 12))
    text, rng, loaded = dump_baseline(Baseline({"": learned_from([frames])})), np.random.default_rng(0), 0

    def numbers(part):
        for key, value in part.items() if isinstance(part, dict) else list(enumerate(part))[:2]:
            yield from numbers(value) if isinstance(value, dict | list) else [(part, key)]

    for _ in range(300):
        places = list(numbers(document := json.loads(text)))
        for part, key in (places[number] for number in rng.integers(len(places), size=2)):
            part[key] = [0, 1, 7, 8, 63, 64, 255, 256, -1, 2**31, 2**52, 2**64, 1e-300, 1e300, None][rng.integers(15)]
        (tmp_path / "b").write_text(json.dumps(document))
        try:
            known = load_baseline(tmp_path / "b").buses[""]
        except InputError:
            continue
        watched(frames[:400], known)
        loaded += 1
    assert loaded > 30
