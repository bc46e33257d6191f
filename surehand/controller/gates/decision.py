"""`Decision`: all that a gate, a Gymnasium agent or an MCP agent is given to choose the next action from."""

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
"""An `Action`, or a call with the gate's own arguments."""


@dataclass(frozen=True, eq=False)
class Decision:
    """A user's policy sees only `observation` and `mask`. The baselines that aim the camera need the rest."""

    observation: Array
    mask: Array
    offered: Mapping[Action, Option]
    """The call that each allowed action would make, except for finishing and giving up."""
    why_not_finish: str | None
    """Why the plan's next step is not allowed now, as a sentence. None if it is allowed."""
    assessment: Assessment
    situation: Situation
    calls: Sequence[Call]
    thresholds: Thresholds

    def allows(self, action: object) -> bool:
        """Whether `action` is one of the actions, and the mask allows it."""
        return action in range(len(Action)) and bool(self.mask[int(action)])  # type: ignore[call-overload]

    @property
    def committed(self) -> bool:
        return bool(named(self.observation)["committed"])

    @property
    def gathered(self) -> list[Call]:
        """The external calls made so far to find something out."""
        return [call for call in self.calls if call.phase == "gather" and call.result.ran]

    @property
    def owes_a_look(self) -> bool:
        """Whether an object was just moved out of the way, which tells nothing until the camera looks."""
        return bool(self.mask[Action.LOOK]) and any(map(_moved_aside, self.gathered[-1:]))


def follows_up(before: Call, call: Call) -> bool:
    """Whether `call` completes the call before it, by setting an object down or looking at what that uncovered."""
    return call.phase == "gather" and (call.tool == "Place" or (call.tool == "Look" and _moved_aside(before)))


def _moved_aside(call: Call) -> bool:
    return call.tool == "Push" or (call.tool == "Place" and call.arguments.get("where") == "free")
