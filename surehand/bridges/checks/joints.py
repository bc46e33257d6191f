"""Checks that reported joints and gaps are ones that the profile's robot could have."""

from collections.abc import Sequence

import numpy as np

from surehand.errors import LinkLost, RobotError
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

JOINT_REST_TOLERANCE = 0.001  # radians within which a joint counts as not moving: half a millimetre at the tool
RANGE_SLACK = 0.05  # radians; a profile's ranges may be a little narrower than the arm's
MAX_JUMP = 0.15  # radians beyond what twice the top speed allows; the margin is wide because stamps jitter
GAP_SLACK = 0.1  # share of the gripper's travel by which a reading may lie outside that travel
STOP_UNCONFIRMED = (
    "The arm was not seen to stop, and may finish its last motion: use the emergency stop if it must not."
)


class JointCheck:
    def __init__(self, profile: Profile, names: Sequence[str]) -> None:
        """`names` are the driver's names for the joints, in the profile's order."""
        self._joints, self._names = profile.joints, names
        self._range = profile.per_joint("range").T + np.array([[-RANGE_SLACK], [RANGE_SLACK]])
        self._speeds = profile.per_joint("velocity")

    def require_in_range(self, joints: Array) -> None:
        """Raise `ValueError` if a joint reads outside its range."""
        if (outside := (joints < self._range[0]) | (joints > self._range[1])).any():
            j = outside.argmax()
            raise ValueError(f"{self._names[j]} reads {joints[j]:.3g}, outside {self._joints[j].range} rad")

    def jumped(self, before: Array, after: Array, seconds: float) -> str | None:
        """Return the name of a joint that cannot have moved so far in this time, or None if all can."""
        jumps = np.abs(after - before) - 2 * self._speeds * seconds
        return self._names[jumps.argmax()] if jumps.max() > MAX_JUMP else None

    def require_near(self, joints: Array, wanted: Array, tolerance: float, verb: str, place: str) -> None:
        """Raise `RobotError` if a joint is more than `tolerance` radians from where it should be."""
        errors = np.abs(joints - wanted)
        if errors.max() > tolerance:
            raise RobotError(f"{self._names[errors.argmax()]} {verb} {errors.max():.3f} rad from {place}.")


def is_within_travel(share: float) -> bool:
    """Whether the fingers can be open by this share of their travel."""
    return -GAP_SLACK <= share <= 1 + GAP_SLACK


def require_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("it holds a NaN or an infinity")
    return values


def resample_path(positions: Array, spacing: float) -> Array:
    """Return the path with evenly spaced points, between which no joint turns by more than `spacing` radians."""
    travel = np.concatenate([[0.0], np.abs(np.diff(positions, axis=0)).max(axis=1).cumsum()])
    even = np.linspace(0, travel[-1], int(travel[-1] / spacing) + 2)
    return np.column_stack([np.interp(even, travel, joint) for joint in positions.T])


def distance_to_path(path: Array, joints: Array) -> float:
    """Return the largest joint error, in radians, at the nearest point of a resampled path."""
    return float(np.abs(path - joints).max(axis=1).min())


def with_stop_unconfirmed(error: RobotError) -> RobotError:
    """Return the error with a warning added. A lost link stays a `LinkLost`, and no other fault becomes one."""
    kind = LinkLost if isinstance(error, LinkLost) else RobotError
    return kind(f"{str(error).rstrip('.')}. {STOP_UNCONFIRMED}")
