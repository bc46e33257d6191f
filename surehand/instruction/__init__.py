"""Reads a typed order with the grammar in `grammar.lark`, and refuses wording that it cannot follow.

`spelling` tidies the text, `tokens` splits it, `syntax` parses it, and `meaning` makes steps of the tree.
`repair` finds the nearest wording that works, and `wording` turns steps back into a sentence.
"""

from surehand.instruction.plurals import plural, singular
from surehand.instruction.query import Query, Selector
from surehand.instruction.reading import parse, place_name_problem
from surehand.instruction.vocabulary import ANY_KIND, COLORS, SYNONYMS

__all__ = ["ANY_KIND", "COLORS", "SYNONYMS", "Query", "Selector", "parse", "place_name_problem", "plural", "singular"]
