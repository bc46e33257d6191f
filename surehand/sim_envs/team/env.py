"""The PettingZoo environment in which each arm of a team is an agent. docs/gymnasium.md describes it."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from surehand.controller.controller import Controller, quietly
from surehand.errors import InputError, pick
from surehand.robot.poses import Array
from surehand.sim_envs.action_spaces import Actions
from surehand.sim_envs.factory import check_seed
from surehand.sim_envs.gym_env import MESSAGE_SECONDS, REFUSED_REWARD, SUCCESS_REWARD, SUCCESS_SECONDS, WRONG_REWARD
from surehand.sim_envs.scoring import score
from surehand.sim_envs.tasks import CALIBRATION_SEEDS
from surehand.sim_envs.team.factory import ENGINES, TeamTask, resolve_task, sim_team
from surehand.sim_envs.team.paused_run import PausedRun
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.sim_envs.team.tasks import ALL_TEAM_TASKS, TEAM_TASKS
from surehand.sim_envs.truth import Verdict
from surehand.team.gates import TeamGate
from surehand.team.gates.actions import TEAM_OBSERVATION, TeamAction, TeamDecision
from surehand.team.result import TeamResult
from surehand.team.space.table import MAX_ARMS
from surehand.team.team import Team

AGENTS = tuple(f"arm {number}" for number in range(1, MAX_ARMS + 1))
STATE_SIZE = MAX_ARMS * (len(TEAM_OBSERVATION) + 2)
MAX_REFUSALS = 3  # after this many masked actions in a row, an arm waits or gives up, so that every episode ends
Source = str | TeamTask | TeamScene
ByAgent = dict[str, Any]


def team_env(
    task: Source | Sequence[Source] = ALL_TEAM_TASKS,
    *,
    engine: str = "mujoco",
    success_seconds: float = SUCCESS_SECONDS,
    render_mode: str | None = None,
    **controller: Any,
) -> "TeamEnv":
    """Return a PettingZoo parallel environment for a team's task, a list of such tasks, or `teams` for all five.

    `controller` holds arguments for each member's `Controller`, such as `budget`, `alpha_final` and `without`.
    """
    given = list(task) if isinstance(task, list | tuple) else [task]
    tasks = [each for one in given for each in (TEAM_TASKS if str(one).strip().lower() == ALL_TEAM_TASKS else [one])]
    if not tasks:
        raise InputError(f"Name at least one team task: {', '.join([ALL_TEAM_TASKS, *TEAM_TASKS])}.")
    if not isinstance(success_seconds, numbers.Real) or not 0 < success_seconds < math.inf:
        raise InputError(f"success_seconds must be a number above 0, not {success_seconds!r}.")
    render_mode = render_mode and pick("render mode", render_mode, TeamEnv.metadata["render_modes"])
    return TeamEnv(tasks, pick("engine", engine, ENGINES), float(success_seconds), render_mode, controller)


class TeamEnv(ParallelEnv):
    """A step runs from one arm's decision to the next of any arm. All other arms are busy, and can only `WAIT`."""

    metadata: ClassVar[dict[str, Any]] = {"name": "surehand_team_v0", "render_modes": ["rgb_array"], "render_fps": 1}

    def __init__(
        self, tasks: list[Any], engine: str, success_seconds: float, render_mode: str | None, controller: dict[str, Any]
    ) -> None:
        self._tasks = [(resolve_task(task)[0], task) for task in tasks]
        self._engine, self._success_seconds, self._controller = engine, success_seconds, controller
        self.render_mode, self.possible_agents, self.agents = render_mode, list(AGENTS), list[str]()
        self.observation_spaces = {agent: _observation_space() for agent in AGENTS}
        self.action_spaces = {agent: Actions(len(TeamAction)) for agent in AGENTS}
        self.state_space = spaces.Box(0, 1, (STATE_SIZE,), np.float32)
        self.result: TeamResult | None = None
        self.verdict: Verdict | None = None
        """The run's result and its verdict, once the episode has ended."""
        self._rng = np.random.default_rng()
        self._robots: SimTeam | None = None
        self._run: PausedRun | None = None
        self._scene: dict[str, Any] = {}
        self._seen: dict[str, Array] = {}  # each arm's observation at its latest decision
        self._charged, self._refusals = 0.0, 0  # the seconds that rewards have counted, and masked actions in a row

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Actions:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        """Start an episode, and abandon any that is under way.

        A seed gives the scene of `surehand run --seed`, with the tasks in rotation. Without a seed, a training seed is
        drawn.
        """
        if seed is not None:
            check_seed(seed)
            self._rng = np.random.default_rng(seed)
        self.close()
        seed = int(self._rng.integers(CALIBRATION_SEEDS) if seed is None else seed)
        name, task = self._tasks[seed % len(self._tasks)]
        self._robots = robots = sim_team(task, seed, engine=self._engine)
        self._scene, self._charged, self._refusals = {"task": name, "seed": seed}, 0.0, 0
        self._seen = {agent: np.zeros(len(TEAM_OBSERVATION), np.float32) for agent in AGENTS}
        self.result = self.verdict = None
        self._run = PausedRun(self._team_with, robots.scene.instruction)
        self.agents = list(AGENTS)
        return self._observations(), self._infos()

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if self._run is None:
            raise InputError("Call reset() first.")
        if not self.agents:
            return {}, {}, {}, {}, {}
        refused = self._run.decision is not None and self._act(self._run, self._run.decision, actions)
        reward, ended = REFUSED_REWARD * refused, self._run.decision is None
        if ended:
            assert self._run.result is not None
            self.result, self.verdict = self._run.result, score(self._team, self._run.result)
            reward += SUCCESS_REWARD * self.verdict.success + WRONG_REWARD * self.verdict.wrong
            self.agents = []
        seconds = self._seconds
        if self.result is not None:
            operator_cost = self._controller.get("operator_cost", 0.0)
            seconds += MESSAGE_SECONDS * self.result.messages + operator_cost * self.result.questions
        reward, self._charged = reward - (seconds - self._charged) / self._success_seconds, seconds
        rewards, terminations, truncations = (dict.fromkeys(AGENTS, each) for each in (reward, ended, False))
        return self._observations(), rewards, terminations, truncations, self._infos(refused=refused)

    def state(self) -> Array:
        """Return, for each arm, its latest observation, whether it is present, and whether it is to decide."""
        present, due = len(self._team), self._decision and self._decision.member
        parts = [(*self._seen[agent], number < present, agent == due) for number, agent in enumerate(AGENTS)]
        return np.array(parts, np.float32).ravel()

    def render(self) -> Array | None:
        """Return an RGB image of the table and all arms."""
        return next(self._team.film(1))[1] if self.render_mode else None

    def close(self) -> None:
        """Abandon the episode that is under way, if any."""
        run, self._run, self.agents = self._run, None, []
        if run is not None:
            run.abandon()

    def _team_with(self, gate: TeamGate) -> Team:
        with quietly():
            return Team([Controller(robot, **self._controller) for robot in self._team], gate)

    def _act(self, run: PausedRun, decision: TeamDecision, actions: Mapping[str, Any]) -> bool:
        """Take the action of the arm that is to decide, and return whether it was masked."""
        if not isinstance(actions, Mapping) or decision.member not in actions:
            raise InputError(f"step() takes a dictionary of actions by agent, and needs one for {decision.member!r}.")
        refused = not decision.allows(action := actions[decision.member])
        self._refusals = self._refusals + 1 if refused else 0
        if self._refusals == MAX_REFUSALS:
            action, self._refusals = TeamAction.WAIT if decision.mask[TeamAction.WAIT] else TeamAction.GIVE_UP, 0
        if decision.allows(action):
            run.choose(int(action))
        return refused

    @property
    def _team(self) -> SimTeam:
        if self._robots is None:
            raise InputError("Call reset() first.")
        return self._robots

    @property
    def _decision(self) -> TeamDecision | None:
        return None if self._run is None else self._run.decision

    @property
    def _seconds(self) -> float:
        return self.result.robot_seconds if self.result else self._team[0].timeline.now

    def _observations(self) -> ByAgent:
        masks = {agent: np.arange(len(TeamAction)) == TeamAction.WAIT for agent in AGENTS}
        if (decision := self._decision) is not None:
            self._seen[decision.member], masks[decision.member] = decision.observation, decision.mask
        return {a: {"observation": self._seen[a].copy(), "action_mask": masks[a].astype(np.int8)} for a in AGENTS}

    def _infos(self, **more: Any) -> ByAgent:
        shared, due = self._scene | {"robot_seconds": self._seconds} | more, self._decision and self._decision.member
        if (result := self.result) is not None and (verdict := self.verdict) is not None:
            shared |= {"outcome": result.outcome, "is_success": verdict.success, "wrong": verdict.wrong}
            shared |= {"judged": verdict.judged, "extra_calls": result.extra_calls}
            shared |= {"messages": result.messages, "bytes": result.bytes, "delegations": result.delegations}
        return {a: shared | {"present": k < len(self._team), "decides": a == due} for k, a in enumerate(AGENTS)}


def _observation_space() -> spaces.Dict:
    return spaces.Dict(
        observation=spaces.Box(0, 1, (len(TEAM_OBSERVATION),), np.float32),
        action_mask=spaces.Box(0, 1, (len(TeamAction),), np.int8),
    )
