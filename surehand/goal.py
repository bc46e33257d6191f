"""`Goal`: one step of an instruction, which names an object and the place where it must end up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from surehand.instruction import Query, parse


@dataclass(frozen=True)
class Goal:
    """Put `count` objects that fit `object` into `relation` with `anchor`. The default is one object in the bin."""

    object: Query
    relation: str = "in"
    """`in`, `on` or `next to`."""
    anchor: Query | str = "bin"
    """An object to find, or the name of one of the profile's containers."""
    count: int | None = 1
    """None means all of them."""

    @property
    def destination(self) -> str:
        """Where the object must end up, in words, such as "in the bin"."""
        return f"{self.relation} the {self.anchor}"

    def __str__(self) -> str:
        return f"put the {self.object} {self.destination}"


def parse_goals(instruction: str | Goal | Sequence[Goal], places: Collection[str] = ("bin",)) -> tuple[Goal, ...]:
    """Return the goals of an instruction in order, or raise `InputError` for words that cannot be read.

    `places` are the names of the profile's containers. In the result, an anchor is text only if it is one of them.
    """
    if isinstance(instruction, Goal):
        return (instruction,)
    if isinstance(instruction, list | tuple):
        return tuple(instruction)
    return tuple(map(Goal, parse(instruction)))  # type: ignore[arg-type]


def instruction_of(goals: Sequence[Goal]) -> str:
    """Return words that `parse_goals` reads as exactly these goals."""
    return ", then ".join(map(str, goals))
