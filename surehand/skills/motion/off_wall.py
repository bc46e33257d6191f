"""Plans a push that takes an object off a wall, with the hand tilted so that it fits.

The fingers cannot get behind an object that touches the wall, so they push at its end or side, slanting outwards.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.perception.analysis.grasp_ranking import STANDOFF
from surehand.perception.analysis.hull_grasps import GraspSet, hull_grasps
from surehand.perception.analysis.snug_fit import Surroundings, clears_object, fits
from surehand.perception.belief.clearance import fixed_clearance
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.geometry.piles import centre_of, solid_of
from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, from_rotations, grasp_rotation, unit
from surehand.robot.skin import spheres
from surehand.skills.motion.planner import Leg, Planner, payload_of
from surehand.skills.motion.snug_pick import fitted_line, postures

DISTANCE = 0.06  # metres that the object is pushed
DIRECTIONS = np.arange(12) * np.pi / 6
MIN_GAIN = 0.35  # the score that a grasp must have after the push
GRASPS_TRIED = 1500  # a sample of the grasps, which is tried at each place that the object could be pushed to
SLIDE_SHRINK = 0.012  # metres by which the object is shrunk, so that it can slide along what it touches
CONTACT_DEPTH = 0.015  # metres below the object's top at which the pads are
FINGER_DISTANCES = (0.02, 0.028)  # metres from the object's outline to the tool frame before the push
MAX_SLANT = np.radians(50)  # between the push and the pushed face's normal; beyond it the fingers only slide
HAND_TILTS = np.radians([0, 20, 35, 50])
POSES_TRIED = 12  # paths are planned for at most this many poses of the hand


def useful_directions(track: Track, space: Space, near: Surroundings, arm: Arm) -> list[tuple[float, float]]:
    """Return each direction in which a push would make a good grasp fit, with that grasp's score, best first."""
    grasps = GraspSet.joined(hull_grasps(track.cloud, arm.profile.gripper))
    grasps = grasps.only(grasps.scores > MIN_GAIN)
    grasps, found = grasps.only(np.s_[:: 1 + len(grasps.scores) // GRASPS_TRIED]), []
    grasps = grasps.only(clears_object(grasps, track.cloud, arm))
    for direction in DIRECTIONS:
        offset = DISTANCE * heading_of(direction)
        if _can_slide(track, space, near, offset):
            gain = float(grasps.scores[fits(_moved(grasps, offset), near, arm)].max(initial=0.0))
            found += [(float(direction), gain)] if gain > MIN_GAIN else []
    return sorted(found, key=lambda each: -each[1])


def plan_push(
    track: Track, offset: Array, space: Space, near: Surroundings, planner: Planner, start: Array
) -> tuple[Leg, Leg, Leg] | None:
    """Return the transit, the approach and the push that move the object by about `offset`, or None."""
    if not _can_slide(track, space, near, offset):
        return None
    arm, far = planner.arm, planner.using(opening=0.0)
    close = far.using(clearance=space.clearance_around(track))
    poses = np.reshape(list(_hand_poses(track.cloud, unit(offset), arm)), (-1, 4, 4))
    hands = GraspSet(poses, np.zeros(len(poses)), np.ones(len(poses)))
    hands = hands.only(fits(hands, near, arm))
    hands = hands.only(clears_object(hands, track.cloud, arm) & fits(_moved(hands, offset), near, arm))
    for T in hands.poses[:POSES_TRIED]:
        for joints in postures(arm, T):
            back, along = fitted_line(close, joints, -STANDOFF * T[:3, 2]), fitted_line(close, joints, offset)
            if back and along and (transit := far.detour(start, back.end)):
                return transit, back.reversed(), along
    return None


def heading_of(direction: float) -> Array:
    return np.array([np.cos(direction), np.sin(direction), 0.0])


def _can_slide(track: Track, space: Space, near: Surroundings, offset: Array) -> bool:
    """Whether the object would keep out of the known solids, and of its neighbours unless they are loose."""
    solid = solid_of(track.cloud)
    raised = spheres(solid[solid[:, 2] > SLIDE_SHRINK] + offset, 0.0)[None]
    if fixed_clearance(space.profile).of(raised)[0] <= 0 or not space.profile.workspace.contains(raised[..., :3]).all():
        return False
    poses = from_rotations(np.tile(np.eye(3), (6, 1, 1)), np.outer(np.linspace(0.2, 1, 6), offset))
    obstacles = fixed_clearance(space.profile) if near.loose else space.clearance_around(track)
    core = payload_of(track.cloud, space.base_of(track), np.eye(4), SLIDE_SHRINK)
    return bool(obstacles.of(core, poses).min() > 0)


def _hand_poses(cloud: Cloud, heading: Array, arm: Arm) -> Iterator[Array]:
    """Yield poses of the closed fingers beside the object. Those that push nearest to its centre come first."""
    centre, height = centre_of(cloud), max(cloud.top - CONTACT_DEPTH, 2 * arm.profile.gripper.tip)
    bearing = np.arctan2(-heading[1], -heading[0])
    for turn in np.radians([0, 15, -15, 30, -30, 45, -45, 60, -60]):
        ray = centre[:2] + np.arange(0, cloud.diameter + 0.05, 0.002)[:, None] * heading_of(bearing + turn)[:2]
        outside = -depth_inside(cloud.footprint, ray)
        for distance in FINGER_DISTANCES:
            spot = ray[(outside > distance).argmax()]
            ahead = -depth_inside(cloud.footprint, (spot + distance / 2 * heading[:2])[None])[0]
            if ahead < distance * (1 - np.cos(MAX_SLANT) / 2) + 0.002:
                yield from from_rotations(_rotations(), np.append(spot, height))


@lru_cache(maxsize=1)
def _rotations() -> Array:
    """Return orientations of the hand, from upright to steeply tilted."""
    turns = np.arange(8) * np.pi / 4
    leans = [tilt * np.cross(UP, heading_of(turn)) for tilt in HAND_TILTS for turn in (turns if tilt else turns[:1])]
    upright = np.array([grasp_rotation(yaw, 0.0) for yaw in turns])
    return (Rotation.from_rotvec(leans).as_matrix()[:, None] @ upright).reshape(-1, 3, 3)


def _moved(grasps: GraspSet, offset: Array) -> GraspSet:
    return GraspSet(
        from_rotations(grasps.poses[:, :3, :3], grasps.poses[:, :3, 3] + offset), grasps.widths, grasps.scores
    )
