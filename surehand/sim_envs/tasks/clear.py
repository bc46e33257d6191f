"""`clear`: the target is in plain view. A good controller commits at once."""

import numpy as np

from surehand.sim_envs.scene import Scene
from surehand.sim_envs.tasks.layout import Layout

IN_VIEW = (0.95, 1.0)
ON_ANOTHER = 0.12  # share of scenes whose target tops a stack


def lay(rng: np.random.Generator) -> Layout:
    while True:
        layout = Layout(rng)
        layout.add_props(wall=0.55, shelf=0.25)  # occluders that hide nothing of note
        base = layout.add_ordinary() if layout.kind in ("box", "can") and rng.random() < ON_ANOTHER / 0.4 else None
        if base is not None and layout.can_carry(base):
            placed = layout.add_target(base.center[:2].copy, IN_VIEW, on=base)
        else:
            placed = layout.add_target(layout.anywhere, IN_VIEW)
        if placed:
            layout.fill()
            if len(layout.everything) >= 4 and layout.target_is(IN_VIEW):
                return layout


def clear(rng: np.random.Generator) -> Scene:
    return lay(rng).scene()
