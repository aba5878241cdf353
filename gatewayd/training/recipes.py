"""From a Dataset to a Bundle, by one of the recipes. The daemon's features get a detector for each kind of window."""

import dataclasses
import importlib
from importlib.metadata import version
from types import ModuleType
from typing import Any

import numpy as np

from capture.errors import InputError
from features.schema import SCHEMAS, Schema
from gatewayd import __version__
from gatewayd.log import log
from gatewayd.options import Training
from gatewayd.progress import Progress
from gatewayd.tables.dataset import Dataset, encode
from gatewayd.training.examples import Examples, Fitted, deal
from runtime.bundle import Bundle, Detector, Input, Screen

SCREEN_ROUNDS = 40
SCREEN_MISSES = 0.001  # the share of the attack windows in training that a screen may clear
SCREEN_CLEARS = 0.01  # and the highest score that it may clear


def load_recipe(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"gatewayd.training.{name}")
    except ModuleNotFoundError as error:
        raise InputError(f"training needs {error.name}: install gatewayd's `train` extra") from error


def check_classes(data: Dataset, least: int, copies_count: bool) -> None:
    counts, copies = data.counts(), np.bincount(data.labels, data.rows["copies"], len(data.classes))
    if (counts > 0).sum() < 2:
        raise InputError(f"{data.source}: every row is `{data.classes[counts.argmax()]}`; it takes two or more classes")
    if data.domain and not data.benign:
        raise InputError(f"{data.source}: no row is benign; name that label with --benign")
    sizes = copies if copies_count else counts
    if len(small := np.flatnonzero(sizes < least)):
        name, size = data.classes[small[0]], int(sizes[small[0]])
        rows = "different row" if size < copies[small[0]] else "row"
        others = f", as are {len(small) - 1} more classes" * (len(small) > 1)
        raise InputError(
            f"{data.source}: class `{name}` has {size} {rows}{'s' * (size != 1)}, too few for {least} folds{others}; "
            "add rows, group the classes with --classes, or lower --folds"
        )


def check_budget(data: Dataset, false_alarms: float | None) -> None:
    if false_alarms is not None and not data.benign:
        raise InputError(f"{data.source}: no label is benign, so nothing is a false alarm; name one with --benign")
    if false_alarms and (1 - false_alarms) ** data.counts()[0] > 0.05:
        log.warning("%d benign rows are too few to show a share of false alarms of %g", data.counts()[0], false_alarms)


def with_enough_rows(data: Dataset, least: int) -> Dataset:
    """A class with too few different rows for the folds gets its duplicates back."""
    small = data.counts() < least
    for label in np.flatnonzero(small):
        log.warning("`%s` has under %d different rows, so its duplicates are kept", data.classes[label], least)
    repeats = np.where(small[data.labels], np.minimum(data.rows["copies"], least), 1)
    return data.take(np.repeat(np.arange(len(data)), repeats)) if small.any() else data


def train(data: Dataset, options: Training, progress: Progress) -> Bundle:
    """It leaves out a class with under two rows, which cannot be both fitted and held back."""
    kinds = [kind for kind in SCHEMAS[data.domain].kinds if kind in data.rows["kind"]] if data.domain else [""]
    parts = {kind: _learnable(data.take(data.rows["kind"] == kind) if kind else data) for kind in kinds}
    parts = {kind: part for kind, part in parts.items() if len(part.classes) > 1 and (part.benign or not kind)}
    if not parts:
        raise InputError(f"{data.source}: the training rows have no two classes to tell apart")
    detectors, records = [], []
    for number, (kind, part) in enumerate(parts.items()):
        detector, record = _fit_detector(kind, part, options, progress.part(number, len(parts), kind))
        detectors.append(detector)
        records.append({"rows": dict(zip(part.classes, part.counts().tolist(), strict=True))} | record)
    libraries = ("lightgbm", "scikit-learn", "treelite") + ("torch",) * (options.recipe != "dals")
    provenance = {
        "gatewayd": __version__,
        "libraries": {name: version(name) for name in libraries},
        "options": dataclasses.asdict(options),
        "data": data.notes,
        "detectors": records,
    }
    order = data.order if any(detector.model.length > 1 for detector in detectors) else None
    return Bundle(options.recipe, data.domain, tuple(detectors), provenance, data.layout, order)


def _learnable(data: Dataset) -> Dataset:
    enough = data.counts() >= 2
    if enough.all():
        return data
    return data.take(enough[data.labels]).relabelled(
        [name for name, kept in zip(data.classes, enough, strict=True) if kept]
    )


def examples_of(data: Dataset, options: Training) -> Examples:
    folds = min(options.folds, int(data.counts().max()))
    return Examples(data, deal(data.labels, folds, None if data.domain else np.random.default_rng(options.seed)))


def _fit_detector(kind: str, data: Dataset, options: Training, progress: Progress) -> tuple[Detector, dict[str, Any]]:
    examples = examples_of(data, options)
    fitted: Fitted = load_recipe(options.recipe).fit(examples, options, progress)
    if not data.domain:
        return Detector(kind, data.classes, fitted.inputs, fitted.model), fitted.record
    small = Training(seed=options.seed, false_alarms=options.false_alarms, learners=("lightgbm",), rounds=SCREEN_ROUNDS)
    screen: Fitted = load_recipe("dals").fit(examples, small, Progress())
    attacks = encode(screen.inputs, data.take(data.labels > 0).columns)
    clears = min(
        float(np.quantile(1 - screen.model.probabilities(attacks[:, None])[:, 0], SCREEN_MISSES)), SCREEN_CLEARS
    )
    inputs = versioned(fitted.inputs, SCHEMAS[data.domain])
    return Detector(kind, data.classes, inputs, fitted.model, Screen(screen.model, clears)), fitted.record


def versioned(inputs: tuple[Input, ...], schema: Schema) -> tuple[Input, ...]:
    return tuple(one._replace(version=schema.columns[schema.index[one.name]].feature.version) for one in inputs)
