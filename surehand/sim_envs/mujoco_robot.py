"""A simulated `Robot` in MuJoCo: servoed joints, a friction grasp, and noisy sensors."""

import copy
from collections.abc import Iterator

import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.errors import RobotError
from surehand.robot.frame import Frame
from surehand.robot.model import CAMERA_SITE
from surehand.robot.poses import Array, from_rotation
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.robot.trajectory import Trajectory, check_limits
from surehand.sim_envs.mujoco_camera import Rendering, render
from surehand.sim_envs.mujoco_model import FINGER_DAMPING, SERVO_LAG, TIMESTEP, build_model, object_body
from surehand.sim_envs.scene import Scene
from surehand.sim_envs.sensors import SensorNoise, to_bytes
from surehand.sim_envs.truth import Truth

STEPS_PER_TICK = 2
TICK = STEPS_PER_TICK * TIMESTEP  # the period of set-points and of the contact guard, seconds
SETTLE = 0.06  # seconds at the end of each motion
EXPOSURE = 0.1  # seconds that a frame costs
START_TOLERANCE = 0.05  # radians between the arm and a trajectory's first point
FINGER_STIFFNESS = 20_000.0  # N/m
GRIP_TIMEOUT, STALL_SPEED, SQUEEZE = 3.0, 0.004, 0.08
FILM_PERIOD = 0.12  # seconds between recorded poses


