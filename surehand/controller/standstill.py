"""A stand-in for the robot, for users who only want assessments and move the arm themselves."""

import numbers
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from surehand.errors import InputError
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState

# How far a reading may lie outside its range: radians for a joint, a tenth as many metres for the gripper.
RANGE_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Standstill:
    """A `Robot` that reports a fixed state and refuses to move or to capture."""

    profile: Profile
    reading: RobotState

    @staticmethod
    def at_home(profile: Profile) -> "Standstill":
        return Standstill(profile, RobotState(np.array(profile.home), profile.gripper.max_width, np.zeros(3), 0.0))

    def but(self, joints: ArrayLike | None, gripper_width: float | None) -> "Standstill":
        """Return a copy with the given joints and gripper width. None keeps the present value."""
        reading, widest = self.reading, self.profile.gripper.max_width
        if joints is not None:
            reading = replace(reading, joints=self._checked_joints(joints))
        if gripper_width is not None:
            if not (
                isinstance(gripper_width, numbers.Real)
                and -RANGE_TOLERANCE / 10 <= gripper_width <= widest + RANGE_TOLERANCE / 10
            ):
                raise InputError(f"gripper_width is in metres, from 0 to {widest:g}; got {gripper_width!r}.")
            reading = replace(reading, gripper_width=min(max(float(gripper_width), 0.0), widest))
        return replace(self, reading=reading)

    def state(self) -> RobotState:
        return self.reading

    def refuse(self, *arguments: object, **named: object) -> NoReturn:
        raise InputError(
            "There is no robot to move: a Controller made from a profile can only assess. Give it a Robot."
        )

    capture = capture_from = follow = grip = refuse

    def stop(self) -> None:
        """Do nothing, since this robot never moves."""

    def _checked_joints(self, joints: ArrayLike) -> np.ndarray:
        known = self.profile.joints
        wanted = f"joints must be {len(known)} angles in radians, from {known[0].name} to {known[-1].name}"
        try:
            angles = np.array(joints, dtype=float).reshape(len(known))
        except (TypeError, ValueError):
            raise InputError(f"{wanted}, without the fingers; got {joints!r}.") from None
        for joint, angle in zip(known, angles, strict=True):
            if not joint.range[0] - RANGE_TOLERANCE <= angle <= joint.range[1] + RANGE_TOLERANCE:
                raise InputError(f"{wanted}; {joint.name} is {angle:g}, outside its range {list(joint.range)}.")
        return angles
