"""Reads where objects go, and works out the destination of a move that names none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lark import Token

from surehand.instruction.descriptions import Things, quantity_in
from surehand.instruction.query import BIN, Query
from surehand.instruction.refusal import Refusal
from surehand.instruction.source import Source
from surehand.instruction.spelling import literal
from surehand.instruction.syntax import Phrase, phrase_in, span_of, token_in, tokens_in
from surehand.instruction.things import from_place, landmark, read_thing
from surehand.instruction.vocabulary import VERBS_THAT_START_NAMES

STATIC = ("IN", "ON", "NEXT_TO")  # these can also say where an object is now, which "into" and "onto" cannot
_RELATION_OF = {"IN": "in", "INTO": "in", "TO": "in", "ON": "on", "ONTO": "on", "NEXT_TO": "next to"}


class Destination(NamedTuple):
    relation: str
    anchor: Query | str


IN_THE_BIN = Destination("in", BIN)


@dataclass
class Move:
    """Some objects that go to one destination."""

    phrase: Phrase
    things: list[Things]
    verb: Token | None
    """The verb that governs the move, which may be that of an earlier clause."""
    destination: Destination | None = None
    said: Phrase | None = None
    """The words of the destination."""

    @property
    def places(self) -> bool:
        """Whether the verb calls for a destination, as "put" does and "fetch" does not."""
        return self.verb is not None and self.verb.type == "PUT"

    @property
    def seen_anchor(self) -> Query | None:
        """The object that the destination names, if it names one rather than a place."""
        return self.destination.anchor if self.destination and isinstance(self.destination.anchor, Query) else None


def preposition_of(said: Phrase) -> Token:
    return tokens_in(said, *_RELATION_OF)[0]


def read_destination(source: Source, said: Phrase, moved: Query) -> Destination:
    word, thing, place = preposition_of(said), phrase_in(said, "thing"), token_in(said, "PLACE")
    relation = _RELATION_OF[word.type]
    if thing is None:
        if word == "on top of":
            raise Refusal(f"the {place} is open, and has no top", source.reworded((word, "in")))
        return Destination("in" if relation == "on" else relation, str(place))
    anchor, count = read_thing(source, thing, moved)
    anchor = landmark(source, anchor, thing)
    if count != 1 or quantity_in(thing, "OTHER", "ANOTHER"):
        cause = f"{source.words(thing)!r} does not name one destination"
        raise Refusal(cause, source.reworded((thing, f"the {anchor}")), source.reworded((thing, f"a {anchor}")))
    if word.type == "TO":
        readings = (source.reworded((word, other)) for other in ("into", "onto", "next to"))
        raise Refusal(f"{source.words(said)!r} could mean in it, on it or next to it", *readings)
    if place and word.type in STATIC:
        raise Refusal(
            f"the destination could be {source.words(place)!r} or {source.words(thing)!r}",
            source.reworded((word, "nearest to")),
            source.reworded((tokens_in(said, "IN")[-1], "that is in")),
        )
    return Destination(relation, from_place(source, anchor, place) if place else anchor)


def destination_of(source: Source, move: Move, moves: Sequence[Move]) -> Destination:
    """Return the move's own destination, or that of the nearest moves with the same verb, or else the bin.

    The bin is taken for granted only in an order that names no other destination.
    """
    if move.destination:
        return move.destination
    at = next(index for index, other in enumerate(moves) if other is move)
    before, after = (
        [other for other in others if other.verb is move.verb and other.destination][:1]
        for others in (moves[:at][::-1], moves[at + 1 :])
    )
    options = _by_destination(source, [*before, *after])
    if not options or not (before or move.places):
        _refuse_forgotten_destination(source, move)
        options = {IN_THE_BIN: f"into the {BIN}"} | _by_destination(source, moves)
    if len(options) > 1:
        readings = [source.reworded((move.phrase, f"{{}} {words}")) for words in options.values()]
        raise Refusal(f"it does not say where {source.words(move.phrase)!r} goes", *readings[:2])
    return next(iter(options))


def _by_destination(source: Source, moves: Sequence[Move]) -> dict[Destination, str]:
    """Return each destination of the moves, with words that cannot be taken for a present position."""
    named = {}
    for move in moves:
        if move.destination:
            words = source.words(move.said) if move.said else f"into the {BIN}"
            named[move.destination] = f"into {words[3:]}" if move.said and preposition_of(move.said) == "in" else words
    return named


def _refuse_forgotten_destination(source: Source, move: Move) -> None:
    """Refuse "stack the boxes" and "put the can kit tray", in which the bin is not what was left out."""
    if move.verb and move.verb in VERBS_THAT_START_NAMES:
        in_the_bin = source.reworded((move.verb, "put"), (move.phrase, f"{{}} in the {BIN}"))
        raise Refusal(f"{move.verb.value!r} needs a destination", in_the_bin)
    start, end = span_of(move.phrase)
    for name in map(literal, source.places):
        if move.places and source.text[start:end].endswith(f" {name}"):
            at = end - len(name)
            raise Refusal(f"no 'in' stands before {name!r}", f"{source.text[:at]}in the {source.text[at:]}")
