"""`Decision`: the information from which a gate, a Gymnasium agent or an MCP agent chooses the next action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates.actions import Action, named
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call
from surehand.robot.poses import Array
from surehand.skills.situation import Situation
from surehand.skills.tool import Option

Choice = int | Option
"""An `Action`, or a tool call whose arguments the gate chose itself."""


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
