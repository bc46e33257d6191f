"""Estimates how much robot time a team's gate could save over `threshold`, by a search with hindsight.

    python benchmarks/team_ceiling.py [--tasks teams] [--seeds 1900000:1900005] [--plays 12] [--beside learned]

The search knows how each of its tries ended, so it also collects luck, which no gate can. It starts from the play of
`threshold`. A try replays the best play so far up to one decision, takes another action there, and follows `threshold`
from then on. A try that succeeds sooner becomes the best play, and the search goes on from its next decision. A
question to a peer saves nothing by itself, so each job that its answer opens up is tried too.

Its limits: it goes through the decisions once, in order, and stops after `--plays` tries in a scene. It never gives up
on an order, and changes no internal call. So it may miss a saving that takes two changes which each lose time alone.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import tyro

from surehand.cli.options import names, seed_range
from surehand.evaluation import intervals
from surehand.evaluation.parallel import in_parallel
from surehand.evaluation.suite import Row
from surehand.evaluation.summary import grouped
from surehand.evaluation.tables import Cell, Column, Table
from surehand.evaluation.team_suite import TeamSuite
from surehand.team.gates import make_team_gate, threshold_policy
from surehand.team.gates.actions import PEER_ACTIONS, TeamAction, named
from surehand.team.gates.residual import alternatives
from surehand.training.rewards import Reward
from surehand.training.team.plays import Conditions, Play, Step

CONDITIONS = Conditions("mujoco", {}, Reward("time"))
MIN_SAVING = 0.05  # seconds; a try must be at least this much quicker
JOBS = PEER_ACTIONS[1:]


def seconds_of(play: Play) -> float:
    """Return the robot seconds of a success, and infinity for any other play."""
    return play.outcome["robot_seconds"] if play.outcome.get("success") else math.inf


def other_actions(step: Step) -> list[int]:
    others = alternatives(step.observation, step.mask, step.action)
    others[TeamAction.GIVE_UP] &= not named(step.observation)["is_first"]
    return np.flatnonzero(others).tolist()


def tries_on(play: Play, start: int) -> Iterator[tuple[int, list[int]]]:
    """Yield each decision from `start` on, with each list of forced actions that departs from the play there."""
    for at, step in list(enumerate(play.steps))[start:]:
        yield from ((at, [*play.actions[:at], action]) for action in other_actions(step))


def describe(step: Step, actions: list[int]) -> str:
    seen, usual = named(step.observation), TeamAction(step.action).name
    if step.action == TeamAction.OWN:
        usual = "COMMIT" if seen["own_commits"] else "GATHER"
    taken = " and ".join(TeamAction(action).name for action in actions)
    return f"{'first arm' if seen['is_first'] else 'peer'}: {taken}, not {usual}"


def search(job: tuple[str, int, int, str | None]) -> Row:
    task, seed, most, beside = job
    best = usual = CONDITIONS.play(task, seed, threshold_policy)
    row: Row = {"task": task, "threshold": seconds_of(usual), "plays": 0, "changes": []}
    if beside is not None:
        policy = make_team_gate(beside).policy
        row["beside"] = seconds_of(usual if usual.follows(policy) else CONDITIONS.play(task, seed, policy))
    queue = deque(tries_on(best, 0) if usual.outcome["success"] else ())
    while queue and row["plays"] < most:
        at, forced = queue.popleft()
        tried = CONDITIONS.play(task, seed, threshold_policy, forced, seconds_of(best))
        row["plays"] += 1
        if (saving := seconds_of(best) - seconds_of(tried)) >= MIN_SAVING:
            row["changes"].append((describe(best.steps[at], forced[at:]), saving))
            best, queue = tried, deque(tries_on(tried, len(forced)))
        elif forced[-1] == TeamAction.CONSULT and len(tried.steps) > len(forced):
            opened = (action for action in other_actions(tried.steps[len(forced)]) if action in JOBS)
            queue.extendleft((at, [*forced, action]) for action in opened)
    return row | {"best": seconds_of(best), "complete": not queue}


def by_task(scenes: list[Row], beside: str | None) -> Table:
    rows: list[list[Cell]] = []
    for task, own in (grouped(scenes, "task") | {"all": scenes}).items():
        usual, best = ([scene[key] for scene in own] for key in ("threshold", "best"))
        rows.append([task, len(own), sum(scene["complete"] for scene in own), sum(scene["plays"] for scene in own)])
        rows[-1] += [float(np.mean(usual)), float(np.mean(best)), intervals.relative_change(best, usual)]
        if beside is not None:
            both = [(scene["beside"], scene["threshold"]) for scene in own if scene["beside"] < math.inf]
            rows[-1] += [len(both), intervals.relative_change(*zip(*both, strict=True)) if both else None]
    columns: list[Column | str] = ["task", "scenes", "searched to the end", "tries", Column("threshold, s", ".1f")]
    columns += [Column("hindsight, s", ".1f"), Column("hindsight", "+.1%")]
    columns += [] if beside is None else [f"solved by {beside}", Column(beside, "+.1%")]
    return Table("ceiling", "Robot time in the scenes that threshold solved", columns, rows)


def by_change(scenes: list[Row]) -> Table:
    changes = [{"kind": f"{s['task']}, {kind}", "saving": saving} for s in scenes for kind, saving in s["changes"]]
    total = sum(scene["threshold"] for scene in scenes)
    savings = {kind: [each["saving"] for each in own] for kind, own in grouped(changes, "kind").items()}
    rows: list[list[Cell]] = [
        [kind, len(own), float(np.mean(own)), sum(own) / total]
        for kind, own in sorted(savings.items(), key=lambda item: -sum(item[1]))
    ]
    columns: list[Column | str] = ["change", "times", Column("mean saving, s", ".1f"), Column("of all time", ".1%")]
    return Table("changes", "The changes that saved time", columns, rows)


def main(
    tasks: str = "teams",
    seeds: str = "1900000:1900005",
    plays: int = 12,
    beside: str | None = None,
    workers: int | None = None,
) -> None:
    """`plays` is the most tries in one scene. `beside` is a gate, such as learned, to play on the same scenes."""
    suite = TeamSuite.of(names(tasks), [beside or "threshold"], seed_range(seeds), CONDITIONS.engine, {})
    scenes = list(in_parallel(search, [(*job[:2], plays, beside) for job in suite.jobs()], workers, "Searching"))
    solved = [scene for scene in scenes if scene["threshold"] < math.inf]
    print(f"threshold solved {len(solved)} of {len(scenes)} scenes.\n")
    if solved:
        print(by_task(solved, beside).markdown(), by_change(solved).markdown(), sep="\n\n")


if __name__ == "__main__":
    tyro.cli(main)
