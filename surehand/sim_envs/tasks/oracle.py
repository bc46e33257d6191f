"""The oracle: checks on the true geometry, such as how much of an object is visible and whether it can be picked.

Task generators use these checks to keep only scenes that can be solved.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.spatial import ConvexHull

from surehand.robot.arm import arm_for
from surehand.robot.poses import GRAVITY, UP, Array, from_rotation, grasp_rotation, shifted, transform
from surehand.robot.profile import Gripper, Profile
from surehand.robot.skin import moved
from surehand.sim_envs.scenes.scene import Placed, SceneObject
from surehand.sim_envs.scenes.shapes import KNOB_RADIUS
from surehand.sim_envs.tasks.surface import pinches, surface_of

MIN_CLEARANCE = 0.008  # metres between the robot's surface and every other object
FINGER_GAP = 0.01  # metres between each open finger and the target
APPROACH_DISTANCES = (0.0, 0.04, 0.08, 0.12)  # metres back from the grasp at which the hand is checked
MIN_OBSTACLE_HEIGHT = 0.005  # metres; a lower object counts as part of the table
MAX_ROUGH_GAP_ERROR = 0.015  # metres
STABILITY_MARGIN = 0.008  # metres by which a stacked object's centre must lie inside its support
MIN_LEVEL_RADIUS = 0.011  # metres around its centre that a level face covers
MAX_PAD_TORQUE = 0.12  # newton metres that the pads resist about their axis, at the default grip force
GRASP_TILTS = np.radians([0, 25, -25, 50, -50, 70, -70])
_LATTICE = np.array(list(itertools.product((-0.45, 0, 0.45), (-0.45, 0, 0.45), (0.1, 0.5, 0.97))))
_ALONG_SIGHT = np.linspace(0, 1, 36)[:, None, None]


def visible_share(target: Placed, others: Sequence[Placed], eye: Array) -> float:
    """The fraction of sample points on the target that have a clear line of sight to `eye`."""
    item = target.item
    points = transform(target.T_base_object, surface_of(item).landmarks if item.mesh else _LATTICE * item.extents)
    tallest = max((other.top for other in others), default=0.0)
    reach = ((tallest - points[:, 2]) / (eye[2] - points[:, 2])).clip(0, 1)
    along = _ALONG_SIGHT * reach[:, None] * (eye - points) + points
    hidden = np.zeros(len(points), bool)
    for other in _near(along[[0, -1]], others):  # the two ends bound each line
        hidden |= (_distance(other, along, 0.0) < 0).any(axis=0)
    return 1 - float(hidden.mean())


def can_pick(target: Placed, others: Sequence[Placed], profile: Profile, tilts: Array = GRASP_TILTS) -> bool:
    """Whether some grasp is reachable with the whole robot clear of the table and of the other objects."""
    return next(picks(target, others, profile, tilts), None) is not None


def picks(target: Placed, others: Sequence[Placed], profile: Profile, tilts: Array = GRASP_TILTS) -> Iterator[Array]:
    """Yield the joint angles of each grasp that `can_pick` accepts."""
    arm, grasps = arm_for(profile), list(_grasps(target, profile, tilts))
    if not grasps:
        return
    # A few points of the palm, tried for all grasps at once, reject most of the bad ones cheaply.
    poses = np.array([T for T, _ in grasps])
    palm = arm.hand_skin[::16, :3] @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
    possible = palm[..., 2].min(axis=1) > 0
    others = [other for other in others if other.top > MIN_OBSTACLE_HEIGHT]
    for other in [target, *_near(palm, others)]:
        possible[possible] = _distance(other, palm[possible], 2 * MIN_CLEARANCE).min(axis=1) > 2 * MIN_CLEARANCE
    for T_base_tool, width in itertools.compress(grasps, possible):
        skin = moved(T_base_tool, arm.gripper_skin(width))
        if (skin[:, 2] < skin[:, 3]).any():
            continue
        swept = np.concatenate([skin - np.append(back * T_base_tool[:3, 2], 0) for back in APPROACH_DISTANCES])
        if not (_clear(swept[::7], others) and _clear(swept, others)):
            continue
        if _distance(target, moved(T_base_tool, arm.hand_skin)[:, :3], MIN_CLEARANCE).min() < MIN_CLEARANCE:
            continue
        joints = arm.solve(T_base_tool, profile.home)
        if (
            joints is None
            or arm.solve(shifted(T_base_tool, -APPROACH_DISTANCES[-1] * T_base_tool[:3, 2]), joints) is None
        ):
            continue
        links = arm.sweep(joints[None])[0][0]
        if _clear(links, others) and (links[:, 2] > links[:, 3]).all() and not arm.touches_itself(joints):
            yield joints


def can_push(target: Placed, others: Sequence[Placed], profile: Profile, distance: float) -> bool:
    """Whether the target can be pushed `distance` along its x axis, with room for the hand, and then be picked."""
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
    """Whether the label is not blocked by another object. Covers do not count, since they can be lifted."""
    assert target.item.label is not None
    facing = np.array([np.cos(target.item.label.facing), np.sin(target.item.label.facing), 1.0])
    sight = target.center + np.linspace(0.03, 0.12, 8)[:, None] * facing
    return all(other.distance(sight).min() > 0 for other in others if other.item.kind != "cover" and not other.item.on)


def is_flat(item: SceneObject, side: Literal["top", "bottom"]) -> bool:
    """Whether a mesh has a level face or rim on that side, surrounding its centre."""
    return _surrounds(getattr(surface_of(item), side), np.zeros(3))


def is_level(item: SceneObject, side: Literal["top", "bottom"]) -> bool:
    """Like `is_flat`, but for any object, and strict enough to rule out a fruit or a can on its side."""
    if item.mesh is None:
        return item.kind in ("box", "can") or (side == "bottom" and item.kind != "ball")
    return bool(_depth(np.zeros((1, 3)), surface_of(item).level(side == "top"))[0] > MIN_LEVEL_RADIUS)


def rests_on(upper: Placed, lower: Placed) -> bool:
    """Whether a stack is stable: the area of contact surrounds the upper object's centre."""
    item = upper.item
    under = transform(upper.T_base_object, surface_of(item).bottom) if item.mesh else upper.outline
    center = transform(upper.T_base_object, surface_of(item).center) if item.mesh else upper.center
    if lower.item.mesh is None:
        return _surrounds(lower.outline, center)
    deck = transform(lower.T_base_object, surface_of(lower.item).top)
    return _surrounds(deck[_depth(deck, under) > 0], center) and (
        item.mesh is None or _surrounds(under[_depth(under, deck) > 0], center)
    )


