"""Reads which objects are meant: a description with its selector and its exceptions, and lists of them."""

import difflib
import re
from dataclasses import replace
from itertools import pairwise

from lark import Token

from surehand.instruction.descriptions import Things, counted, described, is_bare, name_in, quantity_in
from surehand.instruction.kinds import could_be_listed
from surehand.instruction.plurals import singular
from surehand.instruction.query import BIN, Query, Selector
from surehand.instruction.refusal import Refusal
from surehand.instruction.source import Source
from surehand.instruction.spelling import literal
from surehand.instruction.syntax import Node, Phrase, phrase_in, phrases_in, span_of, token_in, tokens_in
from surehand.instruction.vocabulary import ADJECTIVES, ANY_KIND, BIN_WORDS, NOT_OBJECTS, PLAIN_KINDS

MISSPELT = 0.8  # a name at least this similar to a place's name, by difflib's ratio, may be a slip for it


def read_thing(source: Source, thing: Phrase, earlier: Query | None, shares_article: bool = False) -> Things:
    """Read one description with its count and its selector. `earlier` is the object whose kind "one" stands for."""
    query, count = counted(source, thing, earlier, shares_article)
    if word := token_in(thing, "SUPERLATIVE"):
        query = replace(query, selector=Selector(word.replace(" ", "").replace("biggest", "largest")))
    selector = thing if token_in(thing, "NEAREST", "FARTHEST") else phrase_in(thing, "selector")
    if selector and not token_in(selector, "TABLE"):
        query = _narrowed(source, query, _selector(source, selector, query), selector)
    if query == Query("one", any=query.any) and not query.quoted:  # "another one", with nothing before it
        raise Refusal(f"{source.words(thing)!r} does not say which object. Name it")
    if query.selector and query.selector.picks_one:
        if count != 1:
            cause = f"{query.selector.kind!r} picks one object, so it cannot go with a count or a plural"
            raise Refusal(cause, source.reworded((thing, f"the {query}")))
        query = replace(query, any=False)
    return Things(query, count)


def read_list(source: Source, phrase: Phrase, earlier: Query | None) -> list[Things]:
    """Read the objects that go to one destination."""
    listed, read = phrases_in(phrase, "thing"), list[Things]()
    for link, (before, after) in zip(tokens_in(phrase, "AND"), pairwise(listed), strict=True):
        _refuse_shared_words(source, before, link, after, may_be_bare=_are_alike_plurals(before, after))
    if len(listed) > 1:
        refuse_apposition(source, tokens_in(phrase, "AND")[-1], listed[-1])
    for thing in listed:
        read.append(read_thing(source, thing, read[-1].query if read else earlier, bool(read) and is_bare(thing)))
        query = read[-1].query
        if not (query.quoted or query.any) and query.body in map(literal, source.places):
            cause = f"the {query.body} is a fixed place, which the robot cannot move"
            emptied = [] if earlier else [source.reworded((thing, f"everything from the {query.body}"))]
            raise Refusal(cause, *emptied, span=span_of(thing))
    if place := token_in(phrase, "PLACE"):
        read[-1] = read[-1]._replace(query=from_place(source, read[-1].query, place))
    selector, plain = read[-1].query.selector, [n for n, things in enumerate(read) if not things.query.selector]
    if selector and not selector.picks_one and plain:
        where = f"from {source.words(place)}" if place else source.words(phrases_in(listed[-1], "selector")[0])
        raise Refusal(
            f"{where!r} could describe every object in the list, or only the last",
            source.reworded(*((listed[n], f"{{}} {where}") for n in plain)),
            source.reworded((tokens_in(phrase, "AND")[-1], ", then")),
        )
    exception = phrase_in(phrase, "exception")
    return with_exception(source, read, exception) if exception else read


def from_place(source: Source, query: Query, place: Token) -> Query:
    return _narrowed(source, query, Selector("in", str(place)), place)


def with_exception(source: Source, listed: list[Things], exception: Phrase) -> list[Things]:
    """Return the list with the exception's objects excluded from its last member."""
    query, excluded = listed[-1].query, list[Query]()
    if any(things.number != 1 for things in listed[:-1]):
        raise Refusal("the exception could belong to every object in the list, or only to the last. Use 'then'")
    if not query.any or query.excluded:
        cause = "is a negation that cannot stand here. One list of exceptions follows 'everything' or 'all the ...'"
        raise Refusal(f"{source.words(exception.children[0])!r} {cause}", source.reworded((exception, "")))
    for link, noun in pairwise(exception.children):
        if isinstance(noun, Token):
            continue
        excluded.append(_excluded(source, noun, query))
        if isinstance(link, Token) and link.type == "AND":
            before = phrases_in(exception, "noun")[len(excluded) - 2]
            _refuse_shared_words(source, before, link, noun, may_be_bare=_are_alike_plurals(before, noun))
            if could_be_listed(query, excluded) or (link == ", and" and len(excluded) == 2):
                readings = (source.reworded((link, words)) for words in ("and except", ", then"))
                raise Refusal(f"{source.words(noun)!r} could be left or moved", *readings)
    return [*listed[:-1], listed[-1]._replace(query=replace(query, excluded=tuple(excluded)))]


def landmark(source: Source, query: Query, said: Phrase) -> Query:
    """Return the object that a destination or a selector refers to, unless it could be meant as something else."""
    if query.quoted:
        return query
    if near := {name: _similarity(query.body, name) for name in source.places if _resembles(query.body, literal(name))}:
        likely = [name for name in near if near[name] >= MISSPELT] or near
        raise Refusal(
            f"no place is called {query.body!r}. The places are: {', '.join(source.places)}. For an object of that "
            "name, put the name in double quotes",
            *(source.reworded((said, f"the {name}")) for name in likely),
        )
    if query.body in NOT_OBJECTS:
        raise Refusal(f"{query.body!r} is neither a place nor an object to look for", span=span_of(said))
    if query.body in ANY_KIND and not (query.selector or query.label or query.weight):
        raise Refusal(f"{source.words(said)!r} does not say which object. Name it", span=span_of(said))
    return query


