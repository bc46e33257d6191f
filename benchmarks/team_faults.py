"""Plays team episodes over a link that loses, delays and repeats messages, and with peers that die or freeze.

It counts contacts between arms, hangs, tracebacks and wrong results, and exits with status 1 if there are any of the
first three. Run it again to resume. `--only SEED` narrates one episode. POSIX only.
"""

import json
import math
import signal
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from resuming import claim
from scipy.spatial import KDTree

import surehand as sh
from surehand.evaluation.journal import Journal
from surehand.files import write_atomically
from surehand.robot.arm import arm_for
from surehand.robot.poses import transform
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.team.result import TeamResult

FIRST_SEED = 1_900_000
# Each task's share of the episodes, and the seconds for which its peer usually works after getting its first job.
TASKS = {
    "team-clear": (0.05, 5.0),
    "team-view": (0.25, 5.0),
    "team-reach": (0.30, 10.0),
    "team-scale": (0.25, 10.0),
    "team-split": (0.15, 16.0),
}
KINDS = {"lost": 0.12, "late": 0.12, "repeated": 0.06, "all three": 0.2, "killed": 0.2, "paused": 0.15, "all": 0.15}
AFTER_JOB_SHARE = 0.85  # of kills and pauses; the others count from the start of the run
MAX_RATE = 0.6  # of messages lost, and of those late; any share may be repeated
MAX_DELAY, MAX_PAUSE = 45.0, 90.0  # seconds; both span the moment at which the team gives a peer up
MAX_SIMULATED_SECONDS, MAX_WALL_SECONDS = 1500.0, 300  # an episode that takes longer counts as a hang
SAMPLE_SECONDS = 0.2  # how often the distance between the arms is measured
FAR = 0.15  # metres; greater distances are not measured

Row = dict[str, Any]


class Hang(BaseException):
    """An episode has run out of simulated or real time."""


def main(
    episodes: int = 2000,
    engine: str = "mujoco",
    workers: int | None = None,
    out: Path = Path("runs/team-faults"),
    only: int | None = None,
) -> None:
    """Play `episodes` episodes, and write a row for each to `out`/episodes.jsonl."""
    if only is not None:
        return print(json.dumps(play((task_of(only), only, engine), narrate=True), indent=1))
    claim(out, __file__)
    jobs = [(task_of(seed), seed, engine) for seed in range(FIRST_SEED, FIRST_SEED + episodes)]
    rows = Journal(out / "journal.jsonl", {"engine": engine}).run("faults", play, jobs, workers)
    write_atomically(out / "episodes.jsonl", "".join(json.dumps({"version": 1, **row}) + "\n" for row in rows))
    report(rows)
    raise SystemExit(int(any(row["contacts"] or row["outcome"] in ("hang", "traceback") for row in rows)))


def task_of(seed: int) -> str:
    return str(np.random.default_rng([seed, 0]).choice(list(TASKS), p=[share for share, _ in TASKS.values()]))


def draw_faults(task: str, seed: int, arms: int) -> tuple[str, sh.LinkFaults]:
    rng = np.random.default_rng([seed, 1])
    kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
    rates = dict(zip(("lost", "late", "repeated"), rng.uniform(0.1, (MAX_RATE, MAX_RATE, 1)).tolist(), strict=True))
    chosen: dict[str, Any] = {name: rate for name, rate in rates.items() if kind in (name, "all three", "all")}
    if kind in ("killed", "paused", "all"):
        peers = [f"arm {number}" for number in range(2, arms + 1)]
        chosen["after_job"] = bool(rng.random() < AFTER_JOB_SHARE)
        struck = peers if chosen["after_job"] else rng.permutation(peers)[: rng.integers(1, arms)].tolist()
        chosen["killed"] = {name: rng.uniform(0, TASKS[task][1]) for name in struck}
        if kind == "paused" or (kind == "all" and rng.random() < 0.5):
            chosen["pause"] = rng.uniform(1, MAX_PAUSE)
    return kind, sh.LinkFaults(**chosen, delay=rng.uniform(1, MAX_DELAY), seed=seed)


class Watch:
    """Measures the simulated arms beside a run, and ends a run that takes too long."""

    def __init__(self, robots: SimTeam) -> None:
        self.least = FAR
        self.moved: set[tuple[str, int]] = set()
        """Each arm's name, with the number of each sample by which it had moved."""
        self._robots, self._timeline = robots, robots[0].timeline
        self._joints = [np.full(1, np.nan)] * len(robots)
        self._skins: list[Any] = [None] * len(robots)

    def run(self) -> None:
        for sample in range(round(MAX_SIMULATED_SECONDS / SAMPLE_SECONDS)):
            moved = [number for number in range(len(self._robots)) if self._update(number)]
            self.moved |= {(f"arm {number + 1}", sample) for number in moved if sample}
            for a, b in {(min(a, b), max(a, b)) for a in moved for b in range(len(self._robots)) if a != b}:
                self.least = min(self.least, _gap(self._skins[a], self._skins[b], self.least))
            self._timeline.wait(SAMPLE_SECONDS)
        raise Hang(f"no end after {MAX_SIMULATED_SECONDS:.0f} simulated seconds")

    def _update(self, number: int) -> bool:
        """Cover an arm with spheres where it truly is, and return whether it has moved."""
        robot = self._robots[number]
        joints = (seen := robot.table.world.arms[number]).joints()
        if np.abs(joints - self._joints[number]).max() < 1e-3:
            return False
        arm = arm_for(robot.profile)
        (links,), (tool,) = arm.sweep(joints[None])
        hand = arm.gripper_skin(seen.width())
        skin = np.concatenate([links, np.column_stack([transform(tool, hand[:, :3]), hand[:, 3]])])
        skin[:, :3] = transform(self._robots.layout.bases[number], skin[:, :3])
        self._joints[number], self._skins[number] = joints, skin
        return True


