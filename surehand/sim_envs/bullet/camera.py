"""A camera on PyBullet's TinyRenderer, which needs no display and no OpenGL."""

from dataclasses import dataclass

import numpy as np
import pybullet

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array, invert, quaternion_of, transform, unit
from surehand.robot.profile import Box
from surehand.sim_envs.bullet.client import Client, Write, scratch_files
from surehand.sim_envs.bullet.meshes import surface_obj
from surehand.sim_envs.bullet.model import FLOOR, load_robots
from surehand.sim_envs.bullet.urdf import HOUSING, PADS
from surehand.sim_envs.cell import (
    BACKDROP_COLOR,
    FINGER_COLOR,
    FLOOR_COLOR,
    GLASS_OPACITY,
    GLASS_TINT,
    GLOSS,
    GLOSS_POWER,
    HOUSING_COLOR,
    LINK_COLOR,
    PAD_COLOR,
    Block,
    Cell,
)
from surehand.sim_envs.rendering.mesh_drawing import draw_meshes
from surehand.sim_envs.rendering.table_texture import table_colors
from surehand.sim_envs.scenes.scene import Lighting, Scene
from surehand.sim_envs.scenes.shapes import Part
from surehand.sim_envs.world import FAR_DEPTH, Rendering

NEAR_CLIP = 0.005  # metres; nothing nearer is drawn
MAX_BRIGHTNESS = 2.0  # the brightest light in any scene; lighting is divided by this to fit in 8 bits
INDIRECT_SHARE = 0.2  # the share of the lamp's light that reaches every surface indirectly
WHITE, NO_ROTATION = (1, 1, 1, 1), (0, 0, 0, 1)
LINK_SHIFT = 24  # a pixel's label is its body's number, plus its link's number + 1 shifted by this many bits
_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])  # from the optical frame to one with y up and z backward


@dataclass(frozen=True, eq=False)
class Snapshot:
    joints: Array
    """Arm by arm: the joint angles in radians, then the two fingers' positions in metres."""
    T_base_objects: list[Array]


