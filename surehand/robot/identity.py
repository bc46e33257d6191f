"""The name by which a certificate identifies a simulated robot, with the task that generated the robot's scene."""

from collections.abc import Collection, Sequence
from typing import Self

from surehand.goal import Goal, parse_goals

OBJECT_SET_PREFIX = " among the scanned objects "  # in an identity, this text precedes the digest of the object set


class Identity(str):
    """A robot's `identity`. The text reveals nothing about the scene, and only the certificate check calls `task_of`.

    The class is a `str`, so that every wrapper that forwards `identity` also forwards the task.
    """

    scene_places: tuple[str, ...] = ()
    """The containers that the scene added to the profile. They belong to the task, and not to the robot."""
    cell: tuple[tuple[object, bool], ...] = ()
    """For a team's member, each arm that the task set up, in order: its profile, and whether it senses force."""
    _task: str
    _instruction: str

    def __new__(cls, name: str, task: str = "", instruction: str = "") -> Self:
        made = super().__new__(cls, name)
        made._task, made._instruction = task, instruction
        return made

    def __str__(self) -> str:
        return self

    def task_of(self, goals: Sequence[Goal], places: Collection[str] = ("bin",)) -> str:
        """Return the task's name, marked "with other words" unless `goals` are the scene's own instruction.

        Objects, counts and destinations must all agree. `places` are the names of the profile's containers.
        """
        try:
            same_instruction = parse_goals(self._instruction, places) == tuple(goals)
        except ValueError:  # a scene made in Python may carry any text
            same_instruction = False
        return self._task if same_instruction else f"{self._task} with other words"
