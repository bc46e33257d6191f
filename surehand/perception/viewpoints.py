"""Where the camera can go, and how much of each uncertainty map it would see from there."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surehand.perception.maps import NAMES, Maps
from surehand.perception.space import Space
from surehand.perception.view import View
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, look_at, unit

# (elevation in degrees, metres from the point aimed at, number of azimuths)
RINGS = ((28, 0.36, 8), (48, 0.38, 10), (68, 0.42, 6))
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
    box, found = arm.profile.workspace, []
    for side, (elevation, distance, count) in itertools.product((0.0, -0.22, 0.22), RINGS):
        target = np.array([box.center[0], box.center[1] + side * box.size[1], 0.03])
        rise = np.radians(elevation)
        for azimuth in np.arange(count) * 2 * np.pi / count:
            direction = np.array([np.cos(azimuth) * np.cos(rise), np.sin(azimuth) * np.cos(rise), np.sin(rise)])
            found.append(reach_view(arm, (target + distance * direction).round(3), target.round(3)))
    return [view for view in found if view is not None]


def reveals(maps: Maps, space: Space, taken: Sequence[View], poses: Array) -> dict[str, Array]:
    """For each map, and for unseen labels, the share (V,) that cameras at `poses` (V, 4, 4) would see anew."""
    everywhere = np.concatenate([poses, np.reshape([view.frame.T_base_camera for view in taken], (-1, 4, 4))])
    count, shares = len(poses), {}
    for name in NAMES:
        values = maps.depth * maps.relevance if name == "depth" else getattr(maps, name)
        mass = float(values.sum())
        if mass < LEAST_MASS:
            shares[name] = np.zeros(count)
            continue
        seen, rays, depth = _sight(_sample(values, maps.grid.centers), everywhere, space)
        alike = rays[count:].transpose(1, 0, 2) @ rays[:count].transpose(1, 2, 0)  # (point, view taken, pose)
        closest = np.where(seen[count:].T[..., None], alike, -1).max(axis=1, initial=-1).T
        novelty = np.minimum(1, np.arccos(np.clip(closest, -1, 1)) / NEW_ANGLE)
        detail = np.minimum(1, SHARP / np.maximum(depth[:count], 1e-6)) if name in ("identity", "depth") else 1
        share = (seen[:count] * novelty * detail).mean(axis=1)
        shares[name] = np.where(share * mass < LEAST_MASS, 0.0, share)
    points, normals, weights = maps.unseen_sides
    seen, rays, _ = _sight(points, poses, space)
    shown = (seen * np.clip(-np.einsum("vpi,pi->vp", rays, normals) / FACING, 0, 1) ** 2) @ weights
    shares["label"] = np.where(shown < LEAST_MASS, 0.0, shown / max(weights.sum(), 1e-9))
    return shares


def _sight(points: Array, poses: Array, space: Space) -> tuple[Array, Array, Array]:
    """For each camera and point: whether it shows, the unit ray to it, and its depth."""
    camera, eyes = space.profile.camera, poses[:, :3, 3]
    half_view = np.array([camera.width, camera.height]) / 2 / camera.focal_px * 0.93  # short of the very edge
    offsets = points - eyes[:, None]
    x, y, depth = (offsets @ poses[:, :3, :3]).transpose(2, 0, 1)
    framed = (np.abs(x) < half_view[0] * depth) & (np.abs(y) < half_view[1] * depth) & (depth > 1.5 * camera.min_range)
    return space.in_sight(points, eyes, framed), unit(offsets), depth


def _sample(values: Array, centers: Array) -> Array:
    """Voxel centres drawn in proportion to the values, evenly and without chance."""
    cells = np.flatnonzero(values != 0)
    total = np.cumsum(values.reshape(-1)[cells], dtype=float)
    return centers.reshape(-1, 3)[cells[np.searchsorted(total, (np.arange(SAMPLES) + 0.5) / SAMPLES * total[-1])]]
