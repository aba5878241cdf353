"""Metrics of one model on one set of rows, and the test of whether two models differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import wilcoxon
from sklearn.metrics import average_precision_score, precision_recall_curve

from gatewayd.training.calibration import macro_f1
from runtime.model import Probabilities

RECALLS = np.linspace(0, 1, 51)
CONFIDENCE_BINS = 10


def measure(
    classes: Sequence[str],
    benign: bool,
    labels: NDArray[np.intp],
    picked: NDArray[np.intp],
    probabilities: Probabilities,
    weights: NDArray[np.float64],
) -> dict[str, Any]:
    """Macro averages are over the classes that have rows. A figure that the rows cannot give is None."""
    size = len(classes)
    confusion = np.bincount(labels * size + picked, weights, size * size).reshape(size, size)
    actual, predicted, total = confusion.sum(axis=1), confusion.sum(axis=0), confusion.sum()
    present = np.flatnonzero(actual).tolist()
    ranked = [label for label in present if len(present) > 1]
    areas = {
        one: average_precision_score(labels == one, probabilities[:, one], sample_weight=weights) for one in ranked
    }
    spread = np.sqrt(max((total**2 - predicted @ predicted) * (total**2 - actual @ actual), 0))
    return {
        "macro_f1": macro_f1(labels, picked, weights),
        "accuracy": _share(np.trace(confusion), total),
        "mcc": (_share(np.trace(confusion) * total - actual @ predicted, spread) or 0.0) if ranked else None,
        "pr_auc": float(np.mean([area for one, area in areas.items() if one or not benign])) if ranked else None,
        "false_positive_rate": _share(confusion[0, 1:].sum(), actual[0]) if benign else None,
        "attack_recall": _share(confusion[1:, 1:].sum(), actual[1:].sum()) if benign else None,
        "calibration_error": _calibration_error(labels, probabilities, weights),
        "recall": {classes[one]: _share(confusion[one, one], actual[one]) for one in present},
        "class_pr_auc": {classes[one]: float(area) for one, area in areas.items()},
        "confusion": confusion,
        "precision": {classes[one]: _precisions(labels == one, probabilities[:, one], weights) for one in ranked},
    }


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _calibration_error(labels: NDArray[np.intp], probabilities: Probabilities, weights: NDArray[np.float64]) -> float:
    """The gap between the likeliest class's probability and how often it is right, averaged over ten bins."""
    confidence = probabilities.max(axis=1)
    bins = (confidence * CONFIDENCE_BINS).astype(int).clip(max=CONFIDENCE_BINS - 1)
    gaps = np.bincount(bins, weights * (confidence - (probabilities.argmax(axis=1) == labels)))
    return float(np.abs(gaps).sum() / weights.sum())


def _precisions(
    truth: NDArray[np.bool_], scores: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """At each of RECALLS, the best precision with that recall or more."""
    precision, recall, _ = precision_recall_curve(truth, scores, sample_weight=weights)
    best = np.maximum.accumulate(precision[:-1])
    return np.asarray(best[np.searchsorted(-recall[:-1], -RECALLS + 1e-12, side="right") - 1])


def compare(first: str, scores: dict[str, list[float]]) -> list[dict[str, Any]]:
    """The two-sided Wilcoxon signed-rank test of the first against each other, with Holm's correction."""
    comparisons: list[dict[str, Any]] = []
    for name in (name for name in scores if name != first):
        gaps = np.subtract(scores[first], scores[name]).round(12)
        p = float(wilcoxon(gaps).pvalue) if gaps.any() and len(gaps) > 1 else 1.0
        comparisons.append(
            {"model": first, "against": name, "pairs": len(gaps), "difference": float(gaps.mean()), "p": p}
        )
    highest = 0.0
    for rank, comparison in enumerate(sorted(comparisons, key=lambda one: one["p"])):
        comparison["p_holm"] = highest = max(highest, min(1.0, (len(comparisons) - rank) * comparison["p"]))
    return comparisons
