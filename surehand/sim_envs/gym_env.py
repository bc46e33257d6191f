"""The Gymnasium environments in which the agent chooses among tools. docs/gymnasium.md describes them."""

from typing import Any

import gymnasium as gym
import numpy as np

from surehand.controller.gates.actions import OBSERVATION, Action
from surehand.robot.poses import Array
from surehand.sim_envs.action_spaces import Actions
from surehand.sim_envs.gym_base import EpisodeEnv
from surehand.sim_envs.truth import Verdict

# A wrong outcome must cost more than giving up, or the best policy always guesses.
SUCCESS_REWARD, WRONG_REWARD, EXTRA_CALL_REWARD, REFUSED_REWARD = 1.0, -3.0, -0.02, -0.05
SUCCESS_SECONDS = 150.0  # the robot time that a success is worth by default; it is far more than a hard scene takes
MESSAGE_SECONDS = 0.1  # the robot time that a team's message is charged as; it breaks ties in favour of silence


class SurehandEnv(EpisodeEnv):
    def action_masks(self) -> Array:
        """Return a boolean mask of the actions that are allowed now. Giving up is always allowed."""
        return self._running.decision().mask

    def _spaces(self) -> tuple[Actions, gym.Space[Any]]:
        return Actions(len(Action)), gym.spaces.Box(0, 1, (len(OBSERVATION),), np.float32)

    def _features(self) -> Array:
        return self._running.decision().observation

    def _act(self, action: Any) -> tuple[float, bool]:
        episode = self._running
        extra, refused = episode.ledger.extra_calls, not episode.decision().allows(action)
        episode.step(action)
        return EXTRA_CALL_REWARD * (episode.ledger.extra_calls - extra) + REFUSED_REWARD * refused, refused

    def _outcome_reward(self, verdict: Verdict) -> float:
        return SUCCESS_REWARD * verdict.success + WRONG_REWARD * verdict.wrong
