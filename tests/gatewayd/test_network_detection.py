"""Floods and scans with the shipped model: what is found, and how many incidents it makes."""

import numpy as np
import pytest

from benchmarks import detection, scores
from capture.records import ACK, ARP, GEONET, TCP, UDP
from gatewayd.synthetic import attacks, ordinary
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.traffic import FULL_SEGMENT, REPEATING, Traffic, address, mac_text
from gatewayd.training import corpus
from tests.networks import MODELS, generated, incidents_in, records_from
from tests.support import T0, rows_of, scan

ATTACKER, VICTIM, ROUTER = map(address, ("192.0.2.7", "198.19.0.9", "198.19.0.1"))
STAGE = Stage(ATTACKER, VICTIM, T0, 10)


def verdicts(records):
    return sorted(
        (one["family"], one["src"][0] if one["family"] != "DDoS" else one["dst"][0]) for one in incidents_in(records)
    )


def test_the_shipped_model_keeps_the_issues_figures_on_the_public_captures(data):
    """A guard against regressions. `./dev detection` has the figures on networks left out of training."""
    counts = scores.tally(detection.score(corpus.ip_captures(data), lambda _: MODELS["ip"]))
    assert min(counts["found"], counts["family"], counts["parties"]) >= 0.95 * counts["episodes"] > 50
    assert counts["incidents"] <= 1.1 * counts["found"]
    assert counts["false weeks"] + counts["false benign"] + counts["false background"] <= 1


def test_every_network_is_in_exactly_one_fold(data):
    listed = [network for fold in corpus.FOLDS for network in fold]
    assert sorted(listed) == sorted({capture.network for capture in corpus.ip_captures(data)})


def test_a_flood_hides_no_scan_of_its_own_victim():
    def build(traffic):
        attacks.distributed_flood(traffic, STAGE, rate=10_000)
        attacks.port_scan(traffic, STAGE._replace(start_s=T0 + 2), ports=100, rate=20)

    assert verdicts(generated(build)) == [("DDoS", "198.19.0.9"), ("Recon", "192.0.2.7")]


def test_a_victim_that_asks_for_forged_neighbours_is_no_scanner():
    def build(traffic):
        times = T0 + np.arange(20_000) / 2000
        sources = address("198.19.1.0") + np.arange(len(times)) % 4000
        traffic.requests(times, (sources, VICTIM, traffic.ports(len(times)), 80), TCP)
        traffic.requests(times[::10] + 0.001, (VICTIM, sources[::10], 0, 0), ARP)

    (incident,) = incidents_in(generated(build))
    assert (incident["family"], incident["dst"], incident["ports"]) == ("DDoS", ["198.19.0.9"], [80])
    assert incident["sources"] == pytest.approx(4000, rel=0.1)


def test_the_router_is_not_blamed_for_a_sweep_that_it_passes_on():
    def build(traffic):
        times, targets = T0 + np.arange(250) / 50, ROUTER + 1 + np.arange(250)
        traffic.requests(times, (ATTACKER, targets, 40_000, 80), TCP)
        traffic.requests(times + 0.001, (ROUTER, targets, 0, 0), ARP)

    assert verdicts(generated(build)) == [("Recon", "192.0.2.7")]


def test_a_few_bots_on_one_victim_are_one_distributed_flood():
    def build(traffic):
        for bot in range(5):
            traffic.emit(T0 + np.arange(30_000) / 10_000, (ATTACKER + bot, VICTIM, 4000, 80), UDP, manner=REPEATING)

    (incident,) = incidents_in(generated(build))
    assert (incident["family"], incident["sources"], len(incident["src"])) == ("DDoS", 5, 5)


@pytest.mark.parametrize("gap_s", [0.001, 5, 60, 300])
def test_a_port_scan_is_one_incident_at_any_pace(gap_s):
    def build(traffic):
        traffic.requests(T0 + gap_s * np.arange(60), (ATTACKER, VICTIM, 40_000, 1 + np.arange(60)), TCP, refused=1)

    assert verdicts(generated(build)) == [("Recon", "192.0.2.7")]


def test_a_worm_is_one_incident_with_its_password_guessing():
    assert verdicts(generated(lambda traffic: attacks.worm(traffic, STAGE))) == [("Mirai", "192.0.2.7")]


def test_a_geonetworking_flood_names_its_sender_among_the_vehicles():
    def build(traffic, rate):
        vehicles = np.resize(ROUTER + np.arange(60), 6000)
        traffic.emit(T0 + np.arange(6000) / 600, (vehicles, 0, 0, 0), GEONET, payload=300)
        traffic.emit(T0 + 3 + np.arange(5 * rate) / rate, (ATTACKER, 0, 0, 0), GEONET, payload=300)

    assert verdicts(generated(lambda traffic: build(traffic, 800))) == [("DoS", mac_text(ATTACKER))]
    assert not verdicts(generated(lambda traffic: build(traffic, 25)))


@pytest.mark.parametrize("view", ["twice", "one way"])
@pytest.mark.parametrize("act", [attacks.port_scan, attacks.flood, ordinary.browse, ordinary.transfer, ordinary.retry])
def test_how_the_tap_sees_it_does_not_change_the_verdict(act, view):
    traffic = Traffic(np.random.default_rng(1))
    act(traffic, STAGE)
    rows = traffic.rows()
    seen = np.repeat(rows, 2) if view == "twice" else rows[rows["src"] == ATTACKER]
    expected = verdicts(records_from(rows))
    assert len(expected) == (act.__module__ == attacks.__name__)
    assert verdicts(records_from(seen)) == expected


def test_offloaded_packets_count_as_the_segments_that_they_stand_for():
    def upload(segments):
        times = T0 + np.arange(0, 4000, segments) / 4000
        ends = ATTACKER, VICTIM, 4000, 443
        return generated(lambda traffic: traffic.emit(times, ends, TCP, detail=ACK, payload=segments * FULL_SEGMENT))

    plain, merged = ([(row["packets_1s"], row["packet_size_1s"]) for row in rows_of("ip", upload(n))] for n in (1, 40))
    assert plain == merged != []


@pytest.mark.parametrize(
    "name", ["formats/pcap/other/router-boot-clock-jump.pcap", "formats/pcap/other/coap-mqtt.pcap"]
)
def test_a_clock_that_leaps_raises_nothing(data, name):
    incidents, summary = scan(data / name)
    assert (incidents, summary["faults"]) == ([], [])
