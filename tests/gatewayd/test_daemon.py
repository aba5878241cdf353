import resource
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from capture.errors import InputError
from gatewayd import store
from gatewayd.config import Config, Source
from gatewayd.daemon import Daemon
from gatewayd.pipeline import Pipeline
from gatewayd.store import Store
from tests.support import GATEWAYD, eventually, having, running, scan, stored, write_scan


@pytest.fixture
def recording(tmp_path):
    return write_scan(tmp_path / "scan.pcap")


def replayed(recording, speed=0):
    with running(Config((Source(file=recording, speed=speed),), "box", recording.parent)) as events:
        eventually(lambda: having(events, kind="finished"))
    return events


@pytest.mark.parametrize("speed", [0, 10])
def test_a_replay_at_any_speed_finds_what_scan_finds(recording, speed):
    began = time.monotonic()
    (closed,) = having(replayed(recording, speed), state="closed")
    assert not speed or time.monotonic() - began > 4.9 / speed
    (scanned,), _ = scan(recording)
    assert closed | {name: scanned[name] for name in ("id", "gateway", "source")} == scanned


def test_replaying_a_file_again_stores_its_incident_once(recording, tmp_path):
    assert having(replayed(recording), type="incident") == having(replayed(recording), type="incident")
    assert len(stored(tmp_path)) == 1


def test_an_incident_left_open_by_a_power_cut_is_closed_at_the_next_start(recording, tmp_path):
    opened = replayed(recording)[0]
    with Store(tmp_path) as state:
        state.add([opened], to_send=False)
    recording.write_bytes(b"")
    assert having(replayed(recording), type="incident") == stored(tmp_path) == [opened | {"state": "closed", "seq": 2}]


def test_a_cut_replay_is_reported(recording):
    recording.write_bytes(recording.read_bytes()[:-5])
    (loss,) = having(replayed(recording), kind="loss")
    assert "cut short at byte" in loss["summary"]


def test_a_fault_in_a_watcher_stops_the_daemon_and_does_not_leave_it_blind(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(Pipeline, "feed", lambda *_: 1 / 0)
    with Daemon(Config((Source(file=recording),), "box", tmp_path), print) as daemon, pytest.raises(ZeroDivisionError):
        daemon.run(lambda: False)


def test_a_full_disk_is_reported_and_incidents_still_go_out(broker, recording, tmp_path):
    with Store(tmp_path):
        pass
    config = tmp_path / "box.yaml"
    config.write_text(f"state_dir: .\nmqtt:\n  url: {broker.url}\nsources:\n- {{file: scan.pcap, speed: 2}}")
    messages = broker.subscribe("gatewayd/+/#")
    with subprocess.Popen(
        [GATEWAYD, "run", "-c", config], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stderr.readline()
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
            eventually(lambda: having(messages, kind="storage") and having(messages, state="closed"))
        finally:
            process.kill()


def test_two_daemons_cannot_share_a_database(tmp_path):
    with Store(tmp_path), pytest.raises(InputError, match="another gatewayd is using it"):
        Store(tmp_path)


def test_a_database_from_a_later_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "gatewayd.db")) as database:
        database.execute(f"PRAGMA user_version = {store.VERSION + 1}")
    before = (tmp_path / "gatewayd.db").read_bytes()
    with pytest.raises(InputError, match="upgrade gatewayd"):
        Store(tmp_path)
    assert (tmp_path / "gatewayd.db").read_bytes() == before


def test_a_full_outbox_drops_its_oldest_and_counts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_ROWS", 3)
    with Store(tmp_path) as state:
        assert state.add([{"type": "health", "number": number} for number in range(5)], to_send=True) == 2
    assert [event["number"] for event in stored(tmp_path, "outbox")] == [2, 3, 4]
