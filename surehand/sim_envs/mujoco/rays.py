"""Finds what each pixel's ray hits in a MuJoCo model. The results are those of `mj_multiRay`, several times faster.

Each primitive, and each triangle of a mesh, is tested only in the window of pixels that it covers. Two kinds of ray are
left to MuJoCo: rays that start inside a primitive, and rays that hit the bounding box of a capsule.
"""

import itertools
import math
from typing import NamedTuple

import mujoco
import numpy as np
from numba import njit

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array
from surehand.sim_envs.world import FAR_DEPTH

NEAR_CLIP = 1e-6  # metres; shapes are clipped at this depth before they are projected
AXIS_EPSILON = 1e-200  # keeps a ray along a cylinder's axis from dividing by zero
PLANE_HALF_SIZE = (1e6, 1e6, 1.0)  # metres; a plane is the top of a slab that reaches the horizon

_GEOM = mujoco.mjtGeom
# Each shape is scaled to fill the cube from -1 to 1. It is then round in its first n axes, and flat in the others.
_ROUND_AXES = {
    int(_GEOM.mjGEOM_PLANE): 0,
    int(_GEOM.mjGEOM_BOX): 0,
    int(_GEOM.mjGEOM_CYLINDER): 2,
    int(_GEOM.mjGEOM_SPHERE): 3,
    int(_GEOM.mjGEOM_ELLIPSOID): 3,
}
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_LEFT_TO_MUJOCO = -2  # replaces the geom's number in a pixel that is left to MuJoCo


class Hits(NamedTuple):
    """What the rays hit, with one row for each pixel in row-major order."""

    geom: Array
    """(N,) the geom's number; -1 where the ray hits nothing."""
    depth: Array
    """(N,) metres along the optical axis; `FAR_DEPTH` where the ray hits nothing."""
    normal: Array
    """(N, 3) float32 unit vectors in the optical frame; zero where the ray hits nothing."""


