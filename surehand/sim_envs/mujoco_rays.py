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
from surehand.robot.poses import Array, unit
from surehand.sim_envs.world import FAR

NEAR = 1e-6  # metres; shapes are cut off at this depth before they are projected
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
# Pairs of corners, both ways round.
_BOX_EDGES = np.argwhere((_CORNERS[:, None] != _CORNERS).sum(axis=2) == 1)
_TRIANGLE_EDGES = np.array(list(itertools.permutations(range(3), 2)))
_UNSOLVED = -2  # in place of a geom's number


class Hits(NamedTuple):
    """A row a pixel, in reading order."""

    geom: Array
    """(N,) -1 where the ray meets nothing."""
    depth: Array
    """(N,) metres along the optical axis; `FAR` where the ray meets nothing."""
    normal: Array
    """(N, 3) float32 unit vectors in the base frame; zero where the ray meets nothing."""


def camera_rays(T_base_camera: Array, K: Array, shape: tuple[int, int]) -> Array:
    """(H, W, 3) pixel rays in the base frame, each scaled to advance one metre of depth."""
    rays = pixel_rays(K, *shape).reshape(-1, 3).astype(float) @ np.ascontiguousarray(T_base_camera[:3, :3].T)
    return rays.reshape(*shape, 3)


def cast(model: mujoco.MjModel, data: mujoco.MjData, group: int, T_base_camera: Array, K: Array, rays: Array) -> Hits:
    """The nearest geom of `group` along each of `rays`, which are the `camera_rays` of this pose and `K`."""
    geoms, shape = np.flatnonzero(model.geom_group == group), rays.shape[:2]
    R_base_camera, eye = T_base_camera[:3, :3], T_base_camera[:3, 3].copy()
    R_base_geom, center, half = _boxes(model, data, geoms)
    corners = ((_CORNERS * half[:, None]) @ R_base_geom.mT + (center - eye)[:, None]) @ R_base_camera
    windows = _windows(corners, _BOX_EDGES, K, shape)
    to_cube = np.ascontiguousarray(R_base_geom.mT / half[..., None])
    eyes = np.einsum("gij,gj->gi", to_cube, eye - center)

    geom, depth = np.full(shape, -1, np.int32), np.full(shape, np.inf)
    normal = np.zeros((*shape, 3), np.float32)
    areas = (windows[:, 2:] - windows[:, :2]).clip(0).prod(axis=1)
    for n in sorted(np.flatnonzero(areas), key=areas.__getitem__):  # the table and floor last, where still in sight
        number, kind = int(geoms[n]), int(model.geom_type[geoms[n]])
        if kind == _GEOM.mjGEOM_MESH:
            triangles = _triangles(model, data, number) - eye
            own = _windows(triangles @ R_base_camera, _TRIANGLE_EDGES, K, shape)
            _draw_triangles(rays, *_sides(triangles), own, number, geom, depth, normal)
        else:
            label = number if kind in _ROUND_AXES else _UNSOLVED
            _draw_primitive(rays, eyes[n], to_cube[n], _ROUND_AXES.get(kind, 0), windows[n], label, geom, depth, normal)

    hits = Hits(geom.ravel(), depth.ravel(), normal.reshape(-1, 3))
    unsolved = np.flatnonzero(hits.geom == _UNSOLVED)
    if len(unsolved):
        found = cast_in_mujoco(model, data, group, eye, rays.reshape(-1, 3)[unsolved])
        hits.geom[unsolved], hits.depth[unsolved], hits.normal[unsolved] = found
    hits.depth[hits.geom < 0] = FAR
    return hits


def cast_in_mujoco(model: mujoco.MjModel, data: mujoco.MjData, group: int, eye: Array, rays: Array) -> Hits:
    """MuJoCo's own answer for `rays` (N, 3) in the base frame, in any order."""
    count, groups = len(rays), np.equal(np.arange(mujoco.mjNGROUP), group).astype(np.uint8)
    geom, depth, normal = np.empty(count, np.int32), np.empty(count), np.empty(count * 3)
    mujoco.mj_multiRay(model, data, eye, rays.ravel(), groups, True, -1, geom, depth, normal, count, FAR)
    return Hits(geom, np.where(geom < 0, FAR, depth), normal.reshape(-1, 3).astype(np.float32))


def _boxes(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array) -> tuple[Array, Array, Array]:
    """The rotations (G, 3, 3), centres (G, 3) and half sizes (G, 3) of the geoms' tightest boxes in the base frame."""
    rotation, (offset, half) = data.geom_xmat[geoms].reshape(-1, 3, 3), np.hsplit(model.geom_aabb[geoms], 2)
    planes = model.geom_type[geoms] == _GEOM.mjGEOM_PLANE
    offset[planes], half[planes] = (0, 0, -PLANE_HALF[2]), PLANE_HALF
    return rotation, data.geom_xpos[geoms] + np.einsum("gij,gj->gi", rotation, offset), half


