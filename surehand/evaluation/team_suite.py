"""A suite of team tasks. A team's episode cannot fork, so gates share an episode only if they agree on all of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surehand.controller.controller import Controller, quietly, setup_of
from surehand.controller.results.certificate import Certificate, Scope
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.scope import scope_of
from surehand.errors import InputError, pick
from surehand.evaluation.journal import Job
from surehand.evaluation.suite import FORMAT, Row, Suite, check_size, row_of
from surehand.plugins import is_own, resolve
from surehand.robot.poses import Array
from surehand.sim_envs import scoring
from surehand.sim_envs.factory import TEAM_PREFIX, random_streams
from surehand.sim_envs.scene_tasks import is_scene_path
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.team.factory import sim_team
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.sim_envs.team.tasks import ALL_TEAM_TASKS, TEAM_TASKS
from surehand.skills.registry import Registry
from surehand.team.gates import GATES, TeamGate, make_team_gate
from surehand.team.scope import cell_digest, policy_of
from surehand.team.team import DEFAULT_TIMEOUT, Team, status_of

THRESHOLDS = ("alpha", "alpha_final")


@dataclass(frozen=True)
class Entrant:
    """A team gate in a form that can be sent to a worker, which imports a user's policy by its name."""

    name: str
    source: str | TeamGate
    certificate: Certificate | None = None
    alpha_final: float | None = None
    """Replaces the suite's `alpha_final`."""

    @staticmethod
    def of(given: "str | TeamGate | Entrant") -> "Entrant":
        if isinstance(given, Entrant):
            return given
        gate = make_team_gate(given)
        return Entrant(gate.name, gate.rule or gate, gate.certificate)

    def gate(self) -> TeamGate:
        return replace(make_team_gate(self.source), name=self.name, certificate=self.certificate)


@dataclass(frozen=True)
class TeamSuite(Suite):
    """`settings` apply to every member."""

    entrants: dict[str, Entrant] = field(default_factory=dict)

    @staticmethod
    def of(
        tasks: Sequence[str], gates: Sequence[str | TeamGate | Entrant], seeds: range, engine: str, settings: Row
    ) -> "TeamSuite":
        """Return a suite whose names and settings have been validated, so that errors come before any episode."""
        names = [name if ":" in name else pick("team task", name, [*TEAM_TASKS, ALL_TEAM_TASKS]) for name in tasks]
        spelt = dict.fromkeys(each for name in names for each in (TEAM_TASKS if name == ALL_TEAM_TASKS else [name]))
        if not gates:
            raise InputError(f"Name at least one team gate. Valid team gates: all, {', '.join(GATES)}.")
        everything = [GATES if isinstance(gate, str) and gate.lower() == "all" else [gate] for gate in gates]
        entrants = [Entrant.of(gate) for each in everything for gate in each]
        by_name = {entrant.name: entrant for entrant in entrants}
        check_size(len(seeds), len(spelt), len(by_name))
        suite = TeamSuite(tuple(spelt), tuple(by_name), seeds, engine, settings, entrants=by_name)
        for task in suite.tasks:
            suite.team(robots := suite.robots(task, seeds[0]), entrants[0])
        return replace(suite, engine=robots.engine)

    def robots(self, task: str, seed: int) -> SimTeam:
        robots = sim_team(task, seed, engine=self.engine)
        if robots.scene.orders:
            raise InputError(f"A scene of {task} has several orders, and a team is scored on one. Remove its `orders`.")
        return robots

    def robot(self, task: str, seed: int) -> SimRobot:
        return self.robots(task, seed)[0]

    def team(self, robots: SimTeam, entrant: Entrant, gate: TeamGate | None = None) -> Team:
        alpha, alpha_final = map(self.settings.get, THRESHOLDS)
        level = alpha_final if entrant.alpha_final is None else entrant.alpha_final
        return Team(map(self._member, robots), gate or entrant.gate(), alpha=alpha, alpha_final=level)

    def scope(self) -> Scope:
        robot = self.robot(self.tasks[0], self.seeds[0])
        setup, tools = setup_of(self._member(robot)), [self.settings.get(key, ()) for key in ("tools", "without")]
        first, second = (
            scope_of(replace(setup, registry=Registry(tools[0], tools[1], senses_force)), robot)
            for senses_force in (True, False)
        )
        cells = {cell_digest(self.robots(task, seed)) for task in self.tasks if ":" in task for seed in self.seeds}
        of_team = {"parts": f"{first.parts} {second.parts}", "profile": " ".join(sorted(cells))}
        return first.model_copy(update=of_team | {"timeout": DEFAULT_TIMEOUT})

    def dependencies(self) -> list[Any]:
        first_scenes = replace(self, seeds=self.seeds[:1], gates=())  # `scope` builds every scene of a user's task
        gates = [[policy_of(each.gate()), repr(each.certificate)] for each in self.entrants.values()]
        return [*Suite.dependencies(first_scenes), gates]

    def work(self) -> Callable[[Job], list[Row]]:
        return play_team

    def _member(self, robot: SimRobot) -> Controller:
        with quietly():
            return Controller(robot, **{key: value for key, value in self.settings.items() if key not in THRESHOLDS})


