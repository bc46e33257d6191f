"""The simulated cell, which all engines share: its arms and solids, and their sizes, friction and colours."""

from dataclasses import dataclass

import numpy as np

from surehand.robot.poses import Array, yawed
from surehand.robot.profile import Box, Profile
from surehand.robot.values import Vec3

TABLE = Box(low=(-0.35, -0.8, -0.04), high=(0.95, 0.8, 0.0))
FLOOR_Z = -0.7  # metres
PAD_THICKNESS = 0.004  # metres
FINGER_SETBACK = (
    0.0015  # metres that a finger's mesh is set back from its pad, so that a hard grip touches only the pad
)
SPIN_FRICTION, ROLL_FRICTION = 0.006, 0.0008  # metres: the size of the contact patch, and rolling resistance

BACKDROP_COLOR = (0.86, 0.88, 0.90)
GLOSS, GLOSS_POWER = 0.15, 24  # the strength and the exponent of specular highlights
GLASS_TINT, GLASS_OPACITY = (0.75, 0.9, 0.95), 0.22
LINK_COLOR, FINGER_COLOR, PAD_COLOR, HOUSING_COLOR = (0.9, 0.9, 0.92), (0.25, 0.25, 0.27), (0.1,) * 3, (0.2, 0.2, 0.22)
BIN_COLOR, FIXTURE_COLOR, FLOOR_COLOR = (0.30, 0.42, 0.48), (0.5,) * 3, (0.7,) * 3


@dataclass(frozen=True, eq=False)
class Block:
    """A wall or a fixture: a box of one arm's profile, and the pose of that arm's base."""

    box: Box
    color: Vec3
    T_table_base: Array

    @property
    def T_table_block(self) -> Array:
        """The frame at the box's centre."""
        return self.T_table_base @ yawed(self.box.center, 0.0)


@dataclass(frozen=True, eq=False)
class Cell:
    """All that an engine builds apart from the scene, in the table's frame. The first arm stands at the origin."""

    profiles: tuple[Profile, ...]
    bases: tuple[Array, ...]
    """Each arm's `T_table_base`."""
    table: Box
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, profile: Profile) -> "Cell":
        """Return the cell of a single arm."""
        walls = [Block(wall, BIN_COLOR, np.eye(4)) for wall in profile.walls]
        fixtures = [Block(fixture, FIXTURE_COLOR, np.eye(4)) for fixture in profile.fixtures]
        return cls((profile,), (np.eye(4),), TABLE, (*walls, *fixtures))


def storage_spot(index: int) -> tuple[float, float, float]:
    """Where a scene's object number `index` waits while it is away: on the floor, metres from the table."""
    row, column = divmod(index, 10)
    return 1.8 + 0.27 * row, 1.8 + 0.27 * column, FLOOR_Z
