"""Reads what an object looks like, and how many of it are wanted."""

import re
from dataclasses import replace
from typing import NamedTuple

from lark import Token

from surehand.instruction.kinds import lacks_noun, with_kind_of
from surehand.instruction.plurals import has_no_plural, head_of, is_plain_plural, plural, singular
from surehand.instruction.query import MAX_COUNT, Query
from surehand.instruction.refusal import Refusal
from surehand.instruction.reserved import SIZE
from surehand.instruction.source import Source
from surehand.instruction.syntax import Phrase, phrase_in, span_of, token_in, tokens_in
from surehand.instruction.tokens import NAME_PARTS, number_of
from surehand.instruction.vocabulary import ADJECTIVES, WEIGHTS


class Description(NamedTuple):
    query: Query
    typed: str
    """The body before it was made singular."""
    is_plural: bool
    takes_count: bool
    """False for a noun that a count would have made plural."""


class Things(NamedTuple):
    query: Query
    number: int | None
    """None means all of them."""


def described(source: Source, phrase: Phrase, earlier: Query | None) -> Description:
    """Read the description in a phrase. `earlier` is the object whose kind "one" stands for."""
    parts = _parts(phrase)
    weights = {WEIGHTS[part] for part in parts if part.type == "WEIGHT"}
    labels = {re.findall(r"(\w+) label", part)[0] for part in parts if part.type == "LABEL"}
    if len(weights) > 1 or len(labels) > 1:
        cause = "nothing is both full and empty" if len(weights) > 1 else "an object can be named by only one label"
        raise Refusal(cause, source.reworded(([part for part in parts if part.type in ("WEIGHT", "LABEL")][-1], "")))
    name = name_in(phrase)
    literal = max((index + 1 for index, part in enumerate(name) if part.type == "QUOTED"), default=0)
    typed, words = " ".join(name), " ".join([*name[:literal], singular(" ".join(name[literal:]))]).split()
    query = Query(" ".join(words), next(iter(labels), None), next(iter(weights), None), quoted=literal > 0)
    is_plural = query.body != typed
    takes_count = is_plural or literal == len(name) or has_no_plural(words[head_of(words)])
    if not literal:
        _refuse_words_after_plural(source, name)
    if earlier and not literal and lacks_noun(words):
        query = with_kind_of(earlier, query)
        typed = query.body
    if not query.body:
        raise Refusal(f"{source.words(phrase)!r} names no object")
    return Description(query, typed, is_plural, takes_count)


def counted(source: Source, thing: Phrase, earlier: Query | None, shares_article: bool = False) -> Things:
    """Read a thing's description, with the count that the words before it give.

    With `shares_article`, a bare plural means all, as "boxes" does in "all the cans and boxes".
    """
    if token_in(thing, "EVERYTHING", "EVERYTHING_ELSE"):
        if not ADJECTIVES.issuperset(name_in(thing)):
            raise Refusal("only a colour, a size, a weight or a label can follow 'everything'", span=span_of(thing))
        return Things(replace(described(source, thing, Query("thing")).query, any=True), None)
    description = described(source, thing, earlier)
    query, count = description.query, None
    if number := quantity_in(thing, "NUMBER", "BOTH"):
        count = _number(source, thing, number, description)
    elif quantity_in(thing, "A", "ANOTHER"):
        query, count = replace(query, body=description.typed), 1  # a plural after "a" is a name: "a skittles"
    elif quantity_in(thing, "OF_THE") or not (description.is_plural or quantity_in(thing, "ALL", "EACH")):
        count = 1
    elif description.is_plural and not shares_article:
        _refuse_unclear_plural(source, thing, query)
    is_any = count != 1 or quantity_in(thing, "A", "ANOTHER", "ANY", "NUMBER") is not None
    return Things(replace(query, any=is_any), count)


def quantity_in(thing: Phrase, *types: str) -> Token | None:
    return token_in(phrase_in(thing, "quantity") or thing, *types)


def is_bare(phrase: Phrase) -> bool:
    """Whether the phrase starts with its name, and so has no article and no count."""
    return phrase.children[0] is phrase_in(phrase, "description")


def name_in(phrase: Phrase) -> list[Token]:
    """Return the words of the phrase's name in order. "The can that is red" is the red can."""
    parts = _parts(phrase)
    at = next((index for index, part in enumerate(parts) if part.type == "THAT_IS"), len(parts))
    name, tail = ([part for part in some if part.type in ("WORD", "QUOTED")] for some in (parts[:at], parts[at:]))
    return tail + name if ADJECTIVES.issuperset(tail) else name + tail


def _parts(phrase: Phrase) -> list[Token]:
    description = phrase_in(phrase, "description")
    return tokens_in(description, *NAME_PARTS, "THAT_IS") if description else []


def _refuse_words_after_plural(source: Source, name: list[Token]) -> None:
    """Refuse "the cans holding water", which would pass for the name of one object."""
    for word in name[: head_of(name)]:
        if is_plain_plural(word):
            after, end = span_of(word)[1], max(span_of(part)[1] for part in name)
            cause = f"{source.text[after:end].strip()!r} is not understood after {word.value!r}"
            raise Refusal(cause, source.text[:after] + source.text[end:])


def _number(source: Source, thing: Phrase, number: Token, description: Description) -> int:
    count, query = 2 if number.type == "BOTH" else number_of(number), description.query
    if count == 0:
        raise Refusal("a count of 0 moves nothing")
    if count > 1 and not description.takes_count and not re.search(r"[\d ]x$", number):
        raise Refusal(
            f"{number.value!r} is a count, but {query.body!r} is not a plural",
            source.reworded((phrase_in(thing, "description") or thing, query.looks(plural(query.body)))),
            *([source.reworded((thing, f'the "{number} {query.body}"'))] if number.isdigit() else []),
        )
    return count


def _refuse_unclear_plural(source: Source, thing: Phrase, query: Query) -> None:
    """Refuse a plural that may not mean all: "100 cans", "2 pin plugs", or "tow cans" with its misspelt count."""
    first, *rest = query.body.split()
    is_size = SIZE.match(query.body)
    if rest and not is_size and re.fullmatch(r"[\d.,/]+", first) and not first.startswith("0"):
        raise Refusal(
            f"a count is a whole number up to {MAX_COUNT}. If {first!r} is part of the name, put the name in quotes",
            source.reworded((thing, f"all the {plural(' '.join(rest))}")),
            source.reworded((thing, f'all the "{query.body}"')),
        )
    if is_bare(thing) and (is_size or source.words(thing) != source.text):  # by itself, "washers" is a name to find
        counts = [source.reworded((thing, f'{first} "{" ".join(rest)}"'))] if is_size else []
        cause = f"{source.words(thing)!r} does not say how many"
        raise Refusal(cause, *counts, source.reworded((thing, "all the {}")), span=span_of(thing))
