"""A gate of your own is a function from an observation and an action mask to an action.

cd examples && surehand eval --gates threshold,own_gate:look_once --tasks occluded --out ../runs/look_once
"""

import numpy as np

import surehand as sh


def look_once(observation: np.ndarray, mask: np.ndarray) -> int:
    """Always take one look first, and then carry out the plan as soon as that is allowed."""
    seen = dict(zip(sh.OBSERVATION, observation, strict=True))
    if seen["budget_used"] == 0 and mask[sh.Action.LOOK]:
        return sh.Action.LOOK
    preferences = (
        sh.Action.COMMIT,
        sh.Action.RETRY,
        sh.Action.THINK,
        sh.Action.PLACE,
        sh.Action.LOOK,
        sh.Action.GIVE_UP,
    )
    return next(action for action in preferences if mask[action])
