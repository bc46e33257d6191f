"""`lookalike`: twins differ only by a coloured label, which may face away from the camera."""

import numpy as np

from surehand.sim_envs.scenes.scene import Scene, color_name
from surehand.sim_envs.tasks import clear, oracle
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import LABELLED_KINDS, Layout

UNLABELLED_TWIN_PROBABILITY = 0.3
SECOND_TWIN_PROBABILITY = 0.2


def draw(rng: np.random.Generator) -> Difficulty:
    bare, twins = rng.random() < UNLABELLED_TWIN_PROBABILITY, 1 + (rng.random() < SECOND_TWIN_PROBABILITY)

    def apply(layout: Layout) -> bool:
        body = layout.the_target.item.plain_color
        label = layout.label(body)
        layout.change_target(label=label)
        layout.words += f" with the {color_name(label.color)} label"
        layout.checks.append(lambda: oracle.label_shows(layout.the_target, layout.others))
        return all(
            layout.add_twin(label=None if bare else layout.label(body, color_name(label.color))) for _ in range(twins)
        )

    return Difficulty(apply, LABELLED_KINDS)


def lookalike(rng: np.random.Generator) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng)).scene()
