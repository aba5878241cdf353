"""A scene's rows, made by the daemon's own extractors, and which of them belong to an attack."""

import ipaddress
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from capture.batch import Domain
from features import counters
from features.network.baseline import MAC_ADDRESS
from features.schema import SCHEMAS
from features.stream import RowStream
from features.subjects import MAPPED_PREFIX, address_words
from features.windows import SUBJECT
from gatewayd.synthetic.episode import Episode
from gatewayd.training.scenes import Scene


class SceneRows:
    """Only the rows that the daemon would score."""

    def __init__(self, domain: Domain, scene: Scene) -> None:
        self.episodes = scene.episodes
        self.recorded = scene.recorded
        rows, subjects = [np.empty((0, len(SCHEMAS[domain].columns)), np.float32)], [np.empty(0, SUBJECT)]

        def keep(_: str, new_rows: NDArray[np.float32], new_subjects: NDArray[np.void]) -> None:
            rows.append(new_rows[new_subjects["fresh"] > 0])
            subjects.append(new_subjects[new_subjects["fresh"] > 0])

        stream = RowStream(domain, keep, scene.baseline, timed=scene.timed)
        for batch in scene.batches:
            stream.feed(batch)
        stream.finish()
        self.rows, self.subjects = np.concatenate(rows), np.concatenate(subjects, dtype=SUBJECT)


def involved(subjects: NDArray[np.void], episode: Episode, after_ns: int = 0) -> NDArray[np.bool_]:
    """The rows of the episode's attacker, victim or CAN ID that hold some of its time, or just after."""
    keys, kinds = subjects["key"], subjects["kind"]
    slack_ns = 2e6  # labels are rounded to milliseconds
    during = subjects["last_ns"] >= episode.start_s * 1e9 - slack_ns
    during &= subjects["burst"]["first_ns"] <= episode.end_s * 1e9 + slack_ns + after_ns
    if episode.kind == "bus" or not during.any():
        return np.asarray(during)
    if episode.kind == "id":
        return np.asarray(during & ((kinds == counters.BUS) | (keys["a"][:, 0] == episode.tag)))
    during &= (kinds == counters.DESTINATION) | within(keys["a"], episode.attackers)
    return np.asarray(
        during & (np.isin(kinds, (counters.SOURCE, counters.STATION)) | within(keys["b"], episode.victims))
    )


def within(addresses: NDArray[np.uint64], networks: Sequence[str]) -> NDArray[np.bool_]:
    inside = np.full(len(addresses), not networks)
    for name in networks:
        network = ipaddress.ip_network(address_words(name).tobytes() if MAC_ADDRESS.fullmatch(name) else name)
        first, mask = network.network_address.packed, network.netmask.packed
        if network.version == 4:
            first, mask = MAPPED_PREFIX + first, mask.rjust(16, b"\xff")
        inside |= (addresses & np.frombuffer(mask, np.uint64) == np.frombuffer(first, np.uint64)).all(axis=1)
    return inside
