"""`MotionMonitor`: checks each reading during a motion for contact, bad data and deviation from the path."""

from dataclasses import dataclass

import numpy as np

from surehand.bridges.ros.readings import Readings
from surehand.robot.poses import Array


@dataclass
class MotionMonitor:
    path: Array
    """(K, n) radians. The points are so dense that the distance to the nearest one is the distance to the path."""
    tolerance: float
    resting_force: Array
    max_force: float
    touched: bool = False
    fault: str = ""
    _checked: int = -1

    def must_stop(self, readings: Readings) -> bool:
        """Return True the first time that the readings require a stop, and False before and after."""
        if self.touched or self.fault:
            return False
        joints, change = readings.joints, readings.smooth_force - self.resting_force
        if any(stream.invalid for stream in readings.streams) or readings.force_problem():
            self.fault = readings.problem()
        elif change @ change > self.max_force**2:
            self.touched = True
        elif joints.count != self._checked and joints.value is not None:
            # Compare with the path, not the set-point, because a speed slider may slow the arm by any amount.
            self._checked, off = joints.count, np.abs(self.path - joints.value).max(axis=1).min()
            if off > self.tolerance:
                self.fault = f"The arm left its path by {off:.2f} rad. Check ros.arm.joints and the controller."
        return self.touched or bool(self.fault)


def resample_path(positions: Array, spacing: float) -> Array:
    """Return the path with evenly spaced points, between which no joint turns by more than `spacing` radians."""
    travel = np.concatenate([[0.0], np.abs(np.diff(positions, axis=0)).max(axis=1).cumsum()])
    even = np.linspace(0, travel[-1], int(travel[-1] / spacing) + 2)
    return np.column_stack([np.interp(even, travel, joint) for joint in positions.T])
