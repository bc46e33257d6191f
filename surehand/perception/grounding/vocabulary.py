"""The closed vocabulary of the embedded grounder."""

import itertools
from dataclasses import dataclass

import numpy as np

from surehand.errors import InputError
from surehand.instruction import ANY_KIND, SYNONYMS
from surehand.robot.poses import Array


@dataclass(frozen=True)
class Vocabulary:
    colors: tuple[str, ...]
    kinds: tuple[str, ...]

    @property
    def captions(self) -> list[str]:
        return [f"{color} {kind}" for color, kind in itertools.product(self.colors, self.kinds)]

    @property
    def label_captions(self) -> list[str]:
        return [*(f"{color} label" for color in self.colors), "no label"]

    def fitting(self, words: str) -> tuple[slice, Array]:
        """Return the slice of all captions that a phrase competes in, and a mask of the captions there that fit it.

        A phrase names either an object ("red can", "mug", "blue thing") or a visible label ("blue label", "label").
        """
        said = [SYNONYMS.get(word, word) for word in words.lower().split()]
        about_label = said[-1:] == ["label"]
        said = said[:-1] if about_label else said
        unknown_words = [word for word in said if word not in (*self.colors, *self.kinds, *ANY_KIND)]
        if unknown_words:
            raise InputError(
                f"The grounder does not know {' or '.join(map(repr, unknown_words))}. "
                f"It knows the colours {', '.join(self.colors)}; the kinds {', '.join(self.kinds)}; "
                f"and the words {', '.join([*SYNONYMS, *ANY_KIND, 'label'])}. Use those, or, for any "
                "words, a pretrained model: --grounder pretrained, or Controller(grounder='pretrained')."
            )
        colors, kinds = ({word for word in said if word in known} for known in (self.colors, self.kinds))
        if about_label and len(colors) <= 1 and not kinds:
            return slice(len(self.captions), None), np.array([*(colors <= {name} for name in self.colors), False])
        if about_label or len(colors) > 1 or len(kinds) > 1 or not (colors or kinds):
            raise InputError(f"{words!r} does not name one object. Give a colour, a kind or both, as in 'red can'.")
        return slice(len(self.captions)), np.array(
            [colors | kinds <= set(caption.split()) for caption in self.captions]
        )
