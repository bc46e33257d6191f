"""A bounded correction of probabilities that have drifted, fitted to recent outcomes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

MAX_PROBABILITY = 0.99  # higher probabilities are clipped to this, since a probability of 1 has infinite log-odds


@dataclass(frozen=True)
class Correction:
    """Adds `weights . features` to the log-odds, but never more than `limit` either way."""

    weights: tuple[float, ...]
    limit: float

    def __call__(self, p: float, features: ArrayLike) -> float:
        shift = np.clip(np.dot(self.weights, np.asarray(features)), -self.limit, self.limit)
        return float(expit(logit(min(p, MAX_PROBABILITY)) + shift))

    @staticmethod
    def fit(p: ArrayLike, features: ArrayLike, outcomes: ArrayLike, spreads: ArrayLike, limit: float) -> "Correction":
        """Fit the most probable weights under zero-mean Gaussian priors, whose standard deviations are `spreads`."""
        from scipy.optimize import minimize  # slow to import, and applying a correction does not need it

        start, came_true = logit(np.clip(p, 1 - MAX_PROBABILITY, MAX_PROBABILITY)), np.asarray(outcomes, float)
        x = np.asarray(features, float) * spreads

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            z = start + x @ weights
            value = np.sum(np.logaddexp(0, z) - came_true * z) + weights @ weights / 2
            return float(value), x.T @ (expit(z) - came_true) + weights

        best = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B")
        return Correction(tuple((best.x * spreads).tolist()), limit)