def ray_slopes(K: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return `x` and `y` such that a pixel's ray is (x[column], y[row], 1) in the optical frame."""
    return pixel_rays(K, 1, shape[1])[0, :, 0].astype(float), pixel_rays(K, shape[0], 1)[:, 0, 1].astype(float)


def cast(model: mujoco.MjModel, data: mujoco.MjData, group: int, T_base_camera: Array, x: Array, y: Array) -> Hits:
    """Find the nearest geom of `group` along each pixel's ray. `x` and `y` are the `ray_slopes`."""
    geoms, shape = np.flatnonzero(model.geom_group == group), (len(y), len(x))
    kinds, (offset, half) = model.geom_type[geoms], np.hsplit(model.geom_aabb[geoms], 2)
    planes = kinds == int(_GEOM.mjGEOM_PLANE)
    offset[planes], half[planes] = (0, 0, -PLANE_HALF_SIZE[2]), PLANE_HALF_SIZE
    R_camera_geom = T_base_camera[:3, :3].T @ data.geom_xmat[geoms].reshape(-1, 3, 3)
    origins = (data.geom_xpos[geoms] - T_base_camera[:3, 3]) @ T_base_camera[:3, :3]
    centers = origins + np.matvec(R_camera_geom, offset)
    windows = _windows((_CORNERS * half[:, None]) @ R_camera_geom.mT + centers[:, None], x, y)
    to_cube = np.ascontiguousarray(R_camera_geom.mT / half[..., None])
    eyes = -np.matvec(to_cube, centers)

    images = np.full(shape, -1, np.int32), np.full(shape, np.inf), np.zeros((*shape, 3), np.float32)
    areas = (windows[:, 2:] - windows[:, :2]).clip(0).prod(axis=1)
    for n in sorted(np.flatnonzero(areas), key=areas.__getitem__):  # largest last, so their hidden rows are skipped
        number, kind = int(geoms[n]), int(kinds[n])
        if kind == int(_GEOM.mjGEOM_MESH):
            triangles = _triangles(model, number, R_camera_geom[n], origins[n])
            _draw_triangles(x, y, triangles, _windows(triangles, x, y), number, *images)
        else:
            label = number if kind in _ROUND_AXES else _LEFT_TO_MUJOCO
            _draw_primitive(x, y, eyes[n], to_cube[n], _ROUND_AXES.get(kind, 0), windows[n], label, *images)

    hits = Hits(images[0].ravel(), images[1].ravel(), images[2].reshape(-1, 3))
    if hits.geom.min() < 0:
        hits.depth[hits.geom < 0] = FAR_DEPTH
        if len(unsolved := np.flatnonzero(hits.geom == _LEFT_TO_MUJOCO)):
            found = cast_in_mujoco(model, data, group, T_base_camera, x[unsolved % len(x)], y[unsolved // len(x)])
            hits.geom[unsolved], hits.depth[unsolved], hits.normal[unsolved] = found
    return hits


def cast_in_mujoco(
    model: mujoco.MjModel, data: mujoco.MjData, group: int, T_base_camera: Array, x: Array, y: Array
) -> Hits:
    """Cast the rays (x[n], y[n], 1) of the optical frame with MuJoCo's own `mj_multiRay`."""
    count, groups = len(x), np.equal(np.arange(mujoco.mjNGROUP), group).astype(np.uint8)
    eye, R_base_camera = T_base_camera[:3, 3].copy(), T_base_camera[:3, :3]
    rays = np.column_stack([x, y, np.ones(count)]) @ R_base_camera.T
    geom, depth, normal = np.empty(count, np.int32), np.empty(count), np.empty(count * 3)
    mujoco.mj_multiRay(model, data, eye, rays.ravel(), groups, True, -1, geom, depth, normal, count, FAR_DEPTH)
    return Hits(geom, np.where(geom < 0, FAR_DEPTH, depth), (normal.reshape(-1, 3) @ R_base_camera).astype(np.float32))


def _triangles(model: mujoco.MjModel, geom: int, R_camera_geom: Array, origin: Array) -> Array:
    """Return the corners (T, 3, 3) of a mesh's triangles in the optical frame."""
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return (vertices @ R_camera_geom.T + origin).take(faces, axis=0)


def _windows(corners: Array, x: Array, y: Array) -> Array:
    """Return the pixel window (G, 4) of each shape's corners (G, C, 3): left, top, and exclusive right and bottom."""
    bounds = np.tile([np.inf, np.inf, -np.inf, -np.inf], (len(corners), 1))
    _widen(corners, bounds)
    windows = np.empty(bounds.shape, np.int64)
    windows[:, 0::2], windows[:, 1::2] = x.searchsorted(bounds[:, 0::2]), y.searchsorted(bounds[:, 1::2])
    return windows


@njit(cache=True, error_model="numpy")
def _widen(corners: Array, bounds: Array) -> None:
    """Widen each shape's range of ray slopes `bounds` (G, 4) to cover the part of the shape in front of the camera."""
    for g in range(len(corners)):
        for a in range(corners.shape[1]):
            z = corners[g, a, 2]
            for b in range(corners.shape[1] if z > NEAR_CLIP else 0):
                if a == b or corners[g, b, 2] <= NEAR_CLIP:  # the corner itself, or where an edge from it is clipped
                    share = 0.0 if a == b else (z - NEAR_CLIP) / (z - corners[g, b, 2])
                    for axis in range(2):
                        side = corners[g, a, axis] + share * (corners[g, b, axis] - corners[g, a, axis])
                        slope = side / (z if a == b else NEAR_CLIP)
                        bounds[g, axis] = min(bounds[g, axis], slope - NEAR_CLIP)
                        bounds[g, 2 + axis] = max(bounds[g, 2 + axis], slope + NEAR_CLIP)


@njit(cache=True, error_model="numpy")
def _draw_triangles(
    x: Array, y: Array, triangles: Array, windows: Array, label: int, geom: Array, depth: Array, normal: Array
) -> None:
    """Draw a mesh into the images. A ray hits a triangle if the ray is a non-negative combination of its corners."""
    sides = np.empty((4, 3))  # rows 0 to 2, dotted with a ray, give its weights; row 3, their sum, is the normal
    for n in range(len(triangles)):
        if windows[n, 0] >= windows[n, 2] or windows[n, 1] >= windows[n, 3]:
            continue
        T, volume, area = triangles[n], 0.0, 0.0
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            for a in range(3):
                sides[a, i] = T[(a + 1) % 3, j] * T[(a + 2) % 3, k] - T[(a + 1) % 3, k] * T[(a + 2) % 3, j]
            sides[3, i] = sides[0, i] + sides[1, i] + sides[2, i]
            volume, area = volume + sides[0, i] * T[0, i], area + sides[3, i] ** 2
        per_volume, per_area = 1 / volume if volume else 0.0, 1 / math.sqrt(area)
        for row in range(windows[n, 1], windows[n, 3]):
            for column in range(windows[n, 0], windows[n, 2]):
                nearness = 0.0
                for a in range(3):
                    weight = (sides[a, 0] * x[column] + sides[a, 1] * y[row] + sides[a, 2]) * per_volume
                    nearness += weight if weight >= 0 else -math.inf
                if nearness * depth[row, column] > 1:
                    geom[row, column], depth[row, column] = label, 1 / nearness
                    for axis in range(3):
                        normal[row, column, axis] = sides[3, axis] * per_area


@njit(cache=True, error_model="numpy")
def _draw_primitive(
    x: Array,
    y: Array,
    eye: Array,
    to_cube: Array,
    round_axes: int,
    window: Array,
    label: int,
    geom: Array,
    depth: Array,
    normal: Array,
) -> None:
    """Draw one shape into the images `geom`, `depth` and `normal`, wherever the shape is the nearest so far.

    `to_cube` (3, 3) maps rays into the frame in which the shape fills the cube, and `eye` is given in that frame. The
    shape is the intersection of a slab for each flat axis and a quadric for the round axes. A ray is inside the shape
    between its last entry and its first exit. The inner loops have no branches, so that the compiler vectorises them.
    """
    left, right = window[0], window[2]
    xs, M = x[left:right], to_cube
    enter, leave, face = np.empty(len(xs)), np.empty(len(xs)), np.empty(len(xs))
    for row in range(window[1], window[3]):
        nearest, open_ = depth[row, left:right], 0
        u0, v0, w0 = M[0, 1] * y[row] + M[0, 2], M[1, 1] * y[row] + M[1, 2], M[2, 1] * y[row] + M[2, 2]
        for n in range(len(xs)):
            enter[n], leave[n], face[n] = 0.0, nearest[n], -1.0
        for axis in range(2, round_axes - 1, -1):  # z first, since z alone rules out a hidden table or floor
            start, slope, level, open_ = eye[axis], M[axis, 0], (u0, v0, w0)[axis], 0
            for n in range(len(xs)):
                inverse_slope = 1 / (slope * xs[n] + level)
                side = math.copysign(1.0, inverse_slope)
                first, last = (-side - start) * inverse_slope, (side - start) * inverse_slope
                face[n] = axis if first > enter[n] else face[n]
                enter[n], leave[n] = first if first > enter[n] else enter[n], last if last < leave[n] else leave[n]
                open_ += enter[n] < leave[n]
            if not open_:
                break
        if round_axes < 3 and not open_:
            continue
        if round_axes:  # the round part's surface is where a t^2 + 2 b t + c = 0
            tall, (p, q, r), (du, dv, dw) = round_axes - 2.0, (eye[0], eye[1], eye[2]), (M[0, 0], M[1, 0], M[2, 0])
            c = p * p + q * q + tall * r * r - 1
            for n in range(len(xs)):
                u, v, w = du * xs[n] + u0, dv * xs[n] + v0, tall * (dw * xs[n] + w0)
                a, b = u * u + v * v + w * w + AXIS_EPSILON, u * p + v * q + w * r
                root = math.sqrt(max(b * b - a * c, 0.0))
                first, last = (-b - root) / a, (-b + root) / a
                face[n] = -1.0 if first > enter[n] else face[n]
                enter[n], leave[n] = max(enter[n], first), min(leave[n], last)
        shown, nx, ny, nz = -1.0, 0.0, 0.0, 0.0
        for n in range(len(xs)):
            if enter[n] >= leave[n]:
                continue
            if face[n] < 0 or face[n] != shown:  # a flat face keeps its normal
                shown, nx, ny, nz = face[n], 0.0, 0.0, 0.0
                for axis in range(3):
                    if axis == shown or (shown < 0 and axis < round_axes):
                        at = eye[axis] + enter[n] * (M[axis, 0] * xs[n] + (u0, v0, w0)[axis])
                        nx, ny, nz = nx + at * M[axis, 0], ny + at * M[axis, 1], nz + at * M[axis, 2]
                scale = 1 / math.sqrt(nx * nx + ny * ny + nz * nz)
                nx, ny, nz = nx * scale, ny * scale, nz * scale
            column = left + n
            geom[row, column], nearest[n] = label if enter[n] > 0 else _LEFT_TO_MUJOCO, enter[n]
            normal[row, column, 0], normal[row, column, 1], normal[row, column, 2] = nx, ny, nz
