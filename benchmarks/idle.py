"""Measures the share of a run in which an arm behind a bridge stands waiting for the controller, in real time.

    python benchmarks/idle.py [--objects FOLDER] [--seeds 2]

Idle time is the time outside the robot's calls. It includes writing the record, and leaves out the bridge's own delays,
which bridge.py measures. --objects adds runs among scans, by their names, with the pretrained model.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import tyro
from bridge import Host, Stopwatch, armed

import surehand as sh
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS
from surehand.skills import overlap


def run(host: Host, task: str, seed: int, objects: Path | None, fast: bool = False) -> Counter[str]:
    """Return the seconds of one run: in all, idle, idle after a frame, and of work that was done during motion."""
    twin, spent = sh.sim(task, seed, objects=objects), Counter[str]()

    def timed(work: Callable[[], object]) -> None:
        start = time.thread_time()
        work()
        spent["overlapped"] += time.thread_time() - start

    with host.robot(twin.scene, seed, fast, twin.profile) as robot, tempfile.TemporaryDirectory() as folder:
        controller = sh.Controller(
            armed(watch := Stopwatch(robot)), grounder="pretrained" if objects else "embedded", without=["Ask"]
        )
        with patch.object(overlap, "_quietly", timed):
            controller.run(twin.scene.instruction, record=folder)
    after_frame = False
    for call, following in pairwise(watch.calls):
        after_frame = call.name == "capture" or (after_frame and call.name == "state")
        waited = following.start - call.start - call.seconds
        spent.update({"idle": waited, "after a frame": waited * after_frame})
    return spent + Counter(all=watch.calls[-1].start - watch.calls[0].start)


def main(objects: Path | None = None, seeds: int = 2) -> None:
    sets = [("The eleven tasks", list(TASKS), 1, None), ("`kit`", ["kit"], seeds, None)]
    if objects:
        sets += [("Scans: `clear`, `occluded`", ["clear", "occluded"], seeds, objects)]
        sets += [("Scans: `kit`", ["kit"], seeds, objects)]
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state  # arming here must not clear the stop of a real robot
        host = Host("remote")
        print("| Runs | Number | Seconds each | Idle | Of which after a frame | Work done during motion, s |")
        for title, tasks, count, scans in sets:
            run(host, "cramped", 0, scans, fast=True)  # loads the models and the compiled loops
            runs = [run(host, task, TEST_SEEDS + seed, scans) for task in tasks for seed in range(count)]
            total, n = sum(runs, Counter()), len(runs)
            shares = f"{total['idle'] / total['all']:.1%} | {total['after a frame'] / total['idle']:.0%}"
            print(f"| {title} | {n} | {total['all'] / n:.1f} | {shares} | {total['overlapped'] / n:.2f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
