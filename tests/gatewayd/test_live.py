"""From a real interface or bus to a subscriber of a real broker."""

import json
import subprocess
import time

import can
import pytest

from features.baseline import load_baseline
from gatewayd.config import Can, Config, Mqtt, Source
from tests.hosts import CLIENT, CLIENT_V6, GATEWAY, GATEWAY_V6, ip
from tests.support import GATEWAYD, eventually, having, running, service, stored, write_scan


@pytest.mark.parametrize("backend", ["ring", "scapy"])
def test_connection_attempts_reach_a_subscriber_as_one_incident(hosts, broker, tmp_path, backend):
    config = tmp_path / "gateway.yaml"
    config.write_text(
        f"gateway: truck-17\nstate_dir: state\nmqtt: {{url: '{broker.url}'}}\n"
        f"sources:\n  - {{name: cab, interface: lan, backend: {backend}}}\n"
    )
    messages = broker.subscribe("gatewayd/truck-17/incidents")
    with service("-c", config) as process:
        began = time.time()
        hosts.knock(range(1, 501))
        (opened,) = eventually(lambda: having(messages, state="open"))
        assert json.loads(process.stdout.readline())["kind"] == "no_baseline"
        assert json.loads(process.stdout.readline()) | {"qos": 1} == opened
    (closed,) = eventually(lambda: having(messages, state="closed"))
    assert having([opened, closed], id=opened["id"], family="Recon", source="cab", src=[CLIENT], dst=[GATEWAY], qos=1)
    assert closed["summary"] == f"{CLIENT} probed 500 ports on {GATEWAY}"
    assert began <= closed["start"] <= closed["detected"] < began + 6
    assert [event | {"qos": 1} for event in stored(tmp_path / "state")] == [closed]
    assert stored(tmp_path / "state", "outbox") == []
    assert CLIENT in [one.address for one in load_baseline(tmp_path / "state/cab.baseline").network.devices]


def test_a_flood_on_a_virtual_bus_reaches_a_subscriber_and_closes_in_silence(broker, tmp_path):
    messages = broker.subscribe("gatewayd/car/incidents")
    config = Config((Source("body", can=Can("body", "virtual")),), "car", tmp_path, mqtt=Mqtt(broker.url))
    with running(config), can.Bus("body", "virtual") as bus:
        for number in range(3000):
            bus.send(can.Message(arbitration_id=0x001, is_extended_id=False, data=bytes(8)))
            time.sleep(0.002 * (number % 10 == 0))
        (closed,) = eventually(lambda: having(messages, state="closed"))
        assert bus.recv(0) is None
    assert having(messages, id=closed["id"], family="DoS", source="body", can_ids=["0x001"], qos=1) == messages
    assert (messages[0]["state"], closed["count"]) == ("open", pytest.approx(3000, abs=50))


def test_several_sources_are_watched_at_once(hosts, tmp_path):
    sources = Source(interface="lan"), Source(file=write_scan(tmp_path / "old.pcap"), speed=0)
    with running(Config((*sources, Source(can=Can("idle", "virtual"))), "box", tmp_path)) as events:
        hosts.knock(range(1, 301), GATEWAY_V6)
        eventually(lambda: having(events, source="lan", family="Recon", src=[CLIENT_V6]))
        eventually(lambda: having(events, source="old.pcap", family="Recon", state="closed"))


@pytest.mark.parametrize("backend", ["ring", "scapy"])
def test_an_unplugged_interface_is_reported_and_watched_again_when_it_returns(hosts, tmp_path, backend):
    with running(Config((Source(interface="lan", backend=backend),), "box", tmp_path)) as events:
        ip("link del lan")
        eventually(lambda: having(events, type="health", kind="blind"))
        hosts.plug_in()
        eventually(lambda: having(events, type="health", kind="recovered"))
        hosts.knock(range(1, 301))
        eventually(lambda: having(events, family="Recon"))


def test_a_missing_permission_says_what_to_do(hosts, tmp_path):
    command = ["setpriv", "--bounding-set=-net_raw", GATEWAYD, "run", "-i", "lan", "--state-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "lan: capturing needs CAP_NET_RAW; run as root" in result.stderr
