"""Reads what a finished episode teaches about picks and commits. It needs neither a simulator nor a person."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.at_site import attempt_at, judged_force
from surehand.controller.estimator.judgement import FACTORS, PICK_FACTORS, Judgement
from surehand.controller.estimator.site import Site, further_objects
from surehand.controller.results.certificate import Share
from surehand.controller.results.trace import Call, Result, in_policys_grasp
from surehand.robot.values import Record
from surehand.skills.registry import PICKING_TOOLS
from surehand.skills.tools.policy import TryPolicy

Stage = Literal["freshness", "path", "grasp"]
STAGES: tuple[Stage, ...] = ("freshness", "path", "grasp")  # a pick reaches each only if it passed those before it
UNTRIED = ("fault", "no_room")  # a try that ends so says nothing about the grasp or the path
SLIPS = ("slipped", "dropped")


class Try(Record):
    """One attempt to pick the target, or to carry the held target to its destination."""

    carry: bool = False
    factors: dict[Stage, Share]
    """The uncorrected estimator's probability for each stage."""
    force: PositiveFloat | None = None
    """The newtons that a pick set out to grip with. None means the profile's own force."""
    corrected: Share
    """The probability of success with the correction learnt so far, even if that correction was suspended."""
    failed_at: Stage | None
    """None if the object was seen at its destination, with no extra call on the way."""
    slipped: bool = False
    lost: NonNegativeFloat = 0.0
    """For a failed try, the robot seconds until the next try or the end of the episode."""

    @property
    def expected(self) -> float:
        return math.prod(self.factors.values())

    @property
    def worked(self) -> bool:
        return self.failed_at is None

    def reached(self, stage: Stage) -> bool:
        return stage in self.factors and self.failed_at not in STAGES[: STAGES.index(stage)]

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Format 1 names no stage, so its tries are put down to the grasp. Its second feature marks a carry."""
        if not isinstance(stored, dict) or not isinstance(stored.get("features"), list):
            return stored
        if not isinstance(stored.get("worked"), bool):
            raise ValueError("worked must be true or false")
        return {key: value for key, value in stored.items() if key not in ("features", "expected", "worked")} | {
            "carry": stored["features"][1:2] == [1],
            "factors": {"grasp": stored.get("expected")},
            "failed_at": None if stored["worked"] else "grasp",
        }


class Hesitation(Record):
    """An external call that the gate made although the plan could have been carried out."""

    rise: float
    """The change in `p_int` that the call brought."""
    seconds: NonNegativeFloat


class FirstCommit(Record):
    """The episode's first decision to finish, of which `p_commit` speaks."""

    factors: dict[str, Share]
    """The uncorrected estimator's factors of `p_int`."""
    absent: bool = False
    force: PositiveFloat | None = None
    """The force by which the pick was judged, if the decision was to pick."""
    further: NonNegativeInt = 0
    """How many more objects the order named."""
    ok: bool
    """Whether the episode ended `done` or `absent` with no further extra call."""

    @model_validator(mode="after")
    def _check_factors(self) -> "FirstCommit":
        if self.factors.keys() != set(FACTORS):
            raise ValueError(f"factors must be {', '.join(FACTORS)}")
        return self


def tries(result: Result, site: Site | None) -> Iterator[Try]:
    """Yield the episode's tries. `site` is what had been learnt before the episode.

    A learned policy's picks, and the carries in its grasps, say nothing about Surehand's own.
    """
    acts, not_own = [call for call in result.calls if call.kind == "external"], in_policys_grasp(result.calls)
    for index, call in enumerate(acts):
        later, carry = acts[index + 1 :], call.phase == "commit" and call not in not_own
        ending = later[0] if picks_target(call) and call.result.status == "held" and later else call
        if not (picks_target(call) or carry) or not _tests_the_attempt(ending):
            continue
        factors = {name: fitted(call.assessment).factors[name] for name in PICK_FACTORS}
        force, failed_at = call.arguments.get("force") or _force_of(call), _failed_stage(ending)
        picks = (other.time for other in later if other.phase == "prepare" and other.tool in PICKING_TOOLS)
        again = next(picks, result.robot_seconds)
        yield Try(
            carry=carry,
            factors={stage: factors[stage] for stage in STAGES},
            force=force,
            corrected=math.prod((factors if site is None else attempt_at(site, factors, force)).values()),
            failed_at=failed_at,
            slipped=ending.result.status in SLIPS,
            lost=0.0 if failed_at is None else max(0.0, again - call.time),
        )


def hesitations(result: Result) -> Iterator[Hesitation]:
    for index, call in enumerate(result.calls):
        before = call.assessment
        could_commit = (
            before.plan.kind == "deliver" and before.plan.ready and before.p_right >= result.thresholds.alpha_final
        )
        if (
            call.phase == "gather"
            and call.result.ran
            and call.tool != TryPolicy.name
            and could_commit
            and (after := _next_external_call(result.calls[index + 1 :]))
        ):
            yield Hesitation(rise=after.p_int - before.p_int, seconds=max(0.0, after.time - call.time))


def first_commit(result: Result) -> FirstCommit | None:
    """Return the first decision to finish. None if there was none, or if a fault leaves its outcome unknown."""
    if result.p_commit is None or result.assessment is None or result.outcome == "error":
        return None
    if any(each.status != "rested" for each in result.policy_tries):
        return None  # how the episode went was partly a learned policy's doing
    if result.steps[0].status == "skipped" and not result.steps[0].delivered and result.outcome != "absent":
        return None  # the order went on after a first claim of "absent", whose assessment no call holds
    call = next((call for call in result.calls if picks_target(call) or call.phase == "commit"), None)
    judged = fitted(call.assessment if call else result.assessment)
    return FirstCommit(
        factors=judged.factors,
        absent=judged.absent,
        force=_force_of(call) if call else None,
        further=further_objects(result.goals),
        ok=result.first_try and result.outcome != "gave_up",
    )


def fitted(assessment: Assessment) -> Judgement:
    """Return the uncorrected judgement. Rounding can leave a factor just above 1, which a lesson could not store."""
    judged = assessment.fitted
    assert judged is not None
    return replace(judged, factors={name: min(factor, 1.0) for name, factor in judged.factors.items()})


def picks_target(call: Call) -> bool:
    return (call.phase, call.tool) == ("prepare", "PickUp")


def _force_of(call: Call) -> float | None:
    return judged_force(call.assessment.evidence, call.arguments.get("force"))


def _tests_the_attempt(ending: Call) -> bool:
    """Whether a try that ended with this call says how well picks work. Second thoughts about the object do not."""
    tried = picks_target(ending) or ending.phase == "commit" or ending.assessment.evidence.lacking == "path"
    return tried and ending.result.status not in (*UNTRIED, "held")


def _failed_stage(ending: Call) -> Stage | None:
    status = ending.result.status
    if picks_target(ending):
        return "freshness" if status == "moved" else "path" if status == "contact" else "grasp"
    if ending.phase != "commit" or status in ("contact", "moved"):
        return "path"
    return None if status == "delivered" else "grasp"


def _next_external_call(calls: Sequence[Call]) -> Call | None:
    """Return the next external call. Setting down a lifted object counts as part of the lift, and is skipped."""
    return next((c for c in calls if c.kind == "external" and (c.phase, c.tool) != ("gather", "Place")), None)
