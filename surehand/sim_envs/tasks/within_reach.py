"""Whether an object in a container can be taken at all. A wide hand cannot reach the foot of a deep corner.

The test errs towards yes. It knows the true shape, takes all other objects away, asks for no clearance, and accepts
any two contacts that friction can hold, however near an edge.
"""

import numpy as np

from surehand.robot.arm import Arm, arm_for
from surehand.robot.poses import GRAVITY, UP, Array, from_rotations, invert, lengths, transform, unit
from surehand.robot.profile import Bin, Profile
from surehand.sim_envs.scenes.scene import Placed
from surehand.sim_envs.tasks.surface import surface_of

SURFACE_POINTS = 600
MAX_CONTACT_PAIRS = 400
APPROACHES = 24  # directions tried around each closing axis
FINGER_GAP = 0.002  # metres between each open finger and the object
APPROACH_DISTANCES = (0.0, 0.02, 0.05, 0.1)  # metres back from the grasp at which the hand must be free
PALM_STRIDE = 24  # one in so many points of the palm is tried first, which rejects most grasps cheaply
GRADIENT_STEP = 1e-4  # metres


def can_be_taken(target: Placed, container: Bin, profile: Profile) -> bool:
    """Whether the arm has a grasp on the target as it lies, if it were alone in the container."""
    item, arm = target.item, arm_for(profile)
    if 2 * item.friction * profile.gripper.max_force < item.kilograms * GRAVITY:
        return False
    points, normals = _surface(target)
    poses, openings = _grasps(points, normals, item.friction, profile)
    palms = arm.hand_skin[::PALM_STRIDE, :3] @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
    for k in np.flatnonzero(_are_free(palms, container).all(axis=1)):
        T, skin = poses[k], arm.gripper_skin(openings[k])[:, :3]
        if (
            _spares(transform(invert(T), points), openings[k], arm)
            and all(_are_free(transform(T, skin - back * UP), container).all() for back in APPROACH_DISTANCES)
            and _reaches(T, container, arm)
        ):
            return True
    return False


def _surface(target: Placed) -> tuple[Array, Array]:
    """Return points on the object and their normals, in the base frame."""
    T = target.T_base_object
    if target.item.mesh:
        surface = surface_of(target.item)
        return transform(T, surface.points[:SURFACE_POINTS]), surface.normals[:SURFACE_POINTS] @ T[:3, :3].T
    shares = np.random.default_rng(0).uniform(-0.5, 0.5, (SURFACE_POINTS, 3)) + UP / 2
    points = transform(T, shares * target.item.extents)
    for _ in range(3):
        steps = GRADIENT_STEP * np.eye(3)
        normals = unit(target.distance(points[:, None] + steps) - target.distance(points[:, None] - steps))
        points = points - normals * target.distance(points)[:, None]
    return points, normals


def _grasps(points: Array, normals: Array, friction: float, profile: Profile) -> tuple[Array, Array]:
    """Return tool poses and openings for pairs of contacts that lie within each other's friction cones."""
    chords = points - points[:, None]
    square = np.abs(np.einsum("abk,ak->ab", unit(chords), normals)) > np.cos(np.arctan(friction))
    first, second = np.nonzero(square & square.T & (lengths(chords) < profile.gripper.max_width - 2 * FINGER_GAP))
    kept = np.random.default_rng(0).permutation(len(first))[:MAX_CONTACT_PAIRS]
    chords, middles = chords[first[kept], second[kept]], (points[first[kept]] + points[second[kept]]) / 2
    closing, turns = unit(chords)[:, None], np.linspace(0, 2 * np.pi, APPROACHES, endpoint=False)[:, None]
    side = unit(np.cross(closing, UP))
    approach = np.cos(turns) * side + np.sin(turns) * np.cross(closing, side)
    rotations = np.stack(np.broadcast_arrays(np.cross(closing, approach), closing, approach), axis=-1)
    openings = np.ceil(lengths(chords) / 0.004 + FINGER_GAP / 0.002) * 0.004
    poses = from_rotations(rotations, middles[:, None]).reshape(-1, 4, 4)
    return poses, openings.clip(max=profile.gripper.max_width).repeat(APPROACHES)


def _spares(points: Array, opening: float, arm: Arm) -> bool:
    """Whether the palm and the open fingers keep out of the object, whose `points` are in the tool frame."""
    gripper, (x, y, z) = arm.profile.gripper, points.T
    beside = np.abs(y) - opening / 2
    fingers = (np.abs(x) < gripper.pad_size[0] / 2) & (beside > 0) & (beside < gripper.pad_size[0]) & (z < 0)
    return not (fingers | ((np.abs(x) < gripper.pad_size[0]) & (z < -gripper.finger_reach))).any()


def _reaches(T_base_tool: Array, container: Bin, arm: Arm) -> bool:
    joints = arm.solve(T_base_tool, arm.profile.home)
    if joints is None or arm.touches_itself(joints):
        return False
    return bool(_are_free(arm.sweep(joints[None])[0][..., :3], container).all())


def _are_free(points: Array, container: Bin) -> Array:
    """Whether each point is in the container or above its rim."""
    return container.contains(points) | (points[..., 2] > container.high[2])
