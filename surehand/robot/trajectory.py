"""Times joint paths to stay within the arm's limits, and checks trajectories against those limits."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline

from surehand.errors import RobotError
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

TRAJECTORY_POINTS = 101  # points in each trajectory; the robot's controller interpolates between them
PEAK_TO_MEAN = 1.875  # the ratio of peak speed to mean speed in a minimum-jerk motion
MIN_DURATION = 0.1  # seconds


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A motion that ends at rest. It also starts at rest, unless it takes over from another in a stream."""

    times: Array
    """(K,) seconds, rising from 0."""
    positions: Array
    """(K, n) radians."""
    velocities: Array
    """(K, n) radians per second."""

    @property
    def duration(self) -> float:
        return float(self.times[-1])


def curve(waypoints: Array, progress: Array) -> Array:
    """Evaluate the smooth joint path through evenly spaced `waypoints` (M, n), at `progress` in [0, 1]."""
    if len(waypoints) == 2:
        return waypoints[0] + progress[:, None] * (waypoints[1] - waypoints[0])
    return waypoints[0] + _weights(len(waypoints))(progress) @ (waypoints - waypoints[0])


@lru_cache(maxsize=128)
def _weights(count: int) -> CubicSpline:
    """Return a spline of the waypoints' weights. A spline is linear in its waypoints, so paths share the fit."""
    return CubicSpline(np.linspace(0, 1, count), np.eye(count))


def time_scaled(waypoints: Array, profile: Profile, at_least: float = 0.0) -> Trajectory:
    """Return the fastest minimum-jerk trajectory along the path that stays within `speed_fraction` of every limit.

    `at_least` is the shortest duration allowed, in seconds.
    """
    phase = np.linspace(0, 1, TRAJECTORY_POINTS)
    positions = curve(waypoints, phase**3 * (10 - 15 * phase + 6 * phase**2))
    duration = max(MIN_DURATION, at_least)
    for order, (_, peak, limit) in enumerate(_peaks(phase, positions, profile), start=1):
        duration = max(duration, float((peak / (limit * profile.motion.speed_fraction)).max()) ** (1 / order))
    times = phase * duration
    velocities = np.gradient(positions, times[1], axis=0)
    velocities[[0, -1]] = 0
    # A driver joins the points by cubics. At a sharp bend those accelerate harder than the points' differences show.
    slopes, starts, ends = np.diff(positions, axis=0) / times[1], velocities[:-1], velocities[1:]
    peaks = np.abs([3 * slopes - 2 * starts - ends, 3 * slopes - starts - 2 * ends]).max(axis=(0, 1)) * 2 / times[1]
    stretch = max(1.0, float((peaks / profile.per_joint("acceleration")).max())) ** 0.5
    return Trajectory(times * stretch, positions, velocities / stretch)


def check_limits(trajectory: Trajectory, profile: Profile) -> None:
    """Raise `RobotError` unless the trajectory is well formed and within every joint's limits."""
    times, positions = trajectory.times, trajectory.positions
    shape = (len(times), len(profile.joints))
    if len(times) < 2 or positions.shape != shape or trajectory.velocities.shape != shape:
        raise RobotError(f"A trajectory needs two or more points, each with {shape[1]} positions and velocities.")
    if not all(np.isfinite(part).all() for part in (times, positions, trajectory.velocities)):
        raise RobotError("The trajectory holds a NaN or an infinity.")
    if times[0] != 0 or (np.diff(times) <= 0).any():
        raise RobotError("A trajectory's times must rise from 0.")
    low, high = profile.per_joint("range").T
    outside = ((positions < low) | (positions > high)).any(axis=0)
    if outside.any():
        raise RobotError(f"The trajectory leaves the range of {profile.joints[outside.argmax()].name}.")
    for name, peak, limit in _peaks(times, positions, profile):
        if (peak > limit * 1.001).any():
            j = (peak / limit).argmax()
            raise RobotError(f"The {name} of {profile.joints[j].name} reaches {peak[j]:.3g}; its limit is {limit[j]}.")


def _peaks(times: Array, positions: Array, profile: Profile) -> list[tuple[str, Array, Array]]:
    """Return (name, peaks, limits) for the joints' velocity, acceleration and jerk, by finite differences."""
    peaks = []
    for name in ("velocity", "acceleration", "jerk"):
        positions = np.diff(positions, axis=0) / np.diff(times)[:, None]
        times = (times[1:] + times[:-1]) / 2
        peaks.append((name, np.abs(positions).max(axis=0, initial=0.0), profile.per_joint(name)))
    return peaks
