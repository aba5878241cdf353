"""Hand-made CAN traffic, and the pipeline's verdict on it."""

from functools import cache

import numpy as np

from capture.batch import Batch
from features.baseline import Baseline
from features.vehicle.frames import payloads_of
from features.vehicle.learner import learned_from
from gatewayd.pipeline import Models, Pipeline
from gatewayd.synthetic.vehicle import drive, make_frames, write_candump
from tests.support import T0, having

MODELS = Models([])


def ticking(tag, period_s, seconds, offset_s=0.001):
    """Byte 0 counts from 0 to 3, and the other seven are always 0x55."""
    frames = make_frames(T0 + offset_s + np.arange(round(seconds / period_s)) * period_s, tag, 0x55)
    payloads_of(frames)[:, 0] = np.arange(len(frames)) % 4
    return frames


def measuring(tag, values, period_s=0.02, little=False):
    """Bytes 2 and 3 hold the values."""
    frames = make_frames(T0 + 0.001 + np.arange(len(values)) * period_s, tag, 0)
    payloads_of(frames)[:, 2:4] = np.asarray(values).astype("<u2" if little else ">u2").view(np.uint8).reshape(-1, 2)
    return frames


def wave(count, seed=0):
    """Smooth, with a little noise."""
    return 3000 + 900 * np.sin(np.arange(count) / 90) + np.random.default_rng(seed).normal(0, 2, count)


@cache
def car(model=1):
    """What was learned from a minute of a made-up car."""
    return learned_from([drive(model, np.random.default_rng(model), T0 - 1000, 60)])


def outing(seconds=25, model=1):
    return drive(model, np.random.default_rng(99), T0, seconds)


def watched(frames, known, batch_size=4096, **options):
    """The closed incidents, and the notices."""
    pipeline = Pipeline("box", "test", MODELS["can"], known and Baseline({"can0": known}), **options)
    events, notices = [], []
    for start in range(0, len(frames), batch_size):
        events += pipeline.feed(Batch(frames[start : start + batch_size], "can0"))
        notices += pipeline.notices()
    return having(events + pipeline.finish(), state="closed"), notices + pipeline.notices(last=True)


def saved(path, frames):
    with path.open("wb") as file:
        write_candump(file, frames)
    return path
