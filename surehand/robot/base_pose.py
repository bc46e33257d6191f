"""`BasePose`: where an arm stands at a table that it shares with other arms."""

import math
from typing import Annotated

from pydantic import Field

from surehand.robot.poses import Array, yawed
from surehand.robot.values import Offset, Record

MAX_ERROR = 0.02  # metres; with a larger error, an object that a peer points out could be taken for its neighbour


class BasePose(Record):
    """The base frame in the table's frame, which all arms of a team share. Both frames have z = 0 on the table top."""

    position: tuple[Offset, Offset] = (0.0, 0.0)
    yaw: Annotated[float, Field(ge=-2 * math.pi, le=2 * math.pi, description="radians")] = 0.0
    error: Annotated[float, Field(ge=0, le=MAX_ERROR, description="metres")] = 0.005
    """The most by which this pose may misplace a point of the arm's workspace on the table."""

    @property
    def T_table_base(self) -> Array:
        return yawed((*self.position, 0.0), self.yaw)
