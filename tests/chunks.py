"""Paths such as a policy gives, and robots without physics that run them."""

import numpy as np
from helpers import ARM

from surehand.robot.arm import LIMIT_MARGIN
from surehand.robot.protocol import RobotState
from surehand.robot.safety.vetting import Vetting
from surehand.robot.schedule import Schedule
from surehand.skills.motion.stream import Mover

SWING = 0.04 * np.eye(7)[0]
PROFILES = ("panda", "fr3", "ur5e", "xarm6")
RATE = 15


class Ideal:
    """A robot that is wherever its last trajectory ended, and refuses what a `Guard` would, zones aside."""

    def __init__(self, profile):
        self.profile, self.joints, self.time = profile, profile.home, 0.0
        self.vetting = Vetting(profile)
        self.vetting._zones = []

    def state(self):
        return RobotState(self.joints, 0.08, np.zeros(3), self.time)

    def follow(self, trajectory, max_force):
        self.vetting.motion(trajectory, max_force, self.state())
        self.joints, self.time = trajectory.positions[-1], self.time + trajectory.duration
        return True


def wild_path(rng, profile, start, steps):
    """Return a path such as a broken policy might give."""
    shape = (steps, len(start))
    direction = rng.uniform(-0.2, 0.2, len(start))
    moves = [
        np.zeros(shape),
        np.tile(direction, (steps, 1)),
        np.tile(np.sign(direction) * 0.2, (steps, 1)),
        np.sign(direction) * 0.2 * (-1.0) ** np.arange(steps)[:, None],
        rng.uniform(-0.2, 0.2, shape),
        rng.normal(0, 0.003, shape),
        direction * (rng.random((steps, 1)) < 0.4),
        direction / 4 + rng.normal(0, 0.005, shape),
        rng.uniform(-1.5, 1.5, shape) * (np.arange(steps) == 0)[:, None],
    ][rng.integers(9)]
    low, high = profile.per_joint("range").T
    return np.vstack([start, start + moves.cumsum(axis=0)]).clip(low + LIMIT_MARGIN, high - LIMIT_MARGIN)


def tool_of(arm, joints):
    return arm.poses_along(joints)[1][:, :3, 3]


class IdealStreamer(Ideal):
    """Is exactly where its stream puts it, and refuses what a `Guard` would, zones aside."""

    streams, schedule, follow, stops = True, None, Ideal.follow, 0

    def wait(self, seconds):
        self.time += seconds
        if self.schedule is not None:
            self.joints = self.schedule.at(self.time)[0]

    def stream(self, trajectory, max_force, start):
        self.vetting.streamed(trajectory, max_force, self.state(), start, self.schedule)
        if start >= self.time:
            self.schedule = (self.schedule or Schedule()).then(trajectory, start, self.time)
        return start >= self.time

    def wait_stream(self, until):
        self.wait(max(0.0, min(self.schedule.end, np.inf if until is None else until) - self.time))
        self.schedule = None if until is None else self.schedule
        return True

    def stop(self):
        self.schedule, self.stops = None, self.stops + 1

    capture = grip = None


def chunk(mover, joints, step=SWING, runway=True, speed=1.0):
    way = joints + np.arange(17)[:, None] * step
    return mover.piece(way[:9], 8 / RATE, speed, way[9:] if runway else None)


def under_way(robot):
    """Return a mover whose arm is in mid-swing."""
    mover = Mover(robot, ARM)
    assert mover.send(chunk(mover, robot.state().joints)) and mover.moving
    return mover
