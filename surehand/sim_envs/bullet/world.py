"""The `World` and the `SharedWorld` in PyBullet."""

import copy
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pybullet

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, from_rotation
from surehand.robot.profile import Profile
from surehand.sim_envs.bullet.camera import Camera, Snapshot
from surehand.sim_envs.bullet.limb import BulletLimb, is_touch
from surehand.sim_envs.bullet.model import TIMESTEP, build_model, placement
from surehand.sim_envs.bullet.urdf import PADS, center_of_mass
from surehand.sim_envs.cell import Cell
from surehand.sim_envs.rendering.strips import render_in_strips
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.world import TICK, Body, Command, OneArm, Piece, Rendering, Touches

STEPS_PER_TICK = round(TICK / TIMESTEP)
MAX_HISTORY = 30_000  # ticks that a fork replays, which are four minutes; this bounds the memory of a long shift


class BulletScenery:
    def __init__(self, scene: Scene, cell: Cell) -> None:
        for profile in cell.profiles:
            arm_for(profile)  # raises InputError for a fault in the URDF, which Bullet would only print
        self._scene, self._cell = scene, cell
        self._camera = cache(lambda: Camera(scene, cell))  # built on first use, and shared by forks
        self._centers = [center_of_mass(item) for item in scene.objects]
        self._build()

    def __deepcopy__(self, memo: object) -> Self:
        """Fork the world by replaying its whole history in a new simulation.

        Bullet's saved states omit the solver's warm-start data, so a restored grasp would diverge from the original.
        A history that grows past `MAX_HISTORY` starts again from such a state, and forks are then only nearly exact.
        """
        fork = copy.copy(self)
        fork._build()
        for method, arguments in self._history:
            method(fork, *arguments)
        return fork

    def _build(self) -> None:
        self._model = model = build_model(self._cell, self._scene)
        self.arms = [BulletLimb(model, *arm) for arm in zip(model.robots, self._cell.profiles, strict=True)]
        self._history: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def _advance(self, *commands: Command) -> None:
        if len(self._history) >= MAX_HISTORY:
            self._history = [(BulletScenery._restore, self._motion_state())]
        kept = tuple((positions.copy(), velocities.copy(), *fingers) for positions, velocities, *fingers in commands)
        self._history.append((BulletScenery._advance, kept))
        for arm, command in zip(self.arms, commands, strict=True):
            arm.drive(*command)
        for _ in range(STEPS_PER_TICK):
            self._model.client.stepSimulation()

    def bodies(self) -> list[Body]:
        touched = {body for arm in self.arms for body, _, _ in arm.contacts()}
        return [
            Body(T, float(np.linalg.norm(self._model.client.getBaseVelocity(body)[0])), body in touched)
            for T, body in zip(self._poses(), self._model.objects, strict=True)
        ]

    def put(self, index: int, T_base_object: Array) -> None:
        self._history.append((BulletScenery.put, (index, T_base_object.copy())))
        client, body = self._model.client, self._model.objects[index]
        client.resetBasePositionAndOrientation(body, *placement(T_base_object, self._centers[index]))
        client.resetBaseVelocity(body, (0, 0, 0), (0, 0, 0))

    def snapshot(self) -> Snapshot:
        return Snapshot(np.array([position for position, _ in self._joint_states()]), self._poses())

    def render(
        self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Snapshot | None = None
    ) -> Rendering:
        return render_in_strips(partial(self._camera().render, snapshot or self.snapshot(), T_base_camera), K, shape)

    def _motion_state(self) -> tuple[list[Any], list[Any]]:
        """Return the position and velocity of each joint, and the pose and velocities of each object."""
        client, objects = self._model.client, self._model.objects
        return self._joint_states(), [
            (client.getBasePositionAndOrientation(b), client.getBaseVelocity(b)) for b in objects
        ]

    def _restore(self, joints: list[Any], objects: list[Any]) -> None:
        self._history.append((BulletScenery._restore, (joints, objects)))
        client, robots = self._model.client, self._model.robots
        numbers = [(robot.body, joint) for robot in robots for joint in robot.arm + robot.fingers]
        for joint, state in zip(numbers, joints, strict=True):
            client.resetJointState(*joint, *state)
        for body, (pose, velocities) in zip(self._model.objects, objects, strict=True):
            client.resetBasePositionAndOrientation(body, *pose)
            client.resetBaseVelocity(body, *velocities)

    def _joint_states(self) -> list[tuple[float, float]]:
        """Return the position and velocity of every joint and finger, arm by arm."""
        read = self._model.client.getJointStates
        return [state[:2] for robot in self._model.robots for state in read(robot.body, robot.arm + robot.fingers)]

    def _poses(self) -> list[Array]:
        poses = []
        for body, center in zip(self._model.objects, self._centers, strict=True):
            position, quaternion = self._model.client.getBasePositionAndOrientation(body)
            rotation = np.reshape(pybullet.getMatrixFromQuaternion(quaternion), (3, 3))
            poses.append(from_rotation(rotation, position - rotation @ center))
        return poses


class BulletWorld(BulletScenery, OneArm):
    def __init__(self, scene: Scene, profile: Profile) -> None:
        super().__init__(scene, Cell.of(profile))

    def step(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        self._advance((positions, velocities, gap, force, speed))


class SharedBulletWorld(BulletScenery):
    def __init__(self, scene: Scene, cell: Cell) -> None:
        super().__init__(scene, cell)
        self._pieces = {(body, -1): Piece(item=index) for index, body in enumerate(self._model.objects)}
        for number, robot in enumerate(self._model.robots):
            self._pieces |= {(robot.body, link): Piece(number) for link in (-1, *robot.links.values())}
            for finger, (link, pad) in enumerate(zip(robot.fingers, PADS, strict=True)):
                self._pieces[robot.body, link] = self._pieces[robot.body, robot.links[pad]] = Piece(number, finger)

    def step(self, commands: Sequence[Command], idle: Sequence[bool]) -> None:
        self._advance(*commands)

    def touches(self) -> Touches:
        points, piece, cell = self._model.client.getContactPoints, self._pieces.get, Piece()
        if not any(points(robot.body) for robot in self._model.robots):
            return Touches()
        return frozenset(
            (piece((a, link_a), cell), piece((b, link_b), cell))
            for _, a, b, link_a, link_b, _, _, _, gap, pressing, *_ in points()
            if is_touch(gap, pressing)
        )