def sketch(placed: Placed) -> Array:
    """Points (N, 3) around an object in the base frame. For a mesh there are far fewer than in `Placed.outline`."""
    return transform(placed.T_base_object, surface_of(placed.item).sketch) if placed.item.mesh else placed.outline


def rough_gap(one: Placed, other: Placed, beyond: float = np.inf) -> float:
    """Like `Placed.gap`, but many times faster for meshes, and up to `MAX_ROUGH_GAP_ERROR` too large."""
    bound = math.dist(one.center[:2], other.center[:2]) - one.radius - other.radius
    if bound > beyond:
        return bound
    return float(min(_distance(other, sketch(one), beyond).min(), _distance(one, sketch(other), beyond).min()))


def _surrounds(points: Array, center: Array) -> bool:
    return bool(_depth(center[None], points)[0] > STABILITY_MARGIN)


def _depth(points: Array, region: Array) -> Array:
    """How far each point lies inside the convex hull of `region`, seen from above."""
    if len(region) < 4:
        return np.full(len(points), -np.inf)
    sides = ConvexHull(region[:, :2], qhull_options="QJ").equations
    return -(points[:, :2] @ sides[:, :2].T + sides[:, 2]).max(axis=1)


def _grasps(target: Placed, profile: Profile, tilts: Array) -> Iterator[tuple[Array, float]]:
    """Yield candidate grasps, each as the tool's pose and the gripper's opening."""
    widest = profile.gripper.max_width
    closings = (_on_mesh if target.item.mesh else _on_shape)(target, profile.gripper)
    for tilt, (position, yaw, width) in itertools.product(tilts, closings):
        if width + FINGER_GAP <= widest:
            yield from_rotation(grasp_rotation(yaw, tilt), position), min(width + 2 * FINGER_GAP, widest)


def _on_mesh(target: Placed, gripper: Gripper) -> list[tuple[Array, float, float]]:
    """The position, closing direction and width of each way to pinch a mesh."""
    item = target.item
    return [
        (transform(target.T_base_object, np.array(pinch.position)), item.yaw + pinch.yaw + flip, pinch.width)
        for pinch in pinches(surface_of(item), gripper, gripper.max_width - FINGER_GAP)
        if item.kilograms * GRAVITY * pinch.lever < MAX_PAD_TORQUE
        for flip in (0.0, np.pi)
    ]


def _on_shape(target: Placed, gripper: Gripper) -> list[tuple[Array, float, float]]:
    """The position, closing direction and width of each way to pinch a primitive shape."""
    item = target.item
    x, y, z = item.extents
    x = 2 * KNOB_RADIUS if item.kind == "cover" else x
    if item.kind == "box":
        closings = [(item.yaw + k * np.pi / 2, (x, y)[k % 2]) for k in range(4)]
    else:
        turns = np.arange(12) * np.pi / 6
        closings = [(item.yaw + turn, x) for turn in turns if item.kind != "mug" or abs(np.sin(turn)) > 0.6]
    position = target.center + UP * (0.0 if item.kind == "ball" else max(0.0, z / 2 - 0.018))
    return [(position, yaw, width) for yaw, width in closings]


def _clear(skin: Array, others: Sequence[Placed]) -> bool:
    needed = skin[:, 3] + MIN_CLEARANCE
    return all((_distance(other, skin[:, :3], needed.max()) > needed).all() for other in _near(skin[:, :3], others))


def _distance(placed: Placed, points: Array, beyond: float) -> Array:
    """Like `Placed.distance`. Above `beyond`, it uses a mesh's bounding box, which saves most of the time."""
    if placed.item.mesh is None:
        return placed.distance(points)
    local = (points - placed.center) @ placed.T_base_object[:3, :3]
    x, y, z = np.moveaxis(np.abs(local) - placed.solids[0].half, -1, 0)
    bound = np.maximum(np.maximum(x, y), z)
    if (near := bound <= beyond).any():
        bound[near] = placed.distance(points[near])
    return bound


def _near(points: Array, others: Sequence[Placed]) -> list[Placed]:
    """The objects whose bounding spheres, with room for a handle and a margin, reach the points' bounding box."""
    axes = np.ascontiguousarray(points.reshape(-1, 3).T)
    low, high = axes.min(axis=1).tolist(), axes.max(axis=1).tolist()

    def gap(center: list[float]) -> float:
        return math.dist(center, [*map(min, map(max, center, low), high)])

    return [other for other in others if gap(other.center.tolist()) < math.hypot(*other.item.extents) / 2 + 0.04]
