"""What each pixel's ray meets in a MuJoCo model: the answers of `mj_multiRay`, several times sooner.

Each primitive, and each triangle of a mesh, is tried only in the window of pixels that it covers. MuJoCo casts the
rays that start inside a primitive, and those that first meet the box of a shape that is not solved here (a capsule).
"""

import itertools
import math
from typing import NamedTuple

import mujoco
import numpy as np
from numba import njit

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array
from surehand.sim_envs.world import FAR

NEAR = 1e-6  # metres; shapes are cut off at this depth before they are projected
ALONG = 1e-200  # keeps a ray along a cylinder's axis from dividing by zero
PLANE_HALF = (1e6, 1e6, 1.0)  # metres; a plane is the top of a slab that reaches the horizon

_GEOM = mujoco.mjtGeom
# Scaled to fill the cube from -1 to 1, a shape is round in this many of its first axes and flat in the rest.
_ROUND_AXES = {
    int(_GEOM.mjGEOM_PLANE): 0,
    int(_GEOM.mjGEOM_BOX): 0,
    int(_GEOM.mjGEOM_CYLINDER): 2,
    int(_GEOM.mjGEOM_SPHERE): 3,
    int(_GEOM.mjGEOM_ELLIPSOID): 3,
}
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_UNSOLVED = -2  # in place of a geom's number


class Hits(NamedTuple):
    """A row a pixel, in reading order."""

    geom: Array
    """(N,) -1 where the ray meets nothing."""
    depth: Array
    """(N,) metres along the optical axis; `FAR` where the ray meets nothing."""
    normal: Array
    """(N, 3) float32 unit vectors in the optical frame; zero where the ray meets nothing."""


