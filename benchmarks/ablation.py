"""Removes each tool on the task that is designed to need it, and prints the table in docs/results.md.

python benchmarks/ablation.py --baseline runs/gates/episodes.jsonl --out runs/ablation
"""

import json
from pathlib import Path

import numpy as np
import tyro
from scipy.stats import sem

from surehand.evaluation.suite import Row, Suite
from surehand.files import write_atomically

TOOLS_AND_TASKS = (
    ("Imagine", "cramped"),
    ("Infer", "lookalike"),
    ("Infer", "weigh"),
    ("Reflect", "slippery"),
    ("Look", "occluded"),
    ("MoveTo", "glass"),
    ("Push", "cramped"),
    ("Ask", "ambiguous"),
    ("weighing", "weigh"),
)


def main(baseline: Path, out: Path, seeds: int = 100, workers: int | None = None) -> None:
    """`baseline` holds the `threshold` gate's episodes with all tools. The same seeds are rerun without each tool."""
    episodes = [json.loads(line) for line in baseline.read_text().splitlines()]
    out.mkdir(parents=True, exist_ok=True)
    print("| Without | Task | Success | Change, points | Wrong | Robot seconds | Change where both succeed |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for tool, task in TOOLS_AND_TASKS:
        full = [row for row in episodes if (row["task"], row["gate"]) == (task, "threshold")][:seeds]
        span = range(full[0]["seed"], full[-1]["seed"] + 1)
        suite = Suite.checked([task], ["threshold"], span, full[0]["engine"], {"without": [tool]})
        reduced = suite.run(workers)
        write_atomically(out / f"{tool}-{task}.jsonl", "".join(json.dumps(row) + "\n" for row in reduced))
        success, wrong, seconds = (columns(key, full, reduced) for key in ("success", "wrong", "robot_seconds"))
        cells = [
            "{:.0%} → {:.0%}".format(*success.mean(axis=1)),
            change(100 * success),
            "{:.0%} → {:.0%}".format(*wrong.mean(axis=1)),
            "{:.1f} → {:.1f}".format(*seconds.mean(axis=1)),
            change(seconds[:, success.all(axis=0)]),
        ]
        print(f"| {tool} | `{task}` | {' | '.join(cells)} |", flush=True)


def columns(key: str, *runs: list[Row]) -> np.ndarray:
    return np.array([[row[key] for row in run] for run in runs], dtype=float)


def change(paired: np.ndarray) -> str:
    """Format the mean paired difference with its 95% margin."""
    difference = paired[1] - paired[0]
    return f"{difference.mean():+.1f} ± {1.96 * sem(difference):.1f}" if len(difference) > 1 else "too few episodes"


if __name__ == "__main__":
    tyro.cli(main)
