"""Detects that no look or push could make an object graspable, because the arm cannot or may not go there."""

from collections.abc import Iterator

import numpy as np

from surehand.perception.analysis.hull_grasps import hull_grasps
from surehand.perception.analysis.snug_fit import within_walls
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, from_rotation, grasp_rotation
from surehand.robot.safety.zones import first_breach, zones_of
from surehand.skills.motion.grasp_search import built_in_grasps

TILTS = np.radians([0, 30, -30, 50, -50, 70, -70])
HULL_GRASP_STRIDE = 10  # neighbouring grasps of the widest search are nearly alike, so one in so many is tried
YAWS = np.arange(8) * np.pi / 4


def why_unreachable(track: Track, space: Space, arm: Arm) -> str | None:
    """Return a phrase that follows "the object is", or None if some pose of the hand on the object is allowed.

    Only the arm's kinematics, the table and the profile's safety zones count, since no call can change them.
    """
    zones, width = zones_of(arm.profile), min(track.cloud.breadth, arm.profile.gripper.max_width)
    table, forbidden = [zone for zone in zones if zone.solid][:1], [zone for zone in zones if not zone.solid]
    reason = "out of the arm's reach"
    for T_base_tool in _hand_poses(track, space, arm):
        joints = arm.solve(T_base_tool, arm.profile.home)
        if joints is None or first_breach(arm, poses := arm.poses_along(joints[None]), width, table):
            continue
        if (breach := first_breach(arm, poses, width, forbidden)) is None:
            return None
        reason = f"where the arm may not go: every grasp would put the arm {breach[1].breach}"
    return reason


def _hand_poses(track: Track, space: Space, arm: Arm) -> Iterator[Array]:
    """Poses at the middle of the object's top, which stand for grasps not yet seen; then all known grasps."""
    shape = space.shapes[track.id]
    top = np.append(shape.center[:2], shape.top)
    yield from (from_rotation(grasp_rotation(yaw, tilt), top) for tilt in TILTS for yaw in YAWS)
    yield from (grasp.T_base_tool for grasp in built_in_grasps(shape, arm.profile.gripper, space.base_of(track), True))
    for batch in hull_grasps(track.cloud, arm.profile.gripper):
        yield from within_walls(batch, track.cloud, arm).poses[::HULL_GRASP_STRIDE]
