"""`Listener` receives the events of an episode, in order to record or display them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.results.call_reasons import Contract
from surehand.controller.results.model_steps import ModelStep
from surehand.controller.results.trace import Call, Result
from surehand.controller.setup import Setup
from surehand.robot.operator import Operator
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot
from surehand.skills.situation import Situation
from surehand.skills.tool import Option


class Listener:
    """Override the events that you need. A listener does not change the episode, and a fork has no listeners."""

    answers = 0
    """How many questions a person has answered through this listener, in the operator's place."""

    def starting(self, instruction: str, setup: Setup) -> None:
        """The episode is about to read the robot for the first time."""

    def assessed(self, assessment: Assessment, situation: Situation, setup: Setup) -> None:
        """The belief has been assessed. The situation's belief goes on changing after this call."""

    def chose(self, choice: Mapping[str, Any]) -> None:
        """A step begins. `choice` has `by_gate`, `instruction`, and either `action` or `tool` and `arguments`."""

    def calling(
        self, option: Option, assessment: Assessment, contract: Contract | None, step: ModelStep | None
    ) -> None:
        """A tool is about to run, for the reasons in `contract`. `step` is given if a language model is the gate."""

    def called(self, call: Call) -> None:
        """A call has returned or was refused, and the belief has been assessed again."""

    def aborting(self, cause: BaseException) -> None:
        """The arm is about to be stopped, and the episode to end as `error`."""

    def ended(self, result: Result) -> None:
        """The episode has its result."""

    def overhear(self, operator: Operator) -> Operator:
        """Return a function that asks `operator`, through which this listener hears each question and answer."""
        return operator

    def oversee(self, robot: Robot) -> Robot:
        """Return a robot that passes every call on to `robot`, through which this listener sees the arm move."""
        return robot


ListenerFor = Callable[[str, Profile], Listener]
"""Returns the listener of the arm with this name and profile. A single arm's name is empty."""


def answers_through(listeners: Iterable[Listener]) -> int:
    return sum(listener.answers for listener in listeners)
