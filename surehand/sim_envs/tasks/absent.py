"""`absent`: in half of the scenes no object fits the words. Those scenes otherwise look like the rest."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import clear, occluded
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

HIDDEN_PROBABILITY = 0.7  # the chance that the target's place is occluded in the home view


def draw(rng: np.random.Generator) -> Difficulty:
    missing = rng.random() < 0.5

    def apply(layout: Layout) -> bool:
        if missing:
            layout.swap_target()
        return True

    return Difficulty(apply, after_filling=True)


def absent(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(
        rng, occluded.draw(rng) if rng.random() < HIDDEN_PROBABILITY else clear.draw(rng), draw(rng), objects=objects
    ).scene()
