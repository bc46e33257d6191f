"""Ends a team's dry run at the first command that any arm would send."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from surehand.controller import endings
from surehand.robot.protocol import Robot
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import Trajectory
from surehand.team.members.member import Post
from surehand.team.result import TeamResult


class Rehearsal:
    def __init__(self, stop: Callable[[str], None]) -> None:
        """`stop` ends the run for all arms. A dry run's guards latch no stop."""
        self._stop = stop
        self._message: str | None = None

    def adapt(self, post: Post) -> Post:
        return replace(post, robot=cast("Robot", _Watched(post.robot, lambda: self._noting(post.seat.name))))

    def worded(self, result: TeamResult) -> TeamResult:
        """Return the result as `gave_up`, with the command that was withheld, if there was one."""
        if self._message is None:
            return result
        steps = tuple(
            replace(step, message=self._message) if step.message in result.message else step for step in result.steps
        )
        return replace(result, outcome="gave_up", message=self._message, steps=steps)

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except DryRun as withheld:
            self._message = self._message or f"{endings.dry_run(withheld)} It would go to {name}."
            self._stop("The dry run is over.")
            raise


class _Watched:
    """A robot whose commands run in a context."""

    def __init__(self, robot: Robot, context: Callable[[], Any]) -> None:
        self._robot, self._context = robot, context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._robot, name)

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        with self._context():
            return self._robot.follow(trajectory, max_force)

    def grip(self, width: float, force: float) -> None:
        with self._context():
            self._robot.grip(width, force)
