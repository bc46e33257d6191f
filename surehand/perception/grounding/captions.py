"""What a phrase is weighed against, so that an open-vocabulary model can answer "this is something else".

A CLIP only ranks captions. A softmax over the regions of a frame would crown one of them even when the thing is absent,
so each region is weighed alone: the phrase against the everyday things of `everyday_things.csv`, and no thing at all.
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
NO_THING = ("bare table top", "shadow", "robot gripper", "human hand")
# The controller asks about these two itself, and means more by them than the bare word says.
_COVERS = ("upside-down bowl", "upside-down tub", "lid with a knob", "cloche")
_LABELLED, _UNLABELLED = "container with a label on it", "plain container with no label"
_SAME = {"tin": "can", "carton": "box", "sphere": "ball", "biscuit": "cookie", "gray": "grey"}
_SAME |= dict.fromkeys(ANY_KIND, "object")
_NOT_A_COLOR = ("juice", "tea", "wine", "sugar", "bull", "beans", "rice", "bread")  # after a colour's name
_FILLERS = ("of", "a", "an", "the")


@dataclass(frozen=True)
class Thing:
    name: str
    also: tuple[str, ...] = ()
    """More general words that are true of it."""
    size: tuple[float, float, float] = (math.log(0.11), math.log(0.07), 0.8)
    """The logarithms of its usual length and width in metres, and their standard deviation."""


@dataclass(frozen=True)
class Contest:
    """The everyday things, sorted by how they stand to a phrase. The phrase is taken without its colour."""

    fitting: tuple[Thing, ...]
    """The phrase itself, then narrower names: a box of tea is a "box". Empty if any kind of thing will do."""
    broader: tuple[Thing, ...]
    """A "large clamp" is a clamp. Such a name must not take the phrase's share."""
    siblings: tuple[Thing, ...]
    """Others of its kind, as a can of fish is to a "can of soup"."""
    strangers: tuple[Thing, ...]
    colored: tuple[str, ...]
    """If the phrase names a colour: the phrase, then the same in each other colour."""


@cache
def everyday_things() -> tuple[Thing, ...]:
    """The sizes are a language model's estimates, and none was measured."""
    with THINGS_FILE.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return tuple(
        Thing(
            row["name"],
            tuple(filter(None, row["also"].split("|"))),
            (math.log(float(row["length_cm"]) / 100), math.log(float(row["width_cm"]) / 100), float(row["spread"])),
        )
        for row in rows
    )


def contest(words: str, others: Sequence[str] = ()) -> Contest:
    """`others` are further things that may be on the table. They are rivals unless they are the phrase itself."""
    said = [_SAME[word] if word in (*ANY_KIND, "gray") else word for word in words.lower().split()]
    if set(said) <= {"object"}:
        raise InputError(f"{words!r} does not name one object. Say what it looks like, as in 'the box of cornflakes'.")
    if said == ["label"]:
        return Contest((Thing(_LABELLED),), (), (), (Thing(_UNLABELLED),), ())
    things = (*everyday_things(), *map(Thing, NO_THING))
    if said == ["cover"]:
        return Contest(tuple(map(Thing, _COVERS)), (), (), things, ())
    at = next((n for n, word in enumerate(said[:-1]) if word in COLORS and said[n + 1] not in _NOT_A_COLOR), None)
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
    return Contest(**{name: tuple(group) for name, group in groups.items()}, colored=colored)


def _relation(phrase: str, thing: Thing) -> str:
    asked, own, head = _terms(phrase), _terms(thing.name), _head(phrase)
    kinds = {_head(name) for name in (thing.name, *thing.also)}
    if head not in kinds:
        return "strangers"
    if asked <= own.union(*map(_terms, thing.also)):
        return "fitting"
    return "broader" if own <= asked else "siblings"


def _terms(phrase: str) -> frozenset[str]:
    return frozenset(_term(word) for word in phrase.lower().split() if word not in _FILLERS)


def _head(phrase: str) -> str:
    """The noun that says what kind of thing it is: "can" in both "soup can" and "can of soup"."""
    return _term(phrase.lower().split(" of ")[0].split()[-1])


def _term(word: str) -> str:
    singular = word[:-2] if word.endswith(("xes", "ches", "shes", "sses")) else word.removesuffix("s")
    return _SAME.get(word) or _SAME.get(singular, singular)
