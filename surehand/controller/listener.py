"""`Listener` receives the events of an episode, in order to record or display them."""

from collections.abc import Mapping
from typing import Any

from surehand.controller.results.trace import Call, Result
from surehand.controller.setup import Setup
from surehand.robot.operator import Operator


class Listener:
    """Override the events that you need. A listener does not change the episode, and a fork has no listeners."""

    def starting(self, instruction: str, setup: Setup) -> None:
        """The episode is about to read the robot for the first time."""

    def chose(self, choice: Mapping[str, Any]) -> None:
        """A step begins. `choice` has `by_gate`, `instruction`, and either `action` or `tool` and `arguments`."""

    def called(self, call: Call) -> None:
        """A call has returned or was refused, and the belief has been assessed again."""

    def aborting(self, cause: BaseException) -> None:
        """The arm is about to be stopped, and the episode to end as `error`."""

    def ended(self, result: Result) -> None:
        """The episode has its result."""

    def overhear(self, operator: Operator) -> Operator:
        """Return a function that asks `operator`, through which this listener hears each question and answer."""
        return operator
