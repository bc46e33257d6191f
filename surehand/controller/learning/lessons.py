"""Extracts training data from a finished episode's calls. It needs neither a simulator nor a person."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat

from surehand.controller.estimator.judgement import PICK_FACTORS, judge
from surehand.controller.results.certificate import Share
from surehand.controller.results.trace import Call, Result
from surehand.robot.values import Record

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability

UNTRIED = ("fault", "no_room")  # a try that ends so says nothing about the grasp or the path


class Try(Record):
    """One attempt to pick the target, or to carry the held target to its destination."""

    features: tuple[float, ...]
    expected: Share
    """The probability of success according to the uncorrected estimator."""
    corrected: Share
    """The probability with the correction learnt so far, even if that correction was suspended."""
    worked: bool
    """Whether the object was seen at its destination, with no extra call on the way."""
    lost: NonNegativeFloat
    """For a failed try, the robot seconds until the next try or the end of the episode."""


class Hesitation(Record):
    """An external call that the gate made although the plan could have been carried out."""

    rise: float
    """The change in `p_int` that the call brought."""
    seconds: NonNegativeFloat


def tries(result: Result, model: "Solvability", learnt: "Solvability") -> Iterator[Try]:
    """Yield the episode's tries, with the predictions of the uncorrected `model` and the corrected model `learnt`."""
    acts = [call for call in result.calls if call.kind == "external"]
    for index, call in enumerate(acts):
        later = acts[index + 1 :]
        ending = later[0] if _picks_target(call) and call.result.status == "held" and later else call
        if not (_picks_target(call) or call.phase == "commit") or ending.result.status in UNTRIED:
            continue
        worked = ending.phase == "commit" and ending.result.status == "delivered"
        evidence = call.assessment.evidence
        expected, corrected = (
            math.prod(judge(evidence, m).factors[name] for name in PICK_FACTORS) for m in (model, learnt)
        )
        again = next((other.time for other in later if _picks_target(other)), result.robot_seconds)
        yield Try(
            features=tuple(round(value, 4) for value in model.drift_features(evidence.stages, expected)),
            expected=expected,
            corrected=corrected,
            worked=worked,
            lost=0.0 if worked else max(0.0, again - call.time),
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
            and could_commit
            and (after := _next_external_call(result.calls[index + 1 :]))
        ):
            yield Hesitation(rise=after.p_int - before.p_int, seconds=max(0.0, after.time - call.time))


def _picks_target(call: Call) -> bool:
    return (call.phase, call.tool) == ("prepare", "PickUp")


def _next_external_call(calls: Sequence[Call]) -> Call | None:
    """Return the next external call. Setting down a lifted object counts as part of the lift, and is skipped."""
    return next((c for c in calls if c.kind == "external" and (c.phase, c.tool) != ("gather", "Place")), None)
