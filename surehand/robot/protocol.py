"""`Robot`: the protocol through which the controller senses and acts. It has no other access to the world."""

from dataclasses import dataclass
from typing import Protocol, cast, runtime_checkable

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
    """An arm with a parallel gripper and RGB-D cameras. Calls block, and raise `RobotError` on a fault.

    If the profile has fixed cameras, the robot also needs `capture_from(name)`, which returns a `Frame` from one.
    """

    @property
    def profile(self) -> Profile:
        """The description of the robot and its cell."""

    def state(self) -> RobotState:
        """Read the joints, the gripper and the force."""

    def capture(self) -> Frame:
        """Take a frame with the wrist camera, with the arm at rest. Never called if the profile has no wrist camera."""

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        """Follow `trajectory` and return True, or stop and return False once the force changes by `max_force` N."""

    def grip(self, width: float, force: float) -> None:
        """Drive the fingers to a gap of `width` metres. If they stall, keep squeezing with `force` N per finger."""

    def stop(self) -> None:
        """Halt the arm where it is, and keep the grip. A `Guard` may call it while another thread is in `follow`."""


class Streamer(Protocol):
    """The optional members by which a robot changes its motion without stopping. See docs/robot.md.

    A stream lasts from the first trajectory until `wait_stream` has seen it end, or until `stop`. Meanwhile the
    robot takes no `follow` or `grip`, and stops by itself once the force has changed by `max_force` N since the
    stream began.
    """

    @property
    def streams(self) -> bool:
        """Whether the two methods may be called."""

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        """Follow `trajectory` from the time `start` on the robot's clock, and return at once.

        The trajectory starts with the position and velocity that the arm will have then, and ends at rest. Return
        False, and change nothing, if `start` is too soon or a contact has stopped the stream.
        """

    def wait_stream(self, until: float | None) -> bool:
        """Wait until that time on the robot's clock or, for None, until the arm is at rest, which ends the stream.

        Return sooner if the arm comes to rest sooner. Return False, which also ends the stream, after a contact.
        """


PROTOCOL = ("profile", "state", "capture", "follow", "grip", "stop")
OPTIONAL_MEMBERS = ("identity", "operator", "senses_force", "simulated", "timeline")
"""The optional members of a robot. A wrapper must pass them on."""
STILL_STREAMING = "The arm is still following a stream. End it with wait_stream(None) first."
NO_STREAM = "No stream is under way: it has ended, or was stopped."
CAPTURE_FROM_ADVICE = (
    "The profile has fixed cameras: add a method capture_from(name) that returns a Frame from one, or remove them"
)


def members_needed(profile: object) -> tuple[str, ...]:
    """Return the members that a robot with this profile must have. They depend on the profile's cameras."""
    if not isinstance(profile, Profile):
        return PROTOCOL
    always = (name for name in PROTOCOL if name != "capture" or profile.camera is not None)
    return (*always, *(["capture_from"] if profile.cameras else []))


def check_members(robot: object, otherwise: str = "") -> None:
    """Raise `InputError` if `robot` lacks a member of the protocol. `otherwise` is added to the message."""
    needed = members_needed(getattr(robot, "profile", None))
    if missing := [name for name in needed if not hasattr(robot, name)]:
        lacks = f"this {type(robot).__name__} lacks {', '.join(missing)}"
        advice = CAPTURE_FROM_ADVICE + "." if missing == ["capture_from"] else otherwise
        raise InputError(f"A Robot needs {', '.join(needed)}; {lacks}. {advice}".rstrip())


def capture_with(robot: Robot, camera: str | None) -> Frame:
    """Take a frame with the fixed camera of that name, or with the wrist camera if `camera` is None."""
    return robot.capture() if camera is None else robot.capture_from(camera)  # type: ignore[attr-defined]


def capture_all(robot: Robot) -> list[Frame]:
    """Take a frame with every camera, without moving. The wrist camera's frame, if there is one, comes last."""
    return [capture_with(robot, camera) for camera in robot.profile.camera_names]


def senses_force(robot: object) -> bool:
    """Whether the robot measures force. If not, it reports zero, and cannot stop on contact or weigh."""
    return bool(getattr(robot, "senses_force", True))


def streaming(robot: object) -> Streamer | None:
    """Return the robot if it streams, or None.

    `stream` must be defined by the robot's class, and no further up than `follow`. So a wrapper or a subclass that
    puts checks of its own into `follow` is never bypassed through a `stream` that it forwards or inherits.
    """
    if "follow" in getattr(robot, "__dict__", ()):
        return None
    nearest = next((vars(kind) for kind in type(robot).__mro__ if {"follow", "stream"} & vars(kind).keys()), ())
    return cast(Streamer, robot) if "stream" in nearest and getattr(robot, "streams", False) is True else None


def identity_of(robot: object) -> str:
    """Return the name that identifies the robot in a certificate."""
    return str(getattr(robot, "identity", f"a {type(robot).__name__}"))


def is_simulated(robot: object) -> bool:
    """Whether the robot's calls step a physics engine in this process. Only one such call may run at a time."""
    return bool(getattr(robot, "simulated", False))
