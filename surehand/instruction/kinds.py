"""Works out which kind of object "the blue one" stands for."""

from collections.abc import Sequence
from dataclasses import replace

from surehand.instruction.plurals import head_of
from surehand.instruction.query import Query
from surehand.instruction.vocabulary import ADJECTIVES, ANY_KIND, SYNONYMS


def noun_of(query: Query) -> str:
    """Return the noun of the query's name, with synonyms made equal: "can" for "red tin of soup"."""
    words = query.body.split()
    noun = words[head_of(words)]
    return "thing" if noun in ANY_KIND else SYNONYMS.get(noun, noun)


def has_adjective(query: Query) -> bool:
    return not ADJECTIVES.isdisjoint(query.body.split()[:-1])


def lacks_noun(words: Sequence[str]) -> bool:
    """Whether the words leave the kind out, as "blue one" and "blue" do. "Orange" is a fruit."""
    return not words or words[head_of(words)] == "one" or (ADJECTIVES.issuperset(words) and words[-1] != "orange")


def with_kind_of(earlier: Query, query: Query) -> Query:
    """Return `query`, whose body lacks a noun, with the kind of `earlier`.

    New adjectives replace the earlier ones. Any other new word replaces all but the noun: "the tuna one" after "the
    tomato soup can" is the tuna can. With no new word at all, as in "another one", the description is the earlier one.
    """
    words, kind = query.body.split(), earlier.body.split()
    at = words.index("one") if "one" in words else len(words)
    before, after, noun = words[:at], words[at + 1 :], head_of(kind)
    if after or not ADJECTIVES.issuperset(before):
        kind = kind[noun : noun + 1]
    elif before:
        kind = [word for index, word in enumerate(kind) if index >= noun or word not in ADJECTIVES]
    elif not (query.label or query.weight):
        query = replace(query, label=earlier.label, weight=earlier.weight)
    return replace(query, body=" ".join([*before, *kind, *after]), quoted=earlier.quoted)


def could_be_listed(query: Query, excluded: Sequence[Query]) -> bool:
    """Whether the last exception could be a further object to move: "all the cans except the red can and the ball"."""
    return len(excluded) > 1 and "thing" != noun_of(query) == noun_of(excluded[0]) != noun_of(excluded[-1])
