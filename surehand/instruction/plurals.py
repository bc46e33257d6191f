"""English plurals of objects' names. Grounders and taught parts know an object by its singular."""

import re
from collections.abc import Sequence

from surehand.instruction.vocabulary import JOINING_WORDS, PLAIN_KINDS

_IRREGULAR = {
    "knife": "knives", "shelf": "shelves", "half": "halves", "leaf": "leaves", "loaf": "loaves", "scarf": "scarves",
    "mouse": "mice", "foot": "feet", "tooth": "teeth", "man": "men", "tomato": "tomatoes", "potato": "potatoes",
    "mango": "mangoes", "domino": "dominoes", "lens": "lenses", "bus": "buses", "cactus": "cactuses",
    "thermos": "thermoses", "canvas": "canvases", "axe": "axes", "brownie": "brownies",
    "smoothie": "smoothies", "hoodie": "hoodies", "beanie": "beanies", "quiche": "quiches", "cloche": "cloches",
    "brioche": "brioches", "chili": "chilies", "penknife": "penknives",
}  # fmt: skip
_SINGULAR_OF = {many: one for one, many in _IRREGULAR.items()}
_ONE_OBJECT = re.compile(
    r"scissors|pliers|tongs|tweezers|shears|snips|cutters|calipers|[a-z]*glasses|goggles|binoculars|(?:head|ear)phones"
    r"|jeans|pants|shorts|chips|crisps|pringles|toppas|[a-z]*flakes|oats|noodles|dice|fish|sheep|chassis|series"
    r"|cookies|biscuits|crackers|grapes"
)
"""Names that end like a plural, or have none, and can mean one object. A packet of crackers is "the crackers"."""
_SINGULAR_ENDING = re.compile(r"(?:ss|us|'s|[^k]is|\d.*s)$|^.?.s$|^(?:gas|atlas|christmas)$")


def head_of(words: Sequence[str]) -> int:
    """Return the index of the noun that takes the plural: "box" in "red box of tea"."""
    return next((at - 1 for at, word in enumerate(words) if at and word in JOINING_WORDS), len(words) - 1)


def has_no_plural(noun: str) -> bool:
    """Whether a count can stand before the noun as it is: "two scissors", "two wd 40"."""
    return bool(_ONE_OBJECT.fullmatch(noun)) or not noun.isalpha()


def is_plain_plural(word: str) -> bool:
    """Whether the word is the plural of an everyday kind, which no name holds before its noun."""
    return word not in PLAIN_KINDS and singular(word) in PLAIN_KINDS


def singular(name: str) -> str:
    """Return "box of tea" for "boxes of tea". A name that is not a plural comes back as it is."""
    words = name.split() or [""]
    words[head_of(words)] = _singular_noun(words[head_of(words)])
    return " ".join(words)


def plural(name: str) -> str:
    """Return "boxes of tea" for "box of tea"."""
    words = name.split() or [""]
    words[head_of(words)] = _plural_noun(words[head_of(words)])
    return " ".join(words)


def _singular_noun(noun: str) -> str:
    if noun in _SINGULAR_OF:
        return _SINGULAR_OF[noun]
    if not noun.endswith("s") or noun in _IRREGULAR or has_no_plural(noun):
        return noun
    if _SINGULAR_ENDING.search(noun) and noun not in ("kiwis", "cds", "menus"):
        return noun
    if re.search(r"..ies$", noun):
        return f"{noun[:-3]}y"
    return noun[:-2] if re.search(r"(?:ss|x|zz|ch|sh)es$", noun) else noun[:-1]


def _plural_noun(noun: str) -> str:
    if noun in _IRREGULAR:
        return _IRREGULAR[noun]
    if has_no_plural(noun) or _singular_noun(noun) != noun:
        return noun
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if re.search(r"(?:s|x|z|ch|sh)$", noun) else f"{noun}s"
