"""The parts and settings that all of a controller's episodes share."""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from surehand.controller.estimator.solvability import Solvability, from_bytes, shipped
from surehand.controller.gates.base import Gate
from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.goal import Goal
from surehand.instruction import Query
from surehand.perception.analysis.grasps import GraspSource, on_object
from surehand.perception.analysis.matching import check_words
from surehand.perception.grounding.base import Grounder
from surehand.perception.grounding.embedded import ClipGrounder
from surehand.perception.grounding.loading import SWITCHED_FOR_WORDS, caution_about, pretrained_fallback
from surehand.perception.grounding.taught import TaughtGrounder
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.robot.operator import Operator
from surehand.skills.policy_trust import Trust
from surehand.skills.registry import Registry
from surehand.skills.tools.policy import TryPolicy

RESERVED_CALLS = 2  # calls of the budget that are kept for a pick and its put-back
DEFAULT_BUDGET = 12  # the default limit on an episode's extra calls


@dataclass(frozen=True, eq=False)
class Setup(SharedOnFork):
    gate: Gate
    registry: Registry
    grounder: Grounder
    segmenter: Segmenter | None = None
    grasps: GraspSource | None = None
    budget: int = DEFAULT_BUDGET
    operator: Operator | None = None
    """Answers the robot's questions. None means the robot's own `operator`, if it has one."""
    solvability: Solvability | None = None
    """The estimator. None means the gate's own estimator, or else the shipped estimator."""
    may_switch: bool = False
    """Whether the pretrained grounder may replace the embedded grounder. True only if the user chose neither."""
    switch_note: str | None = None
    """Why the pretrained grounder took over, if it did."""
    max_refusals: int | None = 3
    """The episode gives up after this many refused calls in a row. With None, a refusal costs nothing."""
    own_irreversible_tools: bool = True
    """Whether a user's irreversible tools may run when `p_right` is at least `alpha_final`."""
    operator_cost: float = 0.0
    """The robot seconds that one question to the operator is worth, on top of the wait for the answer."""
    grip_force: float | None = None
    """The force, in newtons, of each goal's first pick, as learnt at a site. None means the profile's own."""
    drift_warning: str | None = None
    """A learner's warning that the site has drifted from the gate's certificate."""
    borrows_scale: bool = False
    """Whether another arm of a team may weigh for this one."""
    policy_notice: str | None = None
    """A warning that the learned policy's server did not answer when the controller was made."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "operator_cost", checked_operator_cost(self.operator_cost))
        object.__setattr__(self, "registry", self.registry.pricing_questions(self.operator_cost))
        if self.budget < RESERVED_CALLS:
            raise InputError(f"budget must be {RESERVED_CALLS} or more: a pick and its put-back are always reserved.")
        if self.operator is not None and not callable(self.operator):
            raise InputError(f"operator must be a function, not {self.operator!r}. See docs/api.md.")

    def load(self) -> None:
        """Load the models now, so that a real arm does not wait between its first frame and its first motion."""
        _ = self.model
        if isinstance(self.grounder, ClipGrounder):
            self.grounder.load()

    def understanding(self, goals: Sequence[Goal]) -> "Setup":
        """Return a setup whose grounder knows the goals' words, switching if allowed, or raise `InputError`."""
        try:
            for query in _described_in(goals):
                check_words(self.grounder, query)
        except InputError:
            if not self.may_switch:
                raise
            return self.switched(SWITCHED_FOR_WORDS).understanding(goals)
        return self

    def switched(self, note: str) -> "Setup":
        """Return this setup with the pretrained grounder. `note` tells the user why."""
        return replace(self, grounder=pretrained_fallback(note), may_switch=False, switch_note=note)

    def unweighable(self, goals: Sequence[Goal]) -> Query | None:
        """Return the first description that asks about weight, if the robot senses no force."""
        if self.registry.senses_force or self.borrows_scale:
            return None
        return next((each for each in _described_in(goals) if each.weight), None)

    def with_policy(self, policy: TryPolicy) -> "Setup":
        """Return this setup with a learned policy, in place of any that it has."""
        return replace(self, registry=self.registry.adding(policy))

    def trusting(self, trust: Trust) -> "Setup":
        """Return this setup with another record of its learned policy's tries."""
        return self if self.policy is None else self.with_policy(replace(self.policy, trust=trust))

    @property
    def policy(self) -> TryPolicy | None:
        """The tool that runs a learned policy, if there is one."""
        return next((tool for tool in self.registry if isinstance(tool, TryPolicy)), None)

    @property
    def taught_names(self) -> list[str]:
        return [part.name for part in self.grounder.parts] if isinstance(self.grounder, TaughtGrounder) else []

    @property
    def grasp_source(self) -> GraspSource | None:
        return None if self.grasps is None else partial(on_object, self.grasps)

    @property
    def notes(self) -> list[str]:
        """Notices about this setup to show the user before a run."""
        notes = (self.switch_note, self.registry.notice, caution_about(self.grounder), self.drift_warning)
        return [note for note in (*notes, self.policy_notice) if note]

    @property
    def model(self) -> Solvability:
        if self.solvability is not None:
            return self.solvability
        return shipped() if self.gate.estimator is None else from_bytes(self.gate.estimator)


def checked_operator_cost(cost: object) -> float:
    """Return the cost as a float, or raise `InputError`."""
    if isinstance(cost, bool) or not isinstance(cost, numbers.Real) or not 0 <= float(cost) < math.inf:
        raise InputError(
            "operator_cost is the robot seconds that one question is worth: a finite number from 0 up, such as 60; "
            f"got {cost!r}. If nobody may be asked, leave out the tool Ask instead."
        )
    return float(cost)


def _described_in(goals: Sequence[Goal]) -> Iterator[Query]:
    """Yield every object that the goals describe: their own objects, their anchors and their selectors' references."""
    for goal in goals:
        for query in (each for each in (goal.object, goal.anchor) if isinstance(each, Query)):
            yield query
            if query.selector is not None and isinstance(query.selector.reference, Query):
                yield query.selector.reference
