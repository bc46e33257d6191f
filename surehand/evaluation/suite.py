"""A suite of scored episodes, in which every gate plays every seed of every task."""

import copy
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surehand.code_digest import code_digest
from surehand.controller.controller import Controller, setup_of
from surehand.controller.gates import GATES, load_if_stored
from surehand.controller.gates.stored import StoredGate
from surehand.controller.results.certificate import Scope
from surehand.controller.scope import scope_of
from surehand.controller.setup import Setup
from surehand.errors import InputError, pick
from surehand.evaluation import effort
from surehand.evaluation.branching import Played, play_in_turn, play_together
from surehand.evaluation.journal import Job, Journal
from surehand.evaluation.parallel import Workers, in_parallel
from surehand.files import fingerprint
from surehand.robot.profile import DEFAULT_PROFILE, Profile, load_profile
from surehand.sim_envs import scoring
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scene_tasks import SceneFile, scene_files
from surehand.sim_envs.scenes.object_set import ObjectSet, read_objects
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import GENERATORS, TASKS, WITH_OBJECTS
from surehand.sim_envs.tasks.stock import poses_of
from surehand.sim_envs.team.tasks import TEAM_TASKS
from surehand.skills.policy.layout import PolicyLayout, load_layout
from surehand.skills.policy.source import Source, make_source

