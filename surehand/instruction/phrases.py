"""Reads the phrases that describe objects: how many, what they look like, and which of them."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lark import Token, Tree

from surehand.instruction import reserved
from surehand.instruction.kinds import could_be_listed, lacks_noun, with_kind_of
from surehand.instruction.plurals import has_no_plural, head_of, plural, singular
from surehand.instruction.query import BIN, MAX_COUNT, Query, Selector
from surehand.instruction.refusal import Refusal
from surehand.instruction.spelling import literal
from surehand.instruction.syntax import phrase_in, phrases_in, span_of, token_in, tokens_in
from surehand.instruction.tokens import NAME_PARTS, number_of
from surehand.instruction.vocabulary import ADJECTIVES, ANY_KIND, NOT_OBJECTS, PLAIN_KINDS, WEIGHTS

Node = Token | Tree[Token]
MISSPELT = 0.8  # a name at least this similar to a place's name, by difflib's ratio, may be a slip for it


class Things(NamedTuple):
    query: Query
    number: int | None
    """None means all of them."""


class _Description(NamedTuple):
    query: Query
    is_plural: bool = False
    takes_count: bool = True
    """False for a noun that a count would have made plural."""
    as_typed: str = ""
    """The body before it was made singular."""


class PhraseReader:
    """Reads phrases of one order. In each method, `earlier` is the object whose kind "one" would stand for."""

    def __init__(self, text: str, places: Sequence[str]) -> None:
        self.text, self.places = text, places

    def words(self, node: Node) -> str:
        start, end = span_of(node)
        return self.text[start:end]

    def reworded(self, *edits: tuple[Node, str]) -> str:
        """Return the order with each node replaced. In a replacement, "{}" stands for the node's own words."""
        text = self.text
        for node, words in sorted(edits, key=lambda edit: span_of(edit[0]), reverse=True):
            start, end = span_of(node)
            text = text[:start] + words.replace("{}", text[start:end]) + text[end:]
        return text

    def thing(self, tree: Tree[Token], earlier: Query | None) -> Things:
        if token_in(tree, "EVERYTHING", "EVERYTHING_ELSE"):
            query, count = Query("thing", any=True), None
        else:
            described = self._description(phrase_in(tree, "description"), earlier, tree)
            query, count = self._counted(phrase_in(tree, "quantity") or tree, described, tree)
        query = self.narrowed(query, self._superlative(tree), tree)
        selector = tree if token_in(tree, "NEAREST", "FARTHEST") else phrase_in(tree, "selector")
        query = self.narrowed(query, selector and self._selector(selector, query), selector or tree)
        if query.selector and query.selector.picks_one:
            if count != 1:
                one = f"the {query}"
                raise Refusal(
                    f"{query.selector.kind!r} picks one object, so it cannot go with a count or a plural",
                    self.reworded((tree, one)),
                )
            query = replace(query, any=False)
        return Things(query, count)

    def narrowed(self, query: Query, selector: Selector | None, said: Node) -> Query:
        if selector is None:
            return query
        if selector == Selector("in", BIN):
            raise Refusal("the robot takes nothing out of the bin", span=span_of(said))
        if query.selector:
            raise Refusal("an object can be chosen by its size or by one relation, but not by two", span=span_of(said))
        return replace(query, selector=selector)

    def without(self, things: Things, exception: Tree[Token]) -> Things:
        """Return the things with the exception's objects excluded."""
        query, excluded = things.query, list[Query]()
        if not query.any or query.excluded:
            cause = "is a negation that cannot stand here. One list of exceptions follows 'everything' or 'all the ...'"
            raise Refusal(f"{self.words(exception.children[0])!r} {cause}", self.reworded((exception, "")))
        for index, noun in enumerate(exception.children):
            if not isinstance(noun, Tree):
                continue
            described = self._description(phrase_in(noun, "description"), query, noun)
            link = exception.children[index - 1]
            if token_in(noun, "A"):
                raise Refusal(
                    f"{self.words(noun)!r} does not say which to leave", self.reworded((noun.children[0], "the"))
                )
            if excluded and not (described.is_plural or token_in(noun, "THE", "ALL", "ANY")):
                raise self.bare_name(link, noun)
            if described.query.label or described.query.weight:
                raise Refusal("an exception is named by its looks, and not by a weight or a label", span=span_of(noun))
            other = replace(described.query, any=described.is_plural or bool(token_in(noun, "ALL", "ANY")))
            if other.body.split()[-1] in ADJECTIVES - {"orange"} or _covers(other, query):
                raise Refusal(f"the exception {self.words(noun)!r} leaves nothing to move", span=span_of(exception))
            excluded.append(other)
            if isinstance(link, Token) and link.type == "AND" and could_be_listed(query, excluded):
                raise Refusal(
                    f"{self.words(noun)!r} could be left or moved",
                    self.reworded((link, "and except")),
                    self.reworded((link, ", then")),
                )
        return things._replace(query=replace(query, excluded=tuple(excluded)))

    def landmark(self, query: Query, said: Node) -> Query:
        """Return an object that a destination or a selector refers to, unless it could be meant as something else."""
        if query.quoted:
            return query
        if near := [name for name in self.places if _resembles(query.body, literal(name))]:
            near.sort(key=lambda name: -difflib.SequenceMatcher(None, query.body, name).ratio())
            raise Refusal(
                f"no place is called {query.body!r}. The places are: {', '.join(self.places)}. For an object of that "
                f"name, put the name in double quotes",
                *(self.reworded((said, f"the {name}")) for name in near[:2]),
            )
        if query.body in NOT_OBJECTS:
            raise Refusal(f"{query.body!r} is neither a place nor an object to look for", span=span_of(said))
        if query.body in ANY_KIND and not (query.selector or query.label or query.weight):
            raise Refusal(f"{self.words(said)!r} does not say which object. Name it", span=span_of(said))
        return query

    def bare_name(self, link: Node, name: Node) -> Refusal:
        """Return the refusal of "salt and pepper shaker", which is one name or two."""
        before = re.search(r"(?:(?!(?:the|an?|put|except|then) )(?<!\S)[\w']+ ){1,2}$", self.text[: span_of(link)[0]])
        readings = [self.reworded((name, "the {}"))]
        if before and self.words(link) == "and":
            end = span_of(name)[1]
            readings.append(f'{self.text[: before.start()]}"{self.text[before.start() : end]}"{self.text[end:]}')
        return Refusal(f"{self.words(name)!r} could be another object, or part of one name", *readings)

    def _description(self, tree: Tree[Token] | None, earlier: Query | None, whole: Tree[Token]) -> _Description:
        parts = tokens_in(tree, *NAME_PARTS, "THAT_IS") if tree else []
        weights = {WEIGHTS[part] for part in parts if part.type == "WEIGHT"}
        labels = {re.findall(r"(\w+) label", part)[0] for part in parts if part.type == "LABEL"}
        if len(weights) > 1 or len(labels) > 1:
            cause = "nothing is both full and empty" if len(weights) > 1 else "an object can be named by only one label"
            raise Refusal(cause, span=span_of(whole))
        name = _name_of(parts)
        words = " ".join(name).split()
        quoted = any(part.type == "QUOTED" for part in name)
        is_literal = bool(name) and name[-1].type == "QUOTED"
        typed = " ".join(words)
        if not is_literal and name:
            free = max((index + 1 for index, part in enumerate(name) if part.type == "QUOTED"), default=0)
            words = " ".join([*name[:free], singular(" ".join(name[free:]))]).split()
        query = Query(" ".join(words), next(iter(labels), None), next(iter(weights), None), quoted=quoted)
        is_plural = query.body != typed
        takes_count = is_plural or is_literal or not words or has_no_plural(words[head_of(words)])
        if earlier and not quoted and lacks_noun(words):
            query = with_kind_of(earlier, query)
            typed = query.body
        if not query.body:
            raise Refusal(f"{self.words(whole)!r} names no object", self.reworded((whole, "{} thing")))
        return _Description(query, is_plural, takes_count, typed)

    def _counted(self, quantity: Tree[Token], described: _Description, whole: Tree[Token]) -> Things:
        """Return the described object with the count that the words before it give."""
        query, said = described.query, {token.type for token in quantity.children if isinstance(token, Token)}
        number = token_in(quantity, "NUMBER")
        count: int | None = 1
        if number or "BOTH" in said:
            count = number_of(number) if number else 2
            if count == 0:
                raise Refusal("a count of 0 moves nothing", self.reworded((number or quantity, "1")))
            if count > 1 and not (described.takes_count or (number and re.search(r"[\d ]x$", number))):
                name = query.looks(plural(query.body))
                raise Refusal(
                    f"{self.words(quantity)!r} is a count, but {query.body!r} is not a plural",
                    self.reworded((phrase_in(whole, "description") or whole, name)),
                    *([self.reworded((whole, f'the "{number} {query.body}"'))] if number and number.isdigit() else []),
                )
        elif said & {"A", "ANOTHER"}:
            query = replace(query, body=described.as_typed)  # a plural after "a" is a name: "a ritz crackers"
        elif said & {"ALL", "EACH"} or (described.is_plural and "OF_THE" not in said):
            count = None
        if described.is_plural and not said and (size := re.match(r"[\d.,/]+(?= )", query.body) or _size(query.body)):
            first, rest = size[0].split()[0], plural(query.body).split(" ", 1)[1]
            raise Refusal(
                f"{first!r} could be part of the name, or a count. A count is a whole number up to {MAX_COUNT}",
                self.reworded((whole, "all the {}")),
                self.reworded((whole, f'{first} "{singular(rest)}"')) if _size(query.body) else "",
            )
        is_any = count != 1 or bool(
            said - {"THE", "OTHER", "SUPERLATIVE", "NEAREST", "FARTHEST", "TO", "FROM", "PLACE"}
        )
        return Things(replace(query, any=is_any), count)

    def _superlative(self, tree: Tree[Token]) -> Selector | None:
        word = token_in(tree, "SUPERLATIVE")
        return Selector(word.replace(" ", "").replace("biggest", "largest")) if word else None

    def _selector(self, tree: Tree[Token], query: Query) -> Selector | None:
        if token_in(tree, "TABLE"):
            return None
        relation, place = token_in(tree, "NEAREST", "FARTHEST", "LEFT", "RIGHT"), token_in(tree, "PLACE")
        kind = relation.type.lower() if relation else "in"
        if place:
            return Selector(kind, str(place))
        (noun,) = phrases_in(tree, "noun")
        described = self._description(phrase_in(noun, "description"), query, noun)
        if described.is_plural or token_in(noun, "ALL"):
            one = self.reworded((noun, f"the {described.query}"))
            raise Refusal(f"{self.words(noun)!r} is several objects, and a relation needs one", one)
        reference = self.landmark(replace(described.query, any=bool(token_in(noun, "A", "ANY"))), noun)
        if not query.any and reference == replace(query, selector=None):
            raise Refusal(f"{self.words(noun)!r} cannot be chosen by its relation to itself", span=span_of(tree))
        return Selector(kind, reference)


