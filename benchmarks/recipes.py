"""Scores the recipes on public flow tables: `python -m benchmarks.recipes DATA_FOLDER [--table T] [--recipe R]`.

Leaking columns and duplicates are removed. Each seed makes a stratified 70/30 split, which every model shares.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import lightgbm
import numpy as np
from numpy.typing import NDArray

from gatewayd.evaluation.splits import splits
from gatewayd.options import Evaluating, Reading, Recipe, Training
from gatewayd.prediction import predict_rows
from gatewayd.progress import Progress
from gatewayd.tables.cells import key
from gatewayd.tables.dataset import Dataset, describe, encode
from gatewayd.tables.reading import read_tables
from gatewayd.tables.sampling import fingerprints
from gatewayd.training import adapt, recipes
from gatewayd.training.calibration import macro_f1
from gatewayd.training.examples import Fitted
from runtime.bundle import Bundle, Detector

TABLES = {"ToN-IoT": "ton-iot", "UNSW-NB15": "unsw-nb15", "CICIDS2017": "cicids2017/improved"}


def plain_lightgbm(trained: Dataset, tested: Dataset) -> NDArray[np.intp]:
    inputs = describe(trained.names, trained.columns, trained.labels == 0)
    peer = lightgbm.LGBMClassifier(n_estimators=100, reg_lambda=1, n_jobs=1, random_state=0, verbose=-1)
    peer.fit(encode(inputs, trained.columns), trained.labels)
    return np.asarray(np.argmax(peer.booster_.predict(encode(inputs, tested.columns)), axis=1))


def fits(trained: Dataset, options: Training) -> Iterator[tuple[str, Fitted]]:
    """`adapt` is finished twice from one network, with and without int8."""
    examples = recipes.examples_of(trained, options)
    if options.recipe != "adapt":
        yield options.recipe, recipes.load_recipe(options.recipe).fit(examples, options, Progress())
        return
    taught = adapt.teach(examples, options, Progress())
    yield "adapt", adapt.finish(examples, taught, options)
    yield "adapt, float32", adapt.finish(examples, taught, replace(options, quantize=False))


def predictions(
    trained: Dataset, tested: Dataset, names: Sequence[Recipe], seed: int
) -> Iterator[tuple[str, NDArray[np.intp], float]]:
    """Each model's, with the seconds that its training took."""
    began = time.monotonic()
    yield "LightGBM", plain_lightgbm(trained, tested), time.monotonic() - began
    columns = dict(zip(map(key, tested.names), tested.columns, strict=True))
    for recipe in names:
        began, seconds = time.monotonic(), 0.0
        for name, fitted in fits(trained, Training(recipe, seed)):
            seconds = seconds or time.monotonic() - began
            bundle = Bundle(name, None, (Detector("", trained.classes, fitted.inputs, fitted.model),))
            yield name, predict_rows(bundle, columns, tested.rows, Progress()).picked, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the recipes beside plain LightGBM.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", choices=TABLES, action="append", help="default: all")
    parser.add_argument("--recipe", choices=get_args(Recipe), action="append", help="default: all")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Table | Model | Macro-F1 | By seed | On unambiguous rows | False positives | Longest training |")
    print("|---|---|--:|---|--:|--:|--:|")
    for table in arguments.table or TABLES:
        data = read_tables([arguments.data / "flows" / TABLES[table]], Reading(), Progress(), timed=True)
        data.rows["copies"][:] = 1  # as if the files had come with no duplicates
        _, which, counts = np.unique(fingerprints(data.columns), return_inverse=True, return_counts=True)
        results: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for seed in range(arguments.seeds):
            tested = splits(data, "holdout", Evaluating(), 5, seed)[0].tested
            labels, alone = data.labels[tested], (counts[which] == 1)[tested]  # no row of another class is the same
            names = arguments.recipe or get_args(Recipe)
            for name, picked, seconds in predictions(data.take(~tested), data.take(tested), names, seed):
                results[name]["all"].append(macro_f1(labels, picked))
                results[name]["alone"].append(macro_f1(labels[alone], picked[alone]))
                results[name]["false"].append(float(np.mean(picked[labels == 0] > 0)))
                results[name]["seconds"].append(seconds)
        for name, runs in results.items():
            mean = {figure: statistics.mean(values) for figure, values in runs.items()}
            each = ", ".join(f"{value:.3f}" for value in runs["all"])
            figures = f"{mean['all']:.4f} | {each} | {mean['alone']:.3f} | {mean['false']:.2%}"
            print(f"| {table} | {name} | {figures} | {max(runs['seconds']):.0f} s |", flush=True)


if __name__ == "__main__":
    main()
