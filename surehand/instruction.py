"""Parses a typed instruction into the objects to put in the bin, and refuses wording that it cannot follow."""

import re
from dataclasses import dataclass

from surehand.errors import InputError

SYNONYMS = {"block": "box", "cube": "box", "carton": "box", "tin": "can", "cup": "mug", "sphere": "ball"}
ANY_KIND = ("object", "thing", "item", "one")
COLORS = ("red", "green", "blue", "yellow", "orange", "purple", "white", "black", "grey", "brown", "pink")
WEIGHT_WORDS = {"full": "full", "heavy": "full", "filled": "full", "empty": "empty"}
EXAMPLE_HINT = "Say something like 'put the red can in the bin'."

_VERB = r"(?:put|place|move|drop|pick ?up|pick|fetch|get|take|grab|bring)(?: me)?"
_BIN = r"(?:(?:up )?and (?:put|place|drop) it )?(?:in|into|in to|to|inside) (?:the )?bin"
_SENTENCE = re.compile(
    rf"(?:please )?(?:first (?!aid ))?(?P<verb>{_VERB}(?: |$))?(?P<article>(?:the|a|an) )?"
    rf"(?P<words>.*?)(?: {_BIN}| up)?(?: please)?"
)
_LABEL = re.compile(
    rf"(?: (?:with|that has|having|bearing))?(?: (?:the|a|an))? (?P<color>{'|'.join(COLORS)}|gray) "
    r"label(?:l?ed)?(?: on it)?(?= |$)"
)
_QUOTED = re.compile(r'["\u201c]([^"\u201c\u201d]*)["\u201d]')
_PUNCTUATION = re.compile(r'[,!?;"\u201c\u201d\-]|\.(?!\d)')
# Control characters, such as a terminal's colour codes, which would hide the word after them.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")
_APOSTROPHE = re.compile("[\u2018\u2019\u02bc\u00b4`]")
_NAME_MARK = "_"  # joins and encloses the words of a quoted name, so that no word in it is read as grammar
_PLAIN_WORDS = {*COLORS, *WEIGHT_WORDS, *ANY_KIND, *SYNONYMS, *SYNONYMS.values(), "bottle", "cover", "shelf"}
_QUOTED_SENTENCE = re.compile(rf"^(?:please )?(?:first )?{_VERB} |\b(?:bin|then|don'?t|do not|never)\b| the ")

