"""Reads an order from its text to its steps. Lark is imported only when there is an order to read."""

import re
from collections.abc import Collection
from functools import lru_cache, partial

from surehand.errors import InputError
from surehand.instruction.query import BIN, Query, Step
from surehand.instruction.refusal import Refusal
from surehand.instruction.spelling import literal, tidy

MAX_LENGTH = 2000  # characters in an order: about fifty steps, which parse in a fraction of a second
EXAMPLE_HINT = "Say something like 'put the red can in the bin'."
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")  # such as a terminal's colour codes, which would hide the next word


def parse(instruction: str, places: Collection[str] = (BIN,)) -> tuple[Query, ...]:
    """Return each step's object, in order. Raises `InputError` for wording that the robot cannot follow."""
    return tuple(step.object for step in read_steps(instruction, places))


def read_steps(instruction: str, places: Collection[str] = (BIN,)) -> tuple[Step, ...]:
    """Return the steps of an order, or raise an `InputError` that gives the cause and the nearest wording that works.

    `places` are the names of the profile's containers. The bin is always one of them.
    """
    if not isinstance(instruction, str):
        raise InputError(f"An instruction is text, not {instruction!r}. {EXAMPLE_HINT}")
    if len(instruction) > MAX_LENGTH:
        raise InputError(
            f"The order has {len(instruction)} characters, and the limit is {MAX_LENGTH}. Give it as several orders."
        )
    names = tuple(dict.fromkeys([BIN, *places]))
    if _CONTROL.search(instruction):
        raise InputError(f"{instruction!r} holds a control character. Type it again as plain text. {EXAMPLE_HINT}")
    try:
        return _steps(instruction, names)
    except Refusal as refusal:
        from surehand.instruction.repair import advice

        hint = advice(tidy(instruction), refusal, names, partial(_steps, places=names))
        raise InputError(f"Cannot follow {instruction!r}: {refusal.cause}. {hint}") from None


def place_name_problem(name: str, others: Collection[str] = ()) -> str | None:
    """Return why orders could not name a place `name`, or None if they can. `others` are the other places' names."""
    words = literal(name)
    if not re.fullmatch(r"[\w#' -]+", name) or not any(letter.isalnum() for letter in words):
        return "a place's name holds only letters, digits, spaces and hyphens"
    if words in [BIN, *map(literal, others)]:
        return f"orders could not tell it from the place {words!r}"
    if words.split()[0] in ("the", "a", "an") and " " in words:
        return f"orders add the article themselves, so call it {words.split(' ', 1)[1]!r}"
    from surehand.instruction.syntax import keywords

    for kind, pattern in keywords().items():
        is_link = kind in ("THEN", "EXCEPT", "IN", "INTO", "ON", "ONTO", "TO", "FROM", "NEXT_TO", "LEFT", "RIGHT")
        inside = is_link and any(pattern.match(words, gap.end()) for gap in re.finditer(" ", words))
        if inside or pattern.fullmatch(words) or (kind == "AND" and re.search(r"\band (?:the|an?)\b", words)):
            return "orders would read part of it as grammar. Use a plain name, such as 'kit tray' or 'tray 2'"
    return None


@lru_cache(maxsize=4096)
def _steps(instruction: str, places: tuple[str, ...]) -> tuple[Step, ...]:
    from surehand.instruction.meaning import steps_of
    from surehand.instruction.source import Source
    from surehand.instruction.syntax import tree_of
    from surehand.instruction.tokens import tokenize
    from surehand.instruction.wording import sentence

    text = tidy(instruction)
    steps = steps_of(tree_of(tokenize(text, places), text), Source(text, places))
    if len(", then ".join(map(sentence, steps))) > MAX_LENGTH:  # a record must be able to read its steps back
        raise Refusal(
            f"its {len(steps)} steps take more than {MAX_LENGTH} characters to say. Give it as several orders"
        )
    return steps
