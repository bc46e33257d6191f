"""Finds the table in a frame that comes with no robot pose, among floors and walls, by what stands on it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside, hull
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array, from_rotation, lengths, transform, unit

COLUMNS = 120  # about so many of the image's are searched
PLANES, TRIALS = 6, 40  # the largest planes that are considered, and the readings tried as a start for each
FURTHEST = 3.5  # metres; beyond it a depth camera shows nothing that could be grasped
FACING = np.cos(np.radians(30))  # a reading is on a plane only if its own normal is this near the plane's
LEAST_SHARE = 0.03  # of the image, that a plane covers
NARROWEST = 0.15  # metres across a table
LARGE, FILLING = 0.45, 0.3  # a plane of so many metres, or of this share of the image, is no side of an object
CONTACT, TALLEST = 0.05, 0.6  # metres above a table: to which a thing on it reaches down, and beyond which none goes
DROP = 0.4  # metres beneath another large plane at which a plane is the floor
NO_CONTACT_WEIGHT = 0.2  # what a thing counts that is not seen to touch the plane, as from above none is
BARE = 0.0005  # share of the image below which what stands on a plane is noise
UPRIGHT = 0.3  # how far up the image a bare plane's normal must point, to be told from a wall
OVERHANG, UNSHOWN = 0.1, 0.25  # metres beyond the table's outline that things may reach: its edge, and the image's


@dataclass(frozen=True, eq=False)
class Table:
    frame: Frame
    """In the table's frame: z up, x away from the camera, and the origin on the table's plane beneath the camera."""
    outline: Array
    """(M, 2) corners of the convex hull of what shows of it."""
    scatter: float
    """Metres (RMS) by which its readings miss the plane."""
    walls: Array
    """(W, 4): each wall's normal, into the room, and its offset."""

    def holds(self, points: Array, margin: float = OVERHANG) -> Array:
        """Which points (N, 3) are over the table, or within `margin` metres of that, and are no wall."""
        inside = depth_inside(self.outline, points[:, :2])
        doubtful = np.flatnonzero((inside <= -margin) & (inside > -UNSHOWN))
        feet, depth = self.frame.project(points[doubtful] * (1, 1, 0))
        inside[doubtful[(depth <= 0) | ((feet < 0) | (feet > self.frame.depth.shape[::-1])).any(axis=1)]] = np.inf
        clear = points @ self.walls[:, :3].T + self.walls[:, 3] > 2 * _band(lengths(points - self.frame.eye))[:, None]
        return (inside > -margin) & (points[:, 2] < TALLEST) & clear.all(axis=1)


@dataclass(frozen=True, eq=False)
class _Plane:
    normal: Array
    """In the camera frame, towards the camera."""
    mask: Array
    points: Array

    @cached_property
    def T_plane_camera(self) -> Array:
        z = self.normal
        ahead = np.array([0.0, -1.0, 0.0] if abs(z[2]) > 0.95 else [0.0, 0.0, 1.0])  # seen from above: up the image
        x = unit(ahead - (ahead @ z) * z)
        return from_rotation(np.array([x, np.cross(z, x), z]), (0, 0, -z @ self.points.mean(axis=0)))

    @cached_property
    def shape(self) -> Cloud:
        return Cloud(transform(self.T_plane_camera, self.points))

    @property
    def large(self) -> bool:
        return self.shape.breadth > NARROWEST and (self.shape.diameter > LARGE or self.mask.mean() > FILLING)

    def heights(self, points: Array) -> Array:
        return points @ self.normal + self.T_plane_camera[2, 3]