# An open-vocabulary grounder matches the words that it knows and ignores the rest, so "not the red can" would find the
# red can. The patterns below detect such words in a step, once its verb, its article and the bin have been removed.
_NUMBER = (
    r"two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:twen|thir|four|for|fif|six|seven|eigh|nine)t(?:een|y)"
    r"|hundred"
)
_UNIT = (
    r"(?:[mck]?[mlg]|v|w|oz|lb|ft|fl|up|x \d+|(?:milli|centi)?(?:lit|met)(?:re|er)|inch|foot|gram|kilo|ounce|pound"
    r"|gallon|pint|quart|volt|watt|amp|pin|way|hole|port|piece|pack|sided|colou?r|tone|prong|ring|cent|euro|dollar)"
)
_GRAMMAR_LIKE_NAMES = re.compile(
    r"\b(?:first aid|all purpose|non (?:stick|slip|fat)|right angled?|after shave|lighter fluid|post it|flip flops?"
    r"|harvest|digest|pair of (?:[a-z]+ )?(?:scissors|pliers|tongs|tweezers|shears|[a-z]*glasses|goggles|headphones)"
    rf"|(?:\d+|half|{_NUMBER}) {_UNIT})\b"
)
"""Parts of ordinary names that look like grammar. A number before a unit is a size, and not a count."""
_NEGATION = (
    r"not?|non|nor|never|neither|none|nothing|cannot|[a-z]+n't|(?:do|does|is|are|wo|ca)nt|without|w/o|except|excluding"
    r"|but|besides|instead|rather|other than|apart from|unlike|lacking|missing|minus|avoid(?:ing)?|ignor(?:e|ing)"
)
_CONDITION = (
    r"if|unless|whether|when(?:ever)?|while|until|once|before|after|provided|otherwise|else|maybe|where|how|why|you"
    r"|^(?:which|what|who|is|are|do|does)"
)
_COUNT = (
    rf"{_NUMBER}|both|all|every(?:thing)?|each|some|several|many|few|pair|couple|dozen|half|another|either|remaining"
    r"|multiple|lots? of|twice|again|^rest|^zero|^(?:[2-9]|[1-9]\d)x?(?= )|^[1-9]\d\d+(?= .*[^s]s\b)|(?<!\d )x ?\d+$"
)
_COMPARISON = (
    r"first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th|\d+(?:st|nd|rd|th)|last|previous|others?|same|different"
    r"|than|more|less|least|[a-z]*most|best|worst|nearest|[a-z]{3,}(?<!r)est|lighter(?= (?!with))|(?:tall|short|bigg"
    r"|small|larg|long|wid|narrow|thinn|thick|heavi|full|empti|near|clos|f[au]rth|high|low|dark|bright|new|old)er"
)
_RELATION = (
    r"left|right|next|near(?:by)?|beside|between|behind|above|below|under(?:neath)?|beneath|over|atop|inside|outside"
    r"|from|at|by|against|among|opposite|touching|adjacent|^(?:top|bottom|front|back|rear|middle|cent(?:re|er)|upper|far)"
)
_OTHER_OBJECT_OR_PLACE = (
    r"in|into|on|onto|to|towards?|and|or|plus(?= )|also|as well|away|aside|out|off|down|back$|here|there"
)
_PRONOUN = r"it|them|they|these|those|this|ones|^that|that(?= one|$)"
_UNSUPPORTED_WORDS = tuple(
    (re.compile(rf"\b(?:{pattern})\b"), cause)
    for pattern, cause in (
        (_NEGATION, "is a negation. Name the object that you do want"),
        (_CONDITION, "makes a condition or a question. Give a plain command"),
        (_COUNT, "is a count. Name one object in each step, and join steps with 'then'"),
        (_COMPARISON, "orders or compares objects. Describe the object by its own looks"),
        (_RELATION, "is a place or a relation. Describe the object by its own looks"),
        (_OTHER_OBJECT_OR_PLACE, "adds an object or a place. The only destination is the bin. Join steps with 'then'"),
        (_PRONOUN, "does not say which object. Name it"),
    )
)
_OTHER_VERB = re.compile(
    r"^(?:throw|toss|stack|give|hand(?= me)|pass|push|pull|open|close|pour|turn|flip|shake|lift|hold|keep|leave|skip"
    r"|stop|find|show|count|sort|remove|discard|crush|wash|[a-z]+(?= an? ))(?= )"
)
"""Applied only to a step with no verb and no article, since "the push pin" and "the vitamin a bottle" are names."""
_BEFORE_ARTICLE = re.compile(r"\b(?!(?:with|of|has|having|bearing|containing|is|only|just) )[a-z']+(?= the )")
"""Any other word before "the" is a verb or a relation, whether or not it is listed above."""


@dataclass(frozen=True)
class Selector:
    """Narrows the objects that fit a description by where they are, or by their size.

    `nearest`, `farthest`, `left` and `right` refer to another object or to a place. `in` refers to a place. `leftmost`,
    `rightmost`, `tallest`, `shortest`, `largest` and `smallest` refer to nothing. Left is +y: the robot's own left.
    """

    kind: str
    reference: "Query | str | None" = None
    """Another object, or the name of one of the profile's containers."""


@dataclass(frozen=True)
class Query:
    """One object, as the instruction describes it."""

    body: str
    """The words for the object's appearance, such as "red can"."""
    label: str | None = None
    """The colour of the object's label."""
    weight: str | None = None
    """`full` or `empty`."""
    selector: Selector | None = None
    excluded: tuple["Query", ...] = ()
    """An object that fits any of these does not fit this query."""
    any: bool = False
    """Whether any object that fits will do, as in "a red can". Otherwise one particular object is meant."""

    def __str__(self) -> str:
        words = f"{self.weight} {self.body}" if self.weight else self.body
        return f"{words} with the {self.label} label" if self.label else words


