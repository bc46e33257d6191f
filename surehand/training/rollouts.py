"""Plays one scene several times in its Gymnasium environment. The plays are forked only where their actions part."""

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

FINISHING = (Action.COMMIT, Action.RETRY)
OUTCOME = {"success": "is_success", "wrong": "wrong", "extra_calls": "extra_calls", "robot_seconds": "robot_seconds"}


@dataclass(frozen=True)
class Player:
    engine: str
    settings: dict[str, Any]
    estimator: bytes | None
    alpha_final: float
    network: Network | None = None
    """None for the `threshold` gate."""
    samples: int = 0
    """Plays beside the greedy one, with actions drawn from the network."""
    probing: bool = False
    """Whether to try each action that no play took, wherever the greedy one is in doubt."""

    def actions(self, observation: Array, mask: Array, plays: Array, rng: np.random.Generator) -> Array:
        """An action for each of the plays that are in this state. Play 0 is greedy, and so are the probes."""
        if self.network is None:
            alpha = Thresholds().but(self.settings.get("alpha"), None).alpha
            allowed = mask & (_is_sure(observation) | ~np.isin(np.arange(len(mask)), FINISHING))
            return np.full(len(plays), threshold_policy(alpha)(observation, allowed))
        chances = self.network.probabilities(observation, mask)
        return np.where(self.drawing(plays), rng.choice(len(chances), len(plays), p=chances), chances.argmax())

    def drawing(self, plays: Array) -> Array:
        return (plays > 0) & (plays <= self.samples)

    def probes(self, observation: Array, mask: Array, plays: Array, chosen: Array) -> Array:
        """The actions to probe. Thinking and finishing when sure cost no call, so nothing could be saved there."""
        settled = chosen[0] == Action.THINK or (chosen[0] in FINISHING and _is_sure(observation))
        return np.setdiff1d(np.flatnonzero(mask & (self.probing and plays[0] == 0 and not settled)), chosen)


def _is_sure(observation: Array) -> bool:
    """By the default `alpha_final`, which `threshold` keeps to, however low that of training is."""
    return named(observation)["p_right"] >= Thresholds().alpha_final


def roll_out(job: tuple[str, int, Player]) -> Experience:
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
    columns |= {name: np.array([float(ends[play][key]) for play in sorted(ends)]) for name, key in OUTCOME.items()}
    return Experience(**columns, greedy=plays == 0, sampled=player.drawing(plays))
