"""Lists the poses that the wrist camera can reach, and predicts how much of each uncertainty map a view shows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surehand.perception.analysis.maps import NAMES, Maps
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.visibility import Sight, nearest_depth
from surehand.perception.belief.voxels import FREE
from surehand.perception.geometry.depth import nearest_pixels
from surehand.perception.geometry.silhouette import Silhouette
from surehand.perception.view import SAME_VIEW_COSINE, View
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, look_at
from surehand.robot.values import CACHED_ARMS

# Each ring of viewpoints is (elevation in degrees, distance from the aim point in metres, number of azimuths).
RINGS = ((28, 0.36, 8), (48, 0.38, 10), (68, 0.42, 6))
AIM_OFFSETS = (0.0, -0.22, 0.22)  # the aim points' offsets in y from the workspace's centre, as shares of its width
AIM_HEIGHT = 0.03  # metres above the table
SCENE_RADIUS = 0.2  # metres around the aim point that should lie beyond the camera's near limit
MAP_SAMPLES = 64  # points sampled from each map
NEW_VIEW_ANGLE = np.radians(40)  # a point counts as fully new when seen at this angle from all earlier views of it
FULL_DETAIL_DISTANCE = 0.35  # metres; from further away, a surface shows in less detail
MIN_FACING_COSINE = 0.5  # a side is seen well if the cosine between its normal and the ray to the camera reaches this
MIN_REVEALED_SUM = 0.3  # a look that shows less than this sum of a map's values counts as showing nothing


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A reachable camera pose that looks from the point `eye` at the point `target`, with the arm's joints for it."""

    eye: Array
    target: Array
    joints: Array
    T_base_camera: Array
    camera: str | None = None
    """The name of a fixed camera, or None for the wrist camera."""
    aside: str | None = None
    """For a fixed camera, the pose to which the arm first moves out of the way, if it moves."""
    robot: Silhouette | None = None
    """For a fixed camera, the robot as it will stand in the picture."""


Robots = Sequence[Silhouette | None]
"""For each of several camera poses, the robot that stands in the picture. Empty if all are the wrist camera's."""


def reach_view(arm: Arm, eye: Array, target: Array) -> Viewpoint | None:
    """Return the wrist camera's view from `eye` to `target`, or None if the arm cannot take it there."""
    return None if arm.profile.camera is None else _reach_view(arm, tuple(eye), tuple(target))


@lru_cache(maxsize=1024)
def _reach_view(arm: Arm, eye: tuple[float, ...], target: tuple[float, ...]) -> Viewpoint | None:
    joints = arm.aim(look_at(eye, target), arm.profile.home)
    if joints is None or arm.touches_itself(joints):
        return None
    return Viewpoint(np.array(eye), np.array(target), joints, arm.camera_pose(joints))


@lru_cache(maxsize=CACHED_ARMS)
def viewpoints(arm: Arm) -> list[Viewpoint]:
    """Return the arm's standard viewpoints: the reachable poses on rings around the workspace's centre and ends."""
    if arm.profile.camera is None:
        return []
    box, found, nearest = arm.profile.workspace, [], nearest_depth(arm.profile.camera)
    # A camera with a long near limit needs wider rings. Rings with half the margin are added too, since the arm may not
    # reach the widest.
    extras = (SCENE_RADIUS, SCENE_RADIUS / 2)
    rings = dict.fromkeys((rise, max(far, nearest + extra), count) for extra in extras for rise, far, count in RINGS)
    for side, (elevation, distance, count) in itertools.product(AIM_OFFSETS, rings):
        target = np.array([box.center[0], box.center[1] + side * box.size[1], AIM_HEIGHT])
        rise = np.radians(elevation)
        for azimuth in np.arange(count) * 2 * np.pi / count:
            direction = np.array([np.cos(azimuth) * np.cos(rise), np.sin(azimuth) * np.cos(rise), np.sin(rise)])
            found.append(reach_view(arm, (target + distance * direction).round(3), target.round(3)))
    return [view for view in found if view is not None]


def depths_from(space: Space, points: Array, poses: Array, robots: Robots = ()) -> Array:
    """Return each point's depth (V, P) from cameras at `poses` (V, 4, 4), or 0 if it is occluded or out of view.

    A pose that is a fixed camera's has that camera's field of view and near limit.
    """
    depths = space.sight.depths(points, poses)
    cameras = [space.profile.fixed_camera_at(T) for T in poses] if space.profile.cameras else []
    for camera in set(filter(None, cameras)):
        own = np.array([other is camera for other in cameras])
        depths[own] = Sight(space.owner, space.grid, camera).depths(points, poses[own])
    for row, T, robot in zip(depths, poses, robots, strict=False):
        if robot is not None:
            row[robot.hides(points, T[:3, 3])] = 0
    return depths


