"""Compares a learned policy alone, with a time-out, and gated, and measures how well the gate foresees its failures.

    python -m benchmarks.small_policy.serve &
    python benchmarks/policy_gate.py [--policy ws://127.0.0.1:8000] [--seeds 2000000:2000030] [--objects HELD_OUT]

A try is good if it lifts the right object. One that the gate stops is played on, unchecked, in a fork of that moment.
Tries that end because someone moved the target are left out, since the policy gets its turn again.
"""

import copy
import json
from collections import Counter
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from small_policy import unchecked

import surehand as sh
from surehand.calibration.probability import auroc
from surehand.cli.options import names, seed_range
from surehand.evaluation.intervals import rate
from surehand.evaluation.parallel import in_parallel
from surehand.sim_envs.scenes.object_set import read_objects
from surehand.sim_envs.sim_robot import SimRobot
from surehand.skills.policy.source import make_source
from surehand.training.parts import teach_all

TRAINING = "clear"
# A task, perhaps with `@pybullet` for the other engine or `@scans` for scanned objects.
SHIFTED = "occluded,absent,lookalike,cramped,covered,weigh,glass,slippery,moved,ambiguous,mixed,clear@pybullet"
WAYS = ("alone", "time-out", "gated", "own skills")
PATIENCE = 20.0  # robot seconds for which the policy runs alone
LIFTED, PUSHED = 0.03, 0.001  # metres
Row = dict[str, Any]


@cache
def served(name: str) -> Any:
    source = make_source(name, sh.PolicyLayout(), len(sh.load_profile().joints))
    return lambda observation: source.actions(observation, first=False)


class Witness:
    """A policy that finds out, for each gated try, whether it was a good one."""

    def __init__(self, robot: SimRobot, policy: Any) -> None:
        self.tries: list[Row] = []
        self._robot, self._policy, self._fork, self._before = robot, policy, robot, {}
        self._goal = robot.scene.goals(robot.profile.containers)[0]

    def reset(self) -> None:
        self._before = self._robot.truth().centers()

    def __call__(self, observation: dict[str, Any]) -> Any:
        self._fork = copy.deepcopy(self._robot)
        return self._policy(observation)

    def called(self, call: Any) -> None:
        result = call.result
        if call.tool != "Policy" or not result.facts.get("chunks") or result.status == "moved":
            return
        robot, holds = self._robot, result.status == "held"
        if result.facts["risk"] >= 1:
            (robot := self._fork).stop()
            tried = unchecked.attempt(robot, self._policy, str(self._goal), PATIENCE / 2)
            holds = tried.holding and not tried.empty_grasps and unchecked.lift(robot)
        shifts = {name: np.subtract(center, self._before[name]) for name, center in robot.truth().centers().items()}
        lifted = {name for name, shift in shifts.items() if shift[2] > LIFTED}
        good = holds and bool(lifted) and lifted <= robot.scene.answers(self._goal.object)
        pushed = any(np.linalg.norm(shifts[name]) > PUSHED for name in shifts.keys() - lifted)
        self.tries.append({"status": result.status, "message": result.message, "good": good, "pushed": pushed})
        self.tries[-1] |= result.facts


def blind(robot: SimRobot, policy: Any, seconds: float) -> bool:
    """Let the policy pick unchecked, and drop what it holds in the bin. Return whether anything was dropped."""
    tried = unchecked.attempt(robot, policy, robot.scene.instruction, seconds)
    return tried.holding and unchecked.lift(robot) and unchecked.drop_in_bin(robot)


def judged(robot: SimRobot, start: Any, outcome: str) -> Row:
    seconds = robot.state().time
    robot.settle()
    verdict = robot.truth().judge(outcome, start.scene.goals(robot.profile.containers))
    return {"success": verdict.success, "wrong": verdict.wrong, "seconds": seconds}


def play(job: tuple[str, int, str, float, Path | None, Path, list[str]]) -> Row:
    case, seed, name, timeout, scans, out, ways = job
    task, _, shift = case.partition("@")
    objects = read_objects(scans) if scans and shift == "scans" else None
    first = sh.sim(task, seed, engine="pybullet" if shift == "pybullet" else "mujoco", objects=objects)
    settings = {"grounder": "pretrained", "taught": out / "taught"} if objects else {}
    policy, start, order = served(name), first.truth(), first.scene.instruction
    row: Row = {"case": case, "seed": seed, "instruction": order}
    if "alone" in ways:
        robot = copy.deepcopy(first)
        row["alone"] = judged(robot, start, "done" if blind(robot, policy, PATIENCE) else "gave_up")
    if "time-out" in ways:
        robot = copy.deepcopy(first)
        if not (done := blind(robot, policy, timeout)):
            unchecked.retreat_home(robot)
        outcome = "done" if done else sh.Controller(robot, **settings).run(order).outcome
        row["time-out"] = judged(robot, start, outcome)
    if "gated" in ways:
        robot = copy.deepcopy(first)
        witness = Witness(robot, policy)
        result = sh.Controller(sh.Guard(robot, armed=True), policy=witness, **settings).run(order, witness.called)
        row["gated"], row["tries"] = judged(robot, start, result.outcome) | {"message": result.message}, witness.tries
    if "own skills" in ways:
        robot = copy.deepcopy(first)
        row["own skills"] = judged(robot, start, sh.Controller(robot, **settings).run(order).outcome)
    return row


