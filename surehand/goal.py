"""`Goal`: one step of an instruction, which names an object and the place where it must end up."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from surehand.errors import InputError, pick
from surehand.instruction.query import BIN, MAX_COUNT, RELATIONS, SELECTOR_WORDS, SUPERLATIVES, Query
from surehand.instruction.reading import EXAMPLE_HINT, read_steps


@dataclass(frozen=True, init=False)
class Goal:
    """Put `count` objects that fit `object` into `relation` with `anchor`. The default is one object in the bin.

    `Goal("red can", "in", "kit tray", count=2)` means the same as "put two red cans in the kit tray". The object and
    the anchor are worded as in an order: "red can" is one particular can, and "a red can" is any.
    """

    object: Query
    relation: str
    """`in`, `on` or `next to`."""
    anchor: Query | str
    """An object to find, or the name of one of the profile's containers. `parse_goals` decides which text is."""
    count: int | None
    """None means all of them."""

    def __init__(
        self, object: Query | str, relation: str = "in", anchor: Query | str = BIN, count: int | None = 1
    ) -> None:
        for name, value in (("object", object), ("anchor", anchor)):
            if not isinstance(words := value.body if isinstance(value, Query) else value, str) or not words.strip():
                raise InputError(f"A goal's {name} is words such as 'red can', not {value!r}.")
        query, count = _counted(object, _checked_count(count))
        if isinstance(anchor, str):
            anchor = " ".join(anchor.lower().split()).removeprefix("the ")
        relation = pick("relation", str(relation).replace("_", " "), RELATIONS)
        vars(self).update(object=query, relation=relation, anchor=anchor, count=count)  # the class is frozen

    @property
    def subject(self) -> str:
        """What is moved, in words, such as "the red can", "2 red cans" or "everything except the boxes"."""
        from surehand.instruction import wording

        return wording.subject(self.object, self.count)

    @property
    def destination(self) -> str:
        """Where the object must end up, in words, such as "in the bin"."""
        from surehand.instruction import wording

        return wording.destination(self.relation, self.anchor)

    def __str__(self) -> str:
        return f"put {self.subject} {self.destination}"


def parse_goals(instruction: str | Goal | Sequence[Goal], places: Collection[str] = (BIN,)) -> tuple[Goal, ...]:
    """Return the goals of an instruction in order, or raise `InputError` for words that cannot be read.

    `places` are the names of the profile's containers. In the result, an anchor is text only if it is one of them.
    """
    if isinstance(instruction, str):
        return tuple(Goal(**vars(step)) for step in read_steps(instruction, places))
    goals: Any = (instruction,) if isinstance(instruction, Goal) else instruction
    if not isinstance(goals, Sequence) or not goals or not all(isinstance(goal, Goal) for goal in goals):
        raise InputError(f"An instruction is text, a Goal or a list of Goals, not {instruction!r}. {EXAMPLE_HINT}")
    # Goals pass through their own words, so that they meet the same checks as an order, and a record can hold them.
    for goal in goals:
        read = read_steps(str(goal), places)
        if len(read) > 1 or _outline(read[0].object, read[0].count) != _outline(goal.object, goal.count):
            raise InputError(f"A goal has one object and one anchor, and {str(goal)!r} does not read that way.")
    return parse_goals(instruction_of(goals), places)


def instruction_of(goals: Sequence[Goal]) -> str:
    """Return words that `parse_goals` reads as exactly these goals."""
    return ", then ".join(map(str, goals))


def _checked_count(count: object) -> int | None:
    if count is None:
        return None
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= MAX_COUNT:
        raise InputError(f"A goal's count is a whole number from 1 to {MAX_COUNT}, or None for all, not {count!r}.")
    return int(count)


def _outline(query: Query, count: int | None) -> tuple[object, ...]:
    """Return what reading a goal's words back must not change. It may tidy names, and find places among them."""
    return count, query.label, query.selector and query.selector.kind, len(query.excluded)


def _counted(described: Query | str, count: int | None) -> tuple[Query, int | None]:
    """Return the object as a query, and its count, which the words may give: "two red cans"."""
    query, said = (described, count) if isinstance(described, Query) else _read_object(described, count)
    if count != 1 and said not in (1, count):
        raise InputError(f"{described!r} and count={count} disagree. Give the count once.")
    count = said if count == 1 else count
    if query.selector:
        pick("selector", query.selector.kind, [*SELECTOR_WORDS, *SUPERLATIVES])
        if count != 1 and query.selector.picks_one:
            raise InputError(f"{query.selector.kind!r} picks one object, so it cannot go with count={count}.")
    picks_one = query.selector is not None and query.selector.picks_one
    return replace(query, any=(query.any or count != 1) and not picks_one), count


def _read_object(words: str, count: int | None) -> tuple[Query, int | None]:
    # The profile is not known yet, so whatever follows "from" is taken for a place until `parse_goals` checks it.
    text = " ".join(words.lower().split())
    places = re.findall(r"(?<!thest) (?:from|that is in) (?:the )?(.+?)(?= except |$)", text)
    steps = read_steps(words, places)
    if (
        len(steps) > 1
        or (steps[0].relation, steps[0].anchor) != ("in", BIN)
        or re.search(r"\b(?:in|into|(?<!st )to) (?:the )?bin$", text)
    ):
        raise InputError(f"A goal's object is one description, such as 'red can', not {words!r}.")
    is_only_plural = steps[0].count is None and not re.match(r"(?:all|each|every)", text)  # "red cans", with count=2
    return steps[0].object, count if is_only_plural and count != 1 else steps[0].count
