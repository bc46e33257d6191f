"""The records of what the robot's body has found out: failed grasps, probes, and the object in hand."""

from dataclasses import dataclass

from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.poses import Array


@dataclass(eq=False)
class Attempt:
    """A grasp or a delivery that failed."""

    T_base_tool: Array
    force: float
    failure: str
    """`moved`, `contact`, `empty`, `slipped`, `dropped` or `blocked`."""
    on_target: bool
    """It was made on the object that best fitted the words."""
    diagnosed: bool = False


@dataclass(frozen=True, eq=False)
class Probe:
    """A guarded straight move of the open gripper along its approach, up to a pose."""

    T_base_tool: Array
    length: float
    opening: float
    clear: bool


@dataclass(frozen=True, eq=False)
class Held:
    """The object in the gripper. Its points are still those from before it was lifted."""

    track: Track
    shape: Cloud
    base: float
    """The height of its underside before it was lifted."""
    covering: bool
    """It lay on or over something that may matter."""
    T_base_grasp: Array
    opening: float
    """The gap that lets it go."""
    approach: Array
    lift: tuple[Array, ...]
    """The joint waypoints by which the gripper came, and those of each leg by which it left."""
