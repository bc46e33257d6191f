"""Splits tidied text into the grammar's tokens.

Objects may have any name, so a word is a keyword only where it can be one: "drop" in "drop the can", but not in "the
cough drop".
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile

from lark import Token

from surehand.instruction import reserved
from surehand.instruction.refusal import Refusal
from surehand.instruction.spelling import literal, tidy
from surehand.instruction.syntax import keywords, span_of
from surehand.instruction.vocabulary import ADJECTIVES, JOINING_WORDS, NUMBER_WORDS, VERBS_THAT_START_NAMES, WEIGHTS

NAME_PARTS = ("WORD", "QUOTED", "LABEL", "WEIGHT")
_LINKS = ("AND", "THEN")
_VERBS = ("PUT", "FETCH", "CLEAR")
_RELATIONS = ("IN", "INTO", "ON", "ONTO", "TO", "NEXT_TO", "FROM", "NEAREST", "FARTHEST", "LEFT", "RIGHT")
_QUANTITIES = ("THE", "A", "ANY", "ANOTHER", "BOTH", "ALL", "EACH", "OTHER", "NUMBER", "EVERYTHING", "EVERYTHING_ELSE")
_SKIPPED = ("OPENING", "CLOSING", "COURTESY")
_AFTER_NAME = (*_LINKS, *_RELATIONS, "EXCEPT", "THAT_IS", "CLOSING", "COURTESY")
_ENDS_PHRASE = (
    *NAME_PARTS,
    "PLACE",
    "TABLE",
    "UP",
    "EVERYTHING",
    "EVERYTHING_ELSE",
    "NUMBER",
    "ANOTHER",
    "SUPERLATIVE",
)
_BEFORE_LETTER_A = ("vitamin", "type", "size", "grade", "class", "model", "part", "series", "usb", "letter")
_NUMBER = re.compile(
    rf"(?:exactly )?({'|'.join(sorted(NUMBER_WORDS, key=len, reverse=True))}|0|[1-9]\d?)( ?x| more)?(?= |$)"
)
_WORD = re.compile(r'"[^"]*"|\S+')


def tokenize(text: str, places: Sequence[str]) -> list[Token]:
    """Return the tokens of tidied text, or raise a `Refusal` for a word that no name may hold."""
    tokens = _with_single_links(_Scanner(text, places).scan())
    _refuse_reserved_words(tokens)
    _refuse_distances(tokens)
    _end_late_exceptions(tokens)
    return tokens


def number_of(token: Token) -> int:
    words = re.sub(r"^exactly |(?: x|(?<=\d)x| more)$", "", token)
    return NUMBER_WORDS[words] if words in NUMBER_WORDS else int(words)


class _Scanner:
    """Takes, at each position, the longest match that can stand there."""

    def __init__(self, text: str, places: Sequence[str]) -> None:
        self._text, self._tokens = text, list[Token]()
        self._places = [
            (name, re.compile(rf'(?:the )?(?:{re.escape(tidy(name))}|"{re.escape(literal(name))}")(?= |$)'))
            for name in places
        ]

    def scan(self) -> list[Token]:
        at = 0
        while at < len(self._text):
            kind, value, end = max(self._candidates(at), key=lambda candidate: candidate[2])
            if kind == "OPENING" and value == "first" and any(token.type in NAME_PARTS for token in self._tokens):
                raise Refusal("'first' orders the steps, which run as they are written", span=(at, end))
            if kind not in _SKIPPED:
                self._tokens.append(Token(kind, value, start_pos=at, end_pos=end))
            at = end + 1
        return self._tokens

    def _candidates(self, at: int) -> Iterator[tuple[str, str, int]]:
        """Yield each possible token's type, value and end. Of two with one length, the earlier wins."""
        text, previous = self._text, self._tokens[-1].type if self._tokens else "THEN"
        if previous in (*_RELATIONS, "CLEAR"):
            for name, pattern in self._places:
                if (found := pattern.match(text, at)) and self._name_ends(found.end()):
                    yield "PLACE", name, found.end()
        if found := reserved.GRAMMAR_LIKE_NAME.match(text, at) or reserved.SIZE.match(text, at):
            yield "WORD", found[0], found.end()
        for kind, pattern in keywords().items():
            if (found := pattern.match(text, at)) and self._can_stand(kind, found, previous):
                yield kind, found[0], found.end()
        if (found := _NUMBER.match(text, at)) and self._is_count(found, previous):
            yield "NUMBER", found[0], found.end()
        word = _WORD.match(text, at)
        assert word, "Tidied text has one space between its words."
        yield "QUOTED" if word[0].startswith('"') else "WORD", word[0].strip('"'), word.end()

    def _can_stand(self, kind: str, found: re.Match[str], previous: str) -> bool:
        words, end, starts_clause = found[0], found.end(), previous in _LINKS
        if kind == "CLEAR":
            patterns = [keywords()["TABLE"], *(pattern for _, pattern in self._places)]
            emptied = filter(None, (pattern.match(self._text, end + 1) for pattern in patterns))
            return starts_clause and any(self._name_ends(place.end()) for place in emptied)
        if kind in _VERBS:
            could_start_name = words in VERBS_THAT_START_NAMES or words.endswith("ing")  # "moving box"
            return starts_clause and (not could_start_name or self._follows(end, *_QUANTITIES, "PRONOUN"))
        if kind == "OPENING":
            if words in ("just", "only") and previous in _VERBS:
                return self._follows(end, *_QUANTITIES)
            leads_on = self._follows(end, *_VERBS, *_QUANTITIES, *_SKIPPED, "AND") and not self._follows_word(
                end, "and"
            )
            return starts_clause and (leads_on or words == "first")
        if kind == "CLOSING":
            return previous not in (*_QUANTITIES[:2], *_VERBS) and self._ends_or(end, *_LINKS, *_SKIPPED)
        if kind == "TABLE":
            return previous in ("CLEAR", "FROM", "IN", "ON", "ONTO") and self._name_ends(end)
        if kind == "UP":
            return previous in _ENDS_PHRASE and self._ends_or(end, *_LINKS, *_SKIPPED)
        if kind == "OF_THE":
            return previous in ("NUMBER", "ANY", "SUPERLATIVE")
        if kind == "BOTH" and reserved.GRAMMAR_LIKE_NAME.match(self._text, found.start() + len("a ")):
            return False  # a pair of scissors is one object
        if words in ("the", "a", "an") and previous == "WORD":  # "mug with a handle", "vitamin a bottle"
            is_letter = words == "a" and (self._tokens[-1] in _BEFORE_LETTER_A or self._name_ends(end))
            return not (is_letter or self._tokens[-1] in JOINING_WORDS)
        if kind in (*_QUANTITIES[2:], "SUPERLATIVE"):
            return previous not in NAME_PARTS
        return True

    def _is_count(self, found: re.Match[str], previous: str) -> bool:
        if found[1] == "one":  # in "the one" and "another one" it stands for a kind
            return previous in (*_LINKS, *_VERBS, *_RELATIONS, "ANY", "EXCEPT")
        return previous not in NAME_PARTS

    def _follows(self, end: int, *kinds: str) -> bool:
        return any((_NUMBER if kind == "NUMBER" else keywords()[kind]).match(self._text, end + 1) for kind in kinds)

    def _follows_word(self, end: int, word: str) -> bool:
        return self._text.startswith(f" {word} ", end)

    def _ends_or(self, end: int, *kinds: str) -> bool:
        return end == len(self._text) or self._follows(end, *kinds)

    def _name_ends(self, end: int) -> bool:
        return self._ends_or(end, *_AFTER_NAME, "UP")


