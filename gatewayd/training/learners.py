"""Fits one forest with LightGBM, XGBoost or scikit-learn, and compiles it for the one kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import treelite
import xgboost
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from gatewayd.options import Training
from gatewayd.training.examples import Part, Values
from runtime.compiler import compile_forest
from runtime.forest import Forest
from runtime.model import Known, Member

QUESTIONS = 16
ROUNDS = 400
PATIENCE = 20  # rounds with no gain on the rows held back
THREADS = 2  # fixed, since LightGBM repeats its results only with the same number
LIGHTGBM = {"learning_rate": 0.1, "reg_lambda": 1, "min_data_in_leaf": 10, "feature_fraction": 0.6, "max_delta_step": 3}
XGBOOST = {"max_depth": 6, "eta": 0.3}
FULL_CLASSES = 10  # with more, each leaf holds so many numbers that there must be fewer leaves


@dataclass(frozen=True)
class Grown:
    forest: Forest
    known: Known
    rounds: int

    def member(self, name: str, columns: NDArray[Any], fills: Values) -> Member:
        """It takes rows that are not imputed."""
        return Member(name, columns.astype(np.int32), self.forest.imputing(fills[columns]), self.known)


def grow(learner: str, part: Part, held: Part | None, rounds: int, options: Training) -> Grown:
    """A booster stops early by the rows held back, if there are any."""
    if learner == "lightgbm":
        return grow_lightgbm(part, held, rounds, LIGHTGBM | {"seed": options.seed})
    if learner == "xgboost":
        return grow_xgboost(part, held, rounds, XGBOOST | {"seed": options.seed})
    return grow_bagged(learner, part, options)


def grow_bagged(learner: str, part: Part, options: Training, signs: NDArray[Any] | None = None) -> Grown:
    """With two classes, `signs` can say for each feature that the score may only rise (1) or fall (-1) with it."""
    leaves = max(options.leaves * FULL_CLASSES // max(part.labels.max() + 1, FULL_CLASSES), 2)
    kind = ExtraTreesClassifier if learner == "extra-trees" else RandomForestClassifier
    share = 0.5 if learner == "extra-trees" else 0.25  # of the features at each split; many of them say little
    model = kind(options.trees, max_leaf_nodes=leaves, max_features=share, n_jobs=THREADS, random_state=options.seed)
    model.set_params(monotonic_cst=signs)
    with np.errstate(over="ignore", invalid="ignore"):  # it sums the values to look for NaN
        model.fit(part.values, part.labels, part.weights)
        return _compiled(treelite.sklearn.import_model(model), model.set_params(n_jobs=1).predict_proba, part, 0)


def grow_lightgbm(part: Part, held: Part | None, rounds: int, parameters: dict[str, Any]) -> Grown:
    classes = part.labels.max() + 1
    task = {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
    steady = {"deterministic": True, "force_col_wise": True, "num_threads": THREADS, "verbose": -1}
    rows = lightgbm.Dataset(part.values, part.labels, weight=part.weights)
    booster = lightgbm.train(
        task | steady | parameters,
        rows,
        rounds,
        valid_sets=[rows.create_valid(held.values, held.labels, held.weights)] if held else None,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=1e-5)] if held else None,
    )
    return _compiled(treelite.frontend.from_lightgbm(booster), booster.predict, part, booster.current_iteration())


def grow_xgboost(
    part: Part, held: Part | None, rounds: int, parameters: dict[str, Any], objective: Any = None
) -> Grown:
    """`objective` takes margins, and gives their gradients and Hessians."""
    classes = part.labels.max() + 1
    task = {"objective": "multi:softprob", "num_class": classes} if classes > 2 else {"objective": "binary:logistic"}
    rows = xgboost.QuantileDMatrix(
        part.values, part.labels, weight=part.weights, base_margin=part.starts, max_bin=parameters.get("max_bin")
    )
    watched = held and xgboost.DMatrix(held.values, held.labels, weight=held.weights, base_margin=held.starts)
    booster = xgboost.train(
        task | {"nthread": THREADS, "verbosity": 0} | parameters,
        rows,
        rounds,
        evals=[(watched, "held")] if watched else [],
        obj=(lambda margins, _: objective(margins)) if objective else None,
        callbacks=[xgboost.callback.EarlyStopping(rounds=PATIENCE, save_best=True, min_delta=1e-5)] if held else None,
        verbose_eval=False,
    )
    return _compiled(
        treelite.frontend.from_xgboost(booster), booster.inplace_predict, part, booster.num_boosted_rounds()
    )


def _compiled(model: Any, predict: Callable[[Values], Any], part: Part, rounds: int) -> Grown:
    questions = part.values[np.linspace(0, len(part.values) - 1, QUESTIONS).astype(int)]
    answers = np.asarray(predict(questions), np.float64).reshape(QUESTIONS, -1)
    return Grown(compile_forest(model), Known(questions, answers), rounds)


def narrowed(part: Part, columns: NDArray[Any]) -> Part:
    return part._replace(values=np.ascontiguousarray(part.values[:, columns]))