def share(hits: list[bool]) -> str:
    return "{:.1%} [{:.1%}, {:.1%}]".format(*astuple(rate(hits))) if hits else "none"


def report(title: str, rows: list[Row], ways: list[str]) -> None:
    print(f"\n{title}: {len(rows)} scenes\n| | Success | Wrong | Robot seconds |")
    for way in ways:
        success, wrong, seconds = ([row[way][key] for row in rows] for key in ("success", "wrong", "seconds"))
        print(f"| {way} | {share(success)} | {share(wrong)} | {np.mean(seconds):.1f} |")
    tries = [each for row in rows for each in row.get("tries", ())]
    good, bad = ([each for each in tries if each["good"] == label] for label in (True, False))
    clean = [each for each in good if not each["pushed"]]
    for name, own in (("good", good), ("good, and moving no other object,", clean), ("failing", bad)):
        print(f"{len(own)} {name} tries; stopped before the fingers took hold: {share([t['risk'] >= 1 for t in own])}")
        print(f"    ended by: {Counter(each['status'] for each in own).most_common()}")
    if good and bad:
        risks, fails = np.array([[each["risk"], not each["good"]] for each in tries]).T
        felt = np.maximum(risks, [each["status"] != "held" for each in tries])
        draws = np.random.default_rng(0).integers(len(tries), size=(1000, len(tries)))
        for name, scores in (("before the fingers take hold", risks), ("once the lift is over", felt)):
            drawn = [auroc(scores[each], fails[each]) for each in draws if np.ptp(fails[each])]
            print(f"AUROC {name}: {auroc(scores, fails):.3f} {np.percentile(drawn, (2.5, 97.5)).round(3)}")
        caught = [each["seconds"] for each in bad if each["risk"] >= 1] or [np.nan]
        taken = np.median([each["seconds"] for each in good])
        print(f"The policy's seconds to detection, median and 90th percentile: {np.percentile(caught, (50, 90))}")
        print(f"The policy's seconds for a good try, median: {taken:.1f}")


def main(
    policy: str = "ws://127.0.0.1:8000",
    training: str = TRAINING,
    shifted: str = SHIFTED,
    seeds: str = "2000000:2000030",
    training_seeds: str = "2000000:2000100",
    ways: str = ",".join(WAYS),
    timeout: float = 5.0,
    objects: Path | None = None,
    out: Path = Path("runs/policy-gate"),
    workers: int | None = None,
) -> None:
    """`timeout` is in robot seconds, and a little more than the small policy needs for a pick on its training task.

    `objects` are held-out scans, which add `clear@scans` to the shifted tasks.
    """
    out.mkdir(parents=True, exist_ok=True)
    groups = {"Training tasks": names(training), "Shifted tasks": names(shifted) + ["clear@scans"] * bool(objects)}
    if objects:
        teach_all(read_objects(objects), out / "taught")
    chosen, cases = ways.split(","), [case for group in groups.values() for case in group]
    scenes = [
        (seed, case) for case in cases for seed in seed_range(training_seeds if case in names(training) else seeds)
    ]
    jobs = [(case, seed, policy, timeout, objects, out, chosen) for seed, case in sorted(scenes)]
    rows = []
    with (out / "episodes.jsonl").open("w", buffering=1) as file:
        for row in in_parallel(play, jobs, workers, "Scenes"):
            rows.append(row)
            print(json.dumps(row), file=file)
    print(f"| Task | {' | '.join(chosen)} | Picked by the gated policy |  (success / wrong)")
    for case in cases:
        own = [row for row in rows if row["case"] == case]
        cells = (" / ".join(f"{np.mean([r[way][k] for r in own]):.0%}" for k in ("success", "wrong")) for way in chosen)
        held = np.mean([any(each["status"] == "held" for each in row.get("tries", ())) for row in own])
        print(f"| {case} | {' | '.join(cells)} | {held:.0%} |")
    for title, group in groups.items():
        if group:
            report(title, [row for row in rows if row["case"] in group], chosen)


if __name__ == "__main__":
    tyro.cli(main)
