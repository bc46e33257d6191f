"""Injects faults into episodes of every task, and counts hangs, tracebacks, broken limits and lost traces.

    python benchmarks/faults.py [--seeds 2030000:2030051] [--out runs/faults]

Each scene meets each fault of faulty_robot.py that it can, at a random call. The process forks at that call, so the
episodes of a scene share the computation of their beginning. The run resumes where it stopped. It does not run on
Windows.
"""

import json
import os
import shutil
import signal
import tempfile
import traceback
import warnings
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from faulty_robot import FAULTS, DriverBug, FaultyRobot
from resuming import claim
from true_limits import broken_limits

import surehand as sh
from surehand.cli.options import names, seed_range
from surehand.controller.results import trace_file
from surehand.evaluation.parallel import in_parallel
from surehand.sim_envs.tasks import GENERATORS

HANG_SECONDS = 120  # an episode takes about half a second
RULES = ("hang", "traceback", "limit", "trace")
RECORD, ROW = Path("run"), Path("row.json")  # in the working directory, of which each episode has its own
Row = dict[str, Any]


def episode(robot: FaultyRobot) -> Row:
    """Play one recorded episode behind a guard, and return how it ended and which `RULES` it broke."""
    told, row = [], {"success": False, "wrong": False, "broken": {}}
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            controller = sh.Controller(sh.Guard(robot, armed=True))
            result = controller.run(robot.sim.scene.instruction, told.append, record=RECORD)
        robot.sim._after_each_tick(lambda _: None)
        if robot.fault and FAULTS[robot.fault].judged:
            verdict = sh.score(robot.sim, result)
            row |= {"success": verdict.success, "wrong": verdict.wrong}
    except (KeyboardInterrupt, DriverBug):  # the caller's own exceptions come back to it
        if robot.fault is None:
            raise
    except Exception as error:
        if not (isinstance(error, sh.InputError) and "Check that depth is in metres" in str(error)):
            row["broken"]["traceback"] = traceback.format_exc()
    trace = trace_file.load(RECORD / trace_file.TRACE)
    logged = [call["tool"] for call in trace.calls]
    if trace.result.get("cut_short") or logged[: len(told)] != [call.tool for call in told]:
        row["broken"]["trace"] = f"It has the calls {logged}, and ends with {trace.result}"
    if passed := broken_limits(robot.profile, robot.joints):
        row["broken"]["limit"] = ", ".join(passed)
    return row | {"outcome": trace.result["outcome"], "message": trace.result["message"]}


def play(job: tuple[str, int, str]) -> list[Row]:
    """Return a row for each fault in one scene."""
    task, seed, engine = job
    counted, onsets, rows = FaultyRobot(sh.sim(task, seed, engine=engine)), defaultdict(list), []
    sh.Controller(sh.Guard(counted, armed=True)).run(counted.sim.scene.instruction)
    rng = np.random.default_rng([seed, *task.encode()])
    for name, fault in FAULTS.items():
        if calls := counted.calls[fault.member]:
            onsets[fault.member, int(rng.integers(calls))].append(name)

    def branch(member: str, number: int) -> str | None:
        """Fork the process for each fault that begins here. Return the fault in a child, and None in the parent."""
        for name in onsets.get((member, number), ()):
            shutil.copytree(RECORD, (own := Path(name)) / RECORD)
            if (child := os.fork()) == 0:
                os.chdir(own)
                signal.alarm(HANG_SECONDS)
                return name
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            died = {"broken": {"hang" if status == -signal.SIGALRM else "traceback": f"exit status {status}"}}
            row = died if status else json.loads((own / ROW).read_text())
            rows.append({"version": 1, "task": task, "seed": seed, "fault": name} | row)
        return None

    robot = FaultyRobot(sh.sim(task, seed, engine=engine), branch)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            ROW.write_text(json.dumps(episode(robot)))
        finally:
            if robot.fault is not None:
                os._exit(not ROW.exists())
    return rows


def report(rows: list[Row]) -> None:
    print("| Fault | Episodes | Success | Wrong | Ended as `error` | Hang | Traceback | Limit | Trace |")
    for fault in (*FAULTS, "all"):
        own = [row for row in rows if fault in (row["fault"], "all")]
        counts = [sum(row.get(key, 0) for row in own) for key in ("success", "wrong")]
        counts += [sum(row.get("outcome") == "error" for row in own)]
        counts += [sum(rule in row["broken"] for row in own) for rule in RULES]
        print(f"| {fault} | {len(own)} | {' | '.join(map(str, counts))} |")
    for row in rows:
        for rule, how in row["broken"].items():
            print(f"{row['task']}, seed {row['seed']}, {row['fault']}: {rule}: {how.splitlines()[-1]}")


def main(
    tasks: str = ",".join(GENERATORS),
    seeds: str = "2030000:2030051",
    engine: str = "mujoco",
    out: Path = Path("runs/faults"),
    workers: int | None = None,
) -> None:
    claim(out, __file__, pybullet=engine == "pybullet")
    (log := out / "episodes.jsonl").touch()
    scenes = [json.loads(line) for line in log.read_text().splitlines()]
    played = {(scene[0]["task"], scene[0]["seed"]): scene for scene in scenes}
    wanted = [(task, seed) for seed in seed_range(seeds) for task in names(tasks)]
    jobs = [(*each, engine) for each in wanted if each not in played]
    for job, scene in zip(jobs, in_parallel(play, jobs, workers, "Scenes"), strict=True):
        played[job[:2]] = scene
        with log.open("a") as file:
            print(json.dumps(scene), file=file)
    report(rows := [row for each in wanted for row in played[each]])
    raise SystemExit(any(row["broken"] for row in rows))


if __name__ == "__main__":
    tyro.cli(main)
