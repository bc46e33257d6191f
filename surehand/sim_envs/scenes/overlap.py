"""Measures the penetration depth of two placed objects."""

import itertools
from dataclasses import replace

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.meshes.mesh import Mesh, spread_directions
from surehand.sim_envs.scenes.mesh_file import collision_pieces
from surehand.sim_envs.scenes.scene import Placed
from surehand.sim_envs.scenes.shapes import Part

_DIRECTIONS = spread_directions(200)
_SEARCH_RADII = 0.4 * 0.7 ** np.arange(16)  # radians around the best direction so far, shrinking to 2 mrad


def overlap(first: Placed, second: Placed, tolerance: float) -> float:
    """The distance in metres that would separate the most deeply overlapping parts; 0 if it is within `tolerance`.

    Unlike `Placed.gap`, which samples surfaces, this also detects coincident objects and a sheet that cuts through an
    object.
    """
    if np.linalg.norm(first.center[:2] - second.center[:2]) > first.radius + second.radius:
        return 0.0

    def deepest(own: list[Part], others: list[Part]) -> float:
        pairs = itertools.product(own, others)
        return max(_depth(a, first.T_base_object, b, second.T_base_object, tolerance) for a, b in pairs)

    # Test the hulls first, since that is cheap. If the hulls overlap, one object may still lie in the other's hollow.
    return deepest(first.solids, second.solids) and deepest(_pieces(first), _pieces(second))


def _pieces(placed: Placed) -> list[Part]:
    if placed.item.mesh is None:
        return placed.solids
    (whole,) = placed.solids
    pieces = collision_pieces(whole, placed.item.mesh)
    return [replace(whole, mesh=Mesh(corners - whole.center, np.empty((0, 3), int))) for corners in pieces]


def _depth(a: Part, T_base_a: Array, b: Part, T_base_b: Array, tolerance: float) -> float:
    """The penetration depth of two convex parts: the smallest overlap of their projections on any direction."""
    R_a, R_b, apart = T_base_a[:3, :3], T_base_b[:3, :3], T_base_a[:3, 3] - T_base_b[:3, 3]
    directions = np.vstack([_normals(a) @ R_a.T, -_normals(b) @ R_b.T, _DIRECTIONS])
    for radius in _SEARCH_RADII:
        depths = a.reach(directions @ R_a) + b.reach(-directions @ R_b) + directions @ apart
        if depths.min() <= tolerance:
            return 0.0
        best = directions[depths.argmin()]
        directions = np.vstack([best, best + radius * _DIRECTIONS])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return float(depths.min())


def _normals(part: Part) -> Array:
    return _DIRECTIONS[:6] @ part.T_object_part[:3, :3].T if part.mesh is None else part.mesh.hull.equations[:, :3]
