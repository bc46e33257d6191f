"""Measures the time and memory of an episode and of a command on this machine: python benchmarks/cost.py"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import resource
import subprocess
import sys
import tempfile
import time

import tyro

from surehand.evaluation.suite import Suite, play
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS


def main(seeds: int = 8, engine: str = "mujoco") -> None:
    suite = Suite(tuple(TASKS), ("threshold",), range(1), engine, {})
    play(("clear", 0, suite))  # warm up, since each worker imports and compiles only once
    for task in TASKS:
        start = time.process_time()
        for seed in range(TEST_SEEDS, TEST_SEEDS + seeds):
            play((task, seed, suite))
        print(f"{task:10} {(time.process_time() - start) / seeds:.2f} CPU s an episode, scene generation included")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    with tempfile.TemporaryDirectory() as folder:
        cold = os.environ | {"NUMBA_CACHE_DIR": folder}
        surehand = ["-m", "surehand"]
        for title, words in (
            ("--help", [*surehand, "--help"]),
            ("first run, with report", [*surehand, "run", "--out", folder]),
            ("later run", [*surehand, "run"]),
            ("import torch, open_clip", ["-c", "import torch, open_clip"]),
        ):
            start = time.perf_counter()
            subprocess.run([sys.executable, *words], env=cold, check=True, capture_output=True)
            print(f"{title}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    tyro.cli(main)
