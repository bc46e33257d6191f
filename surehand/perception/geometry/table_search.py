"""Finds the table in a frame that has no camera pose. The objects on it tell the table from floors and walls."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside, hull
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array, from_rotation, lengths, transform, unit

SEARCH_COLUMNS = 120  # the image is subsampled to about this width
MAX_PLANES = 6  # only this many of the largest planes are considered
RANSAC_TRIALS = 40  # readings tried as the seed of each plane
MAX_RANGE = 3.5  # metres; beyond this range a depth camera shows nothing that could be grasped
MIN_NORMAL_COSINE = np.cos(np.radians(30))  # an inlier's own normal must be this close to the plane's normal
MIN_PLANE_IMAGE_SHARE = 0.03  # a plane that covers a smaller fraction of the image is ignored
MIN_TABLE_BREADTH = 0.15  # metres
LARGE_PLANE_LENGTH = 0.45  # metres; a longer plane is not the side of an object
LARGE_PLANE_IMAGE_SHARE = 0.3  # a plane that covers more of the image is not the side of an object either
CONTACT_HEIGHT = 0.05  # metres; an object touches a plane if it has readings this close to the plane
MAX_OBJECT_HEIGHT = 0.6  # metres above the table
MIN_FLOOR_DROP = 0.4  # metres; a plane this far below another large plane is the floor
# Weight of an object not seen touching the plane. It is above zero because top views hide all contact.
NO_CONTACT_WEIGHT = 0.2
MIN_OBJECT_IMAGE_SHARE = 0.0005  # a plane is bare if the objects on it cover a smaller fraction of the image
MIN_UPWARD_NORMAL = 0.3  # a bare plane is a wall unless its unit normal points this far up the image
MAX_OVERHANG = 0.1  # metres by which an object may reach beyond the table's edge
MAX_OUT_OF_VIEW_OVERHANG = 0.25  # the same limit where the image border, not the table's edge, ends the outline


@dataclass(frozen=True, eq=False)
class Table:
    """A table that `find_table` found, and the walls around it."""

    frame: Frame
    """The camera frame, with its pose in table coordinates. There z is up, x points away from the camera, and the
    origin is on the table's plane below the camera.
    """
    outline: Array
    """(M, 2) corners of the convex hull of the visible part of the table."""
    scatter: float
    """The RMS distance in metres between the table's readings and its plane."""
    walls: Array
    """(W, 4): each wall's normal, which points into the room, and its offset."""

    def holds(self, points: Array, margin: float = MAX_OVERHANG) -> Array:
        """Which points (N, 3) are over the table or within `margin` metres of its outline, and are not on a wall."""
        inside = depth_inside(self.outline, points[:, :2])
        doubtful = np.flatnonzero((inside <= -margin) & (inside > -MAX_OUT_OF_VIEW_OVERHANG))
        feet, depth = self.frame.project(points[doubtful] * (1, 1, 0))
        inside[doubtful[(depth <= 0) | ((feet < 0) | (feet > self.frame.depth.shape[::-1])).any(axis=1)]] = np.inf
        clear = (
            points @ self.walls[:, :3].T + self.walls[:, 3]
            > 2 * _inlier_distance(lengths(points - self.frame.eye))[:, None]
        )
        return (inside > -margin) & (points[:, 2] < MAX_OBJECT_HEIGHT) & clear.all(axis=1)


@dataclass(frozen=True, eq=False)
class _Plane:
    normal: Array
    """The unit normal in the camera frame, pointing towards the camera."""
    mask: Array
    points: Array

    @cached_property
    def T_plane_camera(self) -> Array:
        z = self.normal
        # When the camera looks straight at the plane, "ahead" is up the image.
        ahead = np.array([0.0, -1.0, 0.0] if abs(z[2]) > 0.95 else [0.0, 0.0, 1.0])
        x = unit(ahead - (ahead @ z) * z)
        return from_rotation(np.array([x, np.cross(z, x), z]), (0, 0, -z @ self.points.mean(axis=0)))

    @cached_property
    def shape(self) -> Cloud:
        return Cloud(transform(self.T_plane_camera, self.points))

    @property
    def large(self) -> bool:
        return self.shape.breadth > MIN_TABLE_BREADTH and (
            self.shape.diameter > LARGE_PLANE_LENGTH or self.mask.mean() > LARGE_PLANE_IMAGE_SHARE
        )

    def heights(self, points: Array) -> Array:
        return points @ self.normal + self.T_plane_camera[2, 3]


