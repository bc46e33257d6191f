"""The ways in which an episode ends, and what each tells the person who takes over."""

from typing import TYPE_CHECKING

from surehand.controller.results.certificate import standing_after
from surehand.controller.results.trace import Outcome, Result
from surehand.errors import RobotError
from surehand.perception.geometry.foreground import ABOVE_TABLE
from surehand.robot.safety.guard import DryRun
from surehand.robot.safety.signals import cause_of

if TYPE_CHECKING:
    from surehand.controller.episode import Episode

STRANDED = " The arm is away from home, and no way there is known to be clear: move it home with its own controls."


def done(episode: "Episode") -> None:
    steps = episode.steps
    episode.end("done", f"the {' and the '.join(map(str, steps))} {'are' if steps[1:] else 'is'} in the bin")


def absent(episode: "Episode") -> None:
    """The claim covers only what the camera could have found, so it states those limits."""
    now, smallest = episode.assessment, episode.belief.profile.smallest_object
    flattest = max([ABOVE_TABLE, *(view.flattest for view in episode.belief.views)])  # noise hides more
    limits = f"nothing in the workspace over {100 * smallest:g} cm across and {1000 * flattest:.0f} mm tall fits"
    episode.end("absent", f"there is no {now.words}: {limits} (p_right {now.p_right:.3f})")


def gave_up(episode: "Episode", doubt: str, reason: str) -> None:
    holding = " The gripper still holds an object." if episode.belief.held else ""
    stuck = episode.ledger.stranded and not any(call.kind == "external" for call in episode.ledger.calls)
    guesses = "; ".join(guess.describe() for guess in episode.assessment.guesses)
    guesses = f" Best candidates: {guesses}." if guesses else ""
    episode.end("gave_up", f"Still unknown: {doubt}; {reason}.{guesses}{holding}{STRANDED if stuck else ''}")


def unconfirmed(episode: "Episode") -> None:
    words = episode.assessment.words
    episode.end("gave_up", f"The {words} was released over the bin but cannot be seen there. Check the bin.")


def cannot_weigh(episode: "Episode") -> None:
    episode.end(
        "gave_up",
        f"Still unknown: which object is the {episode.unweighable}; this robot senses no force, so it cannot weigh. "
        "Describe the object by its looks.",
    )


def fault(episode: "Episode", error: RobotError) -> None:
    if isinstance(error, DryRun):
        episode.end("gave_up", f"This was a dry run, and nothing moved. The first command would {error}.")
    else:
        episode.abort(error)


def abort(episode: "Episode", cause: BaseException) -> None:
    message = cause_of(cause)
    try:
        episode.robot.stop()
    except Exception as error:  # the first fault is the one to report
        also = "" if cause_of(error) in message else f": {cause_of(error).rstrip('.')}"
        message = f"{message.rstrip('.')}. The stop was not confirmed{also}."
    if episode.belief.held is not None or (episode.ledger.calls and episode.situation.closed_on_something):
        message = f"{message.rstrip('.')}. The gripper may hold an object."
    episode.end("error", message)


def result_of(episode: "Episode", outcome: Outcome, message: str) -> Result:
    gate, ledger = episode.setup.gate, episode.ledger
    return Result(
        instruction=episode.instruction,
        gate=gate.name,
        thresholds=gate.thresholds,
        standing=standing_after(episode.setup, episode.robot, episode.steps),
        outcome=outcome,
        message=message,
        calls=tuple(ledger.calls),
        extra_calls=ledger.extra_calls,
        robot_seconds=ledger.seconds,
        p_commit=ledger.p_commit,
        first_try=ledger.extra_calls == ledger.extra_at_commit,
        assessment=getattr(episode, "assessment", None),
        notes=(*episode.notes, *episode.setup.notes),
    )
