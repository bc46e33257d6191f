"""Weighs an object with a force sensor whose offset depends on the arm's pose and on how the arm got there.

The arm repeats a short straight motion, the stroke, and reads the force at both of its ends. It takes one series of
readings empty and one loaded, at the same pose. An offset that depends on the pose or on the direction of travel is
then equal in both series, and cancels. What does not repeat shows as scatter, which sets both the number of strokes and
the error of the result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, unit
from surehand.robot.protocol import Robot
from surehand.skills.motion.planner import Leg, Planner, back_out, follow

# Metres, tried in turn. The longest equals the approach to the object. Any change of offset that the approach causes
# between the two series then also appears as scatter within each series.
STROKE_LENGTHS = (0.1, 0.05, 0.02)
MIN_TURN = 0.015  # radians through which each joint moves in a stroke, enough to reverse its friction
MAX_CREEP = 0.0008  # metres; if the fingers close by more, the object is slipping and the strokes end
STROKE_SPEED_SHARE = 0.3  # share of the tool's top speed, so that the object does not slip
MIN_CYCLES_EMPTY, MIN_CYCLES_LOADED, MAX_CYCLES = 3, 2, 30  # a cycle is one stroke out and one back
WANTED_PRECISION = 0.1  # each series' standard error, as a share of the threshold weight between full and empty
DECISIVE_SIGMAS = 4.0  # the loaded series ends early once the weight is this many standard errors from the threshold
MIN_CORRELATION_SIGMAS = 1.0  # a correlation of successive readings counts once it is this many standard errors
MAX_CORRELATION = 0.95  # a cap, since the error grows without bound as the correlation nears 1
TWO_SIGMA_QUANTILE = 0.977  # the quantile at which Student's t widens an error that was estimated from few readings


class Touched(Exception):
    """A contact stopped a stroke. The arm is back at the stroke's start."""


@dataclass(frozen=True)
class Weight:
    """A measured weight, in newtons."""

    value: float
    error: float
    """One standard error."""


def plan_stroke(planner: Planner, joints: Array) -> Leg:
    """Return a clear stroke from `joints`, upwards or towards the base. If none is clear, its length is zero."""
    inward = -unit(planner.arm.tool_pose(joints)[:3, 3] * (1, 1, 0))
    strokes = (planner.line(joints, length * way, careful=False) for length in STROKE_LENGTHS for way in (UP, inward))
    turning = (_turning_every_joint(leg) for leg in strokes if leg is not None)
    return next(filter(planner.is_clear, turning), Leg(np.array([joints, joints])))


def _turning_every_joint(leg: Leg) -> Leg:
    """Return the leg, changed so that every joint turns by at least `MIN_TURN`.

    A joint that stands still keeps the friction of its last motion, which differs between the two series.
    """
    idle = np.abs(leg.end - leg.waypoints[0]) < MIN_TURN
    extra = np.where(idle, leg.waypoints[0] + MIN_TURN - leg.end, 0.0)
    return Leg(leg.waypoints + np.linspace(0, 1, len(leg.waypoints))[:, None] * extra)


def downward_force(robot: Robot) -> float:
    return float(-robot.state().force[2])


class Scale:
    """One weighing. Call `tare` with the gripper empty and `weigh` with it loaded, both at the stroke's start."""

    def __init__(self, robot: Robot, arm: Arm, threshold_weight: float, max_force: float) -> None:
        """`threshold_weight` is the weight in newtons that the result will be compared with."""
        self._robot, self._arm, self._threshold_weight, self._max_force = robot, arm, threshold_weight, max_force
        self._empty = np.empty((0, 2))

    def tare(self, stroke: Leg) -> float:
        """Read the sensor with no load until its mean is known well enough. Return that mean."""
        self._empty = self._series(stroke, MIN_CYCLES_EMPTY, lambda empty: self._is_precise(empty, _scatter(empty)))
        return float(self._empty.mean())

    def weigh(self, stroke: Leg) -> Weight:
        """Read the sensor with the load until the result is decisive or precise, or the object begins to slip."""
        gap = self._robot.state().gripper_width

        def is_enough(loaded: Array) -> bool:
            if self._robot.state().gripper_width < gap - MAX_CREEP:
                return True
            weight = self._weight(loaded)
            decisive = abs(weight.value - self._threshold_weight) > DECISIVE_SIGMAS * weight.error
            return decisive or self._is_precise(loaded, _scatter(self._empty, loaded))

        return self._weight(self._series(stroke, MIN_CYCLES_LOADED, is_enough))

    def _weight(self, loaded: Array) -> Weight:
        error = _scatter(self._empty, loaded) * math.sqrt(1 / self._empty.size + 1 / loaded.size)
        return Weight(float(loaded.mean() - self._empty.mean()), error)

    def _is_precise(self, readings: Array, scatter: float) -> bool:
        return scatter / math.sqrt(readings.size) <= WANTED_PRECISION * self._threshold_weight

    def _series(self, stroke: Leg, min_cycles: int, is_enough: Callable[[Array], bool]) -> Array:
        """Return the readings (cycles, 2) at the far and the near end of the stroke."""
        cycles: list[list[float]] = []
        while len(cycles) < min_cycles or (len(cycles) < MAX_CYCLES and not is_enough(np.array(cycles))):
            cycles.append([self._read_after(leg, stroke) for leg in (stroke, stroke.reversed())])
        return np.array(cycles)

    def _read_after(self, leg: Leg, stroke: Leg) -> float:
        rest = Leg(np.array([leg.end, leg.end]))  # lets the arm and the sensor's filter settle
        if not follow(self._robot, self._arm, [leg, rest], self._max_force, STROKE_SPEED_SHARE):
            back_out(self._robot, self._arm, stroke)
            raise Touched
        return downward_force(self._robot)


def _scatter(*series: Array) -> float:
    """Return the effective standard deviation of one reading: a mean of n readings has this error over sqrt(n).

    The estimate pools the variation among the readings at each end of the stroke. If the offset drifts, successive
    readings are correlated, so the estimate is widened as for a first-order autoregressive process.
    """
    residuals = [(readings - readings.mean(axis=0)).ravel() for readings in series]
    count, squares = sum(map(len, residuals)), sum(float(each @ each) for each in residuals)
    correlation = sum(float(each[1:] @ each[:-1]) for each in residuals) / max(squares, 1e-12)
    widening = 1.0
    if correlation > MIN_CORRELATION_SIGMAS / math.sqrt(count):
        unbiased = min(correlation + len(series) * (1 + 3 * correlation) / count, MAX_CORRELATION)
        widening = math.sqrt((1 + unbiased) / (1 - unbiased))
    freedom = count - 2 * len(series)
    return widening * math.sqrt(squares / freedom) * float(stdtrit(freedom, TWO_SIGMA_QUANTILE)) / 2
