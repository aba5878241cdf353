"""One watcher for each source, on a thread of its own: it reads, runs the pipeline, and passes events on."""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np

from capture.batch import Batch, Domain
from capture.errors import InputError
from capture.live import LiveSource
from capture.recording import Recording
from features.baseline import Baseline, dump_baseline, load_baseline
from features.network.baseline import NetworkBaseline
from features.vehicle.baseline import BusBaseline
from gatewayd.apprentice import Apprentice
from gatewayd.config import Source
from gatewayd.connections import OwnConnections
from gatewayd.health import OVERFLOW_WORDS, health_event
from gatewayd.incidents import Event
from gatewayd.pipeline import Models, Pipeline
from gatewayd.sites import Lesson
from gatewayd.suppression import Suppressor, in_words
from gatewayd.terminal import plural
from gatewayd.writing import replacing

READ_TIMEOUT_S = 0.25
DELIVERY_MARGIN_NS = 200_000_000  # a record may be this long on its way; a silent link's clock runs that far behind
REOPEN_S = 2.0
LOSS_CHECK_S, LOSS_REPORT_S = 1.0, 60.0
SUPPRESSED_REPORT_S = 600.0
UPLINK_REPORT_S = 3600.0  # the report itself goes over the uplink, so there is always more to count
REPLAY_TICK_S = 0.02
LONGEST_REPLAYED_SILENCE_NS = 300 * 10**9

Emit = Callable[[list[Event]], None]


class Watcher(ABC):
    """Making one opens its source, so that a fault in the config shows at start."""

    def __init__(
        self,
        gateway: str,
        source: Source,
        domain: Domain,
        buses: list[str],
        models: Models,
        suppressor: Suppressor,
        emit: Emit,
        timed: bool = True,
    ) -> None:
        self.source = source
        self._gateway = gateway
        self._emit = emit
        baseline = load_baseline(source.baseline).fitted_to(buses) if source.baseline else None
        models[domain].start()
        lesson = self._lesson() if domain == "ip" and not (baseline and baseline.network) else None
        self._pipeline = Pipeline(
            gateway, source.label, models[domain], baseline, source.hosts, timed, self._apprentice, suppressor, lesson
        )
        self._reported: Counter[str] = Counter()
        self._suppressed_reported: Counter[str] = Counter()
        self._uplink_packets = 0  # left out since the last report
        self._suppressed_due_s, self._uplink_due_s = 0.0, time.monotonic() + UPLINK_REPORT_S

    def run(self, halt: threading.Event) -> None:
        self._watch(halt)
        self._finish()
        self._report_losses(Counter())

    @abstractmethod
    def _watch(self, halt: threading.Event) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def _apprentice(self, bus: str) -> Apprentice:
        return Apprentice()

    def _lesson(self) -> Lesson | None:
        return None

    def _feed(self, batch: Batch) -> None:
        events = self._pipeline.feed(batch)
        self._pass_on_notices()
        self._emit(events)

    def _finish(self) -> None:
        self._emit(self._pipeline.finish())
        self._pass_on_notices(last=True)
        self._report_suppressed(last=True)

    def _pass_on_notices(self, last: bool = False) -> None:
        for kind, summary, details in self._pipeline.notices(last):
            self._report(kind, summary, **details)
        self._report_suppressed()

    def _report_suppressed(self, last: bool = False) -> None:
        """What was suppressed or left out since the last report, if one is due."""
        if (now := time.monotonic()) < self._suppressed_due_s and not last:
            return
        counts, packets = self._pipeline.suppressor.counts, self._uplink_packets
        news = counts - self._suppressed_reported
        if news or (packets and (last or now >= self._uplink_due_s)):
            words = [in_words(news)] * bool(news)
            words += [f"left out {plural(packets, 'packet')} of its own uplink"] * bool(packets)
            self._report("suppressed", "; ".join(words), counts=news, uplink_packets=packets)
            self._suppressed_reported, self._uplink_packets = counts.copy(), 0
            self._suppressed_due_s, self._uplink_due_s = now + SUPPRESSED_REPORT_S, now + UPLINK_REPORT_S

    def _report(self, kind: str, summary: str, **details: object) -> None:
        self._emit([health_event(self._gateway, self.source.label, kind, summary, **details)])

    def _report_losses(self, losses: Counter[str]) -> bool:
        """These, and the pipeline's overflows since the last call. Returns whether there were any."""
        overflows = self._pipeline.overflows()
        news = +losses + Counter({name: (overflows - self._reported)[name] for name in OVERFLOW_WORDS})
        self._reported = overflows
        if news:
            words = [f"{count:,} {OVERFLOW_WORDS.get(name, name.replace('_', ' '))}" for name, count in news.items()]
            self._report("loss", "; ".join(words), counts=news)
        return bool(news)


