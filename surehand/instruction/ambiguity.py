"""Refuses sentences that fit the grammar in one way, but that a person could mean in another."""

from collections.abc import Sequence

from lark import Token

from surehand.instruction.descriptions import name_in, quantity_in
from surehand.instruction.destinations import IN_THE_BIN, STATIC, Move, preposition_of
from surehand.instruction.kinds import has_adjective, noun_of
from surehand.instruction.query import BIN, Query
from surehand.instruction.refusal import Refusal
from surehand.instruction.source import Source
from surehand.instruction.syntax import Phrase, phrase_in, phrases_in, span_of, token_in, tokens_in


def refuse_present_position(source: Source, move: Move, said: Phrase) -> None:
    """Refuse a destination that could say where the object is now, as in "pick up the mug next to the plate"."""
    word, origin, exception = (
        preposition_of(said),
        token_in(move.phrase, "IN", "ON"),
        phrase_in(move.phrase, "exception"),
    )
    if origin and token_in(move.phrase, "PLACE"):
        cause, as_origin = (
            "the first place could say where objects are, or where they go",
            source.reworded((origin, "from")),
        )
        if exception and (links := tokens_in(exception, "AND")):
            raise Refusal(cause, as_origin, source.reworded((links[-1], ", then")))
        if move.seen_anchor and word.type in STATIC:
            raise Refusal(cause, as_origin, source.reworded((said, "")))
    if word.type in STATIC and not origin and move.destination != IN_THE_BIN and not move.places:
        now = "nearest to" if move.seen_anchor or word.type == "NEXT_TO" else "from"
        raise Refusal(
            f"{source.words(said)!r} could be where the object goes, or where it is now",
            source.reworded((move.verb, "put") if move.verb else (move.phrase, "put {}")),
            source.reworded((word, now), (said.children[-1], f"{{}} into the {BIN}")),
        )


def refuse_selector_as_destination(source: Source, move: Move, moves: Sequence[Move]) -> None:
    """Refuse "put the mug left of the can", by which a person means a destination that the robot does not have."""
    listed = phrases_in(move.phrase, "thing")
    shared = [other for other in moves if other.verb is move.verb and other.destination]
    earlier = [other.destination for other in shared if span_of(other.phrase) < span_of(move.phrase)]
    continues = bool(earlier) and earlier[-1] is not None and earlier[-1].relation == "in"
    for thing in listed[:-1] if move.destination else listed:
        if move.verb and token_in(thing, "TO"):  # "take the nearest can to the box"
            cause = f"{source.words(thing)!r} could name a destination"
            raise Refusal(cause, source.reworded((thing, f"{{}} into the {BIN}")))
        selector = phrase_in(thing, "selector")
        if selector is None or token_in(selector, "THAT_IS") or not move.places or continues:
            continue
        if word := token_in(selector, "LEFT", "RIGHT", *(() if shared else ("NEAREST", "FARTHEST"))):
            raise Refusal(
                f"{source.words(selector)!r} could say which object, or where it goes. A destination is in, on or next "
                "to something",
                source.reworded((selector, "that is {}" if shared else f"{{}} in the {BIN}")),
                *([] if word.type == "FARTHEST" else [source.reworded((word, "next to"))]),
            )


def refuse_explained_clearing(source: Source, move: Move, following: Move) -> None:
    """Refuse "clear the table and put everything in the tray", whose second half says how to do the first."""
    if move.phrase.data != "clear" or move.said or phrase_in(move.phrase, "exception") or following.said is None:
        return
    emptied, query = token_in(move.phrase, "PLACE"), following.things[0].query
    is_later = "then" in source.text[span_of(move.phrase)[1] : span_of(following.phrase)[0]].split()
    if following.destination in (IN_THE_BIN, ("in", emptied)) or (is_later and noun_of(query) != "thing"):
        return
    raise Refusal(
        f"{source.words(move.phrase)!r} could mean into the bin, or {source.words(following.said)}",
        source.text[: span_of(move.phrase)[1] + 1] + source.text[span_of(following.said)[0] :],
        source.reworded((move.phrase, f"{{}} into the {BIN}")),
    )


def refuse_unclear_other(
    source: Source, thing: Phrase, query: Query, moves: Sequence[Move], earlier: Query | None
) -> None:
    """Refuse "the other cans" and "everything else" unless they mean just what earlier steps have not delivered."""
    other = quantity_in(thing, "OTHER", "EVERYTHING_ELSE")
    if other is None:
        return
    plain = "the" if other.type == "OTHER" else "everything"
    if earlier is None:
        raise Refusal(f"{other.value!r} orders or compares, but nothing comes before", source.reworded((other, plain)))
    if name_in(thing) in (["one"], ["ones"]) and has_adjective(earlier) and not earlier.any:
        nouns = (noun_of(earlier), earlier.body)
        readings = (source.reworded((name_in(thing)[0], noun + name_in(thing)[0][3:])) for noun in nouns)
        raise Refusal(f"{source.words(thing)!r} does not say which kind", *readings)
    anchors = [move.seen_anchor for move in moves if move.seen_anchor]
    if kept := " and ".join(f"the {anchor}" for anchor in anchors if noun_of(query) in ("thing", noun_of(anchor))):
        words = plain if plain == "everything" else f"all the {' '.join(name_in(thing))}"
        cause = f"{other.value!r} may or may not include {kept}"
        raise Refusal(cause, source.reworded((thing, f"{words} except {kept}")), source.reworded((thing, words)))


def refuse_two_kinds(source: Source, thing: Phrase, first: Query, second: Query) -> None:
    """Refuse "the blue one" where it could stand for either of two kinds."""
    one: list[Token] = [word for word in name_in(thing)[-1:] if word.type == "WORD" and word == "one"]
    if one and (nouns := (noun_of(first), noun_of(second)))[0] != nouns[1]:
        cause = f"{source.words(thing)!r} could be a {nouns[0]} or a {nouns[1]}"
        raise Refusal(cause, *(source.reworded((one[0], noun)) for noun in nouns))
