"""Builders and real parts that several test modules share."""

import json
import os
import pwd
import shutil
import signal
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from capture.batch import Batch
from capture.recording import Recording
from capture.records import FRAME, PACKET
from features.schema import SCHEMAS
from features.stream import RowStream
from features.subjects import parties
from gatewayd.daemon import Daemon
from gatewayd.synthetic import attacks
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.traffic import Traffic, address
from gatewayd.synthetic.wire import write_pcap

GATEWAYD = str(Path(sys.executable).with_name("gatewayd"))
T0 = 1_700_000_100  # a multiple of every window's length


def require(condition, reason):
    """A missing part skips the test on a developer's machine, and fails it in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def gatewayd(*arguments, **options):
    return subprocess.run([GATEWAYD, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def scan(*arguments):
    result = gatewayd("scan", *arguments, "--format", "json")
    assert result.returncode == 0, result.stderr
    *incidents, summary = map(json.loads, result.stdout.splitlines())
    return incidents, summary


def eventually(probe, seconds=15):
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def pcap_bytes(timed_packets, link=1):
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link)
    return header + b"".join(
        struct.pack("<IIII", *divmod(round(seconds * 1e6), 10**6), len(data), len(data)) + data
        for seconds, data in ((seconds, bytes(packet)) for seconds, packet in timed_packets)
    )


def read_all(path):
    with Recording(path) as recording:
        dtype = PACKET if recording.domain == "ip" else FRAME
        parts = [np.empty(0, dtype), *(batch.records.copy() for batch in recording)]
    return np.concatenate(parts, dtype=dtype), recording


def write_scan(path, start_s=T0):
    """192.0.2.7 probes 500 ports on 192.0.2.9 in 5 s."""
    traffic = Traffic(np.random.default_rng(3))
    attacks.port_scan(traffic, Stage(address("192.0.2.7"), address("192.0.2.9"), start_s, 5), ports=500, rate=100)
    with path.open("wb") as file:
        write_pcap(file, traffic.rows())
    return path


def rows_of(domain, records, batch_size=None, **options):
    """Each row as a dict of its features, with `kind`, `time` and `who`."""
    schema, found = SCHEMAS[domain], []

    def keep(_, rows, subjects):
        for row, subject in zip(rows.tolist(), subjects, strict=True):
            labels = {"kind": schema.kinds[subject["kind"]], "time": subject["time_ns"] / 1e9 - T0}
            found.append(dict(zip(schema.index, row, strict=True)) | labels | {"who": parties(domain, subject)})

    stream = RowStream(domain, keep, **options)
    for start in range(0, len(records), batch_size or len(records)):
        stream.feed(Batch(records[start : start + (batch_size or len(records))]))
    stream.finish()
    return found


def assert_row(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, nan_ok=True, rel=1e-5)


@contextmanager
def running(config):
    """The daemon on a thread of this process. Yields the events that it shows."""
    events, stop = [], threading.Event()
    with Daemon(config, events.append) as daemon, ThreadPoolExecutor(1) as pool:
        run = pool.submit(daemon.run, stop.is_set)
        try:
            yield events
        finally:
            stop.set()
            run.result(10)


@contextmanager
def service(*arguments):
    """`gatewayd run` as a process that has begun to watch. It is stopped as systemd would, and must exit well."""
    command = [GATEWAYD, "run", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "is watching" in process.stderr.readline()
            yield process
            process.terminate()
            assert process.wait(10) in (0, -signal.SIGKILL), process.stderr.read()
        finally:
            process.kill()


def stored(folder, table="incidents"):
    with closing(sqlite3.connect(folder / "gatewayd.db")) as database:
        return [json.loads(text) for (text,) in database.execute(f"SELECT event FROM {table}")]


def having(events, **fields):
    return [event for event in events if fields.items() <= event.items()]


class Broker:
    """A real Mosquitto on loopback: `port` is plain and open to all, until `configure` says more."""

    def __init__(self, folder):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        require(self.program, "Mosquitto is not installed")
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.extra = []
        self._clients = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for client in self._clients:
            client.disconnect()
            client.loop_stop()
        self.stop()

    def start(self):
        user = pwd.getpwuid(os.geteuid()).pw_name
        lines = [f"user {user}", "allow_anonymous true", f"listener {self.port} 127.0.0.1", *self.extra]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen(
            [self.program, "-c", self.folder / "mosquitto.conf"], stderr=subprocess.DEVNULL
        )
        eventually(self._listening)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def reload(self):
        self._process.send_signal(signal.SIGHUP)

    def configure(self, *lines):
        self.stop()
        self.extra = lines
        self.start()

    def subscribe(self, topic):
        """A list that fills with the messages, each parsed and given its `qos`."""
        messages, ready = [], threading.Event()
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe(topic, qos=1)
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _c, _d, message: messages.append(json.loads(message.payload) | {"qos": message.qos})
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        assert ready.wait(5)
        return messages

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
