"""`Robot`: the protocol through which the controller senses and acts. It has no other access to the world."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from surehand.errors import InputError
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
    """(3,) newtons that the world applies to the robot, in the base frame. The reading may have an offset."""
    time: float
    """Seconds on the robot's clock."""


@runtime_checkable
class Robot(Protocol):
    """An arm with a parallel gripper and a wrist RGB-D camera. Calls block, and raise `RobotError` on a fault."""

    @property
    def profile(self) -> Profile:
        """The description of the robot and its cell."""

    def state(self) -> RobotState:
        """Read the joints, the gripper and the force."""

    def capture(self) -> Frame:
        """Take a frame with the arm at rest."""

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        """Follow `trajectory` and return True, or stop and return False once the force changes by `max_force` N."""

    def grip(self, width: float, force: float) -> None:
        """Drive the fingers to a gap of `width` metres. If they stall, keep squeezing with `force` N per finger."""

    def stop(self) -> None:
        """Halt the arm where it is, and keep the grip. A `Guard` may call it while another thread is in `follow`."""


PROTOCOL = ("profile", "state", "capture", "follow", "grip", "stop")
OPTIONAL_MEMBERS = ("identity", "operator", "senses_force", "simulated")
"""The optional members of a robot. A wrapper must pass them on."""


def check_members(robot: object, otherwise: str = "") -> None:
    """Raise `InputError` if `robot` lacks a member of the protocol. `otherwise` is added to the message."""
    if missing := [name for name in PROTOCOL if not hasattr(robot, name)]:
        lacks = f"this {type(robot).__name__} lacks {', '.join(missing)}"
        raise InputError(f"A Robot needs {', '.join(PROTOCOL)}; {lacks}. {otherwise}".rstrip())


def senses_force(robot: object) -> bool:
    """Whether the robot measures force. If not, it reports zero, and cannot stop on contact or weigh."""
    return bool(getattr(robot, "senses_force", True))


def identity_of(robot: object) -> str:
    """Return the name that identifies the robot in a certificate."""
    return str(getattr(robot, "identity", f"a {type(robot).__name__}"))


def is_simulated(robot: object) -> bool:
    """Whether the robot's calls step a physics engine in this process. Only one such call may run at a time."""
    return bool(getattr(robot, "simulated", False))
