"""`Decision`: the information from which a gate, a Gymnasium agent or an MCP agent chooses the next action."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates.actions import Action, named
from surehand.controller.results.model_steps import ModelStep
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call
from surehand.forking import SharedOnFork
from surehand.robot.poses import Array
from surehand.skills.situation import Situation
from surehand.skills.tool import Option


class Commit(int):
    """`COMMIT` or `RETRY`, with the gate's own choice of further `arguments` for the pick: its grasp and its force."""

    arguments: Mapping[str, Any]

    def __new__(cls, action: int, **arguments: Any) -> Self:
        commit = super().__new__(cls, action)
        commit.arguments = arguments
        return commit


class Stated(SharedOnFork, int):
    """An action of a gate that is a language model, with what the model stated or why `threshold` chose instead."""

    step: ModelStep

    def __new__(cls, action: int, step: ModelStep) -> Self:
        stated = super().__new__(cls, action)
        stated.step = step
        return stated


Choice = int | Option
"""An `Action`, a `Commit`, a `Stated`, or a tool call whose arguments the gate chose itself."""


@dataclass(frozen=True, eq=False)
class Menu:
    """The concrete options of one decision. `option_features.py` names the columns of `state` and `options`."""

    choices: tuple[Choice, ...]
    """The first choice is the one that the `threshold` gate would make."""
    state: Array
    options: Array
    """One row for each choice."""


@dataclass(frozen=True, eq=False)
class Decision:
    """One choice point. A user's policy gets only `observation` and `mask`; built-in gates may read every field."""

    observation: Array
    mask: Array
    offered: Mapping[Action, Option]
    """The tool call that each allowed action would make. `COMMIT`, `RETRY` and `GIVE_UP` have no entry."""
    why_not_finish: str | None
    """A sentence that says why the plan's next step is not allowed now, or None if the step is allowed."""
    assessment: Assessment
    situation: Situation
    calls: Sequence[Call]
    thresholds: Thresholds
    calls_left: int
    """The number of extra calls that remain for gathering information."""
    menu: Callable[[], "Menu"]
    """Returns the concrete options. They are planned only on request, since most gates do not need them."""

    def allows(self, action: object) -> bool:
        """Whether `action` is a valid action number that the mask allows."""
        return action in range(len(Action)) and bool(self.mask[int(action)])  # type: ignore[call-overload]

    @property
    def committed(self) -> bool:
        """Whether the gate has chosen to carry out a plan earlier in this episode."""
        return bool(named(self.observation)["committed"])

    @property
    def gathered(self) -> list[Call]:
        """The external calls made so far to gain information."""
        return [call for call in self.calls if call.phase == "gather" and call.result.ran]

    @property
    def needs_follow_up_look(self) -> bool:
        """Whether the last call moved an object aside, and a look could now show what the object hid."""
        return bool(self.mask[Action.LOOK]) and any(map(_moved_aside, self.gathered[-1:]))


def follows_up(before: Call, call: Call) -> bool:
    """Whether `call` completes the previous call, by setting a lifted object down or looking at the uncovered spot."""
    return call.phase == "gather" and (call.tool == "Place" or (call.tool == "Look" and _moved_aside(before)))


def _moved_aside(call: Call) -> bool:
    return call.tool == "Push" or (call.tool == "Place" and call.arguments.get("where") == "free")
