"""Builds the rival captions that a phrase competes with, so that a model can answer "this is something else".

CLIP only ranks captions. A softmax over the regions of a frame would select a region even when the target is absent. So
each region is scored alone: the phrase competes with the things in `everyday_things.csv`, and with the background.
"""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from surehand.errors import InputError
from surehand.instruction import ANY_KIND, COLORS

THINGS_FILE = Path(__file__).with_name("everyday_things.csv")
PROMPTS = ("a photo of a {}.", "a blurry, low resolution photo of a {}.")
BACKGROUND_NAMES = ("bare table top", "shadow", "robot gripper", "human hand")
# The controller itself asks about "cover" and "label". These captions spell out what it means by each word.
_COVERS = ("upside-down bowl", "upside-down tub", "lid with a knob", "cloche")
_LABELLED, _UNLABELLED = "container with a label on it", "plain container with no label"
_CANONICAL_WORDS = {"tin": "can", "carton": "box", "sphere": "ball", "biscuit": "cookie", "gray": "grey"}
_CANONICAL_WORDS |= dict.fromkeys(ANY_KIND, "object")
# A colour before one of these words is part of the name, as in "orange juice".
_COLOR_IS_PART_OF_NAME = ("juice", "tea", "wine", "sugar", "bull", "beans", "rice", "bread")
_FILLERS = ("of", "a", "an", "the")
# People name packaged goods by what is inside, so "rice" may mean any of these. Each has the usual length and width in
# centimetres, and the spread of their logarithms, as in `everyday_things.csv`.
_PACKAGES = {
    "box": (14, 9, 0.55),
    "carton": (18, 7.5, 0.35),
    "can": (10, 7.5, 0.25),
    "jar": (11, 7, 0.35),
    "bottle": (18, 7, 0.35),
}
PACKAGE_KINDS = (*_PACKAGES, "bag", "tube")


@dataclass(frozen=True)
class Thing:
    """A named kind of object, with its usual size."""

    name: str
    also: tuple[str, ...] = ()
    """More general words that also describe the thing."""
    size: tuple[float, float, float] = (math.log(0.11), math.log(0.07), 0.8)
    """The logarithms of the usual length and width in metres, and the standard deviation of those logarithms."""

    @property
    def contents(self) -> frozenset[str]:
        """The words after "of", such as "tea" in "box of tea"."""
        return _terms(self.name.partition(" of ")[2])

    @property
    def is_package(self) -> bool:
        return _head(self.name) in PACKAGE_KINDS


@dataclass(frozen=True)
class Contest:
    """The everyday things, grouped by their relation to a phrase. The phrase's colour is handled separately."""

    fitting: tuple[Thing, ...]
    """The phrase itself, then narrower names: a box of tea is a "box". Empty if the phrase names no kind."""
    broader: tuple[Thing, ...]
    """More general names, such as "clamp" for "large clamp". They are neither matches nor rivals."""
    siblings: tuple[Thing, ...]
    """Rivals of the same kind, such as a can of fish for "can of soup"."""
    strangers: tuple[Thing, ...]
    """Rivals of any other kind."""
    colored: tuple[str, ...]
    """If the phrase names a colour: the phrase, then the same phrase with each other colour."""
    packaged: tuple[Thing, ...] = ()
    """If the phrase may name what is in a package: each kind of package with it inside, such as "box of rice"."""


@cache
def everyday_things() -> tuple[Thing, ...]:
    """Read `everyday_things.csv`. Its sizes are a language model's estimates, and none was measured."""
    with THINGS_FILE.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return tuple(
        Thing(
            row["name"],
            tuple(filter(None, row["also"].split("|"))),
            _size(*(float(row[column]) for column in ("length_cm", "width_cm", "spread"))),
        )
        for row in rows
    )


