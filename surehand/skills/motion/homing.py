"""Moves the arm to its home pose, from which an episode takes its first frame."""

from contextlib import suppress

import numpy as np

from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot
from surehand.robot.safety.guard import DryRun
from surehand.skills.motion.planner import Planner, follow

HOME_TOLERANCE = 0.05  # radians on each joint


def is_home(joints: Array, profile: Profile) -> bool:
    return bool(np.abs(joints - profile.home).max() <= HOME_TOLERANCE)


def go_home(robot: Robot, planner: Planner, joints: Array) -> bool:
    """Move from `joints` to the home pose. Return False, without moving, if no path there is known to be clear."""
    profile = planner.arm.profile
    if is_home(joints, profile):
        return True
    if (leg := planner.transit(joints, profile.home)) is None:
        return False
    with suppress(DryRun):  # a dry run goes on to plan from where the arm stands
        follow(robot, planner.arm, [leg])
    return True
