"""The name by which a certificate knows a simulated robot, and what its table was laid for."""

from collections.abc import Sequence
from typing import Self

from surehand.instruction import Query, parse

AMONG = " among the scanned objects "  # in an identity, before the start of the set's digest


class Identity(str):
    """A robot's `identity`. Its text says nothing of the scene, and only the certificate's check reads `task_of`.

    It is a string so that every wrapper that passes `identity` on also passes on the task.
    """

    _task: str
    _instruction: str

    def __new__(cls, name: str, task: str = "", instruction: str = "") -> Self:
        made = super().__new__(cls, name)
        made._task, made._instruction = task, instruction
        return made

    def __str__(self) -> str:
        return self

    def task_of(self, steps: Sequence[Query]) -> str:
        """What a run of these steps is an episode of."""
        try:
            as_laid = parse(self._instruction) == tuple(steps)
        except ValueError:  # a scene made in Python may carry any text
            as_laid = False
        return self._task if as_laid else f"{self._task} with other words"
