"""`clear`: the target is in plain view. A good controller picks it up at once."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import IN_VIEW, Layout

STACKED_PROBABILITY = 0.25  # the chance that a box or can target stands on another object


def draw(rng: np.random.Generator, stacks: bool = False) -> Difficulty:
    def apply(layout: Layout) -> bool:
        layout.add_props(wall=0.5, shelf=0.2, others=0.12)  # these do not hide the target
        base = layout.add_ordinary() if stacks and layout.target_stacks and rng.random() < STACKED_PROBABILITY else None
        if base is not None and layout.can_carry(base):
            return layout.add_target(base.center[:2].copy, IN_VIEW, on=base)
        return layout.add_target(layout.anywhere, IN_VIEW)

    return Difficulty(apply)


def clear(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng, stacks=True), objects=objects).scene()
