"""Times any joint path, from rest or from a moving start, as fast as the arm's limits and the path's own pace allow.

The path's corners are rounded by a quadratic B-spline, along which a backward and a forward pass find the speed. That
motion is sampled at a fixed period, and the samples are the control points of a cubic B-spline in time. A B-spline
stays within the bounds of its control points and of their differences, so the result keeps the joints' ranges, speeds
and accelerations, and the period limits its jerk. Two motions that share three control points join smoothly.
"""

import math

import numpy as np

from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths
from surehand.robot.trajectory import Trajectory

MIN_PERIOD, MAX_PERIOD = 0.025, 0.08  # seconds between control points; a longer period would cut corners by over 2 mm
MAX_STEP = 0.25  # radians; longer steps are split, so that only the corners between them are rounded
MIN_STEP_SECONDS = 1e-3
SAMPLES = 4  # places in each step at which the limits are evaluated
SPEED_SHARE = 0.97  # of each speed limit; the rest allows for the motion between those places
RANGE_MARGIN = 1e-6  # radians kept from the ends of a range, against rounding
JOIN_STEPS = 4  # a motion that starts beside its path merges with it over this many steps
# A moving arm first goes straight on for half a step. If it cannot then turn in time, that is stretched by these.
LEAD_IN_FACTORS = (1.0, 1.15, 1.5, 2.2, 3.5, 6.0)
MAX_LEAD_IN_STEPS = 4  # limits the time for which an arm that barely moves goes straight on
NUDGE = 1e-4  # steps, for the tool's velocity by finite differences


