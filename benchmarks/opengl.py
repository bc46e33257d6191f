"""Plays the episodes of `surehand eval --objects`, with colour and depth drawn by MuJoCo's own OpenGL renderer.

No model was fitted on that renderer. Its shading, highlights and texture filter differ from Surehand's, and it casts
shadows. The scenes, physics and sensor noise are unchanged. Labels and vertex colours are not drawn.
The script needs OSMesa (`apt-get install libosmesa6`), but no display.
"""

import contextlib
import os

os.environ["MUJOCO_GL"] = os.environ["PYOPENGL_PLATFORM"] = "osmesa"
with contextlib.suppress(ImportError):
    # Import triton first. torchvision imports it, and that import crashes once OSMesa is loaded.
    import triton  # noqa: F401

import atexit
import copy
import json
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import tyro

from surehand.cli.options import SharedOptions, names, seed_range
from surehand.evaluation import intervals
from surehand.evaluation.suite import Suite
from surehand.evaluation.tables import Column, Table
from surehand.robot.poses import Array, unit
from surehand.robot.profile import Profile
from surehand.sim_envs.cell import GLASS_OPACITY, GLASS_TINT, TABLE, Cell
from surehand.sim_envs.meshes.mesh import Mesh
from surehand.sim_envs.meshes.texture import Texture
from surehand.sim_envs.mujoco.model import GLASS_GROUP, HIDDEN_GROUP, OPAQUE_GROUP, build_spec, object_body
from surehand.sim_envs.rendering import table_texture
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.world import FAR_DEPTH, Rendering, World

NEAR = 0.005  # metres to the near clipping plane
LARGEST_PICTURE = (1280, 960)


class Painter:
    """Renders a second MuJoCo model of the scene, in which the scans have their full meshes and textures."""

    def __init__(self, scene: Scene, profile: Profile) -> None:
        spec, light = build_spec(Cell.of(profile), scene), scene.lighting
        for number, item in enumerate(scene.objects):
            if item.mesh:
                (part,) = item.parts()
                for geom in add_mesh(spec, spec.body(object_body(number)), part.mesh, item.color):
                    geom.pos, geom.group = part.center, GLASS_GROUP if item.transparent else OPAQUE_GROUP
        if light.texture is not None:
            add_table_top(spec, light.texture)
        for geom in spec.geoms:
            if geom.group == GLASS_GROUP:
                geom.rgba = (*GLASS_TINT, GLASS_OPACITY)
        ambient, diffuse = (np.multiply(light.tint, strength) for strength in (light.ambient, light.diffuse))
        to_light = unit(np.array(light.direction))
        lamp = spec.worldbody.add_light(pos=(0.5, 0, 0) + 1.5 * to_light, dir=-to_light)
        lamp.type, lamp.diffuse = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, diffuse
        # The ambient light comes from the headlight, because the lamp's would not reach into shadows.
        headlight, spec.stat.extent = spec.visual.headlight, 1.0
        headlight.ambient, headlight.diffuse, headlight.specular = ambient, (0, 0, 0), (0, 0, 0)
        # Multisampling is off, so that each pixel has a single depth.
        spec.visual.quality.offsamples, spec.visual.quality.shadowsize = 0, 2048
        spec.visual.global_.offwidth, spec.visual.global_.offheight = LARGEST_PICTURE
        self._model = spec.compile()
        self._data, self._scene = mujoco.MjData(self._model), mujoco.MjvScene(self._model, 2000)
        self._options = mujoco.MjvOption()
        self._options.geomgroup[:] = np.isin(range(mujoco.mjNGROUP), (OPAQUE_GROUP, GLASS_GROUP))
        self._options.sitegroup[:] = 0
        opengl_context().make_current()
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)

    def draw(self, qpos: Array, T_base_camera: Array, K: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
        """Return colours in [0, 1], and depth in metres."""
        (height, width), model, data = shape, self._model, self._data
        data.qpos[:] = qpos
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(model, data)
        mujoco.mjv_updateScene(
            model, data, self._options, None, mujoco.MjvCamera(), mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        across, down = NEAR / K[0, 0], NEAR / K[1, 1]  # a pixel's size on the near plane
        for eye in self._scene.camera:
            eye.pos, eye.forward, eye.up = T_base_camera[:3, 3], T_base_camera[:3, 2], -T_base_camera[:3, 1]
            eye.frustum_near, eye.frustum_far = NEAR, FAR_DEPTH
            eye.frustum_top, eye.frustum_bottom = (K[1, 2] + 0.5) * down, (K[1, 2] + 0.5 - height) * down
            eye.frustum_center, eye.frustum_width = ((width - 1) / 2 - K[0, 2]) * across, width / 2 * across
        rgb, buffer = np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32)
        viewport = mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, buffer, viewport, self._context)
        depth = FAR_DEPTH * NEAR / (FAR_DEPTH - (FAR_DEPTH - NEAR) * buffer[::-1].astype(float))
        return rgb[::-1] / np.float32(255), depth.astype(np.float32)