FORMAT = 1
MAX_EPISODES = 500_000  # in one suite; each episode keeps a row of about 3 kB in memory until the report is written
SWEEP_GATES = (
    *(f"threshold@{alpha}" for alpha in (0.5, 0.7, 0.8, 0.9, 0.95)),
    *(f"fixed-{count}" for count in range(6)),
)
Row = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    tasks: tuple[str, ...]
    gates: tuple[str, ...]
    seeds: range
    engine: str
    settings: dict[str, Any]
    """Arguments for `Controller`. "profile" may also name a robot other than the default, and "objects" a folder."""
    audit: bool = False
    stored: dict[str, StoredGate] = field(default_factory=dict)
    """The gates that were loaded from disk, by name."""
    independent: bool = False
    """Whether each scene file gets its own sensor noise, as a test needs. Otherwise a seed gives them all the same."""
    layout: PolicyLayout | None = None
    """The layout of the learned policy, if there is one. It is read once, like `profile`."""
    policy_digest: str | None = None
    """The learned policy's digest when the suite was checked. None if there is no policy, or its server was down."""
    needs_server: bool = False
    """Whether a policy's server that is down is an error. Otherwise the episodes go on without it."""
    profile: Profile = field(init=False)
    """The profile that `settings` names. It is read once, so workers need no file and cannot see the file change."""
    objects: ObjectSet | None = field(init=False)
    """The scanned objects, also read once. Workers need the objects' folder, and refuse it if its content differs."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "profile", load_profile(self.settings.get("profile", DEFAULT_PROFILE)))
        object.__setattr__(self, "objects", objects_of(self.settings))

    @staticmethod
    def checked(
        tasks: Sequence[str],
        gates: Sequence[str | StoredGate],
        seeds: range,
        engine: str,
        settings: dict[str, Any],
        audit: bool = False,
        needs_server: bool = False,
    ) -> "Suite":
        """Return a suite whose names and settings have been validated, so that errors come before any episode."""
        objects, profile = objects_of(settings), load_profile(settings.get("profile", DEFAULT_PROFILE))
        spelt = [task for name in tasks for task in _tasks_named(name, profile)]
        tasks = _expanded("task", spelt, [*TASKS] if objects is None else [*WITH_OBJECTS])
        for scan in objects.scans if objects else ():
            poses_of(scan)  # report a damaged mesh now, rather than when a later scene uses it
        for task in tasks:
            robot = sim(task, seeds[0], engine=engine, profile=profile, objects=objects)
        stored = {gate.name: gate for gate in map(load_if_stored, gates) if isinstance(gate, StoredGate)}
        names = _expanded("gate", [gate.strip() if isinstance(gate, str) else gate.name for gate in gates], [*GATES])
        check_size(len(seeds), len(tasks), len(names))
        suite = Suite(tasks, names, seeds, robot.engine, settings, audit, stored)
        if "policy" in settings:
            suite = replace(suite, layout=load_layout(settings.get("policy_layout")), needs_server=needs_server)
        first, *_ = setups = suite.setups(robot)
        if first.policy_notice:
            print(first.policy_notice, file=sys.stderr)
        digest = first.policy.source.digest if first.policy and not first.policy_notice else None
        return replace(suite, gates=tuple(dict.fromkeys(setup.gate.name for setup in setups)), policy_digest=digest)

    def robot(self, task: str, seed: int) -> SimRobot:
        if self.independent and isinstance(task, SceneFile):
            seed += int(task.digest, 16)
        return sim(task, seed, engine=self.engine, profile=self.profile, objects=self.objects)

    def controller(self, robot: SimRobot, gate: str, source: Source | None = None) -> Controller:
        """Return a new controller. `source` is the suite's policy, if another controller has it open."""
        arguments = {key: value for key, value in self.settings.items() if key not in ("profile", "objects")}
        if self.layout is not None:
            arguments |= {"policy": source or self._source(), "policy_layout": self.layout}
        return Controller(robot, self.stored.get(gate, gate), **arguments)

    def setups(self, robot: SimRobot) -> list[Setup]:
        """Return each gate's setup. They can share a policy, since a try is one call that begins with a reset."""
        source = self._source()
        return [setup_of(self.controller(robot, gate, source)) for gate in self.gates]

    def _source(self) -> Source | None:
        """Open the learned policy, if there is one. Raise `InputError` if it is not the one that was checked."""
        if self.layout is None:
            return None
        source = make_source(self.settings["policy"], self.layout, len(self.profile.joints))
        if source.notice and self.needs_server:
            raise InputError(
                f"The policy {source.name} cannot be certified while its server does not answer. Start the server, "
                "and repeat the command, which resumes."
            )
        if not source.notice and self.policy_digest not in (None, source.digest):
            raise InputError(
                f"The policy {source.name} has changed since the command began, so its episodes could not be "
                "compared. Restore it and repeat the command, or start again with --overwrite."
            )
        return source

    def judged_scene(self, task: str) -> Scene:
        """Return the task's first scene. Raises `InputError` if one of its orders cannot get a verdict."""
        truth = self.robot(task, self.seeds[0]).truth()
        if not all(map(truth.can_judge, truth.scene.goals(truth.profile.containers))):
            raise unjudged(task)
        return truth.scene

    def check_judged(self) -> None:
        """Refuse a task whose first scene cannot get a verdict. Call this before certifying or training."""
        for task in self.tasks:
            if self.judged_scene(task).orders:
                raise InputError(
                    f"A scene of {task} has several orders, whose outcomes depend on each other, so it cannot be used "
                    "to certify or to train. Choose tasks that have one order, and use `surehand eval` for this one."
                )

    def scope(self) -> Scope:
        robot = self.robot(self.tasks[0], self.seeds[0])
        return scope_of(self.setups(robot)[0], robot)

    def journal(self, path: Path, overwrite: bool) -> Journal:
        run: Row = {"tasks": self.tasks, "gates": self.gates, "seeds": f"{self.seeds.start}:{self.seeds.stop}"}
        run |= {"engine": self.engine, "settings": self.settings, "audit": self.audit}
        return Journal(path, run | {"scope": self.dependencies()}, overwrite)

    def dependencies(self) -> list[Any]:
        """Return hashes of the code, weights and settings that affect the episodes but do not show in the names."""
        parts = [part for key in ("grounder", "segmenter", "grasps") if isinstance(part := self.settings.get(key), str)]
        gates = [self.stored[gate].rule or "" if gate in self.stored else gate for gate in self.gates]
        own = [_own_digest(name) for name in (*self.tasks, *gates, *parts)]
        return [self.scope().model_dump(), fingerprint(), own + [gate.digest for gate in self.stored.values()]]

    def jobs(self) -> list[Job]:
        """Return a job for each scene. Its suite lists only that task, since scene files may hold large meshes."""
        suites = {task: copy.copy(self) for task in self.tasks}
        for task, suite in suites.items():
            object.__setattr__(suite, "tasks", (task,))
        return [(task, seed, suite) for seed in self.seeds for task, suite in suites.items()]

    def work(self) -> Callable[[Job], list[Row]]:
        """Return the function that plays one of `jobs`."""
        return play

    def run(self, workers: Workers = None, journal: Journal | None = None) -> list[Row]:
        """Play every episode that the journal lacks. The rows are ordered by task, seed, gate and order."""
        if journal is None:
            scenes = list(in_parallel(self.work(), self.jobs(), workers, "Episodes"))
        else:
            scenes = journal.run("Episodes", self.work(), self.jobs(), workers)
        return sorted((row for rows in scenes for row in rows), key=lambda row: self.tasks.index(row["task"]))