def find_table(rgb: Array, depth: Array, K: Array) -> Table:
    """Find the table in a pinhole RGB-D image, with `depth` in metres. Raises `InputError` if no table is in view."""
    frame = Frame(rgb, depth, K, np.eye(4))
    stride = max(1, depth.shape[1] // SEARCH_COLUMNS)
    thinned = cv2.medianBlur(frame.depth, 5)[::stride, ::stride]
    points = (
        pixel_rays(frame.K, *depth.shape)[::stride, ::stride] * np.where(thinned < MAX_RANGE, thinned, 0)[..., None]
    )
    planes = [plane for plane in _largest_planes(points.astype(float)) if plane.large]
    if not planes:
        raise InputError(
            f"No table is in view: the depth image has no flat surface within {MAX_RANGE:g} m that is "
            f"{LARGE_PLANE_LENGTH:g} m long or fills {LARGE_PLANE_IMAGE_SHARE:.0%} of it. "
            "Aim the camera at the table, and check the depth scale and the camera file."
        )
    tops = [low for low in planes if not any(_is_above(high, low, MIN_FLOOR_DROP) for high in planes)]
    loads = [_object_share(plane, planes, points) for plane in tops]
    if max(loads) < MIN_OBJECT_IMAGE_SHARE:
        loads = [plane.mask.mean() * (-plane.normal[1] > MIN_UPWARD_NORMAL) for plane in tops]
    if not max(loads):
        raise InputError(
            "No table is in view: nothing stands on the flat surface that the camera faces, so it may be a wall. "
            "Aim the camera at a table with objects on it."
        )
    # An object in a corner touches the wall too. Most cameras are upright, so prefer a normal that points up the image.
    table = tops[int(np.argmax([load * (1.5 - plane.normal[1]) for load, plane in zip(loads, tops, strict=True)]))]
    T, shape = table.T_plane_camera, table.shape
    walls = [
        np.append(T[:3, :3] @ wall.normal, wall.heights(-T[2, 3] * table.normal))
        for wall in planes
        if abs(wall.normal @ table.normal) < 0.5 and _is_at_edge_of(wall, table)
    ]
    outline = hull(cv2.approxPolyDP(shape.footprint.astype(np.float32), 0.005, True).reshape(-1, 2))
    return Table(Frame(rgb, depth, K, T), outline, float(shape.points[:, 2].std()), np.reshape(walls, (-1, 4)))


def _inlier_distance(depth: Array) -> Array:
    """How far, in metres, a reading at this depth may be from a plane and still lie on it."""
    return 0.004 + 0.005 * depth**2


def _largest_planes(points: Array) -> list[_Plane]:
    """Find the largest planes by RANSAC. `points` (H, W, 3) are in the camera frame, with zeros for no reading."""
    across, down = (cv2.blur(np.roll(points, -1, axis) - np.roll(points, 1, axis), (3, 3)) for axis in (1, 0))
    normals, rng = unit(np.cross(down, across)), np.random.default_rng(0)
    free = points[..., 2] > 0
    planes: list[_Plane] = []
    for _ in range(MAX_PLANES):
        some, facing = points[free], normals[free]
        if len(some) < max(MIN_PLANE_IMAGE_SHARE * free.size, RANSAC_TRIALS):
            break
        band, starts = _inlier_distance(some[:, 2]), rng.choice(len(some), RANSAC_TRIALS, replace=False)
        near = np.abs(facing[starts] @ some.T - (facing[starts] * some[starts]).sum(axis=1)[:, None]) < 2 * band
        on = max(near & (facing[starts] @ facing.T > MIN_NORMAL_COSINE), key=np.count_nonzero)
        for slack in (3, 2, 1, 1):
            if on.sum() < 10:
                return planes
            weights = 1 / band[on]
            middle = np.average(some[on], axis=0, weights=weights)
            normal = np.linalg.eigh(np.cov(some[on].T, aweights=weights))[1][:, 0]
            normal = normal * -np.sign(normal @ middle)
            on = (np.abs((some - middle) @ normal) < slack * band) & (facing @ normal > MIN_NORMAL_COSINE)
        mask = np.zeros(free.shape, np.uint8)
        mask[free] = on
        # A plane also cuts thin strips out of other objects at its height. Drop them, or they would stretch its
        # outline.
        part = cv2.connectedComponents(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))[1]
        sizes = np.bincount(part[part > 0], minlength=1)
        kept = sizes[part] > 0.1 * sizes.max()
        if kept.mean() >= MIN_PLANE_IMAGE_SHARE:
            planes.append(_Plane(normal, kept, points[kept]))
        free[free] = ~on
    return planes


def _is_above(high: _Plane, low: _Plane, gap: float) -> bool:
    """Whether two planes are parallel, and `high` is more than `gap` metres above `low`."""
    return bool(high.normal @ low.normal > 0.98 and np.median(low.heights(high.points)) > gap)


def _is_at_edge_of(wall: _Plane, table: _Plane) -> bool:
    """Whether `wall` is at the table's edge or beyond. The side of a large carton is not: it has table behind it."""
    return bool(np.mean(wall.heights(table.points) < -CONTACT_HEIGHT) < 0.01)


def _object_share(plane: _Plane, planes: list[_Plane], points: Array) -> float:
    """The fraction of the image that shows objects standing on `plane`."""
    local, depth = transform(plane.T_plane_camera, points), points[..., 2]
    step = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0.08 * depth
    loose = (depth > 0) & (local[..., 2] > 2 * _inlier_distance(depth)) & ~step
    for other in planes:
        if other is not plane and not _is_above(other, plane, 0):
            loose &= np.abs(other.heights(points)) > 2 * _inlier_distance(depth)
    count, thing = cv2.connectedComponents(loose.view(np.uint8), connectivity=4)
    over = loose & (depth_inside(plane.shape.footprint, local[..., :2]) > 0)
    touching = np.bincount(thing[over & (local[..., 2] < CONTACT_HEIGHT)], minlength=count) >= 2
    return float(
        np.mean((over & (local[..., 2] < MAX_OBJECT_HEIGHT)) * np.where(touching[thing], 1, NO_CONTACT_WEIGHT))
    )
