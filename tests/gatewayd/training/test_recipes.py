import numpy as np
import onnx
import pytest
import torch

from capture.errors import InputError
from gatewayd import api
from gatewayd.options import Training
from gatewayd.progress import Progress
from gatewayd.training import dals, layers, search
from gatewayd.training.balancing import balanced
from gatewayd.training.examples import Examples, deal
from runtime import archive
from tests.flows import QUICK, flows, read, write_csv

TEST = flows(600, seed=2)


def train(tmp_path, columns, recipe="dals", **options):
    table = write_csv(tmp_path / "table.csv", columns)
    return api.train(table, tmp_path / "bundle", recipe=recipe, **(QUICK[recipe] | options))


def accuracy(model, columns):
    return np.mean(model.predict(columns).labels == columns["Label"])


def overlapping(count, seed):
    """One feature, on which the best possible score is known: the log odds of an attack are twice it, less 2."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    return {"x": rng.normal(2 * labels), "Label": labels.astype(str)}


@pytest.mark.parametrize("recipe", QUICK)
def test_each_recipe_learns_and_a_row_scores_the_same_alone(trained, recipe):
    model = api.load(trained / recipe)
    assert model.classes == ("BENIGN", "Flood", "Port Scan")
    assert accuracy(model, TEST) > 0.97
    beside_a_giant = {
        name: np.append(cells[:1], 1e30 if cells.dtype.kind == "f" else "new") for name, cells in TEST.items()
    }
    assert np.array_equal(model.predict(beside_a_giant).probabilities[0], model.predict(TEST).probabilities[0])


@pytest.mark.parametrize("recipe", QUICK)
def test_the_same_seed_gives_the_same_bytes(trained, tmp_path, recipe):
    captions = []
    api.train(
        trained / "train.csv",
        tmp_path / "again",
        recipe=recipe,
        progress=lambda *shown: captions.append(shown),
        **QUICK[recipe],
    )
    assert (tmp_path / "again").read_bytes() == (trained / recipe).read_bytes()
    shares = [share for _, share in captions]
    assert len(shares) > 5
    assert np.diff(shares).min() > -1e-9
    assert 0.7 < shares[-1] <= 1 + 1e-9


@pytest.mark.parametrize("recipe", QUICK)
def test_binary_scores_are_calibrated_and_keep_to_the_budget(tmp_path, recipe):
    fresh = overlapping(20_000, 2)
    found = train(
        tmp_path, overlapping(6000, 1), recipe, false_alarms=0.05, **({"epochs": 5} if recipe == "adapt" else {})
    ).predict(fresh)
    assert np.abs(found.scores - 1 / (1 + np.exp(2 - 2 * fresh["x"]))).mean() < 0.06
    assert 0.02 < np.mean(found.picked[fresh["Label"] == "0"]) < 0.06
    assert set(found.labels) == {"0", "1"}


@pytest.mark.parametrize("recipe", QUICK)
def test_shuffled_labels_score_at_chance(tmp_path, recipe):
    columns = flows(2000, seed=3)
    columns["Label"] = np.random.default_rng(0).permutation(columns["Label"])
    table = write_csv(tmp_path / "shuffled.csv", columns)
    (found,) = api.evaluate(table, recipe=recipe, protocol="holdout", false_alarms=0.3, **QUICK[recipe])["models"]
    assert abs(found["mcc"]) < 0.12
    assert found["pr_auc"] == pytest.approx(0.2, abs=0.05)  # the mean share of the two attacks


@pytest.mark.parametrize(("recipe", "balance"), [("dals", "smote"), ("adapt", "weights"), ("gtmlp", "weights")])
def test_no_test_row_affects_any_fitted_step(tmp_path, monkeypatch, recipe, balance):
    """The test rows get other values, categories, gaps and labels, and the bundle stays the same to the byte."""
    from gatewayd.training import recipes

    bundles, real = [], recipes.train
    monkeypatch.setattr(recipes, "train", lambda *given: bundles.append(real(*given)) or bundles[-1])
    columns = flows(600) | {"time": np.arange(600), "src_ip": np.arange(600) % 7}
    later = columns["time"] >= 400
    changed = columns | {
        "Flow Packets": np.where(later, -1e9, columns["Flow Packets"]),
        "Mean Size": np.where(later, np.nan, columns["Mean Size"]),
        "State": np.where(later, "new", columns["State"]),
        "Label": np.where(later, np.where(columns["time"] % 2, "Aliens", "BENIGN"), columns["Label"]),
    }
    for version in (columns, changed):
        table = write_csv(tmp_path / "table.csv", version)
        api.evaluate(table, recipe=recipe, protocol="time", cut=400, balance=balance, **QUICK[recipe])
    assert archive.unpack(archive.pack(bundles[0])).label == archive.unpack(archive.pack(bundles[1])).label


def test_no_row_of_a_fold_affects_the_members_that_predict_it(tmp_path):
    columns = flows(400)
    folds = deal(read(write_csv(tmp_path / "a.csv", columns)).labels, 3, np.random.default_rng(0))
    changed = {
        name: np.where(folds == 0, "zzz" if name == "State" else 1e6, columns[name]) for name in ("State", "Idle")
    }
    options, forests = Training(balance="smote", trees=4), []
    for version in (columns, columns | changed):
        examples = Examples(read(write_csv(tmp_path / "a.csv", version)), folds)
        _, members, _ = dals._fit_members(examples, next(examples.splits())[0], None, [5] * 3, options, Progress())
        forests.append([(member.columns.tolist(), member.forest.nodes.tolist()) for member in members])
    assert forests[0] == forests[1]


def test_smote_adds_rows_between_neighbours_and_invents_no_category(tmp_path):
    data = read(write_csv(tmp_path / "a.csv", flows(500)))
    examples = Examples(data, np.zeros(500, np.intp))
    part = balanced(examples.prepare(examples.labelled), examples.labelled, data.labels, "smote", 0)
    old, new = part.values[:500][data.labels == 1], part.values[500:][part.labels[500:] == 1]
    assert np.bincount(part.labels)[2] == pytest.approx(np.sqrt(data.counts()[0] * data.counts()[2]), abs=1)
    assert set(new[:, 1]) == set(old[:, 1])
    assert old[:, 0].min() <= new[:, 0].min() <= new[:, 0].max() <= old[:, 0].max()
    assert not set(new[:, 0]) <= set(old[:, 0])


def test_dals_records_a_subset_for_each_learner(trained):
    members = api.load(trained / "dals").inspect()["detectors"][0]["members"]
    assert [member["name"] for member in members] == ["lightgbm", "extra-trees", "random-forest"]
    assert len({tuple(member["features"]) for member in members}) == 3
    assert all({"Flow Packets", "State"} <= set(member["features"]) for member in members)


def test_boosting_stops_early(tmp_path):
    record = train(tmp_path, overlapping(1000, 0), rounds=400).inspect()["provenance"]["detectors"][0]
    assert record["rounds"]["lightgbm"] < 100


def test_the_lstm_is_int8_and_the_graph_names_no_path(trained):
    network = archive.load(trained / "adapt").detectors[0].model.networks[0]
    operators = {node.op_type for node in onnx.load_from_string(network.graph).graph.node}
    assert {"DynamicQuantizeLSTM", "MatMulInteger"} <= operators
    assert not {"LSTM", "Gemm"} & operators
    assert (network.length, b".py" in network.graph) == (1, False)


def test_the_convolution_is_pytorchs():
    convolution, maps = layers.Convolution(5, 4, 3), torch.randn(2, 6, 5)
    expected = torch.nn.functional.conv1d(maps.transpose(1, 2), convolution.weight, convolution.bias, padding=1)
    assert torch.allclose(convolution(maps), expected.transpose(1, 2), atol=1e-5)


def test_adapt_finds_an_attack_that_only_a_sequence_shows(tmp_path):
    def table(seed):
        """Every host sends as many small rows as large. An attacker alternates, and the rest go in runs of eight."""
        rng = np.random.default_rng(seed)
        step, host = np.divmod(rng.permutation(2400), 30)
        size = np.where(host % 2, step % 2, step // 8 % 2) + rng.normal(0, 0.1, 2400)
        return {"Timestamp": step, "Src IP": host, "size": size, "Label": np.where(host % 2, "Beacon", "Benign")}

    model = train(tmp_path, table(0), "adapt", length=5, heads=2, false_alarms=0.02)
    assert accuracy(model, table(1)) > 0.93
    with pytest.raises(InputError, match="no column `Timestamp`"):
        model.predict({"size": [1.0]})


def test_the_mlp_guides_the_search_to_the_best_of_the_grid():
    def loss(settings):
        return -settings["max_depth"] / 9 + settings["eta"] + settings["gamma"] - np.log(settings["lambda"]) / 10

    guided, full = (search.search(loss, how, 0, Progress()) for how in ("guided", "full"))
    assert (len(guided), len(full)) == (8, 36)
    assert guided[0] == full[0]


def test_a_table_with_no_benign_class_gets_the_likeliest(tmp_path):
    def renamed(columns):
        return columns | {"Label": np.char.replace(columns["Label"], "BENIGN", "Web")}

    model = train(tmp_path, renamed(flows(500)))
    assert model.inspect()["detectors"][0]["threshold"] is None
    assert accuracy(model, renamed(TEST)) > 0.97
    assert train(tmp_path, renamed(flows(500)), benign="web").classes[0] == "Web"


def test_a_class_of_few_different_rows_trains_on_its_copies(tmp_path):
    columns = flows(300)
    rare = {"Flow Packets": -5, "State": "odd", "Mean Size": 1, "Idle": 1, "Label": "Rare"}
    model = train(tmp_path, {name: [*cells, *[rare[name]] * 50] for name, cells in columns.items()})
    assert model.predict({name: [cell] for name, cell in rare.items()}).labels == ["Rare"]
