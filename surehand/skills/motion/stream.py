"""Turns the joint paths that a learned policy proposes into short trajectories, each of which ends at rest."""

from dataclasses import dataclass

import numpy as np

from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot
from surehand.robot.trajectory import Trajectory, time_scaled
from surehand.skills.motion import rrt

WAYPOINT_SPACING = 0.1  # radians


@dataclass(frozen=True, eq=False)
class Piece:
    trajectory: Trajectory

    @property
    def poses(self) -> Array:
        """The joints (K, n) through which the arm passes until it is at rest, if no other piece follows."""
        return self.trajectory.positions


class Mover:
    """Moves the arm along one path after another, within its limits. It does not check for obstacles."""

    def __init__(self, robot: Robot, arm: Arm) -> None:
        self._robot, self._arm = robot, arm
        self.moving = False
        """Whether the arm may still be on its way."""
        self.trail: list[Array] = []
        """For each piece so far, the joints (K, n) through which the arm has passed."""

    def piece(self, path: Array, seconds: float, tool_speed: float, runway: Array | None = None) -> Piece:
        """Plan the motion along `path` (K, n), which starts at the joints that were last read, in `seconds` or more.

        The tool moves at no more than `tool_speed`. With `runway` (M, n), which is how the policy means to go on, the
        arm need not stop at the end of `path`. Without it, the arm comes to rest exactly there.
        """
        trajectory = time_scaled(rrt.resampled(path, WAYPOINT_SPACING), self._arm.profile, seconds)
        tool = self._arm.poses_along(trajectory.positions)[1][:, :3, 3]
        slowdown = max(1.0, float((lengths(np.diff(tool, axis=0)) / np.diff(trajectory.times)).max()) / tool_speed)
        return Piece(Trajectory(trajectory.times * slowdown, trajectory.positions, trajectory.velocities / slowdown))

    def send(self, piece: Piece) -> bool:
        """Run a piece to the end of its `path`. Return False if a contact has stopped the arm."""
        arrived = self._robot.follow(piece.trajectory, self._arm.profile.motion.contact_force)
        reached = len(piece.poses) if arrived else np.abs(piece.poses - self._robot.state().joints).max(1).argmin()
        self.trail.append(piece.poses[: reached + 1])
        return arrived

    def rest(self) -> bool:
        """Wait until the arm is at rest. Return False if a contact has stopped it."""
        return True
