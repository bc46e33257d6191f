"""The words that may not stand in an unquoted name, each with the reason.

A grounder matches the words that it knows and ignores the rest, so "not the red can" would find the red can. The
tokenizer checks every word that the grammar has not claimed against these patterns.
"""

import re

from surehand.instruction.vocabulary import COLORS, NUMBER_WORDS, PLAIN_KINDS

_SEVERAL = "|".join(word for word, number in NUMBER_WORDS.items() if number > 1 and " " not in word)
_UNIT = (
    r"(?:[mck]?[mlg]|v|w|oz|lb|ft|fl|up|x \d+|(?:milli|centi)?(?:lit|met)(?:re|er)|inch|foot|gram|kilo|ounce|pound"
    r"|gallon|pint|quart|volt|watt|amp|pin|way|hole|port|piece|pack|sided|colou?r|tone|prong|ring|cent|euro|dollar)"
)
_ENDS = r"(?:$| (?:[,.]|and|then|in|into|on|onto|to|from|next|beside|please)(?= |$))"
SIZE = re.compile(rf"(?:(?:1|one) {_UNIT}(?!{_ENDS})|(?!1 )(?:[\d./]+|half|{_SEVERAL}) {_UNIT})(?= |$)")
"""A number before a unit is a size, and not a count: "2 litre bottle"."""
DISTANCE = re.compile(r"\S+ ?(?<=[\d ])(?:[cm]?m|inch|(?:milli|centi)?met(?:re|er))")
GRAMMAR_LIKE_NAME = re.compile(
    r"(?:first aid|all purpose|non (?:stick|slip|fat)|right angled?|after shave|lighter fluid|post it|flip flops?"
    r"|heavy duty|harvest|digest"
    r"|pairs? of (?:[a-z]+ )?(?:scissors|pliers|tongs|tweezers|shears|[a-z]*glasses|goggles|headphones))(?= |$)"
)

NEGATION = (
    r"not?|non|nor|never|neither|none|nothing|cannot|[a-z]+n't|(?:do|does|is|are|wo|ca)nt|without|w/o|except|excluding"
    r"|besides|instead|rather|unlike|lacking|missing|minus|sans|save|avoid(?:ing)?|ignor(?:e|ing)|leaving|skipping"
    r"|excepting|omitting|barring|unlabell?ed"
    rf"|non(?:{'|'.join(COLORS)})"
)
KEEPING = r"leave|keep|skip|stop|hold|spare|retain|preserve|protect|omit|exclude|forget|cancel|undo|mind|watch"
CONDITION = (
    r"if|unless|whether|when(?:ever)?|while|until|once|before|after|provided|otherwise|else|maybe|where|how|why|you"
    r"|later|tomorrow|^(?:which|what|who|is|are|do|does)"
)
_COUNT = (
    rf"{_SEVERAL}|hundred|thousand|million|both|all|any(?:thing)?|every(?:thing)?|each|some(?:thing)?|several|many|few"
    r"|pairs?|couple|dozens?|half|another|either|remaining|multiple|lots? of|twice|times|again|^rest|^zero|^about"
    r"|^around|^roughly|^approximately|^exactly|(?<!\d )x ?\d+$|\d+x$|qty|quantity|pcs"
)
_COMPARISON = (
    r"first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th|\d+(?:st|nd|rd|th)|last|previous|others?|same|different"
    r"|than|more|less|least|[a-z]*most|best|worst|[a-z]{3,}(?<!r)est|lighter(?= (?!with|_+$))|(?:tall|short|bigg"
    r"|small|larg|long|wid|narrow|thinn|thick|heavi|full|empti|near|clos|f[au]rth|high|low|dark|bright|new|old)er"
)
_RELATION = (
    r"left|right|next|near(?:by)?|close(?= to)|between|behind|above|below|under(?:neath)?|beneath|over|atop|outside"
    r"|at|by|against|among|opposite|touching|adjacent|facing|around|across|beyond|within|upon|towards?|away|aside|out"
    r"|down|back$|here|there|(?:any|some|else|no|every)where|^(?:top|bottom|front|back|rear|middle|cent(?:re|er)|upper|far|up|of)"
    r"|(?:north|south|east|west|ahead|side|edge|corner|end|front|back|top|bottom|middle|cent(?:re|er)|rim) of"
)
_OTHER_OBJECT = (
    rf"or|plus(?= .)|also|as well|along|together|with (?:the|an?) (?:\S+ )?(?:{'|'.join(sorted(PLAIN_KINDS))})$"
    r"|[^\w\s]+|\S*[a-z]{2}[/+][a-z]{2}\S*"
)
_MANNER = r"slowly|quickly|sideways|upside|upright$|vertically|horizontally|separately|respectively"
_PRONOUN = r"they|these|those|this|itself|themselves|its|their|^that|that(?= one|$)"
_LONG_KEYWORDS = (
    "except", "without", "everything", "beside", "nearest", "closest", "farthest", "leftmost", "rightmost", "tallest",
    "shortest", "largest", "smallest",
)  # fmt: skip
_SLIPS = "|".join(
    slip
    for word in _LONG_KEYWORDS
    for at in range(1, len(word))
    for slip in (word[:at] + word[at + 1 :], word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :])
    if slip != "closet"
)
"""Each long keyword with a letter missing, or with two letters swapped. A grounder would ignore "excpet"."""
_RESERVED = tuple(
    (re.compile(rf"(?<!\S)(?:{pattern})(?!\S)"), cause)
    for pattern, cause in (
        (NEGATION, "is a negation. Name what you do want"),
        (CONDITION, "makes a condition or a question. Give a plain command"),
        (rf"{_SLIPS}|teh|inot", "looks misspelt"),
        (_COUNT, "is not a count that can be followed. Put a number, 'a' or 'all the' before the name"),
        (_COMPARISON, "orders or compares objects in a way that the robot cannot judge"),
        (_RELATION, "is a place or a relation that the robot does not know"),
        (_OTHER_OBJECT, "adds an object or a choice. Join objects with 'and'"),
        (_MANNER, "says how to move, which an order cannot choose"),
        (_PRONOUN, "does not say which object. Name it"),
    )
)
OTHER_VERB = re.compile(
    r"(?:throw|toss|stack|give|hand(?= me)|pass|push|pull|open|close|pour|turn|flip|shake|lift|hold|keep|leave|skip"
    r"|stop|find|show|count|sort|remove|discard|crush|wash|go|omit|exclude|forget|cancel)(?= )"
    r"|(?:stop|wait|pause|repeat|finish|done|home|return(?: home)?|cancel|undo|help|quit|exit|clear)$"
)
"""Applies only at the start of a clause, since "the push pin" is a name."""


def first_reserved(name: str) -> tuple[re.Match[str], str] | None:
    """Return a reserved word of the name, the gravest kind first, and why it is reserved."""
    return next(((found, cause) for pattern, cause in _RESERVED if (found := pattern.search(name))), None)