class Camera:
    """Draws snapshots in a simulation of its own, so that drawing cannot disturb the physics.

    TinyRenderer lights white surfaces, and the colours and printed labels are multiplied in afterwards. Objects with
    a mesh file are drawn by `draw_meshes`, which filters their textures and is many times faster.
    """

    def __init__(self, scene: Scene, cell: Cell) -> None:
        self._scene, self._client = scene, Client()
        ground = Block(cell.table, scene.lighting.table, np.eye(4)), Block(FLOOR, FLOOR_COLOR, np.eye(4))
        blocks = [*cell.blocks, *ground]
        with scratch_files() as write:  # near bodies first: the renderer does not shade what is already hidden
            robots = load_robots(self._client, cell, "visual", write)
            self._objects = [self._add([] if item.mesh else item.parts(), write) for item in scene.objects]
            self._cell = fixed = [self._add([_as_part(block.box)], write) for block in blocks]
        self._cell_poses = [(block.T_table_base[:3, 3], quaternion_of(block.T_table_base)) for block in blocks]
        self._joints = [(robot.body, joint) for robot in robots for joint in robot.arm + robot.fingers]

        # `_colors` is indexed by body and link + 1, and `_indices` by body. Body -1, the last row, is the backdrop.
        self._colors = np.empty((fixed[-1] + 2, max(len(robot.links) for robot in robots) + 1, 3), np.float32)
        for robot in robots:
            for link in (-1, *robot.links.values()):
                self._client.changeVisualShape(robot.body, link, rgbaColor=WHITE)
            self._colors[robot.body] = LINK_COLOR
            self._colors[robot.body, np.add(robot.fingers, 1)] = FINGER_COLOR
            self._colors[robot.body, [robot.links[pad] + 1 for pad in PADS]] = PAD_COLOR
            if HOUSING in robot.links:
                self._colors[robot.body, robot.links[HOUSING] + 1] = HOUSING_COLOR
        colors = [*(item.plain_color for item in scene.objects), *(block.color for block in blocks), BACKDROP_COLOR]
        self._colors[[*self._objects, *fixed, -1]] = np.array(colors)[:, None]
        self._colors[:-1] *= scene.lighting.tint
        self._indices = np.full(len(self._colors), -1)
        self._indices[self._objects] = range(len(self._objects))

    def render(self, snapshot: Snapshot, T_base_camera: Array, K: Array, shape: tuple[int, int]) -> Rendering:
        """Render the world as it was at `snapshot`. `shape` is (height, width)."""
        scene, light = self._scene, self._scene.lighting
        for joint, value in zip(self._joints, snapshot.joints, strict=True):
            self._client.resetJointState(*joint, value)
        self._arrange(snapshot, T_base_camera, glass=False)
        shade, depth, labels = self._draw(T_base_camera, K, shape, light)
        missed = labels < 0
        body, link = np.where(missed, -1, labels % (1 << LINK_SHIFT)), np.maximum(labels >> LINK_SHIFT, 0)
        albedo, index = self._colors[body, link], self._indices[body]

        rays = pixel_rays(K, *shape)
        normals, to_light = _normals(depth, rays, K), unit(np.array(light.direction)) @ T_base_camera[:3, :3]
        for patch in draw_meshes(scene.objects, snapshot.T_base_objects, T_base_camera, K, depth, glass=False):
            at, lit = np.unravel_index(patch.pixels, shape), np.maximum(patch.normals @ to_light, 0)
            albedo[at], index[at], normals[at], missed[at] = patch.colors * light.tint, patch.number, patch.normals, 0
            shade[at] = light.ambient + light.diffuse * (INDIRECT_SHARE + (1 - INDIRECT_SHARE) * lit)
        if light.texture is not None:
            top = (body == self._cell[-2]) & (index < 0)
            albedo[top] = table_colors(light.texture, np.flatnonzero(top), T_base_camera, K, shape[1]) * light.tint
        for number, item in enumerate(scene.objects):
            if item.label is not None:
                rows, columns = np.nonzero(index == number)
                T_object_camera = invert(snapshot.T_base_objects[number]) @ T_base_camera
                on = item.on_label(transform(T_object_camera, rays[rows, columns] * depth[rows, columns, None]))
                albedo[rows[on], columns[on]] = np.multiply(item.label.color, light.tint)
        facing = np.abs(np.einsum("ijk,ijk->ij", normals, rays)) / np.sqrt(np.einsum("ijk,ijk->ij", rays, rays))
        halfway = unit(to_light - (0, 0, 1)).astype(np.float32)
        shine = GLOSS * np.maximum(normals @ halfway, 0) ** GLOSS_POWER
        shade[missed], shine[missed], facing[missed] = 1, 0, 0
        rgb = albedo * shade[..., None] + shine[..., None]

        if any(item.transparent for item in scene.objects):
            self._arrange(snapshot, T_base_camera, glass=True)
            glass = self._draw(T_base_camera, K, shape, light)[1]
            draw_meshes(scene.objects, snapshot.T_base_objects, T_base_camera, K, glass, glass=True)
            behind_glass = glass < depth
            rgb[behind_glass] += GLASS_OPACITY * (GLASS_TINT - rgb[behind_glass])
            facing[behind_glass] = 0
        return Rendering(rgb, depth, facing, index)

    def _add(self, parts: list[Part], write: Write) -> int:
        if not parts:
            return int(self._client.createMultiBody())
        path = write(".obj", surface_obj(part for part in parts if part.visible))
        visual = self._client.createVisualShape(pybullet.GEOM_MESH, fileName=path, rgbaColor=WHITE)
        return int(self._client.createMultiBody(baseVisualShapeIndex=visual))

    def _arrange(self, snapshot: Snapshot, T_base_camera: Array, glass: bool) -> None:
        """Show only the transparent objects, or only the rest. Hidden bodies are moved behind the camera."""
        out_of_sight = transform(T_base_camera, np.array([0, 0, -FAR_DEPTH]))
        for item, body, T in zip(self._scene.objects, self._objects, snapshot.T_base_objects, strict=True):
            shown = (T[:3, 3], quaternion_of(T)) if item.transparent == glass else (out_of_sight, NO_ROTATION)
            self._client.resetBasePositionAndOrientation(body, *shown)
        for body, pose in zip(self._cell, self._cell_poses, strict=True):
            self._client.resetBasePositionAndOrientation(body, *((out_of_sight, NO_ROTATION) if glass else pose))

    def _draw(
        self, T_base_camera: Array, K: Array, shape: tuple[int, int], light: Lighting
    ) -> tuple[Array, Array, Array]:
        """Return three (H, W) images: the light on a white surface, the depth in metres, and the renderer's labels."""
        height, width = shape
        _, _, rgba, buffer, labels = self._client.getCameraImage(
            width,
            height,
            (_OPENGL @ invert(T_base_camera)).ravel(order="F").tolist(),
            _projection(K, height, width).ravel(order="F").tolist(),
            lightDirection=list(light.direction),
            lightColor=(1, 1, 1),
            lightAmbientCoeff=(light.ambient + INDIRECT_SHARE * light.diffuse) / MAX_BRIGHTNESS,
            lightDiffuseCoeff=(1 - INDIRECT_SHARE) * light.diffuse / MAX_BRIGHTNESS,
            lightSpecularCoeff=0,
            shadow=0,
            renderer=pybullet.ER_TINY_RENDERER,
            flags=pybullet.ER_SEGMENTATION_MASK_OBJECT_AND_LINKINDEX,
        )
        labels, buffer = np.reshape(labels, shape), np.reshape(buffer, shape).astype(float)
        depth = np.where(
            labels < 0, FAR_DEPTH, FAR_DEPTH * NEAR_CLIP / (FAR_DEPTH - (FAR_DEPTH - NEAR_CLIP) * buffer)
        ).astype(np.float32)
        shade = np.reshape(rgba, (*shape, 4))[..., 0].astype(np.float32) * (MAX_BRIGHTNESS / 255)
        return shade, depth, labels