def _gap(a: Any, b: Any, limit: float) -> float:
    """Return the distance between two sets of spheres (N, 4), if it is below `limit`."""
    reach = limit + a[:, 3].max() + b[:, 3].max()
    a = a[((a[:, :3] > b[:, :3].min(axis=0) - reach) & (a[:, :3] < b[:, :3].max(axis=0) + reach)).all(axis=1)]
    if not len(a):
        return limit
    distances, nearest = KDTree(a[:, :3], balanced_tree=False).query(b[:, :3], distance_upper_bound=reach)
    near = np.isfinite(distances)
    return float((distances[near] - a[nearest[near], 3] - b[near, 3]).min(initial=limit))


@contextmanager
def watchdog() -> Iterator[None]:
    def ring(*_: object) -> None:
        raise Hang(f"no end after {MAX_WALL_SECONDS} real seconds")

    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, MAX_WALL_SECONDS, 30)  # it rings again, in case the clean-up hangs too
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def play(job: tuple[Any, ...], narrate: bool = False) -> Row:
    task, seed, engine = job
    began, robots = time.process_time(), sh.sim_team(task, seed, engine=engine)
    kind, faults = draw_faults(task, seed, len(robots))
    watch = Watch(robots)
    row: Row = {"task": task, "seed": seed, "case": robots.case, "arms": len(robots), "kind": kind}
    row["faults"] = asdict(faults) | {"pause": None if faults.pause == math.inf else faults.pause}
    try:
        with watchdog():
            result = run(robots, faults, watch, narrate)
        verdict = sh.score(robots, result)
        row |= {"outcome": result.outcome, "message": result.message, "success": verdict.success}
        row |= {"wrong": verdict.wrong, "why_wrong": list(verdict.faults), **strikes(result, faults, watch)}
        row |= {"seconds": result.robot_seconds, "messages": result.messages}
    except Hang as error:
        row |= {"outcome": "hang", "message": str(error)}
    except Exception:
        row |= {"outcome": "traceback", "message": traceback.format_exc()}
    row |= {"contacts": robots.contacts, "least": watch.least}
    return row | {"cpu_seconds": time.process_time() - began}


def run(robots: SimTeam, faults: sh.LinkFaults, watch: Watch, narrate: bool) -> TeamResult:
    """Run the order. The watch joins the timeline when that is first driven, since a run needs it unused."""
    team, timeline = sh.Team(robots, faults=faults), robots[0].timeline
    drive, tasks = timeline.drive, []

    def watched_drive(until: Any, seconds: float = math.inf) -> bool:
        if not tasks:
            tasks.append(timeline.start(watch.run))
        held = drive(lambda: until() or tasks[0].done, seconds)
        if tasks[0].error is not None:
            raise tasks[0].error
        return held

    timeline.drive = watched_drive  # type: ignore[method-assign]
    return team.run(robots.scene.instruction, (lambda name, call: print(name, call.narrate())) if narrate else None)


def strikes(result: TeamResult, faults: sh.LinkFaults, watch: Watch) -> dict[str, bool]:
    """Return whether a peer was killed or paused before the run ended, while it had a job, and while it moved."""
    found = dict.fromkeys(("struck", "struck_at_work", "struck_moving"), False)
    for name, seconds in faults.killed.items():
        mail = [each for each in result.exchanges if name in (each.message.sender, each.message.recipient)]
        jobs = [(time, e.message.number) for e in mail if e.message.type == "delegate" for time in e.arrivals]
        moment = seconds + (min(jobs, default=(math.inf,))[0] if faults.after_job else 0.0)
        if moment < result.robot_seconds:
            reported = {e.message.request for e in mail if e.message.type == "report" and e.sent < moment}
            found["struck"] = True
            found["struck_at_work"] |= any(time <= moment and number not in reported for time, number in jobs)
            found["struck_moving"] |= (name, int(moment / SAMPLE_SECONDS)) in watch.moved
    return found


def report(rows: list[Row]) -> None:
    print("| Episodes | Count | Contacts | Hangs | Tracebacks | Errors | Wrong | Success | Gave up | Least gap |")
    print("| --- " * 10 + "|")
    groups = {key: [row for row in rows if key in (row["kind"], row["task"])] for key in (*KINDS, *TASKS)}
    for name, group in (groups | {"total": rows}).items():
        if group:
            outcomes, touched = Counter(row["outcome"] for row in group), sum(row["contacts"] > 0 for row in group)
            wrong, success = (sum(bool(row.get(key)) for row in group) for key in ("wrong", "success"))
            counts = (len(group), touched, outcomes["hang"], outcomes["traceback"], outcomes["error"], wrong, success)
            least = f"{100 * min(row['least'] for row in group):.1f} cm"
            print("|", " | ".join(map(str, (name, *counts, outcomes["gave_up"], least))), "|")
    struck, working, moving = (
        sum(row.get(key, False) for row in rows) for key in ("struck", "struck_at_work", "struck_moving")
    )
    print(f"A peer was killed or paused in {struck} episodes: with a job in {working}, and in mid-motion in {moving}.")
    longest, cpu = max(row.get("seconds", 0) for row in rows), np.mean([row["cpu_seconds"] for row in rows])
    print(f"The longest took {longest:.0f} simulated seconds. An episode took {cpu:.2f} CPU seconds on average.")
    for row in rows:
        if row["contacts"] or row.get("wrong") or row["outcome"] in ("hang", "traceback", "error"):
            print(f"{row['task']}, seed {row['seed']}, {row['kind']}: {row['message']}", *row.get("why_wrong", ()))


if __name__ == "__main__":
    tyro.cli(main)
