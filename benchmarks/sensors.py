"""Measures success with real sensors' faults: a force offset that drifts, and a camera with a long minimum range.

    python benchmarks/sensors.py [--cases drift,near] [--seeds 2000000:2000100]

The controller is told the camera's near limit by its profile, and nothing about the force's error.
"""

import json
import tempfile
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import tyro

import surehand as sh
from surehand.cli.options import names, seed_range
from surehand.evaluation.intervals import rate
from surehand.evaluation.parallel import in_parallel

LOOKING = ("clear", "occluded", "absent")
# For each case: its tasks, the keys of the profile's camera table, and the force's drift in newtons.
CASES = {
    "quiet": (("weigh",), "", 0.0),
    "drift": (("weigh",), "", 1.0),
    "drift-2": (("weigh",), "", 2.0),
    "near": (LOOKING, "min_range = 0.28", 0.0),
    "near-moved": (("moved",), "min_range = 0.28", 0.0),
    "d435": (LOOKING, 'preset = "d435"', 0.0),
    "d405": (LOOKING, 'preset = "d405"', 0.0),
}


def play(job: tuple[str, str, int, Path]) -> dict[str, Any]:
    case, task, seed, profile = job
    robot = sh.sim(task, seed, profile=profile, noise=sh.SensorNoise(force_drift=CASES[case][2]))
    result = sh.Controller(robot).run(robot.scene.instruction)
    verdict = sh.score(robot, result)
    return {"case": case, "task": task, "seed": seed, "success": verdict.success, "wrong": verdict.wrong} | {
        key: getattr(result, key) for key in ("message", "extra_calls", "robot_seconds", "p_final")
    }


def main(
    cases: str = ",".join(CASES), seeds: str = "2000000:2000100", out: Path | None = None, workers: int | None = None
) -> None:
    """`out` is a file for the episodes, with one JSON object on each line."""
    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        for case in names(cases):
            profile = Path(folder, f"{case}.toml")
            profile.write_text(f'version = 1\nextends = "panda"\n[camera]\n{CASES[case][1]}\n')
            jobs += [(case, task, seed, profile) for task in CASES[case][0] for seed in seed_range(seeds)]
        episodes = list(in_parallel(play, jobs, workers, "Episodes"))
    if out:
        out.write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    print("| Case | Tasks | Episodes | Success | Wrong | Extra calls | Robot seconds |")
    for case in names(cases):
        own = [episode for episode in episodes if episode["case"] == case]
        rates = (astuple(rate([episode[key] for episode in own])) for key in ("success", "wrong"))
        shares = " | ".join(f"{mean:.1%} [{100 * low:.1f}, {100 * high:.1f}]" for mean, low, high in rates)
        calls, seconds = (np.mean([episode[key] for episode in own]) for key in ("extra_calls", "robot_seconds"))
        print(f"| {case} | {', '.join(CASES[case][0])} | {len(own)} | {shares} | {calls:.2f} | {seconds:.1f} |")


if __name__ == "__main__":
    tyro.cli(main)
