"""The `World` and the `SharedWorld` in MuJoCo."""

import copy
from collections.abc import Sequence
from functools import cache, partial
from typing import Self

import mujoco
import numpy as np

from surehand.robot.model import placement
from surehand.robot.poses import Array, from_rotation
from surehand.robot.profile import Profile
from surehand.sim_envs.cell import Cell
from surehand.sim_envs.mujoco.camera import Camera
from surehand.sim_envs.mujoco.limb import MujocoLimb
from surehand.sim_envs.mujoco.model import TIMESTEP, arm_prefix, build_spec, object_body
from surehand.sim_envs.rendering.strips import render_in_strips
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.world import TICK, Body, Command, OneArm, Piece, Rendering, Touches

STEPS_PER_TICK = round(TICK / TIMESTEP)


class MujocoScenery:
    def __init__(self, scene: Scene, cell: Cell) -> None:
        self._model = model = build_spec(cell, scene).compile()
        self._camera = cache(lambda: Camera(model, scene))  # built on first use, and shared by forks
        self._data = mujoco.MjData(model)
        self._objects = [model.body(object_body(index)).id for index in range(len(scene.objects))]
        self.arms = [
            MujocoLimb(model, self._data, profile, arm_prefix(arm), self._objects)
            for arm, profile in enumerate(cell.profiles)
        ]
        self._on_links = np.isin(model.geom_bodyid, np.concatenate([arm.links[1:] for arm in self.arms]))

    def __deepcopy__(self, memo: object) -> Self:
        fork = copy.copy(self)  # the model is never written to, so forks share it
        fork._data = copy.copy(self._data)
        fork.arms = [arm.on(fork._data) for arm in self.arms]
        return fork

    def bodies(self) -> list[Body]:
        data = self._data
        pairs = data.contact.geom
        touched = self._model.geom_bodyid[pairs[self._on_links[pairs].any(axis=1)]]
        poses = [from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) for body in self._objects]
        speeds = np.linalg.norm(data.cvel[self._objects, 3:], axis=1).tolist()
        return [Body(T, speed, body in touched) for T, speed, body in zip(poses, speeds, self._objects, strict=True)]

    def put(self, index: int, T_base_object: Array) -> None:
        joint = self._data.joint(self._model.body_jntadr[self._objects[index]])
        joint.qpos[:], joint.qvel[:] = np.concatenate(list(placement(T_base_object).values())), 0

    def snapshot(self) -> Array:
        return self._data.qpos.copy()

    def render(
        self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Array | None = None
    ) -> Rendering:
        qpos = self._data.qpos if snapshot is None else snapshot
        return render_in_strips(partial(self._camera().render, qpos, T_base_camera), K, shape)


class MujocoWorld(MujocoScenery, OneArm):
    def __init__(self, scene: Scene, profile: Profile) -> None:
        super().__init__(scene, Cell.of(profile))

    def step(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        self.arms[0].drive(positions, velocities, gap, force, speed)
        mujoco.mj_step(self._model, self._data, STEPS_PER_TICK)


class SharedMujocoWorld(MujocoScenery):
    def __init__(self, scene: Scene, cell: Cell) -> None:
        super().__init__(scene, cell)
        pieces = {body: Piece(item=index) for index, body in enumerate(self._objects)}
        for number, arm in enumerate(self.arms):
            pieces |= dict.fromkeys(arm.links.tolist(), Piece(number))
            pieces |= {body: Piece(number, finger) for finger, body in enumerate(arm.finger_links.tolist())}
        self._pieces = [pieces.get(body, Piece()) for body in self._model.geom_bodyid.tolist()]
        self._geom_pairs, self._touches, self._touching = b"", Touches(), set[int]()

    def step(self, commands: Sequence[Command], idle: Sequence[bool]) -> None:
        for number, arm in enumerate(self.arms):
            awake = not idle[number] or number in self._touching  # a sleeping arm would feel no contact
            if awake or not arm.asleep:
                arm.drive(*commands[number])
                arm.keep_awake(awake)
        mujoco.mj_step(self._model, self._data, STEPS_PER_TICK)
        pairs = self._data.contact.geom
        if (packed := pairs.tobytes()) != self._geom_pairs:  # in most ticks, the contacts are those of the tick before
            self._geom_pairs = packed
            self._touches = frozenset((self._pieces[a], self._pieces[b]) for a, b in pairs.tolist())
            self._touching = {piece.arm for pair in self._touches for piece in pair}

    def touches(self) -> Touches:
        return self._touches
