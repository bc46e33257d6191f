"""Checks on true geometry that task generators use: how much of an object shows, and whether it can be picked."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.poses import UP, Array, from_rotation, grasp_rotation, lengths, shifted, transform
from surehand.robot.profile import Profile
from surehand.robot.skin import moved
from surehand.sim_envs.scene import Placed
from surehand.sim_envs.shapes import KNOB_RADIUS

MARGIN = 0.008  # metres between the robot's skin and every other object
FINGER_GAP = 0.01  # between each open finger and the target
APPROACH = (0.0, 0.04, 0.08, 0.12)  # distances back from the grasp at which the hand is checked
FLAT = 0.005  # metres; anything thinner is as good as the table
TILTS = np.radians([0, 25, -25, 50, -50, 70, -70])
_LATTICE = np.array(list(itertools.product((-0.45, 0, 0.45), (-0.45, 0, 0.45), (0.1, 0.5, 0.97))))


def visible_share(target: Placed, others: Sequence[Placed], eye: Array) -> float:
    """The share of points spread through the target's box that have a clear line to `eye`."""
    points = transform(target.T_base_object, _LATTICE * target.item.extents)
    tallest = max((other.top for other in others), default=0.0)
    reach = np.clip((tallest - points[:, 2]) / (eye[2] - points[:, 2]), 0, 1)
    along = np.linspace(0, 1, 36)[:, None, None] * reach[:, None] * (eye - points) + points
    hidden = np.zeros(len(points), bool)
    for other in _near(along, others):
        hidden |= (other.distance(along) < 0).any(axis=0)
    return 1 - float(hidden.mean())


def can_pick(target: Placed, others: Sequence[Placed], profile: Profile, tilts: Array = TILTS) -> bool:
    """Whether some grasp is reachable with the whole robot clear of the table and of the other objects."""
    arm, grasps = arm_for(profile), list(_grasps(target, profile, tilts))
    if not grasps:
        return False
    # A few points of the palm, tried for all grasps at once, reject most of the bad ones cheaply.
    poses = np.array([T for T, _ in grasps])
    palm = arm.hand_skin[::16, :3] @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
    hopeful = palm[..., 2].min(axis=1) > 0
    others = [other for other in others if other.top > FLAT]
    for other in [target, *_near(palm, others)]:
        hopeful[hopeful] = other.distance(palm[hopeful]).min(axis=1) > 2 * MARGIN
    for T_base_tool, width in itertools.compress(grasps, hopeful):
        skin = moved(T_base_tool, arm.gripper_skin(width))
        if (skin[:, 2] < skin[:, 3]).any():
            continue
        swept = np.concatenate([skin - np.append(back * T_base_tool[:3, 2], 0) for back in APPROACH])
        if not (_clear(swept[::7], others) and _clear(swept, others)):
            continue
        if target.distance(moved(T_base_tool, arm.hand_skin)[:, :3]).min() < MARGIN:
            continue
        joints = arm.solve(T_base_tool, profile.home)
        if joints is None or arm.solve(shifted(T_base_tool, -APPROACH[-1] * T_base_tool[:3, 2]), joints) is None:
            continue
        links = arm.sweep(joints[None])[0][0]
        if _clear(links, others) and (links[:, 2] > links[:, 3]).all() and not arm.touches_itself(joints):
            return True
    return False


def can_push(target: Placed, others: Sequence[Placed], profile: Profile, distance: float) -> bool:
    """Whether a box can be pushed `distance` along its x axis, with room for the hand behind it, and picked there."""
    along, length = target.T_base_object[:3, 0], target.item.extents[0]
    stages = [Placed(target.item, shifted(target.T_base_object, share * distance * along)) for share in (0.33, 0.67, 1)]
    if not profile.workspace.contains(stages[-1].outline + 0.01 * along * np.sign(distance)).all():
        return False
    if any(stage.gap(other, beyond=0.002) <= 0.001 for stage in stages for other in others):
        return False
    start = target.center - np.sign(distance) * (length / 2 + 0.04) * along + UP * (target.item.extents[2] / 2 - 0.02)
    hand = moved(
        from_rotation(grasp_rotation(target.item.yaw + np.pi / 2, 0.0), start), arm_for(profile).gripper_skin(0.0)
    )
    tall = [other for other in others if other.top > target.top]
    ahead = hand + np.append(distance * along, 0)
    return _clear(hand, others) and _clear(ahead, tall) and can_pick(stages[-1], others, profile)


def label_shows(target: Placed, others: Sequence[Placed]) -> bool:
    """Whether the label is not up against another object. Covers do not count, since they can be lifted."""
    assert target.item.label is not None
    facing = np.array([np.cos(target.item.label.facing), np.sin(target.item.label.facing), 1.0])
    sight = target.center + np.linspace(0.03, 0.12, 8)[:, None] * facing
    return all(other.distance(sight).min() > 0 for other in others if other.item.kind != "cover" and not other.item.on)


def _grasps(target: Placed, profile: Profile, tilts: Array) -> Iterator[tuple[Array, float]]:
    item = target.item
    x, y, z = item.extents
    x = 2 * KNOB_RADIUS if item.kind == "cover" else x
    if item.kind == "box":
        closings = [(item.yaw + k * np.pi / 2, (x, y)[k % 2]) for k in range(4)]
    else:
        turns = np.arange(12) * np.pi / 6
        closings = [(item.yaw + turn, x) for turn in turns if item.kind != "mug" or abs(np.sin(turn)) > 0.6]
    position = target.center + UP * (0.0 if item.kind == "ball" else max(0.0, z / 2 - 0.018))
    for tilt, (yaw, width) in itertools.product(tilts, closings):
        if width + FINGER_GAP <= profile.gripper.max_width:
            yield (
                from_rotation(grasp_rotation(yaw, tilt), position),
                min(width + 2 * FINGER_GAP, profile.gripper.max_width),
            )


def _clear(skin: Array, others: Sequence[Placed]) -> bool:
    return all((other.distance(skin[:, :3]) > skin[:, 3] + MARGIN).all() for other in _near(skin[:, :3], others))


def _near(points: Array, others: Sequence[Placed]) -> list[Placed]:
    """The objects whose bounding spheres, with room for a handle and a margin, reach the points' bounding box."""
    axes = np.ascontiguousarray(points.reshape(-1, 3).T)
    low, high = axes.min(axis=1), axes.max(axis=1)
    centers = np.array([other.center for other in others]).reshape(-1, 3)
    gaps = lengths(centers - np.minimum(np.maximum(centers, low), high)).tolist()
    return [other for other, gap in zip(others, gaps, strict=True) if gap < math.hypot(*other.item.extents) / 2 + 0.04]
