"""CAN traffic: a made-up vehicle, attacks and oddities edited into any drive, and the candump writer."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capture.batch import Records
from capture.records import EXTENDED, FRAME
from features.baseline import EXTENDED_BIT, id_text
from gatewayd.synthetic.episode import Episode, spread

Payloads = NDArray[np.uint8]
CAR_PERIODS_S = (0.01, 0.02, 0.02, 0.05, 0.1, 0.1, 0.5, 1) * 5


def make_frames(times_s: ArrayLike, tags: ArrayLike, payloads: ArrayLike, lengths: ArrayLike = 8) -> Records:
    frames = np.zeros(np.size(times_s), FRAME)
    frames["time_ns"] = np.round(np.asarray(times_s) * 1e6).astype(np.int64) * 1000
    frames["can_id"] = np.asarray(tags) % EXTENDED_BIT
    frames["traits"] = np.asarray(tags) // EXTENDED_BIT * EXTENDED
    frames["length"] = lengths
    payloads_of(frames)[:] = payloads
    return frames


def payloads_of(frames: Records) -> Payloads:
    """The first eight bytes, as a view."""
    return frames["data"].view(np.uint8)[:, :8]


def tags_of(frames: Records) -> NDArray[np.int64]:
    return np.asarray(frames["can_id"] + (frames["traits"] & EXTENDED != 0) * EXTENDED_BIT)


def merge(*parts: Records) -> Records:
    frames = np.concatenate(parts, dtype=FRAME)
    return frames[np.argsort(frames["time_ns"], kind="stable")]


def write_candump(file: BinaryIO, frames: Records, bus: str = "can0") -> None:
    columns = frames["time_ns"] // 1000, tags_of(frames), frames["length"], frames["data"][:, 0]
    file.writelines(
        f"({us // 10**6}.{us % 10**6:06}) {bus} {id_text(tag)[2:]}#"
        f"{data.to_bytes(8, 'little')[:length].hex().upper()}\n".encode()
        for us, tag, length, data in zip(*(column.tolist() for column in columns), strict=True)
    )


def drive(
    model_seed: int,
    rng: np.random.Generator,
    start_s: float,
    seconds: float,
    periods_s: Sequence[float] = CAR_PERIODS_S,
) -> Records:
    """One drive of the vehicle that `model_seed` stands for: an ID for each period, with a signal and a counter."""
    model = np.random.default_rng(model_seed)
    parts = []
    for can_id, period_s in zip(model.choice(range(0x80, 0x700), len(periods_s), False), periods_s, strict=True):
        times = np.arange(rng.uniform(0, period_s), seconds, period_s)
        payloads = np.tile(model.integers(0, 256, 8), (len(times), 1))
        signal = (2000 + 1500 * np.sin(times / model.uniform(1, 4) + rng.uniform(0, 7))).astype(np.int64)
        payloads[:, 0], payloads[:, 1], payloads[:, 7] = signal >> 8, signal & 0xFF, np.arange(len(times)) % 16
        parts.append(make_frames(start_s + times + rng.exponential(0.0002, len(times)), can_id, payloads))
    return merge(*parts)


def between(frames: Records, start_s: float, seconds: float) -> NDArray[np.bool_]:
    return np.asarray((frames["time_ns"] >= start_s * 1e9) & (frames["time_ns"] < (start_s + seconds) * 1e9))


def _of_one_id(rng: np.random.Generator, frames: Records, start_s: float, seconds: float, least: int) -> Records:
    """The frames, in this time, of an ID that has at least so many."""
    frames = frames[between(frames, start_s, seconds)]
    tags, counts = np.unique(tags_of(frames), return_counts=True)
    return frames[np.isin(tags_of(frames), rng.choice(tags[counts >= min(least, counts.max())]))]


def flood(
    rng: np.random.Generator, frames: Records, start_s: float, seconds: float, tag: int | None = None
) -> tuple[Records, Episode]:
    """One ID at a rate that fills much of the bus. The vehicle's own frames may be squeezed out."""
    if tag is None:
        tag = int(rng.choice([0, 0, *rng.integers([0x20, 0x800]), int(rng.choice(tags_of(frames)))]))
    rate = spread(rng, 700, 9000)
    times = start_s + np.cumsum(rng.uniform(0.5, 1.5, round(seconds * rate)) / rate)
    payloads = rng.integers(0, 256, (len(times) if rng.random() < 0.3 else 1, 8))
    squeezed = between(frames, start_s, seconds) & (rng.random(len(frames)) < rng.choice([0, 0, 0.5, 0.95]))
    episode = Episode("DoS", "id", times[0], times[-1], tag=tag, evident_s=times[50])
    return merge(frames[~squeezed], make_frames(times, tag, payloads)), episode


def fuzz(rng: np.random.Generator, frames: Records, start_s: float, seconds: float) -> tuple[Records, Episode]:
    """Random or consecutive IDs."""
    rate = spread(rng, 25, 3000)
    times = start_s + np.arange(max(round(seconds * rate), 50)) / rate
    space, wide = [(0x300, 0), (0x800, 0), (0x800, 0), (1 << 29, EXTENDED_BIT)][rng.integers(4)]
    ids = rng.integers(0, space, len(times)) if rng.random() < 0.7 else np.arange(len(times)) % space
    payloads = rng.integers(0, 256, (len(times) if rng.random() < 0.7 else 1, 8))
    episode = Episode("Fuzzing", "bus", times[0], times[-1], evident_s=times[25])
    return merge(frames, make_frames(times, ids + wide, payloads)), episode