@dataclass
class _Taped:
    """An episode, with every choice that its gate made."""

    gate: TeamGate
    entrant: Entrant
    choices: list[tuple[Array, Array, int]] = field(default_factory=list)
    row: Row = field(default_factory=dict)

    def choose(self, observation: Array, mask: Array) -> int:
        self.choices.append((observation.copy(), mask.copy(), action := self.gate.policy(observation, mask)))
        return action

    def is_also_that_of(self, gate: TeamGate, entrant: Entrant) -> bool:
        """Whether `gate` would play the same episode. A user's policy is never asked, because it may keep state."""
        if ":" in (gate.rule or "") or _conditions(gate, entrant) != _conditions(self.gate, self.entrant):
            return False
        return all(gate.policy(observation, mask) == action for observation, mask, action in self.choices)


def are_team_tasks(tasks: Sequence[str], seed: int) -> bool:
    """Whether these tasks need teams. A user's task is drawn at `seed` to find out. A mix of kinds is refused."""
    kinds = {_needs_team(task, seed): task for task in tasks}
    if len(kinds) > 1:
        raise InputError(
            f"--tasks mixes {kinds[True]}, which is for a team, with {kinds[False]}, which is for one arm. Their gates "
            "differ, so give each kind a command of its own."
        )
    return True in kinds


def play_team(job: Job) -> list[Row]:
    """Play one scene under every gate of the suite, and return a row for each gate."""
    task, seed, suite = job
    tapes: list[_Taped] = []
    rows, robots = [], None
    for entrant in suite.entrants.values():
        robots, gate = robots or suite.robots(task, seed), entrant.gate()
        if tape := next((each for each in tapes if each.is_also_that_of(gate, entrant)), None):
            status = status_of(suite.team(robots, entrant), robots.scene.instruction)
            rows.append(tape.row | {"gate": gate.name, "certified": status.certified, "certificate": status.statement})
            continue
        tapes.append(tape := _Taped(gate, entrant))
        result = suite.team(robots, entrant, replace(gate, policy=tape.choose)).run(robots.scene.instruction)
        tape.row = {"version": FORMAT, "task": task, "seed": seed} | row_of(scoring.summary(robots, result))
        rows.append(tape.row)
        robots = None
    return rows


def _conditions(gate: TeamGate, entrant: Entrant) -> tuple[object, ...]:
    """Return everything besides its choices by which a gate shapes an episode."""
    certified = gate.certificate or Thresholds()
    return gate.broadcasts, entrant.alpha_final, certified.alpha, certified.alpha_final


def _needs_team(task: str, seed: int) -> bool:
    if is_scene_path(task):
        return False
    if not is_own(task):
        name = task.strip().lower()
        return name in (ALL_TEAM_TASKS, *TEAM_TASKS) or (name.startswith(TEAM_PREFIX) and not Path(task).is_dir())
    source = resolve("task", task, {})
    rng, _ = random_streams(str(getattr(source, "__name__", "")), seed)
    return isinstance(source(rng) if callable(source) else source, TeamScene)
