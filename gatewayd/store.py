"""The SQLite database: each incident's latest state, health events, and the outbox of what MQTT still owes.

An event is on disk, and in the outbox, in one transaction before anyone is told of it.
"""

import fcntl
import json
import os
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from capture.errors import InputError
from gatewayd.incidents import Event

VERSION = 1
FILE_NAME = "gatewayd.db"
MAX_ROWS = 100_000  # in each table; past it the oldest go
TABLES = f"""
    BEGIN;
    CREATE TABLE incidents (id TEXT UNIQUE NOT NULL, state TEXT NOT NULL, stored_at REAL NOT NULL, event TEXT NOT NULL);
    CREATE INDEX unfinished ON incidents (state) WHERE state != 'closed';
    CREATE TABLE health (stored_at REAL NOT NULL, event TEXT NOT NULL);
    CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, event TEXT NOT NULL);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
TOPICS = {"incident": "incidents", "health": "health"}


class Store:
    """Use it from one thread. With no folder it lives in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._lock = _lock_folder(folder) if folder else None
        path = folder / FILE_NAME if folder else ":memory:"
        try:
            self._db = sqlite3.connect(path, timeout=1, check_same_thread=False)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise InputError(f"{path}: state format {version}, but this release reads {VERSION}; upgrade gatewayd")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" + TABLES * (not version))
        except sqlite3.Error as error:
            raise InputError(f"{path}: {error}; move the file aside, or choose another `state_dir`") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()
        if self._lock is not None:
            os.close(self._lock)

    def add(self, events: Sequence[Event], to_send: bool) -> int:
        """Returns how many unsent messages had to make room."""
        with self._db:
            for event in events:
                text = json.dumps(event)
                if event["type"] == "incident":
                    row = event["id"], event["state"], time.time(), text
                    self._db.execute(
                        "INSERT INTO incidents VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                        "SET state = excluded.state, stored_at = excluded.stored_at, event = excluded.event",
                        row,
                    )
                else:
                    self._db.execute("INSERT INTO health VALUES (?, ?)", (time.time(), text))
                if to_send:
                    self._db.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", (TOPICS[event["type"]], text))
            self._trim("incidents")
            self._trim("health")
            return self._trim("outbox")

    def unfinished(self) -> list[Event]:
        return [json.loads(text) for (text,) in self._db.execute("SELECT event FROM incidents WHERE state != 'closed'")]

    def unsent(self, after: int, most: int) -> list[tuple[int, str, str]]:
        """Number, topic and text, oldest first."""
        return self._db.execute(
            "SELECT * FROM outbox WHERE number > ? ORDER BY number LIMIT ?", (after, most)
        ).fetchall()

    def forget_sent(self, numbers: Sequence[int]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM outbox WHERE number = ?", [(number,) for number in numbers])

    def _trim(self, table: str) -> int:
        newest = f"SELECT max(rowid) FROM {table}"
        return self._db.execute(f"DELETE FROM {table} WHERE rowid <= ({newest}) - ?", (MAX_ROWS,)).rowcount


def _lock_folder(folder: Path) -> int:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / FILE_NAME).touch(0o600)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; set `state_dir` to a folder that this user can write") from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise InputError(f"{folder}: another gatewayd is using it; give each its own `state_dir`") from None
    return lock
