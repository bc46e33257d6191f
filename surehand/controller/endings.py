"""The final message for each way in which an episode can end, written for the person who takes over."""

from collections.abc import Sequence
from itertools import groupby

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.results.steps import Step
from surehand.goal import Goal
from surehand.instruction import Query
from surehand.perception.geometry.foreground import MIN_FOREGROUND_HEIGHT
from surehand.robot.safety.signals import cause_of
from surehand.skills.situation import Situation

STILL_HOLDING = " The gripper still holds an object."
STRANDED_NOTE = " The arm is away from home, and no way there is known to be clear: move it home with its own controls."


def done(steps: Sequence[Step]) -> str:
    """Say what is where. Neighbouring steps that each put one object in the same place share a clause."""
    clauses = []
    for destination, group in groupby(steps, lambda step: step.goal.count == 1 and step.goal.destination):
        same = list(group)
        if destination:
            subjects = " and ".join(step.goal.subject for step in same)
            clauses.append(f"{subjects} {'are' if same[1:] else 'is'} {destination}")
        else:
            clauses += [step.message for step in same]
    return "; ".join(clauses)


def step_done(goal: Goal, delivered: int) -> str:
    tally = "" if goal.count else f" ({delivered} delivered, and no more can be hidden)"
    verb = "is" if goal.count == 1 or goal.subject.startswith("everything") else "are"
    return f"{goal.subject} {verb} {goal.destination}{tally}"


def absent(assessment: Assessment, situation: Situation, delivered: int) -> str:
    """Say that an object is absent, and state the smallest size that the camera could have found."""
    belief, goal = situation.belief, situation.goal
    smallest = belief.profile.smallest_object
    # The noisier a view's depth is, the taller an object must be to stand out from the table.
    flattest = max([MIN_FOREGROUND_HEIGHT, *(view.flattest for view in belief.views)])
    limits = f"nothing in the workspace over {100 * smallest:g} cm across and {1000 * flattest:.0f} mm tall fits"
    # An object that has been delivered, or is already at the destination, fits the words but does not count.
    further = assessment.missing is None and (delivered or situation.some_fit_but_do_not_count)
    so_far = f"{delivered} of {goal.count} delivered, but " if delivered and goal.count else ""
    words = f"further {assessment.words}" if further else assessment.words
    return f"{so_far}there is no {words}: {limits} (p_right {assessment.p_right:.3f})"


def gave_up(assessment: Assessment, reason: str, stranded: bool) -> str:
    guesses = "; ".join(guess.describe() for guess in assessment.guesses)
    guesses = f" Best candidates: {guesses}." if guesses else ""
    return f"Still unknown: {assessment.doubt}; {reason}.{guesses}{STRANDED_NOTE if stranded else ''}"


def unreachable(assessment: Assessment, situation: Situation) -> str:
    assert situation.target is not None
    x, y, _ = situation.target.cloud.center
    return f"The {assessment.words} at ({x:.2f}, {y:.2f}) m is {assessment.unreachable}. Move it, and run again."


def unconfirmed(goal: Goal, report: str) -> str:
    """Describe a release that was not confirmed. `report` is the tool's message, used if it is a whole sentence."""
    if report[:1].isupper() and report.endswith("."):
        return report
    where = f"over the {goal.anchor}" if goal.relation == "in" else goal.destination
    return f"The {goal.object} was released {where} but cannot be seen there. Check the {goal.anchor}."


def fallen(goal: Goal) -> str:
    return f"An object fell on its way to the {goal.anchor}, and has not been found again. Look around the table."


def crushed(report: str) -> str:
    """`report` is the tool's message."""
    return f"An object was crushed: {report}. Check it and remove it. Grip such objects with less force."


def cannot_weigh(query: Query) -> str:
    return (
        f"Still unknown: which object is the {query}; this robot senses no force, so it cannot weigh. "
        "Describe the object by its looks."
    )


def dry_run(withheld: BaseException) -> str:
    return f"This was a dry run, and nothing moved. The first command would {withheld}."


def aborted(cause: BaseException, failed_stop: Exception | None, may_hold: bool) -> str:
    """Describe a fault. The original cause comes first, even if stopping the arm failed as well."""
    message = cause_of(cause)
    if failed_stop is not None:
        also = "" if cause_of(failed_stop) in message else f": {cause_of(failed_stop).rstrip('.')}"
        message = f"{message.rstrip('.')}. The stop was not confirmed{also}."
    return f"{message.rstrip('.')}. The gripper may hold an object." if may_hold else message
