"""Exact binomial tests and bounds on a failure rate, as Learn-then-Test (Angelopoulos et al. 2021) uses them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, betaincinv

from surehand.errors import InputError

MIN_CONFIDENCE = 0.5  # a lower confidence promises nothing useful, and 0.05 is usually a mistake for 0.95
MAX_TRIALS = 10**12  # searches stop here; a failure rate that needs more trials is practically equal to the risk


def check_levels(risk: float, confidence: float) -> None:
    """Raise an `InputError` unless both are usable fractions."""
    if not 0 < risk < 1:
        hint = f" For {risk:g}%, give {risk / 100:g}." if 1 <= risk < 100 else ""
        raise InputError(f"risk is a fraction above 0 and below 1, such as 0.02, not {risk:g}.{hint}")
    if not MIN_CONFIDENCE <= confidence < 1:
        hint = ""
        if 100 * MIN_CONFIDENCE <= confidence < 100:
            hint = f" For {confidence:g}%, give {confidence / 100:g}."
        elif 0 < confidence < MIN_CONFIDENCE:
            hint = f" Did you mean {1 - confidence:g}?"
        raise InputError(
            f"confidence is a fraction from {MIN_CONFIDENCE} to below 1, such as 0.95, not {confidence:g}.{hint}"
        )


def p_value(failures: int, n: int, risk: float) -> float:
    """Return the chance of at most `failures` in `n` trials that each fail with probability `risk`."""
    _check_counts(failures, n)
    return float(p_values(failures, n, risk))


def p_values(failures: ArrayLike, n: ArrayLike, risk: float) -> NDArray[np.float64]:
    """Compute `p_value` element by element. Counts may be fractions, as they are in a forecast."""
    successes = np.subtract(n, failures)
    return np.where(successes > 0, betainc(successes, np.add(failures, 1), 1 - risk), 1.0)


def upper_bound(failures: int, n: int, confidence: float) -> float:
    """Return the one-sided Clopper-Pearson bound: the lowest risk that these counts certify."""
    _check_counts(failures, n)
    return 1.0 if failures == n else float(betaincinv(failures + 1, n - failures, confidence))


def fixed_sequence(failures: Sequence[int], n: int, risk: float, confidence: float) -> int:
    """Test settings in order, and return how many pass before one fails. `failures` counts each in `n` trials.

    The order, strict to lenient, must be fixed before the outcomes are seen. Then, with probability `confidence`,
    every setting that passes has a failure rate of at most `risk`.
    """
    check_levels(risk, confidence)
    return next((i for i, count in enumerate(failures) if p_value(count, n, risk) > 1 - confidence), len(failures))


def rows_needed(failures: int, n: int, risk: float, confidence: float) -> int | None:
    """Estimate how many more trials would certify `risk`, if they failed at the rate seen so far.

    Returns 0 if the present trials suffice, and None if their failure rate is not below `risk`.
    """
    check_levels(risk, confidence)
    _check_counts(failures, n)
    rate = failures / max(n, 1)
    if rate >= risk:
        return None
    total = least_count(lambda trials: bool(p_values(rate * trials, trials, risk) <= 1 - confidence), n)
    return None if total is None else total - n


def least_count(enough: Callable[[int], bool], start: int) -> int | None:
    """Find by bisection the smallest count, from `start` on, that is `enough`. None if it exceeds `MAX_TRIALS`."""
    low, high = start - 1, start
    while not enough(high):
        if high > MAX_TRIALS:
            return None
        low, high = high, 2 * high + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _check_counts(failures: int, n: int) -> None:
    if not 0 <= failures <= n:
        raise InputError(f"There cannot be {failures} failures in {n} trials.")
