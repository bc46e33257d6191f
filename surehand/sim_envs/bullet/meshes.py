"""Converts parts to triangles, since PyBullet has no ellipsoid and draws its own round shapes coarsely."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from surehand.robot.poses import Array, transform, unit
from surehand.sim_envs.scenes.shapes import Part

SIDES, RINGS = 32, 12  # segments of longitude and latitude; a 50 mm ball is accurate to 0.4 mm
MIN_HULL_RADIUS = 1e-4  # metres; a hull whose faces are nearer than this to its centre counts as flat


def triangles(part: Part) -> Array:
    """Return the position and the normal (N, 3, 6) at each corner of each triangle, in the object's frame."""
    if part.mesh is not None:
        corners = np.asarray(part.mesh.vertices, float)[part.mesh.faces]
        local = _with_face_normals(
            np.concatenate([corners, corners[:, ::-1]])
        )  # the renderer skips the backs of triangles
    else:
        shape = _UNIT_SHAPES[part.shape]
        local = np.concatenate([shape[..., :3] * part.half, unit(shape[..., 3:] / part.half)], axis=-1)
    T = part.T_object_part
    return np.concatenate([transform(T, local[..., :3]), local[..., 3:] @ T[:3, :3].T], axis=-1)


def surface_obj(parts: Iterable[Part]) -> str:
    """Return the text of an OBJ file for drawing the parts."""
    corners = np.concatenate([triangles(part) for part in parts]).reshape(-1, 6)
    numbers = np.arange(1, len(corners) + 1).repeat(2)
    points = "v %.6f %.6f %.6f\nvn %.4f %.4f %.4f\n" * len(corners) % tuple(corners.ravel().tolist())
    return points + "f %d//%d %d//%d %d//%d\n" * (len(corners) // 3) % tuple(numbers.tolist())


def hull_obj(points: Array, inset: float) -> str:
    """Return OBJ text for the convex hull of `points` (N, 3), with every face moved inwards by `inset` metres.

    The faces of a thinner hull are moved as far as they can be.
    """
    hull = ConvexHull(np.unique(points.round(7), axis=0), qhull_options="QJ")  # joggled: the points may be coplanar
    corners = hull.points[hull.vertices]
    middle = corners.mean(axis=0)
    room = -(hull.equations @ np.append(middle, 1)).max()
    if room > MIN_HULL_RADIUS:
        planes = hull.equations + np.array([0, 0, 0, min(inset, 0.9 * room)])
        corners = np.unique(HalfspaceIntersection(planes, middle, qhull_options="QJ").intersections.round(4), axis=0)
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in corners.tolist()]
    faces = ConvexHull(corners, qhull_options="QJ").simplices + 1
    return "".join(lines + [f"f {a} {b} {c}\n" for a, b, c in faces.tolist()])


def _with_face_normals(corners: Array) -> Array:
    normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    return np.concatenate([corners, np.repeat(normals[:, None], 3, axis=1)], axis=-1)


def _revolved(outline: Array, sides: int = SIDES) -> Array:
    """Revolve an outline about z into triangles. Its rows are (radius, z, radial normal, z normal), bottom first."""
    angles = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    spread = np.stack([np.cos(angles), np.sin(angles), np.ones_like(angles)] * 2, axis=-1)
    grid = outline[:, None, [0, 0, 1, 2, 2, 3]] * spread
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    faces = np.concatenate([np.stack(corners, axis=2).reshape(-1, 3, 6) for corners in ((a, b, c), (a, c, d))])
    return faces[
        np.linalg.norm(_with_face_normals(faces[..., :3])[:, 0, 3:], axis=1) > 0.5
    ]  # drops zero-area triangles


_CYLINDER_OUTLINE = np.array(
    [(0, -1, 0, -1), (1, -1, 0, -1), (1, -1, 1, 0), (1, 1, 1, 0), (1, 1, 0, 1), (0, 1, 0, 1)], float
)
_LATITUDES = np.linspace(-np.pi / 2, np.pi / 2, RINGS + 1)
_UNIT_SHAPES = {
    "box": _with_face_normals(_revolved(_CYLINDER_OUTLINE, sides=4)[..., :3] * (np.sqrt(2), np.sqrt(2), 1)),
    "cylinder": _revolved(_CYLINDER_OUTLINE),
    "ellipsoid": _revolved(np.stack([np.cos(_LATITUDES), np.sin(_LATITUDES)] * 2, axis=-1).round(12)),
}
