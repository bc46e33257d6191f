"""Many scored episodes: every gate on every seed of every task."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surehand.controller.certificate import Scope, scope_of
from surehand.controller.controller import Controller, setup_of
from surehand.controller.gates import GATES, from_disk
from surehand.controller.gates.stored import StoredGate
from surehand.controller.setup import Setup
from surehand.errors import InputError, pick
from surehand.evaluation import effort
from surehand.evaluation.branching import play_together
from surehand.evaluation.journal import Job, Journal
from surehand.evaluation.parallel import Workers, in_parallel
from surehand.files import fingerprint
from surehand.robot.profile import DEFAULT_PROFILE, Profile, load_profile
from surehand.sim_envs import scoring
from surehand.sim_envs.factory import sim
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import GENERATORS, TASKS

FORMAT = 1
SWEEP = (*(f"threshold@{alpha}" for alpha in (0.5, 0.7, 0.8, 0.9, 0.95)), *(f"fixed-{count}" for count in range(6)))
Row = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    tasks: tuple[str, ...]
    gates: tuple[str, ...]
    seeds: range
    engine: str
    settings: dict[str, Any]
    """Arguments for `Controller`, and under "profile" the name or the file of any robot but the default."""
    audit: bool = False
    stored: dict[str, StoredGate] = field(default_factory=dict)
    """Those of the gates that come from disk."""
    profile: Profile = field(init=False)
    """What `settings` names, read once: workers need not have the file, and cannot see it change."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "profile", load_profile(self.settings.get("profile", DEFAULT_PROFILE)))

    @staticmethod
    def checked(
        tasks: Sequence[str],
        gates: Sequence[str | StoredGate],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        audit: bool = False,
    ) -> "Suite":
        """A suite whose names and settings are known to be good before any episode starts."""
        tasks = _expanded("task", [t if ":" in t else pick("task", t, [*GENERATORS, "all"]) for t in tasks], [*TASKS])
        profile = load_profile(settings.get("profile", DEFAULT_PROFILE))
        for task in tasks:
            robot = sim(task, seeds[0], engine=engine, profile=profile)
        stored = {gate.name: gate for gate in map(from_disk, gates) if isinstance(gate, StoredGate)}
        names = _expanded("gate", [gate.strip() if isinstance(gate, str) else gate.name for gate in gates], [*GATES])
        suite = Suite(tasks, names, seeds, robot.engine, settings, audit, stored)
        return replace(suite, gates=tuple(dict.fromkeys(setup.gate.name for setup in suite.setups(robot))))

    def robot(self, task: str, seed: int) -> SimRobot:
        return sim(task, seed, engine=self.engine, profile=self.profile)

    def controller(self, robot: SimRobot, gate: str) -> Controller:
        arguments = {key: value for key, value in self.settings.items() if key != "profile"}
        return Controller(robot, self.stored.get(gate, gate), **arguments)

    def setups(self, robot: SimRobot) -> list[Setup]:
        return [setup_of(self.controller(robot, gate)) for gate in self.gates]

    def scope(self) -> Scope:
        robot = self.robot(self.tasks[0], self.seeds[0])
        return scope_of(self.setups(robot)[0], robot)

    def journal(self, path: Path, overwrite: bool) -> Journal:
        run: Row = {"tasks": self.tasks, "gates": self.gates, "seeds": f"{self.seeds.start}:{self.seeds.stop}"}
        run |= {"engine": self.engine, "settings": self.settings, "audit": self.audit}
        return Journal(path, run | {"scope": self.dependencies()}, overwrite)

    def dependencies(self) -> list[Any]:
        """Hashes of what its episodes depend on, and its names do not tell."""
        parts = [part for key in ("grounder", "segmenter", "grasps") if isinstance(part := self.settings.get(key), str)]
        own = [_source_digest(name) for name in (*self.tasks, *self.gates, *parts) if name not in self.stored]
        return [self.scope().model_dump(), fingerprint(), own + [gate.digest for gate in self.stored.values()]]

    def jobs(self) -> list[Job]:
        return [(task, seed, self) for seed in self.seeds for task in self.tasks]

    def run(self, workers: Workers = None, journal: Journal | None = None) -> list[Row]:
        """Play every episode that the journal lacks. The rows are ordered by task, seed and gate."""
        if journal is None:
            scenes = list(in_parallel(play, self.jobs(), workers, "Episodes"))
        else:
            scenes = journal.run("Episodes", play, self.jobs(), workers)
        return sorted((row for rows in scenes for row in rows), key=lambda row: self.tasks.index(row["task"]))


def play(job: Job) -> list[Row]:
    task, seed, suite = job
    robot, rows = suite.robot(task, seed), []
    named = {"profile": str(suite.settings["profile"])} if "profile" in suite.settings else {}
    for played in play_together(robot, suite.setups(robot), effort.under_thinks if suite.audit else None):
        row = scoring.summary(played.robot, played.result, task, played.verdict)
        row["tools"] = [call["tool"] for call in row.pop("calls")]
        audited = {"audit": effort.judged(played.result, played.flagged)} if suite.audit else {}
        rows.append({"version": FORMAT, "task": task, "seed": seed, **named, **row, **audited})
    return rows


def _source_digest(name: str) -> str | None:
    """A hash of the file behind a user's task, gate or part, which has been loaded."""
    module = sys.modules.get(name.partition(":")[0]) if ":" in name else None
    file = getattr(module, "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else None


def _expanded(what: str, names: Sequence[str], everything: list[str]) -> tuple[str, ...]:
    if not names:
        raise InputError(f"Name at least one {what}. Valid {what}s: all, {', '.join(everything)}.")
    return tuple(dict.fromkeys(each for name in names for each in (everything if name.lower() == "all" else [name])))
