"""`lookalike`: twins differ by a coloured label that may face away. Unseen is not unlabelled."""

import numpy as np

from surehand.sim_envs.scenes.scene import Scene, color_name
from surehand.sim_envs.tasks import clear, oracle
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import LABELLED, Layout

BARE_TWIN, TRIPLETS = 0.3, 0.2


def draw(rng: np.random.Generator) -> Difficulty:
    bare, twins = rng.random() < BARE_TWIN, 1 + (rng.random() < TRIPLETS)

    def apply(layout: Layout) -> bool:
        body = layout.the_target.item.plain_color
        label = layout.label(body)
        layout.change_target(label=label)
        layout.words += f" with the {color_name(label.color)} label"
        layout.checks.append(lambda: oracle.label_shows(layout.the_target, layout.others))
        return all(
            layout.add_twin(label=None if bare else layout.label(body, color_name(label.color))) for _ in range(twins)
        )

    return Difficulty(apply, LABELLED)


def lookalike(rng: np.random.Generator) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng)).scene()
