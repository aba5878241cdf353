"""Learning a network, from files and live, and what its baseline then changes."""

import json

import numpy as np
import pytest

from capture.records import ARP, TCP, UDP
from features.baseline import Baseline, dump_baseline, load_baseline
from gatewayd.sites import FROM_FILES, Lesson
from gatewayd.synthetic.ordinary import neighbours
from gatewayd.synthetic.traffic import ARP_REQUEST, GIVEN, Traffic, address, said
from gatewayd.synthetic.wire import write_pcap
from tests.networks import generated, incidents_in, replay
from tests.support import T0, gatewayd, having, scan

CAMERA, MONITOR, ROUTER, INTRUDER = (address(f"192.168.7.{number}") for number in (20, 5, 1, 66))
CLOUD, STRANGER = address("203.0.113.10"), address("198.51.100.77")
HOUR_S = 3600


def upload(traffic, start_s, host, camera=CAMERA, megabytes=0.1):
    traffic.sessions(np.array([T0 + start_s]), (camera, host), 443, 1, (megabytes * 1e6, 300))


def look_up(traffic, start_s, camera=CAMERA):
    ends = camera, ROUTER, 5300, 53
    traffic.emit(T0 + start_s, ends, UDP, manner=GIVEN, **said("query"))
    traffic.emit(T0 + start_s + 0.01, ends, UDP, True, manner=GIVEN, **said("answer"))


def life(traffic, camera=CAMERA):
    """An hour in which the camera sends a clip every five minutes."""
    for start_s in range(0, HOUR_S, 300):
        traffic.arp(T0 + start_s, camera, ROUTER, ARP_REQUEST, CAMERA)
        look_up(traffic, start_s + 1, camera)
        upload(traffic, start_s + 2, CLOUD, camera)


def sweep(traffic, start_s, scanner=MONITOR, hosts=100):
    targets = neighbours(traffic.rng, hosts, in_order=True)
    traffic.requests(T0 + start_s + np.arange(hosts) / 50, (scanner, targets, 0, 0), ARP)


def learned(build, batch_size=4096):
    _, pipeline = replay(generated(build), batch_size, lesson=FROM_FILES)
    return Baseline({}, pipeline.site.take_stock(FROM_FILES))


@pytest.fixture(scope="module")
def baseline():
    return learned(life)


def watched(baseline, *acts):
    records = generated(lambda traffic: [act(traffic) for act in acts])
    return [(one["family"], one["src"], one["dst"][0]) for one in incidents_in(records, baseline=baseline)]


def leak(traffic, camera=CAMERA):
    upload(traffic, 1000, STRANGER, camera, megabytes=1)


def test_a_camera_that_uploads_to_a_new_host_is_an_anomaly_but_only_with_a_baseline(baseline):
    assert watched(baseline, life, leak) == [("Anomaly", ["192.168.7.20"], "198.51.100.77")]
    assert watched(baseline, life) == watched(None, life, leak) == []


def test_a_cloud_server_that_has_moved_is_no_anomaly(baseline):
    assert not watched(baseline, life, lambda traffic: look_up(traffic, 999), leak)


def test_a_device_is_followed_to_its_new_address_and_the_next_holder_of_its_old_one_is_not_judged(baseline):
    moved = CAMERA + 7
    assert not watched(baseline, lambda traffic: life(traffic, moved))
    found = watched(baseline, lambda traffic: life(traffic, moved), lambda traffic: leak(traffic, moved))
    assert found == [("Anomaly", ["192.168.7.27"], "198.51.100.77")]
    assert not watched(baseline, lambda traffic: traffic.arp(T0, CAMERA, ROUTER, ARP_REQUEST, INTRUDER), leak)


def test_a_known_attack_by_a_learned_device_is_one_incident_and_not_an_anomaly_as_well(baseline):
    def creep(traffic):  # slow enough to be an anomaly first
        traffic.requests(T0 + 3.0 * np.arange(90), (CAMERA, address("192.168.7.100") + np.arange(90), 0, 0), ARP)

    events, _ = replay(generated(creep), baseline=baseline)
    assert (events[0]["family"], events[-1]["family"]) == ("Anomaly", "Recon")
    assert [(event["id"], event["seq"]) for event in events] == [(events[0]["id"], 1 + n) for n in range(len(events))]


