"""Makes up for rare classes, in the rows that are fitted and no others. Calibration later undoes the tilt."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from gatewayd.training.examples import Part, Places, Prepared

SMOOTHING = 0.5  # a class a hundred times rarer counts ten times as much
NEIGHBOURS = 5


def class_weights(labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each row. Their mean is 1."""
    weights = np.bincount(labels)[labels] ** -SMOOTHING
    return np.asarray(weights / weights.mean())


def balanced(prepared: Prepared, places: Places, labels: NDArray[np.intp], how: str, seed: int) -> Part:
    values, labels = prepared.imputed(places), labels[places]
    if how == "smote":
        return _smote(prepared, values, labels, np.random.default_rng(seed))
    return Part(values, labels, class_weights(labels) if how == "weights" else np.ones(len(labels)))


def _smote(prepared: Prepared, values: NDArray[np.float32], labels: NDArray[np.intp], rng: np.random.Generator) -> Part:
    """New rows lie between neighbours by rank. They keep the first one's categories and missing values."""
    ranks = rankdata(np.where(np.isnan(values), prepared.medians, values), axis=0).astype(np.float32)
    numeric = np.array([not one.categories for one in prepared.inputs])
    counts = np.bincount(labels)
    new_values, new_labels = [values], [labels]
    for label, count in enumerate(counts):
        wanted = round(count * ((counts.max() / count) ** SMOOTHING - 1)) if count > 1 else 0
        if wanted:
            own = np.flatnonzero(labels == label)
            nearest = NearestNeighbors(n_neighbors=min(NEIGHBOURS, count - 1)).fit(ranks[own]).kneighbors()[1]
            firsts = rng.integers(count, size=wanted)
            seconds = nearest[firsts, rng.integers(nearest.shape[1], size=wanted)]
            first, second, share = values[own[firsts]], values[own[seconds]], rng.random((wanted, 1), np.float32)
            new_values.append(np.where(numeric & ~np.isnan(second), first * (1 - share) + second * share, first))
            new_labels.append(np.full(wanted, label))
    labels = np.concatenate(new_labels)
    return Part(np.concatenate(new_values), labels, np.ones(len(labels)))
