"""The sizes, friction and colours of the simulated cell, which all engines share."""

from surehand.robot.profile import Box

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


def storage_spot(index: int) -> tuple[float, float, float]:
    """Where a scene's object number `index` waits while it is away: on the floor, metres from the table."""
    row, column = divmod(index, 10)
    return 1.8 + 0.27 * row, 1.8 + 0.27 * column, FLOOR_Z
