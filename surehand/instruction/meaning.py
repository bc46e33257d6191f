"""Turns an order's tree into steps, clause by clause, and refuses steps that no robot could carry out."""

from itertools import pairwise

from lark import Token

from surehand.instruction import ambiguity
from surehand.instruction.descriptions import Things, is_bare, quantity_in
from surehand.instruction.destinations import IN_THE_BIN, STATIC, Move, destination_of, preposition_of, read_destination
from surehand.instruction.kinds import has_adjective
from surehand.instruction.query import Query, Selector, Step
from surehand.instruction.refusal import Refusal
from surehand.instruction.source import Source
from surehand.instruction.syntax import Phrase, phrase_in, phrases_in, span_of, token_in, tokens_in
from surehand.instruction.things import from_place, one_name_or_two, read_list, refuse_apposition, with_exception
from surehand.instruction.wording import subject

ONE_ON_TOP = "'stack' takes one object in a step, since several could stand side by side or in a tower"


def steps_of(order: Phrase, source: Source) -> tuple[Step, ...]:
    moves = _Clauses(source).read(order)
    for move, following in pairwise(moves):
        ambiguity.refuse_explained_clearing(source, move, following)
    return tuple(step for move in moves for step in _steps(source, move, moves))


class _Clauses:
    """Collects an order's moves. A clause may lean on those before it for its verb and for the kind of "one"."""

    def __init__(self, source: Source) -> None:
        self._source, self._moves = source, list[Move]()

    def read(self, order: Phrase) -> list[Move]:
        verb, link = None, None
        for clause in order.children:
            if isinstance(clause, Token):
                link = clause
                self._refuse_preamble(link)
                continue
            verb = token_in(clause, "PUT", "FETCH", "CLEAR") or verb
            if clause.data == "clear":
                self._clear(clause, verb)
            elif clause.data == "carry":
                verb = self._carry(clause)
            else:
                self._plain(phrase_in(clause, "moves") or clause, verb, None if clause.data == "command" else link)
        return self._moves

    def _plain(self, clause: Phrase, verb: Token | None, link: Token | None) -> None:
        first = len(self._moves)
        for part in clause.children:
            if isinstance(part, Token):
                link = part
            elif part.data == "move":
                things, said = phrases_in(part, "things", "located", "destination")
                self._refuse_loose_name(link, things, has_destination=True)
                ambiguity.refuse_present_position(self._source, self._add(things, verb, said), said)
            elif part.data == "things":
                self._refuse_loose_name(link, part, has_destination=False)
                self._add(part, verb, None)
            elif any(things.number != 1 for move in self._moves[first:-1] for things in move.things):
                raise Refusal("the exception could belong to several steps. Put it after the objects that it narrows")
            else:
                self._moves[-1].things = with_exception(self._source, self._moves[-1].things, part)

    def _carry(self, clause: Phrase) -> Token:
        things, said = phrases_in(clause, "things", "located", "destination")
        verb, pronoun = tokens_in(clause, "PUT", "PRONOUN")[-2:]
        if len(self._add(things, verb, said).things) > 1 and pronoun == "it":
            raise Refusal("'it' does not say which object", self._source.reworded((pronoun, "them")))
        return verb

    def _clear(self, clause: Phrase, verb: Token | None) -> None:
        source, query, place = self._source, Query("thing", any=True), token_in(clause, "PLACE")
        move = Move(clause, [Things(from_place(source, query, place) if place else query, None)], verb, IN_THE_BIN)
        if exception := phrase_in(clause, "exception"):
            move.things = with_exception(source, move.things, exception)
        if said := phrase_in(clause, "destination"):
            if exception and span_of(exception) < span_of(said) and (word := preposition_of(said)).type in STATIC:
                cause = f"{source.words(said)!r} could say where the exception is"
                raise Refusal(cause, source.reworded((word, "into")), source.reworded((said, "")))
            move.destination, move.said = read_destination(source, said, query), said
        self._moves.append(move)

    def _add(self, things: Phrase, verb: Token | None, said: Phrase | None) -> Move:
        source, last = self._source, self._moves[-1] if self._moves else None
        earlier, anchor = (last.things[-1].query, last.seen_anchor) if last else (None, None)
        move = Move(things, read_list(source, things, earlier), verb, said=said)
        if earlier and anchor and has_adjective(anchor) and not has_adjective(earlier):
            ambiguity.refuse_two_kinds(source, phrases_in(things, "thing")[0], earlier, anchor)
        for thing, (query, _) in zip(phrases_in(things, "thing"), move.things, strict=True):
            ambiguity.refuse_unclear_other(source, thing, query, self._moves, earlier)
            earlier = query
        if said:
            if anchor and (thing_said := phrase_in(said, "thing")):
                ambiguity.refuse_two_kinds(source, thing_said, anchor, move.things[-1].query)
            move.destination = read_destination(source, said, move.things[-1].query)
        self._moves.append(move)
        return move

    def _refuse_preamble(self, link: Token) -> None:
        """Refuse "listen, put ...", whose first words would pass for an object."""
        last = self._moves[-1]
        thing = phrase_in(last.phrase, "thing")
        if thing and is_bare(thing) and not (last.verb or last.said or "then" in link.split()):
            source, rest = self._source, self._source.text[span_of(link)[1] :]
            cause = f"{source.words(thing)!r} is not understood. An object needs 'the', 'a' or a count here"
            raise Refusal(cause, source.text[: span_of(thing)[0]] + rest, source.reworded((thing, "the {}")))

    def _refuse_loose_name(self, link: Token | None, things: Phrase, has_destination: bool) -> None:
        """Refuse words after a link that could continue the last destination, or that may be no object at all."""
        if link is None or "then" in link.split():
            return
        source, last, thing = self._source, self._moves[-1], phrases_in(things, "thing")[0]
        is_open = link.type == "AND" and last.destination and (last.seen_anchor or last.destination.relation != "in")
        if is_bare(thing) and is_open:
            raise one_name_or_two(source, link, thing)
        if is_bare(thing) and not has_destination:  # "..., cheers" and ". Be careful"
            start, end = span_of(link)[0], span_of(thing)[1]
            cause = f"{source.words(thing)!r} is not understood. A further object needs 'the', 'a' or a count"
            raise Refusal(cause, source.text[:start] + source.text[end:], source.reworded((thing, "the {}")))
        if not has_destination:
            refuse_apposition(source, link, thing)
        if is_open and not has_destination:
            cause = f"{source.words(things)!r} could be part of the destination, or another object to move"
            without = source.text[: span_of(link)[0]] + source.text[span_of(things)[1] :]
            raise Refusal(cause, without, source.reworded((link, ", then")))


