"""The `Gate` type, and helpers that the built-in gates share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from surehand.controller.gates.actions import GATHERING_ACTIONS, Action, named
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
"""A function that chooses each step of one episode."""


@dataclass(frozen=True)
class Gate:
    name: str
    new_rule: Callable[[], Rule]
    """Makes the rule for one episode, so that no state passes from one episode to the next."""
    thresholds: Thresholds
    certificate: Certificate | None = None
    """The gate's certified risk. `scope.certificate_status` decides whether the certificate covers a given run."""
    policy: str | None = None
    """The SHA-256 of a trained policy's weights."""
    estimator: bytes | None = field(default=None, repr=False)
    """The weights of the estimator that the gate was trained with. None means the shipped estimator."""


def best_gathering(observation: Array, mask: Array, min_gain: float = 0.0) -> Action | None:
    """Return the allowed gathering action with the highest gain per second, ignoring gains below `min_gain`."""
    seen = named(observation)
    gain, cost = (
        {a: seen[f"{a.name.lower()}_{part}"] for a in GATHERING_ACTIONS if mask[a]} for part in ("gain", "cost")
    )
    useful = [action for action in gain if gain[action] >= min_gain]
    return max(useful, key=lambda action: gain[action] / max(cost[action], 1e-3), default=None)


def plan_action(mask: Array) -> Action | None:
    """Return `COMMIT` or `RETRY`, whichever the mask allows, or None if the plan may not be carried out now."""
    return next((action for action in (Action.COMMIT, Action.RETRY) if mask[action]), None)


def finish(mask: Array) -> Action:
    """Carry out the plan if that is allowed, and otherwise give up."""
    action = plan_action(mask)
    return Action.GIVE_UP if action is None else action


def commit_or_gather(decision: Decision) -> Action:
    """Carry out the plan if that is allowed. Otherwise gather information, and give up only if no call is left."""
    action = plan_action(decision.mask)
    return (best_gathering(decision.observation, decision.mask) or Action.GIVE_UP) if action is None else action


def first_reachable(looks: Sequence[Option], situation: Situation, max_checked: int = 12) -> Option | None:
    """Return the first look that the arm can reach, checking at most `max_checked` looks."""
    look = Look()
    return next(
        (o for o in looks[:max_checked] if look.obstacle(situation, LookArguments(**o.arguments)) is None), None
    )
