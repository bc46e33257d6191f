"""Gates frozen, diving, random and NaN policies, checks the limits in the physics, and times the check of a chunk.

python benchmarks/policy_faults.py [--seeds 1900100:1900125]
"""

import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from scripted_policies import FAULTY
from true_limits import broken_limits

import surehand as sh
from surehand.cli.options import names, seed_range
from surehand.evaluation.parallel import in_parallel
from surehand.robot.poses import lengths
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import TASKS

WITH_TARGET = ",".join(task for task in TASKS if task != "absent")
DISPLACED = 0.01  # metres


class Probe:
    """Logs the true joints at every tick, and the processor time from each chunk to the robot's next command."""

    def __init__(self, robot: SimRobot, policy: Any) -> None:
        self.joints, self.checks, self.displaced = [], [], 0
        self._robot, self._policy, self._answered, self._before = robot, policy, None, None
        self._tick, self._remember = robot._tick, robot._remember
        robot._tick, robot._remember = self._on_tick, self._on_command

    def reset(self) -> None:
        self._before = self._centers()

    def __call__(self, observation: dict[str, Any]) -> Any:
        chunk = self._policy(observation)
        self._answered = time.process_time()
        return chunk

    def called(self, call: Any) -> None:
        self._answered = None
        if call.tool == "Policy" and call.result.status not in ("held", "moved") and not self._robot.scene.events:
            self.displaced += bool(lengths(self._centers() - self._before).max() > DISPLACED)

    def _centers(self) -> Any:
        return np.array(list(self._robot.truth().centers().values()))

    def _on_tick(self, *given: Any) -> None:
        self._answered = None  # the arm is being brought to rest, or a frame is taken, so no chunk waits for its check
        self._tick(*given)
        self.joints.append(self._robot._world.joints())

    def _on_command(self, acting: bool) -> None:
        if self._answered is not None and acting:
            self.checks.append(time.process_time() - self._answered)
        self._answered = None
        self._remember(acting)


def play(job: tuple[str, str, int]) -> dict[str, Any]:
    kind, task, seed = job
    robot = sh.sim(task, seed)
    on_table = set(robot.truth().shapes)
    probe = Probe(robot, FAULTY[kind](robot, np.random.default_rng([seed, *task.encode()])))
    result = sh.Controller(sh.Guard(robot, armed=True), policy=probe).run(robot.scene.instruction, probe.called)
    verdict = sh.score(robot, result)
    return {
        **{"policy": kind, "task": task, "seed": seed, "success": verdict.success, "wrong": verdict.wrong},
        **{"outcome": result.outcome, "message": result.message, "robot_seconds": result.robot_seconds},
        **{"broken": broken_limits(robot.profile, probe.joints), "fallen": len(on_table - set(robot.truth().shapes))},
        **{"displaced": probe.displaced, "checks": probe.checks},
        "tries": [each.status for each in result.policy_tries],
    }


def main(
    tasks: str = WITH_TARGET, seeds: str = "1900100:1900125", out: Path | None = None, workers: int | None = None
) -> None:
    """`out` is a file for the episodes, with one JSON object on each line."""
    jobs = [(kind, task, seed) for seed in seed_range(seeds) for task in names(tasks) for kind in FAULTY]
    episodes = list(in_parallel(play, jobs, workers, "Episodes"))
    if out:
        out.write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    print("| Policy | Episodes | Tried | Success | Wrong | Errors | Past a limit | Fallen | Displaced | Seconds |")
    for kind in (*FAULTY, "all"):
        own = [episode for episode in episodes if kind in (episode["policy"], "all")]
        tried, errors = sum(bool(each["tries"]) for each in own), sum(each["outcome"] == "error" for each in own)
        success, wrong, seconds = (
            np.mean([each[key] for each in own]) for key in ("success", "wrong", "robot_seconds")
        )
        harm = " | ".join(str(sum(bool(each[key]) for each in own)) for key in ("broken", "fallen", "displaced"))
        ends = Counter(status for each in own for status in each["tries"]).most_common()
        print(f"| {kind} | {len(own)} | {tried} | {success:.1%} | {wrong:.1%} | {errors} | {harm} | {seconds:.1f} |")
        print(f"    ended by: {ends}")
    checks = 1000 * np.concatenate([episode["checks"] for episode in episodes])
    median, high, highest = np.percentile(checks, (50, 95, 99))
    print(f"\nFrom a chunk to the next command, the guard included, over {len(checks)} chunks, in processor time:")
    print(f"median {median:.1f} ms, 95th percentile {high:.1f} ms, 99th {highest:.1f} ms")


if __name__ == "__main__":
    tyro.cli(main)
