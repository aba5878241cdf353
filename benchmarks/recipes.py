"""Scores the recipes on public flow tables: `python -m benchmarks.recipes DATA_FOLDER [--table T] [--recipe R]`.

Leaking columns and duplicates are removed. Each seed makes a stratified 70/30 split, which every model shares.
"""

import argparse
import statistics
import time
from collections import defaultdict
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
from gatewayd.training import recipes
from gatewayd.training.calibration import macro_f1

TABLES = {"ToN-IoT": "ton-iot", "UNSW-NB15": "unsw-nb15", "CICIDS2017": "cicids2017/improved"}
MODELS = {name: Training(recipe=name) for name in get_args(Recipe)}
MODELS["float32"] = Training(recipe="adapt", quantize=False)


def predictions(name: str, trained: Dataset, tested: Dataset, seed: int) -> tuple[NDArray[np.intp], float]:
    """And the seconds that training took."""
    began = time.monotonic()
    if name == "lightgbm":  # the plain one, which shares none of the recipes' code
        inputs = describe(trained.names, trained.columns, trained.labels == 0)
        peer = lightgbm.LGBMClassifier(n_estimators=100, reg_lambda=1, n_jobs=1, random_state=0, verbose=-1)
        peer.fit(encode(inputs, trained.columns), trained.labels)
        seconds = time.monotonic() - began
        return np.asarray(peer.booster_.predict(encode(inputs, tested.columns))).argmax(axis=1), seconds
    bundle = recipes.train(trained, replace(MODELS[name], seed=seed), Progress())
    seconds = time.monotonic() - began
    columns = dict(zip(map(key, tested.names), tested.columns, strict=True))
    return predict_rows(bundle, columns, tested.rows, Progress()).picked, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the recipes beside plain LightGBM.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", choices=TABLES, action="append", help="default: all")
    parser.add_argument("--recipe", choices=MODELS, action="append", help="default: all; float32 is adapt without int8")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Table | Model | Macro-F1 | By seed | On unambiguous rows | False positives | Longest training |")
    print("|---|---|--:|---|--:|--:|--:|")
    for table in arguments.table or TABLES:
        data = read_tables([arguments.data / "flows" / TABLES[table]], Reading(), Progress(), timed=True)
        _, which, counts = np.unique(fingerprints(data.columns), return_inverse=True, return_counts=True)
        for name in ("lightgbm", *(arguments.recipe or MODELS)):
            runs: defaultdict[str, list[float]] = defaultdict(list)
            for seed in range(arguments.seeds):
                tested = splits(data, "holdout", Evaluating(), 5, seed)[0].tested
                picked, seconds = predictions(name, data.take(~tested), data.take(tested), seed)
                labels, alone = data.labels[tested], (counts[which] == 1)[tested]  # no row of another class is the same
                runs["all"].append(macro_f1(labels, picked))
                runs["alone"].append(macro_f1(labels[alone], picked[alone]))
                runs["false"].append(float(np.mean(picked[labels == 0] > 0)))
                runs["seconds"].append(seconds)
            mean = {figure: statistics.mean(values) for figure, values in runs.items()}
            each = ", ".join(f"{value:.3f}" for value in runs["all"])
            figures = f"{mean['all']:.4f} | {each} | {mean['alone']:.3f} | {mean['false']:.2%}"
            print(f"| {table} | {name} | {figures} | {max(runs['seconds']):.0f} s |", flush=True)


if __name__ == "__main__":
    main()
