"""Measures how well probabilities match outcomes, and recalibrates them by Platt scaling."""

from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

Floats = NDArray[np.float64]

BINS = 10
Z_95 = 1.959963984540054  # the normal quantile of a two-sided 95% interval
FLOOR_DRAWS = 2000  # with this many draws, `ece_floor` has a relative error of about 0.6%
PRIOR_PRECISION = 0.1  # of slope and offset; weaker than one coin toss (0.25), but enough to keep a fit finite
MIN_SLOPE = 1e-3  # calibration must never reverse or erase the order of the scores
PROBABILITY_MARGIN = 1e-6  # a fit keeps probabilities this far from 0 and 1, so that their logit is finite


@dataclass(frozen=True)
class Bin:
    """A point of a reliability diagram."""

    predicted: float
    """The mean prediction."""
    observed: float
    """The share that came true."""
    count: int
    interval: tuple[float, float]
    """Wilson's 95% interval on `observed`."""


def wilson(hits: int, count: int) -> tuple[float, float]:
    """Return Wilson's 95% score interval on a rate."""
    centre, total = hits + Z_95**2 / 2, count + Z_95**2
    half = Z_95 * (hits * (count - hits) / count + Z_95**2 / 4) ** 0.5
    return (centre - half) / total if hits else 0.0, (centre + half) / total if hits < count else 1.0


def reliability(p: ArrayLike, outcomes: ArrayLike, bins: int = BINS) -> list[Bin]:
    """Return equal-mass bins in rising order. Tied predictions share a bin, so there may be fewer than `bins`."""
    p, outcomes = _checked(p, outcomes)
    index = _bin_of(p, bins)
    counts, predicted, hits = (np.bincount(index, weights) for weights in (None, p, outcomes))
    return [
        Bin(float(total / count), float(hit / count), int(count), wilson(int(hit), int(count)))
        for count, total, hit in zip(counts, predicted, hits, strict=True)
    ]


def ece(p: ArrayLike, outcomes: ArrayLike, bins: int = BINS) -> float:
    """Return the expected calibration error: the mean gap between predicted and observed in `reliability`'s bins."""
    p, outcomes = _checked(p, outcomes)
    return float(np.abs(np.bincount(_bin_of(p, bins), p - outcomes)).sum() / len(p))


def ece_floor(p: ArrayLike, bins: int = BINS, seed: int = 0) -> float:
    """Return the mean ECE that these predictions would show by chance alone if they were perfectly calibrated."""
    p = np.sort(_probabilities(p))  # so that the draws do not depend on row order
    index, rng = _bin_of(p, bins), np.random.default_rng(seed)
    gaps = [np.abs(np.bincount(index, p - (rng.random(len(p)) < p))).sum() for _ in range(FLOOR_DRAWS)]
    return float(np.mean(gaps) / len(p))


def brier(p: ArrayLike, outcomes: ArrayLike) -> float:
    """Return the mean squared error of the predictions."""
    p, outcomes = _checked(p, outcomes)
    return float(np.mean((p - outcomes) ** 2))


def auroc(scores: ArrayLike, labels: ArrayLike) -> float:
    """Return the chance that a true row outscores a false row, with ties counting half. NaN if a class is empty."""
    scores = np.asarray(scores, dtype=float).ravel()
    if np.isnan(scores).any():
        raise ValueError("Scores must be numbers; got NaN.")
    labels = _outcomes(labels, len(scores)).astype(bool)
    true, false = scores[labels], np.sort(scores[~labels])
    if not len(true) or not len(false):
        return float("nan")
    beaten = np.searchsorted(false, true, "left") + np.searchsorted(false, true, "right")
    return float(beaten.mean() / (2 * len(false)))


@dataclass(frozen=True)
class Platt:
    """p -> sigmoid(slope * logit(p) + offset). The default is the identity; 0 and 1 always stay as they are."""

    slope: float = 1.0
    offset: float = 0.0

    @staticmethod
    def fit(p: ArrayLike, outcomes: ArrayLike, shift_only: bool = False) -> "Platt":
        """Fit the map under a weak Gaussian prior centred on the identity, so that one-class data can be fitted too.

        `shift_only` keeps the slope at 1, which suits a change of base rate.
        """
        from scipy.optimize import minimize  # slow to import, and applying a map does not need it

        p, outcomes = _checked(p, outcomes)
        movable = (p > 0) & (p < 1)  # no map changes the other rows, so they must not affect the fit
        x = np.column_stack(
            [logit(np.clip(p[movable], PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)), np.ones(movable.sum())]
        )
        y, identity = outcomes[movable], np.array([1.0, 0.0])

        def loss(weights: Floats) -> tuple[float, Floats]:
            z, away = x @ weights, weights - identity
            value = np.sum(np.logaddexp(0, z) - y * z) + PRIOR_PRECISION * (away @ away) / 2
            return float(value), x.T @ (expit(z) - y) + PRIOR_PRECISION * away

        slopes = (1.0, 1.0) if shift_only else (MIN_SLOPE, None)
        best = minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=[slopes, (None, None)])
        return Platt(float(best.x[0]), float(best.x[1]))

    @overload
    def __call__(self, p: float) -> float: ...
    @overload
    def __call__(self, p: Floats) -> Floats: ...
    def __call__(self, p: float | Floats) -> float | Floats:
        p = np.clip(p, 0.0, 1.0)  # a product of factors may overshoot by a rounding error
        inside = (p != 0) & (p != 1)
        mapped = np.where(inside, expit(self.slope * logit(np.where(inside, p, 0.5)) + self.offset), p)
        return mapped if mapped.ndim else float(mapped)


def _bin_of(p: Floats, bins: int) -> NDArray[np.intp]:
    """Return each prediction's bin, numbered without gaps. Tied values all go to the bin of their middle rank."""
    if bins < 1:
        raise ValueError(f"There must be at least one bin; got {bins}.")
    _, run, lengths = np.unique(p, return_inverse=True, return_counts=True)
    doubled_middle = 2 * np.cumsum(lengths) - lengths
    return np.unique(doubled_middle * bins // (2 * len(p)), return_inverse=True)[1][run]


def _checked(p: ArrayLike, outcomes: ArrayLike) -> tuple[Floats, Floats]:
    p = _probabilities(p)
    return p, _outcomes(outcomes, len(p))


def _probabilities(p: ArrayLike) -> Floats:
    p = np.asarray(p, dtype=float).ravel()
    if not len(p) or not np.all((p >= 0) & (p <= 1)):
        raise ValueError("There must be at least one prediction, and each must lie between 0 and 1.")
    return p


def _outcomes(outcomes: ArrayLike, count: int) -> Floats:
    outcomes = np.asarray(outcomes, dtype=float).ravel()
    if len(outcomes) != count or not np.isin(outcomes, (0, 1)).all():
        raise ValueError(f"There must be {count} outcomes, one per prediction, and each must be true or false.")
    return outcomes
