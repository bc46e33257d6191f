"""Fast signed distances to an object's solid parts. Task generators compute thousands for each scene."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit

from surehand.robot.poses import Array, invert, pose, transform
from surehand.sim_envs.scenes.shapes import Part

BOX, CYLINDER, ELLIPSOID = range(3)
_SHAPE_CODES = {"box": BOX, "mesh": BOX, "cylinder": CYLINDER, "ellipsoid": ELLIPSOID}


class Solid:
    """The solid shape of a placed object: either primitives that share one orientation, or a single mesh."""

    def __init__(self, parts: Sequence[Part], T_base_object: Array) -> None:
        if parts[0].orientation is None:
            centers = [part.center for part in parts]
        else:  # work in the frame in which the parts are upright
            T_object_upright = pose((0, 0, 0), parts[0].orientation)
            centers = [tuple(part.center @ T_object_upright[:3, :3]) for part in parts]
            T_base_object = T_base_object @ T_object_upright
        rows = [
            (*center, *part.half, _SHAPE_CODES[part.shape], math.cos(part.yaw), math.sin(part.yaw))
            for center, part in zip(centers, parts, strict=True)
        ]
        self._rows, self._T_object_base, self._mesh = np.array(rows, float), invert(T_base_object), parts[0].mesh
        self._center = parts[0].center

    def distance(self, points: Array) -> Array:
        """Signed distance from base-frame points (..., 3). It is a lower bound for a stretched ellipsoid or a mesh."""
        flat = np.array(points.reshape(-1, 3), float, order="C")
        least = np.full(len(flat), np.inf)
        _min_with_primitives(self._rows, self._T_object_base, flat, least)
        if self._mesh is not None:
            local = transform(self._T_object_base, flat) - self._center
            _max_with_planes(self._mesh.hull.equations, local, least)
        return least.reshape(points.shape[:-1])


@njit(cache=True, error_model="numpy")
def _min_with_primitives(rows: Array, T: Array, points: Array, least: Array) -> None:
    """Lower each entry of `least` to the point's distance from the nearest primitive in `rows`."""
    for n in range(len(points)):
        p, q, r = points[n, 0], points[n, 1], points[n, 2]
        for k in range(len(rows)):
            u = T[0, 0] * p + T[0, 1] * q + T[0, 2] * r + T[0, 3] - rows[k, 0]
            v = T[1, 0] * p + T[1, 1] * q + T[1, 2] * r + T[1, 3] - rows[k, 1]
            x, y = abs(rows[k, 7] * u + rows[k, 8] * v), abs(rows[k, 7] * v - rows[k, 8] * u)
            z = abs(T[2, 0] * p + T[2, 1] * q + T[2, 2] * r + T[2, 3] - rows[k, 2])
            a, b, c, shape = rows[k, 3], rows[k, 4], rows[k, 5], rows[k, 6]
            if shape == ELLIPSOID:
                distance = (math.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) - 1) * min(a, min(b, c))
            else:
                distance = _corner_distance(
                    math.sqrt(x * x + y * y) - a if shape == CYLINDER else _corner_distance(x - a, y - b), z - c
                )
            least[n] = min(least[n], distance)


@njit(cache=True)
def _max_with_planes(planes: Array, points: Array, least: Array) -> None:
    """Raise each entry of `least` to the point's largest signed distance from the hull's `planes`."""
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for k in range(len(planes)):
            least[n] = max(least[n], planes[k, 0] * x + planes[k, 1] * y + planes[k, 2] * z + planes[k, 3])


@njit(cache=True)
def _corner_distance(u: float, v: float) -> float:
    """Combine two signed distances at right angles into the distance to the region where both are negative."""
    return math.sqrt(u * u + v * v) if u > 0 and v > 0 else max(u, v)
