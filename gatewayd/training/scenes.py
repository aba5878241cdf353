"""Labelled rows for training, made by the daemon's own extractors from recordings and generated scenes."""

import io
import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch, Domain, Records
from capture.pcap import PcapDecoder
from capture.recording import Recording
from features import counters
from features.baseline import Baseline, BusBaseline
from features.learner import BusLearner
from features.stream import RowStream
from features.windows import SUBJECT
from gatewayd.synthetic import attacks, ordinary, vehicle
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.traffic import Traffic, address, write_pcap
from gatewayd.training import corpus

IP_SCENES = 2400
CAN_SCENES_PER_VEHICLE = 160


class Scene(NamedTuple):
    rows: NDArray[np.float32]
    subjects: NDArray[np.void]
    episodes: Sequence[Episode]
    recorded: bool

    def involved(self, episode: Episode, after_ns: int = 0) -> NDArray[np.bool_]:
        """The rows of the episode's attacker, victim or CAN ID that hold some of its time, or just after."""
        keys, kinds = self.subjects["key"], self.subjects["kind"]
        slack_ns = 2e6  # labels are rounded to milliseconds
        during = self.subjects["last_ns"] >= episode.start_s * 1e9 - slack_ns
        during &= self.subjects["burst"]["first_ns"] <= episode.end_s * 1e9 + slack_ns + after_ns
        if episode.kind == "bus":
            return np.asarray(during)
        if episode.kind == "id":
            return np.asarray(during & ((kinds == counters.BUS) | (keys["a"][:, 0] == episode.tag)))
        during &= (kinds == counters.DESTINATION) | _within(keys["a"], episode.attackers)
        return np.asarray(during & ((kinds == counters.SOURCE) | _within(keys["b"], episode.victims)))


def _within(addresses: NDArray[np.uint64], networks: Sequence[str]) -> NDArray[np.bool_]:
    values = addresses[:, 1].byteswap() & np.uint64(0xFFFFFFFF)
    inside = np.full(len(values), not networks)
    for network in map(ipaddress.IPv4Network, networks):
        inside |= values & np.uint64(int(network.netmask)) == int(network.network_address)
    return inside


def _scene(
    domain: Domain,
    batches: Iterable[Batch],
    episodes: Sequence[Episode],
    recorded: bool = False,
    baseline: Baseline | None = None,
) -> Iterator[Scene]:
    """Nothing, if there is no window that the daemon would score."""
    parts = []
    stream = RowStream(domain, lambda _, rows, who: parts.append((rows[who["fresh"] > 0], who[who["fresh"] > 0])), baseline)
    for batch in batches:
        stream.feed(batch)
    stream.finish()
    if parts:
        rows, subjects = zip(*parts, strict=True)
        yield Scene(np.concatenate(rows), np.concatenate(subjects, dtype=SUBJECT), episodes, recorded)


