"""A camera made of rays, so that it needs no display and no OpenGL."""

import mujoco
import numpy as np

from surehand.robot.poses import Array, unit
from surehand.sim_envs.cell import BACKDROP, GLASS_OPACITY, GLASS_TINT, GLOSS, GLOSS_POWER
from surehand.sim_envs.mujoco_model import GLASS_GROUP, OPAQUE_GROUP, object_body
from surehand.sim_envs.mujoco_rays import camera_rays, cast
from surehand.sim_envs.scene import Scene
from surehand.sim_envs.world import Rendering


def render(
    model: mujoco.MjModel, data: mujoco.MjData, T_base_camera: Array, K: Array, shape: tuple[int, int], scene: Scene
) -> Rendering:
    """Cast a ray a pixel, and shade what it meets. `shape` is (height, width)."""
    light, eye = scene.lighting, T_base_camera[:3, 3].copy()
    rays = camera_rays(T_base_camera, K, shape)
    geom, depth, normal = cast(model, data, OPAQUE_GROUP, T_base_camera, K, rays)
    missed, behind_glass = geom < 0, np.zeros(len(geom), bool)
    if any(item.transparent for item in scene.objects):
        pane = cast(model, data, GLASS_GROUP, T_base_camera, K, rays)
        behind_glass = (pane.geom >= 0) & (pane.depth < depth)
    rays, depth = rays.reshape(-1, 3).astype(np.float32), depth.astype(np.float32)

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
    shine = GLOSS * np.maximum(normal @ halfway, 0) ** GLOSS_POWER
    palette = np.vstack([model.geom_rgba[:, :3] * light.tint, BACKDROP]).astype(np.float32)
    index_of_body = np.full(model.nbody, -1)
    index_of_body[[model.body(object_body(number)).id for number in range(len(scene.objects))]] = range(
        len(scene.objects)
    )
    albedo, index = palette.take(geom, axis=0), np.append(index_of_body[model.geom_bodyid], -1).take(geom)
    for number, item in enumerate(scene.objects):
        if item.label is not None:
            body, pixels = data.body(object_body(number)), np.flatnonzero(index == number)
            local = (eye + rays[pixels] * depth[pixels, None] - body.xpos) @ body.xmat.reshape(3, 3)
            albedo[pixels[item.on_label(local)]] = np.multiply(item.label.color, light.tint)
    rgb = albedo
    for channel in rgb.T:  # several times faster than broadcasting along an axis of three
        channel *= shade
        channel += shine
    rgb[behind_glass] += GLASS_OPACITY * (GLASS_TINT - rgb[behind_glass])
    facing = np.abs(along) * ~behind_glass
    return Rendering(rgb.reshape(*shape, 3), depth.reshape(shape), facing.reshape(shape), index.reshape(shape))
