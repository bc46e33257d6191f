"""`Goal`: one step of an instruction, which names an object and the place where it must end up."""

from dataclasses import dataclass

from surehand.errors import InputError
from surehand.instruction import Query, parse


@dataclass(frozen=True)
class Goal:
    """Put `count` objects that fit `object` into `relation` with `anchor`. The default is one object in the bin."""

    object: Query
    relation: str = "in"
    anchor: Query | str = "bin"
    count: int | None = 1
    """None means all of them."""

    def __post_init__(self) -> None:
        if (self.relation, self.anchor, self.count) != ("in", "bin", 1):
            raise InputError("A goal can only put one object in the bin. Leave out relation, anchor and count.")

    @property
    def destination(self) -> str:
        """Where the object must end up, in words, such as "in the bin"."""
        return f"{self.relation} the {self.anchor}"

    def __str__(self) -> str:
        return f"put the {self.object} {self.destination}"


def parse_goals(instruction: str) -> tuple[Goal, ...]:
    """Return the goals of an instruction in order, or raise `InputError` for words that cannot be read."""
    return tuple(map(Goal, parse(instruction)))
