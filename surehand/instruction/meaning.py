"""Turns an order's tree into steps, and refuses an order that a person could mean in two ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from lark import Token, Tree

from surehand.instruction.kinds import has_adjective, lacks_noun, noun_of
from surehand.instruction.phrases import Node, PhraseReader, Things
from surehand.instruction.possible import impossibility
from surehand.instruction.query import BIN, Query, Selector, Step
from surehand.instruction.refusal import Refusal
from surehand.instruction.spelling import literal
from surehand.instruction.syntax import phrase_in, phrases_in, span_of, token_in, tokens_in
from surehand.instruction.vocabulary import ADJECTIVES

Destination = tuple[str, Query | str]
IN_THE_BIN: Destination = ("in", BIN)
_RELATION_OF = {"IN": "in", "INTO": "in", "TO": "in", "ON": "on", "ONTO": "on", "NEXT_TO": "next to"}
_STATIC = ("IN", "ON", "NEXT_TO")  # these can also say where an object is now, which "into" and "onto" cannot


@dataclass
class _Move:
    """Some objects that go to one destination."""

    tree: Tree[Token]
    things: list[Things]
    verb: Token | None
    """The verb that governs the move, which may be that of an earlier clause."""
    destination: Destination | None = None
    said: Tree[Token] | None = None
    """The words of the destination."""


def steps_of(order: Tree[Token], text: str, places: Sequence[str]) -> tuple[Step, ...]:
    return _OrderReader(text, places).read(order)


class _OrderReader(PhraseReader):
    def __init__(self, text: str, places: Sequence[str]) -> None:
        super().__init__(text, places)
        self._moves: list[_Move] = []
        self._last_object: Query | None = None

    def read(self, order: Tree[Token]) -> tuple[Step, ...]:
        verb = None
        for clause in phrases_in(order, "command", "moves", "carry", "clear"):
            verb = token_in(clause, "PUT", "FETCH", "CLEAR") or verb
            if clause.data == "clear":
                self._clear(clause, verb)
            elif clause.data == "carry":
                verb = self._carry(clause)
            else:
                self._plain_moves(phrase_in(clause, "moves") or clause, verb)
        return tuple(step for move in self._moves for step in self._steps(move))

    # Clauses

    def _plain_moves(self, tree: Tree[Token], verb: Token | None) -> None:
        if things := phrase_in(tree, "things"):
            self._add(things, verb, None)
        for move in phrases_in(tree, "move"):
            things, destination = phrases_in(move, "things", "located", "destination")
            self._refuse_bare_name(tree, move, things)
            added = self._add(things, verb, destination)
            self._refuse_present_position(added, destination)
        if exception := phrase_in(tree, "exception"):
            if any(
                things.query.any for move in self._moves[-len(phrases_in(tree, "move")) : -1] for things in move.things
            ):
                raise Refusal("the exception could belong to several steps", span=span_of(exception))
            self._exclude(self._moves[-1].things, exception)

    def _carry(self, tree: Tree[Token]) -> Token:
        things, destination = phrases_in(tree, "things", "located", "destination")
        verb, pronoun = tokens_in(tree, "PUT", "PRONOUN")
        if len(self._add(things, verb, destination).things) > 1 and pronoun == "it":
            raise Refusal("'it' does not say which object", self.reworded((pronoun, "them")))
        return verb

    def _clear(self, tree: Tree[Token], verb: Token | None) -> None:
        place = token_in(tree, "PLACE")
        query = self.narrowed(Query("thing", any=True), place and Selector("in", str(place)), place or tree)
        move = _Move(tree, [Things(query, None)], verb, IN_THE_BIN)
        if exception := phrase_in(tree, "exception"):
            self._exclude(move.things, exception)
        if said := phrase_in(tree, "destination"):
            if exception and span_of(exception) < span_of(said) and (word := token_in(said, *_STATIC)):
                raise Refusal(f"{self.words(said)!r} could say where the exception is", self.reworded((word, "into")))
            move.destination, move.said = self._destination(said, query), said
        self._moves.append(move)
        self._last_object = query

    def _add(self, things: Tree[Token], verb: Token | None, destination: Tree[Token] | None) -> _Move:
        move = _Move(things, self._things(things), verb, said=destination)
        if destination:
            move.destination = self._destination(destination, move.things[-1].query)
        self._moves.append(move)
        return move

    # Objects

    def _things(self, tree: Tree[Token]) -> list[Things]:
        listed, read = phrases_in(tree, "thing"), list[Things]()
        for link, (before, after) in zip(tokens_in(tree, "AND"), pairwise(listed), strict=True):
            self._refuse_shared_words(before, link, after)
        for thing in listed:
            self._refuse_unclear_reference(thing)
            read.append(self.thing(thing, self._last_object))
            self._last_object = query = read[-1].query
            if not query.quoted and query.body in map(literal, self.places):
                raise Refusal(f"the {query.body} is a fixed place, which the robot cannot move", span=span_of(thing))
        if place := token_in(tree, "PLACE"):
            read[-1] = read[-1]._replace(query=self.narrowed(read[-1].query, Selector("in", str(place)), place))
        last = read[-1].query.selector
        if last and not last.picks_one and (open_ := [n for n, one in enumerate(read) if not one.query.selector]):
            where = f"from {self.words(place)}" if place else self.words(phrases_in(listed[-1], "selector")[0])
            raise Refusal(
                f"{where!r} could describe every object in the list, or only the last",
                self.reworded(*((listed[n], f"{{}} {where}") for n in open_)),
                self.reworded((tokens_in(tree, "AND")[-1], ", then")),
            )
        if exception := phrase_in(tree, "exception"):
            self._exclude(read, exception)
        return read

    def _exclude(self, listed: list[Things], exception: Tree[Token]) -> None:
        if any(things.number != 1 for things in listed[:-1]):
            raise Refusal("the exception could belong to every object in the list, or only to the last. Use 'then'")
        listed[-1] = self.without(listed[-1], exception)

    def _refuse_shared_words(self, before: Tree[Token], link: Token, after: Tree[Token]) -> None:
        """Refuse "the red and the blue can" and "the salt and pepper shaker", which are not lists of whole names."""
        first, second = _name_words(before), _name_words(after)
        is_adjective = first and ADJECTIVES.issuperset(first) and (first != ["orange"] or ADJECTIVES & set(second[:1]))
        if is_adjective and second:
            both = self.reworded((before, f"{{}} {second[-1]}"), (after, "the {}" if _is_bare(after) else "{}"))
            one = self.bare_name(link, after).rewordings[1:] if _is_bare(after) else ()
            raise Refusal(f"{self.words(before)!r} names no object", both, *one)
        if _is_bare(after):
            raise self.bare_name(link, after)

    def _refuse_bare_name(self, moves: Tree[Token], move: Tree[Token], things: Tree[Token]) -> None:
        at, first = moves.children.index(move), phrases_in(things, "thing")[0]
        if at and _is_bare(first) and isinstance((self._moves[-1].destination or IN_THE_BIN)[1], Query):
            raise self.bare_name(moves.children[at - 1], first)

    def _refuse_unclear_reference(self, thing: Tree[Token]) -> None:
        """Refuse "the other" and "the blue one" where the earlier steps do not settle what they mean."""
        anchors = [move.destination[1] for move in self._moves if move.destination]
        seen, earlier = [anchor for anchor in anchors if isinstance(anchor, Query)], self._last_object
        words = _name_words(thing)
        if other := token_in(phrase_in(thing, "quantity") or thing, "OTHER", "EVERYTHING_ELSE"):
            if earlier is None:
                plain = "the" if other.type == "OTHER" else "everything"
                raise Refusal(
                    f"{other.value!r} orders or compares, but nothing comes before", self.reworded((other, plain))
                )
            if other.type == "OTHER" and words in (["one"], ["ones"]) and has_adjective(earlier) and not earlier.any:
                raise Refusal(
                    f"{self.words(thing)!r} does not say which kind",
                    self.reworded((thing, f"{other} {noun_of(earlier)}")),
                )
            kind = noun_of(self.thing(thing, earlier).query)
            if used := [anchor for anchor in seen if kind in ("thing", noun_of(anchor))]:
                kept = " and ".join(f"the {anchor}" for anchor in used)
                raise Refusal(
                    f"{other.value!r} may or may not include {kept}",
                    self.reworded((thing, f"{self._all(thing)} except {kept}")),
                )
        if (
            earlier
            and anchors
            and isinstance(anchors[-1], Query)
            and has_adjective(anchors[-1])
            and not has_adjective(earlier)
        ):
            self._refuse_two_kinds(thing, earlier, anchors[-1])

    def _all(self, thing: Tree[Token]) -> str:
        return f"all the {' '.join(_name_words(thing))}" if phrase_in(thing, "description") else "everything"

    def _refuse_two_kinds(self, thing: Tree[Token], *earlier: Query) -> None:
        ones = [word for word in _name_tokens(thing) if word.type == "WORD" and word == "one"]
        if ones and lacks_noun(_name_words(thing)) and len(nouns := list(dict.fromkeys(map(noun_of, earlier)))) > 1:
            cause = f"{self.words(thing)!r} could be a {nouns[0]} or a {nouns[1]}"
            raise Refusal(cause, *(self.reworded((ones[0], noun)) for noun in nouns))

    # Destinations

    def _destination(self, tree: Tree[Token], moved: Query) -> Destination:
        word, thing, place = tokens_in(tree, *_RELATION_OF)[0], phrase_in(tree, "thing"), token_in(tree, "PLACE")
        relation = _RELATION_OF[word.type]
        if thing is None:
            if word == "on top of":
                raise Refusal(f"the {place} is open, and has no top", self.reworded((word, "in")))
            return "in" if relation == "on" else relation, str(place)
        if self._moves and isinstance(before := (self._moves[-1].destination or IN_THE_BIN)[1], Query):
            self._refuse_two_kinds(thing, before, moved)
        anchor, count = self.thing(thing, moved)
        anchor = self.landmark(anchor, thing)
        if count != 1 or (token_in(phrase_in(thing, "quantity") or thing, "OTHER", "ANOTHER") and not anchor.any):
            raise Refusal(
                f"a destination is one object, and {self.words(thing)!r} is not",
                self.reworded((thing, f"the {anchor}")),
            )
        if word.type == "TO":
            readings = (self.reworded((word, other)) for other in ("in", "on", "next to"))
            raise Refusal(f"{self.words(tree)!r} could mean in it, on it or next to it", *readings)
        if place:
            if word.type in _STATIC:
                where = tokens_in(tree, "IN")[-1]
                raise Refusal(
                    f"the destination could be {self.words(place)!r} or {self.words(thing)!r}",
                    self.reworded((word, "nearest to")),
                    self.reworded((where, "that is in")),
                )
            anchor = self.narrowed(anchor, Selector("in", str(place)), place)
        return relation, anchor

    def _refuse_present_position(self, move: _Move, said: Tree[Token]) -> None:
        """Refuse a destination that could say where the object is now, or the reverse."""
        assert move.destination is not None
        word, anchor = tokens_in(said, *_RELATION_OF)[0], move.destination[1]
        source, exception = token_in(move.tree, "IN", "ON"), phrase_in(move.tree, "exception")
        if source and token_in(move.tree, "PLACE"):
            if exception and (links := tokens_in(exception, "AND")):
                raise Refusal(
                    "the first place could be where the objects are, or where they go",
                    self.reworded((source, "from")),
                    self.reworded((links[-1], ", then")),
                )
            if isinstance(anchor, Query) and word.type in _STATIC:
                raise Refusal(
                    "the first place could be where the object is, or where it goes",
                    self.reworded((source, "from")),
                    self.reworded((said, "")),
                )
        if word.type in _STATIC and not source and move.destination != IN_THE_BIN and not _places(move.verb):
            now = "nearest to" if isinstance(anchor, Query) or word.type == "NEXT_TO" else "from"
            raise Refusal(
                f"{self.words(said)!r} could be where the object goes, or where it is now",
                self.reworded((move.verb, "put") if move.verb else (move.tree, "put {}")),
                self.reworded((word, now), (_last_token(said), f"{{}} into the {BIN}")),
            )

    def _steps(self, move: _Move) -> list[Step]:
        self._refuse_selector_as_destination(move)
        relation, anchor = move.destination or self._implied_destination(move)
        steps = [Step(things.query, relation, anchor, things.number) for things in move.things]
        if relation == "on" and (len(steps) > 1 or move.destination is None):
            word = tokens_in(
                next(other.said for other in self._moves if other.destination == (relation, anchor) and other.said),
                *_RELATION_OF,
            )[0]
            raise Refusal("only one object can be put on another in a step", self.reworded((word, "next to")))
        for step, thing in zip(steps, phrases_in(move.tree, "thing") or [move.tree], strict=True):
            is_each = token_in(phrase_in(thing, "quantity") or thing, "EACH")
            if is_each and isinstance(anchor, Query) and anchor.any:
                raise Refusal(
                    f"the objects could share {anchor.body!r}, or have one each", self.reworded((is_each, "all the"))
                )
            if cause := impossibility(step):
                several = relation == "on" and step.count != 1
                raise Refusal(cause, *([self.reworded((thing, f"one {step.object}"))] if several else []))
        return steps

    def _refuse_selector_as_destination(self, move: _Move) -> None:
        """Refuse "put the mug left of the can", which a person means as a destination that the robot does not have."""
        listed = phrases_in(move.tree, "thing")
        for thing in listed[:-1] if move.destination else listed:
            if word := token_in(thing, "TO") if move.verb else None:
                raise Refusal(
                    f"{self.words(thing)!r} could name a destination", self.reworded((thing, f"{{}} into the {BIN}"))
                )
            selector = phrase_in(thing, "selector")
            if selector is None or token_in(selector, "THAT_IS") or not _places(move.verb):
                continue
            word = token_in(selector, "LEFT", "RIGHT", "NEAREST", "FARTHEST")
            shared = [other for other in self._moves if other.verb is move.verb and other.destination]
            follows_place = (
                shared and span_of(shared[0].tree) < span_of(move.tree) and isinstance(shared[0].destination[1], str)
            )  # type: ignore[index]
            if word and not follows_place and (word.type in ("LEFT", "RIGHT") or not shared):
                raise Refusal(
                    f"{self.words(selector)!r} could say which object, or where it goes. A destination is in, on or "
                    "next to something",
                    self.reworded((selector, "that is {}") if shared else (selector, f"{{}} in the {BIN}")),
                    *([] if word.type == "FARTHEST" else [self.reworded((word, "next to"))]),
                )

    def _implied_destination(self, move: _Move) -> Destination:
        """Return the destination of a move that names none: that of the moves that share its verb, or else the bin."""
        at = next(index for index, other in enumerate(self._moves) if other is move)
        before, after = (
            [other for other in others if other.verb is move.verb and other.destination][:1]
            for others in (self._moves[:at][::-1], self._moves[at + 1 :])
        )
        options = {other.destination: self._named(other) for other in before + after}
        if not options or (not before and not _places(move.verb)):
            options = {IN_THE_BIN: f"into the {BIN}"} | {
                other.destination: self._named(other) for other in self._moves if other.destination
            }
        if len(options) > 1:
            readings = [self.reworded((move.tree, f"{{}} {words}")) for words in options.values()]
            raise Refusal(f"it does not say where {self.words(move.tree)!r} goes", *readings[:2])
        return next(iter(options)) or IN_THE_BIN

    def _named(self, move: _Move) -> str:
        """Return the move's destination in words that can only be a destination."""
        words = self.words(move.said) if move.said else f"in the {BIN}"
        return f"into {words[3:]}" if words.startswith("in ") and not words.startswith("in to ") else words


def _places(verb: Token | None) -> bool:
    """Whether the verb needs a destination, as "put" does and "fetch" does not."""
    return verb is not None and verb.type == "PUT"


def _is_bare(thing: Tree[Token]) -> bool:
    return isinstance(first := thing.children[0], Tree) and first.data == "description"


def _name_tokens(thing: Tree[Token]) -> list[Token]:
    description = phrase_in(thing, "description")
    return tokens_in(description, "WORD", "QUOTED") if description else []


def _name_words(thing: Tree[Token]) -> list[str]:
    return [f'"{token}"' if token.type == "QUOTED" else str(token) for token in _name_tokens(thing)]


def _last_token(node: Node) -> Token:
    return node if isinstance(node, Token) else _last_token(node.children[-1])
