"""`mixed`: two difficulties in one scene. No model is trained on this task."""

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

MAX_LAYOUTS = 100  # tried for one pair of difficulties, before another pair is drawn
Draw = Callable[[np.random.Generator], Difficulty]
PLACEMENTS: dict[str, Draw] = {
    "occluded": occluded.draw,
    "cramped": partial(cramped.draw, wedges=False),
    "covered": covered.draw,
    "glass": glass.draw,
}
MODIFIERS: dict[str, Draw] = {
    "absent": absent.draw,
    "lookalike": lookalike.draw,
    "weigh": weigh.draw,
    "ambiguous": ambiguous.draw,
    "slippery": slippery.draw,
    "moved": moved.draw,
}
# The pairs that can be solved. For example, if a twin were in view and the target wholly hidden, nothing would prompt
# the robot to ask. An object that is moved must also stand free.
PAIRS = (
    *((place, twist) for place in PLACEMENTS for twist in ("absent", "lookalike", "weigh", "slippery")),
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
        draws = [(PLACEMENTS | MODIFIERS)[name] for name in pair]
        difficulties = [draw(rng) for draw in (draws if pair[0] in PLACEMENTS else [clear.draw, *draws])]
        with suppress(NoTable):  # two hard draws may be incompatible, so draw again
            return compose(rng, *difficulties, tables=MAX_LAYOUTS).scene()
