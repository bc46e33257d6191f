"""`absent`: in half of the scenes nothing fits the words, and they otherwise look like the rest."""

import numpy as np

from surehand.sim_envs.scene import Scene
from surehand.sim_envs.tasks import clear, occluded

HIDDEN = 0.7  # share of scenes in which the target's place is out of the home view


def absent(rng: np.random.Generator) -> Scene:
    missing = rng.random() < 0.5
    layout = occluded.lay(rng) if rng.random() < HIDDEN else clear.lay(rng)
    if missing:
        layout.swap_target()
    return layout.scene()
