"""An episode's accounts: its calls, its budget, its progress, its clock and its first commit."""

from dataclasses import dataclass, field, replace

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.results.certificate import CertificateStatus
from surehand.controller.results.model_steps import ModelStep, notes_about
from surehand.controller.results.steps import Status, Step
from surehand.controller.results.trace import Call, Outcome, Result
from surehand.controller.setup import RESERVED_CALLS, Setup
from surehand.goal import Goal
from surehand.skills.tool import INTERNAL_CALL_SECONDS, Kind, Option

MAX_INTERNAL_CALLS = 8  # the limit on consecutive internal calls, so that a user's tool cannot loop for ever


@dataclass
class Ledger:
    budget: int
    max_refusals: int | None
    calls: list[Call] = field(default_factory=list)
    deliveries: int = 0
    by_peers: int = 0
    """How many of the deliveries were made by other arms of a team."""
    steps: list[Step] = field(default_factory=list)
    """The goals that are behind it."""
    renewed_at: int = 0
    """The number of extra calls when the budget was last renewed."""
    started: float = 0.0
    now: float = 0.0
    """`started` and `now` are in seconds on the robot's clock."""
    p_commit: float | None = None
    extra_at_commit: int = -1
    """`p_int` and the number of extra calls when the gate first chose to carry out its plan."""
    stranded: bool = False
    """Whether the arm began away from home, with no clear path there."""
    model_steps: list[ModelStep] = field(default_factory=list)
    current_step: ModelStep | None = None
    """The last of `model_steps`, until the call that it chose has been made."""

    @property
    def extra_calls(self) -> int:
        """The number of external calls, not counting one pick and one place for each delivery."""
        made = sum(call.kind == "external" and call.result.status != "dry_run" for call in self.calls)
        return made - 2 * (self.deliveries - self.by_peers)

    @property
    def has_moved(self) -> bool:
        """Whether any external call was carried out."""
        return any(call.kind == "external" and call.result.status != "dry_run" for call in self.calls)

    @property
    def spent(self) -> int:
        """The number of extra calls that count against the budget."""
        return self.extra_calls - self.renewed_at

    @property
    def delivered(self) -> int:
        """The number of objects delivered for the current goal."""
        return self.deliveries - sum(step.delivered for step in self.steps)

    @property
    def calls_left(self) -> int:
        """The number of extra calls that remain for gathering information."""
        return self.budget - RESERVED_CALLS - self.spent

    @property
    def used(self) -> float:
        """The share of the budget that is spent."""
        return self.spent / self.budget

    @property
    def seconds(self) -> float:
        """The robot time since the start, plus a nominal duration for each internal call."""
        internal_calls = sum(call.kind == "internal" and call.result.ran for call in self.calls)
        return self.now - self.started + INTERNAL_CALL_SECONDS * internal_calls

    @property
    def stalled(self) -> bool:
        """Whether the last `max_refusals` calls were all refused."""
        limit = self.max_refusals
        return limit is not None and sum(not call.result.ran for call in self.calls[-limit:]) == limit

    @property
    def may_think(self) -> bool:
        counted = [call for call in self.calls if call.result.ran or self.max_refusals is not None]
        return sum(call.kind == "internal" for call in counted[-MAX_INTERNAL_CALLS:]) < MAX_INTERNAL_CALLS

    def may_deliver(self, holding: bool) -> bool:
        """Whether the budget allows a delivery. Releasing a held object may use the reserved calls."""
        return self.calls_left >= (1 - RESERVED_CALLS if holding else 0)

    def affords(self, option: Option, kind: Kind) -> bool:
        """Whether the budget allows a call. A call already paid for, such as a put-back, may use the reserve."""
        if kind == "internal":
            return self.may_think
        return option.calls <= self.calls_left or (option.calls == 0 and self.calls_left > -RESERVED_CALLS)

    def begin(self, step: ModelStep) -> None:
        """Start a step of a gate that is a language model."""
        self.current_step = step
        self.model_steps.append(step)

    def add(self, call: Call) -> None:
        """Record a call. One that a language model chose gets the model's contract in place of the controller's."""
        step, self.current_step = self.current_step, None
        self.calls.append(replace(call, contract=step.contract or call.contract, model_step=step) if step else call)

    def commit(self, p_int: float, holding: bool) -> None:
        """Record `p_int` and the extra calls at the first decision to carry out the plan.

        If the target is already held, for instance after weighing, that lift counts as the delivery's own pick.
        """
        if self.p_commit is None:
            self.p_commit, self.extra_at_commit = p_int, self.extra_calls - holding

    def renew(self) -> None:
        """Start a new budget."""
        self.renewed_at = self.extra_calls

    def renew_after(self, goal: Goal) -> None:
        """Start a new budget for the next object. Steps that each put one object in the bin share a single budget."""
        if (goal.relation, goal.anchor, goal.count) != ("in", "bin", 1):
            self.renew()

    def close(self, goal: Goal, status: Status, message: str, p_absent: float | None = None) -> None:
        """Record how the current goal ended."""
        self.steps.append(Step(goal, status, self.delivered, message, p_absent))

    def result(
        self,
        instruction: str,
        goals: tuple[Goal, ...],
        setup: Setup,
        status: CertificateStatus,
        outcome: Outcome,
        message: str,
        assessment: Assessment | None,
    ) -> Result:
        """Return the `Result` of an episode that ended with `outcome`."""
        unfinished = goals[len(self.steps) :]
        left = [Step(goal, "left", 0, "not started") for goal in unfinished]
        if unfinished and outcome != "absent":
            left[0] = Step(unfinished[0], "left", self.delivered, message)
        return Result(
            instruction=instruction,
            gate=setup.gate.name,
            thresholds=setup.gate.thresholds,
            certificate_status=status,
            outcome=outcome,
            message=message,
            calls=tuple(self.calls),
            extra_calls=self.extra_calls,
            robot_seconds=self.seconds,
            p_commit=setup.model.p_commit(self.p_commit, goals),
            first_try=self.extra_calls == self.extra_at_commit,
            assessment=assessment,
            notes=(*setup.notes, *notes_about(self.model_steps)),
            steps=(*self.steps, *left),
            clock=(self.started, self.now),
            model_steps=tuple(self.model_steps),
        )
