from datetime import datetime

import numpy as np
import pytest

from features.subjects import Parties
from features.vehicle.baseline import id_text
from gatewayd import suppression
from gatewayd.apprentice import Apprentice
from gatewayd.config import Config, Source
from gatewayd.suppression import Suppressor
from gatewayd.synthetic import attacks, tampering
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.tampering import Target
from gatewayd.synthetic.traffic import Traffic, address
from gatewayd.synthetic.wire import write_pcap
from tests.rules import rules_of, write_rules
from tests.support import T0, eventually, gatewayd, having, running, scan, write_scan
from tests.vehicles import car, outing, watched

IN, ALSO_IN, OUT, MAC = "192.0.2.7", "192.0.2.8", "198.51.100.1", "02:00:00:00:00:0a"
NET = "192.0.2.0/24"
NOW_NS = T0 * 10**9


@pytest.mark.parametrize(
    ("rule", "who", "hidden"),
    [
        (f"src: {NET}", Parties((IN,), (OUT,)), True),
        (f"src: {NET}", Parties((OUT,), (IN,)), False),
        (f"dst: {NET}", Parties((OUT,), (IN,)), True),
        (f"host: {NET}", Parties((OUT,), (IN,)), True),
        (f"host: {NET}", Parties((IN,), (OUT,)), True),
        (f"host: {NET}", Parties((OUT,), (OUT,)), False),
        (f"src: {NET}", Parties((IN, ALSO_IN, IN, OUT), (OUT,)), True),
        (f"src: {NET}", Parties((IN, ALSO_IN, OUT, OUT), (OUT,)), False),
        (f"src: {NET}", Parties((IN, OUT), (OUT,)), False),
        (f"src: {NET}", Parties((), (IN,)), False),
        (f"src: [{IN}, {OUT}]", Parties((IN, OUT, ALSO_IN), (OUT,)), True),
        ("src: '2001:db8::/32'", Parties(("2001:db8:1:2:3::4",)), True),
        ("src: '::/0'", Parties((IN,)), False),
        ("src: 0.0.0.0/0", Parties((MAC,)), False),
        (f"src: {NET}", Parties((IN, MAC), (OUT,)), True),
        (f"src: '{MAC.upper()}'", Parties((OUT, MAC), (IN,)), True),
        (f"host: '{MAC}'", Parties((OUT,), (MAC,)), True),
        (f"src: '{MAC}'", Parties((MAC, "02:00:00:00:00:0b"), (IN,)), False),
        ("port: [22, 8000-8100]", Parties(ports=(8100,)), True),
        ("port: [22, 8000-8100]", Parties(ports=(8101,)), False),
        ("port: 0-65535", Parties((IN,), (OUT,)), False),
        (f"port: 22, src: {NET}", Parties((OUT,), ports=(22,)), False),
        ("can_id: 0x123", Parties(can_ids=("0x123",)), True),
        ("can_id: 0x123", Parties(can_ids=("0x00000123",)), False),
        ("can_id: 0x7E0-0x7EF", Parties(can_ids=("0x7E0", "0x7EF", "0x001")), True),
        ("can_id: 0x7E0-0x7EF", Parties(can_ids=("0x7E0", "0x002", "0x001")), False),
        ("can_id: 0x0-0x7FF", Parties((IN,), (OUT,)), False),
        ("host: 0.0.0.0/0", Parties(can_ids=("0x123",)), False),
        ("family: [recon, DOS]", Parties(), True),
        ("family: ddos", Parties(), False),
        ("source: [lan, body]", Parties(), True),
        ("source: wan", Parties(), False),
    ],
)
def test_a_rule_hides_what_it_names_and_no_more(tmp_path, rule, who, hidden):
    suppressor = Suppressor(rules_of(tmp_path, f"{{{rule}}}"), ["lan"])
    assert (suppressor.hides("DoS", who, NOW_NS), suppressor.counts["rule 1"]) == (hidden, hidden)


@pytest.mark.parametrize(
    ("hours", "moment", "hidden"),
    [
        ("22:00-06:00", "2025-01-10 20:59:59", False),
        ("22:00-06:00", "2025-01-10 21:00:00", True),
        ("22:00-06:00", "2025-01-11 04:59:59", True),
        ("22:00-06:00", "2025-01-11 05:00:00", False),
        ("22:00-06:00", "2025-07-10 20:00:00", True),
        ("18:00-24:00", "2025-01-10 22:59:59", True),
        ("18:00-00:00", "2025-01-10 23:00:00", False),
        ("[01:00-02:00, 12:00-13:00]", "2025-01-10 11:30:00", True),
        ("00:00-24:00", "1970-01-01 00:00:30", False),
    ],
)
def test_hours_follow_the_zone_through_midnight_and_summer_time(tmp_path, hours, moment, hidden):
    suppressor = Suppressor(rules_of(tmp_path, f"{{time: {hours}, zone: Europe/Berlin}}"))
    assert suppressor.hides("DoS", Parties(), int(datetime.fromisoformat(f"{moment}Z").timestamp()) * 10**9) == hidden


