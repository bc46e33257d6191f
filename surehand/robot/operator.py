"""The person whom `Ask` asks."""

import select
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from surehand.instruction import Query
from surehand.robot.poses import Array

TIMEOUT = 30.0  # seconds


@dataclass(frozen=True)
class Question:
    """Which of these objects was meant?"""

    query: Query
    candidates: Mapping[int, tuple[float, float, float]]
    """Each object's id, and its centre in the base frame."""
    timeout: float = TIMEOUT
    pictures: Mapping[int, Array] = field(default_factory=dict, compare=False, repr=False)
    """Each object's best picture, as (H, W, 3) uint8."""
    unsure: bool = False
    """The robot cannot tell whether they fit the words, so there may be only one, and none may be right."""


Operator = Callable[[Question], int | None]
"""`operator(question)` returns the id that was meant, or None if no answer came within `question.timeout`."""


def in_words(position: tuple[float, float, float]) -> str:
    x, y, _ = position
    return f"{x * 100:.0f} cm ahead of the base, {abs(y) * 100:.0f} cm to its {'left' if y > 0 else 'right'}"


def terminal_operator(question: Question) -> int | None:
    """Ask on stderr, and read the answer from stdin."""
    ask = "Which of these, if any, is the {}?" if question.unsure else "Which {} do you mean?"
    print(ask.format(question.query), file=sys.stderr)
    for number, position in question.candidates.items():
        print(f"  {number}: {in_words(position)}", file=sys.stderr)
    for _ in range(3):
        print(
            f"Type its number within {question.timeout:.0f} s, or Enter to skip: ", end="", file=sys.stderr, flush=True
        )
        answer = sys.stdin.readline().strip() if select.select([sys.stdin], [], [], question.timeout)[0] else ""
        if not answer:
            break
        if answer.isdecimal() and int(answer) in question.candidates:
            return int(answer)
        print(f"{answer!r} is not one of {', '.join(map(str, question.candidates))}.", file=sys.stderr)
    return None
