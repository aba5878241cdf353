"""Times the forest kernel, TreeSHAP and the int8 network beside their peers: `python -m benchmarks.inference DATA`.

All run on one thread, on UNSW-NB15 rows that the models were not fitted to. Each pair takes turns, and the median
CPU time counts. A pair's outputs must agree before it is timed.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import tl2cgen
import treelite

from gatewayd.options import Reading
from gatewayd.progress import Progress
from gatewayd.tables.dataset import describe, encode
from gatewayd.tables.reading import read_tables
from gatewayd.training import layers, networks
from gatewayd.training.examples import Part, Values
from runtime.compiler import compile_forest

ROUNDS = 7
FORESTS: dict[str, tuple[int, dict[str, Any]]] = {
    "320 trees of depth 6": (320, {"objective": "binary", "max_depth": 6, "num_leaves": 64}),
    "1,000 trees of 31 leaves, 10 classes": (100, {"objective": "multiclass", "num_class": 10, "reg_lambda": 1}),
}


def race(job: str, peer: str, count: int, ours: Callable[[], Any], theirs: Callable[[], Any], within: float) -> None:
    found, expected = np.ravel(ours()), np.ravel(theirs())
    if not np.mean(np.abs(found - expected) <= within) > 0.999:
        raise SystemExit(f"{job}: gatewayd and {peer} disagree")
    times_s: tuple[list[float], list[float]] = ([], [])
    for _ in range(ROUNDS):
        for runner, own in zip((ours, theirs), times_s, strict=True):
            began = time.process_time()
            runner()
            own.append(time.process_time() - began)
    ours_us, theirs_us = (statistics.median(own) / count * 1e6 for own in times_s)
    print(f"| {job} | {ours_us:,.1f} | {peer} | {theirs_us:,.1f} | {theirs_us / ours_us:.2f} |", flush=True)


def one_by_one(predict: Callable[[Values], Any], rows: Values) -> list[Any]:
    return [predict(row) for row in rows[:, None]]


def time_forest(name: str, part: Part, rows: Values, folder: Path) -> None:
    rounds, parameters = FORESTS[name]
    labels = part.labels if "num_class" in parameters else part.labels.clip(max=1)
    booster = lightgbm.train(
        parameters | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(part.values, labels), rounds
    )
    model = treelite.frontend.from_lightgbm(booster)
    forest, library = compile_forest(model), folder / f"{rounds}.so"
    tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 2})
    compiled = partial(tl2cgen.Predictor(library, nthread=1).predict, tl2cgen.DMatrix(rows.astype(np.float64)))
    race(f"{name}: a batch", "tl2cgen", len(rows), partial(forest.predict, rows), compiled, 1e-6)
    some, predict = rows[:2000], partial(booster.predict, num_threads=1)
    singly = partial(one_by_one, forest.predict, some), partial(one_by_one, predict, some)
    race(f"{name}: one row", "LightGBM `predict`", len(some), *singly, 1e-9)
    some, outputs = rows[:200], range(len(forest.base))
    race(
        f"{name}: SHAP",
        "LightGBM `pred_contrib`",
        len(some),
        lambda: np.stack([forest.shap(some, output) for output in outputs], axis=1),
        lambda: np.reshape(predict(some, pred_contrib=True), (len(some), len(outputs), -1))[..., :-1],
        1e-5,
    )


def time_network(part: Part, rows: Values, length: int) -> None:
    """Its weights are random, which costs the same."""
    sizes, pasts = layers.PRESETS["paper"], np.arange(1000 * length, dtype=np.int32).reshape(-1, length)
    lessons = networks.Lessons(rows, pasts, part.labels[: len(pasts)], part.weights[: len(pasts)])
    with networks.seeded(0):
        ramps = layers.Ramps(part, np.nanmedian(part.values, axis=0), sizes.ramps)
        module = layers.Embedder(ramps, sizes, length, 1, "bilstm")
    int8, float32 = (partial(networks.export(module, lessons, how).run, rows[pasts]) for how in (True, False))
    race(f"int8 network, the paper's sizes, length {length}", "float32", len(pasts), int8, float32, 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times inference beside tl2cgen, LightGBM and float32.")
    parser.add_argument("data", type=Path)
    data = read_tables([parser.parse_args().data / "flows/unsw-nb15"], Reading(), Progress())
    data = data.take(np.random.default_rng(0).permutation(len(data)))
    values = encode(describe(data.names, data.columns, data.labels == 0), data.columns)
    part, rows = Part(values[20_000:], data.labels[20_000:], np.ones(len(data) - 20_000)), values[:20_000]
    print("| Job | gatewayd, µs a row | Peer | µs a row | Ratio |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in FORESTS:
            time_forest(name, part, rows, Path(folder))
    for length in (1, 8, 16):
        time_network(part, rows, length)


if __name__ == "__main__":
    main()
