"""An episode's accounts: its calls, its budget, its clock and its first commit."""

from dataclasses import dataclass, field

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.results.certificate import CertificateStatus
from surehand.controller.results.trace import Call, Outcome, Result
from surehand.controller.setup import RESERVE, Setup
from surehand.skills.tool import THOUGHT, Kind, Option

MOST_THOUGHTS = 8  # internal calls in a row; a user's tool that always offers itself must not stall the loop


@dataclass
class Ledger:
    budget: int
    max_refusals: int | None
    calls: list[Call] = field(default_factory=list)
    deliveries: int = 0
    started: float = 0.0
    now: float = 0.0
    """Both on the robot's clock."""
    p_commit: float | None = None
    extra_at_commit: int = -1
    stranded: bool = False
    """The arm began away from home, with no clear way there."""

    @property
    def extra_calls(self) -> int:
        """External calls, less the pick and the place of each delivery."""
        made = sum(call.kind == "external" and call.result.status != "dry_run" for call in self.calls)
        return made - 2 * self.deliveries

    @property
    def calls_left(self) -> int:
        """Extra calls that gathering may still use."""
        return self.budget - RESERVE - self.extra_calls

    @property
    def used(self) -> float:
        """The share of the budget."""
        return self.extra_calls / self.budget

    @property
    def seconds(self) -> float:
        return self.now - self.started + THOUGHT * sum(c.kind == "internal" and c.result.ran for c in self.calls)

    @property
    def stalled(self) -> bool:
        limit = self.max_refusals
        return limit is not None and sum(not call.result.ran for call in self.calls[-limit:]) == limit

    @property
    def may_think(self) -> bool:
        counted = [call for call in self.calls if call.result.ran or self.max_refusals is not None]
        return sum(call.kind == "internal" for call in counted[-MOST_THOUGHTS:]) < MOST_THOUGHTS

    def may_deliver(self, holding: bool) -> bool:
        return self.calls_left >= (1 - RESERVE if holding else 0)

    def affords(self, option: Option, kind: Kind) -> bool:
        if kind == "internal":
            return self.may_think
        return option.calls <= self.calls_left or (option.calls == 0 and self.calls_left > -RESERVE)

    def commit(self, p_int: float, holding: bool) -> None:
        """Note a decision to finish. A lift that weighed the right object becomes the pick of its delivery."""
        if self.p_commit is None:
            self.p_commit, self.extra_at_commit = p_int, self.extra_calls - holding

    def result(
        self,
        instruction: str,
        setup: Setup,
        status: CertificateStatus,
        outcome: Outcome,
        message: str,
        assessment: Assessment | None,
    ) -> Result:
        """Close the accounts of an episode that ended with `outcome`."""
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
            p_commit=self.p_commit,
            first_try=self.extra_calls == self.extra_at_commit,
            assessment=assessment,
            notes=tuple(setup.notes),
        )
