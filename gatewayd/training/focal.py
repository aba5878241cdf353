"""SmartCPS-ADAPT's objective (its Eq. 13): class-weighted cross-entropy, plus beta times the focal loss."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runtime.model import softmax

Numbers = NDArray[np.float64]
LEAST = 1e-12


@dataclass(frozen=True)
class FocalObjective:
    """Margins have a column for each class or, with two classes, one column: the log odds of the second."""

    labels: NDArray[np.intp]
    alphas: Numbers  # each row's class weight
    beta: float
    gamma: float

    def loss(self, margins: Numbers) -> Numbers:
        p = self._chances(margins)[1]
        return np.asarray(-(self.alphas + self.beta * (1 - p) ** self.gamma) * np.log(p))

    def derivatives(self, margins: Numbers) -> tuple[Numbers, Numbers]:
        """The gradient, and the diagonal of the Hessian."""
        chances, p = self._chances(margins)
        beta, gamma, q, log_p = self.beta, self.gamma, 1 - p, np.log(p)
        slope = -self.alphas + beta * q**gamma * (gamma * p * log_p / q - 1)  # p * d loss / dp
        bend = beta * gamma * p * q ** (gamma - 1) * (log_p + 2 - (gamma - 1) * p * log_p / q)  # p * d slope / dp
        gap = np.eye(chances.shape[1])[self.labels] - chances
        gradient = slope[:, None] * gap
        hessian = bend[:, None] * gap**2 - slope[:, None] * chances * (1 - chances)
        return gradient[:, -margins.shape[1] :], hessian[:, -margins.shape[1] :]

    def __call__(self, margins: Numbers) -> tuple[Numbers, Numbers]:
        """For XGBoost. The focal loss is not convex where a row is far off, and a Newton step needs it to be."""
        gradient, hessian = self.derivatives(margins.reshape(len(margins), -1))
        return gradient, np.maximum(hessian, np.abs(gradient) / 8 + LEAST)

    def _chances(self, margins: Numbers) -> tuple[Numbers, Numbers]:
        chances = softmax(margins)
        return chances, chances[np.arange(len(chances)), self.labels].clip(LEAST, 1 - LEAST)
