"""A ray-casting camera for MuJoCo, which needs no display and no OpenGL."""

import math

import mujoco
import numpy as np
from numba import njit

from surehand.robot.poses import Array, from_rotation, invert, transform, unit
from surehand.sim_envs.cell import BACKDROP_COLOR, GLASS_OPACITY, GLASS_TINT, GLOSS, GLOSS_POWER
from surehand.sim_envs.mujoco.model import GLASS_GROUP, OPAQUE_GROUP, object_body
from surehand.sim_envs.mujoco.rays import cast, ray_slopes
from surehand.sim_envs.rendering.mesh_drawing import draw_meshes
from surehand.sim_envs.rendering.table_texture import table_colors
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.world import FAR_DEPTH, Rendering


class Camera:
    """Casts one ray through each pixel, and shades the surface that the ray hits."""

    def __init__(self, model: mujoco.MjModel, scene: Scene) -> None:
        self._model, self._scene, self._data = model, scene, mujoco.MjData(model)
        self._bodies = [model.body(object_body(number)).id for number in range(len(scene.objects))]
        index_of_body = np.full(model.nbody, -1, np.int32)
        index_of_body[self._bodies] = range(len(self._bodies))
        # Both tables are indexed by geom, and their last entry is for a ray that hits nothing. The palette has the
        # colours of the objects' printed labels before its last entry.
        self._indices = np.append(index_of_body[model.geom_bodyid], np.int32(-1))
        labels = [item.label.color if item.label else item.plain_color for item in scene.objects]
        paints = np.vstack([model.geom_rgba[:, :3], *labels]) * scene.lighting.tint
        self._palette = np.vstack([paints, BACKDROP_COLOR]).astype(np.float32)

    def render(self, qpos: Array, T_base_camera: Array, K: Array, shape: tuple[int, int]) -> Rendering:
        """Render the world at the joint positions `qpos`. `shape` is (height, width)."""
        model, data, light, (x, y) = self._model, self._data, self._scene.lighting, ray_slopes(K, shape)
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        geom, exact, normal = cast(model, data, OPAQUE_GROUP, T_base_camera, x, y)
        index, objects = self._indices.take(geom), self._scene.objects
        poses = [from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) for body in self._bodies]
        textured = []  # pairs of pixel indices and their colours
        for patch in draw_meshes(objects, poses, T_base_camera, K, exact.reshape(shape), glass=False):
            geom[patch.pixels], index[patch.pixels], normal[patch.pixels] = -1, patch.number, patch.normals
            textured.append((patch.pixels, patch.colors))
        if light.texture is not None:
            pixels = np.flatnonzero(geom == model.geom("table").id)
            textured.append((pixels, table_colors(light.texture, pixels, T_base_camera, K, shape[1])))
        palette, depth = self._extended_palette(geom, textured), exact.astype(np.float32).reshape(shape)
        for number, item in enumerate(objects):
            if item.label is not None and len(pixels := np.flatnonzero(index == number)):
                z, T_object_camera = exact[pixels], invert(poses[number]) @ T_base_camera
                points = np.column_stack([x[pixels % len(x)] * z, y[pixels // len(x)] * z, z])
                geom[pixels[item.on_label(transform(T_object_camera, points))]] = model.ngeom + number

        geom, x, y = geom.reshape(shape), x.astype(np.float32), y.astype(np.float32)
        to_light = unit(np.array(light.direction)) @ T_base_camera[:3, :3]
        lamp = np.array([*to_light, light.ambient, *unit(to_light - (0, 0, 1)), light.diffuse], np.float32)
        grain = _grain(T_base_camera, x, y, depth) * (geom == model.geom("table").id)
        rgb, facing = np.empty((*shape, 3), np.float32), np.empty(shape, np.float32)
        _shade(x, y, geom, normal.reshape(*shape, 3), grain, palette, lamp, rgb, facing)
        if any(item.transparent for item in self._scene.objects):
            pane = cast(model, data, GLASS_GROUP, T_base_camera, *ray_slopes(K, shape))
            draw_meshes(objects, poses, T_base_camera, K, pane.depth.reshape(shape), glass=True)
            behind = np.unravel_index(np.flatnonzero(pane.depth < np.minimum(exact, FAR_DEPTH)), shape)
            rgb[behind] += GLASS_OPACITY * (GLASS_TINT - rgb[behind])
            facing[behind] = 0
        return Rendering(rgb, depth, facing, index.reshape(shape))

    def _extended_palette(self, paint: Array, textured: list[tuple[Array, Array]]) -> Array:
        """Return the palette with an added row for each textured pixel, and point `paint` at those rows."""
        if not textured:
            return self._palette
        pixels, colors = (np.concatenate(column) for column in zip(*textured, strict=True))
        paint[pixels] = len(self._palette) - 1 + np.arange(len(pixels))
        return np.vstack([self._palette[:-1], colors * self._scene.lighting.tint, self._palette[-1]], dtype=np.float32)


def _grain(T_base_camera: Array, x: Array, y: Array, depth: Array) -> Array:
    """Return the table's wood grain (H, W) at each pixel's x and y, as a relative change in brightness."""
    u, v = ((a * x + (b * y + c)[:, None]) * depth + d for a, b, c, d in T_base_camera[:2].astype(np.float32))
    return 0.04 * np.sin(140 * u + 2 * np.sin(9 * v)) + 0.03 * np.sin(37 * u + 3 * v)


@njit(cache=True, error_model="numpy")
def _shade(
    x: Array,
    y: Array,
    paint: Array,
    normal: Array,
    grain: Array,
    palette: Array,
    lamp: Array,
    rgb: Array,
    facing: Array,
) -> None:
    """Fill `rgb` and `facing`.

    `lamp` (8,) holds the direction to the light, the ambient strength, the halfway vector and the diffuse strength.
    """
    u = v = w = even = shine = np.float32(0)
    for row in range(len(y)):
        for column in range(len(x)):
            if (u, v, w) != (normal[row, column, 0], normal[row, column, 1], normal[row, column, 2]):
                u, v, w = normal[row, column, 0], normal[row, column, 1], normal[row, column, 2]
                # Half-Lambert: the side that faces away from the lamp still shows its shape by bounced light.
                even = np.float32(lamp[3] + lamp[7] * (0.5 + 0.5 * (u * lamp[0] + v * lamp[1] + w * lamp[2])) ** 2)
                shine = np.float32(GLOSS * max(u * lamp[4] + v * lamp[5] + w * lamp[6], 0.0) ** GLOSS_POWER)
            color = paint[row, column]
            shade = even + even * grain[row, column] if color >= 0 else np.float32(1)
            for channel in range(3):
                rgb[row, column, channel] = palette[color, channel] * shade + shine
            length = math.sqrt(x[column] * x[column] + y[row] * y[row] + np.float32(1))
            facing[row, column] = abs(u * x[column] + v * y[row] + w) / length
