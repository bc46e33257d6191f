"""Scenes beyond the tasks' habits, so that the fitted model does not take those habits for laws."""

import numpy as np

from surehand.sim_envs.scene import Scene, color_name
from surehand.sim_envs.tasks.layout import LABELLED, Layout, Sizes

# Wider than any task's, so that users' own scenes are not new to the models.
SIZES: Sizes = {
    "box": ((0.025, 0.08), (0.02, 0.12)),
    "can": ((0.03, 0.075), (0.035, 0.14)),
    "ball": ((0.03, 0.075), (0.0, 0.0)),
    "bottle": ((0.035, 0.07), (0.08, 0.19)),
    "mug": ((0.045, 0.08), (0.045, 0.10)),
}


def varied(rng: np.random.Generator) -> Scene:
    """From an empty table to a crowded one. The target may be anywhere or missing, and the one object that looks
    right may have the wrong label or weight."""
    layout = Layout(rng, SIZES)
    layout.count = int(rng.choice([0, 1, 2, 3, 5, 8, 11]))
    layout.add_props(wall=0.05 * layout.count, shelf=0.02 * layout.count)
    if not (layout.count and rng.random() < 0.7 and layout.add_target(layout.anywhere, (0.0, 1.0))):
        layout.fill()
        return layout.scene()
    target, detail, fits = layout.the_target.item, rng.choice(["", "label", "weight"]), rng.random() < 0.5
    if detail == "label" and layout.kind in LABELLED:
        label = layout.label(target.color)
        layout.words += f" with the {color_name(label.color)} label"
        other = layout.label(target.color, color_name(label.color)) if rng.random() < 0.5 else None
        layout.change_target(label=label if fits else other)
    elif detail == "weight":
        layout.words = f"full {layout.words}"
        layout.change_target(
            mass=float(np.prod(target.extents)) * (rng.uniform(550, 1200) if fits else rng.uniform(60, 280))
        )
    else:
        fits = True
    layout.fill()
    scene = layout.scene()
    return scene if fits else scene.model_copy(update={"answer": None})
