"""The parts and settings that all of a controller's episodes share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from surehand.controller.gates.base import Gate
from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.perception.analysis.grasps import GraspSource
from surehand.perception.grounding.base import Grounder
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.loading import caution_about
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.robot.operator import Operator
from surehand.skills.registry import Registry

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability

RESERVE = 2  # extra calls that a pick and its put-back can cost
BUDGET = 12


@dataclass(frozen=True, eq=False)
class Setup(SharedOnFork):
    gate: Gate
    registry: Registry
    grounder: Grounder
    segmenter: Segmenter | None = None
    grasps: GraspSource | None = None
    budget: int = BUDGET
    operator: Operator | None = None
    """None for the robot's own `operator`, if it has one."""
    solvability: "Solvability | None" = None
    """None for the gate's own model, or else the shipped one."""
    may_switch: bool = False
    """Nobody chose the embedded grounder, so the pretrained one may take over where it cannot judge."""

    def __post_init__(self) -> None:
        if self.budget < RESERVE:
            raise InputError(f"budget must be {RESERVE} or more: a pick and its put-back are always reserved.")
        if self.operator is not None and not callable(self.operator):
            raise InputError(f"operator must be a function, not {self.operator!r}. See docs/api.md.")

    def load(self) -> None:
        """Load now what would otherwise take seconds between a real arm's first frame and its first motion."""
        _ = self.model
        if isinstance(self.grounder, ClipGrounder):
            self.grounder.load()

    @property
    def notes(self) -> list[str]:
        """What a person should know of these parts before a run."""
        return [note for note in (self.registry.notice, caution_about(self.grounder)) if note]

    @property
    def model(self) -> "Solvability":
        from surehand.controller.estimator.solvability import (  # torch takes seconds: after the input checks
            from_bytes,
            shipped,
        )

        if self.solvability is not None:
            return self.solvability
        return shipped() if self.gate.estimator is None else from_bytes(self.gate.estimator)
