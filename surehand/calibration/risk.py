"""Exact binomial statements about a failure rate, the parts of Learn-then-Test (Angelopoulos et al. 2021)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, betaincinv

from surehand.errors import InputError

LEAST_CONFIDENCE = 0.5  # below it a certificate is more often false than true; 0.05 is a slip for 0.95
MOST_TRIALS = 10**12  # where searches end: a rate that needs more is the risk itself, for any purpose


def check_levels(risk: float, confidence: float) -> None:
    """Raise an `InputError` unless both are usable fractions."""
    if not 0 < risk < 1:
        hint = f" For {risk:g}%, give {risk / 100:g}." if 1 <= risk < 100 else ""
        raise InputError(f"risk is a fraction above 0 and below 1, such as 0.02, not {risk:g}.{hint}")
    if not LEAST_CONFIDENCE <= confidence < 1:
        hint = ""
        if 100 * LEAST_CONFIDENCE <= confidence < 100:
            hint = f" For {confidence:g}%, give {confidence / 100:g}."
        elif 0 < confidence < LEAST_CONFIDENCE:
            hint = f" Did you mean {1 - confidence:g}?"
        raise InputError(
            f"confidence is a fraction from {LEAST_CONFIDENCE} to below 1, such as 0.95, not {confidence:g}.{hint}"
        )


def p_value(failures: int, n: int, risk: float) -> float:
    """The chance of at most `failures` in `n` trials that each fail with probability `risk`."""
    _check_counts(failures, n)
    return float(p_values(failures, n, risk))


def p_values(failures: ArrayLike, n: ArrayLike, risk: float) -> NDArray[np.float64]:
    """`p_value`, element by element. Counts may be fractions, as they are in a forecast."""
    successes = np.subtract(n, failures)
    return np.where(successes > 0, betainc(successes, np.add(failures, 1), 1 - risk), 1.0)


def upper_bound(failures: int, n: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson bound: the least risk that these counts certify."""
    _check_counts(failures, n)
    return 1.0 if failures == n else float(betaincinv(failures + 1, n - failures, confidence))


def fixed_sequence(failures: Sequence[int], n: int, risk: float, confidence: float) -> int:
    """How many settings pass before the first that does not, each with its failures in `n` trials.

    The order, strict to lenient, must be fixed before the outcomes are seen. Then, with probability `confidence`,
    every setting that passes has a failure rate of at most `risk`.
    """
    check_levels(risk, confidence)
    return next((i for i, count in enumerate(failures) if p_value(count, n, risk) > 1 - confidence), len(failures))


def rows_needed(failures: int, n: int, risk: float, confidence: float) -> int | None:
    """About how many more trials would certify, if they failed at the rate seen so far.

    0 if these already do. None if that rate is not below `risk`.
    """
    check_levels(risk, confidence)
    _check_counts(failures, n)
    rate = failures / max(n, 1)
    if rate >= risk:
        return None
    total = least_count(lambda trials: bool(p_values(rate * trials, trials, risk) <= 1 - confidence), n)
    return None if total is None else total - n


def least_count(enough: Callable[[int], bool], start: int) -> int | None:
    """The least count from `start` on that is `enough`, by doubling and halving; None past `MOST_TRIALS`."""
    low, high = start - 1, start
    while not enough(high):
        if high > MOST_TRIALS:
            return None
        low, high = high, 2 * high + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _check_counts(failures: int, n: int) -> None:
    if not 0 <= failures <= n:
        raise InputError(f"There cannot be {failures} failures in {n} trials.")