def _as_part(box: Box) -> Part:
    return Part("box", tuple(box.size / 2), tuple(box.center))


def _projection(K: Array, height: int, width: int) -> Array:
    """Return OpenGL's projection matrix for `K`. TinyRenderer samples a pixel's lower left corner, not its centre."""
    return np.array(
        [
            [2 * K[0, 0] / width, 0, 1 - 2 * K[0, 2] / width, 0],
            [0, 2 * K[1, 1] / height, 2 * (K[1, 2] + 1) / height - 1, 0],
            [
                0,
                0,
                (FAR_DEPTH + NEAR_CLIP) / (NEAR_CLIP - FAR_DEPTH),
                2 * FAR_DEPTH * NEAR_CLIP / (NEAR_CLIP - FAR_DEPTH),
            ],
            [0, 0, -1, 0],
        ]
    )


def _normals(depth: Array, rays: Array, K: Array) -> Array:
    """Estimate unit normals (H, W, 3) in the optical frame from the depth, since the renderer gives none.

    Over a plane, inverse depth is linear in the ray, and its coefficients are the normal.
    """
    nearness = 1 / depth
    x, y = _slope(nearness.T).T * np.float32(K[0, 0]), _slope(nearness) * np.float32(K[1, 1])
    z = nearness - x * rays[..., 0] - y * rays[..., 1]
    return np.dstack([x, y, z]) / -np.sqrt(x * x + y * y + z * z)[..., None]


def _slope(image: Array) -> Array:
    """Return the difference between rows. Each pixel uses its smoother side, so as not to cross an edge or a crease."""
    steps = np.diff(np.pad(image, ((2, 2), (0, 0))), axis=0)
    bends = np.abs(np.diff(steps, axis=0))
    return np.where(bends[:-2] < bends[2:], steps[1:-2], steps[2:-1])
