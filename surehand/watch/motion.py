"""Tells where an arm is from the readings and commands that pass by, without any further reading of the robot."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from surehand.robot.poses import Array
from surehand.robot.protocol import Robot, RobotState, Streamer, streaming
from surehand.robot.trajectory import Trajectory

Clock = Callable[[], float]


@dataclass(frozen=True, eq=False)
class Motion:
    """The last reading of an arm, and the trajectories that it has been given since."""

    joints: Array
    width: float
    parts: tuple[tuple[float, Trajectory], ...] = ()
    """Each trajectory, after its start on the page's clock. It runs until the next one starts."""

    def joints_at(self, time: float) -> Array:
        if not (begun := [part for part in self.parts if part[0] <= time]):
            return self.joints
        start, trajectory = begun[-1]
        return np.array([np.interp(time - start, trajectory.times, joint) for joint in trajectory.positions.T])


class Overseen:
    """A robot that passes every call on, and gives `tell` the time and the new `Motion` whenever that changes."""

    def __init__(
        self, robot: Robot, motion: Motion, clock: Clock | None, tell: Callable[[float, Motion], None]
    ) -> None:
        """Without a `clock`, as in a replay, the time is that of the robot's readings, counted from the first."""
        self._robot, self._motion, self._tell = robot, motion, tell
        self._elapsed: float = 0.0
        self._is_replay, self._clock = clock is None, clock or (lambda: self._elapsed)
        self._offset = math.nan  # the page's clock less the robot's

    def __getattr__(self, name: str) -> Any:
        return getattr(self._robot, name)

    @property
    def streams(self) -> bool:
        return streaming(self._robot) is not None

    def state(self) -> RobotState:
        state = self._robot.state()
        if not self._is_replay or math.isnan(self._offset):
            self._offset = self._clock() - state.time
        self._elapsed = max(self._elapsed, state.time + self._offset)
        self._show(replace(self._motion, joints=np.array(state.joints), width=state.gripper_width))
        return state

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        self._show(replace(self._motion, parts=((self._clock(), trajectory),)))
        try:
            if arrived := self._robot.follow(trajectory, max_force):
                self._elapsed += trajectory.duration
            return arrived
        finally:
            self._rest()

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        with self._resting_on_error():
            taken = cast(Streamer, self._robot).stream(trajectory, max_force, start)
        if taken:
            self._show(replace(self._motion, parts=(*self._motion.parts[-1:], (start + self._offset, trajectory))))
        return taken

    def wait_stream(self, until: float | None) -> bool:
        with self._resting_on_error():
            free = cast(Streamer, self._robot).wait_stream(until)
        if free and until is None and self._motion.parts:
            start, last = self._motion.parts[-1]
            self._elapsed = max(self._elapsed, start + last.duration)
        if until is None or not free:
            self._rest()
        return free

    def stop(self) -> None:
        self._robot.stop()
        self._rest()

    @contextmanager
    def _resting_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._rest()
            raise

    def _rest(self) -> None:
        self._show(Motion(self._motion.joints_at(self._clock()), self._motion.width))

    def _show(self, motion: Motion) -> None:
        self._motion = motion
        self._tell(self._clock(), motion)
