"""Episodes boiled down to a row for each task and gate."""

from collections.abc import Sequence
from statistics import fmean

from scipy.stats import binomtest

from surehand.evaluation.suite import Row

OVERALL = "all"


def summarise(episodes: Sequence[Row]) -> list[Row]:
    """Rates are shares of all episodes; the interval on success is Wilson's, at 95%."""
    tasks, gates = (list(dict.fromkeys(episode[key] for episode in episodes)) for key in ("task", "gate"))
    rows = []
    for task in [*tasks, OVERALL] if len(tasks) > 1 else tasks:
        for gate in gates:
            own = [episode for episode in episodes if episode["gate"] == gate and task in (OVERALL, episode["task"])]
            interval = binomtest(sum(episode["success"] for episode in own), len(own)).proportion_ci(method="wilson")
            means = {
                key: fmean(e[key] for e in own)
                for key in ("success", "wrong", "extra_calls", "internal_calls", "robot_seconds")
            }
            gave_up = fmean(episode["outcome"] == "gave_up" for episode in own)
            rows.append(
                {
                    "task": task,
                    "gate": gate,
                    "episodes": len(own),
                    **means,
                    "gave_up": gave_up,
                    "success_interval": [float(interval.low), float(interval.high)],
                }
            )
    return rows
