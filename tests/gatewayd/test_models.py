"""`train`, `predict` and `model inspect`, as users call them."""

import json
import os
import re
import zipfile

import numpy as np
import pytest

from gatewayd import api
from tests.flows import QUICK, flows, read_csv, write_csv
from tests.support import gatewayd, write_scan

TRAINING_LIBRARIES = {"torch", "sklearn", "lightgbm", "xgboost", "treelite", "scipy", "pandas", "onnx", "pyarrow"}


def assert_refused(result, cause):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert cause in result.stderr


def test_train_says_what_it_left_out_and_how_the_model_did(tmp_path):
    table = write_csv(tmp_path / "a.csv", flows(400) | {"Src IP": np.arange(400), "Note": np.arange(400)})
    options = "--recipe", "DALS", "--label", "label", "--drop", "note,Idle", "--trees", 8
    result = gatewayd("train", table, *options, "-o", tmp_path / "bundle")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Left out: Idle, Src IP, Note" in result.stdout
    assert re.search(r"On 400 rows held back: macro-F1 (0\.9|1\.0)", result.stdout)
    assert result.stdout.startswith(gatewayd("model", "inspect", tmp_path / "bundle").stdout)


@pytest.mark.parametrize("recipe", QUICK)
def test_predict_gives_a_row_for_each_row_with_no_training_library(trained, tmp_path, recipe):
    columns = flows(200, seed=9)
    columns["State"][0], columns["Mean Size"][1], columns["Idle"][2] = "new", np.inf, -np.inf
    odd = {f" {name.upper()}": np.tile(cells, 2) for name, cells in reversed(columns.items())}
    arguments = trained / recipe, write_csv(tmp_path / "in.csv", odd), "--keep", "label", "--explain"
    result = gatewayd(
        "predict", *arguments, "-o", tmp_path / "out.csv", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert ("numpy" in imported, imported & TRAINING_LIBRARIES) == (True, set())
    rows = read_csv(tmp_path / "out.csv")
    assert len(rows) == 400
    assert np.mean([row["prediction"] == row["label"] for row in rows]) > 0.97
    assert all(float(row["score"]) == pytest.approx(1 - float(row["p_BENIGN"]), abs=2e-6) for row in rows)
    for label, reason in (
        ("Flood", r"Flow Packets is [\d.]+ \(usual: [67]\.\d+\)"),
        ("Port Scan", r"State is rej \(usual: (est|fin)\)"),
    ):
        assert np.mean([bool(re.match(reason, row["why"])) for row in rows if row["prediction"] == label]) > 0.9


def test_each_members_reasons_are_kept_apart_from_its_weight(trained):
    flood = {"Flow Packets": [2000], "State": ["est"], "Mean Size": [500], "Idle": [None]}
    stack, adapt = (api.load(trained / name).predict(flood, explain=True).explanations[0] for name in ("dals", "adapt"))
    assert [vote["why"][0]["feature"] for vote in stack["votes"]] == ["Flow Packets"] * 3
    assert all(isinstance(vote["weight"], float) for vote in stack["votes"])
    assert stack["why"] == next(vote["why"] for vote in stack["votes"] if vote["model"] == stack["why_from"])
    assert (adapt["why_from"], adapt["why"][0]["feature"], adapt["why"][0]["value"]) == (
        "sampling",
        "Flow Packets",
        2000,
    )


def test_a_label_that_looks_like_a_formula_stays_text_and_a_number_stays_a_number(tmp_path):
    columns = flows(300)
    columns["Label"] = np.select([columns["Label"] == "Flood", columns["Label"] == "BENIGN"], ["=cmd()", "0"], "-1")
    api.train(write_csv(tmp_path / "a.csv", columns), tmp_path / "bundle", **QUICK["dals"])
    gatewayd("predict", tmp_path / "bundle", tmp_path / "a.csv", "-o", tmp_path / "out.csv")
    assert {row["prediction"] for row in read_csv(tmp_path / "out.csv")} == {"'=cmd()", "0", "-1"}


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (["x"] * 50, [], "every row is `x`; it takes two or more classes"),
        (["x"] * 47 + ["y"] * 3, [], "class `y` has 3 rows, too few for 5 folds"),
        (["x", "y"] * 25, ["--label", "verdict"], "has no column `verdict`, which --label names"),
        (["x", "y"] * 25, ["--benign", "z"], "no row is labelled `z`"),
        (["x", "y"] * 25, ["--folds", "1"], "`folds` must be from 2 to 20"),
        (["x", "y"] * 25, ["--recipe", "magic"], "must be one of dals, adapt, gtmlp"),
    ],
)
def test_bad_training_input_gets_one_line_and_leaves_the_old_bundle(tmp_path, labels, options, cause):
    (tmp_path / "bundle").write_text("old")
    table = write_csv(tmp_path / "a.csv", flows(50) | {"Label": labels})
    assert_refused(gatewayd("train", table, *options, "-o", tmp_path / "bundle"), cause)
    assert (tmp_path / "bundle").read_text() == "old"


