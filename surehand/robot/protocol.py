"""`Robot`: the controller's only door to the world."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class RobotState:
    joints: Array
    """(n,) radians, in the order of the profile's joints."""
    gripper_width: float
    """The gap between the finger pads, in metres."""
    force: Array
    """(3,) newtons that the world applies to the robot, in the base frame. May carry a bias."""
    time: float
    """Seconds on the robot's clock."""


@runtime_checkable
class Robot(Protocol):
    """An arm with a parallel gripper and a wrist RGB-D camera. Calls block, and raise `RobotError` on a fault."""

    @property
    def profile(self) -> Profile:
        """What the robot and its cell are."""

    def state(self) -> RobotState:
        """Read the joints, the gripper and the force."""

    def capture(self) -> Frame:
        """Take a frame with the arm at rest."""

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        """Follow `trajectory` and return True, or stop and return False once the force changes by `max_force` N."""

    def grip(self, width: float, force: float) -> None:
        """Drive the fingers to a gap of `width` metres. If they stall, keep squeezing with `force` N a finger."""

    def stop(self) -> None:
        """Halt the arm where it is, and keep the grip."""


PROTOCOL = ("profile", "state", "capture", "follow", "grip", "stop")
