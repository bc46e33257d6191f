"""Plays a team's scene. An episode cannot fork, but the same choices always give the same episode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from surehand.controller.gates.base import Policy
from surehand.robot.poses import Array
from surehand.sim_envs.team.env import team_env
from surehand.training.rewards import Reward


@dataclass(frozen=True, eq=False)
class Step:
    """One decision of one arm."""

    observation: Array
    mask: Array
    state: Array
    """What the critic sees: every arm's latest observation."""
    seconds: float
    """The robot seconds so far."""
    action: int


@dataclass(frozen=True, eq=False)
class Play:
    steps: tuple[Step, ...]
    outcome: dict[str, float]
    """`reward`, `success`, `wrong`, `messages`, `extra_calls` and `robot_seconds`."""

    @property
    def actions(self) -> list[int]:
        return [step.action for step in self.steps]

    def follows(self, policy: Policy) -> bool:
        """Whether `policy` makes every choice of this play, which is then its own play of the scene too."""
        return all(policy(step.observation, step.mask) == step.action for step in self.steps)


@dataclass(frozen=True)
class Conditions:
    """What all plays of a training run share."""

    engine: str
    settings: dict[str, Any]
    """Arguments for each member's `Controller`."""
    reward: Reward

    def play(self, task: str, seed: int, policy: Policy, forced: Sequence[int] = (), limit: float = math.inf) -> Play:
        """Play a scene with the `forced` actions first, and then with those of `policy`.

        The play is cut short, and has no outcome, at the first decision that falls after `limit` robot seconds.
        """
        env, steps = team_env(task, engine=self.engine, **self.settings), list[Step]()
        try:
            observations, infos = env.reset(seed)
            while env.agents:
                actions = {}
                for arm in (arm for arm in env.agents if infos[arm]["decides"]):
                    if infos[arm]["robot_seconds"] > limit:
                        return Play(tuple(steps), {})
                    observation, mask = observations[arm]["observation"], observations[arm]["action_mask"] > 0
                    actions[arm] = forced[len(steps)] if len(steps) < len(forced) else int(policy(observation, mask))
                    steps.append(Step(observation, mask, env.state(), infos[arm]["robot_seconds"], actions[arm]))
                observations, _, _, _, infos = env.step(actions)
        finally:
            env.close()
        result, verdict = env.result, env.verdict
        assert result is not None and verdict is not None
        outcome = {"reward": self.reward.of(result, verdict, self.settings.get("operator_cost", 0.0))}
        outcome |= {"success": float(verdict.success), "wrong": float(verdict.wrong), "messages": result.messages}
        return Play(tuple(steps), outcome | {"extra_calls": result.extra_calls, "robot_seconds": result.robot_seconds})
