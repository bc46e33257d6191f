"""Checks that one worker's time and memory stay flat over thousands of episodes, and counts outcomes. Linux only."""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import resource
import time
from collections import Counter
from pathlib import Path

import tyro

from surehand.evaluation.suite import Suite, play
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS

FIRST_SEED = TEST_SEEDS + 10_000  # seeds that no other measurement uses


def main(seeds: int = 200, blocks: int = 10, engine: str = "mujoco") -> None:
    """Play `seeds` seeds of each task, and report them in `blocks` equal parts."""
    suite = Suite(tuple(TASKS), ("threshold",), range(FIRST_SEED, FIRST_SEED + seeds), engine, {})
    play(("clear", 0, suite))  # warm up: imports and compilation happen only once
    jobs, longest = suite.jobs(), 0.0
    endings: Counter[str] = Counter()
    for block in range(blocks):
        spent = []
        for job in jobs[block * len(jobs) // blocks : (block + 1) * len(jobs) // blocks]:
            start = time.process_time()
            (row,) = play(job)
            spent.append(time.process_time() - start)
            endings["success" if row["success"] else "wrong" if row["wrong"] else row["outcome"]] += 1
            if row["wrong"] or row["outcome"] == "error":
                print(f"  {job[0]}, seed {job[1]}: {'wrong ' * row['wrong']}{row['outcome']}")
        longest = max(longest, *spent)
        print(f"{endings.total()} episodes: {sum(spent) / len(spent):.2f} CPU s each, {resident() / 1e6:.0f} MB")
    print(f"Endings: {dict(endings)}. The longest took {longest:.1f} CPU s.")


def resident() -> int:
    """Return the process's resident memory, in bytes."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


if __name__ == "__main__":
    tyro.cli(main)
