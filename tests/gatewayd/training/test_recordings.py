import json

import numpy as np
import pytest

from capture.errors import InputError
from gatewayd import api
from gatewayd.pipeline import DEFAULT_MODELS
from gatewayd.synthetic import attacks, ordinary, vehicle
from gatewayd.synthetic.ordinary import Stage
from gatewayd.synthetic.tampering import Target, flood
from gatewayd.synthetic.traffic import Traffic, address
from gatewayd.synthetic.wire import write_pcap
from gatewayd.training.labelfile import read_label_file
from tests.flows import QUICK, read_csv, write_csv
from tests.support import T0, gatewayd, read_all, scan


def write_site(path, number):
    """Ten minutes of a network in which one host scans another, from 200 s and from 500 s on, for a minute."""
    traffic, start_s = Traffic(np.random.default_rng(number)), T0 + 1000 * number
    for host in range(12):
        behave = (ordinary.browse, ordinary.poll, ordinary.hold)[host % 3]
        behave(traffic, Stage(address(f"10.{number}.0.{host + 10}"), address(f"10.{number}.0.1"), start_s, 600))
    labels = []
    for begins_s, attacker in ((200, f"10.{number}.0.66"), (500, f"10.{number}.0.67")):
        stage = Stage(address(attacker), address(f"10.{number}.0.2"), start_s + begins_s, 60)
        attacks.port_scan(traffic, stage, ports=6000, rate=100)
        labels.append(
            f"{path.name},site {number},Recon,{stage.start_s},{stage.start_s + 61},{attacker},10.{number}.0.2"
        )
    with path.open("wb") as file:
        write_pcap(file, traffic.rows())
    return labels


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    rows = [row for number in range(3) for row in write_site(folder / f"{number}.pcap", number)]
    (folder / "labels.csv").write_text("\n".join(["file,network,family,start,end,attackers,victims", *rows]))
    return folder


@pytest.mark.parametrize("recipe", QUICK)
def test_a_model_trained_on_recordings_finds_the_attack_on_another_network(sites, tmp_path, recipe):
    inputs = [sites / "0.pcap", sites / "1.pcap"]
    api.train(inputs, tmp_path / "bundle", labels=sites / "labels.csv", recipe=recipe, **QUICK[recipe])
    incidents, _ = scan(sites / "2.pcap", "--model", tmp_path / "bundle")
    assert [(one["family"], one["src"]) for one in incidents] == [("Recon", ["10.2.0.66"]), ("Recon", ["10.2.0.67"])]
    assert incidents[0]["model"].startswith(recipe)
    assert all(reason["shap"] > 0 and reason["words"] != reason["feature"] for reason in incidents[0]["why"])
    assert incidents[0]["why"]


@pytest.mark.parametrize(("options", "runs", "attacks"), [({}, 3, 6), ({"protocol": "time", "cut": T0 + 2400}, 1, 1)])
def test_evaluate_counts_attacks_delays_and_false_incidents(sites, options, runs, attacks):
    (found,) = api.evaluate(sites, labels=sites / "labels.csv", **QUICK["dals"], **options)["models"]
    incidents = found["incidents"]
    assert (len(found["runs"]), incidents["attacks"], incidents["found"]) == (runs, attacks, attacks)
    assert 0 < incidents["median_delay_s"] < 10
    assert incidents["false_per_hour"] == 0
    end_s = read_all(sites / "2.pcap")[0]["time_ns"][-1] / 1e9
    assert incidents["hours"] == pytest.approx(0.5 if runs == 3 else (end_s - T0 - 2400) / 3600, rel=0.3)


def test_an_incident_that_no_label_covers_is_false(sites, tmp_path):
    (tmp_path / "labels.csv").write_text(f"File;Label\n{sites / '0.pcap'};normal\n")
    shipped = DEFAULT_MODELS / "ip.bundle"
    (found,) = api.evaluate(sites / "0.pcap", labels=tmp_path / "labels.csv", model=shipped)["models"]
    assert (found["incidents"]["attacks"], found["incidents"]["false"]) == (0, 2)
    assert found["false_positive_rate"] > 0


