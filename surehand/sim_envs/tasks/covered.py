"""`covered`: something lies on or over the target, so that no view helps."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import IN_VIEW, Layout

WAYS = {"lid": 0.45, "cover": 0.4, "nothing": 0.15}  # with nothing on the target, the lids and covers are props
LOW = 0.075  # metres; the tallest target that goes under a cover


def draw(rng: np.random.Generator) -> Difficulty:
    way = rng.choice(list(WAYS), p=list(WAYS.values()))

    def apply(layout: Layout) -> bool:
        layout.add_props(wall=0.25, shelf=0.1, others=1.0 if way == "nothing" else 0.3)
        if not layout.add_target(layout.anywhere, IN_VIEW, checked=way == "nothing"):
            return False
        if way == "nothing":
            return True
        target = layout.the_target
        if way == "cover" and target.top > LOW:
            return False
        top = layout.add_cover(over=target) if way == "cover" else layout.add_lid(target)
        if top is None:
            return False

        def solvable() -> bool:
            rest = [placed for placed in layout.others if placed is not top]
            return layout.solvable(target, rest, (0.5, 1.0)) and layout.solvable(top, [*rest, target], (0.6, 1.0))

        layout.checks.append(solvable)
        return True

    if way == "lid":
        return Difficulty(apply, ("box", "can", "mug"), suits=lambda item: oracle.is_flat(item, "top"))
    if way == "cover":
        return Difficulty(apply, ("box", "can", "ball"), suits=lambda item: item.extents[2] <= LOW)
    return Difficulty(apply)


def covered(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng), objects=objects).scene()
