"""What a finished episode teaches, read from the robot's own record of it. No simulator or person is asked."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat

from surehand.controller.estimator.assessment import STEPS, judge
from surehand.controller.results.certificate import Share
from surehand.controller.results.trace import Call, Result
from surehand.robot.values import Record

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability


class Try(Record):
    """A decision to pick the target, or to carry it to the bin."""

    features: tuple[float, ...]
    expected: Share
    """The chance that it goes through, by the estimator as it was fitted."""
    corrected: Share
    """By what had been learnt until then, whether or not that was in use."""
    worked: bool
    """It was seen in the bin, with no extra call on the way."""
    lost: NonNegativeFloat
    """If it did not work, the robot seconds until the next try or the end."""


class Hesitation(Record):
    """An external call made although the plan could have been carried out."""

    rise: float
    """Of `p_int`."""
    seconds: NonNegativeFloat


def tries(result: Result, model: "Solvability", learnt: "Solvability") -> Iterator[Try]:
    acts = [call for call in result.calls if call.kind == "external"]
    for index, call in enumerate(acts):
        later = acts[index + 1 :]
        ending = later[0] if _picks(call) and call.result.status == "held" and later else call
        if not (_picks(call) or call.phase == "commit") or ending.result.status == "fault":
            continue
        worked = ending.phase == "commit" and ending.result.status == "delivered"
        evidence = call.assessment.evidence
        expected, corrected = (math.prod(judge(evidence, m).factors[name] for name in STEPS) for m in (model, learnt))
        again = next((other.time for other in later if _picks(other)), result.robot_seconds)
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
        could = before.plan.kind == "deliver" and before.plan.ready and before.p_right >= result.thresholds.alpha_final
        if call.phase == "gather" and call.result.ran and could and (after := _next_act(result.calls[index + 1 :])):
            yield Hesitation(rise=after.p_int - before.p_int, seconds=max(0.0, after.time - call.time))


def _picks(call: Call) -> bool:
    return (call.phase, call.tool) == ("prepare", "PickUp")


def _next_act(calls: Sequence[Call]) -> Call | None:
    """Thinking, and setting down what was lifted, belong to the call before them."""
    return next((c for c in calls if c.kind == "external" and (c.phase, c.tool) != ("gather", "Place")), None)