def _size(name: str) -> re.Match[str] | None:
    return reserved.SIZE.match(name)


def _name_of(parts: list[Token]) -> list[Token]:
    """Return the words of the name in order. "The can that is red" is the red can."""
    at = next((index for index, part in enumerate(parts) if part.type == "THAT_IS"), len(parts))
    name, tail = ([part for part in some if part.type in ("WORD", "QUOTED")] for some in (parts[:at], parts[at:]))
    return tail + name if ADJECTIVES.issuperset(tail) else name + tail


def _covers(wide: Query, narrow: Query) -> bool:
    """Whether every object that fits `narrow` also fits `wide`."""
    return set(wide.body.split()) - set(ANY_KIND) <= set(narrow.body.split())


def _resembles(name: str, place: str) -> bool:
    """Whether a name could be a slip for a place's name, or a short or a long form of it."""
    words, place_words = name.split(), place.split()
    if set(words) <= set(place_words) or sorted(name.replace(" ", "")) == sorted(place.replace(" ", "")):
        return True
    if words[-1] in PLAIN_KINDS:  # "the red box" is an object, even beside a place called "the parts box"
        return False
    shares_noun = words[-1] == place_words[-1] or (words[0] == place_words[0] and len(place_words[-1]) == 1)
    return shares_noun or difflib.SequenceMatcher(None, name, place).ratio() >= MISSPELT
