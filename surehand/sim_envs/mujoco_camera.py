"""A camera made of rays, so that it needs no display and no OpenGL."""

from dataclasses import dataclass

import mujoco
import numpy as np

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array, unit
from surehand.sim_envs.mujoco_model import HIDDEN_GROUP, object_body
from surehand.sim_envs.scene import Scene

FAR = 10.0  # metres; the depth of a ray that meets nothing
BACKDROP = (0.86, 0.88, 0.90)
GLOSS = 0.15
_GROUPS = (np.arange(6) != HIDDEN_GROUP).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Rendering:
    """A noise-free image. All arrays start with (H, W)."""

    rgb: Array
    """Float, 0..1."""
    depth: Array
    facing: Array
    """The cosine between each ray and the surface that it meets."""
    body: Array
    """MuJoCo body ids; 0 is the world."""


def render(
    model: mujoco.MjModel, data: mujoco.MjData, T_base_camera: Array, K: Array, shape: tuple[int, int], scene: Scene
) -> Rendering:
    """Cast a ray a pixel, and shade what it meets. `shape` is (height, width)."""
    light, eye = scene.lighting, T_base_camera[:3, 3].copy()
    rays = pixel_rays(K, *shape).reshape(-1, 3) @ T_base_camera[:3, :3].T
    count = len(rays)
    geom, depth, normal = np.empty(count, np.int32), np.empty(count), np.empty(count * 3)
    mujoco.mj_multiRay(model, data, eye, rays.ravel(), _GROUPS, True, -1, geom, depth, normal, count, FAR)
    missed = geom < 0
    depth[missed] = FAR  # the rays have z = 1, so distance along them is depth
    rays, depth, normal = (part.astype(np.float32) for part in (rays, depth, normal.reshape(-1, 3)))

    along = np.einsum("ij,ij->i", rays, normal) / np.sqrt(np.einsum("ij,ij->i", rays, rays))
    to_light = unit(np.array(light.direction, np.float32))
    lit = normal @ to_light
    # Half-Lambert: the side that faces away from the lamp still shows its shape by bounced light.
    shade = light.ambient + light.diffuse * (0.5 + 0.5 * lit) ** 2
    x, y = (rays[:, axis] * depth + np.float32(eye[axis]) for axis in (0, 1))
    grain = 0.04 * np.sin(140 * x + 2 * np.sin(9 * y)) + 0.03 * np.sin(37 * x + 3 * y)
    shade *= 1 + grain * (geom == model.geom("table").id)
    shade[missed] = 1.0
    halfway = unit(to_light - T_base_camera[:3, 2]).astype(np.float32)
    shine = GLOSS * np.maximum(normal @ halfway, 0) ** 24
    palette = np.vstack([model.geom_rgba[:, :3] * light.tint, BACKDROP]).astype(np.float32)
    albedo, body = palette.take(geom, axis=0), np.append(model.geom_bodyid, 0).take(geom)
    for index, item in enumerate(scene.objects):
        if item.label is not None:
            held = data.body(object_body(index))
            pixels = np.flatnonzero(body == held.id)
            local = (eye + rays[pixels] * depth[pixels, None] - held.xpos) @ held.xmat.reshape(3, 3)
            albedo[pixels[item.on_label(local)]] = np.multiply(item.label.color, light.tint)
    rgb = albedo * shade[:, None] + shine[:, None]
    return Rendering(rgb.reshape(*shape, 3), depth.reshape(shape), np.abs(along).reshape(shape), body.reshape(shape))
