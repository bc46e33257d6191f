"""The words that have a meaning of their own inside an object's name. The grammar file holds the other words."""

SYNONYMS = {"block": "box", "cube": "box", "carton": "box", "tin": "can", "cup": "mug", "sphere": "ball"}
ANY_KIND = ("object", "thing", "item", "one")
COLORS = ("red", "green", "blue", "yellow", "orange", "purple", "white", "black", "grey", "brown", "pink")
WEIGHTS = {"full": "full", "heavy": "full", "filled": "full", "empty": "empty"}
PLAIN_KINDS = frozenset({*SYNONYMS, *SYNONYMS.values(), "bottle", "bowl", "plate", "cover", "shelf"})
ADJECTIVES = frozenset(
    {*COLORS, "gray", "silver", "dark", "pale", "big", "large", "medium", "small", "little", "tiny", "tall", "short"}
    | {"long", "wide", "narrow", "thick", "thin", "flat", "round", "shiny", "striped", "wooden", "metal", "plastic"}
)
"""Words that tell objects of one kind apart, so that "the blue one" replaces them."""
JOINING_WORDS = frozenset({"of", "with", "for", "has", "having", "containing"})
"""In a name, the noun that takes the plural stands before the first of these: "boxes of tea"."""
VERBS_THAT_START_NAMES = ("stack", "set", "lay", "load", "pack", "add", "transfer")
"""These are verbs only before an article or a count, since "set screw" and "load cell" are names."""
BIN_WORDS = ("trash", "garbage", "rubbish", "waste", "dustbin", "trashcan")
NOT_OBJECTS = frozenset(
    {"me", "us", "robot", "arm", "base", "gripper", "table", "tabletop", "bench", "workbench", "desk", "workspace"}
    | {"floor", "ground", "wall", "edge", "side", "corner", "end", "place", "position", "order", "line", "row", "pile"}
    | {"stack", "air", "way", "time", "turn"}
)
"""Words that follow a preposition, as in "on the floor" or "in a row", and name nothing that the robot can find."""

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"
_TEENS = "thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(f"{_SMALL} {_TEENS}".split())}
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), start=2)}
NUMBER_WORDS |= {
    f"{tens} {unit}": NUMBER_WORDS[tens] + NUMBER_WORDS[unit] for tens in _TENS.split() for unit in _SMALL.split()[1:10]
}
NUMBER_WORDS |= {"a dozen": 12, "half a dozen": 6}
