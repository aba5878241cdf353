"""The generated files that speed.py times. They stay files: nothing here is ever sent."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from capture.records import ACK, PSH, SYN, TCP
from gatewayd.synthetic import vehicle
from gatewayd.synthetic.traffic import ROW, address
from gatewayd.synthetic.wire import write_pcap

START_S = 1_700_000_000
PACKETS_PER_S = 50_000
PACKET_BYTES, PAYLOAD_BYTES = 64, 10
CHUNK = 500_000


def _chunks(packets: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.void]]]:
    for first in range(0, packets, CHUNK):
        numbers = np.arange(first, min(first + CHUNK, packets))
        rows = np.zeros(len(numbers), ROW)
        rows["time"], rows["protocol"] = START_S + numbers / PACKETS_PER_S, TCP
        yield numbers, rows


def write_flows(path: Path, packets: int, flows: int = 20_000, hosts: int = 2000, servers: int = 20) -> None:
    """TCP flows with a handshake and true sequence numbers. The nth busiest has 1/n of the first's share."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, flows + 1)
    clients = address("10.1.0.1") + rng.permutation(flows) % hosts
    targets = address("10.2.0.1") + rng.integers(0, servers, flows)
    services = rng.choice([80, 443, 1883, 8883], flows)
    seen = np.zeros(flows, np.int64)
    with path.open("wb") as file:
        for numbers, rows in _chunks(packets):
            flow = rng.choice(flows, len(rows), p=shares / shares.sum())
            order = np.argsort(flow, kind="stable")
            turn = np.empty(len(rows), np.int64)  # how many packets the flow has had
            turn[order] = np.arange(len(rows)) - np.searchsorted(flow[order], flow[order]) + seen[flow[order]]
            seen += np.bincount(flow, minlength=flows)
            reply = turn % 2 == 1
            for near, far, ours, theirs in (
                ("src", "dst", clients[flow], targets[flow]),
                ("src_port", "dst_port", 20_000 + flow, services[flow]),
            ):
                rows[near], rows[far] = np.where(reply, theirs, ours), np.where(reply, ours, theirs)
            rows["detail"] = np.select([turn == 0, turn == 1], [SYN, SYN | ACK], ACK | PSH)
            rows["payload"] = PAYLOAD_BYTES * (turn > 1)
            rows["seq"] = np.where(turn > 1, 1 + PAYLOAD_BYTES * (turn // 2 - 1), 0)
            rows["ack"] = np.where(turn > 0, 1 + PAYLOAD_BYTES * ((turn - 1) // 2), 0)
            write_pcap(file, rows, PACKET_BYTES, header=numbers[0] == 0)


def write_flood(path: Path, packets: int) -> None:
    """SYNs to one port of one host, each from an address that no other has."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for numbers, rows in _chunks(packets):
            rows["src"] = address("16.0.0.0") + numbers * 0x9E3779B1 % (1 << 28)  # odd, so none comes twice
            rows["dst"], rows["dst_port"], rows["detail"] = address("10.2.0.1"), 80, SYN
            rows["src_port"], rows["seq"] = rng.integers(1024, 1 << 16, len(rows)), rng.integers(0, 1 << 32, len(rows))
            write_pcap(file, rows, PACKET_BYTES, header=numbers[0] == 0)


def write_drive(path: Path, frames: int) -> None:
    """Whole minutes of the demo's kind of vehicle, a second apart, until there are at least this many frames."""
    rng = np.random.default_rng(0)
    start_s = START_S
    with path.open("wb") as file:
        while frames > 0:
            minute = vehicle.drive(0, rng, start_s, 60)
            vehicle.write_candump(file, minute)
            frames, start_s = frames - len(minute), start_s + 61
