"""Turns one source's batches into rows. Serving, export and training all come through here."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch, Domain
from features.baseline import Baseline
from features.network.extractor import DEFAULT_HOSTS, IpExtractor
from features.network.learner import introduce
from features.vehicle.extractor import CanExtractor

# Takes the bus, the rows and their subjects. It must copy what it keeps.
BusSink = Callable[[str, NDArray[np.float32], NDArray[np.void]], object]


class RowStream:
    """Each CAN bus has an extractor, and so a clock, of its own. IP has one, under the bus name ""."""

    def __init__(
        self,
        domain: Domain,
        sink: BusSink,
        baseline: Baseline | None = None,
        hosts: int = DEFAULT_HOSTS,
        timed: bool = True,
    ) -> None:
        self.extractors: dict[str, IpExtractor | CanExtractor] = {}
        self._domain = domain
        self._sink = sink
        self.baselines = baseline.buses if baseline else {}
        self._network = baseline.network if baseline else None
        self._hosts = hosts
        self._timed = timed

    def extractor(self, bus: str) -> IpExtractor | CanExtractor:
        if bus not in self.extractors:
            sink = partial(self._sink, bus)
            if self._domain == "can":
                self.extractors[bus] = CanExtractor(sink, self.baselines.get(bus), self._timed)
            else:
                self.extractors[bus] = extractor = IpExtractor(sink, self._hosts)
                if self._network:
                    introduce(extractor.devices, self._network)
        return self.extractors[bus]

    def feed(self, batch: Batch) -> None:
        self.extractor(batch.bus).feed(batch.records)

    def advance(self, now_ns: int) -> None:
        for extractor in self.extractors.values():
            extractor.advance(now_ns)

    def finish(self) -> None:
        for extractor in self.extractors.values():
            extractor.finish()
