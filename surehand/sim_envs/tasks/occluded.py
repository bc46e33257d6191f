"""`occluded`: the target is partly or wholly behind something, or under an overhang."""

from functools import partial

import numpy as np

from surehand.sim_envs.scene import Scene
from surehand.sim_envs.tasks.layout import Layout

WHOLLY, PARTLY = (0.0, 0.0), (0.03, 0.6)  # the share of the target that the home view shows
COVERS = {"wall": 0.55, "shelf": 0.25, "clutter": 0.2}


def lay(rng: np.random.Generator) -> Layout:
    cover = rng.choice(list(COVERS), p=list(COVERS.values()))
    # Ordinary objects are too small to hide one of their own kind entirely.
    shows = WHOLLY if cover != "clutter" and rng.random() < 0.6 else PARTLY
    while True:
        layout = Layout(rng)
        if cover == "wall":
            prop, spot = layout.add_wall(), layout.behind
        elif cover == "shelf":
            prop, spot = layout.add_shelf(), layout.under
        else:
            prop, spot = layout.add_ordinary(), layout.behind
        layout.add_props(wall=0.3, shelf=0.1)
        if prop is not None and layout.add_target(partial(spot, prop), shows):
            layout.fill()
            if len(layout.everything) >= 4 and layout.target_is(shows):
                return layout


def occluded(rng: np.random.Generator) -> Scene:
    return lay(rng).scene()
