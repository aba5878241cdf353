"""The protocols: which rows train, and which test. Nothing has been fitted to any row before this."""

from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError
from gatewayd.options import Evaluating
from gatewayd.tables.dataset import Dataset
from gatewayd.tables.times import seconds_of
from gatewayd.training.examples import deal
from gatewayd.training.recipes import check_classes

MAX_GROUPS = 50


class Split(NamedTuple):
    name: str
    tested: NDArray[np.bool_]
    since_s: float = -np.inf  # for `time`


def usual_protocol(data: Dataset) -> str:
    return "folds" if not data.domain else "group" if len(set(data.rows["group"])) > 1 else "time"


def splits(data: Dataset, protocol: str, options: Evaluating, folds: int, seed: int) -> list[Split]:
    check_classes(data, folds if protocol in ("folds", "holdout") else 1, copies_count=False)
    rng = np.random.default_rng(seed)
    if protocol == "holdout" and data.domain:
        _refuse_overlap(data)
    if protocol == "folds" and data.domain:
        return list(_by_whole_groups(data, folds, rng))
    if protocol == "folds":
        dealt = deal(data.labels, folds, rng)
        return [Split(f"fold {fold + 1}", dealt == fold) for fold in range(folds)]
    if protocol == "holdout":
        return [Split(f"seed {seed}", _held_out(data.labels, options.test_share, rng))]
    return [_by_time(data, options)] if protocol == "time" else list(_by_group(data))


def _held_out(labels: NDArray[np.intp], share: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    tested = np.zeros(len(labels), np.bool_)
    for label in np.unique(labels):
        places = rng.permutation(np.flatnonzero(labels == label))
        tested[places[: max(round(share * len(places)), 1)]] = True
    return tested


def _by_time(data: Dataset, options: Evaluating) -> Split:
    if "time" not in data.rows:
        raise InputError(f"{data.source}: has no time column; name one with --time")
    times = data.rows["time"]
    if missing := np.isnan(times).sum():
        raise InputError(f"{data.source}: {missing:,} rows have no time, so they are neither earlier nor later")
    cut = np.quantile(times, 1 - options.test_share, method="inverted_cdf", weights=data.rows["weight"])
    cut = seconds_of(np.array([options.cut], object), "--cut", order_only=False)[0] if options.cut else cut
    if not times.min() < cut <= times.max():
        raise InputError(f"{data.source}: every row is on one side of the cut in time")
    return Split("later rows", times >= cut, float(cut))


def _by_group(data: Dataset) -> Iterator[Split]:
    groups = sorted(set(data.rows["group"]))
    if not 1 < len(groups) <= MAX_GROUPS:
        raise InputError(
            f"{data.source}: has {len(groups):,} networks or vehicles, and leaving one out takes 2 to {MAX_GROUPS}; "
            "name their column with --group, or give a file for each"
        )
    return (Split(group, data.rows["group"] == group) for group in groups)


def _by_whole_groups(data: Dataset, folds: int, rng: np.random.Generator) -> Iterator[Split]:
    """Dealt in turn, in the order of their rarest classes, so that each class is spread over the folds."""
    groups, which = np.unique(data.rows["group"], return_inverse=True)
    if len(groups) < folds:
        _refuse_overlap(data)
    rarest = np.full(len(groups), np.inf)
    np.minimum.at(rarest, which, data.counts()[data.labels])
    dealt = np.argsort(np.lexsort((rng.random(len(groups)), rarest))) % folds
    return (Split(f"fold {fold + 1}", dealt[which] == fold) for fold in range(folds))


def _refuse_overlap(data: Dataset) -> NoReturn:
    raise InputError(
        f"{data.source}: windows overlap, so random rows would test on what was trained; use --protocol time or group, "
        "or folds with as many networks or vehicles"
    )
