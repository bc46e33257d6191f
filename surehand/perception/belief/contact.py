"""Records of what the gripper has found out by touch: the space that it probed, and the object that it holds."""

from dataclasses import dataclass

from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.poses import Array


@dataclass(frozen=True, eq=False)
class Probe:
    """A guarded straight move of the open gripper along its approach direction, ending at a pose."""

    T_base_tool: Array
    length: float
    opening: float
    clear: bool
    """Whether the gripper arrived without touching anything."""


@dataclass(frozen=True, eq=False)
class Held:
    """The object in the gripper. Its points are still where they were before the lift."""

    track: Track
    shape: Cloud
    base: float
    """The height of the object's underside before the lift."""
    covering: bool
    """Whether the object lay on the likely target, or over a space that could hide the target."""
    T_base_grasp: Array
    opening: float
    """The gap between the fingers that releases the object."""
