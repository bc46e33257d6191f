"""The tool contract: what a tool declares, proposes and returns."""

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
    "label",
    "touch",
    "weight",
    "intent",
    "beneath",
    "burden",
    "room",
    "hands",
    "search",
    "rivals",
    "cause",
)
"""The kinds of doubt or hindrance that an option can settle. The first four are the maps."""
THOUGHT = 0.1  # seconds charged for an internal call; fixed, so that episodes do not depend on the machine


class Arguments(Record):
    """Base of a tool's typed arguments: a pydantic model, validated before the tool runs."""


@dataclass(frozen=True, eq=False)
class Option:
    """A call that a tool could make now."""

    tool: str
    arguments: Mapping[str, Any]
    seconds: float
    """Robot time that it is expected to take."""
    purpose: str
    """What it would find out or change, as a phrase that follows "to"."""
    reveals: Mapping[str, float] = field(default_factory=dict)
    """The share in [0, 1] of each kind of doubt that it would settle. The fitted model turns these into a gain."""
    gain: float | None = None
    """The expected rise in `p_int`. A tool that knows it may give it; otherwise the controller fills it in."""
    calls: int = 1
    """The extra calls that it takes, with those that must follow."""

    @property
    def informative(self) -> bool:
        """Whether any result of it could change the decision."""
        return any(share > 0 for share in self.reveals.values()) or (self.gain or 0) > 0


@dataclass(frozen=True)
class ToolResult:
    status: str
    """A word from the tool's own short list, or `error` (a bad call) or `refused` (nothing was done)."""
    message: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Measurements in SI units, fit for JSON."""

    @property
    def ran(self) -> bool:
        return self.status not in ("error", "refused")


A = TypeVar("A", bound=Arguments)


class Tool(SharedOnFork, ABC, Generic[A]):
    """A tool proposes its own options and executes them. It keeps no state: what it learns goes into the belief."""

    name: ClassVar[str]
    description: ClassVar[str]
    kind: ClassVar[Kind] = "external"
    effect: ClassVar[Effect] = "read"
    arguments: ClassVar[type[Arguments]] = Arguments

    def options(self, situation: Situation) -> Iterable[Option]:
        """Calls worth considering. The controller ranks them, and checks `obstacle` from the best down."""
        return ()

    def appraise(self, situation: Situation, arguments: A) -> Option:
        """What a call with someone else's arguments would tell."""
        for option in self.options(situation):
            if self.arguments(**option.arguments) == arguments:
                return option
        return Option(self.name, arguments.model_dump(), 0.0, "find nothing new")

    def obstacle(self, situation: Situation, arguments: A) -> str | None:
        """Why the call cannot be made now; None if it can."""
        return None

    @abstractmethod
    def run(self, robot: Robot, situation: Situation, arguments: A) -> ToolResult:
        """Make a call that `obstacle` allows, and put its evidence into `situation.belief`."""
