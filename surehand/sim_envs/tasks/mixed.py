"""`mixed`: two difficulties in one scene. No weight is fitted on it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import (
    absent,
    ambiguous,
    clear,
    covered,
    cramped,
    glass,
    lookalike,
    moved,
    occluded,
    slippery,
    weigh,
)
from surehand.sim_envs.tasks.compose import Difficulty, NoTable, compose

TABLES = 100
Draw = Callable[[np.random.Generator], Difficulty]
PLACES: dict[str, Draw] = {
    "occluded": occluded.draw,
    "cramped": partial(cramped.draw, wedges=False),
    "covered": covered.draw,
    "glass": glass.draw,
}
TWISTS: dict[str, Draw] = {
    "absent": absent.draw,
    "lookalike": lookalike.draw,
    "weigh": weigh.draw,
    "ambiguous": ambiguous.draw,
    "slippery": slippery.draw,
    "moved": moved.draw,
}
# Pairs that can be solved. With a twin in view and the meant object wholly hidden, for one, nothing would prompt a
# question; and a thing that is moved must stand free.
PAIRS = (
    *((place, twist) for place in PLACES for twist in ("absent", "lookalike", "weigh", "slippery")),
    ("cramped", "ambiguous"),
    ("occluded", "moved"),
    ("cramped", "moved"),
    ("lookalike", "slippery"),
    ("ambiguous", "slippery"),
    ("slippery", "moved"),
    ("weigh", "moved"),
    ("lookalike", "moved"),
)


def mixed(rng: np.random.Generator) -> Scene:
    while True:
        pair = PAIRS[rng.integers(len(PAIRS))]
        draws = [(PLACES | TWISTS)[name] for name in pair]
        difficulties = [draw(rng) for draw in (draws if pair[0] in PLACES else [clear.draw, *draws])]
        with suppress(NoTable):  # the hard ends of two ranges may exclude each other: draw again
            return compose(rng, *difficulties, tables=TABLES).scene()
