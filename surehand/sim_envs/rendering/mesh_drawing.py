"""Draws the meshes of a scene's objects for both engines, which know only their coarse collision shapes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from surehand.robot.poses import Array, invert, transform, unit
from surehand.sim_envs.scenes.scene import SceneObject

NEAR_CLIP = 1e-4  # metres; a triangle with a nearer corner cannot be projected, so it is tested at every pixel


class Patch(NamedTuple):
    """The N pixels in which one object is seen."""

    number: int
    """The object's index in the scene."""
    pixels: Array
    """(N,) indices into the image in row-major order."""
    normals: Array
    """(N, 3) unit vectors in the optical frame, on the camera's side."""
    colors: Array
    """(N, 3) in 0..1, before they are lit."""


def draw_meshes(
    objects: Sequence[SceneObject], poses: Sequence[Array], T_base_camera: Array, K: Array, depth: Array, glass: bool
) -> list[Patch]:
    """Draw the objects that have a mesh file into `depth` (H, W), and return the pixels in which each is visible.

    `glass` selects the transparent objects instead of the opaque objects. `poses` holds each object's `T_base_object`.
    """
    shown = [number for number, item in enumerate(objects) if item.mesh and item.transparent == glass]
    if not shown:
        return []
    owner, face = np.full((2, *depth.shape), -1, np.int32)
    T_camera_base, drawn = invert(T_base_camera), []
    for number in shown:
        (part,), T = objects[number].parts(), T_camera_base @ poses[number]
        assert part.mesh is not None
        rays = transform(T, part.mesh.vertices + part.center) @ K.T  # (column, row, 1) times the depth
        _rasterise(rays, part.mesh.faces, number, depth, owner, face)
        drawn.append((number, part.mesh, T[:3, :3], rays))
    patches = []
    for number, mesh, R_camera_object, rays in drawn:
        if len(pixels := np.flatnonzero(owner == number)):
            faces, color = face.take(pixels), objects[number].color
            weights, sides = _weights(rays, mesh.faces, faces, pixels, depth.shape[1])
            normals = unit(np.vecmat(weights[:, 0], mesh.normals[faces])) @ R_camera_object.T * sides[:, None]
            colors = mesh.paint.at(faces, weights) if mesh.paint and color is None else np.full(normals.shape, color)
            patches.append(Patch(number, pixels, normals, colors))
    return patches


@njit(cache=True, error_model="numpy", inline="always")
def _invert_corners(rays: Array, a: int, b: int, c: int, inverse: Array) -> float:
    """Invert the matrix of a triangle's corners into `inverse` (3, 3), and return the matrix's determinant.

    `inverse` maps a pixel (column, row, 1) to the weights of the three corners.
    """
    for n, (p, q) in enumerate(((b, c), (c, a), (a, b))):
        inverse[n, 0] = rays[p, 1] * rays[q, 2] - rays[p, 2] * rays[q, 1]
        inverse[n, 1] = rays[p, 2] * rays[q, 0] - rays[p, 0] * rays[q, 2]
        inverse[n, 2] = rays[p, 0] * rays[q, 1] - rays[p, 1] * rays[q, 0]
    volume = inverse[0, 0] * rays[a, 0] + inverse[0, 1] * rays[a, 1] + inverse[0, 2] * rays[a, 2]
    scale = 1 / volume if volume else 0.0
    for n in range(3):
        for axis in range(3):
            inverse[n, axis] *= scale
    return volume


@njit(cache=True, error_model="numpy")
def _rasterise(rays: Array, faces: Array, number: int, depth: Array, owner: Array, face: Array) -> None:
    """Draw a mesh into the three images, wherever the mesh is the nearest so far. Both sides of a face are drawn."""
    height, width = depth.shape
    u, v, outside, inverse = np.empty(len(rays)), np.empty(len(rays)), np.empty(len(rays), np.int32), np.empty((3, 3))
    for n in range(len(rays)):
        x, y, z = rays[n, 0], rays[n, 1], rays[n, 2]
        u[n], v[n] = x / z, y / z
        outside[n] = (z < NEAR_CLIP) + 2 * (x < 0) + 4 * (y < 0) + 8 * (x > width * z) + 16 * (y > height * z)
    for n in range(len(faces)):
        a, b, c = faces[n, 0], faces[n, 1], faces[n, 2]
        if outside[a] & outside[b] & outside[c]:
            continue
        left, top, right, bottom = 0, 0, width - 1, height - 1
        if not (outside[a] | outside[b] | outside[c]) & 1:
            left, right = max(left, math.ceil(min(u[a], u[b], u[c]))), min(right, math.floor(max(u[a], u[b], u[c])))
            top, bottom = max(top, math.ceil(min(v[a], v[b], v[c]))), min(bottom, math.floor(max(v[a], v[b], v[c])))
            if left > right or top > bottom:
                continue
        _invert_corners(rays, a, b, c, inverse)
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                nearness = 0.0
                for corner in range(3):
                    weight = inverse[corner, 0] * column + inverse[corner, 1] * row + inverse[corner, 2]
                    nearness += weight if weight > -1e-9 else -math.inf  # the slack closes cracks along edges
                if nearness * depth[row, column] > 1:
                    depth[row, column], owner[row, column], face[row, column] = 1 / nearness, number, n


@njit(cache=True, error_model="numpy")
def _weights(rays: Array, faces: Array, seen: Array, pixels: Array, width: int) -> tuple[Array, Array]:
    """Return barycentric weights (N, 3, 3) and sides (N,), which are -1 on the back of a face and 1 on its front.

    The weights are those at the pixel, at its right neighbour and at its lower neighbour, for texture filtering.
    """
    weights, sides, inverse = np.empty((len(pixels), 3, 3), np.float32), np.empty(len(pixels)), np.empty((3, 3))
    for n in range(len(pixels)):
        sides[n] = -math.copysign(
            1.0, _invert_corners(rays, faces[seen[n], 0], faces[seen[n], 1], faces[seen[n], 2], inverse)
        )
        for step in range(3):
            column, row = pixels[n] % width + (step == 1), pixels[n] // width + (step == 2)
            a = inverse[0, 0] * column + inverse[0, 1] * row + inverse[0, 2]
            b = inverse[1, 0] * column + inverse[1, 1] * row + inverse[1, 2]
            c = inverse[2, 0] * column + inverse[2, 1] * row + inverse[2, 2]
            weights[n, step, 0], weights[n, step, 1], weights[n, step, 2] = (
                a / (a + b + c),
                b / (a + b + c),
                c / (a + b + c),
            )
    return weights, sides