def test_random_rows_of_overlapping_windows_are_refused(sites):
    with pytest.raises(InputError, match="windows overlap"):
        api.evaluate(sites, labels=sites / "labels.csv", protocol="holdout")


def test_exported_features_with_a_label_column_train_a_model_for_the_daemon(sites, tmp_path):
    assert gatewayd("features", sites / "0.pcap", sites / "1.pcap", "-o", tmp_path / "rows.csv").returncode == 0
    rows = [row for row in read_csv(tmp_path / "rows.csv") if row["kind"] == "pair"]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    labels = ["recon" if row["src"].endswith((".66", ".67")) else "benign" for row in rows]
    api.train(write_csv(tmp_path / "labelled.csv", columns | {"label": labels}), tmp_path / "bundle", **QUICK["dals"])
    incidents, _ = scan(sites / "2.pcap", "--model", tmp_path / "bundle")
    assert [one["family"] for one in incidents] == ["Recon", "Recon"]
    flagged = np.array(api.load(DEFAULT_MODELS / "ip.bundle").predict(tmp_path / "labelled.csv").labels) == "Recon"
    assert np.mean(flagged == (np.array(labels) == "recon")) > 0.98


def test_can_recordings_train_with_their_baselines(tmp_path):
    rng, rows = np.random.default_rng(0), ["file,family,start,end,can_id,baseline"]
    for number in range(3):
        with (tmp_path / "clean.log").open("wb") as file:
            vehicle.write_candump(file, vehicle.drive(number, rng, T0, 20))
        assert gatewayd("learn", tmp_path / "clean.log", "-o", tmp_path / f"{number}.baseline").returncode == 0
        frames, (episode,) = flood(Target(rng, vehicle.drive(number, rng, T0, 30), None, T0 + 10, 5, number))
        with (tmp_path / f"{number}.log").open("wb") as file:
            vehicle.write_candump(file, frames)
        rows.append(f"{number}.log,DoS,{episode.start_s},{episode.end_s},{number:x},{number}.baseline")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    result = gatewayd("evaluate", tmp_path, "--labels", tmp_path / "labels.csv", "--trees", 8, "--format", "json")
    incidents = json.loads(result.stdout)["models"][0]["incidents"]
    assert (incidents["found"], incidents["false"]) == (3, 0)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.pcap,Recon,9,5,,", ":2: the attack ends before it starts"),
        ("a.pcap,Recon,1,5,10.0.0.300,", ":2: '10.0.0.300' does not appear"),
        ("a.pcap,DoS,1,5,,0xZZ", ":2: `0xZZ` is no CAN ID"),
        ("a.pcap,,1,5,,", ":2: needs a file and a family"),
        ("a.pcap,DoS,soon,5,,", "`soon` is no time"),
    ],
)
def test_a_bad_label_file_is_refused_with_the_cause(tmp_path, row, cause):
    (tmp_path / "labels.csv").write_text(f"file,family,start,end,attackers,can_id\n{row}\n")
    with pytest.raises(InputError, match=cause):
        read_label_file(tmp_path / "labels.csv")


def test_a_recording_with_no_label_is_not_taken_for_benign(sites, tmp_path):
    (tmp_path / "other.pcap").write_bytes((sites / "0.pcap").read_bytes())
    with pytest.raises(InputError, match=r"other\.pcap: has no row"):
        api.train([sites, tmp_path / "other.pcap"], tmp_path / "bundle", labels=sites / "labels.csv")


def test_an_attack_timed_on_another_clock_is_not_trained_as_benign(sites, tmp_path):
    (tmp_path / "labels.csv").write_text("file,family,start,end\n0.pcap,Recon,200,260\n")
    with pytest.raises(InputError, match=r"Recon at 200\.00 s is outside 0\.pcap, which runs from 2023-11-14"):
        api.train(sites / "0.pcap", tmp_path / "bundle", labels=tmp_path / "labels.csv")