def _with_single_links(tokens: list[Token]) -> list[Token]:
    """Make one token of a run such as ", and then", and drop punctuation that separates nothing."""
    runs = [list(run) for _, run in groupby(tokens, lambda token: token.type in _LINKS)]
    kept: list[Token] = []
    for run, following in zip(runs, [*runs[1:], []], strict=False):
        if run[0].type not in _LINKS:
            kept += run
        elif kept and (set(run) - {",", "."} or (following and _separates(kept[-1], following, "." in run))):
            kind = "THEN" if any(token.type == "THEN" for token in run) else "AND"
            kept.append(Token(kind, " ".join(run), start_pos=run[0].start_pos, end_pos=run[-1].end_pos))
    return kept


def _separates(before: Token, following: list[Token], full_stop: bool) -> bool:
    after, name = following[0], list(takewhile(lambda token: token.type in NAME_PARTS, following))
    if after.type in ("LEFT", "RIGHT", "NEAREST", "FARTHEST"):  # "on the plate, left of the can" is not which plate
        return True
    if after.type in (*_RELATIONS, "EXCEPT", "THAT_IS") or after.split()[0] in JOINING_WORDS:
        return False
    is_adjective = before in ADJECTIVES or before in WEIGHTS or before.endswith("ed")
    is_detail = before.type in NAME_PARTS and all(token.type in ("WEIGHT", "LABEL") for token in name)
    describes = bool(name) and (is_adjective or is_detail)  # "the big, red can", "the can, full"
    return full_stop or (before.type in _ENDS_PHRASE and not describes)


def _refuse_distances(tokens: list[Token]) -> None:
    """Refuse "the can 5 cm left of the box", whose distance would otherwise pass for part of the name."""
    for token, following in pairwise(tokens):
        if following.type in ("NEXT_TO", "LEFT", "RIGHT", "FROM") and reserved.DISTANCE.fullmatch(token):
            raise Refusal(f"{token.value!r} is a distance, which an order cannot choose", span=span_of(token))


def _end_late_exceptions(tokens: list[Token]) -> None:
    """Read ", and" as "then" in "put everything in the bin except the ball, and the ball in the tray"."""
    types = " ".join(token.type for token in tokens)
    for found in re.finditer(
        r"(?:IN|INTO) PLACE EXCEPT (?:THE )?(?:WORD )+(?=AND (?:(?:THE|WORD) )+(?:IN|ON|NEXT))", types
    ):
        link = tokens[types.count(" ", 0, found.end())]
        link.type = "THEN" if link == ", and" else link.type


def _refuse_reserved_words(tokens: list[Token]) -> None:
    starts_clause = True
    for is_name, group in groupby(tokens, lambda token: token.type in NAME_PARTS):
        run = list(group)
        if is_name:
            start = span_of(run[0])[0]
            name = list(" " * (span_of(run[-1])[1] - start))
            for token in run:  # what is already understood is masked, at its own length
                low, high = span_of(token)
                is_free = token.type == "WORD" and " " not in token and not reserved.GRAMMAR_LIKE_NAME.match(token)
                name[low - start : high - start] = token if is_free else "_" * (high - low)
            _refuse_name("".join(name), start, starts_clause)
        starts_clause = run[-1].type in _LINKS


def _refuse_name(name: str, start: int, starts_clause: bool) -> None:
    found, cause = reserved.first_reserved(name) or (None, "")
    if not found and starts_clause:
        found, cause = reserved.OTHER_VERB.match(name), "is not understood. The robot only picks objects and puts them"
    if found:
        span, whole = (start + found.start(), start + found.end()), (start, start + len(name))
        could_be_name = not (starts_clause or "_" in name or name == found[0])
        raise Refusal(f"{found[0]!r} {cause}", span=span, name=whole if could_be_name else None)