def reveals(
    maps: Maps,
    space: Space,
    taken: Sequence[View],
    poses: Array,
    names: Sequence[str] = (*NAMES, "label"),
    robots: Robots = (),
) -> dict[str, Array]:
    """Return, for each map in `names`, the share (V,) that cameras at `poses` (V, 4, 4) would newly show.

    `taken` holds the earlier views. The name `label` stands for the unseen sides on which a label could be.
    """
    return {
        name: _share_of_label_sides(maps, space, taken, poses, robots)
        if name == "label"
        else _share_of_map(name, maps, space, taken, poses, robots)
        for name in names
    }


def poses_of(views: Sequence[View]) -> Array:
    return np.reshape([view.frame.T_base_camera for view in views], (-1, 4, 4))


def _had_in_view(space: Space, points: Array, taken: Sequence[View]) -> Array:
    """Return (T, P) whether each earlier view had its chance to see each point.

    A fixed camera cannot look from another side, so its view is not counted where something that has left stood in
    the way, be it the arm or an object.
    """
    had = depths_from(space, points, poses_of(taken), [view.robot for view in taken]) > 0
    for row, view in zip(had, taken, strict=True):
        if view.robot is not None:
            pixels, depths, _ = nearest_pixels(points, view.working)
            surface = view.working_surface
            in_front = (view.working_foreground & surface.reliable).take(pixels) & (surface.depth.take(pixels) < depths)
            row[in_front & (space.state.take(space.grid.cells(surface.points.reshape(-1, 3)[pixels])) == FREE)] = False
    return had


def _share_of_map(name: str, maps: Maps, space: Space, taken: Sequence[View], poses: Array, robots: Robots) -> Array:
    """Return the share (V,) of one map that each pose would show from a direction unlike those of `taken`."""
    values = maps.depth * maps.relevance if name == "depth" else getattr(maps, name)
    cells = np.flatnonzero(values != 0)
    total = np.cumsum(values.take(cells), dtype=float)
    if not len(cells) or total[-1] < MIN_REVEALED_SUM:
        return np.zeros(len(poses))
    # Systematic sampling picks voxels in proportion to their values, with no randomness.
    draws = np.bincount(
        np.searchsorted(total, (np.arange(MAP_SAMPLES) + 0.5) / MAP_SAMPLES * total[-1]), minlength=len(cells)
    )
    points = maps.grid.centers.reshape(-1, 3)[cells[draws > 0]]
    depth = depths_from(space, points, poses, robots)
    alike = np.einsum("itp,ivp->tvp", _rays(points, poses_of(taken)), _rays(points, poses))  # (earlier, pose, point)
    closest = np.where(_had_in_view(space, points, taken)[:, None], alike, -1).max(axis=0, initial=-1)
    worth = (depth > 0) * np.minimum(1, np.arccos(np.minimum(closest, 1)) / NEW_VIEW_ANGLE)
    worth[_is_fixed(poses, robots)[:, None] & (closest > SAME_VIEW_COSINE)] = 0
    if name in ("identity", "depth"):
        worth *= FULL_DETAIL_DISTANCE / np.maximum(depth, FULL_DETAIL_DISTANCE)
    share = worth @ draws[draws > 0] / MAP_SAMPLES
    return np.where(share * total[-1] < MIN_REVEALED_SUM, 0.0, share)


def _share_of_label_sides(maps: Maps, space: Space, taken: Sequence[View], poses: Array, robots: Robots) -> Array:
    """Return the share (V,) of the sides that could bear a label which each pose would face and see."""
    points, normals, weights = maps.unseen_sides
    if not len(points):
        return np.zeros(len(poses))
    facing = np.clip(-np.einsum("ivp,pi->vp", _rays(points, poses), normals) / MIN_FACING_COSINE, 0, 1)
    visible = depths_from(space, points, poses, robots) > 0
    for index in np.flatnonzero(_is_fixed(poses, robots)):
        visible[index] &= ~_had_in_view(space, points, [v for v in taken if v.repeats(poses[index])]).any(axis=0)
    shown = (visible * facing**2) @ weights
    return np.where(shown < MIN_REVEALED_SUM, 0.0, shown / max(weights.sum(), 1e-9))


def _is_fixed(poses: Array, robots: Robots) -> Array:
    """Return (V,) which poses are fixed cameras'. They may take the same view again, but only what is new counts."""
    return np.array([robot is not None for robot in robots or [None] * len(poses)], bool)


def _rays(points: Array, poses: Array) -> Array:
    """Return the unit rays (3, V, P) from each of V cameras to each of P points."""
    offsets = np.subtract(points.T[:, None], poses[:, :3, 3].T[..., None], order="C")
    return offsets / np.maximum(np.sqrt(np.einsum("ivp,ivp->vp", offsets, offsets)), 1e-12)
