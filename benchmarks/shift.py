"""Measures learning in service after a distribution shift: three times the depth noise, and half the friction.

One robot learns from its own episodes on training seeds. Its learning is then frozen, and it is compared on test seeds
with a robot that learnt nothing.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import tyro
from resuming import claim

import surehand as sh
from surehand.controller.controller import episode_of, play
from surehand.evaluation import intervals
from surehand.evaluation.journal import Job, Journal
from surehand.evaluation.parallel import Pool
from surehand.evaluation.summary import Calibration
from surehand.evaluation.tables import Cell, Column, Table
from surehand.sim_envs import scoring
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import TASKS, TEST_SEEDS

SERVICE_SEEDS = 950_000
USUAL_NOISE = sh.SensorNoise()
NOISE = sh.SensorNoise(depth_floor=3 * USUAL_NOISE.depth_floor, depth_growth=3 * USUAL_NOISE.depth_growth)
KEPT_KEYS = ("success", "wrong", "extra_calls", "robot_seconds", "p_commit", "commit_ok", "outcome")


def shifted(task: str, seed: int) -> SimRobot:
    scene = sh.sim(task, seed).scene
    objects = tuple(item.model_copy(update={"friction": item.friction / 2}) for item in scene.objects)
    return sh.sim(scene.model_copy(update={"objects": objects}), zlib.crc32(f"{task} {seed}".encode()), noise=NOISE)


def serve(folder: Path, episodes: int) -> None:
    learner, tasks = sh.Learner(folder), list(TASKS)
    while (done := learner.episodes) < episodes:
        robot = shifted(tasks[done % len(tasks)], SERVICE_SEEDS + done)
        sh.Controller(robot, learner=learner).run(robot.scene.instruction)


def tested(job: Job) -> dict[str, Any]:
    task, seed, folder = job
    robot = shifted(task, seed)
    controller = sh.Controller(robot, learner=folder and sh.Learner(folder))
    # `play` does not update the learner.
    row = scoring.summary(robot, play(episode_of(controller, robot.scene.instruction)), task)
    return {key: row[key] for key in KEPT_KEYS}


def main(out: Path, episodes: int = 500, seeds: int = 100, first: int = TEST_SEEDS, workers: int | None = None) -> None:
    """Run the benchmark, resuming from any results in `out`."""
    claim(out, __file__, episodes=episodes)
    serve(out, episodes)
    journal, rows = Journal(out / "tests.jsonl", {"episodes": sh.Learner(out).episodes}), []
    with Pool(workers) as pool:
        for name, folder in (("After learning", out), ("Without learning", None)):
            jobs = [(task, seed, folder) for seed in range(first, first + seeds) for task in TASKS]
            rows.append([name, *figures(journal.run(name, tested, jobs, pool))])
    rates = [Column(title, ".1%") for title in ("mean p_commit", "commit_ok", "success", "wrong")]
    columns = ["robot", "commits", "ECE", "ECE by chance", *rates, Column("extra calls", ".2f")]
    print(Table("shift", "After the shift", columns, rows).markdown())
    print(json.dumps(sh.Learner(out).status()))


def figures(episodes: list[dict[str, Any]]) -> list[Cell]:
    found = Calibration.of(episodes)
    rates = [intervals.rate([episode[key] for episode in episodes]) for key in ("success", "wrong")]
    calls = intervals.mean([episode["extra_calls"] for episode in episodes]).value
    return [found.commits, found.ece, found.floor, found.predicted, found.observed.value, *rates, calls]


if __name__ == "__main__":
    tyro.cli(main)
