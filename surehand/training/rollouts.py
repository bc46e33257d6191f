"""Plays one scene several times in its Gymnasium environment.

The plays share a simulation until their actions differ.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from surehand.controller.gates.actions import Action, named
from surehand.controller.gates.network import Network
from surehand.controller.gates.stored import StoredGate
from surehand.controller.gates.threshold import threshold_policy
from surehand.controller.results.thresholds import Thresholds
from surehand.robot.poses import Array
from surehand.sim_envs.gym_env import SurehandEnv
from surehand.training.experience import Experience

FINISHING_ACTIONS = (Action.COMMIT, Action.RETRY)
OUTCOME_KEYS = {
    "success": "is_success",
    "wrong": "wrong",
    "extra_calls": "extra_calls",
    "robot_seconds": "robot_seconds",
}


@dataclass(frozen=True)
class Player:
    """The policy and the settings with which a worker plays scenes."""

    engine: str
    settings: dict[str, Any]
    estimator: bytes | None
    alpha_final: float
    network: Network | None = None
    """The policy, or None for the `threshold` gate."""
    samples: int = 0
    """The number of plays that sample their actions from the network, in addition to the greedy play."""
    probing: bool = False
    """Whether to also try every action that no play took, at each state where the greedy play is uncertain."""

    def actions(self, observation: Array, mask: Array, plays: Array, rng: np.random.Generator) -> Array:
        """Return an action for each play that is in this state. Play 0 and the probes act greedily."""
        if self.network is None:
            alpha = Thresholds().but(self.settings.get("alpha"), None).alpha
            allowed = mask & (_is_sure(observation) | ~np.isin(np.arange(len(mask)), FINISHING_ACTIONS))
            return np.full(len(plays), threshold_policy(alpha)(observation, allowed))
        chances = self.network.probabilities(observation, mask)
        return np.where(self.is_sampled(plays), rng.choice(len(chances), len(plays), p=chances), chances.argmax())

    def is_sampled(self, plays: Array) -> Array:
        """Return which of the plays sample their actions."""
        return (plays > 0) & (plays <= self.samples)

    def probes(self, observation: Array, mask: Array, plays: Array, chosen: Array) -> Array:
        """Return the actions to probe. There are none if the greedy play thinks or finishes confidently at no cost."""
        settled = chosen[0] == Action.THINK or (chosen[0] in FINISHING_ACTIONS and _is_sure(observation))
        return np.setdiff1d(np.flatnonzero(mask & (self.probing and plays[0] == 0 and not settled)), chosen)


def _is_sure(observation: Array) -> bool:
    """Whether `p_right` reaches the default `alpha_final`, which `threshold` keeps even if training lowers it."""
    return named(observation)["p_right"] >= Thresholds().alpha_final


def roll_out(job: tuple[str, int, Player]) -> Experience:
    """Play one task and seed, and return all of its plays."""
    task, seed, player = job
    gate = StoredGate("training", Thresholds(alpha_final=player.alpha_final), estimator=player.estimator)
    env, rng = SurehandEnv(task, player.engine, gate=gate, **player.settings), np.random.default_rng(seed)
    states: list[tuple[Array, Array]] = []
    steps: list[tuple[int, int, int]] = []
    ends: dict[int, dict[str, Any]] = {}
    fresh, waiting = count(1 + player.samples), list[tuple[Any, int, int, Array]]()
    (observation, info), plays, ended = env.reset(seed=seed), np.arange(1 + player.samples), False
    while not ended or waiting:
        if not ended:
            states.append((observation, mask := info["action_mask"]))
            chosen = player.actions(observation, mask, plays, rng)
            probes = player.probes(observation, mask, plays, chosen)
            plays, chosen = np.array([*plays, *(next(fresh) for _ in probes)]), np.append(chosen, probes)
            *later, first = np.unique(chosen).tolist()
            fork = env.get_state() if later else None
            waiting += [(fork, len(states) - 1, action, plays[chosen == action]) for action in later]
            waiting.append((None, len(states) - 1, first, plays[chosen == first]))
        fork, state, action, plays = waiting.pop()
        if fork is not None:
            env.set_state(fork)
        steps.extend((state, action, play) for play in plays.tolist())
        observation, _, ended, _, info = env.step(action)
        if ended:
            ends.update(dict.fromkeys(plays.tolist(), info))
    plays = np.arange(len(ends))
    columns = dict(zip(("observation", "mask"), map(np.array, zip(*states, strict=True)), strict=True))
    columns |= dict(zip(("state", "action", "episode"), np.array(steps).T, strict=True))
    columns |= {name: np.array([float(ends[play][key]) for play in sorted(ends)]) for name, key in OUTCOME_KEYS.items()}
    return Experience(**columns, greedy=plays == 0, sampled=player.is_sampled(plays))
