"""Measures the task sets and Proposition B.1 of the paper in docs/method.md, for agents with different cameras."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from surehand.controller.gates.decision import follows_up
from surehand.controller.results.trace import Result
from surehand.evaluation import intervals
from surehand.evaluation.journal import Job, Journal
from surehand.evaluation.parallel import Workers
from surehand.evaluation.suite import Row, Suite
from surehand.evaluation.summary import grouped
from surehand.evaluation.tables import Cell, Column, Table
from surehand.robot.profile import Profile
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scoring import score

AGENTS = {"full camera": 1, "coarse camera": 3}
"""The number by which each agent's camera resolution is divided."""
MAX_SEEDS_PER_TASK = 20
MIN_P_INT_CHANGE = 0.01  # a smaller change counts as no change


def tables(suite: Suite, workers: Workers, journal: Journal) -> list[Table]:
    jobs = [job for job in suite.jobs() if job[1] in suite.seeds[:MAX_SEEDS_PER_TASK]]
    scenes = journal.run("Task sets", measure, jobs, workers)
    groups = grouped(scenes, "task") | ({"all": scenes} if len(suite.tasks) > 1 else {})
    shares = [*(f"Q_int, {agent}" for agent in AGENTS), "Q_min", "Q_max", "solved with tools"]
    return [
        Table(
            "task_sets",
            "Task sets",
            ["task", "scenes", *(Column(title, ".0%") for title in shares)],
            [[task, len(own), *set_sizes(own)] for task, own in groups.items()],
            "A scene is in an agent's internal set Q_int if its threshold gate is sure enough on the first frame and "
            "then succeeds with no extra call. Q_min is the sets' intersection and Q_max their union. The last column "
            "counts scenes that some agent solved at all. The coarse camera has a third of the pixels each way.",
        ),
        Table(
            "more_context",
            "Whether more context raises p_int (Proposition B.1)",
            [
                "agent",
                "options",
                *(Column(name, ".1%") for name in ("rose", "same", "fell")),
                Column("mean change", "+.3f"),
            ],
            [[agent, *_change_cells([c for scene in scenes for c in scene[agent]["changes"]])] for agent in AGENTS],
            "For each external option that the threshold gate took, p_int is compared before the option and at the "
            f"next decision after thinking. A change under {MIN_P_INT_CHANGE} counts as the same.",
        ),
    ]


def measure(job: Job) -> Row:
    """Play one scene with each agent, and note whether the agent solved it and whether it needed extra calls."""
    task, seed, suite = job
    scene: Row = {"task": task, "seed": seed}
    for agent, divisor in AGENTS.items():
        robot = sim(task, seed, engine=suite.engine, profile=_coarser(suite.profile, divisor), objects=suite.objects)
        result = suite.controller(robot, "threshold").run(robot.scene.instruction)
        solved, sure = score(robot, result).success, (result.p_commit or 0) >= result.thresholds.alpha
        internal = solved and sure and not any(call.phase == "gather" for call in result.calls)
        scene[agent] = {"solved": solved, "internal": internal and not result.extra_calls, "changes": changes(result)}
    return scene


def changes(result: Result) -> list[float]:
    """Return the change in `p_int` that each external option caused."""
    calls = [call for call in result.calls if call.kind == "external"]
    decisions = [*calls[:1], *(call for before, call in pairwise(calls) if not follows_up(before, call))]
    after = [*(call.assessment for call in decisions[1:]), result.assessment]
    pairs = zip(decisions, after, strict=False)
    return [then.p_int - call.p_int for call, then in pairs if call.phase == "gather" and then]


def set_sizes(scenes: Sequence[Row]) -> list[float]:
    """Return the shares of scenes in each agent's Q_int, in Q_min, in Q_max, and solved by any agent."""
    internal, solved = (
        np.array([[s[agent][key] for agent in AGENTS] for s in scenes]) for key in ("internal", "solved")
    )
    return [
        float(part.mean()) for part in (*internal.T, internal.all(axis=1), internal.any(axis=1), solved.any(axis=1))
    ]


def _change_cells(moved: Sequence[float]) -> list[Cell]:
    if not moved:
        return [0, None, None, None, None]
    by = np.array(moved)
    return [
        len(by),
        *map(intervals.rate, (by >= MIN_P_INT_CHANGE, abs(by) < MIN_P_INT_CHANGE, by <= -MIN_P_INT_CHANGE)),
        intervals.mean(by),
    ]


@cache
def _coarser(profile: Profile, divisor: int) -> Profile:
    camera = profile.wrist_camera()
    size = {"width": camera.width // divisor, "height": camera.height // divisor, "focal_px": camera.focal_px / divisor}
    return profile.model_copy(update={"camera": camera.model_copy(update=size)}) if divisor > 1 else profile