def standing_captions() -> list[str]:
    """The captions that every run needs, whatever its words."""
    names = (*(thing.name for thing in everyday_things()), *BACKGROUND_NAMES, *_COVERS)
    return [prompt.format(name) for prompt in PROMPTS for name in dict.fromkeys(names)]


def contest(words: str, others: Sequence[str] = ()) -> Contest:
    """Group the everyday things by their relation to `words`.

    `others` names more things that may be on the table. Each is a rival, unless it is the phrase itself.
    """
    said = [_CANONICAL_WORDS[word] if word in (*ANY_KIND, "gray") else word for word in words.lower().split()]
    if set(said) <= {"object"}:
        raise InputError(f"{words!r} does not name one object. Say what it looks like, as in 'the box of cornflakes'.")
    if said == ["label"]:
        return Contest((Thing(_LABELLED),), (), (), (Thing(_UNLABELLED),), ())
    things = (*everyday_things(), *map(Thing, BACKGROUND_NAMES))
    if said == ["cover"]:
        return Contest(tuple(map(Thing, _COVERS)), (), (), things, ())
    at = next(
        (n for n, word in enumerate(said[:-1]) if word in COLORS and said[n + 1] not in _COLOR_IS_PART_OF_NAME), None
    )
    colored: tuple[str, ...] = ()
    if at is not None:
        colors = dict.fromkeys((said[at], *COLORS))
        colored = tuple(" ".join([*said[:at], color, *said[at + 1 :]]) for color in colors)
        del said[at]
    if said == ["object"]:
        return Contest((), (), (), (), colored)
    phrase = " ".join(said)
    groups: dict[str, list[Thing]] = {"fitting": [Thing(phrase)], "broader": [], "siblings": [], "strangers": []}
    for thing in things:
        groups[_relation(phrase, thing)].append(thing)
    groups["siblings"] += [Thing(name) for name in others if _terms(name) != _terms(phrase)]
    return Contest(**{name: tuple(group) for name, group in groups.items()}, colored=colored, packaged=_packed(phrase))


def _packed(phrase: str) -> tuple[Thing, ...]:
    """The packages that a phrase may stand for. There are none if it names a package or an everyday object itself."""
    objects = (name for thing in everyday_things() if not thing.is_package for name in (thing.name, *thing.also))
    if _head(phrase) in {*PACKAGE_KINDS, *(_term(word) for name in objects for word in name.split(" of ")[0].split())}:
        return ()
    return tuple(Thing(f"{kind} of {phrase}", size=_size(*size)) for kind, size in _PACKAGES.items())


def _size(length_cm: float, width_cm: float, spread: float) -> tuple[float, float, float]:
    return math.log(length_cm / 100), math.log(width_cm / 100), spread


def _relation(phrase: str, thing: Thing) -> str:
    """The name of the `Contest` field that `thing` belongs in."""
    asked, own, head = _terms(phrase), _terms(thing.name), _head(phrase)
    kinds = {_head(name) for name in (thing.name, *thing.also)}
    if head not in kinds and head in thing.contents:  # the phrase names the contents: "tea", or "mint tea"
        return "fitting" if asked <= thing.contents else "broader" if thing.contents <= asked else "siblings"
    if head not in kinds:
        return "strangers"
    if asked <= own.union(*map(_terms, thing.also)):
        return "fitting"
    return "broader" if own <= asked else "siblings"


def _terms(phrase: str) -> frozenset[str]:
    return frozenset(_term(word) for word in phrase.lower().split() if word not in _FILLERS)


def _head(phrase: str) -> str:
    """The phrase's head noun: "can" in both "soup can" and "can of soup"."""
    return _term(phrase.lower().split(" of ")[0].split()[-1])


def _term(word: str) -> str:
    """The word in the singular, with a synonym replaced by its canonical word."""
    singular = word[:-2] if word.endswith(("xes", "ches", "shes", "sses")) else word.removesuffix("s")
    return _CANONICAL_WORDS.get(word) or _CANONICAL_WORDS.get(singular, singular)
