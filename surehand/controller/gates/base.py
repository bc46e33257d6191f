"""What gates have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates.actions import GATHERING, Action, named
from surehand.controller.results.certificate import Certificate
from surehand.errors import InputError
from surehand.robot.poses import Array
from surehand.skills.situation import Situation
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look, LookArguments

if TYPE_CHECKING:
    from surehand.controller.results.trace import Call

Policy = Callable[[Array, Array], int]
"""`policy(observation, mask)` returns an `Action` whose entry in the boolean mask is true."""


@dataclass(frozen=True)
class Thresholds:
    """The defaults are those of the shipped certificate; docs/method.md says why alpha is low."""

    alpha: float = 0.6
    """The `p_int` at which the `threshold` gate starts its plan."""
    alpha_final: float = 0.9
    """The `p_right` below which the episode releases nothing into the bin and does not say "absent"."""

    def __post_init__(self) -> None:
        for name in ("alpha", "alpha_final"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is a probability from 0 to 1, not {getattr(self, name)}.")

    def but(self, alpha: float | None, alpha_final: float | None) -> "Thresholds":
        """With those that are given in place of its own."""
        return Thresholds(
            self.alpha if alpha is None else alpha, self.alpha_final if alpha_final is None else alpha_final
        )


@dataclass(frozen=True, eq=False)
class Moment:
    """All that a gate may choose from. A policy sees the first two; the baselines that aim the camera need more."""

    observation: Array
    mask: Array
    offered: Mapping[Action, Option]
    assessment: Assessment
    situation: Situation
    calls: "Sequence[Call]"
    thresholds: Thresholds

    @property
    def committed(self) -> bool:
        return bool(named(self.observation)["committed"])

    @property
    def gathered(self) -> "list[Call]":
        """The external calls made so far to find something out."""
        return [call for call in self.calls if call.phase == "gather" and call.result.ran]

    @property
    def owes_a_look(self) -> bool:
        """Something was just moved out of the way, which tells nothing until the camera looks."""
        return bool(self.mask[Action.LOOK]) and any(map(_moved_aside, self.gathered[-1:]))


def follows_up(before: "Call", call: "Call") -> bool:
    """Whether a call belongs to the option before it: setting a thing down, or the look at what that uncovered."""
    return call.phase == "gather" and (call.tool == "Place" or (call.tool == "Look" and _moved_aside(before)))


def _moved_aside(call: "Call") -> bool:
    return call.tool == "Push" or (call.tool == "Place" and call.arguments.get("where") == "free")


Choice = int | Option
"""An `Action`, or a call with the gate's own arguments."""
Rule = Callable[[Moment], Choice]
"""It keeps no state, so that an episode can be forked."""


@dataclass(frozen=True)
class Gate:
    name: str
    rule: Rule
    thresholds: Thresholds
    certificate: Certificate | None = None
    """What it claims. Whether that holds for a run is for `certificate.standing` to say."""
    policy: str | None = None
    """The hash of a learned policy."""
    estimator: bytes | None = field(default=None, repr=False)
    """The solvability model that it was trained with, if that is not the shipped one."""


def following(policy: Policy) -> Rule:
    return lambda moment: policy(moment.observation, moment.mask)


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


def persist(moment: Moment) -> Action:
    """Carry the plan on; if that may not be, gather what is best; and only then give up."""
    action = go_ahead(moment.mask)
    return (best_gathering(moment.observation, moment.mask) or Action.GIVE_UP) if action is None else action


def first_possible(looks: Sequence[Option], situation: Situation, tried: int = 12) -> Option | None:
    """The first of the looks that the camera can get to."""
    look = Look()
    return next((o for o in looks[:tried] if look.obstacle(situation, LookArguments(**o.arguments)) is None), None)
