"""`Schedule`: where a stream of trajectories puts the arm at each time on the robot's clock."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.errors import RobotError
from surehand.robot.poses import Array
from surehand.robot.trajectory import Trajectory

# How far a trajectory's first point may be from the motion that it replaces, in radians and radians per second. A
# clock that counts from 1970 is rounded to a quarter of a microsecond, which these allow for.
JOIN_TOLERANCE, JOIN_SPEED_TOLERANCE = 1e-4, 1e-3


@dataclass(frozen=True, eq=False)
class Schedule:
    """Each trajectory runs from its start until the next one's. The last runs to its end, where the arm rests."""

    parts: tuple[tuple[float, CubicHermiteSpline], ...] = ()

    @property
    def end(self) -> float:
        start, spline = self.parts[-1]
        return start + float(spline.x[-1])

    def then(self, trajectory: Trajectory, start: float, now: float) -> "Schedule":
        """Return the schedule in which `trajectory` takes over at `start`, without the parts that are over by `now`."""
        spline = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
        return Schedule((*self.parts[self._index(now) :], (start, spline)))

    def at(self, time: float) -> tuple[Array, Array]:
        """Return the joints' positions and velocities."""
        start, spline = self.parts[self._index(time)]
        since = min(max(time - start, 0.0), spline.x[-1])
        return spline(since), spline(since, 1)

    def check_join(self, trajectory: Trajectory, start: float) -> None:
        """Raise `RobotError` unless the trajectory can take over at `start` without a jump."""
        if not start >= self.parts[-1][0]:
            raise RobotError("A trajectory cannot start before the one that it replaces.")
        joints, velocities = self.at(start)
        away = np.abs(trajectory.positions[0] - joints).max()
        faster = np.abs(trajectory.velocities[0] - velocities).max()
        if away > JOIN_TOLERANCE or faster > JOIN_SPEED_TOLERANCE:
            raise RobotError(
                f"The trajectory does not continue the motion under way: it starts {away:.3g} rad and "
                f"{faster:.3g} rad/s from it."
            )

    def _index(self, time: float) -> int:
        return max(0, sum(start <= time for start, _ in self.parts) - 1)
