"""What gates have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from surehand.controller.gates.actions import GATHERING, Action, named
from surehand.controller.gates.decision import Choice, Decision
from surehand.controller.results.certificate import Certificate
from surehand.controller.results.thresholds import Thresholds
from surehand.robot.poses import Array
from surehand.skills.situation import Situation
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look, LookArguments

Policy = Callable[[Array, Array], int]
"""`policy(observation, mask)` returns an `Action` whose entry in the boolean mask is true."""


Rule = Callable[[Decision], Choice]
"""Chooses each step of one episode."""


@dataclass(frozen=True)
class Gate:
    name: str
    new_rule: Callable[[], Rule]
    """Makes the rule for one episode, so that no state passes from one episode to the next."""
    thresholds: Thresholds
    certificate: Certificate | None = None
    """What it claims. Whether that holds for a run is for `scope.certificate_status` to say."""
    policy: str | None = None
    """The hash of a learned policy."""
    estimator: bytes | None = field(default=None, repr=False)
    """The solvability model that it was trained with, if that is not the shipped one."""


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


def persist(decision: Decision) -> Action:
    """Carry the plan on; if that may not be, gather what is best; and only then give up."""
    action = go_ahead(decision.mask)
    return (best_gathering(decision.observation, decision.mask) or Action.GIVE_UP) if action is None else action


def first_possible(looks: Sequence[Option], situation: Situation, tried: int = 12) -> Option | None:
    """The first of the looks that the camera can get to."""
    look = Look()
    return next((o for o in looks[:tried] if look.obstacle(situation, LookArguments(**o.arguments)) is None), None)
