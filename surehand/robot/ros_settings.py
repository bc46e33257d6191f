"""A profile's `[ros]` table. See docs/ros.md for every key."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from surehand.robot.values import IF_GIVEN, Named, Record


def _graph_name(name: str) -> str:
    if not re.fullmatch(r"(/[A-Za-z_]\w*)+", name, re.ASCII):
        raise ValueError(f"{name!r} is not a full ROS name; write it as `ros2 topic list` does, starting with /")
    return name


Name = Annotated[str, AfterValidator(_graph_name)]
Seconds = Annotated[float, Field(gt=0, le=60)]


class RosArm(Record):
    action: Name
    """The name of a FollowJointTrajectory action server."""
    states: Name = "/joint_states"
    joints: tuple[str, ...] | None = None
    """The driver's names for the profile's joints, in the profile's order, if they differ."""
    goal_tolerance: Annotated[float, Field(gt=0, le=0.05)] = 0.01
    path_tolerance: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """Radians by which any joint may miss the goal on arrival (`goal_tolerance`), or the path on the way."""
    settle: Annotated[float, Field(gt=0, le=2)] = 0.06
    """Seconds for which the joints must be still for the arm to count as at rest."""


class RosGripper(Record):
    action: Name
    """The action server; with the type "Franka", the node that serves `move` and `grasp`."""
    type: Literal["GripperCommand", "ParallelGripperCommand", "Franka"] = "GripperCommand"
    states: Name = "/joint_states"
    joint: str
    closed: float
    open: float
    """The joint's positions at a gap of 0 (`closed`) and of `max_width`. The gap is linear between them."""
    command: Literal["joint", "gap"] = "joint"
    """The meaning of a goal's position: the position of `joint`, or with "gap" the gap in metres."""

    @model_validator(mode="after")
    def _has_travel(self) -> Self:
        if self.closed == self.open:
            raise ValueError(f"closed and open are both {self.open}; give the joint's position at each end")
        return self

    def position(self, share: float) -> float:
        """Return the joint's position when the fingers are open by `share` of their travel."""
        return self.closed + share * (self.open - self.closed)

    def share(self, position: float) -> float:
        """Return the share of their travel by which the fingers are open at the joint's `position`."""
        return (position - self.closed) / (self.open - self.closed)


class RosCamera(Record):
    color: Name
    depth: Name
    """A topic whose name ends in /compressed or /compressedDepth is a CompressedImage. Any other is an Image."""
    info: Name
    depth_scale: Annotated[float, Field(gt=0, le=0.01)] = 0.001
    """The unit of a 16-bit depth image, in metres."""
    rectified: bool = False
    depth_frame: str | None = None
    """The depth image's frame_id, if the image is aligned to colour but names another frame."""
    latency: Annotated[float, Field(ge=0, le=2)] = 0.0
    """Seconds by which an image may be older than its stamp."""
    noiseless: bool = False
    """Set this for a simulated camera without noise. Otherwise identical images mean that the camera is frozen."""
    swap_red_blue: bool | None = IF_GIVEN
    """True for a driver that labels BGR images as RGB, or the reverse. False tells `doctor` that the order is right."""


class RosForce(Record):
    topic: Name
    frame: str
    """The URDF link, or "tool", along whose axes the force is given."""
    quaternion: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)
    """The sensor's orientation in that frame."""
    sign: Literal[1, -1] = 1
    """1 if the topic gives the force on the robot, and -1 if it gives the force that the robot applies."""
    max_age: Seconds = 0.2
    """Seconds by which the newest force may be older than the newest joint state."""

    @field_validator("quaternion")
    @classmethod
    def _unit(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs(sum(part * part for part in quaternion) - 1) > 0.04:
            raise ValueError("it must have length 1, in the order x, y, z, w")
        return quaternion


class RosTimeouts(Record):
    """Timeouts, in seconds of this computer's clock."""

    connect: Seconds = 5.0
    silence: Seconds = 0.5
    answer: Seconds = 3.0
    frame: Seconds = 3.0
    grip: Seconds = 8.0
    stretch: Annotated[float, Field(ge=1, le=100)] = 4.0
    """How many times longer than planned a motion may take, for instance under a speed slider."""


class RosSettings(Record):
    url: str = "ws://127.0.0.1:9090"
    arm: RosArm
    gripper: RosGripper
    camera: RosCamera | None = None
    """The wrist camera's topics."""
    cameras: Named[RosCamera] = Field(default={}, validate_default=True, exclude_if=lambda cameras: not cameras)
    """The topics of each fixed camera, under its name in the profile."""
    force: RosForce | None = None
    timeouts: RosTimeouts = RosTimeouts()

    @field_validator("url")
    @classmethod
    def _websocket(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.username or parts.port == 0:
            raise ValueError("give rosbridge's address as ws://HOST:PORT, such as ws://127.0.0.1:9090")
        return url

    @field_validator("force", "camera", mode="before")
    @classmethod
    def _switched_off(cls, sensor: object) -> object:
        """Read `force = false` as no sensor. TOML has no null with which to remove an inherited table."""
        return None if sensor is False else sensor
