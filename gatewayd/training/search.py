"""GTMLP-SRS's grid search, with the MLP in its role as a scorer of settings.

Cross-validating the whole grid takes long. So a spread of settings is cross-validated, an MLP learns their losses
and scores the rest, and those that it scores best are cross-validated in turn.
"""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from gatewayd.progress import Progress

Settings = dict[str, Any]

GRID = {"max_depth": (4, 6, 9), "eta": (0.15, 0.3), "gamma": (0, 0.3), "lambda": (0.1, 1, 5)}
MIDDLE = {"max_depth": 6, "eta": 0.15, "gamma": 0, "lambda": 1}
FIRST_TRIALS, GUIDED_TRIALS = 5, 3


def search(loss_of: Callable[[Settings], float], how: str, seed: int, progress: Progress) -> list[Settings]:
    """The settings that were tried, each with its `loss`, the best first."""
    grid = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())]
    points = np.array(list(itertools.product(*(np.linspace(-1, 1, len(values)) for values in GRID.values()))))
    trials = len(grid) if how == "full" else FIRST_TRIALS + GUIDED_TRIALS
    losses: dict[int, float] = {}
    for number in range(trials):
        progress(f"grid search, trial {number + 1} of {trials}", number / trials)
        if not losses:
            merits = np.array([settings == MIDDLE for settings in grid], np.float64)
        elif how == "full" or number < FIRST_TRIALS:  # the farthest from those tried
            merits = np.linalg.norm(points[:, None] - points[list(losses)], axis=2).min(axis=1)
        else:
            known = np.array(list(losses.values()))
            scorer = MLPRegressor(hidden_layer_sizes=(32,), alpha=0.1, solver="lbfgs", random_state=seed)
            with warnings.catch_warnings(action="ignore"):  # that so few points do not converge
                merits = scorer.fit(points[list(losses)], (known.mean() - known) / (known.std() or 1)).predict(points)
        merits[list(losses)] = -np.inf
        chosen = int(merits.argmax())
        losses[chosen] = loss_of(grid[chosen])
    return [grid[place] | {"loss": round(losses[place], 6)} for place in sorted(losses, key=losses.__getitem__)]