class LiveWatcher(Watcher):
    """What it learns of a bus or a network is kept in the state folder, and taken up again at the next start."""

    def __init__(
        self,
        gateway: str,
        source: Source,
        models: Models,
        suppressor: Suppressor,
        emit: Emit,
        state_dir: Path,
        own: OwnConnections,
    ) -> None:
        self._own = own
        self._learned_file = state_dir / f"{quote(source.label, safe='')[:200]}.baseline"
        self._saved: BusBaseline | NetworkBaseline | None = None
        buses = [source.can.channel] if source.can else []
        super().__init__(gateway, source, "can" if source.can else "ip", buses, models, suppressor, emit)
        self._capture: LiveSource | None = self._open()
        self._fault = ""
        self._clock_offset_ns: int | None = None  # the source's clock, less the machine's monotonic one
        self._losses: Counter[str] = Counter()
        self._check_at = self._report_at = 0.0

    def close(self) -> None:
        if self._capture:
            self._capture.close()
            self._capture = None

    def _apprentice(self, bus: str) -> Apprentice:
        self._saved = known = self._recall().fitted_to([bus]).buses.get(bus)
        return Apprentice(known)

    def _lesson(self) -> Lesson:
        return Lesson(self._recall().network or NetworkBaseline())

    def _recall(self) -> Baseline:
        if self._learned_file.exists():
            try:
                return load_baseline(self._learned_file)
            except InputError as error:
                self._report("storage", f"{error}; learning begins anew")
        return Baseline({})

    def _feed(self, batch: Batch) -> None:
        super()._feed(batch)
        bus, site = self._pipeline.buses.get(batch.bus), self._pipeline.site
        if bus and bus.self_taught and bus.baseline and bus.baseline is not self._saved:
            self._saved = bus.baseline
            self._keep(Baseline({bus.name: bus.baseline}))
        elif site and site.learned is not self._saved:
            self._saved = site.learned
            self._keep(Baseline({}, site.learned))

    def _finish(self) -> None:
        super()._finish()
        if (site := self._pipeline.site) and site.lesson and (learned := site.take_stock(site.lesson)).devices:
            self._keep(Baseline({}, learned))

    def _keep(self, learned: Baseline) -> None:
        try:
            with replacing(self._learned_file, []) as draft:
                draft.write_text(dump_baseline(learned), encoding="utf-8")
        except (InputError, OSError) as error:
            self._report("storage", f"cannot keep what was learned ({error}); after a restart it is learned again")

    def _open(self) -> LiveSource:
        source = self.source
        if source.can and source.can.interface == "socketcan" and not source.can.options:
            from capture.socketcan import SocketCapture

            return SocketCapture(source.can.channel, fd=source.can.fd is not False)
        if source.can:
            from capture.bus import BusCapture

            return BusCapture(source.can.interface, source.can.channel, source.can.bus_arguments())
        from capture.interface import RingCapture, ScapyCapture

        backend = RingCapture if source.backend == "ring" else ScapyCapture
        return backend(source.interface or "", source.filter, source.promiscuous, source.buffer_mb << 20)

    def _watch(self, halt: threading.Event) -> None:
        while not halt.is_set():
            try:
                self._capture = self._capture or self._open()
                self._read(self._capture, READ_TIMEOUT_S)
                self._set_fault("")
            except InputError as error:
                self.close()
                self._set_fault(str(error))
                self._let_time_pass()
                halt.wait(REOPEN_S)
        if self._capture:  # what the kernel still holds
            with suppress(InputError):
                self._read(self._capture, DELIVERY_MARGIN_NS / 1e9)
            self._report_losses(self._losses + Counter(self._capture.losses()))

    def _read(self, capture: LiveSource, timeout_s: float) -> None:
        batch = capture.read(timeout_s)
        if len(batch.records):
            self._clock_offset_ns = int(batch.records["time_ns"][-1]) - time.monotonic_ns()
        if self.source.interface:
            others = self._own.without(batch.records)
            self._uplink_packets += len(batch.records) - len(others)
            batch = Batch(others)
        if len(batch.records):
            self._feed(batch)
        else:
            self._let_time_pass()
        if (now := time.monotonic()) >= self._check_at:
            self._check_at = now + LOSS_CHECK_S
            self._losses.update(capture.losses())
            if now >= self._report_at and self._report_losses(self._losses):
                self._losses.clear()
                self._report_at = now + LOSS_REPORT_S

    def _let_time_pass(self) -> None:
        """By the source's own clock, which for a CAN adapter need not be the machine's."""
        if self._clock_offset_ns is not None:
            self._emit(self._pipeline.advance(time.monotonic_ns() + self._clock_offset_ns - DELIVERY_MARGIN_NS))
            self._pass_on_notices(last=True)

    def _set_fault(self, fault: str) -> None:
        if fault != self._fault:
            self._fault = fault
            self._report(*(("blind", f"not watching: {fault}") if fault else ("recovered", "watching again")))