def find_table(rgb: Array, depth: Array, K: Array) -> Table:
    """The table in pinhole images, with `depth` in metres. Raises `InputError` if none shows."""
    frame = Frame(rgb, depth, K, np.eye(4))
    stride = max(1, depth.shape[1] // COLUMNS)
    thinned = cv2.medianBlur(frame.depth, 5)[::stride, ::stride]
    points = pixel_rays(frame.K, *depth.shape)[::stride, ::stride] * np.where(thinned < FURTHEST, thinned, 0)[..., None]
    planes = [plane for plane in _planes(points.astype(float)) if plane.large]
    if not planes:
        raise InputError(
            f"No table is in view: the depth image has no flat surface within {FURTHEST:g} m that is {LARGE:g} m long "
            f"or fills {FILLING:.0%} of it. Aim the camera at the table, and check the depth scale and the camera file."
        )
    tops = [low for low in planes if not any(_is_above(high, low, DROP) for high in planes)]
    loads = [_load(plane, planes, points) for plane in tops]
    if max(loads) < BARE:
        loads = [plane.mask.mean() * (-plane.normal[1] > UPRIGHT) for plane in tops]
    if not max(loads):
        raise InputError(
            "No table is in view: nothing stands on the flat surface that the camera faces, so it may be a wall. "
            "Aim the camera at a table with objects on it."
        )
    # A thing in a corner touches the wall too. Cameras are mostly upright, so a table's normal points up the image.
    table = tops[int(np.argmax([load * (1.5 - plane.normal[1]) for load, plane in zip(loads, tops, strict=True)]))]
    T, shape = table.T_plane_camera, table.shape
    walls = [
        np.append(T[:3, :3] @ wall.normal, wall.heights(-T[2, 3] * table.normal))
        for wall in planes
        if abs(wall.normal @ table.normal) < 0.5 and _bounds_it(wall, table)
    ]
    outline = hull(cv2.approxPolyDP(shape.footprint.astype(np.float32), 0.005, True).reshape(-1, 2))
    return Table(Frame(rgb, depth, K, T), outline, float(shape.points[:, 2].std()), np.reshape(walls, (-1, 4)))


def _band(depth: Array) -> Array:
    """Metres by which a reading may miss a plane that it is on."""
    return 0.004 + 0.005 * depth**2


def _planes(points: Array) -> list[_Plane]:
    """The largest planes among points (H, W, 3) in the camera frame, with zeros for no reading."""
    across, down = (cv2.blur(np.roll(points, -1, axis) - np.roll(points, 1, axis), (3, 3)) for axis in (1, 0))
    normals, rng = unit(np.cross(down, across)), np.random.default_rng(0)
    free = points[..., 2] > 0
    planes: list[_Plane] = []
    for _ in range(PLANES):
        some, facing = points[free], normals[free]
        if len(some) < max(LEAST_SHARE * free.size, TRIALS):
            break
        band, starts = _band(some[:, 2]), rng.choice(len(some), TRIALS, replace=False)
        near = np.abs(facing[starts] @ some.T - (facing[starts] * some[starts]).sum(axis=1)[:, None]) < 2 * band
        on = max(near & (facing[starts] @ facing.T > FACING), key=np.count_nonzero)
        for slack in (3, 2, 1, 1):
            if on.sum() < 10:
                return planes
            weights = 1 / band[on]
            middle = np.average(some[on], axis=0, weights=weights)
            normal = np.linalg.eigh(np.cov(some[on].T, aweights=weights))[1][:, 0]
            normal = normal * -np.sign(normal @ middle)
            on = (np.abs((some - middle) @ normal) < slack * band) & (facing @ normal > FACING)
        mask = np.zeros(free.shape, np.uint8)
        mask[free] = on
        # A plane also cuts strips out of whatever else is at its height, and they would stretch its outline.
        part = cv2.connectedComponents(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))[1]
        sizes = np.bincount(part[part > 0], minlength=1)
        kept = sizes[part] > 0.1 * sizes.max()
        if kept.mean() >= LEAST_SHARE:
            planes.append(_Plane(normal, kept, points[kept]))
        free[free] = ~on
    return planes


def _is_above(high: _Plane, low: _Plane, gap: float) -> bool:
    return bool(high.normal @ low.normal > 0.98 and np.median(low.heights(high.points)) > gap)


def _bounds_it(wall: _Plane, table: _Plane) -> bool:
    """Whether a plane is at the table's edge or beyond. The side of a large carton has table behind it."""
    return bool(np.mean(wall.heights(table.points) < -CONTACT) < 0.01)


def _load(plane: _Plane, planes: list[_Plane], points: Array) -> float:
    """The share of the image that shows things which stand on a plane."""
    local, depth = transform(plane.T_plane_camera, points), points[..., 2]
    step = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0.08 * depth
    loose = (depth > 0) & (local[..., 2] > 2 * _band(depth)) & ~step
    for other in planes:
        if other is not plane and not _is_above(other, plane, 0):
            loose &= np.abs(other.heights(points)) > 2 * _band(depth)
    count, thing = cv2.connectedComponents(loose.view(np.uint8), connectivity=4)
    over = loose & (depth_inside(plane.shape.footprint, local[..., :2]) > 0)
    touching = np.bincount(thing[over & (local[..., 2] < CONTACT)], minlength=count) >= 2
    return float(np.mean((over & (local[..., 2] < TALLEST)) * np.where(touching[thing], 1, NO_CONTACT_WEIGHT)))
