"""Finds the nearest wording that works, by small edits to the person's own sentence.

A suggestion is only ever shown, never followed, and it is shown only if it parses. No edit drops a negation and keeps
what was negated.
"""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence

from surehand.instruction import reserved
from surehand.instruction.refusal import Refusal
from surehand.instruction.spelling import as_typed, literal, tidy

MAX_EDITS = 3
MAX_WORDS_TRIED = 1500  # the words of all the candidates together, which keeps a refusal well under a second
MISSPELT = 0.75  # the least similarity, by difflib's ratio, between a slip and its keyword

_VERB = r"(?:put|place|move|drop|pick up|pick|fetch|get|take|grab|bring|touch)"
_START = r"(?:^|(?<=then )|(?<=[,.] )|(?<=and )|(?<=please )|(?<=you ))"
_END = r"(?= (?:in|into|on|onto|to|next|beside|then|and|[,.])(?= |$)|$)"
_NAME = rf"(?:(?!(?:the|a|an|in|into|on|to|then|and|{_VERB}) )[\w']+ )*?[\w']+"
_NOT = r"(?:do not|don'?t|never)"
_EDITS = tuple(
    (re.compile(rf"(?<!\S)(?:{pattern})(?!\S)"), replacement)
    for pattern, replacement in (
        # Negations keep their sense: what was not to be moved becomes an exception, or leaves the order.
        (rf"^(?:please )?(?:{_NOT} {_VERB}|not) (?:the |an? |any )?({_NAME}){_END}", r"put everything except the \1"),
        (rf"(?:[,.] )?(?:but |and |then )?(?:{_NOT} {_VERB}|leave|keep) [^,.]*?(?= then| [,.]|$)", ""),
        (rf"(?<!^)(?:, )?(?:but not|and not|not|instead of|rather than) the {_NAME}(?: ,)?{_END}", ""),
        (r"anything", "everything"),
        (r"all (but|except)", r"everything \1"),
        (r"besides|save|minus|without(?= the )|aside from|bar", "except"),
        (rf"(?:the|an?) ({_NAME}) (?:that|which) (?:is not|isn'?t) (\w+)", r"a \1 except the \2 one"),
        (rf"({_NAME}) (?:that|which) (?:are not|aren'?t) (\w+)", r"\1 except the \2 ones"),
        (rf"(?:the|an?) non (\w+) ({_NAME}){_END}", r"a \2 except the \1 one"),
        # Other words for what the robot can do.
        (
            rf"{_START}(?:throw|toss|chuck|discard|bin|dump|remove|collect)(?: away| out| up)?(?!.* from the bin)",
            "put",
        ),
        (rf"{_START}(?:carry|shift|deliver|insert|stick|sort|position|store|stow|put down|set down|hand|pass)", "put"),
        (rf"{_START}(?:give|hand|pass) me|{_START}(?:lift(?: up)?|find|i (?:want|need))", "fetch"),
        (r"(?:would|do) you mind (?:putting|placing|moving)", "put"),
        (r"(?:clean|tidy)(?: up)?(?= the)", "clear"),
        (r"(?:clean|tidy|clear) up$|clear everything(?: away)?$", "clear the table"),
        (rf"fill (the {_NAME}) with (.+)", r"put \2 in \1"),
        (r"(?<!farthest )(?<!furthest )away(?! from)", "in the bin"),
        (r"a couple(?: of)?", "two"),
        (r"some|several|a few|a lot of|lots of|many", "two"),
        (r"(?:about|around|roughly|approximately|at least|at most|up to) (?=\w)(\w+)", r"\1"),
        (r"the rest|what's left|what is left", "everything else"),
        (rf"(?:the |an? )?({_NAME}) (?:x ?(\d+)|(\d+)x){_END}", r"\2\3x \1"),
        (rf"(?:the |an? )?({_NAME}) twice", r"2x \1"),
        (r"(?:the )?(left|right)(?: hand)?(?= (?!of|hand|side|next|in |on ))", r"the \1most"),
        (rf"the ({_NAME}) (?:on|to|at) the (?:far )?(left|right)(?! of| hand| side)", r"the \2most \1"),
        (r"(left|right)(?: hand)? side of", r"\1 of"),
        (r"(tall|short|larg|bigg|small)er", r"\1est"),
        (r"(?:high|long)e(?:st|r)", "tallest"),
        (r"lowe(?:st|r)", "shortest"),
        (r"(?:near|nearer|closer|close|adjacent)(?: to)?|(?:near)?by|next to|beside|touching", "nearest to"),
        (r"(?:near|close|adjacent)(?: to)?|(?:near)?by|next(?! to)|against", "next to"),
        (r"(?:far|farther|further)(?: away)? from", "farthest from"),
        (r"upon|atop|on top(?= the)", "on"),
        (r"within", "in"),
        (r"(?:left|right|in front) of|behind|between|opposite", "next to"),
        (r"&|\+|plus|as well as|(?:along |together )?with(?= the | an? )", "and"),
        (r"(?:down|back|over|up|right|directly|straight)(?= (?:in|into|inside|on|onto|to|next) )", ""),
        (r"slowly|quickly|sideways|upright|again|first|at once|right now|to me", ""),
        (r"(?:on|onto) the (?:table|floor|ground)$", "in the bin"),
        (r"(?:and|,)(?= (?:the|an?|all|two|\d+) (?:(?!and |, ).)*$)", ", then"),
        (rf"(in|into) ((?:the )?{_NAME}) from (the {_NAME}){_END}", r"from \3 \1 \2"),
        (rf"(?:and )?(?:then|and)(?: {_VERB})?$", ""),
        (rf"(?:and |then )(?:{_VERB} )?(?:it|them)$", ""),
    )
)
_KEYWORDS = (
    "put place move pick fetch take clear empty stack into inside onto next beside from then the and all every except"
    " everything nearest closest farthest left right leftmost rightmost tallest shortest largest smallest table please"
    " two three four five in on to of"
)
_NEVER_DROPPED = re.compile(rf"(?<!\S)(?:{reserved.NEGATION}|{reserved.CONDITION}|but|leave|keep|skip|stop)(?!\S)")


