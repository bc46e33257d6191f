"""Plays one scene several times in its Gymnasium environment. The plays are forked only where their actions part."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.controller.gates.base import Thresholds
from surehand.controller.gates.stored import StoredGate
from surehand.controller.gates.threshold import threshold_policy
from surehand.controller.network import Network
from surehand.robot.poses import Array
from surehand.sim_envs.gym_env import SurehandEnv
from surehand.training.experience import Experience

OUTCOME = {"success": "is_success", "wrong": "wrong", "extra_calls": "extra_calls", "robot_seconds": "robot_seconds"}


@dataclass(frozen=True)
class Player:
    engine: str
    settings: dict[str, Any]
    estimator: bytes | None
    network: Network | None = None
    """None for the `threshold` gate."""
    samples: int = 0
    """Plays beside the greedy one, with actions drawn from the network."""

    def actions(self, observation: Array, mask: Array, plays: Array, rng: np.random.Generator) -> Array:
        """An action for each of the plays that are in this state. Play 0 is greedy."""
        if self.network is None:
            alpha = Thresholds().but(self.settings.get("alpha"), None).alpha
            return np.full(len(plays), threshold_policy(alpha)(observation, mask))
        chances = self.network.probabilities(observation, mask)
        return np.where(plays == 0, chances.argmax(), rng.choice(len(chances), len(plays), p=chances))


def roll_out(job: tuple[str, int, Player]) -> Experience:
    task, seed, player = job
    gate = StoredGate("training", estimator=player.estimator)
    env, rng = SurehandEnv(task, player.engine, gate=gate, **player.settings), np.random.default_rng(seed)
    states: list[tuple[Array, Array]] = []
    steps: list[tuple[int, int, int]] = []
    ends: dict[int, dict[str, Any]] = {}

    def follow(observation: Array, info: dict[str, Any], plays: Array) -> None:
        state = len(states)
        states.append((observation, info["action_mask"]))
        chosen = player.actions(observation, info["action_mask"], plays, rng)
        distinct = np.unique(chosen).tolist()
        fork = env.get_state() if len(distinct) > 1 else None
        for index, action in enumerate(distinct):
            if index:
                env.set_state(fork)
            takers = plays[chosen == action]
            steps.extend((state, action, play) for play in takers.tolist())
            after, _, ended, _, info = env.step(action)
            if ended:
                ends.update(dict.fromkeys(takers.tolist(), info))
            else:
                follow(after, info, takers)

    plays = np.arange(1 + player.samples)
    follow(*env.reset(seed=seed), plays)
    columns = dict(zip(("observation", "mask"), map(np.array, zip(*states, strict=True)), strict=True))
    columns |= dict(zip(("state", "action", "episode"), np.array(steps).T, strict=True))
    columns |= {name: np.array([float(ends[play][key]) for play in sorted(ends)]) for name, key in OUTCOME.items()}
    return Experience(**columns, greedy=plays == 0)
