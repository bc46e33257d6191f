"""Draws one arm and its cell, from the profile alone."""

from typing import cast

import mujoco
import numpy as np
import trimesh
import viser

from surehand.robot.model import TOOL_SITE, placement, robot_model
from surehand.robot.poses import Array, from_rotation
from surehand.robot.profile import Profile
from surehand.robot.skin import geom_vertices
from surehand.watch.motion import Motion

ARM_COLOR, HAND_COLOR, CELL_COLOR, PATH_COLOR = (214, 219, 228), (130, 140, 158), (112, 126, 150), (255, 255, 255)
PATH_POINTS = 24


class ArmDrawing:
    """It has a model of its own, since the controller's may be used by only one thread."""

    def __init__(self, scene: viser.SceneApi, root: str, profile: Profile) -> None:
        self._scene, self._root, self._model = scene, root, robot_model(profile)
        model, self._data = self._model, mujoco.MjData(self._model)
        self._joints = [model.joint(joint.name).qposadr[0] for joint in profile.joints]
        self._fingers = [model.joint(name).qposadr[0] for name in profile.gripper.slides]
        hand = model.body(profile.gripper.link).id
        self._links = {
            body: self._add_link(body, HAND_COLOR if body >= hand else ARM_COLOR)
            for body in np.unique(model.geom_bodyid).tolist()
        }
        self._tool = scene.add_frame(f"{root}/tool", show_axes=False)
        self._parts: object = None
        walls = [wall for container in profile.containers.values() for wall in container.walls()]
        for number, box in enumerate([*walls, *profile.fixtures]):
            scene.add_box(f"{root}/cell/{number}", CELL_COLOR, box.size, position=box.center, opacity=0.45)

    def show(self, motion: Motion, time: float) -> None:
        if motion.parts is not self._parts:
            self._parts = motion.parts
            self._show_path(motion)
        move(self._tool, self._place(motion.joints_at(time), motion.width))
        for body, link in self._links.items():
            link.position, link.wxyz = self._data.xpos[body].copy(), self._data.xquat[body].copy()

    def _show_path(self, motion: Motion) -> None:
        """Draw the way that the tool is about to take."""
        if not motion.parts:
            return self._scene.remove_by_name(f"{self._root}/path")
        joints = motion.parts[-1][1].positions
        chosen = np.linspace(0, len(joints) - 1, PATH_POINTS).round().astype(int)
        points = np.array([self._place(each, motion.width)[:3, 3] for each in joints[chosen]])
        segments = np.stack([points[:-1], points[1:]], axis=1)
        self._scene.add_line_segments(f"{self._root}/path", segments, PATH_COLOR, thickness=0.002)
        return None

    def _place(self, joints: Array, width: float) -> Array:
        """Put the model in this posture, and return `T_base_tool`."""
        self._data.qpos[self._joints], self._data.qpos[self._fingers] = joints, width / 2
        mujoco.mj_kinematics(self._model, self._data)
        tool = self._data.site(TOOL_SITE)
        return from_rotation(tool.xmat.reshape(3, 3), tool.xpos)

    def _add_link(self, body: int, color: tuple[int, int, int]) -> viser.MeshHandle:
        """Add the convex shapes with which the planner keeps the link clear."""
        geoms = np.flatnonzero(self._model.geom_bodyid == body).tolist()
        hulls = [trimesh.convex.convex_hull(geom_vertices(self._model, geom)) for geom in geoms]
        mesh = cast(trimesh.Trimesh, trimesh.util.concatenate(hulls))
        return self._scene.add_mesh_simple(
            f"{self._root}/links/{body}", mesh.vertices, mesh.faces, color=color, flat_shading=True
        )


def move(node: viser.SceneNodeHandle, T: Array) -> None:
    where = placement(T)
    node.position, node.wxyz = where["pos"], where["quat"]
