"""One arm of a MuJoCo model: its drives and its readings."""

import copy
from typing import Self

import mujoco
import numpy as np

from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.sim_envs.mujoco.model import FINGER_DAMPING, SERVO_LAG

FINGER_STIFFNESS = 20_000.0  # N/m


class MujocoLimb:
    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, profile: Profile, prefix: str, objects: list[int]
    ) -> None:
        """Put the arm at home, with the gripper open. `objects` are the bodies of the scene's objects."""
        self._model, self._objects = model, objects
        joints = [model.joint(prefix + joint.name).id for joint in profile.joints]
        self._slides = [model.joint(prefix + name).id for name in profile.gripper.slides]
        self._arm, self._fingers = model.jnt_qposadr[joints], model.jnt_qposadr[self._slides].tolist()
        self._finger_dofs, self._first_dof = model.jnt_dofadr[self._slides], int(model.jnt_dofadr[joints[0]])
        self._tree = int(model.dof_treeid[self._first_dof])
        first = model.actuator_trnid[:, 0].tolist().index(joints[0])
        self._actuators = slice(first, first + len(joints) + 2)
        self.links = np.flatnonzero(model.body_rootid == model.body(prefix + profile.gripper.link).rootid[0])
        """The arm's bodies, of which the first is its base."""
        self.finger_links = model.jnt_bodyid[self._slides]
        self._is_link = np.isin(range(model.nbody), self.links[1:]) * 1.0
        self._cruising_force = FINGER_DAMPING * profile.gripper.speed / 2
        self._use_data(data)
        data.qpos[self._arm], data.qpos[self._fingers] = profile.home, profile.gripper.max_width / 2

    def on(self, data: mujoco.MjData) -> Self:
        """Return the same arm in a copy of the data."""
        fork = copy.copy(self)
        fork._use_data(data)
        return fork

    def _use_data(self, data: mujoco.MjData) -> None:
        """Store `data` and views of the arrays that every tick uses, since fetching a view from MuJoCo is slow."""
        self._data, self._qpos, self._contact_forces = data, data.qpos, data.cfrc_ext[:, 3:]
        self._servos, self._drives = data.ctrl[self._actuators][:-2], data.ctrl[self._actuators][-2:]
        self._applied, self._sleep_states = data.qfrc_applied, data.tree_asleep

    def drive(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        np.add(positions, SERVO_LAG * velocities, self._servos)  # velocity feed-forward
        # The fingers are damped, so limiting the drive force also limits their speed.
        if force < self._cruising_force:  # a gentle grip closes as fast as any, so it is given what the damping takes
            moving = abs(self._data.qvel[self._finger_dofs].mean())
            force = min(force + FINGER_DAMPING * moving, self._cruising_force)
        drive = min(force, FINGER_DAMPING * speed / 2)
        self._drives.fill(max(-drive, min(drive, FINGER_STIFFNESS * (gap - self.width()) / 2)))

    @property
    def asleep(self) -> bool:
        return bool(self._sleep_states.item(self._tree) >= 0)

    def keep_awake(self, awake: bool) -> None:
        """MuJoCo wakes a body for any applied force whose bits are not all zero, and a new set-point wakes none."""
        self._applied[self._first_dof] = -0.0 if awake else 0.0

    def joints(self) -> Array:
        return self._qpos[self._arm]

    def width(self) -> float:
        return self._qpos.item(self._fingers[0]) + self._qpos.item(self._fingers[1])

    def force(self) -> Array:
        if not self._data.ncon:  # most ticks have no contact
            return np.zeros(3)
        mujoco.mj_rnePostConstraint(self._model, self._data)
        return self._is_link.dot(self._contact_forces)

    def finger_loads(self) -> Array:
        model, data = self._model, self._data
        loads, wrench = np.zeros((len(self._objects), 2)), np.zeros(6)
        pairs = model.geom_bodyid[data.contact.geom]
        for finger, slide in enumerate(self._slides):
            for contact, side in np.argwhere(pairs == model.jnt_bodyid[slide]).tolist():
                if (other := pairs[contact, 1 - side]) in self._objects:
                    mujoco.mj_contactForce(model, data, contact, wrench)
                    on_second = wrench[:3] @ data.contact.frame[contact].reshape(3, 3)
                    loads[self._objects.index(other), finger] += (2 * side - 1) * on_second @ data.xaxis[slide]
        return loads
