"""What the simulated cell is made of, in every engine."""

from surehand.robot.profile import Box

TABLE = Box(low=(-0.35, -0.8, -0.04), high=(0.95, 0.8, 0.0))
FLOOR_Z = -0.7
PAD_THICKNESS = 0.004
PAD_PROUD = 0.0015  # metres by which each finger's mesh is set back behind its pad; else a hard grip rattles on it
SPIN_FRICTION, ROLL_FRICTION = 0.006, 0.0008  # metres: the size of the contact patch, and rolling resistance

BACKDROP = (0.86, 0.88, 0.90)
GLOSS, GLOSS_POWER = 0.15, 24
GLASS_TINT, GLASS_OPACITY = (0.75, 0.9, 0.95), 0.22
LINK_COLOR, FINGER_COLOR, PAD_COLOR, HOUSING_COLOR = (0.9, 0.9, 0.92), (0.25, 0.25, 0.27), (0.1,) * 3, (0.2, 0.2, 0.22)
BIN_COLOR, FIXTURE_COLOR, FLOOR_COLOR = (0.30, 0.42, 0.48), (0.5,) * 3, (0.7,) * 3
