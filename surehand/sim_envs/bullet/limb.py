"""One arm of a PyBullet simulation: its drives and its readings."""

from collections.abc import Iterator

import numpy as np
import pybullet

from surehand.robot.poses import Array, unit
from surehand.robot.profile import Profile
from surehand.sim_envs.bullet.model import Model, Robot
from surehand.sim_envs.bullet.urdf import PADS
from surehand.sim_envs.world import TICK

SERVO_GAIN = 0.1  # the share of a joint's position error that its motor corrects in one step
FINGER_GAIN = 40.0  # 1/s; the speed of the gap between the fingers, per metre of error
FINGER_ACCELERATION = 3.0  # m/s^2 of the gap: a geared drive does not snap shut when its load slips away
MAX_CONTACT_GAP = 1e-4  # metres; Bullet also lists pairs that are merely near


class BulletLimb:
    def __init__(self, model: Model, robot: Robot, profile: Profile) -> None:
        self._model, self._robot, self._efforts = model, robot, profile.per_joint("effort").tolist()

    def drive(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        client, robot = self._model.client, self._robot
        client.setJointMotorControlArray(
            robot.body,
            robot.arm,
            pybullet.POSITION_CONTROL,
            targetPositions=positions.tolist(),
            targetVelocities=velocities.tolist(),
            forces=self._efforts,
            positionGains=[SERVO_GAIN] * len(robot.arm),
        )
        first, second = client.getJointStates(robot.body, robot.fingers)
        width, rate = first[0] + second[0], first[1] + second[1]
        fastest = min(speed, abs(rate) + FINGER_ACCELERATION * TICK)
        opening = max(-fastest, min(fastest, FINGER_GAIN * (gap - width)))
        client.setJointMotorControlArray(
            robot.body, robot.fingers, pybullet.VELOCITY_CONTROL, targetVelocities=[opening / 2] * 2, forces=[force] * 2
        )

    def joints(self) -> Array:
        return np.array(self.positions(self._robot.arm))

    def width(self) -> float:
        return sum(self.positions(self._robot.fingers))

    def force(self) -> Array:
        return sum((force for _, _, force in self.contacts()), np.zeros(3))

    def finger_loads(self) -> Array:
        model, robot = self._model, self._robot
        loads, pads = np.zeros((len(model.objects), 2)), [robot.links[pad] for pad in PADS]
        first, second = (np.array(model.client.getLinkState(robot.body, pad)[4]) for pad in pads)
        outwards = unit(first - second), unit(second - first)
        for body, link, force in self.contacts():
            for finger in (0, 1):
                if body in model.objects and link in (pads[finger], robot.fingers[finger]):
                    loads[model.objects.index(body), finger] += force @ outwards[finger]
        return loads

    def positions(self, joints: list[int]) -> list[float]:
        return [state[0] for state in self._model.client.getJointStates(self._robot.body, joints)]

    def contacts(self) -> Iterator[tuple[int, int, Array]]:
        """Yield the other body, the link and the force in newtons on the link, for each contact of a moving link."""
        client, robot = self._model.client, self._robot.body
        if not client.getContactPoints(robot):
            return
        # Asked for one body's contacts, PyBullet swaps pairs to put it first, but leaves their friction unswapped.
        for _, a, b, link_a, link_b, _, _, normal, gap, pressing, along, u, across, v in client.getContactPoints():
            other, link, sign = (b, link_a, 1) if a == robot else (a, link_b, -1)
            if robot in (a, b) and link >= 0 and is_touch(gap, pressing):
                yield other, link, sign * np.dot((pressing, along, across), (normal, u, v))


def is_touch(gap: float, pressing: float) -> bool:
    """Whether a point that Bullet lists, with this gap in metres and this force in newtons, is a real contact."""
    return pressing > 0 or gap < MAX_CONTACT_GAP
