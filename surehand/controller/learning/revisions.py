"""Reads how an episode's later evidence revised its first beliefs: that the target was absent, or was a certain object.

The robot cannot see that a finished episode was wrong. It can see that a search found something, or that a closer look,
a weighing or the operator contradicted a first match.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.features import SAME_OBJECT_DISTANCE
from surehand.controller.estimator.guesses import MAX_GUESSES, Guess
from surehand.controller.estimator.judgement import WHERE_FACTORS
from surehand.controller.estimator.site import further_objects
from surehand.controller.estimator.whereabouts import whereabouts
from surehand.controller.learning.lessons import fitted
from surehand.controller.results.certificate import Share
from surehand.controller.results.trace import Call, Result
from surehand.robot.values import Record
from surehand.skills.registry import PICKING_TOOLS

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability

MIN_MATCH = 0.5  # the probability from which the best match counts as a belief about which object is the target
Moment = tuple[Assessment, Call | None]
"""An assessment, and the call that followed it."""


class Revision(Record):
    """The uncorrected estimator's probability of an event, at first and after the episode's evidence."""

    event: Literal["hidden", "match"]
    """That a target which was not in view is on the table, or that the first match is the target."""
    before: Share
    after: Share
    if_right: bool | None = None
    """Whether the event is true if the episode's outcome is right. None if a label would not settle it."""


def revisions(result: Result, model: "Solvability") -> Iterator[Revision]:
    """Yield at most one revision of each kind for each object that the episode looked for."""
    single = not further_objects(result.goals)  # a label on a longer order does not say which object was wrong
    for moments in _by_object(result):
        search = _search(moments, model, single and result.outcome == "absent")
        match = _match(moments, single and result.outcome == "done")
        yield from (
            each for each in (search, match) if each and (each.before != each.after or each.if_right is not None)
        )


def _by_object(result: Result) -> Iterator[list[Moment]]:
    """Split the episode at each delivery and each change of words, leaving out plans that are about a landmark."""
    moments: list[Moment] = []
    last: list[Moment] = [(result.assessment, None)] if result.assessment else []
    for now, call in [*((call.assessment, call) for call in result.calls), *last]:
        if now.missing is not None:
            continue
        if moments and now.words != moments[0][0].words:
            yield moments
            moments = []
        moments.append((now, call))
        if call is not None and call.result.status == "delivered":
            yield moments
            if call is result.calls[-1] and result.outcome == "done" and result.steps[-1].p_absent is None:
                return  # the last assessment is that of this delivery
            moments = []
    yield moments


def _search(moments: Sequence[Moment], model: "Solvability", claimed: bool) -> Revision | None:
    """Compare the first assessment that favoured "absent" with the last one before the target was touched."""
    open_ = [now for now, _ in takewhile(lambda moment: moment[0].evidence.may_be_absent, moments)]
    if (first := next((now for now in open_ if now.plan.kind == "absent"), None)) is None:
        return None
    before, after = (max(0.0, 1 - whereabouts(now.evidence, model)["nowhere"]) for now in (first, open_[-1]))
    return Revision(event="hidden", before=before, after=after, if_right=False if claimed else None)


def _match(moments: Sequence[Moment], delivered: bool) -> Revision | None:
    """Follow the first likely match until something is moved, after which an object may be lost from sight."""
    if any(_was_disturbed(*moment) for moment in moments):
        return None
    first: Guess | None = None
    before = after = 0.0
    kept = untouched = True
    for now, call in moments:
        if now.doubtful == now.words:  # otherwise the guesses are about a landmark
            chosen = next((guess for guess in now.guesses if guess.object == now.plan.object), None)
            if first is None and chosen is not None and _certainty(now) >= MIN_MATCH:
                first, before = chosen, _certainty(now)
            if first is not None:
                kept = chosen is not None and _is_same(chosen, first)
                after = _certainty(now) if kept else _chance_of(first, now.guesses)
        if first is not None and call is not None and _moves_objects(call):
            untouched = call.result.status == "delivered"
            break
    if first is None:
        return None
    settled = delivered and kept and untouched
    return Revision(event="match", before=before, after=after, if_right=True if settled else None)


def _certainty(now: Assessment) -> float:
    return math.prod(fitted(now).factors[name] for name in WHERE_FACTORS)


def _is_same(one: Guess, other: Guess) -> bool:
    """Whether two guesses are of one object. An object gets a new id when a view splits or joins its track."""
    return one.object == other.object or math.dist(one.position, other.position) < SAME_OBJECT_DISTANCE


def _chance_of(first: Guess, guesses: Sequence[Guess]) -> float:
    unlisted = guesses[-1].probability if len(guesses) == MAX_GUESSES else 0.0
    return min(1.0, next((guess.probability for guess in guesses if _is_same(guess, first)), unlisted))


def _was_disturbed(now: Assessment, call: Call | None) -> bool:
    """Whether the scene was seen to change, which would look like a contradiction of the first match."""
    return bool((now.evidence.stages or {}).get("changes")) or (call is not None and call.result.status == "moved")


def _moves_objects(call: Call) -> bool:
    return call.result.ran and call.tool in (*PICKING_TOOLS, "Place", "Push") and call.result.status != "held"