def _steps(source: Source, move: Move, moves: list[Move]) -> list[Step]:
    ambiguity.refuse_selector_as_destination(source, move, moves)
    relation, anchor = destination = destination_of(source, move, moves)
    if move.verb == "stack" and relation != "on":
        raise Refusal("'stack' puts one object on another", source.reworded((move.verb, "put")))
    listed = phrases_in(move.phrase, "thing") or [move.phrase]
    stacks = any(other.verb == "stack" for other in moves if other.destination == destination)
    if stacks and (len(listed) > 1 or move.destination is None):
        said = next(other.said for other in moves if other.destination == destination and other.said)
        apart = source.reworded(
            *((thing, f"{{}} {source.words(said)}") for thing in listed[: -1 if move.said else None])
        )
        raise Refusal(f"{ONE_ON_TOP}. Give each its own destination", apart)
    for thing, (query, count) in zip(listed, move.things, strict=True):
        if stacks and count != 1:
            raise Refusal(ONE_ON_TOP, source.reworded((thing, subject(query))))
        if query == anchor and not query.any:
            cause = f"the {query} cannot be put {relation} itself. Say what tells the two apart"
            raise Refusal(cause, source.reworded((thing, f"a {query}")))
        if relation == "in" and query.selector == Selector("in", anchor):
            raise Refusal(
                f"what is in the {anchor} is there already", source.reworded((move.said or thing, "into the bin"))
            )
        if quantity_in(thing, "EACH") and isinstance(anchor, Query) and anchor.any:
            cause = f"the objects could share one {anchor}, or have one each"
            raise Refusal(cause, source.reworded((thing, subject(query, None))))
    return [Step(query, relation, anchor, count) for query, count in move.things]
