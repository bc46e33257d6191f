"""Finds the lowest score at which a log of (score, success) rows certifies a failure rate.

Each distinct score gives a null hypothesis: "the rows at or above this score fail more often than `risk`". Testing
these in one fixed sequence from the top would stop at once, because few rows have the highest scores. So the error
probability is divided among several starting points. From each starting point, lower and lower scores are tested until
a test fails. A sequence that reaches the next starting point adds its error probability to that point's. This is the
fallback procedure, which bounds the chance of any false pass under any dependence between the tests. The starting
points depend on the number of rows and on ties, and never on outcomes.

The tests condition on the logged scores, so the rows fail with unequal probabilities. The binomial p-value stays valid,
because a binomial with the mean of those probabilities is the worst case for a low count of failures.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surehand.calibration.risk import check_levels, least_count, p_values, rows_needed
from surehand.errors import InputError

# A forecast ignores a threshold that accepts less than the first share of the log, and also less than the second share
# of the rows that a failure-free log needs. The few top rows of any log may be free of failures by luck.
FORECAST_LOG_SHARE, FORECAST_CLEAN_SHARE = 0.1, 0.5
FORECAST_LEVELS = 200  # a forecast repeats the whole test dozens of times, so it tests only this many thresholds
REVERSED_SIGMAS = 3.0  # an uninformative score is then called reversed in about one log in 700


@dataclass(frozen=True)
class Threshold:
    alpha: float | None
    """Accept scores at or above this. None if nothing can be certified."""
    risk: float
    confidence: float
    rows: int
    failures: int
    accepted: int
    """Rows at or above `alpha`."""
    accepted_failures: int
    rows_needed: int | None
    """An estimate of the extra rows needed to certify a threshold. 0 if `alpha` is set; None if no number would do."""

    @property
    def accepted_share(self) -> float:
        return self.accepted / max(self.rows, 1)


def certify(scores: ArrayLike, successes: ArrayLike, risk: float, confidence: float = 0.95) -> Threshold:
    """Find the lowest certified threshold, `alpha`.

    With probability `confidence`, either `alpha` is None or rows at or above it fail at a rate of at most `risk`.
    Rows must be independent. Only the order of the scores matters, and a higher score must mean more confidence.
    """
    check_levels(risk, confidence)
    levels, sizes, failures = tally(scores, successes)
    rows, failed = (int(sizes[-1]), int(failures[-1])) if len(sizes) else (0, 0)
    last = _last_pass(sizes, failures, risk, confidence)
    if last is None:
        return Threshold(None, risk, confidence, rows, failed, 0, 0, _forecast(sizes, failures, risk, confidence))
    return Threshold(float(levels[last]), risk, confidence, rows, failed, int(sizes[last]), int(failures[last]), 0)


def looks_reversed(scores: ArrayLike, successes: ArrayLike) -> bool:
    """Return whether failures score significantly higher, as they do when the score is a cost or an uncertainty."""
    _, sizes, failures = tally(scores, successes)
    if len(sizes) < 2 or not 0 < failures[-1] < sizes[-1]:
        return False
    rows, failed, tied = float(sizes[-1]), float(failures[-1]), np.diff(sizes, prepend=0)
    # A rank-sum test. Tied rows share their mean rank, and the middle rank is zero.
    ranks = rows / 2 - (sizes - tied / 2)
    variance = failed * (rows - failed) / (rows * (rows - 1)) * (tied @ ranks**2)
    return bool(np.diff(failures, prepend=0) @ ranks > REVERSED_SIGMAS * np.sqrt(variance))


def tally(scores: ArrayLike, successes: ArrayLike) -> tuple[NDArray, NDArray, NDArray]:
    """Return the distinct scores from the highest down, and the counts of rows and of failures at or above each."""
    score, success = np.asarray(scores, dtype=float), np.asarray(successes)
    if score.ndim != 1 or score.shape != success.shape:
        raise InputError(f"Give one success for each score, as two flat lists; got {score.shape} and {success.shape}.")
    if not np.isfinite(score).all():
        raise InputError(f"Scores must be finite numbers; number {np.argmin(np.isfinite(score)) + 1} is not.")
    if success.dtype != bool and not np.isin(success, (0, 1)).all():
        raise InputError("Each success must be True or False, or 1 or 0.")
    # `np.unique` with `return_inverse` would need five times the memory of the scores.
    levels, counts = np.unique(score, return_counts=True)
    failed = score[success == 0]
    failed.sort()
    return levels[::-1], counts[::-1].cumsum(), len(failed) - np.searchsorted(failed, levels)[::-1]


def _last_pass(sizes: NDArray, failures: NDArray, risk: float, confidence: float) -> int | None:
    """Return the index of the lowest threshold that passes, or None."""
    starts = _starts(int(sizes[-1]), risk, confidence) if len(sizes) else ()
    if not starts:
        return None
    # A threshold cannot split tied rows, so a starting point moves to the end of its tie. Points that meet merge.
    firsts, shares = np.unique(np.searchsorted(sizes, starts), return_counts=True)
    p = p_values(failures, sizes, risk)
    last, held = None, 0
    for first, end, share in zip(firsts, [*firsts[1:], len(sizes)], shares, strict=True):
        held += share
        stops = np.flatnonzero(p[first:end] > (1 - confidence) * (held / len(starts)))
        reached = first + stops[0] if len(stops) else end
        if reached > first:
            last = int(reached) - 1
        if reached < end:
            held = 0
    return last


@lru_cache(maxsize=256)
def _starts(rows: int, risk: float, confidence: float) -> tuple[int, ...]:
    """Return the starting points, as counts of top rows. There are none if even a failure-free log could not pass.

    Each starting point is the fewest rows that can pass with a given number of failures. That number roughly doubles
    from one point to the next, from zero to the most that the whole log allows. So a short log has a single starting
    point, which gets the whole error probability.
    """

    def passes(failures: int, size: int, shared_by: int) -> bool:
        return bool(p_values(failures, size, risk) <= (1 - confidence) * (1 / shared_by))

    count = 0
    while passes(2**count - 1, rows, count + 1):
        count += 1
    if count == 0:
        return ()
    most = bisect_left(range(rows), True, key=lambda failures: not passes(failures, rows, count)) - 1
    allowed = np.geomspace(1, most + 1, count).round().astype(int) - 1
    return tuple(bisect_left(range(rows), True, key=lambda size: passes(each, size, count)) for each in allowed)


def _forecast(sizes: NDArray, failures: NDArray, risk: float, confidence: float) -> int | None:
    """Estimate how many rows to add before the same test passes on a log of the same proportions."""
    clean = rows_needed(0, 0, risk, confidence)
    if not len(sizes) or clean is None:
        return clean
    rows = int(sizes[-1])
    fewest = min(FORECAST_LOG_SHARE * rows, FORECAST_CLEAN_SHARE * clean)
    kept = np.unique(np.searchsorted(sizes, np.geomspace(fewest, rows, FORECAST_LEVELS).clip(max=rows)))
    sizes, failures = sizes[kept], failures[kept]
    if (failures / sizes >= risk).all():
        return None

    def enough(total: int) -> bool:
        return _last_pass(sizes / rows * total, failures / rows * total, risk, confidence) is not None

    total = least_count(enough, rows + 1)
    return None if total is None else total - rows
