"""What a gate sees and may choose: a flat observation, and a fixed set of actions with a mask."""

from collections.abc import Iterable, Mapping
from enum import IntEnum

import numpy as np

from surehand.controller.assessment import FACTORS, Assessment
from surehand.robot.poses import Array
from surehand.skills.contract import Option


class Action(IntEnum):
    COMMIT = 0
    """Take the plan's next step: pick the object up, release it into the bin, or say that it is absent."""
    GIVE_UP = 1
    LOOK = 2
    MOVE_TO = 3
    PICK_UP = 4
    PLACE = 5
    OWN_TOOL = 6
    """The best option among the user's own tools."""


BY_TOOL = {"Look": Action.LOOK, "MoveTo": Action.MOVE_TO, "PickUp": Action.PICK_UP, "Place": Action.PLACE}
GATHERING = (*BY_TOOL.values(), Action.OWN_TOOL)
LONGEST = 20.0  # seconds at which an option's cost reads 1

OBSERVATION = (
    "p_int",
    "p_right",
    *FACTORS,
    "plan_is_absent",
    "holding",
    "committed",
    "budget_used",
    *(f"{action.name.lower()}_{part}" for action in GATHERING for part in ("gain", "cost")),
)
"""The names of an observation's entries, in order. Each lies in [0, 1]."""


def observation_of(
    assessment: Assessment, offered: Mapping[Action, Option], holding: bool, committed: bool, budget_used: float
) -> Array:
    values = [assessment.p_int, assessment.p_right, *(assessment.factors[name] for name in FACTORS)]
    values += [assessment.plan.kind == "absent", holding, committed, budget_used]
    for action in GATHERING:
        option = offered.get(action)
        values += [option.gain or 0.0, option.seconds / LONGEST] if option else [0.0, 0.0]
    return np.clip(np.array(values, np.float32), 0, 1)


def named(observation: Array) -> dict[str, float]:
    return dict(zip(OBSERVATION, observation.tolist(), strict=True))


def offer(options: Iterable[Option]) -> dict[Action, Option]:
    """The first of the options for each action."""
    offered: dict[Action, Option] = {}
    for option in options:
        offered.setdefault(BY_TOOL.get(option.tool, Action.OWN_TOOL), option)
    return offered
