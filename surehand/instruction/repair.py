"""Finds the nearest wording that works, by small edits to the person's own sentence.

A suggestion is only ever shown, never followed, and it is shown only if it parses. No edit drops a negation and keeps
what was negated.
"""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence

from surehand.instruction import reserved
from surehand.instruction.refusal import Refusal, Span
from surehand.instruction.rewordings import PHRASE_END, REWORDINGS
from surehand.instruction.spelling import as_typed, literal
from surehand.instruction.vocabulary import NUMBER_WORDS

MAX_EDITS = 3
MAX_WORDS_TRIED = 800  # the words of all the candidates together, which keeps a refusal to about a second at most
MISSPELT = 0.75  # the least similarity, by difflib's ratio, between a slip and its keyword

_KEYWORDS = (
    "put place move pick fetch take clear empty stack into inside onto next beside from then the and all every except "
    "everything nearest closest farthest left right leftmost rightmost tallest shortest largest smallest table please "
    "two three four five six seven eight nine ten"
)
_FORBIDS = re.compile(rf"(?<!\S)(?:{reserved.NEGATION}|{reserved.KEEPING}|but|other than|apart from)(?!\S)")
_DETERMINER = rf"(?:the|an?|all|any|each|every\w*|both|\d+x?|{'|'.join(NUMBER_WORDS)})(?!\S)"
_COMMAND = rf"(?<!\S)(?:put|place|move|drop|stack|pick up|pick|fetch|get|take|grab|bring|clear|empty) {_DETERMINER}"
_NAMES_OBJECT = re.compile(rf"{_DETERMINER}|.*{_COMMAND}")
_REST_OF_PHRASE = re.compile(rf".*?{PHRASE_END}")
_REST_OF_CLAUSE = re.compile(r".*?(?= then | [,.]|$)")


def advice(text: str, refusal: Refusal, places: Sequence[str], read: Callable[[str], object]) -> str:
    """Return a sentence that offers wordings which `read` accepts. `read` raises `Refusal` for any other."""
    search = _Search(places, read)
    slips = [search.accepted(words) for words in search.respelt(text, refusal.span)] if refusal.rewordings else []
    readings = [*slips, *(search.nearest(words, may_cut=False) for words in refusal.rewordings)]
    if offered := list(dict.fromkeys(filter(None, readings))):
        return f"Say {' or '.join(map(repr, offered))}."
    if found := search.nearest(text, may_cut=False):
        return f"The nearest wording that works is {found!r}."
    if found := search.nearest(text):
        hint = f"The nearest wording that works is {found!r}."
    else:  # the example must not be what the person has just forbidden
        hint = f"Say something like 'put the {'blue box' if 'can' in text else 'red can'} in the bin'."
    if refusal.name:
        start, end = refusal.name
        if quoted := search.accepted(f'{text[:start]}"{text[start:end]}"{text[end:]}'):
            hint += f" If {text[start:end]!r} is one name, put it in double quotes: {quoted!r}."
    return hint


class _Search:
    def __init__(self, places: Sequence[str], read: Callable[[str], object]) -> None:
        self._read, self._words_left = read, MAX_WORDS_TRIED
        self._keywords = [*_KEYWORDS.split(), *(word for name in places for word in literal(name).split())]

    def accepted(self, text: str) -> str | None:
        return as_typed(text) if self._refusal(text) is None else None

    def nearest(self, text: str, may_cut: bool = True) -> str | None:
        """Return the first wording that works, trying fewer edits first. `may_cut` allows words to be left out."""
        level, seen = [text], set()
        for _ in range(MAX_EDITS + 1):
            further: list[str] = []
            for candidate in (" ".join(words.split()) for words in level):
                if candidate and candidate not in seen and self._words_left >= len(candidate.split()):
                    seen.add(candidate)
                    if (refusal := self._refusal(candidate)) is None:
                        if may_cut and not _NAMES_OBJECT.match(candidate):
                            continue  # any leftover words would parse, as the name of an object
                        return self._with_destination(candidate)
                    further += refusal.rewordings
                    further += self._changes(candidate, refusal.span) if refusal.span else ()
                    further += _cuts(candidate, refusal.span) if refusal.span and may_cut else ()
            level = further
        return None

    def respelt(self, text: str, span: Span | None) -> Iterator[str]:
        """Yield the text with a keyword in place of a similar word, at the fault or just before it."""
        words = [word for word in re.finditer(r"[\w']{3,}", text) if span and word.start() < span[1]]
        for word in words[:-4:-1]:
            if word[0] not in self._keywords and not _FORBIDS.search(word[0]):
                swapped = [keyword for keyword in self._keywords if sorted(keyword) == sorted(word[0])]
                for keyword in swapped or difflib.get_close_matches(word[0], self._keywords, n=2, cutoff=MISSPELT):
                    if swapped or (keyword[0] == word[0][0] and abs(len(keyword) - len(word[0])) <= 1):
                        yield text[: word.start()] + keyword + text[word.end() :]

    def _refusal(self, text: str) -> Refusal | None:
        self._words_left -= len(text.split())
        try:
            self._read(as_typed(text))
        except Refusal as refusal:
            return refusal
        return None

    def _with_destination(self, text: str) -> str:
        """Return a wording that works, with the bin spelt out after a "put" that has no destination."""
        is_open = text.startswith("put ") and not re.search(r" (?:in|into|inside|on|onto|to|beside) ", text)
        return (is_open and self.accepted(f"{as_typed(text)} in the bin")) or as_typed(text)

    def _changes(self, text: str, span: Span) -> Iterator[str]:
        """Yield the text with one change each, the changes nearest to the fault first."""
        found = [(match, words) for pattern, words in REWORDINGS for match in pattern.finditer(text)]
        for match, words in sorted(found, key=lambda edit: max(edit[0].start() - span[1], span[0] - edit[0].end(), 0)):
            if text.count('"', 0, match.start()) % 2 == 0:
                yield text[: match.start()] + match.expand(words) + text[match.end() :]
        yield from self.respelt(text, span)


def _cuts(text: str, span: Span) -> Iterator[str]:
    """Yield the text without the fault, or with "put" for a verb that the robot lacks."""
    start, end = span
    if _FORBIDS.search(text):
        return
    if (command := re.search(_COMMAND, text)) and command.start() >= start:
        yield text[command.start() :]
    if re.search(r"(?:^|[,.] |then |and |please |you )$", text[:start]) and re.match(r" (?:the|an?) ", text[end:]):
        yield f"{text[:start]}put{text[end:]}"
    before = re.sub(r"(?<!\S)(?:(?:in|on|into|onto|next to|nearest to|of|the|an?) )*$", "", text[:start])
    is_condition = re.fullmatch(reserved.CONDITION, text[start:end])
    rest = (_REST_OF_CLAUSE if is_condition else _REST_OF_PHRASE).match(text, end)
    if not is_condition:
        yield text[:start] + text[end:]
    yield before + text[rest.end() if rest else end :]
