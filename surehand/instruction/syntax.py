"""Loads the grammar into Lark on first use, and parses tokens with it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lexer import Lexer

from surehand.instruction.refusal import Refusal

GRAMMAR_FILE = Path(__file__).with_name("grammar.lark")
_MISPLACED = {
    "PRONOUN": "does not say which object. Name it",
    "EXCEPT": "is a negation that cannot stand here. It follows 'everything' or 'all the ...'",
    "PLACE": "is not understood here. A place is a destination, or follows 'from'",
    "TABLE": "is not a destination. Name a place, or an object to put it in, on or next to",
    "NEAREST": "orders or compares objects. Say once what the object is nearest to",
    "FARTHEST": "orders or compares objects. Say once what the object is farthest from",
}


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


def tree_of(tokens: Sequence[Token], text: str) -> Tree[Token]:
    """Parse the tokens of `text`, or raise a `Refusal` that names the first word that does not fit."""
    try:
        return parser().parse(tokens)  # type: ignore[arg-type]
    except UnexpectedInput as error:
        if not isinstance(error, UnexpectedToken):
            cause = f"something is missing after {tokens[-1].value!r}" if tokens else "it names no object"
            raise Refusal(cause, span=(len(text), len(text))) from None
        start, end = span_of(error.token)
        before = " ".join(text[:start].split()[-3:])
        cause = _MISPLACED.get(
            error.token.type, f"is not understood after {before!r}" if before else "cannot come first"
        )
        raise Refusal(f"{text[start:end]!r} {cause}", span=(start, end)) from None


def span_of(node: Token | Tree[Token]) -> tuple[int, int]:
    """Return where a token or a phrase starts and ends in the text."""
    where: Any = node if isinstance(node, Token) else node.meta
    return where.start_pos, where.end_pos


def tokens_in(tree: Tree[Token], *types: str) -> list[Token]:
    """Return the tree's own tokens of these types."""
    return [child for child in tree.children if isinstance(child, Token) and child.type in types]


def token_in(tree: Tree[Token], *types: str) -> Token | None:
    return next(iter(tokens_in(tree, *types)), None)


def phrases_in(tree: Tree[Token], *rules: str) -> list[Tree[Token]]:
    """Return the tree's own subtrees of these rules."""
    return [child for child in tree.children if isinstance(child, Tree) and child.data in rules]


def phrase_in(tree: Tree[Token], *rules: str) -> Tree[Token] | None:
    return next(iter(phrases_in(tree, *rules)), None)
