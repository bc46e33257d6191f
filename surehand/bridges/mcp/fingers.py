"""Remembers from one episode to the next whether the gripper is closed on something."""

from typing import Any

from surehand.robot.safety.guard import Guard
from surehand.skills.tools.pick_up import EMPTY_GAP

WIDE_OPEN = 0.002  # metres short of the widest gap


class Fingers:
    """The guarded robot, with an eye on its grips."""

    def __init__(self, guard: Guard) -> None:
        self._guard, self._closed = guard, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._guard, name)

    def grip(self, width: float, force: float) -> None:
        self._closed |= width < EMPTY_GAP and self._guard.armed  # beforehand, since a stop may cut the grip short
        self._guard.grip(width, force)
        self._closed = width < EMPTY_GAP

    def may_hold(self) -> bool:
        """A new episode believes the gripper empty, and would open it wherever it is, even over the bin."""
        widest = self._guard.profile.gripper.max_width
        self._closed = self._closed and EMPTY_GAP < self._guard.state().gripper_width < widest - WIDE_OPEN
        return self._closed
