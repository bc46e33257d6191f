"""The final message for each way in which an episode can end, written for the person who takes over."""

from collections.abc import Sequence

from surehand.controller.estimator.assessment import Assessment
from surehand.goal import Goal
from surehand.perception.belief.belief import Belief
from surehand.perception.geometry.foreground import MIN_FOREGROUND_HEIGHT
from surehand.robot.safety.signals import cause_of
from surehand.skills.situation import Situation

STRANDED_NOTE = " The arm is away from home, and no way there is known to be clear: move it home with its own controls."


def done(goals: Sequence[Goal]) -> str:
    objects = " and the ".join(str(goal.object) for goal in goals)
    return f"the {objects} {'are' if goals[1:] else 'is'} {goals[-1].destination}"


def absent(assessment: Assessment, belief: Belief) -> str:
    """Say that the target is absent, and state the smallest size that the camera could have found."""
    smallest = belief.profile.smallest_object
    # The noisier a view's depth is, the taller an object must be to stand out from the table.
    flattest = max([MIN_FOREGROUND_HEIGHT, *(view.flattest for view in belief.views)])
    limits = f"nothing in the workspace over {100 * smallest:g} cm across and {1000 * flattest:.0f} mm tall fits"
    return f"there is no {assessment.words}: {limits} (p_right {assessment.p_right:.3f})"


def gave_up(doubt: str, reason: str, assessment: Assessment, holding: bool, stranded: bool) -> str:
    guesses = "; ".join(guess.describe() for guess in assessment.guesses)
    guesses = f" Best candidates: {guesses}." if guesses else ""
    held = " The gripper still holds an object." if holding else ""
    return f"Still unknown: {doubt}; {reason}.{guesses}{held}{STRANDED_NOTE if stranded else ''}"


def unreachable(assessment: Assessment, situation: Situation) -> str:
    assert situation.target is not None
    x, y, _ = situation.target.cloud.center
    return f"The {assessment.words} at ({x:.2f}, {y:.2f}) m is {assessment.unreachable}. Move it, and run again."


def unconfirmed(goal: Goal) -> str:
    place = goal.anchor
    return f"The {goal.object} was released over the {place} but cannot be seen there. Check the {place}."


def cannot_weigh(goal: Goal) -> str:
    return (
        f"Still unknown: which object is the {goal.object}; this robot senses no force, so it cannot weigh. "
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