def check_size(seeds: int, tasks: int, gates: int) -> None:
    if (episodes := seeds * tasks * gates) > MAX_EPISODES:
        raise InputError(
            f"{seeds:,} seeds of {tasks} tasks under {gates} gates make {episodes:,} episodes, and "
            f"the limit is {MAX_EPISODES:,}. Give fewer --seeds or --tasks."
        )


def unjudged(task: str) -> InputError:
    """Return the error for a task whose episodes get no verdict."""
    return InputError(
        f"The simulator cannot judge episodes of {task}, since it does not know the words of their instructions. "
        "Give each of its scenes an `answer`: the name of the target, or an empty list if it is absent."
    )


def objects_of(settings: Mapping[str, Any]) -> ObjectSet | None:
    return read_objects(settings["objects"]) if "objects" in settings else None


def play(job: Job) -> list[Row]:
    """Play one scene under every gate of the suite, and return a row for each gate and order."""
    task, seed, suite = job
    robot, watcher = suite.robot(task, seed), effort.under_thinks if suite.audit else None
    head: Row = {"version": FORMAT, "task": str(task), "seed": seed}
    head |= {key: str(suite.settings[key]) for key in ("profile", "objects", "policy") if key in suite.settings}
    if not robot.scene.orders and not _shares_code(suite):
        return [head | _row(played, suite.audit) for played in play_together(robot, suite.setups(robot), watcher)]
    rows = []
    for gate in suite.gates:  # the gates leave different tables and memories behind, so each plays on its own fork
        fork = copy.deepcopy(robot)
        for number, played in enumerate(play_in_turn(fork, suite.controller(fork, gate), watcher), 1):
            rows.append(head | ({"order": number} if robot.scene.orders else {}) | _row(played, suite.audit))
    return rows


def row_of(summary: Row) -> Row:
    """Return a `scoring.summary` with only the names of its calls."""
    tools = [call["tool"] for call in summary["calls"]]
    return {key: value for key, value in summary.items() if key != "calls"} | {"tools": tools}


def _row(played: Played, audit: bool) -> Row:
    row = row_of(scoring.summary(played.robot, played.result, verdict=played.verdict))
    return row | ({"audit": effort.judged(played.result, played.flagged)} if audit else {})


def _shares_code(suite: Suite) -> bool:
    """Whether two gates are the same code of a user's. Its state would be mixed up if they played in step."""
    rules = [suite.stored[gate].rule if gate in suite.stored else gate for gate in suite.gates]
    return any(rule is not None and ":" in rule and rules.count(rule) > 1 for rule in rules)


def _tasks_named(name: str, profile: Profile) -> Sequence[str]:
    """Return the tasks that one name stands for. A built-in name takes precedence over a folder of the same name."""
    known = [*GENERATORS, "all"]
    if name.strip().lower() in TEAM_TASKS:
        raise InputError(f"{name!r} needs several arms, and this works with one. Choose from: {', '.join(known)}.")
    if name.strip().lower() not in known and (files := scene_files(name, profile.containers)):
        return files
    if re.search(r"[/\\]", name):
        raise InputError(f"There is no scene file or folder at {name}. A scene file's name ends in .toml.")
    return [name if ":" in name else pick("task", name, known)]


def _own_digest(name: str) -> str | None:
    """Return a hash of a user's scene file, task, gate or part. None for anything built in."""
    return name.digest if isinstance(name, SceneFile) else code_digest(name) if ":" in name else None


def _expanded(what: str, names: Sequence[str], everything: list[str]) -> tuple[str, ...]:
    """Return the distinct names, with "all" replaced by `everything`."""
    if not names:
        raise InputError(f"Name at least one {what}. Valid {what}s: all, {', '.join(everything)}.")
    return tuple(dict.fromkeys(each for name in names for each in (everything if name.lower() == "all" else [name])))
