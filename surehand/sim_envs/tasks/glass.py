"""`glass`: a hole in the depth image may or may not be a clear pane in the way."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import IN_VIEW, Layout

# A shiny sheet under the target also gives no depth, so no view can show that the space above it is empty.
CASE_PROBABILITIES = {"sheet": 0.35, "sheet and pane": 0.25, "pane": 0.25, "elsewhere": 0.15}
SHEET_SIDE_RANGE = (0.22, 0.32)  # metres


def draw(rng: np.random.Generator) -> Difficulty:
    case = str(rng.choice(list(CASE_PROBABILITIES), p=list(CASE_PROBABILITIES.values())))

    def apply(layout: Layout) -> bool:
        u = rng.uniform
        sheet = layout.add_sheet(u(*SHEET_SIDE_RANGE), u(*SHEET_SIDE_RANGE)) if "sheet" in case else None
        if ("sheet" in case and sheet is None) or (
            case == "elsewhere" and layout.add_pane(layout.anywhere(), u(0, np.pi)) is None
        ):
            return False
        spot = layout.anywhere if sheet is None else lambda: sheet.center[:2] + u(-0.035, 0.035, 2)
        if not layout.add_target(spot, IN_VIEW if "pane" not in case else (0.0, 1.0), on=sheet):
            return False
        if "pane" in case:
            angle = u(-np.pi, np.pi)
            beside = layout.the_target.center[:2] + u(0.06, 0.09) * np.array([np.cos(angle), np.sin(angle)])
            return layout.add_pane(beside, angle, on=sheet) is not None
        return True

    return Difficulty(apply)


def glass(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng), objects=objects).scene()
