"""Says what would be between the fingers if they shut now."""

from dataclasses import dataclass

import numpy as np

from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.robot.poses import Array, invert, shifted, transform
from surehand.robot.profile import Gripper

MIN_POINTS = 5  # fewer of an object's points between the fingers may be noise
SIDE_SLACK = 0.003  # metres beside a pad within which a point still meets it
GOOD_BITE = 0.012  # metres of the object along the fingers, beyond which a deeper grasp holds no better


@dataclass(frozen=True, eq=False)
class Bite:
    """The part of an object that lies between the open fingers."""

    T_base_grasp: Array
    """The tool's pose, moved sideways to the middle of that part, since the closing fingers will centre the object."""
    width: float
    firmness: float
    """In [0, 1]: how much of the pads the part would cover."""


def bite_of(track: Track, space: Space, T_base_tool: Array, gripper: Gripper) -> Bite | None:
    """Return the part of an object that is between the open fingers, or None."""
    surface = space.shapes[track.id].points
    across, between, along = transform(invert(T_base_tool), surface).T
    pad = gripper.pad_size[0]
    inside = (np.abs(across) < pad / 2 + SIDE_SLACK) & (np.abs(between) < gripper.max_width / 2)
    inside &= (along < gripper.tip) & (along > -gripper.finger_reach)
    if np.count_nonzero(inside) < MIN_POINTS:
        return None
    low, high = between[inside].min(), between[inside].max()
    firmness = min(np.ptp(across[inside]) / pad, 1.0) * min((gripper.tip - along[inside].min()) / GOOD_BITE, 1.0)
    centred = shifted(T_base_tool, T_base_tool[:3, 1] * (low + high) / 2)
    return Bite(centred, max(float(high - low), SIDE_SLACK), float(firmness))
