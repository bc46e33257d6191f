"""Many scored episodes: every gate on every seed of every task."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surehand.controller.controller import Controller
from surehand.controller.gates import GATES
from surehand.errors import InputError, pick
from surehand.evaluation.parallel import check_workers, in_parallel
from surehand.sim_envs import scoring
from surehand.sim_envs.factory import sim
from surehand.sim_envs.tasks import GENERATORS, TASKS

FORMAT = 1
Row = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    tasks: tuple[str, ...]
    gates: tuple[str, ...]
    seeds: range
    engine: str
    settings: dict[str, Any]
    """Arguments for `Controller`."""
    workers: int | None = None

    @staticmethod
    def checked(
        tasks: Sequence[str],
        gates: Sequence[str],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        workers: int | None,
    ) -> "Suite":
        """A suite whose names and settings are known to be good before any episode starts."""
        check_workers(workers)
        suite = Suite(
            _spelled("task", tasks, list(GENERATORS), list(TASKS)),
            _spelled("gate", gates, list(GATES), list(GATES)),
            seeds,
            engine,
            settings,
            workers,
        )
        for task in suite.tasks:
            robot = sim(task, seeds[0], engine=engine)
        for gate in suite.gates:
            Controller(robot, gate, **settings)
        return suite

    def run(self, path: Path) -> list[Row]:
        """Play every episode. Lines go to `path`.partial as they finish, which becomes `path` at the end."""
        jobs = [
            (task, seed, gate, self.engine, self.settings)
            for task, seed, gate in itertools.product(self.tasks, self.seeds, self.gates)
        ]
        partial, rows = path.with_name(f"{path.name}.partial"), []
        with partial.open("w", encoding="utf-8") as file:
            for row in in_parallel(play, jobs, self.workers, "Episodes"):
                rows.append(row)
                print(json.dumps(row), file=file, flush=True)
        partial.replace(path)
        return rows


def play(job: tuple[str, int, str, str, dict[str, Any]]) -> Row:
    task, seed, gate, engine, settings = job
    robot = sim(task, seed, engine=engine)
    row = scoring.summary(robot, Controller(robot, gate, **settings).run(robot.scene.instruction))
    calls = row.pop("calls")
    return {"version": FORMAT, "task": task, "seed": seed, **row, "tools": [call["tool"] for call in calls]}


def _spelled(what: str, names: Sequence[str], built_in: list[str], everything: list[str]) -> tuple[str, ...]:
    if not names:
        raise InputError(f"Name at least one {what}. Valid {what}s: all, {', '.join(built_in)}.")
    spelled = [name if ":" in name else pick(what, name, [*built_in, "all"]) for name in names]
    return tuple(dict.fromkeys(each for name in spelled for each in (everything if name == "all" else [name])))