def monitored(traffic):
    life(traffic)
    for start_s in range(0, HOUR_S, 900):
        sweep(traffic, start_s)


def test_the_sites_own_scanner_is_quiet_and_counted_but_not_another_or_a_far_larger_scan():
    usual = learned(monitored)
    events, pipeline = replay(generated(monitored), baseline=usual)
    assert not events
    assert pipeline.suppressor.counts["baseline"] > 0
    assert [one[:2] for one in watched(usual, lambda traffic: sweep(traffic, 0, INTRUDER))] == [
        ("Recon", ["192.168.7.66"])
    ]
    assert [one[0] for one in watched(usual, lambda traffic: sweep(traffic, 0, hosts=2000))] == ["Recon"]


def infected(traffic):
    life(traffic)
    sweep(traffic, 990, CAMERA)
    leak(traffic)


def test_an_attack_during_the_learning_stays_out_of_the_baseline_at_any_batch_size():
    tainted = learned(infected)
    assert tainted == learned(infected, batch_size=7)
    assert not tainted.network.habits
    assert [one[0] for one in watched(tainted, life, leak)] == ["Anomaly"]


def test_live_learning_says_when_it_is_done_and_then_judges():
    def build(traffic):
        life(traffic)
        upload(traffic, 3000, STRANGER, megabytes=1)

    events, pipeline = replay(generated(build), 50, lesson=Lesson(goal_s=1800))
    assert [notice.kind for notice in pipeline.notices()] == ["no_baseline", "learned"]
    assert [one["family"] for one in having(events, state="closed")] == ["Anomaly"]


def write(path, *acts):
    traffic = Traffic(np.random.default_rng(0))
    for act in acts:
        act(traffic)
    with path.open("wb") as file:
        write_pcap(file, traffic.rows())
    return path


def test_learn_scan_and_extend_from_the_command_line(tmp_path):
    clean, later, kept = (
        write(tmp_path / "clean.pcap", monitored),
        write(tmp_path / "later.pcap", life, leak),
        tmp_path / "b",
    )
    result = gatewayd("learn", clean, "-o", kept)
    assert "learned as ordinary" in result.stderr
    assert "Recon from 192.168.7.5" in result.stdout
    assert "192.168.7.20" in gatewayd("baseline", kept).stdout
    (incident,), _ = scan(later, "--baseline", kept)
    assert (incident["family"], incident["why"][0]["feature"]) == ("Anomaly", "strange_upload")
    assert gatewayd("learn", later, "--extend", kept, "-o", kept).returncode == 0
    incidents, summary = scan(later, clean, "--baseline", kept)
    assert not incidents
    assert summary["suppressed"]["baseline"] > 0


def test_a_baseline_survives_its_file(baseline, tmp_path):
    (tmp_path / "b").write_text(dump_baseline(baseline))
    assert load_baseline(tmp_path / "b") == baseline


@pytest.mark.parametrize(
    ("field", "value"),
    [("address", "camera"), ("mac", "02"), ("peers", ["x"]), ("services", ["https"]), ("peaks", [1]), ("names", [-1])],
)
def test_a_damaged_device_is_refused_in_one_line(baseline, tmp_path, field, value):
    document = json.loads(dump_baseline(baseline))
    document["network"]["devices"][0][field] = value
    (tmp_path / "b").write_text(json.dumps(document))
    result = gatewayd("baseline", tmp_path / "b")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "damaged" in result.stderr


def test_forged_private_sources_do_not_become_devices():
    def build(traffic):
        life(traffic)
        sources = address("10.0.0.0") + np.arange(5000)
        traffic.requests(T0 + 50 + np.arange(5000) / 1000, (sources, CAMERA, 4000, 80), TCP, answered=1)

    assert len(learned(build).network.devices) <= 2
