"""The question that the `Ask` tool puts to a person, and a way to put it at the terminal."""

import select
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from surehand.instruction import Query
from surehand.robot.poses import Array

NONE_OF_THEM = 0  # the answer to an `unsure` question if no candidate fits the words; ids start at 1
ANSWER_TIMEOUT = 30.0  # seconds that the person has to answer


@dataclass(frozen=True)
class Question:
    """Asks which of the candidate objects the instruction means."""

    query: Query
    candidates: Mapping[int, tuple[float, float, float]]
    """Each object's id, and its centre in the base frame."""
    timeout: float = ANSWER_TIMEOUT
    pictures: Mapping[int, Array] = field(default_factory=dict, compare=False, repr=False)
    """Each object's best picture, as (H, W, 3) uint8."""
    unsure: bool = False
    """True if the robot cannot tell whether the candidates fit the words. There may be only one, and none may fit."""

    @property
    def text(self) -> str:
        return ("Which of these, if any, is the {}?" if self.unsure else "Which {} do you mean?").format(self.query)


Operator = Callable[[Question], int | None]
"""`operator(question)` returns the id that was meant, `NONE_OF_THEM`, or None if no answer came in time."""


def in_words(position: tuple[float, float, float]) -> str:
    """Describe a position on the table for a person."""
    x, y, _ = position
    return f"{x * 100:.0f} cm ahead of the base, {abs(y) * 100:.0f} cm to its {'left' if y > 0 else 'right'}"


def terminal_operator(question: Question) -> int | None:
    """Ask on stderr, and read the answer from stdin."""
    print(question.text, file=sys.stderr)
    for number, position in question.candidates.items():
        print(f"  {number}: {in_words(position)}", file=sys.stderr)
    if question.unsure:
        print(f"  {NONE_OF_THEM}: none of these", file=sys.stderr)
    for _ in range(3):
        print(
            f"Type its number within {question.timeout:.0f} s, or Enter to skip: ", end="", file=sys.stderr, flush=True
        )
        answer = sys.stdin.readline().strip() if select.select([sys.stdin], [], [], question.timeout)[0] else ""
        if not answer:
            break
        if answer.isdecimal() and (
            int(answer) in question.candidates or (question.unsure and int(answer) == NONE_OF_THEM)
        ):
            return int(answer)
        print(f"{answer!r} is not one of {', '.join(map(str, question.candidates))}.", file=sys.stderr)
    return None
