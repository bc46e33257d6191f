"""Checks a robot's limits on the joint angles that the physics really had."""

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, lengths
from surehand.robot.profile import Profile
from surehand.robot.safety.zones import PLANNED_SPEED_SHARE, first_breach, zones_of
from surehand.sim_envs.world import TICK


def broken_limits(profile: Profile, each_tick: list[Array]) -> list[str]:
    """Return the limits that the arm passed. The speeds are those that a `Guard` enforces by default."""
    if len(each_tick) < 2:
        return []
    arm, joints, (low, high) = arm_for(profile), np.array(each_tick), profile.per_joint("range").T
    tool_speed = lengths(np.diff(arm.tool_positions(joints), axis=0)).max() / TICK
    fastest = profile.per_joint("velocity") * profile.motion.speed_fraction / PLANNED_SPEED_SHARE
    broken = {
        "joint range": ((joints < low) | (joints > high)).any(),
        "joint speed": (np.abs(np.diff(joints, axis=0)) / TICK > fastest).any(),
        "tool speed": tool_speed > profile.motion.tool_speed / PLANNED_SPEED_SHARE,
        "zone": first_breach(arm, arm.poses_along(joints[::4]), 0.0, zones_of(profile)) is not None,
    }
    return [name for name, passed in broken.items() if passed]
