"""The daemon: watchers put events in a queue, and one thread stores, sends and shows them, in that order."""

import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Self

from gatewayd.config import Config, default_state_dir
from gatewayd.connections import OwnConnections
from gatewayd.health import health_event
from gatewayd.incidents import Event
from gatewayd.pipeline import Models
from gatewayd.store import Store
from gatewayd.suppression import Suppressor
from gatewayd.watchers import LiveWatcher, ReplayWatcher, Watcher

QUEUED_EVENTS = 10_000  # past this, watchers wait, and the kernel counts what it has to drop
IDLE_S = 0.25
FAREWELL_S = 1.0  # for the broker to accept the last events; what it does not stays in the outbox


class Daemon:
    """Making one opens every source and the database, and raises InputError if any cannot be used."""

    def __init__(self, config: Config, show: Callable[[Event], None]) -> None:
        self._name = config.name
        self._show = show
        self._events: queue.Queue[Event] = queue.Queue(QUEUED_EVENTS)
        self._wake = threading.Event()
        self._uplink = None
        self._outbox_overflowing = False
        self.watchers: list[Watcher] = []
        models = Models(list(config.models))
        for rule in config.suppress:
            rule.check_families(models.families())
        own = OwnConnections()
        state_dir = config.state_dir or default_state_dir()
        with ExitStack() as resources:
            if config.mqtt:
                from gatewayd.uplink import Uplink

                self._uplink = resources.enter_context(closing(Uplink(config.mqtt, self._name, self._wake.set, own)))
            for source in config.sources:
                suppressor = Suppressor(config.suppress, [source.label])
                watcher = (
                    ReplayWatcher(self._name, source, source.file, models, suppressor, self._emit)
                    if source.file
                    else LiveWatcher(self._name, source, models, suppressor, self._emit, state_dir, own)
                )
                self.watchers.append(resources.enter_context(closing(watcher)))
            self._store = resources.enter_context(Store(state_dir))
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Until told to stop. An error in a watcher stops the rest and is raised: better down than blind."""
        if self._uplink:
            self._uplink.start()
        left_open = self._store.unfinished()  # by a crash or a power cut
        self._announce([event | {"seq": event["seq"] + 1, "state": "closed"} for event in left_open])
        halt = threading.Event()
        with ThreadPoolExecutor(len(self.watchers), "watcher") as pool:
            runs = [pool.submit(watcher.run, halt) for watcher in self.watchers]
            try:
                while not should_stop() and not any(map(_failed, runs)):
                    self._serve(IDLE_S)
            finally:
                halt.set()
                while not all(run.done() for run in runs):
                    self._serve(0.02)
        deadline = time.monotonic() + FAREWELL_S
        while self._serve(0.02) and time.monotonic() < deadline:
            pass
        for run in runs:
            run.result()

    def _emit(self, events: list[Event]) -> None:
        for event in events:
            self._events.put(event)
            self._wake.set()

    def _serve(self, wait_s: float) -> bool:
        self._wake.wait(wait_s)
        self._wake.clear()
        return self._announce([self._events.get() for _ in range(self._events.qsize())])

    def _announce(self, events: list[Event]) -> bool:
        """Returns whether the broker has yet to answer some."""
        try:
            awaited = self._store_and_send(events)
        except sqlite3.Error as error:  # a full or failing disk must not end detection or delivery
            self._store = self._resources.enter_context(Store(None))
            if self._uplink:
                self._uplink.rewind()
            summary = f"cannot store events ({error}); until a restart they are kept only in memory"
            events = [*events, health_event(self._name, "store", "storage", summary)]
            awaited = self._store_and_send(events)
        for event in events:
            self._show(event)
            if self._uplink and "goal_s" in event:
                self._uplink.note_learning(event["source"], event["learned_s"] / event["goal_s"])
        return awaited

    def _store_and_send(self, events: list[Event]) -> bool:
        if events:
            overflowing = self._store.add(events, to_send=self._uplink is not None) > 0
            if overflowing and not self._outbox_overflowing:
                summary = "the outbox is full, so the oldest unsent messages are being dropped"
                events.append(health_event(self._name, "store", "outbox", summary))
                self._store.add(events[-1:], to_send=True)
            self._outbox_overflowing = overflowing
        return self._uplink.pump(self._store) if self._uplink else False


def _failed(run: Future[None]) -> bool:
    return run.done() and run.exception() is not None