class Timing:
    def __init__(self, arm: Arm) -> None:
        profile, self._arm = arm.profile, arm
        self._speeds, accelerations, jerks = (
            profile.per_joint(name) * profile.motion.speed_fraction for name in ("velocity", "acceleration", "jerk")
        )
        # An acceleration may reverse within one period.
        self.period = float(np.clip((2 * accelerations / jerks).max(), MIN_PERIOD, MAX_PERIOD))
        self._accelerations = np.minimum(accelerations, jerks * self.period / 2)
        self._low, self._high = (profile.per_joint("range") + np.array([RANGE_MARGIN, -RANGE_MARGIN])).T

    def at_rest(self, joints: Array) -> Array:
        """Return the control points (3, n) of an arm that stands still."""
        return np.tile(joints.clip(self._low, self._high), (3, 1))

    def extended(
        self, controls: Array, path: Array, step_seconds: float, tool_speed: float
    ) -> tuple[Array, Array] | None:
        """Continue `controls` (3 or more, n) along `path` (K, n) to rest at its end, at `step_seconds` a step or more.

        The motion joins the path ahead of the last control point. Return all control points, and the time at which
        each point of the path is passed. Return None if the arm is moving and cannot turn onto the path.
        """
        path = np.vstack([path, path[-1:]] if len(path) == 1 else [path]).clip(self._low, self._high)
        count, parts = len(path), max(1, math.ceil(np.abs(np.diff(path, axis=0)).max() / MAX_STEP))
        path = between(path, np.arange((count - 1) * parts + 1) / parts)
        step_seconds = max(step_seconds / parts, MIN_STEP_SECONDS)
        start, velocity = controls[-1], (controls[-1] - controls[-2]) / self.period
        for lead_in in self._lead_ins(path, start, velocity, step_seconds):
            ahead = start + velocity * lead_in / 2
            if ((ahead < self._low - RANGE_MARGIN / 2) | (ahead > self._high + RANGE_MARGIN / 2)).any():
                break
            places, joined = _joined(path, ahead)
            corners = np.vstack([2 * start - ahead, ahead, joined.clip(self._low, self._high), path[-1]])
            pace = step_seconds * (places[1] - places[0])
            if (rates := self._rates(corners, max(pace, MIN_STEP_SECONDS), tool_speed, lead_in)) is not None:
                times = np.append(0, np.cumsum(2 / SAMPLES / (rates[:-1] + rates[1:])))
                samples = _rounded(corners, _progress(times, rates, self.period))[0]
                passed = np.interp(np.arange(count) * parts, places, times[SAMPLES // 2 :: SAMPLES])
                stop = np.tile(path[-1], (3, 1))
                return np.vstack([controls, samples, stop]), passed + (len(controls) - 2) * self.period
        return None

    def trajectory(self, controls: Array) -> Trajectory:
        """Return the cubic B-spline with these control points. It starts near the second and ends near the last."""
        positions = controls[1:-1] + np.diff(controls, 2, axis=0) / 6
        velocities = (controls[2:] - controls[:-2]) / (2 * self.period)
        return Trajectory(np.arange(len(positions)) * self.period, positions, velocities)

    def _lead_ins(self, path: Array, start: Array, velocity: Array, step_seconds: float) -> list[float]:
        """Return the seconds to try for the first step, in which the arm keeps its velocity. Zero stands for rest."""
        if not velocity.any():
            return [0.0]
        step = min(int(_nearest(path, start)) + 1, len(path) - 2)
        even = float(np.linalg.norm(path[step + 1] - path[step]) / np.linalg.norm(velocity))
        step_seconds = max(step_seconds, self.period)
        return [min(max(even, step_seconds), MAX_LEAD_IN_STEPS * step_seconds) * each for each in LEAD_IN_FACTORS]

    def _rates(self, corners: Array, step_seconds: float, tool_speed: float, lead_in: float) -> Array | None:
        """Return the steps a second at each sample of the rounded path, or None if the start is too fast for it."""
        bends = (np.abs(np.diff(corners, 2, axis=0)) / self._accelerations).max(axis=1).repeat(SAMPLES)
        if 0 < lead_in**2 < bends[0]:  # the first turn alone is too sharp, which saves the kinematics
            return None
        joints, slopes = _rounded(corners, np.arange((len(corners) - 2) * SAMPLES + 1) / SAMPLES)
        here, nudged = np.split(self._arm.tool_positions(np.vstack([joints, joints + NUDGE * slopes])), 2)
        tool, fastest = lengths(nudged - here) / NUDGE, self._arm.profile.motion.tool_speed
        tool_speeds = np.full(len(tool) - 1, min(tool_speed, fastest))
        shares = np.full(len(tool) - 1, SPEED_SHARE)
        if lead_in:  # an arm that is faster than `tool_speed` has the first step in which to slow down
            tool_speeds[:SAMPLES] = min(max(tool_speed, tool[0] / lead_in / SPEED_SHARE), fastest)
            shares[0] = 1.0
        # Between two samples, with x the square of the rate: bend * x + inertia * |change of x| <= 1.
        slope = np.maximum(np.abs(slopes[:-1]), np.abs(slopes[1:]))
        inertias = (slope / self._accelerations).max(axis=1) * SAMPLES / 2 + 1e-12
        seconds = np.maximum((slope / self._speeds).max(axis=1), np.maximum(tool[:-1], tool[1:]) / tool_speeds) / shares
        caps = 1 / np.maximum(np.maximum(seconds, step_seconds) ** 2, bends)
        x = np.minimum(np.append(caps, caps[-1]), np.append(caps[0], caps)).tolist()
        terms = list(enumerate(zip(inertias.tolist(), bends.tolist(), strict=True)))
        for k, (inertia, bend) in reversed(terms):
            x[k] = min(x[k], (1 + inertia * x[k + 1]) / (inertia + bend))
        if lead_in:
            if x[0] * lead_in**2 < 1 - 1e-9:
                return None
            x[0] = 1 / lead_in**2
        for k, (inertia, bend) in terms:
            x[k + 1] = min(x[k + 1], (1 + inertia * x[k]) / (inertia + bend))
        return np.sqrt(x)


def between(points: Array, places: Array) -> Array:
    """Interpolate `points` (K, n) linearly at fractional indices."""
    index = np.minimum(places.astype(int), len(points) - 2)
    return points[index] + (places - index)[:, None] * (points[index + 1] - points[index])


def _nearest(path: Array, joints: Array) -> float:
    """Return the fractional index up to which an arm at `joints` has covered `path`.

    Only the start of the path is searched, because a path may come back to where it has been.
    """
    steps = np.diff(path, axis=0)
    sizes = np.linalg.norm(steps, axis=1)
    count = int(np.searchsorted(sizes.cumsum(), 2 * np.linalg.norm(joints - path[0]))) + 1
    offsets, steps = joints - path[:-1][:count], steps[:count]
    shares = ((offsets * steps).sum(axis=1) / np.maximum(sizes[:count] ** 2, 1e-18)).clip(0, 1)
    best = int(np.linalg.norm(offsets - shares[:, None] * steps, axis=1).argmin())
    return best + float(shares[best])


def _joined(path: Array, joints: Array) -> tuple[Array, Array]:
    """Return evenly spaced fractional indices from `joints` to the path's end, and the points after the first."""
    reached, last = _nearest(path, joints), len(path) - 1
    count = max(1, round(last - reached))
    places = np.linspace(reached, last, count + 1)
    points = between(path, places)
    left = (1 - np.arange(1, count + 1) / min(JOIN_STEPS, count)).clip(0)
    return places, points[1:] + (left**2 * (3 - 2 * left))[:, None] * (joints - points[0])


def _rounded(corners: Array, places: Array) -> tuple[Array, Array]:
    """Return the quadratic B-spline of `corners` and its derivative. Place 0 is midway between the first two."""
    index = np.minimum(places.astype(int), len(corners) - 3)
    share = (places - index)[:, None]
    before, after = corners[index + 1] - corners[index], corners[index + 2] - corners[index + 1]
    points = corners[index + 1] - before * (1 - share) ** 2 / 2 + after * share**2 / 2
    return points, before * (1 - share) + after * share


def _progress(times: Array, rates: Array, period: float) -> Array:
    """Return the place on the path after each period. The rate changes evenly from one sample to the next."""
    moments = np.arange(1, math.ceil(times[-1] / period)) * period
    index = np.minimum(np.searchsorted(times, moments), len(times) - 1) - 1
    since, change = moments - times[index], np.diff(rates)[index] / np.diff(times)[index]
    return index / SAMPLES + since * (rates[index] + change * since / 2)
