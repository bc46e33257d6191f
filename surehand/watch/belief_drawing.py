"""Draws what one arm believes and plans: its points, the uncertainty maps, the candidates, and the view or grasp."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import trimesh
import viser

from surehand.perception.analysis.maps import NAMES, Maps
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.geometry.appearance import rgb_of
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.view import View
from surehand.robot.cameras import AnyCamera
from surehand.robot.poses import Array, invert, look_at, pose, transform
from surehand.robot.profile import Profile
from surehand.skills.tool import Option
from surehand.skills.tools.look import Look
from surehand.skills.tools.move_to import MoveTo, MoveToArguments
from surehand.watch.arm_drawing import move
from surehand.watch.feed import Thought

Color = tuple[int, int, int]
MAP_COLORS: dict[str, Color] = dict(
    zip(NAMES, [(167, 139, 250), (251, 191, 36), (56, 189, 248), (251, 113, 133)], strict=True)
)
POINTS = "points"
LAYERS = (POINTS, *NAMES)
PLAN_COLOR, QUESTION_COLOR = (74, 222, 128), (120, 210, 255)
MIN_SHOWN = 0.05  # voxels and candidates with a lower value are left out
POINT_SIZE = 0.006  # metres
TABLE_POINTS = 12_000  # about this many are drawn of each view
TABLE_HEIGHT = 0.015  # metres; the points of the table itself are lower
TABLE_MARGIN = 0.1  # metres of table that are drawn around the workspace
LABEL_HEIGHT = 0.045  # metres above an object, which leaves its grasp in view
CLICK_MARGIN = 0.008  # metres around an object that count as a click on it


class BeliefDrawing:
    def __init__(self, scene: viser.SceneApi, root: str, profile: Profile, name: str, rank: int) -> None:
        """In a team, `name` is the arm's, and `rank` counts the arms before it, above whose labels its own go."""
        self._name, self._label_height = name, LABEL_HEIGHT * (1 + rank)
        self._scene, self._root, self._profile = scene, root, profile
        self._drawn: dict[str, tuple[tuple[object, ...], list[Any]]] = {}

    def show(self, thought: Thought, layers: Collection[str]) -> None:
        now, objects = thought.assessment, thought.objects
        self._part("table", self._table, *(thought.views if POINTS in layers else ()))
        self._part("objects", self._objects, *(objects.values() if POINTS in layers else ()))
        self._part("tool/held", self._held, *(thought.held or ()))
        for name in NAMES:
            self._part(name, partial(self._map, name), *([now.maps] if now and name in layers else ()))
        self._part("labels", lambda path, *_: self._labels(path, thought), thought.chances, *objects.values())
        self._part("plan", self._plan, thought)

    def offer(self, objects: Mapping[int, Cloud], choose: Callable[[int], None]) -> None:
        """Mark the objects of a question, so that a click on one calls `choose`. Without objects, remove the marks."""

        def marks(path: str, *_: Cloud) -> list[Any]:
            shells, margins = [], CLICK_MARGIN * np.concatenate([np.eye(3), -np.eye(3)])
            for number, cloud in objects.items():
                hull = trimesh.convex.convex_hull((cloud.points[:, None] + margins).reshape(-1, 3))
                shell = self._scene.add_mesh_simple(
                    f"{path}/{number}", hull.vertices, hull.faces, color=QUESTION_COLOR, opacity=0.6
                )
                shell.on_click(partial(lambda number, _: choose(number), number))
                shells.append(shell)
            return shells

        self._part("question", marks, *objects.values())

    def _part(self, name: str, draw: Callable[..., list[Any]], *sources: object) -> None:
        """Draw a part anew if it is drawn from other objects than before. With no sources, it is removed."""
        before, nodes = self._drawn.get(name, ((), []))
        if [*map(id, before)] != [*map(id, sources)]:
            for node in nodes:
                node.remove()
            self._drawn[name] = sources, draw(f"{self._root}/{name}", *sources) if sources else []

    def _table(self, path: str, *views: View) -> list[Any]:
        """The objects are left out, since they may have moved since these views."""
        points, colors, space = [], [], self._profile.workspace
        for view in views:
            step = max(1, round((view.labels.size / TABLE_POINTS) ** 0.5))
            some = np.s_[::step, ::step]
            seen = view.surface.points[some]
            near = (np.abs(seen - space.center) < space.size / 2 + TABLE_MARGIN)[..., :2].all(axis=-1)
            shown = view.surface.reliable[some] & ~view.foreground[some] & near & (seen[..., 2] < TABLE_HEIGHT)
            points.append(seen[shown])
            colors.append(view.frame.rgb[some][shown])
        return [self._points(path, np.concatenate(points), np.concatenate(colors), POINT_SIZE)]

    def _objects(self, path: str, *clouds: Cloud) -> list[Any]:
        points, colors = (np.concatenate([getattr(each, key) for each in clouds]) for key in ("points", "colors"))
        return [self._points(path, points, rgb_of(colors), POINT_SIZE)]

    def _held(self, path: str, cloud: Cloud, T_base_grasp: Array) -> list[Any]:
        return [self._points(path, transform(invert(T_base_grasp), cloud.points), rgb_of(cloud.colors), POINT_SIZE)]

    def _map(self, name: str, path: str, maps: Maps) -> list[Any]:
        """Each voxel is a dot, which is brighter for a higher value."""
        values = getattr(maps, name)
        shown = values > MIN_SHOWN
        colors = np.outer(0.5 + 0.5 * values[shown].clip(0, 1), MAP_COLORS[name]).astype(np.uint8)
        # Maps share voxels, so each has its own place within the voxel.
        points = maps.grid.origin + (np.argwhere(shown) + 0.35 + 0.1 * NAMES.index(name)) * VOXEL
        return [self._points(path, points, colors, 0.5 * VOXEL)]

    def _points(self, path: str, points: Array, colors: Array, size: float) -> viser.PointCloudHandle:
        return self._scene.add_point_cloud(
            path, points, colors, point_size=size, point_shape="circle", precision="float32", point_shading="flat"
        )

    def _labels(self, path: str, thought: Thought) -> list[Any]:
        labels = []
        for number, cloud in thought.objects.items() if thought.assessment else ():  # a frame alone has no ids
            chance, top = thought.chances.get(number, 0.0), cloud.points.max(axis=0)
            above = (*(cloud.points.min(axis=0) + top)[:2] / 2, top[2] + self._label_height)
            text = f"#{number}  {chance:.2f}" if chance > MIN_SHOWN else f"#{number}"
            if self._name and chance <= MIN_SHOWN:  # each arm numbers the objects anew, which would crowd the table
                continue
            text = f"{self._name}: {text}" if self._name else text
            labels.append(self._scene.add_label(f"{path}/{number}", text, position=above, anchor="bottom-center"))
        return labels

    def _plan(self, path: str, thought: Thought) -> list[Any]:
        """Draw where the present call goes, if it names a pose, and the plan's grasp."""
        nodes, option = list[Any](), thought.doing and thought.doing.option
        plan = thought.assessment and thought.assessment.plan
        if option and option.tool == Look.name and (look := self._look(option)):
            camera, T_base_camera = look
            fov, aspect = 2 * np.arctan(camera.height / 2 / camera.K[1, 1]), camera.width / camera.height
            frustum = self._scene.add_camera_frustum(
                f"{path}/view", fov, aspect, scale=0.08, thickness=0.003, color=PLAN_COLOR
            )
            move(frustum, T_base_camera)
            nodes.append(frustum)
        if option and option.tool == MoveTo.name and "position" in option.arguments:
            goal = MoveToArguments.model_construct(**option.arguments)
            nodes.append(self._gripper(f"{path}/goal", pose(goal.position, goal.quaternion), goal.opening))
        elif plan and plan.T_base_grasp is not None and thought.held is None:
            nodes.append(self._gripper(f"{path}/grasp", plan.T_base_grasp, plan.opening))
        return nodes

    def _look(self, option: Option) -> tuple[AnyCamera, Array] | None:
        name, eye, target = (option.arguments.get(key) for key in ("camera", "eye", "target"))
        if name in self._profile.cameras:
            return self._profile.cameras[name], self._profile.cameras[name].T_base_camera
        wrist = self._profile.camera
        return None if wrist is None or eye is None or target is None else (wrist, look_at(eye, target))

    def _gripper(self, path: str, T_base_tool: Array, opening: float | None) -> viser.LineSegmentsHandle:
        """Draw two fingers, the palm and the wrist, as lines."""
        y, z = (opening or self._profile.gripper.max_width) / 2, -self._profile.gripper.finger_reach
        lines = [[(0, y, 0), (0, y, z)], [(0, -y, 0), (0, -y, z)], [(0, -y, z), (0, y, z)], [(0, 0, z), (0, 0, 2 * z)]]
        return self._scene.add_line_segments(path, transform(T_base_tool, np.array(lines)), PLAN_COLOR, thickness=0.005)
