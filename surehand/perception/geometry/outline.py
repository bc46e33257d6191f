"""The outline of points seen from above: their convex hull, and how far inside a hull other points lie."""

import math

import cv2
import numpy as np
from numba import njit

from surehand.robot.poses import Array

HULL_STRIPS = 64  # a cloud is cut into this many strips along x, to discard points that cannot be hull corners


def hull(points: Array) -> Array:
    """The corners (M, 2) of the convex hull of the points' x and y."""
    outer = np.empty((len(points), 2), np.float32)
    count = _hull_candidates(outer, np.ascontiguousarray(points, float), np.full((4, HULL_STRIPS + 2), -np.inf))
    return cv2.convexHull(outer[:count]).reshape(-1, 2).astype(float)


def depth_inside(polygon: Array, xy: Array) -> Array:
    """How far inside a counter-clockwise convex polygon each point (..., 2) is; negative outside."""
    if len(polygon) < 3:
        return -np.linalg.norm(xy - polygon.mean(axis=0), axis=-1)
    depths = np.empty(xy.shape[:-1])
    _fill_depths_inside(
        depths.reshape(-1), np.ascontiguousarray(polygon, float), np.ascontiguousarray(xy.reshape(-1, 2).T, float)
    )
    return depths


@njit(cache=True)
def furthest(a: Array, b: Array) -> float:
    """The largest distance between a point of `a` (M, 2) and a point of `b` (N, 2)."""
    square = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            x, y = a[i, 0] - b[j, 0], a[i, 1] - b[j, 1]
            square = max(square, x * x + y * y)
    return math.sqrt(square)


@njit(cache=True)
def _hull_candidates(outer: Array, points: Array, peaks: Array) -> int:
    """Copy the points that could be hull corners to `outer`, and return their count.

    A point is discarded if both its left and its right side have a point with larger y and a point with smaller y.
    `peaks` is scratch space: rows 0 and 1 hold the largest y and -y up to each strip, and rows 2 and 3 hold the same
    from each strip onwards.
    """
    low, high = np.inf, -np.inf
    for p in range(len(points)):
        low, high = min(low, points[p, 0]), max(high, points[p, 0])
    scale = (HULL_STRIPS - 1) / max(high - low, 1e-9)
    for p in range(len(points)):
        s, y = min(max(int((points[p, 0] - low) * scale), 0), HULL_STRIPS - 1) + 1, points[p, 1]
        peaks[0, s] = peaks[2, s] = max(peaks[0, s], y)
        peaks[1, s] = peaks[3, s] = max(peaks[1, s], -y)
    for s in range(1, HULL_STRIPS + 1):
        for k in range(2):
            peaks[k, s] = max(peaks[k, s], peaks[k, s - 1])
            peaks[k + 2, -1 - s] = max(peaks[k + 2, -1 - s], peaks[k + 2, -s])
    count = 0
    for p in range(len(points)):
        s, y = min(max(int((points[p, 0] - low) * scale), 0), HULL_STRIPS - 1) + 1, points[p, 1]
        if y >= min(peaks[0, s - 1], peaks[2, s + 1]) or -y >= min(peaks[1, s - 1], peaks[3, s + 1]):
            outer[count, 0], outer[count, 1] = points[p, 0], y
            count += 1
    return count


@njit(cache=True)
def _fill_depths_inside(depths: Array, polygon: Array, rows: Array) -> None:
    """Write `depth_inside` to `depths`, for points given as `rows` (2, N)."""
    left, right, near, far = np.inf, -np.inf, np.inf, -np.inf
    for c in range(len(polygon)):
        left, right = min(left, polygon[c, 0]), max(right, polygon[c, 0])
        near, far = min(near, polygon[c, 1]), max(far, polygon[c, 1])
    for p in range(len(depths)):  # the bounding box limits how far a sharp corner's edges reach
        depths[p] = min(rows[0, p] - left, right - rows[0, p], rows[1, p] - near, far - rows[1, p])
    for c in range(len(polygon)):
        x, y = polygon[c - 1, 0], polygon[c - 1, 1]
        inward_x, inward_y = y - polygon[c, 1], polygon[c, 0] - x
        length = max(math.hypot(inward_x, inward_y), 1e-12)
        inward_x, inward_y = inward_x / length, inward_y / length
        for p in range(len(depths)):
            depths[p] = min(depths[p], (rows[0, p] - x) * inward_x + (rows[1, p] - y) * inward_y)