def parse(instruction: str) -> tuple[Query, ...]:
    """Return the objects to put in the bin, in order. Steps are joined by "then".

    Raises `InputError` for wording that the robot cannot follow, such as a negation or a count.
    """
    if not isinstance(instruction, str):
        raise InputError(f"An instruction is text, not {instruction!r}. {EXAMPLE_HINT}")
    if _CONTROL.search(instruction):
        raise InputError(f"{instruction!r} holds a control character. Type it again as plain text. {EXAMPLE_HINT}")
    text = _without_punctuation(_QUOTED.sub(_mark_quoted_name, _APOSTROPHE.sub("'", instruction.lower())))
    return tuple(_query(step.strip(), instruction) for step in re.split(r"\b(?:and )?then\b", text))


def _without_punctuation(text: str) -> str:
    return " ".join(_PUNCTUATION.sub(" ", text).split())


def _mark_quoted_name(quoted: re.Match[str]) -> str:
    """Replace a quoted name with one marked word, so that it is taken literally.

    Quotes around a whole step, or around plain words such as "full red can", are just removed.
    """
    words, before = (
        _without_punctuation(quoted[1]),
        _without_punctuation(quoted.string[max(0, quoted.start() - 40) : quoted.start()]),
    )
    follows_article = re.search(r"\b(?:the|a|an)$", before)
    is_object = follows_article or re.search(rf"\b{_VERB}$", before)
    is_step = re.search(rf" {_BIN}$", words) or (not is_object and _QUOTED_SENTENCE.search(words))
    name = words if follows_article else re.sub(r"^(?:the|a|an) ", "", words)
    if is_step or _PLAIN_WORDS.issuperset(_words_without_label(f" {name if is_object else _sentence(words)['words']}")):
        return f" {words} "
    return f" {_NAME_MARK}{name.replace(' ', _NAME_MARK)}{_NAME_MARK} "


def _sentence(step: str) -> re.Match[str]:
    sentence = _SENTENCE.fullmatch(step)
    assert sentence, "Every part of the pattern is optional."
    return sentence


def _words_without_label(words: str) -> list[str]:
    return _LABEL.sub("", words, count=1).replace(" that is ", " ").split()


def _query(step: str, instruction: str) -> Query:
    sentence = _sentence(step)
    words = f" {sentence['words']}"
    label, said = _LABEL.search(words), _words_without_label(words)
    weights = {WEIGHT_WORDS[word] for word in said if word in WEIGHT_WORDS}
    body = " ".join(" ".join(word for word in said if word not in WEIGHT_WORDS).replace(_NAME_MARK, " ").split())
    if not body:
        raise InputError(f"{instruction!r} has a step that names no object. {EXAMPLE_HINT}")
    if cause := "nothing is both full and empty" if len(weights) > 1 else _why_unsupported(sentence):
        raise InputError(
            f"Cannot follow {instruction!r}: {cause}. {EXAMPLE_HINT} Double quotes make any name literal, as in "
            "'put the \"salt and pepper shaker\" in the bin'."
        )
    return Query(body, label["color"] if label else None, next(iter(weights), None))


def _why_unsupported(sentence: re.Match[str]) -> str | None:
    """Explain which word of a step cannot be followed, and what to say instead. None if the step is fine."""
    words = re.sub(rf"(?<!\S){_NAME_MARK}\S+", _NAME_MARK, sentence["words"])
    words = _GRAMMAR_LIKE_NAMES.sub(
        _NAME_MARK, _LABEL.sub(lambda label: label[0].removesuffix(" on it"), f" {words}", count=1).strip()
    )
    for pattern, cause in _UNSUPPORTED_WORDS:
        if found := pattern.search(words):
            return f"{found[0]!r} {cause}"
    verb = None if sentence["verb"] or sentence["article"] else _OTHER_VERB.search(words)
    if found := verb or _BEFORE_ARTICLE.search(words):
        return f"{found[0]!r} is not understood here. The robot only puts objects in the bin, one in each step"
    return None
