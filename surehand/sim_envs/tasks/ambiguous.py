"""`ambiguous`: up to three objects really fit the words, and only the operator knows which was meant."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose

TWIN_COUNT_PROBABILITIES = (0.15, 0.7, 0.15)  # the chances of zero, one and two twins of the target


def draw(rng: np.random.Generator) -> Difficulty:
    twins = rng.choice(len(TWIN_COUNT_PROBABILITIES), p=TWIN_COUNT_PROBABILITIES)
    return Difficulty(lambda layout: all(layout.add_twin() for _ in range(twins)))


def ambiguous(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng), objects=objects).scene()