class ReplayWatcher(Watcher):
    def __init__(
        self, gateway: str, source: Source, path: Path, models: Models, suppressor: Suppressor, emit: Emit
    ) -> None:
        self.recording = recording = Recording(path)
        super().__init__(
            gateway, source, recording.domain, recording.first_buses, models, suppressor, emit, recording.timed
        )
        self._last: dict[str, tuple[int, float]] = {}  # each bus's last record: its time, and when it was due

    def close(self) -> None:
        self.recording.close()

    def _watch(self, halt: threading.Event) -> None:
        for batch in self.recording:
            if self.source.speed:
                self._pace(batch, halt)
            else:
                self._feed(batch)
            if halt.is_set():
                return
        self._finish()
        for fault in self.recording.faults():
            self._report("loss", fault)
        self._report("finished", f"replayed {self.recording.records:,} records", records=self.recording.records)

    def _pace(self, batch: Batch, halt: threading.Event) -> None:
        """Feed each record when its time comes. A step back takes no time, and a long silence is cut short."""
        times_ns = batch.records["time_ns"]
        last_ns, last_due_s = self._last.get(batch.bus, (times_ns[0], time.monotonic()))
        gaps_ns = np.clip(np.diff(times_ns, prepend=last_ns), 0, LONGEST_REPLAYED_SILENCE_NS)
        due_s = last_due_s + np.cumsum(gaps_ns) / 1e9 / self.source.speed
        self._last[batch.bus] = times_ns[-1], due_s[-1]
        done = 0
        while not halt.is_set():
            now_s = time.monotonic()
            ready = int(np.searchsorted(due_s, now_s, "right"))
            if ready > done:
                self._feed(Batch(batch.records[done:ready], batch.bus))
                done = ready
            if done == len(due_s):
                break
            if not batch.bus:  # with several buses, another's earlier frames may be still to come
                ahead_ns = 1 + int((due_s[done] - now_s) * self.source.speed * 1e9)
                self._emit(self._pipeline.advance(int(times_ns[done]) - ahead_ns))
            halt.wait(REPLAY_TICK_S)
