"""The `World` in PyBullet."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pybullet

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, from_rotation
from surehand.robot.profile import Profile
from surehand.sim_envs.bullet_camera import Camera, Snapshot
from surehand.sim_envs.bullet_model import TIMESTEP, build_model, placement
from surehand.sim_envs.bullet_urdf import center_of_mass
from surehand.sim_envs.scene import Scene
from surehand.sim_envs.world import TICK, Body, Rendering

STEPS = round(TICK / TIMESTEP)
SERVO_GAIN = 0.1  # share of a joint's position error that its motor mends in a step
FINGER_GAIN = 40.0  # m/s of the gap's speed for each metre of its error
TOUCHING = 1e-4  # metres; Bullet also lists pairs that are merely near


class BulletWorld:
    def __init__(self, scene: Scene, profile: Profile) -> None:
        arm_for(profile)  # names any fault in the URDF, which Bullet would only print
        self._scene, self._profile = scene, profile
        self._model = build_model(profile, scene)
        self._camera = cache(lambda: Camera(scene, profile))  # built at the first picture, and shared by forks
        self._centers = [center_of_mass(item) for item in scene.objects]
        self._efforts = profile.per_joint("effort").tolist()
        self._history: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def __deepcopy__(self, memo: object) -> "BulletWorld":
        """Replays all that has happened in a new simulation.

        Bullet's saved states leave out what its solver remembers, so a restored grasp would go its own way.
        """
        fork = copy.copy(self)
        fork._model, fork._history = build_model(self._profile, self._scene), []
        for method, arguments in self._history:
            method(fork, *arguments)
        return fork

    def step(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        self._history.append((BulletWorld.step, (positions.copy(), velocities.copy(), gap, force, speed)))
        client, robot = self._model.client, self._model.robot
        client.setJointMotorControlArray(
            robot.body,
            robot.arm,
            pybullet.POSITION_CONTROL,
            targetPositions=positions.tolist(),
            targetVelocities=velocities.tolist(),
            forces=self._efforts,
            positionGains=[SERVO_GAIN] * len(robot.arm),
        )
        opening = max(-speed, min(speed, FINGER_GAIN * (gap - self.width())))
        client.setJointMotorControlArray(
            robot.body, robot.fingers, pybullet.VELOCITY_CONTROL, targetVelocities=[opening / 2] * 2, forces=[force] * 2
        )
        for _ in range(STEPS):
            client.stepSimulation()

    def joints(self) -> Array:
        return np.array(self._positions(self._model.robot.arm))

    def width(self) -> float:
        return sum(self._positions(self._model.robot.fingers))

    def force(self) -> Array:
        total = np.zeros(3)
        for contact in self._contacts():
            normal, _, pressing, first, first_axis, second, second_axis = contact[7:14]
            total += np.dot((pressing, first, second), (normal, first_axis, second_axis))
        return total

    def bodies(self) -> list[Body]:
        touched = {contact[2] for contact in self._contacts() if contact[8] < TOUCHING or contact[9] > 0}
        return [
            Body(T, float(np.linalg.norm(self._model.client.getBaseVelocity(body)[0])), body in touched)
            for T, body in zip(self._poses(), self._model.objects, strict=True)
        ]

    def put(self, index: int, T_base_object: Array) -> None:
        self._history.append((BulletWorld.put, (index, T_base_object.copy())))
        client, body = self._model.client, self._model.objects[index]
        client.resetBasePositionAndOrientation(body, *placement(T_base_object, self._centers[index]))
        client.resetBaseVelocity(body, (0, 0, 0), (0, 0, 0))

    def snapshot(self) -> Snapshot:
        robot = self._model.robot
        return Snapshot(np.array(self._positions(robot.arm + robot.fingers)), self._poses())

    def render(
        self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Snapshot | None = None
    ) -> Rendering:
        return self._camera().render(snapshot or self.snapshot(), T_base_camera, K, shape)

    def _positions(self, joints: list[int]) -> list[float]:
        return [state[0] for state in self._model.client.getJointStates(self._model.robot.body, joints)]

    def _contacts(self) -> list[tuple[Any, ...]]:
        """Those of the robot's moving links, as PyBullet lists them with the robot as body A."""
        return [contact for contact in self._model.client.getContactPoints(self._model.robot.body) if contact[3] >= 0]

    def _poses(self) -> list[Array]:
        poses = []
        for body, center in zip(self._model.objects, self._centers, strict=True):
            position, quaternion = self._model.client.getBasePositionAndOrientation(body)
            rotation = np.reshape(pybullet.getMatrixFromQuaternion(quaternion), (3, 3))
            poses.append(from_rotation(rotation, position - rotation @ center))
        return poses
