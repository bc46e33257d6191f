"""`Reserving`: a `Robot` that reserves the space of each motion in the interlock before it moves."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import OPTIONAL_MEMBERS, RobotState
from surehand.robot.safety.guard import Guard
from surehand.robot.timeline import Timeline
from surehand.robot.trajectory import Trajectory, check_limits
from surehand.team.interlock import Holding, Interlock, Obstructed
from surehand.team.volume import Volume, swept
from surehand.team.waiting import Waiting

T = TypeVar("T")

JOINT_STEP = 0.01  # radians of summed joint travel between the poses from which a motion's volume is sampled
RELEASE_GAP = 0.004  # metres by which the fingers must open for their load to count as released
Move = tuple[Trajectory, float]
"""A trajectory, and the force at which it stops."""


class Reserving:
    """If arms wait for each other in a circle, one of them retraces its last motions, and repeats them afterwards."""

    def __init__(self, guard: Guard, arm: Holding, interlock: Interlock, timeline: Timeline, waiting: Waiting) -> None:
        self.load_at: Callable[[Array], Array | None] = lambda T_base_tool: None
        """Returns the points (N, 3), in the tool frame, of the object that the fingers would close on at a pose."""
        self._guard, self._held, self._interlock, self._timeline = guard, arm, interlock, timeline
        self._waiting, self._arm = waiting, arm_for(guard.profile)
        self._load: Array | None = None
        self._loaded_gap = 0.0
        self._trail: list[Move] = []  # the motions that could be undone: those since the last grip or contact

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONAL_MEMBERS:
            raise AttributeError(f"A team's robot has no {name!r}: it passes on only the Robot protocol.")
        return getattr(self._guard, name)

    @property
    def profile(self) -> Profile:
        return self._guard.profile

    def state(self) -> RobotState:
        return self._call(self._guard.state)

    def capture(self) -> Frame:
        return self._call(self._guard.capture)

    def capture_from(self, name: str) -> Frame:
        return self._call(lambda: self._guard.capture_from(name))

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        check_limits(trajectory, self.profile)  # a malformed trajectory has no volume
        ahead = [(trajectory, max_force)]  # the motions to make, last first
        while ahead:
            volume = self._volume(ahead[-1][0])
            if self._is_granted(volume, backed_up=len(ahead) > 1):
                arrived = self._move(ahead[-1], volume)
                self._trail += [ahead.pop()] if arrived else []
            else:
                ahead.append(self._trail.pop())
                back = _reversed(ahead[-1][0])
                arrived = self._move((back, ahead[-1][1]), self._volume(back))
            if not arrived:
                self._trail = []
                if len(ahead) > 1:
                    raise Obstructed("The arm touched something while it made way for another arm.")
                return False
        return True

    def grip(self, width: float, force: float) -> None:
        before, self._trail = self.state(), []
        self._call(lambda: self._guard.grip(width, force))
        gap = self.state().gripper_width
        if self._load is None and width < before.gripper_width:
            self._load, self._loaded_gap = self.load_at(self._arm.tool_pose(before.joints)), gap
        elif gap > self._loaded_gap + RELEASE_GAP:
            self._load = None
        self._loaded_gap = min(self._loaded_gap, gap)

    def stop(self) -> None:
        self._guard.stop()

    def forget_trail(self) -> None:
        """Never undo the motions made so far, since other arms may now put things in their way."""
        self._trail = []

    def settle(self) -> None:
        """Hold no more than the body at rest."""
        self._interlock.holds(self._held, swept(self._held.seat, self._arm, self.state().joints[None], self._load))

    def _is_granted(self, volume: Volume, backed_up: bool) -> bool:
        """Wait until a motion may be made and return True, or return False if the last motion must be undone first."""
        arm, interlock = self._held, self._interlock
        try:
            interlock.changed(arm, wanted=volume, backed_up=backed_up)
            while in_way := interlock.in_way_of(arm, volume):
                if arm.way_back is None and self._trail:
                    interlock.changed(arm, way_back=self._volume(self._trail[-1][0]))
                circle = interlock.circle(arm)
                able = sorted(filter(interlock.can_back_up, circle), key=lambda each: each.backed_up)
                if able and able[-1] is arm:
                    return False
                stuck = [other for other in in_way if other.retired or other.immobile]
                if stuck or (circle and not able and circle[-1] is arm):
                    blocker = (stuck or in_way)[0]
                    interlock.changed(blocker, immobile=True)
                    raise Obstructed(f"{blocker.seat.name.capitalize()} is in the way, and cannot move.")
                self._waiting.for_others(in_way)
            return True
        finally:
            interlock.changed(arm, wanted=None, way_back=None, backed_up=False)

    def _move(self, move: Move, volume: Volume) -> bool:
        """Make a granted motion. After a fault the arm may be anywhere on it, so its volume then stays reserved."""
        self._interlock.holds(self._held, volume, move[0].duration)
        arrived = self._call(lambda: self._guard.follow(*move))
        self.settle()
        return arrived

    def _volume(self, trajectory: Trajectory) -> Volume:
        times = trajectory.times
        travel = np.append(0, np.abs(np.diff(trajectory.positions, axis=0)).sum(axis=1).cumsum())
        dense = np.union1d(times, np.interp(np.arange(0, travel[-1], JOINT_STEP), travel, times))
        path = CubicHermiteSpline(times, trajectory.positions, trajectory.velocities)(dense)
        return swept(self._held.seat, self._arm, path, self._load)

    def _call(self, work: Callable[[], T]) -> T:
        result = self._timeline.call(work)
        self._interlock.lives(self._held)
        return result


def _reversed(trajectory: Trajectory) -> Trajectory:
    times = trajectory.duration - trajectory.times[::-1]
    return Trajectory(times, trajectory.positions[::-1], -trajectory.velocities[::-1])