@cache
def opengl_context() -> Any:
    context = mujoco.GLContext(*LARGEST_PICTURE)
    atexit.register(context.free)  # later in the shutdown, PyOpenGL cannot import what `free` needs
    return context


def add_mesh(spec: mujoco.MjSpec, body: mujoco.MjsBody, mesh: Mesh, color: Any) -> list[mujoco.MjsGeom]:
    """Add one geom for each texture, and one for all untextured faces in their mean colour."""
    if color is not None or mesh.paint is None:
        return [add_surface(spec, body, mesh.vertices[mesh.faces], mesh.normals, color)]
    paint, geoms = mesh.paint, []
    for number in np.unique(paint.texture_of):
        own = paint.texture_of == number
        mapping = (paint.uv[own], paint.textures[number]) if number >= 0 else ()
        mean = paint.colors[own].mean(axis=(0, 1))
        geoms.append(add_surface(spec, body, mesh.vertices[mesh.faces[own]], mesh.normals[own], mean, *mapping))
    return geoms


def add_table_top(spec: mujoco.MjSpec, seed: int) -> None:
    (left, front, _), (right, back, _) = TABLE.low, TABLE.high
    corners = np.array([(left, front, 0), (right, front, 0), (right, back, 0), (left, back, 0)])[[[0, 1, 2], [0, 2, 3]]]
    uv, up = (corners[..., :2] - table_texture.CORNER) / table_texture.SIDE_METRES, np.tile((0.0, 0, 1), (2, 3, 1))
    add_surface(spec, spec.worldbody, corners, up, (1, 1, 1), uv, table_texture.table_texture(seed))
    spec.geom("table").group = HIDDEN_GROUP


def add_surface(
    spec: mujoco.MjSpec,
    body: mujoco.MjsBody,
    corners: Array,
    normals: Array,
    color: Any,
    uv: Array | None = None,
    texture: Texture | None = None,
) -> mujoco.MjsGeom:
    """Add triangles (F, 3, 3) that are drawn but do not collide."""
    name, order = f"drawn/{len(spec.meshes)}", np.arange(3 * len(corners))
    mesh = spec.add_mesh(name=name, uservert=corners.ravel(), usernormal=normals.ravel(), userface=order)
    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    material = spec.add_material(name=name, rgba=(*color, 1))
    if texture and uv is not None:
        mesh.usertexcoord = (uv * (1, -1) + (0, 1)).ravel()  # MuJoCo counts rows from the top
        height, width, _ = texture.picture.shape
        picture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=width, height=height)
        picture.data = texture.picture.tobytes()
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    kind = mujoco.mjtGeom.mjGEOM_MESH
    return body.add_geom(type=kind, meshname=name, material=name, mass=0, contype=0, conaffinity=0)


class OpenGlWorld:
    """Wraps a MuJoCo `World`, replacing its colour and depth. Object indices and view angles are unchanged."""

    def __init__(self, world: World, scene: Scene, profile: Profile) -> None:
        self._world, self._painter = world, cache(lambda: Painter(scene, profile))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)

    def __deepcopy__(self, memo: object) -> "OpenGlWorld":
        fork = object.__new__(OpenGlWorld)
        fork._world, fork._painter = copy.deepcopy(self._world), self._painter
        return fork

    def render(self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Any = None) -> Rendering:
        qpos = self._world.snapshot() if snapshot is None else snapshot
        rgb, depth = self._painter().draw(qpos, T_base_camera, K, shape)
        return replace(self._world.render(T_base_camera, K, shape, snapshot), rgb=rgb, depth=depth)


class OpenGlSuite(Suite):
    def robot(self, task: str, seed: int) -> SimRobot:
        robot = super().robot(task, seed)
        robot._world = OpenGlWorld(robot._world, robot.scene, robot.profile)
        return robot


def main(
    objects: Path,
    tasks: str = "clear,occluded,absent",
    seeds: str = "2000000:2000100",
    taught: Path | None = None,
    without: str = "",
    out: Path | None = None,
    workers: int | None = None,
) -> None:
    """`without` removes tools, such as Ask. `out` is a file for the episodes, with one JSON object on each line."""
    settings = SharedOptions(objects=objects, grounder="pretrained", taught=taught, without=without).suite_settings()
    usual = Suite.checked(names(tasks), ["threshold"], seed_range(seeds), "mujoco", settings)
    suite = OpenGlSuite(**{field.name: getattr(usual, field.name) for field in fields(usual) if field.init})
    episodes = suite.run(workers)
    if out:
        out.write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    groups = {task: [episode for episode in episodes if episode["task"] == task] for task in suite.tasks}
    rows = [
        [
            name,
            len(group),
            *(intervals.rate([episode[key] for episode in group]) for key in ("success", "wrong")),
            float(np.mean([episode["extra_calls"] for episode in group])),
        ]
        for name, group in (groups | {"all": episodes}).items()
    ]
    columns = ["task", "episodes", Column("success", ".1%"), Column("wrong", ".1%"), Column("extra calls", ".2f")]
    print(Table("opengl", "Drawn by OpenGL", columns, rows).markdown())


if __name__ == "__main__":
    tyro.cli(main)
