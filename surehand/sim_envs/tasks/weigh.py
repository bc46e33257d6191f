"""`weigh`: the words name a weight, as in "the full can". The target's twins look the same and differ only in mass."""

import numpy as np

from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

DENSITIES = {"full": (600, 1400), "empty": (60, 230)}  # ranges, in kilograms per cubic metre of bounding box
FULL_PROBABILITY = 0.7  # the chance that the words ask for the full object rather than the empty object
TWIN_COUNT_PROBABILITIES = (0.15, 0.65, 0.2)  # the chances of zero, one and two twins
MIN_VOLUME = 1.5e-4  # cubic metres; for a smaller object, full and empty differ by little more than the force noise


def draw(rng: np.random.Generator) -> Difficulty:
    wanted, other = ("full", "empty") if rng.random() < FULL_PROBABILITY else ("empty", "full")
    twins = rng.choice(len(TWIN_COUNT_PROBABILITIES), p=TWIN_COUNT_PROBABILITIES)

    def apply(layout: Layout) -> bool:
        volume = float(np.prod(layout.the_target.item.extents))
        layout.change_target(mass=volume * rng.uniform(*DENSITIES[wanted]))
        layout.words = f"{wanted} {layout.words}"
        return volume > MIN_VOLUME and all(
            layout.add_twin(mass=volume * rng.uniform(*DENSITIES[other])) for _ in range(twins)
        )

    return Difficulty(apply, ("box", "can", "bottle"))


def weigh(rng: np.random.Generator) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng)).scene()
