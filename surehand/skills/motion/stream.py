"""Turns the joint paths that a learned policy proposes into short trajectories, each of which ends at rest.

On a robot that streams, the arm runs on while the policy is asked, and the next trajectory replaces the one under way.
On any other robot the arm stops after each path.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot, streaming
from surehand.robot.trajectory import Trajectory
from surehand.skills.motion.timing import Timing

JOINT_SPACING, TOOL_SPACING = 0.02, 0.008  # the most radians, and metres of the tool, between two of a piece's poses
# The seconds from planning a piece to its start, in which it is checked and sent. They double after a late piece.
FIRST_NOTICE, MAX_NOTICE = 0.06, 0.5


@dataclass(frozen=True, eq=False)
class Piece:
    trajectory: Trajectory
    poses: Array
    """The joints (K, n) through which the arm passes until it is at rest, if no other piece follows."""
    pose_times: Array
    """(K,) seconds into the trajectory."""
    controls: Array
    """The trajectory's control points, from which the next piece continues."""
    tool_speed: float
    handover: float | None
    """The seconds into the trajectory at which the path ends and the runway begins. None without a runway."""
    start: float | None
    """When the piece takes over from the one under way, on the robot's clock. None if it starts from rest."""


class Mover:
    """Moves the arm along one path after another, within its limits. It does not check for obstacles."""

    def __init__(self, robot: Robot, arm: Arm) -> None:
        self._robot, self._arm, self._streamer, self._timing = robot, arm, streaming(robot), Timing(arm)
        self._max_force, self._notice = arm.profile.motion.contact_force, FIRST_NOTICE
        self._under_way: Piece | None = None
        self._began = 0.0  # when the piece under way started, on the robot's clock
        self.lead = 0.0
        """The seconds before the end of a path with a runway at which `send` returns."""
        self.trail: list[Array] = []
        """For each piece so far, the joints (K, n) through which the arm has passed."""

    @property
    def moving(self) -> bool:
        """Whether the arm may still be on its way."""
        return self._under_way is not None

    def piece(self, path: Array, seconds: float, tool_speed: float, runway: Array | None = None) -> Piece:
        """Plan the motion along `path` (K, n), which starts at joints that were read lately, in `seconds` or more.

        An arm that has moved on since then joins the path further along. The tool moves at no more than `tool_speed`,
        or slows down to it at once. With `runway` (M, n), which is how the policy means to go on, the arm need not
        stop at the end of `path`. Without it, the arm comes to rest exactly there.
        """
        timing, state, steps, start = self._timing, self._robot.state(), len(path) - 1, None
        runs_on = self._streamer is not None and runway is not None and len(runway) > 0
        way = np.vstack([path, runway]) if runs_on and runway is not None else path
        if self._under_way is None:
            beginnings = [timing.at_rest(state.joints)]
        else:
            index = max(0, math.ceil((state.time + self._notice - self._began) / timing.period))
            left = self._under_way.controls[min(index, len(self._under_way.controls) - 3) :]
            start = self._began + index * timing.period
            beginnings = [left[:3], left]  # an arm that cannot turn onto the path first comes to rest as planned
        plans = (timing.extended(each, way, seconds / max(steps, 1), tool_speed) for each in beginnings)
        controls, passed = next(plan for plan in plans if plan is not None)
        return self._piece(controls, tool_speed, float(passed[steps]) if runs_on else None, start)

    def send(self, piece: Piece) -> bool:
        """Run a piece to the end of its `path`. Return False if a contact has stopped the arm.

        If the piece comes too late to take over, the arm comes to rest as it was going to. A piece with a runway is
        then dropped, and any other is run from there. A late piece that starts from rest is run whole, with no stream.
        """
        if self._under_way is None:
            if piece.start is not None:  # `rest` was called after the piece was planned
                return self._catch_up(piece)
            if piece.handover is None:
                return self._follow(piece)
        assert self._streamer is not None
        start = self._robot.state().time + self._notice if piece.start is None else piece.start
        if not self._streamer.stream(piece.trajectory, self._max_force, start):
            self._notice = min(2 * self._notice, MAX_NOTICE)
            return self._follow(piece) if piece.start is None else self.rest() and self._catch_up(piece)
        if (last := self._under_way) is not None:
            self.trail[-1] = np.vstack([last.poses[last.pose_times < start - self._began], piece.poses[:1]])
        self._under_way, self._began = piece, start
        self.trail.append(piece.poses[piece.pose_times <= (piece.handover or 0.0)])
        return self._wait(None if piece.handover is None else start + max(piece.handover - self.lead, 0.0))

    def rest(self) -> bool:
        """Wait until the arm is at rest. Return False if a contact has stopped it."""
        return self._under_way is None or self._wait(None)

    def _wait(self, until: float | None) -> bool:
        piece, self._under_way = self._under_way, None  # after a fault there is nothing left to wait for
        assert self._streamer is not None and piece is not None
        free = self._streamer.wait_stream(until)
        if free and until is not None:
            self._under_way = piece
        else:
            self.trail[-1] = self._passed(piece, free)
        return free

    def _follow(self, piece: Piece) -> bool:
        arrived = self._robot.follow(piece.trajectory, self._max_force)
        self.trail.append(self._passed(piece, arrived))
        return arrived

    def _catch_up(self, piece: Piece) -> bool:
        """Reach the end of a piece whose start the arm has passed, through no poses but its own and the trail's."""
        if piece.handover is not None:
            return True
        back = self.trail[-1][::-1]
        gaps = np.abs(back[:, None] - piece.poses).max(axis=2)
        turn = int((gaps.min(axis=1) <= max(JOINT_SPACING, gaps.min())).argmax())
        way = np.vstack([back[:turn], piece.poses[gaps[turn].argmin() :]])
        return self._follow(self.piece(way, 0.0, piece.tool_speed))

    def _passed(self, piece: Piece, arrived: bool) -> Array:
        if arrived:
            return piece.poses
        return piece.poses[: np.abs(piece.poses - self._robot.state().joints).max(axis=1).argmin() + 1]

    def _piece(self, controls: Array, tool_speed: float, handover: float | None, start: float | None) -> Piece:
        trajectory = self._timing.trajectory(controls)
        spline = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
        times = np.linspace(0, trajectory.duration, 2 * len(trajectory.times) - 1)
        joints = spline(times)
        turns = np.abs(np.diff(joints, axis=0)).max(axis=1) / JOINT_SPACING
        travel = lengths(np.diff(self._arm.tool_positions(joints), axis=0)) / TOOL_SPACING
        progress = np.append(0, (np.maximum(turns, travel) + 1e-9).cumsum())
        times = np.interp(np.linspace(0, progress[-1], math.ceil(progress[-1]) + 1), progress, times)
        return Piece(trajectory, spline(times), times, controls, tool_speed, handover, start)
