"""A camera made of rays, so that it needs no display and no OpenGL."""

import mujoco
import numpy as np

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array, unit
from surehand.sim_envs.cell import BACKDROP, GLASS_OPACITY, GLASS_TINT, GLOSS, GLOSS_POWER
from surehand.sim_envs.mujoco_model import GLASS_GROUP, object_body
from surehand.sim_envs.scene import Scene
from surehand.sim_envs.world import FAR, Rendering

_OPAQUE, _GLASS = (np.equal(np.arange(6), group).astype(np.uint8) for group in (0, GLASS_GROUP))


def render(
    model: mujoco.MjModel, data: mujoco.MjData, T_base_camera: Array, K: Array, shape: tuple[int, int], scene: Scene
) -> Rendering:
    """Cast a ray a pixel, and shade what it meets. `shape` is (height, width)."""
    light, eye = scene.lighting, T_base_camera[:3, 3].copy()
    rays: Array
    depth: Array
    normal: Array
    rays = pixel_rays(K, *shape).reshape(-1, 3) @ T_base_camera[:3, :3].T
    count = len(rays)
    geom, depth, normal = np.empty(count, np.int32), np.empty(count), np.empty(count * 3)
    mujoco.mj_multiRay(model, data, eye, rays.ravel(), _OPAQUE, True, -1, geom, depth, normal, count, FAR)
    missed = geom < 0
    depth[missed] = FAR  # the rays have z = 1, so distance along them is depth
    behind_glass = np.zeros(count, bool)
    if any(item.transparent for item in scene.objects):
        pane, reach = np.empty(count, np.int32), np.empty(count)
        mujoco.mj_multiRay(model, data, eye, rays.ravel(), _GLASS, True, -1, pane, reach, None, count, FAR)
        behind_glass = (pane >= 0) & (reach < depth)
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
    rgb = albedo * shade[:, None] + shine[:, None]
    rgb[behind_glass] += GLASS_OPACITY * (GLASS_TINT - rgb[behind_glass])
    facing = np.abs(along) * ~behind_glass
    return Rendering(rgb.reshape(*shape, 3), depth.reshape(shape), facing.reshape(shape), index.reshape(shape))
