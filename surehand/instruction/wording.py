"""Says a step in plain words that are read back as the same step."""

import re
from dataclasses import replace
from functools import lru_cache

from surehand.instruction.kinds import could_be_listed, lacks_noun
from surehand.instruction.plurals import has_no_plural, head_of, is_plain_plural, plural, singular
from surehand.instruction.query import BIN, SELECTOR_WORDS, Query, Step
from surehand.instruction.refusal import Refusal
from surehand.instruction.reserved import SIZE
from surehand.instruction.spelling import tidy
from surehand.instruction.tokens import tokenize
from surehand.instruction.vocabulary import BIN_WORDS, NOT_OBJECTS, NUMBER_WORDS

_NUMBER_WORD = {number: word for word, number in reversed(NUMBER_WORDS.items())}


def sentence(step: Step) -> str:
    return f"put {subject(step.object, step.count)} {destination(step.relation, step.anchor)}"


def subject(query: Query, count: int | None = 1, *, source: str = "from") -> str:
    """Return words such as "the red can", "a red can", "2 red cans" or "everything except the boxes"."""
    words = query.looks(_name(query, several=count != 1))
    selector = query.selector
    if selector and selector.reference is None:
        words = f"{selector.kind} {words}"
    if count is None:
        words = "everything" if words == "things" else f"all the {words}"
    elif count > 1:
        words = f"{_NUMBER_WORD[count] if words[0].isdigit() else count} {words}"
    else:
        words = f"{_article(words) if query.any else 'the'} {words}"
    if selector and selector.reference is not None:
        words += (
            f" {source if selector.kind == 'in' else SELECTOR_WORDS[selector.kind]} {_landmark(selector.reference)}"
        )
    for index, other in enumerate(query.excluded):
        link = "and except" if could_be_listed(query, query.excluded[: index + 1]) else "and"
        words += f" {link if index else 'except'} {_exception(other)}"
    return words


def destination(relation: str, anchor: Query | str) -> str:
    """Return words such as "in the bin" or "next to the plate"."""
    return f"{relation} {_landmark(anchor)}"


def _landmark(landmark: Query | str) -> str:
    if isinstance(landmark, Query):
        first, last = landmark.body.split()[0], landmark.body.split()[-1]
        if first in (BIN, *BIN_WORDS) or last == BIN:  # unquoted, it would be taken for a slip for the bin
            landmark = replace(landmark, quoted=True)
        return subject(landmark, source="that is in")
    needs_no_article = re.search(r"^(?:an?|any) .| (?:\d+|\w)$", landmark)  # "a bowl", "tray 2"
    return landmark if needs_no_article else f"the {landmark}"


def _exception(query: Query) -> str:
    name = _name(query, several=query.any)
    is_plural = name.strip('"') != query.body
    return f"{'any' if query.any and not is_plural else 'the'} {query.looks(name)}"


def _article(words: str) -> str:
    return "an" if words.lstrip('"')[0] in "aeiou" else "a"


def _name(query: Query, several: bool) -> str:
    if query.quoted or _needs_quotes(query.body, several):
        return f'"{query.body}"'
    return plural(query.body) if several else query.body


@lru_cache(maxsize=1024)
def _needs_quotes(body: str, several: bool) -> bool:
    name, words = plural(body) if several else body, body.split()
    if (
        singular(name) != body
        or (several and re.match(r"[\d.,/]+ ", body) and not SIZE.match(body))
        or lacks_noun(words)
        or body in NOT_OBJECTS
    ):
        return True
    if any(map(is_plain_plural, words[: head_of(words)])):
        return True
    if several and (SIZE.match(f"2 {name}") or (name == body and not has_no_plural(words[head_of(words)]))):
        return True
    for article in ("2", "all the") if several else ("the", "a"):
        try:
            tokens = tokenize(tidy(f"put {article} {name}"), ())[2:]
        except Refusal:
            return True
        if " ".join(tokens) != name or any(token.type != "WORD" for token in tokens):
            return True
    return False
