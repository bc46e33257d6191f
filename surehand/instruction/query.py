"""What an order is read into: descriptions of objects, and steps that move them."""

from dataclasses import dataclass, field

from surehand.instruction.plurals import plural

BIN = "bin"
RELATIONS = ("in", "on", "next to")
MAX_COUNT = 99  # more than a table holds; a larger number is a slip, or a part number such as "608 bearing"
SELECTOR_WORDS = {"nearest": "nearest to", "farthest": "farthest from", "left": "left of", "right": "right of"}
SELECTOR_WORDS |= {"in": "from"}
"""The words for each kind of selector that refers to something."""
SUPERLATIVES = ("leftmost", "rightmost", "tallest", "shortest", "largest", "smallest")


@dataclass(frozen=True)
class Selector:
    """Narrows the objects that fit a description by where they are, or by their size.

    `nearest`, `farthest`, `left` and `right` refer to another object or to a place. `in` refers to a place. `leftmost`,
    `rightmost`, `tallest`, `shortest`, `largest` and `smallest` refer to nothing. Left is +y: the robot's own left.
    """

    kind: str
    reference: "Query | str | None" = None
    """Another object, or the name of one of the profile's containers."""

    @property
    def picks_one(self) -> bool:
        """Whether the selector ranks the objects and keeps the first, rather than keeping all that pass a test."""
        return self.kind not in ("left", "right", "in")


@dataclass(frozen=True)
class Query:
    """One object, as the instruction describes it."""

    body: str
    """The words for the object's appearance, in the singular, such as "red can"."""
    label: str | None = None
    """The colour of the object's label."""
    weight: str | None = None
    """`full` or `empty`."""
    selector: Selector | None = None
    excluded: tuple["Query", ...] = ()
    """An object that fits any of these does not fit this query."""
    any: bool = False
    """Whether any object that fits will do, as in "a red can". Otherwise one particular object is meant."""
    quoted: bool = field(default=False, compare=False, repr=False)
    """Whether the name was typed in quotes, which it may need again to be told from a place's name."""

    def __str__(self) -> str:
        words = self.looks(self.body)
        if self.selector and self.selector.reference is None:
            words = f"{self.selector.kind} {words}"
        elif self.selector:
            words = f"{words} {SELECTOR_WORDS[self.selector.kind]} the {self.selector.reference}"
        others = [f"the {other.looks(plural(other.body) if other.any else other.body)}" for other in self.excluded]
        return f"{words} except {' and '.join(others)}" if others else words

    def looks(self, name: str) -> str:
        """Return `name`, which is a form of the body, with the weight and the label."""
        words = f"{self.weight} {name}" if self.weight else name
        return f"{words} with the {self.label} label" if self.label else words


@dataclass(frozen=True)
class Step:
    """The fields of a `Goal`, as the parser gives them. The anchor is text only if it names a place."""

    object: Query
    relation: str = "in"
    anchor: Query | str = BIN
    count: int | None = 1