def inject(rng: np.random.Generator, frames: Records, start_s: float, seconds: float) -> tuple[Records, Episode]:
    """False frames for a real ID: right behind each true one, or on a timer of their own."""
    true = _of_one_id(rng, frames, start_s, seconds, least=8)
    if rng.random() < 0.4:
        false = true.copy()
        false["time_ns"] += round(spread(rng, 2e5, 2e6))
    else:
        rate = min(len(true) / seconds * spread(rng, 0.7, 20), 450)
        times_ns = ((start_s + np.arange(0, seconds, 1 / rate)) * 1e9).astype(np.int64)
        false = true[np.maximum(np.searchsorted(true["time_ns"], times_ns) - 1, 0)]
        false["time_ns"] = times_ns
    length = max(int(true["length"].min()), 1)
    forced = rng.choice(min(length, 8), min(rng.choice([1, 1, 2, 8]), length), replace=False)
    values = rng.integers(1, 256, (len(false) if rng.random() < 0.2 else 1, len(forced)))
    payloads_of(false)[:, forced] = payloads_of(true)[0, forced] ^ values
    first_s, evident_s, last_s = false["time_ns"][[0, min(8, len(false) - 1), -1]] / 1e9
    episode = Episode("Injection", "id", first_s, last_s, tag=int(tags_of(true)[0]), evident_s=evident_s)
    return merge(frames, false), episode


def hurry(rng: np.random.Generator, frames: Records, start_s: float, seconds: float) -> Records:
    """Benign: while something is happening, an ECU sends a frame faster or on every change, and new bits show."""
    true = _of_one_id(rng, frames, start_s, seconds, least=2)
    others = frames[~(between(frames, start_s, seconds) & (tags_of(frames) == tags_of(true)[0]))]
    usual_rate = len(true) / seconds
    if usual_rate <= 12 and rng.random() < 0.6:  # a slow status frame, as for a blinking lamp or a turning knob
        rate = spread(rng, 2, 25)
        gaps_s = rng.exponential(1 / rate, round(seconds * rate) + 1) if rng.random() < 0.5 else 1 / rate
        extra_ns = (start_s + np.cumsum(np.broadcast_to(gaps_s, round(seconds * rate) + 1))) * 1e9
        changes = np.arange(len(true) + len(extra_ns)) % rng.choice([2, 2, 4, 16])
    else:
        times = max(1, min(round(spread(rng, 2, 20)), int(110 / usual_rate)))
        extra_ns = (
            true["time_ns"][:-1, None] + np.diff(true["time_ns"])[:, None] * np.arange(1, times) / times
        ).ravel()
        changes = np.full(len(true) + len(extra_ns), rng.choice([0, int(rng.integers(16))]))
    extra = true[np.maximum(np.searchsorted(true["time_ns"], extra_ns) - 1, 0)]
    extra["time_ns"] = extra_ns
    hurried = merge(true, extra)
    if rng.random() < 0.5:  # its signals and counters move on with every frame
        own = payloads_of(frames[np.isin(tags_of(frames), tags_of(true)[0])])
        payloads_of(hurried)[:] = np.resize(np.vstack([own, own[::-1]]), (len(hurried), 8))
    payloads_of(hurried)[:, rng.integers(max(min(true["length"].min(), 8), 1))] ^= changes.astype(np.uint8)
    return merge(others, hurried)


def diagnose(rng: np.random.Generator, frames: Records, start_s: float, seconds: float) -> Records:
    """Benign: a scan tool asks a few ECUs, and some answers take hundreds of frames."""
    parts = [frames]
    for asked_s in start_s + np.arange(0, seconds, spread(rng, 0.4, 2)):
        ecu, count = rng.integers(0x7E0, 0x7E8), round(spread(rng, 1, 300))
        payloads = rng.integers(0, 256, (count, 8)) * (rng.random((count, 8)) < rng.uniform(0.3, 1))
        payloads[:, 0] = 0x20 + np.arange(count) % 16
        parts.append(make_frames([asked_s], ecu, [2, 1, int(rng.integers(64)), 0, 0, 0, 0, 0]))
        parts.append(make_frames(asked_s + 0.005 + np.arange(count) * spread(rng, 5e-4, 5e-3), ecu + 8, payloads))
    return merge(*parts)


def doze(rng: np.random.Generator, frames: Records, start_s: float, seconds: float) -> Records:
    """Benign: some or all ECUs are asleep until the end of this time."""
    tags = tags_of(frames)
    sleepers = np.unique(tags)
    sleepers = sleepers[rng.random(len(sleepers)) < rng.choice([0.3, 0.9, 1])]
    seconds = min(seconds, frames["time_ns"][-1] / 1e9 - start_s - 0.1)
    since_s = start_s if rng.random() < 0.5 else 0
    return frames[~(between(frames, since_s, start_s + seconds - since_s) & np.isin(tags, sleepers))]


def bunch(rng: np.random.Generator, frames: Records) -> Records:
    """Benign: an adapter that stamps frames when the host collects them."""
    grain_ns = round(spread(rng, 1e6, 3e7))
    frames = frames.copy()
    frames["time_ns"] = frames["time_ns"] // grain_ns * grain_ns
    return frames
