"""`Reserving`: a `Robot` that reserves the space of each motion in the interlock before it moves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import OPTIONAL_MEMBERS, RobotState
from surehand.robot.safety.guard import DryRun, Guard
from surehand.robot.timeline import Timeline
from surehand.robot.trajectory import Trajectory, check_limits
from surehand.team.space.interlock import Holding, Interlock, Obstructed
from surehand.team.space.load import Load
from surehand.team.space.volume import Volume, swept
from surehand.team.space.waiting import Waiting

T = TypeVar("T")

JOINT_STEP = 0.01  # radians of summed joint travel between the poses from which a motion's volume is sampled


@dataclass(frozen=True, eq=False)
class _Move:
    trajectory: Trajectory
    max_force: float
    volume: Volume

    def reversed(self) -> "_Move":
        way = self.trajectory
        back = Trajectory(way.duration - way.times[::-1], way.positions[::-1], -way.velocities[::-1])
        return replace(self, trajectory=back)


class Reserving:
    """If arms wait for each other in a circle, one of them retraces its last motions, and repeats them afterwards."""

    def __init__(
        self, guard: Guard, arm: Holding, interlock: Interlock, timeline: Timeline, waiting: Waiting, load: Load
    ) -> None:
        self.load_at: Callable[[Array], Array | None] = lambda T_base_tool: None
        """Returns the points (N, 3), in the tool frame, of the object that the fingers would close on at a pose."""
        self._guard, self._held, self._interlock, self._timeline = guard, arm, interlock, timeline
        self._waiting, self._load, self._arm = waiting, load, arm_for(guard.profile)
        self._trail: list[_Move] = []  # the motions that could be undone: those since the last grip or contact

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
        self._await_view(None)
        return self._call(self._guard.capture)

    def capture_from(self, name: str) -> Frame:
        self._await_view(name)
        return self._call(lambda: self._guard.capture_from(name))

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        check_limits(trajectory, self.profile)  # a malformed trajectory has no volume
        ahead = [_Move(trajectory, max_force, self._volume(trajectory))]  # the motions to make, last first
        try:
            while ahead:
                self._interlock.check()
                self._interlock.changed(self._held, ahead=tuple(move.volume for move in ahead))
                if self._is_granted(ahead[-1].volume):
                    if self._held.backed_up:  # an arm backs up only once, or two could do so by turns for ever
                        self.forget_trail()
                    else:
                        self._trail.append(ahead[-1])
                    move = ahead.pop()
                else:
                    self._held.backed_up = self._held.backed_up or self._interlock.revision
                    ahead.append(self._trail.pop())
                    move = ahead[-1].reversed()
                if not self._make(move):
                    if ahead:
                        raise Obstructed("The arm touched something while it made way for another arm.")
                    return False
            return True
        finally:
            self._interlock.changed(self._held, ahead=(), backed_up=0)

    def grip(self, width: float, force: float) -> None:
        self.forget_trail()
        before, held = self.state(), self._load.points
        self._call(lambda: self._guard.grip(width, force))
        state = self.state()
        shape = partial(self.load_at, self._arm.tool_pose(state.joints))
        self._load.gripped(before.gripper_width, width, state.gripper_width, shape)
        # If another arm is already near the object, it must be able to leave. This one waits before it lifts.
        if self._load.points is not held and self._interlock.is_free(self._held, body := self._body(state)):
            self._interlock.holds(self._held, body)

    def stop(self) -> None:
        self._guard.stop()

    def forget_trail(self) -> None:
        """Never undo the motions made so far, since other arms may now put things in their way."""
        self._trail = []

    def settle(self) -> RobotState:
        """Hold no more than the body at rest, and return the state in which it rests."""
        state = self.state()
        self._load.measured(state.gripper_width)
        self._interlock.holds(self._held, self._body(state))
        return state

    def _await_view(self, name: str | None) -> None:
        """In the arm's turn, wait until no other arm would pass for an object in a camera's picture."""
        arm, interlock, profile = self._held, self._interlock, self.profile
        if not arm.has_turn:
            return
        if name is None:
            view = partial(profile.wrist_camera().in_view, self._arm.camera_pose(self.state().joints))
        else:
            view = partial((camera := profile.cameras[profile.camera_name(name)]).in_view, camera.T_base_camera)
        try:
            interlock.changed(arm, view=view)
            while in_way := interlock.in_way_of_view(arm):
                self._waiting.for_arms(arm, in_way)
        finally:
            interlock.changed(arm, view=None)

    def _is_granted(self, volume: Volume) -> bool:
        """Wait until a motion may be made and return True, or return False if the last motion must be undone first."""
        arm, interlock = self._held, self._interlock
        try:
            interlock.changed(arm, wanted=volume, way_back=self._trail[-1].volume if self._trail else None)
            while in_way := interlock.in_way_of(arm, volume):
                circle = interlock.circle(arm)
                able = [each for each in circle if interlock.is_free(each, each.way_back)]
                if able and max(reversed(able), key=lambda each: each.backed_up) is arm:
                    return False
                stuck = [other for other in in_way if other.retired or other.immobile]
                if stuck or (circle and not able and circle[-1] is arm):
                    blocker = (stuck or [other for other in in_way if other in circle])[0]
                    interlock.changed(blocker, immobile=True)
                    raise Obstructed(f"{blocker.seat.name.capitalize()} is in the way, and cannot move.")
                self._waiting.for_arms(arm, in_way)
            return True
        finally:
            interlock.changed(arm, wanted=None, way_back=None)

    def _make(self, move: _Move) -> bool:
        """Make a granted motion. After a fault the arm may be anywhere on it, so its volume then stays reserved."""
        self._interlock.holds(self._held, move.volume, move.trajectory.duration)
        try:
            arrived = self._call(lambda: self._guard.follow(move.trajectory, move.max_force))
        except DryRun:
            self.forget_trail()
            self.settle()
            raise
        self.settle()
        if not arrived or (self._held.leaving and move.volume.hovers(self._held.seat)):
            self.forget_trail()
        return arrived

    def _body(self, state: RobotState) -> Volume:
        return swept(self._held.seat, self._arm, state.joints[None], self._load.points)

    def _volume(self, trajectory: Trajectory) -> Volume:
        times = trajectory.times
        travel = np.append(0, np.abs(np.diff(trajectory.positions, axis=0)).sum(axis=1).cumsum())
        dense = np.union1d(times, np.interp(np.arange(0, travel[-1], JOINT_STEP), travel, times))
        path = CubicHermiteSpline(times, trajectory.positions, trajectory.velocities)(dense)
        return swept(self._held.seat, self._arm, path, self._load.points)

    def _call(self, work: Callable[[], T]) -> T:
        self._interlock.check()
        result = self._timeline.call(work)
        self._interlock.lives(self._held)
        return result
