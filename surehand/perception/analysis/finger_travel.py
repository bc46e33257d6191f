"""The space that the fingers need at an object. Fingers that only open and shut cross all of their travel there."""

import math
from functools import lru_cache

import numpy as np

from surehand.robot.arm import Arm
from surehand.robot.gripper import Gripper
from surehand.robot.poses import Array

TRAVEL_STEP = 0.008  # metres between a finger's checked positions, which is less than a fingertip's thickness


def overshoot(gripper: Gripper, gaps: Array) -> Array:
    """Return the metres by which each finger opens further than these gaps need."""
    return np.maximum(gripper.max_width - gaps, 0.0) / 2 if gripper.open_shut else np.zeros(len(gaps))


@lru_cache(maxsize=64)
def passed_fingers(arm: Arm, gap: float) -> Array:
    """Return the spheres (N, 4) that the fingers pass from `gap` up to, but without, the opening that gives it.

    There are none if the gripper can stop at `gap`. Anything that is in them would be squeezed or pushed aside.
    """
    opening = arm.profile.gripper.opening_for(gap)
    passed = np.linspace(gap, opening, max(math.ceil((opening - gap) / (2 * TRAVEL_STEP)), 0), endpoint=False)
    return np.concatenate([np.empty((0, 4)), *(arm.finger_skin(float(each)) for each in passed)])
