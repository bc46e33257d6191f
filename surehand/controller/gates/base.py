"""What gates have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from surehand.controller.actions import GATHERING, Action, named
from surehand.errors import InputError
from surehand.robot.poses import Array

Policy = Callable[[Array, Array], int]
"""`policy(observation, mask)` returns an `Action` whose entry in the boolean mask is true."""


@dataclass(frozen=True)
class Thresholds:
    """The defaults were chosen on calibration seeds; docs/method.md says why alpha is low."""

    alpha: float = 0.6
    """The `p_int` at which the `threshold` gate starts its plan."""
    alpha_final: float = 0.9
    """The `p_right` below which the episode releases nothing into the bin and does not say "absent"."""

    def __post_init__(self) -> None:
        for name in ("alpha", "alpha_final"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is a probability from 0 to 1, not {getattr(self, name)}.")


@dataclass(frozen=True)
class Gate:
    name: str
    policy: Policy
    thresholds: Thresholds


def best_gathering(observation: Array, mask: Array, least_gain: float = 0.0) -> Action | None:
    """Of the allowed options with at least `least_gain`, the one with the most gain for its cost."""
    seen = named(observation)
    gain, cost = ({a: seen[f"{a.name.lower()}_{part}"] for a in GATHERING if mask[a]} for part in ("gain", "cost"))
    useful = [action for action in gain if gain[action] >= least_gain]
    return max(useful, key=lambda action: gain[action] / max(cost[action], 1e-3), default=None)


def go_ahead(mask: Array) -> Action | None:
    """The action that carries the plan on, if it may be."""
    return next((action for action in (Action.COMMIT, Action.RETRY) if mask[action]), None)


def finish(mask: Array) -> Action:
    action = go_ahead(mask)
    return Action.GIVE_UP if action is None else action
