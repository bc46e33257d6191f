"""Measures how often a certificate from a log is false, on synthetic logs: python benchmarks/log_certificates.py"""

from collections.abc import Callable

import numpy as np
import tyro
from scipy import stats

from surehand.calibration.risk import p_values
from surehand.calibration.threshold import certify, tally

FINE = np.linspace(0, 1, 200_001)[1:-1]
COARSE = np.linspace(0.1, 1, 10)
SKEWED = stats.beta(5, 1.5).pdf(FINE)
Failing = Callable[[np.ndarray, float], np.ndarray]
WORLDS: dict[str, tuple[np.ndarray, np.ndarray, Failing]] = {
    "Beta(5, 1.5), success sqrt(score)": (FINE, SKEWED, lambda s, risk: 1 - np.sqrt(s)),
    "Beta(5, 1.5), calibrated": (FINE, SKEWED, lambda s, risk: 1 - s),
    "uniform, a cliff at 0.5": (FINE, np.ones_like(FINE), lambda s, risk: np.where(s < 0.5, 0.5, risk / 4)),
    "ten tied levels": (COARSE, np.ones_like(COARSE), lambda s, risk: 3 * risk * (1.05 - s)),
    "worst at the top": (FINE, np.ones_like(FINE), lambda s, risk: np.where(s > 0.9, 3 * risk, risk / 4)),
    "useless, just over the risk": (FINE, np.ones_like(FINE), lambda s, risk: np.full_like(s, 1.01 * risk)),
}
"""For each synthetic world: the possible scores, their weights, and the failure probability at each score."""


def scan(scores: np.ndarray, successes: np.ndarray, risk: float, confidence: float) -> float | None:
    """A naive baseline: test every threshold with no correction for multiple tests, and take the lowest that passes."""
    levels, sizes, failures = tally(scores, successes)
    passing = levels[p_values(failures, sizes, risk) <= 1 - confidence]
    return float(passing[-1]) if len(passing) else None


def main(logs: int = 1000, risk: float = 0.1, confidence: float = 0.95, sizes: tuple[int, ...] = (300, 3000)) -> None:
    print("| Scores | Rows | Certified | False | False, plain scan | Mean alpha | True alpha |")
    print("| --- " * 7 + "|")
    for name, (levels, weights, failing) in WORLDS.items():
        fails, cumulative = failing(levels, risk), weights.cumsum() / weights.sum()
        true_rate = (weights * fails)[::-1].cumsum()[::-1] / weights[::-1].cumsum()[::-1]
        safe = levels[true_rate <= risk]
        for rows in sizes:
            rng, ours, scanned = np.random.default_rng(rows), [], []
            for _ in range(logs):
                drawn = np.searchsorted(cumulative, rng.random(rows))
                log = levels[drawn], rng.random(rows) >= fails[drawn]
                ours.append(certify(*log, risk, confidence).alpha)
                scanned.append(scan(*log, risk, confidence))
            alphas = [[alpha for alpha in each if alpha is not None] for each in (ours, scanned)]
            false = [(true_rate[np.searchsorted(levels, each)] > risk).sum() / logs for each in alphas]
            mean = f"{np.mean(alphas[0]):.3f}" if alphas[0] else "none"
            best = f"{safe[0]:.3f}" if len(safe) else "none"
            shares = " | ".join(f"{share:.1%}" for share in (len(alphas[0]) / logs, *false))
            print(f"| {name} | {rows} | {shares} | {mean} | {best} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