def advice(instruction: str, refusal: Refusal, places: Sequence[str], read: Callable[[str], object]) -> str:
    """Return a sentence that offers wordings which `read` accepts. `read` raises `Refusal` for any other."""
    search = _Search(places, read)
    if readings := [found for text in refusal.rewordings if text and (found := search.nearest(text))]:
        return f"Say {' or '.join(map(repr, dict.fromkeys(readings)))}."
    text = tidy(instruction) if refusal.span else ""
    if text and (found := search.nearest(text)):
        return f"The nearest wording that works is {found!r}."
    example = "blue box" if "red can" in instruction.lower() else "red can"  # not what the person may have forbidden
    quoted = text and refusal.span and search.accepted(_with_quoted_name(text, refusal.span))
    name = f" If that is all one name, put it in double quotes: {quoted!r}." if quoted else ""
    return f"Say something like 'put the {example} in the bin'.{name}"


class _Search:
    def __init__(self, places: Sequence[str], read: Callable[[str], object]) -> None:
        self._places, self._read, self._words_left = places, read, MAX_WORDS_TRIED

    def accepted(self, text: str) -> str | None:
        return as_typed(text) if text and self._refusal(text) is None else None

    def nearest(self, text: str) -> str | None:
        """Return the first wording that works, trying fewer edits first."""
        level, seen = [text], set()
        for _ in range(MAX_EDITS + 1):
            further: list[str] = []
            for candidate in (" ".join(words.split()) for words in level):
                if candidate and candidate not in seen and self._words_left > 0:
                    seen.add(candidate)
                    if (refusal := self._refusal(candidate)) is None:
                        return as_typed(candidate)
                    further += [*refusal.rewordings, *self._edits(candidate, refusal.span)]
            level = further
        return None

    def _refusal(self, text: str) -> Refusal | None:
        self._words_left -= len(text.split())
        try:
            self._read(as_typed(text))
        except Refusal as refusal:
            return refusal
        return None

    def _edits(self, text: str, span: tuple[int, int] | None) -> Iterator[str]:
        """Yield the text with one change each, the changes nearest to the fault first."""
        start, end = span or (len(text), len(text))
        found = [(match, words) for pattern, words in _EDITS for match in pattern.finditer(text)]
        for match, words in sorted(found, key=lambda edit: max(edit[0].start() - end, start - edit[0].end(), 0)):
            if text.count('"', 0, match.start()) % 2 == 0:
                yield text[: match.start()] + match.expand(words) + text[match.end() :]
        if span:
            yield from self._respelt(text, end)

    def _respelt(self, text: str, end: int) -> Iterator[str]:
        """Yield the text with a keyword or a place's name in place of a similar word at or before the fault."""
        known = [*_KEYWORDS.split(), *(word for name in self._places for word in literal(name).split())]
        for word in [word for word in re.finditer(r"[\w']+", text) if word.start() <= end][:-5:-1]:
            if word[0] in known or _NEVER_DROPPED.search(word[0]):
                continue
            swapped = [keyword for keyword in known if sorted(keyword) == sorted(word[0])]
            for keyword in swapped or difflib.get_close_matches(word[0], known, n=2, cutoff=MISSPELT):
                yield text[: word.start()] + keyword + text[word.end() :]


def _with_quoted_name(text: str, span: tuple[int, int]) -> str:
    """Return the text with quotes round the name that holds the fault, or nothing if no article starts such a name."""
    articles = list(re.finditer(r"(?<!\S)(?:the|an?) ", text[: span[0]]))
    end = re.compile(r" (?:in|into) the | then | [,.]|$").search(text, span[1])
    if not articles or not end or '"' in (name := text[articles[-1].end() : end.start()]) or " the " in f" {name} ":
        return ""
    return f'{text[: articles[-1].end()]}"{name}"{text[end.start() :]}'
