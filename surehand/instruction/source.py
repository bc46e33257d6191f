"""The text of the order that is being read, with the means to quote and to reword its parts."""

from dataclasses import dataclass

from surehand.instruction.syntax import Node, span_of


@dataclass(frozen=True)
class Source:
    text: str
    """The order as `spelling.tidy` returns it."""
    places: tuple[str, ...]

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
