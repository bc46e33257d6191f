"""Where the camera can go, and how much of each uncertainty map it would see from there."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surehand.perception.analysis.maps import NAMES, Maps
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.visibility import nearest_depth
from surehand.perception.view import View
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, look_at

# (elevation in degrees, metres from the point aimed at, number of azimuths)
RINGS = ((28, 0.36, 8), (48, 0.38, 10), (68, 0.42, 6))
SCENE_RADIUS = 0.2  # metres round the point aimed at that should lie beyond the camera's near limit
SAMPLES = 64  # points drawn from each map
NEW_ANGLE = np.radians(40)  # a point seen before is wholly new again from this far round
SHARP = 0.35  # metres; from further away, a surface shows in less detail
FACING = 0.5  # the cosine from which a side is seen well
LEAST_MASS = 0.3  # of a map, in voxels, that is worth a look


@dataclass(frozen=True, eq=False)
class Viewpoint:
    eye: Array
    target: Array
    joints: Array
    T_base_camera: Array


def reach_view(arm: Arm, eye: Array, target: Array) -> Viewpoint | None:
    """The arm posed to look from `eye` at `target`; None if it cannot be."""
    return _reach_view(arm, tuple(eye), tuple(target))


@lru_cache(maxsize=1024)
def _reach_view(arm: Arm, eye: tuple[float, ...], target: tuple[float, ...]) -> Viewpoint | None:
    joints = arm.aim(look_at(eye, target), arm.profile.home)
    if joints is None or arm.touches_itself(joints):
        return None
    return Viewpoint(np.array(eye), np.array(target), joints, arm.camera_pose(joints))


@lru_cache(maxsize=4)
def viewpoints(arm: Arm) -> list[Viewpoint]:
    """The reachable poses on rings round the middle and the two ends of the workspace."""
    box, found, nearest = arm.profile.workspace, [], nearest_depth(arm.profile.camera)
    # A camera with a long near limit needs wider rings. It also gets middling ones, for where the arm cannot reach.
    extras = (SCENE_RADIUS, SCENE_RADIUS / 2)
    rings = dict.fromkeys((rise, max(far, nearest + extra), count) for extra in extras for rise, far, count in RINGS)
    for side, (elevation, distance, count) in itertools.product((0.0, -0.22, 0.22), rings):
        target = np.array([box.center[0], box.center[1] + side * box.size[1], 0.03])
        rise = np.radians(elevation)
        for azimuth in np.arange(count) * 2 * np.pi / count:
            direction = np.array([np.cos(azimuth) * np.cos(rise), np.sin(azimuth) * np.cos(rise), np.sin(rise)])
            found.append(reach_view(arm, (target + distance * direction).round(3), target.round(3)))
    return [view for view in found if view is not None]


def reveals(
    maps: Maps, space: Space, taken: Sequence[View], poses: Array, names: Sequence[str] = (*NAMES, "label")
) -> dict[str, Array]:
    """For each map, and for unseen labels, the share (V,) that cameras at `poses` (V, 4, 4) would see anew."""
    earlier = np.reshape([view.frame.T_base_camera for view in taken], (-1, 4, 4))
    return {
        name: _of_labels(maps, space, poses) if name == "label" else _of_map(name, maps, space, earlier, poses)
        for name in names
    }


def _of_map(name: str, maps: Maps, space: Space, earlier: Array, poses: Array) -> Array:
    values = maps.depth * maps.relevance if name == "depth" else getattr(maps, name)
    cells = np.flatnonzero(values != 0)
    total = np.cumsum(values.take(cells), dtype=float)
    if not len(cells) or total[-1] < LEAST_MASS:
        return np.zeros(len(poses))
    # Voxels are drawn in proportion to their values, evenly and without chance.
    draws = np.bincount(np.searchsorted(total, (np.arange(SAMPLES) + 0.5) / SAMPLES * total[-1]), minlength=len(cells))
    points, everywhere = maps.grid.centers.reshape(-1, 3)[cells[draws > 0]], np.concatenate([poses, earlier])
    depth, rays, count = space.sight.depths(points, everywhere), _rays(points, everywhere), len(poses)
    alike = np.einsum("itp,ivp->tvp", rays[:, count:], rays[:, :count])  # (view taken, pose, point)
    closest = np.where(depth[count:, None] > 0, alike, -1).max(axis=0, initial=-1)
    worth = (depth[:count] > 0) * np.minimum(1, np.arccos(np.minimum(closest, 1)) / NEW_ANGLE)
    if name in ("identity", "depth"):
        worth *= SHARP / np.maximum(depth[:count], SHARP)
    share = worth @ draws[draws > 0] / SAMPLES
    return np.where(share * total[-1] < LEAST_MASS, 0.0, share)


def _of_labels(maps: Maps, space: Space, poses: Array) -> Array:
    points, normals, weights = maps.unseen_sides
    if not len(points):
        return np.zeros(len(poses))
    facing = np.clip(-np.einsum("ivp,pi->vp", _rays(points, poses), normals) / FACING, 0, 1)
    shown = ((space.sight.depths(points, poses) > 0) * facing**2) @ weights
    return np.where(shown < LEAST_MASS, 0.0, shown / max(weights.sum(), 1e-9))


def _rays(points: Array, poses: Array) -> Array:
    """(3, V, P): the unit ray from each camera to each point."""
    offsets = np.subtract(points.T[:, None], poses[:, :3, 3].T[..., None], order="C")
    return offsets / np.maximum(np.sqrt(np.einsum("ivp,ivp->vp", offsets, offsets)), 1e-12)
