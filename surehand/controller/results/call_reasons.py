"""The reasons that the controller states before each external call, worded from the assessment's numbers."""

from dataclasses import dataclass

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.results.thresholds import Thresholds
from surehand.goal import Goal
from surehand.skills.tool import Effect, Option

PHASES: dict[str, tuple[Effect, ...]] = {
    "gather": ("read", "reversible"),
    "check": ("read",),
    "prepare": ("read", "reversible"),
    "commit": ("read", "reversible", "irreversible"),
    "irreversible": ("irreversible",),
    "peer": ("read", "reversible", "irreversible"),
}
"""The effects that each phase allows. `commit` and `irreversible` require a `p_right` of at least `alpha_final`.

`peer` is for calls to another arm of a team, whose own `commit` must meet that requirement.
"""


@dataclass(frozen=True)
class Contract:
    """Why a call is made: its purpose, the doubt behind it, the change expected, and when to stop."""

    objective: str
    uncertainty: str
    expected_change: str
    stop_condition: str


def for_gathering(assessment: Assessment, option: Option, thresholds: Thresholds, calls_left: int) -> Contract:
    now, after = assessment.p_int, min(1.0, assessment.p_int + (option.gain or 0.0))
    return Contract(
        objective=option.purpose,
        uncertainty=assessment.doubt,
        expected_change=f"p_int from {now:.2f} to about {after:.2f}, for {option.seconds:.1f} s",
        stop_condition=f"p_int >= {thresholds.alpha:.2f} and p_right >= {thresholds.alpha_final:.2f}, "
        f"or the {calls_left} extra calls left are spent",
    )


def for_picking(assessment: Assessment) -> Contract:
    factors = assessment.factors
    works = factors["grasp"] * factors["path"] * factors["freshness"]
    return Contract(
        objective=f"take object {assessment.plan.object} as the {assessment.words}",
        uncertainty=f"only trying shows whether it holds (grasp {factors['grasp']:.2f}, path {factors['path']:.2f})",
        expected_change=f"it is held, with probability {works:.2f}; otherwise the plan changes",
        stop_condition="the fingers stay apart after the lift, or a contact stops the arm",
    )


def for_policy(assessment: Assessment, option: Option) -> Contract:
    return Contract(
        objective=f"take object {assessment.plan.object} as the {assessment.words}",
        uncertainty="only trying shows whether the policy can do it",
        expected_change=f"it is held, with probability {option.gain:.2f} by the policy's record",
        stop_condition="the fingers shut on it, a chunk is unsafe or heads for another object, or progress ends",
    )


def for_releasing(assessment: Assessment, thresholds: Thresholds, goal: Goal) -> Contract:
    where = f"into the {goal.anchor}" if goal.relation == "in" else goal.destination
    return Contract(
        objective=f"release the {assessment.words} {where}, which cannot be undone",
        uncertainty=f"the outcome is wrong with probability {1 - assessment.p_right:.3f}; "
        f"{1 - thresholds.alpha_final:.3f} is allowed",
        expected_change="the instruction is carried out",
        stop_condition=f"the object is seen {goal.destination}",
    )


def for_putting_back(assessment: Assessment) -> Contract:
    return Contract(
        objective="put the object back before handing over",
        uncertainty=assessment.doubt,
        expected_change="the gripper is empty and the table is as it was",
        stop_condition="the object is released where it stood",
    )
