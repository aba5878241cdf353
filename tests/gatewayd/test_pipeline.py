import numpy as np
import pytest

from features.subjects import parties
from features.windows import SUBJECT
from gatewayd import incidents
from gatewayd.synthetic import attacks
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.traffic import Traffic, address
from runtime.cascade import Verdict
from tests.networks import MODELS, records_from, replay
from tests.support import T0, having, read_all

ATTACKER, VICTIM = address("192.0.2.7"), address("192.0.2.9")


def packets(*acts):
    """Each act is an attack, who makes it, when, for how long, and its options."""
    traffic = Traffic(np.random.default_rng(5))
    for attack, attacker, start_s, seconds, options in acts:
        attack(traffic, Stage(attacker, VICTIM, T0 + start_s, seconds), **options)
    return records_from(traffic.rows())


def port_scan(attacker=ATTACKER, start_s=0):
    return attacks.port_scan, attacker, start_s, 2, {"ports": 200, "rate": 100}


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_ip_events_do_not_depend_on_batch_size(data, batch_size):
    records, _ = read_all(data / "pcap/westermo/right.pcap.xz")
    whole, _ = replay(records, len(records))
    assert len(whole) > 10
    assert replay(records, batch_size)[0] == whole


def test_a_flood_from_forged_sources_is_one_incident_that_opens_updates_and_closes():
    events, _ = replay(packets((attacks.distributed_flood, ATTACKER, 0, 60, {"rate": 2000})))
    assert having(events, id=events[0]["id"], family="DDoS", dst=["192.0.2.9"]) == events
    assert [event["state"] for event in events] == ["open", "updated", "updated", "updated", "updated", "closed"]
    assert [event["seq"] for event in events] == [1, 2, 3, 4, 5, 6]
    assert {event["detected"] for event in events} == {T0 + 0.5}
    assert (events[-1]["count"], events[-1]["start"]) == (120_000, T0)
    assert events[-1]["end"] == pytest.approx(T0 + 60, abs=0.01)
    assert len(events[-1]["src"]) == incidents.MAX_NAMED["ip"]
    assert {reason["value"] != reason["usual"] for reason in events[0]["why"]} == {True}


def test_another_attacker_or_a_later_attack_is_another_incident():
    events, _ = replay(packets(port_scan(), port_scan(ATTACKER + 1), port_scan(start_s=900)))
    found = sorted((event["src"], event["start"] - T0) for event in having(events, state="closed"))
    assert found == [(["192.0.2.7"], 0), (["192.0.2.7"], 900), (["192.0.2.8"], 0)]


def test_verdicts_beyond_the_cap_on_open_incidents_are_counted(monkeypatch):
    monkeypatch.setattr(incidents, "MAX_OPEN", 1)
    events, pipeline = replay(packets(port_scan(), port_scan(ATTACKER + 1)))
    assert len(having(events, state="open")) == 1
    assert pipeline.overflows()["verdicts_refused"] > 0


def test_the_late_row_of_an_attacks_last_packets_opens_no_second_incident():
    tracker = incidents.IncidentTracker(bundle := MODELS["ip"], {})
    detector = next(one for one in bundle.detectors if (one.kind, one.classes[1]) == ("pair", "Recon"))

    def states(step, last_step):
        subject, row = np.zeros(1, SUBJECT)[0], np.ones(len(bundle.schema.columns), np.float32)
        subject["step"], subject["time_ns"], subject["last_ns"] = step, step * 5 * 10**8, last_step * 5 * 10**8
        subject["run"], subject["burst"] = [(subject["last_ns"], 1)] * 2
        sequence = np.ones((detector.model.length, len(detector.inputs)), np.float32)
        verdict = Verdict("Recon", 1, row, subject, detector, detector.model, sequence)
        return [one["state"] for one in tracker.add(verdict, tracker.family_of(verdict), parties("ip", subject))]

    assert [states(2000, 2000), states(2300, 2003), states(2400, 2399)] == [["open"], ["closed"], ["open"]]
