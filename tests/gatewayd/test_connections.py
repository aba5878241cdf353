"""The daemon's own uplink is left out, and nothing else is."""

import socket

import numpy as np
import pytest

from capture.records import PACKET, TCP, UDP
from gatewayd import connections
from gatewayd.config import Config, Mqtt, Source
from gatewayd.connections import End, OwnConnections
from gatewayd.pipeline import Pipeline
from tests.hosts import CLIENT, GATEWAY, GATEWAY_V6
from tests.support import eventually, free_port, having, running, stored, write_scan

OURS, BROKER = ("192.0.2.2", 40_000), ("192.0.2.9", 1883)


def packets(*flows):
    records = np.zeros(len(flows), PACKET)
    for record, (*ends, protocol) in zip(records, flows, strict=True):
        record["protocol"] = protocol
        for side, end in zip(("src", "dst"), ends, strict=True):
            record[side], record[f"{side}_port"] = np.frombuffer(End.of(*end).address, np.uint64), end[1]
    return records


@pytest.fixture
def analysed(monkeypatch):
    """The ports and the payload's size of each TCP packet that reaches a pipeline."""
    ports, feed = [], Pipeline.feed

    def spy(pipeline, batch):
        ports.extend(batch.records[["src_port", "dst_port", "payload"]][batch.records["protocol"] == TCP].tolist())
        return feed(pipeline, batch)

    monkeypatch.setattr(Pipeline, "feed", spy)
    return ports


def test_a_packet_that_differs_from_the_uplink_in_anything_is_kept():
    own = OwnConnections()
    own.note(End.of(*OURS), End.of(*BROKER))
    others = [
        ((OURS[0], 40_001), BROKER, TCP),
        (OURS, (BROKER[0], 22), TCP),
        (("192.0.2.66", 40_000), BROKER, TCP),
        (BROKER, ("192.0.2.66", 40_000), TCP),
        ((BROKER[0], 40_000), (OURS[0], 1883), TCP),
        (("::192.0.2.2", 40_000), BROKER, TCP),
        (OURS, BROKER, UDP),
    ]
    kept = own.without(packets((OURS, BROKER, TCP), *others, (BROKER, OURS, TCP)))
    assert kept.dtype == PACKET
    assert (kept == packets(*others)).all()


def test_an_old_connection_is_not_left_out_for_ever():
    own, flows = OwnConnections(), [((OURS[0], port), BROKER, TCP) for port in range(connections.REMEMBERED + 2)]
    for ours, theirs, _ in flows:
        own.note(End.of(*ours), End.of(*theirs))
    assert own.without(packets(*flows))["src_port"].tolist() == [0, 1]


@pytest.mark.parametrize("backend", ["ring", "scapy"])
def test_the_uplink_is_left_out_but_another_client_of_its_broker_is_not(hosts, broker, tmp_path, analysed, backend):
    config = Config((Source(interface="lo", backend=backend),), "box", tmp_path, mqtt=Mqtt(broker.url))
    with running(config) as events:
        status = broker.subscribe("gatewayd/box/status")
        eventually(lambda: having(status, state="online"))
        subscriber = broker._clients[0].socket().getsockname()[1]
    assert {src + dst - broker.port for src, dst, _ in analysed if broker.port in (src, dst)} == {subscriber}
    (report,) = having(events, kind="suppressed")
    assert report["uplink_packets"] >= 5


def test_no_byte_that_the_uplink_causes_is_analysed(hosts, broker, tmp_path, analysed):
    sources = Source(interface="lo"), Source(file=write_scan(tmp_path / "scan.pcap"), speed=0)
    with running(Config(sources, "box", tmp_path, mqtt=Mqtt(broker.url))) as events:
        eventually(lambda: having(events, kind="finished") and not stored(tmp_path, "outbox"))
    assert not any(payload for _, _, payload in analysed)
    assert having(events, kind="suppressed")[0]["uplink_packets"] >= 8


@pytest.mark.parametrize("host", [GATEWAY, f"[{GATEWAY_V6}]"])
def test_failed_attempts_are_left_out_too(hosts, tmp_path, analysed, caplog, host):
    mqtt = Mqtt(f"mqtt://{host}:1883", allow_plaintext=True)
    with running(Config((Source(interface="lo"),), "box", tmp_path, mqtt=mqtt)) as events:
        eventually(lambda: "cannot connect" in caplog.text)
    assert not [ports for ports in analysed if 1883 in ports]
    assert having(events, kind="suppressed")[0]["uplink_packets"] >= 2


def test_the_brokers_host_is_still_watched(hosts, tmp_path):
    mqtt = Mqtt(f"mqtt://{CLIENT}:1883", allow_plaintext=True)
    with running(Config((Source(interface="lan"),), "box", tmp_path, mqtt=mqtt)) as events:
        hosts.knock(range(1800, 2100))
        assert eventually(lambda: having(events, family="Recon"))[0]["src"] == [CLIENT]


def test_a_name_with_a_dead_address_first_still_connects(broker, monkeypatch):
    found = [(socket.AF_INET, 0, 0, "", ("127.0.0.1", port)) for port in (free_port(), broker.port)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    with OwnConnections().connect("broker", 1883, 3) as sock:
        assert (sock.getpeername()[1], sock.gettimeout()) == (broker.port, 3)
