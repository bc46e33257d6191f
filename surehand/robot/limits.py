"""A profile's `[safety]` table."""

from pydantic import PositiveFloat

from surehand.robot.values import Box, Record


class Limits(Record):
    """The limits that a `Guard` enforces. docs/safety.md gives the defaults, which follow from `[motion]`."""

    joint_speed: PositiveFloat | None = None
    """The speed limit of every joint, in rad/s."""
    tool_speed: PositiveFloat | None = None
    """The speed limit of the point between the finger pads, in m/s."""
    max_force: PositiveFloat | None = None
    """The change in force, in newtons, at which every motion stops, even if its caller allows more."""
    envelope: Box | None = None
    """No moving part of the arm, the hand or the camera may leave this box."""
    keep_out: tuple[Box, ...] = ()
    """No moving part may enter these boxes."""
