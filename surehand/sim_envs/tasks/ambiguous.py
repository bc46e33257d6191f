"""`ambiguous`: two or three objects truly fit the words, and only the operator knows which was meant."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose

TWINS = (0.15, 0.7, 0.15)  # chances of none, one and two


def draw(rng: np.random.Generator) -> Difficulty:
    twins = rng.choice(len(TWINS), p=TWINS)
    return Difficulty(lambda layout: all(layout.add_twin() for _ in range(twins)))


def ambiguous(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng), objects=objects).scene()
