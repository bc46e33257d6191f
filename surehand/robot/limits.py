"""A profile's `[safety]` table."""

from pydantic import PositiveFloat

from surehand.robot.values import Box, Record


class Limits(Record):
    """What a `Guard` enforces. A limit that is not given follows from the profile's `[motion]`; see docs/safety.md."""

    joint_speed: PositiveFloat | None = None
    """Radians a second, for every joint."""
    tool_speed: PositiveFloat | None = None
    """Metres a second, of the point between the pads."""
    max_force: PositiveFloat | None = None
    """Newtons of change in force at which every motion stops, whatever its caller allows."""
    envelope: Box | None = None
    """No moving part of the arm, the hand or the camera may leave it."""
    keep_out: tuple[Box, ...] = ()
    """None of them may enter these."""
