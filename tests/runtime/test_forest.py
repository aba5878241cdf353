from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import shap
import treelite
import xgboost
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from runtime.compiler import compile_forest

rng = np.random.default_rng(0)
X = np.round(rng.normal(size=(1500, 5)), 2).astype(np.float32)
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] * X[:, 2] > 0.3) + (rng.random(len(X)) < 0.1)
X[rng.random(len(X)) < 0.2 * (Y > 1), 1] = np.nan  # features 1 and 3 are trained with NaN, and the rest without
X[rng.random(len(X)) < 0.2 * (Y < 1), 3] = np.nan


def from_lightgbm(labels, **parameters):
    booster = lightgbm.train({"verbose": -1, "num_threads": 1, **parameters}, lightgbm.Dataset(X, labels), 15)
    return treelite.frontend.from_lightgbm(booster), booster.predict, booster


def from_xgboost(labels, **parameters):
    booster = xgboost.train({"nthread": 1, **parameters}, xgboost.DMatrix(X, labels), 15)
    return treelite.frontend.from_xgboost(booster), lambda rows: booster.predict(xgboost.DMatrix(rows)), booster


def from_sklearn(kind, labels):
    model = kind(15, random_state=0).fit(X, labels)
    return treelite.sklearn.import_model(model), model.predict_proba, model


MODELS = {
    "lightgbm binary": lambda: from_lightgbm(Y > 0, objective="binary"),
    "lightgbm steep sigmoid": lambda: from_lightgbm(Y > 0, objective="binary", sigmoid=2.5),
    "lightgbm multiclass": lambda: from_lightgbm(Y, objective="multiclass", num_class=4),
    "lightgbm one against all": lambda: from_lightgbm(Y, objective="multiclassova", num_class=4),
    "lightgbm averaged": lambda: from_lightgbm(Y > 0, objective="binary", boosting="rf", feature_fraction=0.6),
    "lightgbm one leaf": lambda: from_lightgbm(Y, objective="regression", min_gain_to_split=1e9),
    "xgboost binary": lambda: from_xgboost(Y > 0, objective="binary:logistic"),
    "xgboost multiclass": lambda: from_xgboost(Y, objective="multi:softprob", num_class=4),
    "random forest": lambda: from_sklearn(RandomForestClassifier, Y),
    "extra trees": lambda: from_sklearn(ExtraTreesClassifier, Y > 0),
}


def hard_rows(model):
    """Ordinary rows, then rows whose every value is on a threshold, one float beside it, a zero or NaN."""
    trees = [model.get_tree_accessor(index).get_field for index in range(model.num_tree)]
    features, thresholds = (np.concatenate([tree(name) for tree in trees]) for name in ("split_index", "threshold"))
    columns = []
    for feature in range(X.shape[1]):
        exact = thresholds[(features == feature) & (np.abs(thresholds) < 1e30)].astype(np.float32)
        beside = [np.nextafter(exact, np.float32(side)) for side in (-np.inf, np.inf)]
        odd = np.resize(np.array([np.nan, 0.0, -0.0, 3e38, -3e38], np.float32), len(exact) // 2 + 5)
        columns.append(np.random.default_rng(feature).choice(np.concatenate([exact, *beside, odd]), 3001))
    return np.vstack([X, np.column_stack(columns)])


@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")
@pytest.mark.parametrize("name", MODELS)
def test_outputs_agree_with_the_training_library_on_thresholds_and_nan(name):
    model, predict, _ = MODELS[name]()
    rows = hard_rows(model)
    ours = compile_forest(model).predict(rows)
    np.testing.assert_allclose(ours, predict(rows).reshape(ours.shape), rtol=0, atol=1e-6)


@pytest.fixture(scope="module")
def forest():
    return compile_forest(MODELS["lightgbm multiclass"]()[0])


@pytest.mark.parametrize("size", [1, 7, 8, 15, 16, 17])
def test_a_row_scores_the_same_in_any_batch(forest, size):
    pieces = [forest.margins(X[start : start + size]) for start in range(0, 16 * size, size)]
    assert np.array_equal(np.vstack(pieces), forest.margins(X)[: 16 * size])


def test_rows_of_another_width_are_refused(forest):
    assert forest.predict(X[:0]).shape == (0, 4)
    for run in (forest.predict, forest.shap):
        with pytest.raises(ValueError, match="expected 5 features"):
            run(X[:, :4])


@pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
@pytest.mark.parametrize("name", [name for name in MODELS if name.split()[1] not in ("steep", "averaged")])
def test_shap_values_agree_with_the_shap_package(name):
    model, _, original = MODELS[name]()
    forest, rows = compile_forest(model), X[:60]
    ours = np.stack([forest.shap(rows, output) for output in range(len(forest.base))], axis=2)
    theirs = shap.TreeExplainer(original).shap_values(rows, check_additivity=False)
    np.testing.assert_allclose(ours, np.reshape(theirs, ours.shape), rtol=0, atol=1e-5)
    assert np.ptp(forest.margins(rows) - ours.sum(axis=1), axis=0).max() < 1e-6  # they add up to the margin


def test_imputing_is_the_same_as_filling_the_rows(forest):
    fills = np.array([0.5, -1, np.nan, 2, 0], np.float32)
    rows = np.where(np.random.default_rng(1).random(X.shape) < 0.3, np.float32(np.nan), X)
    assert np.array_equal(forest.imputing(fills).predict(rows), forest.predict(np.where(np.isnan(rows), fills, rows)))


def test_a_loop_never_reaches_the_explainer(forest):
    nodes = forest.nodes.copy()
    nodes[1, 2] = 0
    with pytest.raises(ValueError, match="loop"):
        replace(forest, nodes=nodes)


@pytest.mark.parametrize("value", [-1, 10**6])
@pytest.mark.parametrize(("table", "column"), [("nodes", 1), ("nodes", 2), ("trees", 0), ("trees", 1), ("trees", 2)])
def test_an_index_out_of_range_never_reaches_the_kernel(forest, table, column, value):
    damaged = getattr(forest, table).copy()
    damaged[0, column] = value
    with pytest.raises(ValueError, match="out of range"):
        replace(forest, **{table: damaged})


def test_categorical_splits_are_refused_and_not_misread():
    categories = np.arange(600).reshape(-1, 1) % 6
    table = lightgbm.Dataset(categories, categories[:, 0] % 2, categorical_feature=[0])
    booster = lightgbm.train({"verbose": -1, "objective": "binary"}, table, 2)
    with pytest.raises(ValueError, match="categories"):
        compile_forest(treelite.frontend.from_lightgbm(booster))
