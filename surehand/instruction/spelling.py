"""Tidies typed text into lower-case words, commas, full stops and quoted names, with one space between them."""

import re
import unicodedata
from collections.abc import Iterable

from surehand.instruction.plurals import singular
from surehand.instruction.vocabulary import ANY_KIND, COLORS, NUMBER_WORDS, PLAIN_KINDS, WEIGHTS

_APOSTROPHE = re.compile("[\u2018\u2019\u02bc\u00b4`]")
_QUOTED = re.compile(r'["\u201c]([^"\u201c\u201d]*)["\u201d]')
_PUNCTUATION_IN_QUOTES = re.compile(r"[,!?;_\-]|\.(?!\d)")
_VERB = r"(?:put|place|move|drop|pick ?up|pick|fetch|get|take|grab|bring|stack)(?: me)?"
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<![\w'])'([^']+)'(?![\w'])", r"\1"),  # single quotes make nothing literal
        (r"\b(dr|mrs?|st|oz|fl|lbs?|ft|ml|[cm]m)\.(?= (?!the |an? |put |then ))", r"\1"),
        (r"\( ?(\d+) ?\)|\u00d7 ?(\d+)", r" x\1\2 "),
        (r"(?<=\d) ?\u00d7", "x "),
        (r"(?<![\w-])-(?=\d)", " minus "),
        (r"[!?;]|\.(?!\d)", " . "),
        (r"(?<!\d)[,:]|[,:](?!\d)", " , "),
        (rf"(?<!then)(?<!please)(?<!you)[\r\n]\s*(?=(?:please )?(?:{_VERB}|clear|empty) (?:the|an?|all|\d+) )", " . "),
        (r'["\u201c\u201d()_\-\u2010-\u2015]', " "),
    )
)
_DETERMINER = (
    rf"(?:the|an?|all|any|every|each|another|both|\d+x?|{'|'.join([*NUMBER_WORDS, *WEIGHTS, r'[a-z]+(?:e|mo)st'])})"
)
_BEFORE_OBJECT = rf"(?:{_VERB}|in|into|on|onto|to|of|from|beside|except|but)"
_SENTENCE = re.compile(rf"^(?:please )?(?:first )?{_VERB} |\b(?:bin|then|don'?t|do not|never)\b| the ")
_DETAILS = {*WEIGHTS, "label", "labeled", "labelled"}
_PLAIN = {*_DETAILS, *COLORS, *ANY_KIND, *PLAIN_KINDS, "gray", "the", "a", "an", "with", "that", "has", "is"}


def tidy(text: str) -> str:
    """Return the text in the form that the tokenizer reads. Tidying it again changes nothing."""
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cf")  # invisible, such as a BOM
    tidied = ""
    for index, piece in enumerate(_QUOTED.split(_APOSTROPHE.sub("'", text.lower()))):
        tidied = f"{tidied} {_quoted(piece, tidied) if index % 2 else _unquoted(piece)}".strip()
    return tidied


def literal(name: str) -> str:
    """Return a name as it is read between quotes."""
    return " ".join(_PUNCTUATION_IN_QUOTES.sub(" ", _APOSTROPHE.sub("'", name.lower())).split())


def quoting_plurals(text: str, names: Iterable[str]) -> str:
    """Put quotes round each of `names` that looks like a plural, so that "the wood blocks" is one such part.

    After "all the" or "two of the" a name stays a plural.
    """
    for name in sorted((name for name in names if singular(name) != name), key=len, reverse=True):
        pattern = rf"(^|\b{_VERB} |(?<!all )(?<!of )\b(?:the|an?) )({re.escape(name)})(?![\w'])"
        pieces = tidy(text).split('"')
        if any(re.search(pattern, piece) for piece in pieces[::2]):
            text = '"'.join(piece if i % 2 else re.sub(pattern, r'\1"\2"', piece) for i, piece in enumerate(pieces))
    return text


def as_typed(tidied: str) -> str:
    """Return tidied text with its punctuation set as a person would set it."""
    return re.sub(r" ([,.])(?= |$)", r"\1", re.sub(r"(?: [,.])+(?= [,.] )", "", " ".join(tidied.split()))).strip(" ,.")


def _unquoted(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def _quoted(text: str, before: str) -> str:
    """Keep the quotes round a name. Drop those round a whole step, or round plain words such as "full red can"."""
    name, before = literal(text), before[-40:]
    follows_determiner = re.search(rf"\b{_DETERMINER}$", before)
    is_object = follows_determiner or re.search(rf"\b{_BEFORE_OBJECT}$", before)
    is_step = re.search(r" (?:in|into|to|inside) (?:the )?bin$", name) or (not is_object and _SENTENCE.search(name))
    words = set(name.split())
    if is_step or not words or (words <= _PLAIN and words & _DETAILS):
        return _unquoted(text)
    article = None if follows_determiner else re.match(r"(?:the|an?) ", name)
    return f'{article[0]}"{name[article.end() :]}"' if article else f'"{name}"'
