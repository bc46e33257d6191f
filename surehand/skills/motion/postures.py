"""Chooses among the joint angles that reach one pose, by how long the arm takes to get there.

A move lasts as long as its slowest joint needs. The solution that inverse kinematics finds from home may turn a joint
much further than another solution would.
"""

import math
from functools import lru_cache

import numpy as np

from surehand.robot.arm import Arm
from surehand.robot.poses import Array
from surehand.robot.trajectory import PEAK_TO_MEAN
from surehand.robot.values import CACHED_ARMS

PEAK_ACCELERATION = 5.77  # of a minimum-jerk motion that covers a unit distance in a unit time
POSE_FREEDOMS = 6  # an arm with more joints than this can move while its hand stays still
EASING_STEPS = (0.8, 0.8, 0.5, 0.5, 0.3)  # the shares by which the slowest joints are drawn back, one after another
MIN_SAVING = 0.05  # seconds; a posture that saves less is not worth trying as well


def move_seconds(arm: Arm, start: Array, end: Array) -> float:
    """Estimate the duration of the direct move between two configurations."""
    return max(float(_joint_seconds(arm, end - start).max()), _tool_seconds(arm, start, arm.tool_pose(end)))


def postures(arm: Arm, T: Array, start: Array, aiming: bool = False, eased: bool = True) -> list[Array]:
    """Return joint angles that put the tool at the pose `T`, with the quickest to reach from `start` first.

    With `aiming`, `T` is the camera's pose, and any roll about its axis will do. With `eased`, an arm with a spare
    joint shares the motion out among its joints. The solution from home is always included, if there is one.
    """
    solve = arm.aim if aiming else arm.solve
    enough = _tool_seconds(arm, start, T)  # the tool's speed limit allows no quicker move

    def seconds(joints: Array | None) -> float:
        return math.inf if joints is None else max(float(_joint_seconds(arm, joints - start).max()), enough)

    from_home, from_start = solve(T, arm.profile.home), solve(T, start)
    found = [] if from_home is None else [from_home]
    if from_start is not None and seconds(from_start) < seconds(from_home) - MIN_SAVING:
        found.insert(0, from_start)
    if not (found and eased and len(start) + aiming > POSE_FREEDOMS):
        return found
    best, least = found[0], seconds(found[0])
    for share in EASING_STEPS:
        if least < enough + MIN_SAVING:
            break
        slow = _joint_seconds(arm, best - start)
        other = solve(T, best + share * (slow / slow.max()) ** 4 * (start - best))
        if other is not None and seconds(other) < least:
            best, least = other, seconds(other)
    return [best, *found] if least < seconds(found[0]) - MIN_SAVING else found


def _joint_seconds(arm: Arm, turns: Array) -> Array:
    """Return the time that each joint needs for its turn, within its limits of velocity and acceleration."""
    per_radian, squared_per_radian = _paces(arm)
    return np.maximum(per_radian * np.abs(turns), np.sqrt(squared_per_radian * np.abs(turns)))


def _tool_seconds(arm: Arm, start: Array, T_end: Array) -> float:
    distance = math.dist(arm.tool_pose(start)[:3, 3].tolist(), T_end[:3, 3].tolist())
    return PEAK_TO_MEAN * distance / arm.profile.motion.tool_speed


@lru_cache(maxsize=CACHED_ARMS)
def _paces(arm: Arm) -> tuple[Array, Array]:
    velocity, acceleration = (
        arm.profile.per_joint(key) * arm.profile.motion.speed_fraction for key in ("velocity", "acceleration")
    )
    return PEAK_TO_MEAN / velocity, PEAK_ACCELERATION / acceleration
