"""Covers the robot's surface with small spheres, its "skin", for fast clearance checks against what the camera saw."""

import itertools

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from surehand.errors import InputError
from surehand.robot.poses import Array, from_rotation, pose, transform

# A sphere's radius as a share of the spacing. A square lattice would need 0.71, but thinned points lie closer.
RADIUS_PER_SPACING = 0.6


def body_skin(model: mujoco.MjModel, body: int, spacing: float) -> Array:
    """Return spheres (N, 4) that cover the convex hulls of a body's geoms, as x, y, z and radius in its frame."""
    surfaces = [
        _surface(geom_vertices(model, int(geom)), spacing / 3) for geom in np.flatnonzero(model.geom_bodyid == body)
    ]
    if not surfaces:
        return np.empty((0, 4))
    return spheres(thin(np.concatenate(surfaces), spacing), RADIUS_PER_SPACING * spacing)


def encloses(model: mujoco.MjModel, geom: int, point: Array) -> bool:
    """Return whether the geom's convex hull contains `point`, which is given in the frame of the geom's body."""
    return bool((ConvexHull(geom_vertices(model, geom)).equations @ np.append(point, 1) <= 0).all())


def spheres(centres: Array, radius: float) -> Array:
    return np.column_stack([centres, np.full(len(centres), radius)])


def moved(T: Array, skin: Array) -> Array:
    """Return the spheres (N, 4) with their centres transformed by `T`."""
    keeping_radii = from_rotation(T[:3, :3].T, (0, 0, 0))
    return skin @ keeping_radii + np.append(T[:3, 3], 0)


def thin(points: Array, spacing: float) -> Array:
    """Return the mean of the points in each occupied voxel. Columns after x, y and z are averaged too."""
    cells = np.floor(points[:, :3] / spacing).astype(np.int64) @ np.array([1 << 40, 1 << 20, 1])
    _, member, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(member, points[:, axis]) / counts for axis in range(points.shape[1])])


def geom_vertices(model: mujoco.MjModel, geom: int) -> Array:
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    elif model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE:
        raise InputError("The URDF has a plane as a collision shape. Use boxes, cylinders, spheres or meshes.")
    else:  # a primitive is replaced by its bounding box, which errs on the safe side
        vertices = np.array(list(itertools.product((-1, 1), repeat=3))) * model.geom_aabb[geom, 3:]
    return transform(pose(model.geom_pos[geom], np.roll(model.geom_quat[geom], -1)), vertices)


def _surface(vertices: Array, spacing: float) -> Array:
    """Return points on the convex hull of `vertices`, at most `spacing` apart."""
    triangles = vertices[ConvexHull(vertices).simplices]
    longest = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(axis=1)
    divisions = np.ceil(longest / spacing).astype(int)
    patches = []
    for n in np.unique(divisions):
        i, j = np.triu_indices(n + 1)
        weights = np.column_stack([i, j - i, n - j]) / n
        patches.append((weights @ triangles[divisions == n]).reshape(-1, 3))
    return np.concatenate(patches)
