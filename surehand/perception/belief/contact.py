"""Records of what the gripper has found out by touch: the space that it probed, and the object that it holds."""

from dataclasses import dataclass

import cv2
import numpy as np

from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.poses import Array

EDGE_LOSS = 0.002  # metres by which a cloud is narrower than its object, because edge pixels are dropped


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


def box_volume(shape: Cloud, base: float) -> float:
    """Return the cubic metres of the smallest upright box around an object whose underside is at height `base`."""
    sides = np.add(cv2.minAreaRect(shape.footprint.astype(np.float32))[1], EDGE_LOSS)
    return float(np.prod(sides) * (shape.top - base))
