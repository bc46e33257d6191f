"""The interface of a tool: what it declares, the calls that it proposes, and the result that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from surehand.forking import SharedOnFork
from surehand.perception.analysis.maps import NAMES
from surehand.robot.protocol import Robot
from surehand.robot.values import Record
from surehand.skills.situation import Situation

Kind = Literal["internal", "external"]
Effect = Literal["read", "reversible", "irreversible"]
DOUBTS = (
    *NAMES,
    "label",  # the unseen sides of an object, where a label could be
    "touch",  # whether unseen space is empty, found by probing
    "weight",  # an object's weight
    "intent",  # which object the operator meant
    "beneath",  # the space hidden under an object
    "burden",  # an object that lies on the target
    "room",  # the lack of room for a grasp
    "hands",  # a held object that occupies the gripper
    "search",  # grasps that only a wider search would find
    "rivals",  # look-alikes that the evidence already rules out
    "cause",  # why a grasp failed
)
"""The keys of `Option.reveals`: the kinds of doubt or obstruction that a call can remove.

Stored estimators look these names up, so they cannot be renamed. The first four are the uncertainty maps.
"""
# Seconds charged for an internal call; fixed, so that results do not depend on the computer.
INTERNAL_CALL_SECONDS = 0.1


class Arguments(Record):
    """The base class of a tool's arguments: a pydantic model that is validated before the tool runs."""


@dataclass(frozen=True, eq=False)
class Option:
    """A call that a tool could make now."""

    tool: str
    arguments: Mapping[str, Any]
    seconds: float
    """The expected duration, in robot time."""
    purpose: str
    """What the call would find out or change, as a phrase that follows "to"."""
    reveals: Mapping[str, float] = field(default_factory=dict)
    """For each key of `DOUBTS`, the share in [0, 1] that the call would remove. The estimator turns it into a gain."""
    gain: float | None = None
    """The expected rise in `p_int`. If the tool leaves it as None, the controller estimates it from `reveals`."""
    calls: int = 1
    """The number of extra calls needed, including any calls that must follow."""

    @property
    def informative(self) -> bool:
        """Whether the call's result could change the decision."""
        return any(share > 0 for share in self.reveals.values()) or (self.gain or 0) > 0


@dataclass(frozen=True)
class ToolResult:
    status: str
    """One of the tool's own statuses, or `error` (an invalid call) or `refused` (nothing was done)."""
    message: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Measurements in SI units. They must be serialisable as JSON."""

    @property
    def ran(self) -> bool:
        return self.status not in ("error", "refused")


A = TypeVar("A", bound=Arguments)


class Tool(SharedOnFork, ABC, Generic[A]):
    """A tool proposes calls and executes them. It keeps no state, and stores what it learns in the belief."""

    name: ClassVar[str]
    description: ClassVar[str]
    kind: ClassVar[Kind] = "external"
    effect: ClassVar[Effect] = "read"
    arguments: ClassVar[type[Arguments]] = Arguments

    def options(self, situation: Situation) -> Iterable[Option]:
        """Yield the calls worth considering. The controller ranks them, and checks `obstacle` from the best down."""
        return ()

    def appraise(self, situation: Situation, arguments: A) -> Option:
        """Return the `Option` for a call whose arguments the caller chose, with what that call would reveal."""
        for option in self.options(situation):
            if self.arguments(**option.arguments) == arguments:
                return option
        return Option(self.name, arguments.model_dump(), 0.0, "find nothing new")

    def obstacle(self, situation: Situation, arguments: A) -> str | None:
        """Return why the call cannot be made now, or None if it can."""
        return None

    @abstractmethod
    def run(self, robot: Robot, situation: Situation, arguments: A) -> ToolResult:
        """Make a call that `obstacle` allows, and report its evidence to `situation`."""