def test_a_window_is_counted_once_and_other_causes_can_count_too(tmp_path):
    suppressor = Suppressor(rules_of(tmp_path, "{name: first, family: dos}", f"{{src: {IN}}}"))
    suppressor.hides("DoS", Parties((IN,)), NOW_NS)
    suppressor.count("baseline", 3)
    assert dict(suppressor.counts) == {"first": 1, "rule 2": 0, "baseline": 3}


def test_an_allowed_flood_does_not_alert_when_a_row_has_no_new_peers(tmp_path):
    suppressor = Suppressor(rules_of(tmp_path, f"{{src: {NET}}}"))
    rows = [(0, (IN,)), (20, ()), (40, ()), (41, (OUT,)), (42, ()), (43, (IN,)), (80, ())]
    hidden = [suppressor.hides("DDoS", Parties(src, (OUT,)), NOW_NS + at * 10**9, "victim") for at, src in rows]
    assert hidden == [True, True, True, False, False, True, False]


def test_forged_victims_cannot_grow_the_remembered_samples(tmp_path):
    suppressor = Suppressor(rules_of(tmp_path, f"{{src: {NET}}}"))
    for window in range(suppression.REMEMBERED_SAMPLES + 1):
        suppressor.hides("DDoS", Parties((IN,)), NOW_NS, window)
    assert [suppressor.hides("DDoS", Parties(), NOW_NS, window) for window in (1, 0)] == [True, False]


def test_an_allowed_scanner_hides_no_other_attack_on_the_same_victim(tmp_path):
    traffic, victim = Traffic(np.random.default_rng(3)), address("192.0.2.9")
    attacks.port_scan(traffic, Stage(address(IN), victim, T0, 20), ports=20_000, rate=1000)
    attacks.port_scan(traffic, Stage(address(OUT), victim, T0 + 2, 5), ports=500, rate=100)
    attacks.distributed_flood(traffic, Stage(address(OUT), victim, T0 + 10, 5), rate=2000)
    with (tmp_path / "a.pcap").open("wb") as file:
        write_pcap(file, traffic.rows())
    incidents, _ = scan(tmp_path / "a.pcap", "-c", write_rules(tmp_path, f"{{src: {IN}}}"))
    assert [incident["family"] for incident in incidents] == ["Recon", "DDoS"]
    assert incidents[0]["src"] == [OUT]


def test_an_allowed_host_never_alerts_in_a_real_recording(data, tmp_path):
    rules = write_rules(tmp_path, "{name: audit, src: 198.18.134.99}", "{name: idle, port: 9}")
    incidents, summary = scan(data / "pcap/westermo/right.pcap.xz", "-c", rules)
    assert not having(incidents, src=["198.18.134.99"])
    assert summary["suppressed"]["audit"] > 50
    assert summary["suppressed"]["idle"] == 0


def test_a_rule_for_one_source_applies_to_a_scan_only_when_asked(tmp_path):
    arguments = write_scan(tmp_path / "a.pcap"), "-c", write_rules(tmp_path, "{name: audit, source: lan}")
    assert "1 incident" in gatewayd("scan", *arguments).stdout
    result = gatewayd("scan", *arguments, "--source", "lan").stdout
    assert result.startswith("No incidents")
    assert result.endswith(" by audit.\n")
    assert "names no source `wan`" in gatewayd("scan", *arguments, "--source", "wan").stderr


def test_suppressed_frames_are_not_kept_out_of_a_baseline(tmp_path):
    frames, _ = tampering.flood(Target(np.random.default_rng(1), outing(), car(), T0 + 6, 3, tag=0))
    outcomes = []
    for rules in ((), rules_of(tmp_path, f"{{can_id: {id_text(0)}}}")):
        learner = Apprentice()
        incidents, _ = watched(frames, None, suppressor=Suppressor(rules), learner_for={"can0": learner}.get)
        outcomes.append((len(incidents), learner.spoiled_s > 0, 0 in learner.known.ids))
    assert outcomes == [(1, True, False), (0, False, True)]


def test_the_daemon_reports_every_suppressed_window_in_few_events(tmp_path):
    recording, rule = write_scan(tmp_path / "a.pcap"), f"{{name: audit, src: {IN}}}"
    config = Config((Source(file=recording, speed=10),), "box", tmp_path, suppress=rules_of(tmp_path, rule))
    with running(config) as events:
        eventually(lambda: having(events, kind="finished"))
    first, last = (event["counts"]["audit"] for event in having(events, kind="suppressed"))
    assert first + last == scan(recording, "-c", tmp_path / "rules.yaml")[1]["suppressed"]["audit"] > 5
    assert not having(events, type="incident")
