"""Parts as triangles, since PyBullet has no ellipsoid and draws its own round shapes coarsely."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from surehand.robot.poses import Array, transform, unit
from surehand.sim_envs.scenes.shapes import Part

SIDES, RINGS = 32, 12  # round a shape and from pole to pole: a 50 mm ball is true to 0.4 mm
THINNEST = 1e-4  # metres; a hull with less room inside counts as flat


def triangles(part: Part) -> Array:
    """(N, 3, 6) the position (metres) and the normal at each corner of each triangle, in the object's frame."""
    if part.mesh is not None:
        corners = np.asarray(part.mesh.vertices, float)[part.mesh.faces]
        local = _flat(np.concatenate([corners, corners[:, ::-1]]))  # the renderer skips the backs of triangles
    else:
        shape = _UNIT[part.shape]
        local = np.concatenate([shape[..., :3] * part.half, unit(shape[..., 3:] / part.half)], axis=-1)
    T = part.T_object_part
    return np.concatenate([transform(T, local[..., :3]), local[..., 3:] @ T[:3, :3].T], axis=-1)


def surface_obj(parts: Iterable[Part]) -> str:
    """The text of an OBJ file for drawing."""
    corners = np.concatenate([triangles(part) for part in parts]).reshape(-1, 6)
    numbers = np.arange(1, len(corners) + 1).repeat(2)
    points = "v %.6f %.6f %.6f\nvn %.4f %.4f %.4f\n" * len(corners) % tuple(corners.ravel().tolist())
    return points + "f %d//%d %d//%d %d//%d\n" * (len(corners) // 3) % tuple(numbers.tolist())


def hull_obj(points: Array, inset: float) -> str:
    """The text of an OBJ file of the convex hull of `points` (N, 3), with every face set in by `inset` metres.

    A hull too thin for that is set in as far as it can be.
    """
    hull = ConvexHull(np.unique(points.round(7), axis=0), qhull_options="QJ")  # joggled: the points may be coplanar
    corners = hull.points[hull.vertices]
    middle = corners.mean(axis=0)
    room = -(hull.equations @ np.append(middle, 1)).max()
    if room > THINNEST:
        planes = hull.equations + np.array([0, 0, 0, min(inset, 0.9 * room)])
        corners = np.unique(HalfspaceIntersection(planes, middle, qhull_options="QJ").intersections.round(4), axis=0)
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in corners.tolist()]
    faces = ConvexHull(corners, qhull_options="QJ").simplices + 1
    return "".join(lines + [f"f {a} {b} {c}\n" for a, b, c in faces.tolist()])


def _flat(corners: Array) -> Array:
    normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    return np.concatenate([corners, np.repeat(normals[:, None], 3, axis=1)], axis=-1)


def _revolved(outline: Array, sides: int = SIDES) -> Array:
    """Turn rows of (radius, z, the normal's radial part, its z), listed from the bottom up, about z."""
    angles = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    spread = np.stack([np.cos(angles), np.sin(angles), np.ones_like(angles)] * 2, axis=-1)
    grid = outline[:, None, [0, 0, 1, 2, 2, 3]] * spread
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    faces = np.concatenate([np.stack(corners, axis=2).reshape(-1, 3, 6) for corners in ((a, b, c), (a, c, d))])
    return faces[np.linalg.norm(_flat(faces[..., :3])[:, 0, 3:], axis=1) > 0.5]  # those that have an area


_DRUM = np.array([(0, -1, 0, -1), (1, -1, 0, -1), (1, -1, 1, 0), (1, 1, 1, 0), (1, 1, 0, 1), (0, 1, 0, 1)], float)
_LATITUDES = np.linspace(-np.pi / 2, np.pi / 2, RINGS + 1)
_UNIT = {
    "box": _flat(_revolved(_DRUM, sides=4)[..., :3] * (np.sqrt(2), np.sqrt(2), 1)),
    "cylinder": _revolved(_DRUM),
    "ellipsoid": _revolved(np.stack([np.cos(_LATITUDES), np.sin(_LATITUDES)] * 2, axis=-1).round(12)),
}
