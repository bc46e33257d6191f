"""Loads the grammar into Lark on first use, and parses tokens with it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lexer import Lexer

from surehand.instruction.refusal import Refusal

Phrase = Tree[Token]
Node = Phrase | Token
GRAMMAR_FILE = Path(__file__).with_name("grammar.lark")
_MISPLACED = {
    "PRONOUN": "does not say which object. Name it",
    "EXCEPT": "is a negation that cannot stand here. It follows 'everything' or 'all the ...'",
    "PLACE": "is not understood here. A place is a destination, or follows 'from'",
    "TABLE": "is not a destination. Name a place, or an object to put it in, on or next to",
} | dict.fromkeys(
    ("NEAREST", "FARTHEST", "LEFT", "RIGHT", "SUPERLATIVE"),
    "is a relation or a size that cannot stand here. An object takes one, and what it refers to takes none",
)


class _Tokenized(Lexer):
    """Hands Lark the tokens that `tokens.tokenize` has made."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: Any) -> Iterator[Token]:  # type: ignore[override]
        return iter(tokens)


@cache
def parser(ambiguity: str = "resolve") -> Lark:
    """Return the parser. The grammar gives no sentence two trees, which a test checks with `ambiguity="explicit"`."""
    grammar = GRAMMAR_FILE.read_text(encoding="utf-8")
    return Lark(grammar, start="order", lexer=_Tokenized, ambiguity=ambiguity, propagate_positions=True)


@cache
def keywords() -> dict[str, re.Pattern[str]]:
    """Return the pattern of each set of words in the grammar, by its name."""
    return {words.name: re.compile(rf"(?:{words.pattern.to_regexp()})(?= |$)") for words in parser().terminals}


def tree_of(tokens: Sequence[Token], text: str) -> Phrase:
    """Parse the tokens of `text`, or raise a `Refusal` that names the first word that does not fit."""
    try:
        return _filled(_outline(tuple(token.type for token in tokens)), tokens)
    except UnexpectedToken as error:
        at = span_of(error.token)[0]
    except UnexpectedInput:
        at = len(tokens)
    raise _refusal_at(at, tokens, text)


@lru_cache(maxsize=256)
def _outline(types: tuple[str, ...]) -> Phrase:
    """Parse tokens of these types, whose positions count tokens. Parsing is slow, and most orders share a few forms."""
    return parser().parse([Token(kind, "", at, 1, at, 1, at + 1, at + 1) for at, kind in enumerate(types)])


def _filled(outline: Phrase, tokens: Sequence[Token]) -> Phrase:
    """Return a copy of an outline with the real tokens, and with their positions in the text."""
    children = [
        tokens[span_of(each)[0]] if isinstance(each, Token) else _filled(each, tokens) for each in outline.children
    ]
    tree, (first, end) = Tree(outline.data, children), span_of(outline)
    tree.meta.start_pos, tree.meta.end_pos = span_of(tokens[first])[0], span_of(tokens[end - 1])[1]
    return tree


def _refusal_at(at: int, tokens: Sequence[Token], text: str) -> Refusal:
    if not tokens:
        return Refusal("it names no object")
    token, before = tokens[min(at, len(tokens) - 1)], tokens[at - 1] if at else None
    ranking = [
        one for first, one in pairwise(tokens[:at]) if first.type == "THE" and one.type in ("NEAREST", "FARTHEST")
    ]
    if ranking and not any(one.type in ("TO", "FROM") for one in tokens[:at]):
        token, cause = ranking[-1], "orders or compares objects, but does not say from what"
    elif at == len(tokens):
        cause = _MISPLACED["TABLE"] if token.type == "TABLE" else "is not a whole order: something must follow it"
    elif before and before.type in ("WORD", "WEIGHT") and token.type in ("THE", "A", "PRONOUN"):
        token, cause = before, f"is not understood as a verb or a relation before {token.value!r}"
    else:
        words = " ".join(text[: span_of(token)[0]].split()[-3:])
        cause = _MISPLACED.get(token.type, f"is not understood after {words!r}" if before else "cannot come first")
    start, end = span_of(token)
    return Refusal(f"{text[start:end]!r} {cause}", span=(start, end))


def span_of(node: Node) -> tuple[int, int]:
    """Return where a token or a phrase starts and ends in the text."""
    where: Any = node if isinstance(node, Token) else node.meta
    return where.start_pos, where.end_pos


def tokens_in(tree: Phrase, *types: str) -> list[Token]:
    """Return the tree's own tokens of these types."""
    return [child for child in tree.children if isinstance(child, Token) and child.type in types]


def token_in(tree: Phrase, *types: str) -> Token | None:
    return next(iter(tokens_in(tree, *types)), None)


def phrases_in(tree: Phrase, *rules: str) -> list[Phrase]:
    """Return the tree's own subtrees of these rules."""
    return [child for child in tree.children if isinstance(child, Tree) and child.data in rules]


def phrase_in(tree: Phrase, *rules: str) -> Phrase | None:
    return next(iter(phrases_in(tree, *rules)), None)
