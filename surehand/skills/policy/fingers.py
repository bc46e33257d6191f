"""Says what would be between the fingers if they shut now."""

from dataclasses import dataclass

import numpy as np

from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.robot.gripper import Gripper
from surehand.robot.poses import Array, invert, shifted, transform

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
    """In [0, 1]: 1 if the fingers reach well down the object, at its middle."""

    @property
    def is_firm(self) -> bool:
        return self.firmness > 0.5


def bite_of(track: Track, space: Space, T_base_tool: Array, gripper: Gripper) -> Bite | None:
    """Return the part of an object that is between the open fingers, or None."""
    surface = space.shapes[track.id].points
    across, between, along = transform(invert(T_base_tool), surface).T
    pad, reached = gripper.pad_size[0], (along < gripper.tip) & (along > -gripper.finger_reach)
    inside = reached & (np.abs(across) < pad / 2 + SIDE_SLACK) & (np.abs(between) < gripper.max_width / 2)
    if np.count_nonzero(inside) < MIN_POINTS:
        return None
    low, high, ends = between[inside].min(), between[inside].max(), (across[reached].min(), across[reached].max())
    off_centre = min(abs(sum(ends)) / max(ends[1] - ends[0], pad), 1.0)
    firmness = (1 - off_centre**2) * min((gripper.tip - along[inside].min()) / GOOD_BITE, 1.0)
    centred = shifted(T_base_tool, T_base_tool[:3, 1] * (low + high) / 2)
    return Bite(centred, max(float(high - low), SIDE_SLACK), float(firmness))