def ray_slopes(K: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The ray of a pixel is (x[column], y[row], 1) in the optical frame."""
    return pixel_rays(K, 1, shape[1])[0, :, 0].astype(float), pixel_rays(K, shape[0], 1)[:, 0, 1].astype(float)


def cast(model: mujoco.MjModel, data: mujoco.MjData, group: int, T_base_camera: Array, x: Array, y: Array) -> Hits:
    """The nearest geom of `group` along each pixel's ray. `x` and `y` are the `ray_slopes`."""
    geoms, shape = np.flatnonzero(model.geom_group == group), (len(y), len(x))
    kinds, (offset, half) = model.geom_type[geoms], np.hsplit(model.geom_aabb[geoms], 2)
    planes = kinds == int(_GEOM.mjGEOM_PLANE)
    offset[planes], half[planes] = (0, 0, -PLANE_HALF[2]), PLANE_HALF
    R_camera_geom = T_base_camera[:3, :3].T @ data.geom_xmat[geoms].reshape(-1, 3, 3)
    origins = (data.geom_xpos[geoms] - T_base_camera[:3, 3]) @ T_base_camera[:3, :3]
    centers = origins + np.matvec(R_camera_geom, offset)
    windows = _windows((_CORNERS * half[:, None]) @ R_camera_geom.mT + centers[:, None], x, y)
    to_cube = np.ascontiguousarray(R_camera_geom.mT / half[..., None])
    eyes = -np.matvec(to_cube, centers)

    images = np.full(shape, -1, np.int32), np.full(shape, np.inf), np.zeros((*shape, 3), np.float32)
    areas = (windows[:, 2:] - windows[:, :2]).clip(0).prod(axis=1)
    for n in sorted(np.flatnonzero(areas), key=areas.__getitem__):  # the table and floor last, where still in sight
        number, kind = int(geoms[n]), int(kinds[n])
        if kind == int(_GEOM.mjGEOM_MESH):
            triangles = _triangles(model, number, R_camera_geom[n], origins[n])
            _draw_triangles(x, y, triangles, _windows(triangles, x, y), number, *images)
        else:
            label = number if kind in _ROUND_AXES else _UNSOLVED
            _draw_primitive(x, y, eyes[n], to_cube[n], _ROUND_AXES.get(kind, 0), windows[n], label, *images)

    hits = Hits(images[0].ravel(), images[1].ravel(), images[2].reshape(-1, 3))
    if hits.geom.min() < 0:
        hits.depth[hits.geom < 0] = FAR
        if len(unsolved := np.flatnonzero(hits.geom == _UNSOLVED)):
            found = cast_in_mujoco(model, data, group, T_base_camera, x[unsolved % len(x)], y[unsolved // len(x)])
            hits.geom[unsolved], hits.depth[unsolved], hits.normal[unsolved] = found
    return hits


def cast_in_mujoco(
    model: mujoco.MjModel, data: mujoco.MjData, group: int, T_base_camera: Array, x: Array, y: Array
) -> Hits:
    """MuJoCo's own answer for the rays (x[n], y[n], 1) of the optical frame."""
    count, groups = len(x), np.equal(np.arange(mujoco.mjNGROUP), group).astype(np.uint8)
    eye, R_base_camera = T_base_camera[:3, 3].copy(), T_base_camera[:3, :3]
    rays = np.column_stack([x, y, np.ones(count)]) @ R_base_camera.T
    geom, depth, normal = np.empty(count, np.int32), np.empty(count), np.empty(count * 3)
    mujoco.mj_multiRay(model, data, eye, rays.ravel(), groups, True, -1, geom, depth, normal, count, FAR)
    return Hits(geom, np.where(geom < 0, FAR, depth), (normal.reshape(-1, 3) @ R_base_camera).astype(np.float32))


def _triangles(model: mujoco.MjModel, geom: int, R_camera_geom: Array, origin: Array) -> Array:
    """(T, 3, 3) the corners of a mesh's triangles in the optical frame."""
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return (vertices @ R_camera_geom.T + origin).take(faces, axis=0)


def _windows(corners: Array, x: Array, y: Array) -> Array:
    """(G, 4) left, top, right and bottom, the last two exclusive, round the hulls of corners (G, C, 3)."""
    bounds = np.tile([np.inf, np.inf, -np.inf, -np.inf], (len(corners), 1))
    _widen(corners, bounds)
    windows = np.empty(bounds.shape, np.int64)
    windows[:, 0::2], windows[:, 1::2] = x.searchsorted(bounds[:, 0::2]), y.searchsorted(bounds[:, 1::2])
    return windows


@njit(cache=True, error_model="numpy")
def _widen(corners: Array, bounds: Array) -> None:
    """Widen each shape's least and greatest slopes (G, 4) to hold all of it that is in front of the camera."""
    for g in range(len(corners)):
        for a in range(corners.shape[1]):
            z = corners[g, a, 2]
            for b in range(corners.shape[1] if z > NEAR else 0):
                if a == b or corners[g, b, 2] <= NEAR:  # the corner itself, or where a line from it is cut off
                    share = 0.0 if a == b else (z - NEAR) / (z - corners[g, b, 2])
                    for axis in range(2):
                        side = corners[g, a, axis] + share * (corners[g, b, axis] - corners[g, a, axis])
                        slope = side / (z if a == b else NEAR)
                        bounds[g, axis] = min(bounds[g, axis], slope - NEAR)
                        bounds[g, 2 + axis] = max(bounds[g, 2 + axis], slope + NEAR)


@njit(cache=True, error_model="numpy")
def _draw_triangles(
    x: Array, y: Array, triangles: Array, windows: Array, label: int, geom: Array, depth: Array, normal: Array
) -> None:
    """Write a mesh into the images. A ray meets a triangle if it is a sum of the corners with no negative weight."""
    sides = np.empty((4, 3))  # a ray's weights are its products with the first three; their sum is the normal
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
    """Write one shape into the images `geom`, `depth` and `normal`, wherever it is the nearest so far.

    `to_cube` (3, 3) takes rays into the frame in which the shape fills the cube, and `eye` is in that frame. A ray is
    in the shape from when it has entered every slab and the round part until it leaves any of them. A row is solved
    by loops without branches, which the processor runs several pixels at a time.
    """
    left, right = window[0], window[2]
    xs, M = x[left:right], to_cube
    enter, leave, face = np.empty(len(xs)), np.empty(len(xs)), np.empty(len(xs))
    for row in range(window[1], window[3]):
        nearest, open_ = depth[row, left:right], 0
        u0, v0, w0 = M[0, 1] * y[row] + M[0, 2], M[1, 1] * y[row] + M[1, 2], M[2, 1] * y[row] + M[2, 2]
        for n in range(len(xs)):
            enter[n], leave[n], face[n] = 0.0, nearest[n], -1.0
        for axis in range(2, round_axes - 1, -1):  # height first, which alone rules out a hidden table or floor
            start, slope, level, open_ = eye[axis], M[axis, 0], (u0, v0, w0)[axis], 0
            for n in range(len(xs)):
                pace = 1 / (slope * xs[n] + level)
                side = math.copysign(1.0, pace)
                first, last = (-side - start) * pace, (side - start) * pace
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
                a, b = u * u + v * v + w * w + ALONG, u * p + v * q + w * r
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
            geom[row, column], nearest[n] = label if enter[n] > 0 else _UNSOLVED, enter[n]
            normal[row, column, 0], normal[row, column, 1], normal[row, column, 2] = nx, ny, nz
