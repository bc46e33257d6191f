"""`weigh`: "the full can". Twins differ only in mass."""

import numpy as np

from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

DENSITIES = {"full": (600, 1400), "empty": (60, 230)}  # kg a cubic metre of bounding box
TWINS = (0.15, 0.65, 0.2)  # chances of none, one and two
SMALLEST = 1.5e-4  # cubic metres; in less, full and empty differ by little more than the force sensor's noise


def draw(rng: np.random.Generator) -> Difficulty:
    wanted, other = ("full", "empty") if rng.random() < 0.7 else ("empty", "full")
    twins = rng.choice(len(TWINS), p=TWINS)

    def apply(layout: Layout) -> bool:
        volume = float(np.prod(layout.the_target.item.extents))
        layout.change_target(mass=volume * rng.uniform(*DENSITIES[wanted]))
        layout.words = f"{wanted} {layout.words}"
        return volume > SMALLEST and all(
            layout.add_twin(mass=volume * rng.uniform(*DENSITIES[other])) for _ in range(twins)
        )

    return Difficulty(apply, ("box", "can", "bottle"))


def weigh(rng: np.random.Generator) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng)).scene()