def ip_scenes(data: Path, rng: np.random.Generator) -> Iterator[Scene]:
    for capture in corpus.ip_captures(data):
        if capture.role == "training":
            with Recording(capture.path) as recording:
                yield from _scene("ip", recording, capture.episodes, recorded=True)
    for number in range(IP_SCENES):
        traffic = Traffic(rng)
        stage = Stage(address("192.0.2.7"), address("192.0.2.100"), rng.uniform(1000, 2000), spread(rng, 10, 600))
        episodes = []
        if number % 2:
            ordinary.BEHAVIOURS[number // 2 % len(ordinary.BEHAVIOURS)](traffic, stage)
        else:
            episodes.append(attacks.ATTACKS[number // 2 % len(attacks.ATTACKS)](traffic, stage))
        for _ in range(rng.choice([0, 0, 1, 2])):  # the same hosts have an ordinary life too, before and after
            client, server = stage.client + rng.integers(2), stage.server + rng.integers(2)
            life = Stage(client, server, stage.start_s - rng.uniform(0, 200), rng.uniform(100, 600))
            ordinary.LIGHT[rng.integers(len(ordinary.LIGHT))](traffic, life)
        yield from _scene("ip", _parsed(_as_captured(traffic.rows(), stage, bool(episodes), rng)), episodes)


def _as_captured(rows: NDArray[np.void], stage: Stage, attack: bool, rng: np.random.Generator) -> NDArray[np.void]:
    """A tap may see only one direction, and a router sees each packet twice."""
    inbound = (rows["src"] == stage.client) | (rows["dst"] == stage.server)
    view = rng.random()
    if view < 0.15:
        return rows[inbound]
    if view < 0.27 and not attack:
        return rows[~inbound]
    return np.repeat(rows, 2) if view > 0.9 else rows


def _parsed(rows: NDArray[np.void]) -> Iterator[Batch]:
    pcap = io.BytesIO()
    write_pcap(pcap, rows)
    decoder, rest = PcapDecoder(), pcap.getbuffer()
    while used := decoder.decode(rest):
        rest = rest[used:]
        yield Batch(decoder.take())


def can_scenes(data: Path, rng: np.random.Generator) -> Iterator[Scene]:
    for files in corpus.TRAINING_DRIVES.values():
        drives = [corpus.can_frames(data, *file) for file in files]
        for number in range(CAN_SCENES_PER_VEHICLE):
            learned, frames = _split(drives, rng)
            baseline = Baseline({"": _partial_baseline(learned, rng)}) if rng.random() < 0.7 else None
            last_s = frames["time_ns"][-1] / 1e9
            episodes = []
            for edit in (vehicle.hurry, vehicle.diagnose, None, vehicle.doze):
                start_s = rng.choice(frames["time_ns"][: len(frames) * 3 // 4]) / 1e9
                seconds = min(spread(rng, 1, 10), last_s - start_s)
                if edit is None and number % 4:
                    attack = (vehicle.flood, vehicle.fuzz, vehicle.inject)[number % 4 - 1]
                    frames, episode = attack(rng, frames, start_s, seconds)
                    episodes.append(episode)
                elif edit and rng.random() < 0.4 and not episodes:
                    frames = edit(rng, frames, start_s, seconds)
            if episodes and rng.random() < 0.15:  # the capture begins during the attack
                frames = frames[frames["time_ns"] >= episodes[0].start_s * 1e9]
            frames = vehicle.bunch(rng, frames) if rng.random() < 0.2 else frames
            yield from _scene("can", [Batch(frames)], episodes, baseline=baseline)


def _split(drives: Sequence[Records], rng: np.random.Generator) -> tuple[Records, Records]:
    """Frames to learn from, and up to 45 s of other frames to watch."""
    drive = drives[rng.integers(len(drives))]
    halves = np.array_split(drive, [round(len(drive) * rng.uniform(0.3, 0.7))])
    learned, watched = halves if rng.random() < 0.5 else halves[::-1]
    if len(drives) > 1 and rng.random() < 0.5:
        learned, watched = next(other for other in drives if other is not drive), drive
    return _excerpt(learned, spread(rng, 10, 300), rng), _excerpt(watched, 45, rng)


def _excerpt(frames: Records, seconds: float, rng: np.random.Generator) -> Records:
    times_ns = frames["time_ns"]
    start_ns = rng.uniform(times_ns[0], max(times_ns[0], times_ns[-1] - seconds * 1e9))
    return frames[(times_ns >= start_ns) & (times_ns < start_ns + seconds * 1e9)]


def _partial_baseline(frames: Records, rng: np.random.Generator) -> BusBaseline:
    """Often some ECUs were absent or asleep during the learning drive."""
    learner = BusLearner()
    learner.feed(frames)
    learned = learner.baseline()
    missing = rng.choice([0, 0, 0.05, 0.2, 0.5])
    return BusBaseline(learned.seconds, {tag: one for tag, one in learned.ids.items() if rng.random() >= missing})
