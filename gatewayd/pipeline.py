"""The way of a record through gatewayd, with no I/O: `run`, `scan` and `demo` all use this.

    batch -> RowStream -> rows -> Cascade -> verdicts -> Suppressor -> IncidentTracker -> events

Time comes from the records, or from `advance` on a silent link. How they are cut into batches changes nothing.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from capture.batch import Batch, Domain
from capture.errors import InputError
from features.baseline import Baseline
from features.network.extractor import DEFAULT_HOSTS, IpExtractor
from features.schema import SCHEMAS
from features.stream import RowStream
from features.subjects import parties
from features.vehicle.extractor import CanExtractor
from gatewayd.apprentice import Apprentice
from gatewayd.buses import Bus, Notice
from gatewayd.families import KNOWN_FAMILIES
from gatewayd.incidents import Event, Incident, IncidentTracker
from gatewayd.sites import Lesson, Site
from gatewayd.suppression import Suppressor
from runtime import archive
from runtime.bundle import Bundle
from runtime.cascade import Cascade

DEFAULT_MODELS = Path(__file__).parent / "models"


def bundle_path(name: Path) -> Path:
    """`ip` and `can` stand for the default models, unless there are files of those names."""
    return DEFAULT_MODELS / f"{name}.bundle" if str(name) in SCHEMAS and not name.is_file() else name


class Pipeline:
    """For one source. Every method that moves time on returns the events that came of it.

    `learner_for` gives the learner for a CAN bus that the baseline lacks. With a `lesson`, a network is learned.
    """

    def __init__(
        self,
        gateway: str,
        source: str,
        bundle: Bundle,
        baseline: Baseline | None = None,
        hosts: int = DEFAULT_HOSTS,
        timed: bool = True,
        learner_for: Callable[[str], Apprentice] = lambda _: Apprentice(),
        suppressor: Suppressor | None = None,
        lesson: Lesson | None = None,
    ) -> None:
        self.suppressor = suppressor or Suppressor()
        self.windows_scored = 0
        self.buses: dict[str, Bus] = {}  # CAN only
        self.site: Site | None = None  # IP only
        self._origin = {"gateway": gateway, "source": source}
        self._bundle = bundle
        self._timed = timed
        self._learner_for = learner_for
        self._stream = RowStream(bundle.schema.domain, self._score, baseline, hosts, timed)
        self._cascades: dict[str, Cascade] = {}
        self._trackers: dict[str, IncidentTracker] = {}
        self._events: list[Event] = []
        if bundle.domain == "ip":
            self.site = Site(cast(IpExtractor, self._stream.extractor("")), baseline, lesson)

    def feed(self, batch: Batch) -> list[Event]:
        if batch.bus not in self._trackers:
            self._open(batch.bus)
        (self.site or self.buses[batch.bus]).feed(batch.records)
        return self._collect()

    def advance(self, now_ns: int) -> list[Event]:
        self._stream.advance(now_ns)
        return self._collect()

    def finish(self) -> list[Event]:
        self._stream.finish()
        return self._collect() + [event for tracker in self._trackers.values() for event in tracker.close_all()]

    def notices(self, last: bool = False) -> list[Notice]:
        """What has come up about the baseline, or the buses' health, since the last call."""
        return self.site.notices() if self.site else [one for bus in self.buses.values() for one in bus.notices(last)]

    def open_incidents(self, bus: str) -> list[Incident]:
        return self._trackers[bus].open

    def _open(self, name: str) -> None:
        if isinstance(extractor := self._stream.extractor(name), CanExtractor):
            baseline = self._stream.baselines.get(name)
            if learner := None if baseline else self._learner_for(name):
                learner.next_recording(self._timed)
            self.buses[name] = bus = Bus(name, extractor, baseline, learner, self._timed)
            if self._stream.baselines and not baseline:
                bus.say(
                    "foreign_baseline", f"is not in the baseline, which has {', '.join(self._stream.baselines)[:200]}"
                )
        origin = self._origin | ({"bus": name} if name else {})
        self._cascades[name] = Cascade(self._bundle)
        self._trackers[name] = IncidentTracker(self._bundle, origin, self.buses.get(name))

    def _score(self, bus: str, rows: NDArray[np.float32], subjects: NDArray[np.void]) -> None:
        self.windows_scored += len(rows)
        for verdict in self._cascades[bus].judge(rows, subjects):
            family, who = self._trackers[bus].family_of(verdict), parties(self._bundle.schema.domain, verdict.subject)
            window = bus, int(verdict.subject["kind"]), verdict.subject["key"].tobytes()
            # Rules come first, since nothing is learned from a time that is known to be flagged.
            if self.suppressor.hides(family.name, who, int(verdict.subject["last_ns"]), window):
                continue
            if self.site and self.site.is_usual(family, who, verdict):
                self.suppressor.count("baseline")
            elif self.site or self.buses[bus].admits(verdict):
                self._events += self._trackers[bus].add(verdict, family, who)

    def _collect(self) -> list[Event]:
        events, self._events = self._events, []
        for bus, tracker in self._trackers.items():
            events += tracker.close_before(self._stream.extractors[bus].step)
        return events

    def overflows(self) -> Counter[str]:
        """How often each cap was reached, or the clock was set back. docs/architecture.md lists them."""
        totals = Counter(verdicts_refused=sum(tracker.refused for tracker in self._trackers.values()))
        totals["over_budget"] = sum(cascade.over_budget for cascade in self._cascades.values())
        for extractor in self._stream.extractors.values():
            totals.update(extractor.overflows())
        return +totals


class Models:
    """The bundle for each domain: the user's where one is given, else the default, loaded when first needed."""

    def __init__(self, paths: list[Path]) -> None:
        self._bundles: dict[Domain, Bundle] = {}
        for path in paths:
            bundle = archive.load(path)
            try:
                if self._bundles.setdefault(bundle.schema.domain, bundle) is not bundle:
                    raise InputError(f"a second model for {bundle.domain}; give one for each domain")
                bundle.start()
            except InputError as error:
                raise InputError(f"{path}: {error}") from error

    def families(self) -> dict[Domain, list[str]]:
        """Those that an incident can have, with any that only a user's own model knows."""
        names = {domain: [family.name for family in known] for domain, known in KNOWN_FAMILIES.items()}
        for domain, bundle in self._bundles.items():
            names[domain] += [name for detector in bundle.detectors for name in detector.classes[1:]]
        return names

    def __getitem__(self, domain: Domain) -> Bundle:
        if domain not in self._bundles:
            self._bundles[domain] = archive.load(DEFAULT_MODELS / f"{domain}.bundle")
        return self._bundles[domain]