def test_bad_input_to_predict_gets_one_line_and_no_output(trained, tmp_path):
    columns = flows(20)
    short = write_csv(tmp_path / "short.csv", {name: cells for name, cells in columns.items() if name != "Idle"})
    wordy = write_csv(tmp_path / "wordy.csv", columns | {"Idle": ["1"] * 19 + ["long"]})
    (tmp_path / "cut").write_bytes((trained / "dals").read_bytes()[:-500])
    with zipfile.ZipFile(tmp_path / "newer", "w") as newer:
        newer.writestr("manifest.json", json.dumps({"format": "gatewayd-bundle", "version": 2}))
    for bundle, table, cause in (
        (trained / "dals", short, "short.csv: has no column `Idle`, which the model needs"),
        (trained / "dals", wordy, "wordy.csv:21: `long` in column `Idle` is not a number"),
        (tmp_path / "cut", short, "cut: damaged"),
        (tmp_path / "newer", short, "newer: bundle format 2, but this release reads 1; upgrade"),
    ):
        assert_refused(gatewayd("predict", bundle, table, "-o", tmp_path / "out.csv"), cause)
    assert not list(tmp_path.glob("*out.csv"))


def test_run_and_scan_refuse_a_model_of_other_features(trained, tmp_path):
    cause = "dals: was trained on features that the daemon does not compute (a table: 'Flow Packets'"
    assert_refused(gatewayd("scan", write_scan(tmp_path / "a.pcap"), "--model", trained / "dals"), cause)
    assert_refused(gatewayd("run", "-i", "lo", "--state-dir", tmp_path, "--model", trained / "dals"), cause)


def test_no_output_overwrites_a_table_in_an_input_folder(trained, tmp_path):
    table = write_csv(tmp_path / "a.csv", flows(100))
    before = table.read_bytes()
    for command in (("train",), ("predict", trained / "dals"), ("evaluate",)):
        assert_refused(gatewayd(*command, tmp_path, "-o", table), "is also an input")
    assert table.read_bytes() == before


def test_words_in_a_column_that_training_found_empty_are_unseen_categories(tmp_path):
    api.train(write_csv(tmp_path / "a.csv", flows(200) | {"Cipher": ["-"] * 200}), tmp_path / "b", **QUICK["dals"])
    assert len(api.load(tmp_path / "b").predict(flows(5) | {"Cipher": ["aes"] * 5}).labels) == 5


def test_a_benign_row_that_repeats_counts_against_the_budget_each_time(tmp_path):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([rng.normal(0, 1, 400), [3] * 300, rng.normal(4, 1, 400)])
    table = write_csv(tmp_path / "a.csv", {"size": sizes, "Label": ["Benign"] * 700 + ["Attack"] * 400})
    api.train(table, tmp_path / "b", false_alarms=0.05, **QUICK["dals"])
    flagged = api.load(tmp_path / "b").predict(table).picked[:700].mean()
    assert flagged == pytest.approx(api.evaluate(table, model=tmp_path / "b")["models"][0]["false_positive_rate"])
    assert flagged < 0.05
