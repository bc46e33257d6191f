"""The person whom `Ask` asks."""

import select
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from surehand.instruction import Query

TIMEOUT = 30.0  # seconds


@dataclass(frozen=True)
class Question:
    """Which of several objects that fit the words was meant?"""

    query: Query
    candidates: Mapping[int, tuple[float, float, float]]
    """Each object's id, and its centre in the base frame."""
    timeout: float = TIMEOUT


Operator = Callable[[Question], int | None]
"""`operator(question)` returns the id that was meant, or None if no answer came within `question.timeout`."""


def terminal_operator(question: Question) -> int | None:
    """Ask on stderr, and read the answer from stdin."""
    print(f"Which {question.query} do you mean?", file=sys.stderr)
    for number, (x, y, _) in question.candidates.items():
        side = "left" if y > 0 else "right"
        print(f"  {number}: {x * 100:.0f} cm ahead of the base, {abs(y) * 100:.0f} cm to its {side}", file=sys.stderr)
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