class MujocoRobot:
    """Implements `Robot`. `truth`, `photograph` and `film` serve scores, labels and reports, never control."""

    engine = "mujoco"

    def __init__(self, scene: Scene, profile: Profile, rng: np.random.Generator, noise: SensorNoise) -> None:
        self.scene, self.profile, self.noise = scene, profile, noise
        self._rng = rng
        self._force_bias, self._noise_seed = rng.normal(0, noise.force_bias, 3), int(rng.integers(2**32))
        self._model = model = build_model(profile, scene)
        self._data = mujoco.MjData(model)
        self._arm = np.array([model.joint(joint.name).qposadr[0] for joint in profile.joints])
        self._fingers = [int(model.joint(name).qposadr[0]) for name in profile.gripper.finger_joints]
        self._links = np.flatnonzero(model.body_rootid == model.body(profile.gripper.link).rootid[0])[1:]
        self._objects = [model.body(object_body(index)).id for index in range(len(scene.objects))]
        self._gap, self._drive = profile.gripper.max_width, profile.gripper.grip_force
        self._recording: list[tuple[float, Array]] = []

        self._data.qpos[self._arm] = self._data.ctrl[:-2] = profile.home
        self._data.qpos[self._fingers] = self._gap / 2
        self.wait(0.12)  # lets the objects find their contacts and fall asleep
        self._data.time = 0.0
        self._recording = [(0.0, self._data.qpos.copy())]

    def __deepcopy__(self, memo: dict[int, object]) -> "MujocoRobot":
        """A fork with the same world and random state. The model is never written to, so forks share it."""
        fork = copy.copy(self)
        fork._data, fork._rng, fork._recording = copy.copy(self._data), copy.deepcopy(self._rng), self._recording[:]
        return fork

    def state(self) -> RobotState:
        return RobotState(self._data.qpos[self._arm], self._width(), self._force(), self._data.time)

    def capture(self) -> Frame:
        self.wait(EXPOSURE)
        mujoco.mj_kinematics(self._model, self._data)
        site = self._data.site(CAMERA_SITE)
        return self.photograph(from_rotation(site.xmat.reshape(3, 3), site.xpos))[0]

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        check_limits(trajectory, self.profile)
        if np.abs(trajectory.positions[0] - self._data.qpos[self._arm]).max() > START_TOLERANCE:
            raise RobotError("The trajectory does not start where the arm is.")
        spline = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
        times = np.minimum(np.arange(TICK / 2, trajectory.duration + SETTLE, TICK), trajectory.duration)
        setpoints = spline(times) + SERVO_LAG * spline(times, 1)  # velocity feed-forward
        baseline = self._true_force()
        jitter = self._rng.normal(0, self.noise.force, (len(times), 3))
        for setpoint, error in zip(setpoints, jitter - baseline, strict=True):
            self._data.ctrl[:-2] = setpoint
            self._tick()
            change = self._true_force() + error
            if change @ change > max_force**2:
                self.stop()
                return False
        return True

    def grip(self, width: float, force: float) -> None:
        gripper = self.profile.gripper
        if not (0 <= width <= gripper.max_width and 0 < force <= gripper.max_force):
            raise RobotError(f"The gripper takes 0 to {gripper.max_width} m and up to {gripper.max_force} N.")
        self._gap, self._drive = width, FINGER_DAMPING * gripper.speed / 2
        if width < self._width():
            self._drive = min(self._drive, force)
        for tick in range(round(GRIP_TIMEOUT / TICK)):
            before = self._width()
            self._tick()
            if tick > 2 and abs(self._width() - before) < STALL_SPEED * TICK:
                break
        self._drive = force
        self.wait(SQUEEZE)

    def stop(self) -> None:
        self._data.ctrl[:-2] = self._data.qpos[self._arm]
        self.wait(3 * SERVO_LAG)

    def wait(self, seconds: float) -> None:
        for _ in range(round(seconds / TICK)):
            self._tick()

    def photograph(self, T_base_camera: Array) -> tuple[Frame, Array]:
        """What the wrist camera would give from any pose, and each pixel's true object index (-1 for none)."""
        camera, rng = self.profile.camera, self._rng
        clean = self._render(self._data, T_base_camera, camera.K, (camera.height, camera.width))
        depth = self.noise.on_depth(clean.depth, clean.facing, camera.min_range, rng)
        rgb, T_reported = self.noise.on_color(clean.rgb, rng), self.noise.on_pose(T_base_camera, rng)
        index = np.full(self._model.nbody, -1)
        index[self._objects] = np.arange(len(self._objects))
        return Frame(rgb, depth, camera.K, T_reported, self._data.time), index[clean.body]

    def truth(self) -> Truth:
        data = self._data
        poses = [from_rotation(data.xmat[body].reshape(3, 3), data.xpos[body]) for body in self._objects]
        touching = self._model.geom_bodyid[data.contact.geom]
        held = touching[np.isin(touching, self._links).any(axis=1)]
        speeds = [float(np.linalg.norm(data.cvel[body, 3:])) for body in self._objects]
        return Truth(self.scene, self.profile, poses, speeds, [body in held for body in self._objects])

    def film(self, T_base_camera: Array, K: Array, shape: tuple[int, int], most: int) -> Iterator[tuple[float, Array]]:
        """At most `most` (time, uint8 image) pairs of everything that has happened, from a fixed camera."""
        data = mujoco.MjData(self._model)
        shots = [*self._recording, (self._data.time, self._data.qpos)]
        for index in np.unique(np.linspace(0, len(shots) - 1, most).round().astype(int)):
            time, data.qpos[:] = shots[index]
            mujoco.mj_kinematics(self._model, data)
            yield time, to_bytes(self._render(data, T_base_camera, K, shape).rgb)

    def _render(self, data: mujoco.MjData, T_base_camera: Array, K: Array, shape: tuple[int, int]) -> Rendering:
        return render(self._model, data, T_base_camera, K, shape, self.scene)

    def _tick(self) -> None:
        data = self._data
        pull = FINGER_STIFFNESS * (self._gap - self._width()) / 2
        data.ctrl[-2:] = max(-self._drive, min(self._drive, pull))
        mujoco.mj_step(self._model, data, STEPS_PER_TICK)
        if self._recording and data.time - self._recording[-1][0] >= FILM_PERIOD:
            self._recording.append((data.time, data.qpos.copy()))

    def _width(self) -> float:
        qpos = self._data.qpos
        return float(qpos[self._fingers[0]] + qpos[self._fingers[1]])

    def _true_force(self) -> Array:
        mujoco.mj_rnePostConstraint(self._model, self._data)
        return self._data.cfrc_ext[self._links, 3:].sum(axis=0)

    def _force(self) -> Array:
        """Noise is drawn from the clock, so that reading the state does not change what happens next."""
        jitter = np.random.default_rng([self._noise_seed, round(self._data.time / TIMESTEP)])
        return self._true_force() + self._force_bias + jitter.normal(0, self.noise.force, 3)
