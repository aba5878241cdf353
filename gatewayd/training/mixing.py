"""Moves a recorded attack into another network's ordinary traffic, in memory, at another rate, size and address."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from capture.batch import Batch, Records
from capture.recording import Recording
from capture.records import BATCH_RECORDS, GROUP, PACKET
from features.subjects import address_text, address_words
from gatewayd.synthetic.episode import Episode, spread
from gatewayd.training.labelfile import Capture
from gatewayd.training.labelling import within
from gatewayd.training.scenes import Scene

BACKGROUND_S = 300  # on either side of the attack
PACES = {"Recon": (0.1, 3), "Mirai": (0.3, 3), "BruteForce": (0.7, 3), "DoS": (0.7, 3), "DDoS": (0.7, 3)}


def packets_of(capture: Capture) -> Records:
    with Recording(capture.path) as recording:
        return np.concatenate([batch.records.copy() for batch in recording], dtype=PACKET)


def batches(packets: Records) -> Iterator[Batch]:
    return (Batch(packets[at : at + BATCH_RECORDS]) for at in range(0, len(packets), BATCH_RECORDS))


def own_packets(packets: Records, episode: Episode) -> Records:
    """What the attacker sent to its victims, and their replies."""
    sent = within(packets["src"], episode.attackers) & within(packets["dst"], episode.victims)
    replies = within(packets["dst"], episode.attackers) & within(packets["src"], episode.victims)
    times_s = packets["time_ns"] / 1e9
    return packets.compress(
        (sent | replies) & (times_s >= episode.start_s - 0.002) & (times_s <= episode.end_s + 0.002)
    )


def moved(attack: Records, episode: Episode, host: str, start_ns: int, pace: float = 1) -> tuple[Records, Episode]:
    """`host` becomes the attacker or, where there are many of those, the victim."""
    attack, side = attack.copy(), "victims" if episode.kind == "destination" else "attackers"
    for end in ("src", "dst"):
        attack[end][within(attack[end], getattr(episode, side))] = address_words(host)
    attack["time_ns"] = start_ns + ((attack["time_ns"] - attack["time_ns"].min()) / pace).astype(np.int64)
    episode = replace(episode, start_s=start_ns / 1e9, end_s=attack["time_ns"].max() / 1e9)
    return attack, replace(episode, victims=(host,)) if side == "victims" else replace(episode, attackers=(host,))


def in_time_order(parts: Sequence[Records]) -> Records:
    packets = np.concatenate(parts, dtype=PACKET)
    return packets.take(np.argsort(packets["time_ns"], kind="stable"))


def together(background: Records, attack: Records) -> Records:
    """With as much of the background as lies around the attack."""
    first_ns, last_ns = attack["time_ns"].min() - BACKGROUND_S * 10**9, attack["time_ns"].max() + BACKGROUND_S * 10**9
    around = background[(background["time_ns"] >= first_ns) & (background["time_ns"] <= last_ns)]
    return in_time_order([around, attack])


def mixed_scenes(
    capture: Capture, backgrounds: Sequence[Records], copies: int, rng: np.random.Generator
) -> Iterator[Scene]:
    packets = packets_of(capture)
    for episode in (one for one in capture.episodes if one.family in PACES):
        attack = own_packets(packets, episode)
        for _ in range(copies if len(attack) and backgrounds else 0):
            background = backgrounds[int(rng.integers(len(backgrounds)))]
            anchor = rng.choice(background[background["traits"] & GROUP == 0])
            host, pace = address_text(anchor["src"]), spread(rng, *PACES[episode.family])
            copy, label = moved(attack, episode, host, int(anchor["time_ns"]), pace)
            copy["payload"] = np.where(copy["payload"], np.clip(copy["payload"] * spread(rng, 0.7, 1.4), 1, 1472), 0)
            yield Scene(capture.name, batches(together(background, copy)), [label])
