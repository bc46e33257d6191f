"""`glass`: a hole in the depth image may or may not be a clear pane in the way."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import IN_VIEW, Layout

# A shiny sheet under the target returns no depth either, so no view can show the air above it to be empty.
WAYS = {"sheet": 0.35, "sheet and pane": 0.25, "pane": 0.25, "elsewhere": 0.15}
SHEET = (0.22, 0.32)  # metres a side


def draw(rng: np.random.Generator) -> Difficulty:
    way = str(rng.choice(list(WAYS), p=list(WAYS.values())))

    def apply(layout: Layout) -> bool:
        u = rng.uniform
        sheet = layout.add_sheet(u(*SHEET), u(*SHEET)) if "sheet" in way else None
        if ("sheet" in way and sheet is None) or (
            way == "elsewhere" and layout.add_pane(layout.anywhere(), u(0, np.pi)) is None
        ):
            return False
        spot = layout.anywhere if sheet is None else lambda: sheet.center[:2] + u(-0.035, 0.035, 2)
        if not layout.add_target(spot, IN_VIEW if "pane" not in way else (0.0, 1.0), on=sheet):
            return False
        if "pane" in way:
            angle = u(-np.pi, np.pi)
            beside = layout.the_target.center[:2] + u(0.06, 0.09) * np.array([np.cos(angle), np.sin(angle)])
            return layout.add_pane(beside, angle, on=sheet) is not None
        return True

    return Difficulty(apply)


def glass(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng), objects=objects).scene()