def one_name_or_two(source: Source, link: Node, name: Phrase) -> Refusal:
    """Return the refusal of "salt and pepper shaker", with both readings."""
    text, end = source.text, span_of(name)[1]
    readings = [source.reworded((name, "the {}"))]
    before = re.search(r"(?:(?!(?:the|an?|put|except|then) )(?<!\S)[\w']+ ){1,2}$", text[: span_of(link)[0]])
    if before and source.words(link) == "and":
        readings.append(f'{text[: before.start()]}"{text[before.start() : end]}"{text[end:]}')
    return Refusal(f"{source.words(name)!r} could be another object, or part of one name", *readings)


def refuse_apposition(source: Source, link: Token, thing: Phrase) -> None:
    """Refuse "the can, the red one", which names one object twice, or two objects."""
    if link == "," and quantity_in(thing, "THE") and not quantity_in(thing, "NUMBER"):
        cause = f"{source.words(thing)!r} could say more about the same object, or name another"
        raise Refusal(cause, source.reworded((link, ""), (thing, "")), source.reworded((link, "and")))


def _narrowed(source: Source, query: Query, selector: Selector, said: Node) -> Query:
    if selector == Selector("in", BIN):
        raise Refusal("the robot takes nothing out of the bin")
    if query.selector:
        cause = "an object can be chosen by its size or by one relation, but not by two"
        raise Refusal(cause, source.reworded((said, "")), span=span_of(said))
    return replace(query, selector=selector)


def _selector(source: Source, selector: Phrase, query: Query) -> Selector:
    relation = token_in(selector, "NEAREST", "FARTHEST", "LEFT", "RIGHT")
    kind = relation.type.lower() if relation else "in"
    if place := token_in(selector, "PLACE"):
        return Selector(kind, str(place))
    (noun,) = phrases_in(selector, "noun")
    description = described(source, noun, query)
    if description.is_plural or token_in(noun, "ALL"):
        cause = f"{source.words(noun)!r} is several objects, and a relation needs one"
        raise Refusal(cause, source.reworded((noun, f"the {description.query}")))
    reference = landmark(source, replace(description.query, any=bool(token_in(noun, "A", "ANY"))), noun)
    if reference == query and not query.any:
        cause = f"{source.words(noun)!r} cannot be chosen by its relation to itself. Say what tells the two apart"
        raise Refusal(cause, source.reworded((selector, "")))
    return Selector(kind, reference)


def _excluded(source: Source, noun: Phrase, query: Query) -> Query:
    other, _, is_plural, _ = described(source, noun, query)
    if article := token_in(noun, "A"):
        raise Refusal(f"{source.words(noun)!r} does not say which to leave", source.reworded((article, "the")))
    if other.weight or other.label:
        raise Refusal("an exception is named by its colour or its kind, and not by a weight or a label")
    if set(other.body.split()) - set(ANY_KIND) <= set(query.body.split()):
        raise Refusal(f"the exception {source.words(noun)!r} leaves nothing to move")
    return replace(other, any=is_plural or bool(token_in(noun, "ALL", "ANY")))


def _are_alike_plurals(before: Phrase, after: Phrase) -> bool:
    """Whether "the cans and boxes" lists two whole names. In "the red cans and boxes", the boxes may be red too."""
    first, second = (" ".join(name_in(phrase)) for phrase in (before, after))
    if singular(first) == first or singular(second) == second or phrase_in(before, "selector"):
        return False
    could_share_words = len(phrases_in(before, "description")[0].children) > 1 and " " not in second
    return not (could_share_words or quantity_in(before, "NUMBER", "BOTH", "OF_THE", "A", "ANOTHER"))


def _refuse_shared_words(source: Source, before: Phrase, link: Token, after: Phrase, may_be_bare: bool = False) -> None:
    """Refuse "the red and the blue can" and "the salt and pepper shaker", which are not lists of whole names."""
    first, second = name_in(before), name_in(after)
    is_fruit = first == ["orange"] and ADJECTIVES.isdisjoint(second[:1])
    if first and second and ADJECTIVES.issuperset(first) and first[-1].type == "WORD" and not is_fruit:
        two = source.reworded((before, f"{{}} {second[-1]}"), (after, "the {}" if is_bare(after) else "{}"))
        one = one_name_or_two(source, link, after).rewordings[1:] if is_bare(after) else ()
        raise Refusal(f"{source.words(before)!r} names no object", two, *one)
    if is_bare(after) and not may_be_bare:
        raise one_name_or_two(source, link, after)


def _resembles(name: str, place: str) -> bool:
    """Whether a name could be a slip for a place's name, or a short or a long form of it."""
    words, place_words = name.split(), place.split()
    if set(words) <= set(place_words) or sorted(name.replace(" ", "")) == sorted(place.replace(" ", "")):
        return True
    if place == BIN and words[0] in BIN_WORDS:
        return True
    if words[-1] in PLAIN_KINDS:  # "the red box" is an object, even beside a place called "the parts box"
        return False
    shares_noun = words[-1] == place_words[-1] or (words[0] == place_words[0] and len(place_words[-1]) == 1)
    return shares_noun or name.startswith(f"{place} ") or _similarity(name, place) >= MISSPELT


def _similarity(name: str, place: str) -> float:
    return difflib.SequenceMatcher(None, name, literal(place)).ratio()
