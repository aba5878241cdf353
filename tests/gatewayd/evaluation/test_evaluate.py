import json
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics as reference

from capture.errors import InputError
from gatewayd import api
from gatewayd.evaluation import metrics
from tests.flows import QUICK, flows, write_csv
from tests.support import gatewayd


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(3, size=500), rng.uniform(1, 9, 500)
    probabilities = rng.dirichlet([1] * 3, 500) * 0.7 + np.eye(3)[labels] * 0.3
    picked = probabilities.argmax(axis=1)
    found = metrics.measure("abc", True, labels, picked, probabilities, weights)
    pair = {"y_true": labels, "y_pred": picked, "sample_weight": weights}
    assert found["macro_f1"] == pytest.approx(reference.f1_score(**pair, average="macro"))
    assert found["mcc"] == pytest.approx(reference.matthews_corrcoef(**pair))
    assert list(found["recall"].values()) == pytest.approx(reference.recall_score(**pair, average=None))
    assert found["false_positive_rate"] == pytest.approx(1 - found["recall"]["a"])
    areas = reference.average_precision_score(np.eye(3)[labels], probabilities, average=None, sample_weight=weights)
    assert found["pr_auc"] == pytest.approx(areas[1:].mean())
    assert found["precision"]["b"].mean() == pytest.approx(areas[1], abs=0.02)


def test_wilcoxon_gives_the_exact_p_and_holms_correction():
    first = np.linspace(0.8, 0.9, 6)
    scores = {"first": first, "worse": first - np.arange(1, 7) / 100, "same": first}
    worse, same = metrics.compare("first", scores)
    assert (worse["p"], worse["p_holm"], same["p_holm"]) == (2 / 2**6, 4 / 2**6, 1)


def test_folds_test_every_row_once_beside_the_baselines_and_ablations(trained):
    results = api.evaluate(trained / "test.csv", baselines=True, ablations=True, **QUICK["dals"])
    names = ["dals", "dals: no subsets", "dals: SMOTE", "dals: no balancing", "lightgbm", "extra-trees"]
    names += ["random-forest", "xgboost", "soft voting", "plain stacking"]
    assert [model["name"] for model in results["models"]] == names
    assert [(one["against"], one["pairs"]) for one in results["comparisons"]] == [(name, 3) for name in names[1:]]
    for model in results["models"]:
        assert np.sum(model["confusion"]["rows"], axis=1).tolist() == list(results["data"]["classes"].values())
        assert model["macro_f1"] > 0.95


def test_the_ablations_of_the_networks_run(trained):
    options = QUICK["gtmlp"] | {"preset": "edge", "epochs": 20, "protocol": "holdout", "search": "none"}
    models = api.evaluate(trained / "test.csv", recipe="adapt,gtmlp", ablations=True, **options)["models"]
    assert len(models) == 8
    assert min(model["macro_f1"] for model in models) > 0.85


def test_an_attack_that_only_comes_later_counts_as_missed(tmp_path):
    columns = flows(600) | {"Date": np.datetime64("2025-01-01") + np.arange(600)}
    early_scans = (columns["Label"] == "Port Scan") & (np.arange(600) < 420)
    table = write_csv(tmp_path / "a.csv", {name: cells[~early_scans][::-1] for name, cells in columns.items()})
    (found,) = api.evaluate(table, protocol="time", cut="25 Feb 2026", **QUICK["dals"])["models"]
    assert (found["runs"][0]["test_rows"], found["recall"]["Port Scan"]) == (180, 0)
    assert found["recall"]["Flood"] > 0.95


def test_each_network_is_left_out_in_turn(tmp_path):
    columns = flows(600) | {"Site": np.array(["north", "south", "odd"])[np.arange(600) % 3]}
    columns["Flow Packets"] = np.where(columns["Site"] == "odd", 1, columns["Flow Packets"])  # floods do not show there
    results = api.evaluate(write_csv(tmp_path / "a.csv", columns), protocol="group", group="site", **QUICK["dals"])
    recalls = {run["split"]: run["recall"]["Flood"] for run in results["models"][0]["runs"]}
    assert recalls["odd"] < 0.1 < 0.7 < min(recalls["north"], recalls["south"])
    assert "Site" in results["data"]["left_out"]


def test_another_data_set_with_other_names_for_attacks_is_scored_as_binary(trained, tmp_path):
    other = flows(300, seed=5)
    other["Label"] = np.where(other["Label"] == "BENIGN", "normal", "evil")
    (found,) = api.evaluate(trained / "train.csv", test=write_csv(tmp_path / "b.csv", other), **QUICK["dals"])["models"]
    assert found["confusion"]["classes"] == ["normal", "Attack"]
    assert found["macro_f1"] > 0.97


def test_data_sets_whose_features_differ_are_refused(data, trained):
    original = data / "flows/cicids2017/original/web_attacks_balanced.csv.xz"
    for first, second in ((original, data / "flows/cicids2017/improved"), (trained / "train.csv", original)):
        with pytest.raises(InputError, match="features do not mean the same"):
            api.evaluate(first, test=second)


def test_the_page_has_its_plots_and_shows_labels_as_text(tmp_path):
    hostile = '<script>alert("x")</script>'
    columns = flows(300)
    table = write_csv(
        tmp_path / "<b>.csv", columns | {"Label": np.where(columns["Label"] == "Flood", hostile, columns["Label"])}
    )
    outputs = "--report", tmp_path / "page.html", "-o", tmp_path / "out.json"
    result = gatewayd("evaluate", table, "--protocol", "Holdout", "--trees", 8, *outputs)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Macro-F1" in result.stdout
    assert json.loads((tmp_path / "out.json").read_text())["models"][0]["recall"][hostile] > 0.9
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert (tags.count("polyline"), tags.count("table"), {"script", "b"} & set(tags)) == (3, 3, set())
    assert hostile in texts


def test_a_bundle_is_scored_on_labels_read_as_in_its_training(tmp_path):
    columns = flows(300)
    table = write_csv(
        tmp_path / "a.csv", columns | {"Label": np.where(columns["Label"] == "BENIGN", "ok", columns["Label"])}
    )
    api.train(table, tmp_path / "bundle", benign="ok", classes="binary", **QUICK["dals"])
    (found,) = api.evaluate(table, model=tmp_path / "bundle")["models"]
    assert (found["confusion"]["classes"], found["macro_f1"] > 0.97) == (["ok", "Attack"], True)


def test_a_row_that_two_networks_share_is_tested_in_both(trained, tmp_path):
    (tmp_path / "copy.csv").write_bytes((trained / "test.csv").read_bytes())
    (found,) = api.evaluate([trained / "test.csv", tmp_path / "copy.csv"], protocol="group", **QUICK["dals"])["models"]
    assert [run["test_rows"] for run in found["runs"]] == [600, 600]