def _triangles(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Array:
    """(T, 3, 3) the corners of a mesh's triangles in the base frame."""
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return (vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])[faces]


def _sides(triangles: Array) -> tuple[Array, Array]:
    """For corners (T, 3, 3) relative to the eye: matrices that write a ray as a sum of them, and normals (T, 3)."""
    sides = np.cross(triangles[:, [1, 2, 0]], triangles[:, [2, 0, 1]])
    volumes = np.einsum("ti,ti->t", sides[:, 0], triangles[:, 0])
    volumes[volumes == 0] = np.inf  # seen edge on
    normals = unit(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]))
    return np.ascontiguousarray(sides / volumes[:, None, None]), np.ascontiguousarray(normals)


def _windows(corners: Array, edges: Array, K: Array, shape: tuple[int, int]) -> Array:
    """(G, 4) left, top, right and bottom, the last two exclusive, round corners (G, C, 3) in the optical frame."""
    start, end = corners[:, edges[:, 0]], corners[:, edges[:, 1]]
    ahead = np.maximum(start[..., 2:], end[..., 2:]) > NEAR
    cut = ahead & (start[..., 2:] < NEAR)
    share = np.divide(NEAR - start[..., 2:], end[..., 2:] - start[..., 2:], out=np.zeros(cut.shape), where=cut)
    points = start + share * (end - start)
    pixels = points[..., :2] / np.maximum(points[..., 2:], NEAR) * K.diagonal()[:2] + K[:2, 2]
    low, high = pixels.min(axis=1, where=ahead, initial=np.inf), pixels.max(axis=1, where=ahead, initial=-np.inf)
    return np.hstack([np.floor(low), np.ceil(high) + 1]).clip(0, shape[::-1] * 2).astype(np.int64, order="C")


@njit(cache=True, error_model="numpy")
def _draw_triangles(
    rays: Array, sides: Array, normals: Array, windows: Array, label: int, geom: Array, depth: Array, normal: Array
) -> None:
    """Write a mesh into the images. A ray meets a triangle if it is a sum of the corners with no negative weight."""
    for n in range(len(sides)):
        for row in range(windows[n, 1], windows[n, 3]):
            for column in range(windows[n, 0], windows[n, 2]):
                x, y, z = rays[row, column, 0], rays[row, column, 1], rays[row, column, 2]
                nearness = 0.0
                for k in range(3):
                    weight = sides[n, k, 0] * x + sides[n, k, 1] * y + sides[n, k, 2] * z
                    nearness += weight if weight >= 0 else -math.inf
                if nearness * depth[row, column] > 1:
                    geom[row, column], depth[row, column] = label, 1 / nearness
                    for axis in range(3):
                        normal[row, column, axis] = normals[n, axis]


@njit(cache=True, error_model="numpy")
def _draw_primitive(
    rays: Array,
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

    `to_cube` (3, 3) takes `rays` (H, W, 3) into the frame in which the shape fills the cube, and `eye` is in that
    frame. A ray is in the shape from when it has entered every slab and the round part until it leaves any of them.
    """
    for row in range(window[1], window[3]):
        for column in range(window[0], window[2]):
            x, y, z = rays[row, column, 0], rays[row, column, 1], rays[row, column, 2]
            enter, leave, face = 0.0, depth[row, column], -1
            a, b, c = 0.0, 0.0, -1.0  # the round part's surface is where a t^2 + 2 b t + c = 0
            for axis in range(2, -1, -1):  # height first, which alone rules out a hidden table or floor
                start, step = eye[axis], to_cube[axis, 0] * x + to_cube[axis, 1] * y + to_cube[axis, 2] * z
                if axis < round_axes:
                    a, b, c = a + step * step, b + step * start, c + start * start
                    continue
                side, pace = math.copysign(1.0, step), 1 / step
                first, last = (-side - start) * pace, (side - start) * pace
                if first > enter:
                    enter, face = first, axis
                if last < leave:
                    leave = last
                if enter >= leave:
                    break
            if a > 0:
                if b * b < a * c:
                    continue
                root = math.sqrt(b * b - a * c)
                first, last = (-b - root) / a, (-b + root) / a
                if first > enter:
                    enter, face = first, -1
                if last < leave:
                    leave = last
            elif c > 0:  # along a cylinder's axis, and beside it
                continue
            if enter >= leave:
                continue
            geom[row, column], depth[row, column] = label if enter > 0 else _UNSOLVED, enter
            u, v, w = 0.0, 0.0, 0.0
            for axis in range(3):
                if axis == face or (face < 0 and axis < round_axes):
                    at = eye[axis] + enter * (to_cube[axis, 0] * x + to_cube[axis, 1] * y + to_cube[axis, 2] * z)
                    u, v, w = u + at * to_cube[axis, 0], v + at * to_cube[axis, 1], w + at * to_cube[axis, 2]
            scale = 1 / math.sqrt(u * u + v * v + w * w)
            normal[row, column, 0], normal[row, column, 1], normal[row, column, 2] = u * scale, v * scale, w * scale
