"""`occluded`: the target is partly or wholly behind something, or under an overhang."""

from collections.abc import Callable
from functools import partial

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Placed, Scene
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

WHOLLY_HIDDEN, PARTLY_HIDDEN = (0.0, 0.0), (0.03, 0.6)  # ranges of the fraction of the target that the home view shows
OCCLUDER_PROBABILITIES = {"wall": 0.55, "shelf": 0.25, "clutter": 0.2}


def draw(rng: np.random.Generator, wholly: float = 0.6) -> Difficulty:
    occluder = rng.choice(list(OCCLUDER_PROBABILITIES), p=list(OCCLUDER_PROBABILITIES.values()))
    # Ordinary objects are too small to hide one of their own kind entirely.
    shows = WHOLLY_HIDDEN if occluder != "clutter" and rng.random() < wholly else PARTLY_HIDDEN

    def apply(layout: Layout) -> bool:
        spot: Callable[[Placed], Array]
        if occluder == "wall":
            prop, spot = layout.add_wall(), layout.behind
        elif occluder == "shelf":
            prop, spot = layout.add_shelf(), layout.under
        else:
            prop, spot = layout.add_ordinary(), layout.behind
        layout.add_props(wall=0.3, shelf=0.1, others=0.08)
        return prop is not None and layout.add_target(partial(spot, prop), shows)

    return Difficulty(apply)


def occluded(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng), objects=objects).scene()
