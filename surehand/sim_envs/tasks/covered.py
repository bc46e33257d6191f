"""`covered`: a lid lies on the target or a cover stands over it, so no other viewpoint helps."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import IN_VIEW, Layout

# In the case "nothing", any covers in the scene are only distractors.
CASE_PROBABILITIES = {"lid": 0.45, "cover": 0.4, "nothing": 0.15}
MAX_COVERED_HEIGHT = 0.075  # metres; the tallest target that goes under a cover


def draw(rng: np.random.Generator) -> Difficulty:
    case = rng.choice(list(CASE_PROBABILITIES), p=list(CASE_PROBABILITIES.values()))

    def apply(layout: Layout) -> bool:
        layout.add_props(wall=0.25, shelf=0.1, others=1.0 if case == "nothing" else 0.3)
        if not layout.add_target(layout.anywhere, IN_VIEW, checked=case == "nothing"):
            return False
        if case == "nothing":
            return True
        target = layout.the_target
        if case == "cover" and target.top > MAX_COVERED_HEIGHT:
            return False
        top = layout.add_cover(over=target) if case == "cover" else layout.add_lid(target)
        if top is None:
            return False

        def solvable() -> bool:
            rest = [placed for placed in layout.others if placed is not top]
            return layout.solvable(target, rest, (0.5, 1.0)) and layout.solvable(top, [*rest, target], (0.6, 1.0))

        layout.checks.append(solvable)
        return True

    if case == "lid":
        return Difficulty(apply, ("box", "can", "mug"), suits=lambda item: oracle.is_flat(item, "top"))
    if case == "cover":
        return Difficulty(apply, ("box", "can", "ball"), suits=lambda item: item.extents[2] <= MAX_COVERED_HEIGHT)
    return Difficulty(apply)


def covered(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng), objects=objects).scene()
