"""A gate's inputs and outputs: a flat observation vector, and a fixed set of actions with a mask."""

from collections.abc import Iterable, Mapping
from enum import IntEnum

import numpy as np

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.judgement import FACTORS
from surehand.robot.poses import Array
from surehand.skills.registry import Registry
from surehand.skills.tool import Option


class Action(IntEnum):
    COMMIT = 0
    """Take the plan's next step: pick the object up, release it into the bin, or say that it is absent."""
    GIVE_UP = 1
    THINK = 2
    """Make the best internal call, which only computes and does not move the robot."""
    RETRY = 3
    """Replaces `COMMIT` after a failed grasp on the target."""
    LOOK = 4
    MOVE_TO = 5
    PICK_UP = 6
    """Lift an object to weigh it or to uncover another."""
    PLACE = 7
    """Set down an object that is not the target."""
    PUSH = 8
    ASK = 9
    OWN_TOOL = 10
    """The best option among the user's own external tools."""


ACTION_OF_TOOL = {
    "Look": Action.LOOK,
    "MoveTo": Action.MOVE_TO,
    "PickUp": Action.PICK_UP,
    "Place": Action.PLACE,
    "Push": Action.PUSH,
    "Ask": Action.ASK,
}
# The actions that make an external call to gain information.
GATHERING_ACTIONS = (*ACTION_OF_TOOL.values(), Action.OWN_TOOL)
# The actions whose gain and cost appear in the observation.
PRICED_ACTIONS = (Action.THINK, *GATHERING_ACTIONS)
COST_SCALE = 20.0  # seconds; the observation holds each cost as a share of this duration

OBSERVATION = (
    "p_int",
    "p_right",
    *FACTORS,
    "plan_is_absent",
    "holding",
    "committed",
    "budget_used",
    *(f"{action.name.lower()}_{part}" for action in PRICED_ACTIONS for part in ("gain", "cost")),
)
"""The names of an observation's entries, in order. Each entry lies in [0, 1]."""


def observation_of(
    assessment: Assessment, offered: Mapping[Action, Option], holding: bool, committed: bool, budget_used: float
) -> Array:
    values = [assessment.p_int, assessment.p_right, *(assessment.factors[name] for name in FACTORS)]
    values += [assessment.plan.kind == "absent", holding, committed, budget_used]
    for action in PRICED_ACTIONS:
        option = offered.get(action)
        values += [option.gain or 0.0, option.seconds / COST_SCALE] if option else [0.0, 0.0]
    return np.clip(np.array(values, np.float32), 0, 1)


def mask_of(offered: Mapping[Action, Option], may_finish: bool, retrying: bool) -> Array:
    """Return which actions are allowed. With `retrying`, the plan is carried out by `RETRY` instead of `COMMIT`."""
    mask = np.array([action in offered or action is Action.GIVE_UP for action in Action])
    mask[Action.RETRY if retrying else Action.COMMIT] = may_finish
    return mask


def named(observation: Array) -> dict[str, float]:
    """Return the observation as a dictionary from each entry's name to its value."""
    return dict(zip(OBSERVATION, observation.tolist(), strict=True))


def offer(options: Iterable[Option], registry: Registry) -> dict[Action, Option]:
    """Map each action to the first of `options` that belongs to the action."""
    offered: dict[Action, Option] = {}
    for option in options:
        internal = registry[option.tool].kind == "internal"
        offered.setdefault(Action.THINK if internal else ACTION_OF_TOOL.get(option.tool, Action.OWN_TOOL), option)
    return offered
