"""Scene generators that are more varied than the tasks, so that the fitted models do not learn the tasks' habits."""

import numpy as np

from surehand.instruction import parse
from surehand.sim_envs.scenes.scene import Scene, color_name
from surehand.sim_envs.tasks.layout import LABELLED_KINDS, Layout, Sizes
from surehand.sim_envs.tasks.wild import wild

# These size ranges are wider than any task's, so that the models have met objects like those in users' scenes.
SIZES: Sizes = {
    "box": ((0.025, 0.08), (0.02, 0.12)),
    "can": ((0.03, 0.075), (0.035, 0.14)),
    "ball": ((0.03, 0.075), (0.0, 0.0)),
    "bottle": ((0.035, 0.07), (0.08, 0.19)),
    "mug": ((0.045, 0.08), (0.045, 0.10)),
}


def varied(rng: np.random.Generator) -> Scene:
    """Return a scene between empty and crowded, with the target anywhere or absent."""
    layout = Layout(rng, SIZES)
    layout.count = int(rng.choice([0, 1, 1, 2, 2, 3, 5, 8, 11]))
    if layout.count:
        layout.add_props(wall=0.5, shelf=0.15, others=0.25)
    if layout.count and rng.random() < 0.45:
        layout.add_target(layout.anywhere, (0.0, 1.0))
    layout.fill()
    return layout.scene()


def heaped(rng: np.random.Generator) -> Scene:
    """Return a `wild` scene in which at most one object fits the words, so that the scene has a single answer."""
    while True:
        scene = wild(rng)
        if len(answers := scene.answers(parse(scene.instruction)[0])) <= 1:
            return scene.model_copy(update={"answer": min(answers, default=None)})


def particular(rng: np.random.Generator) -> Scene:
    """Return a scene whose instruction names a label or a weight, which the only candidate has half of the time."""
    layout = Layout(rng, kinds=LABELLED_KINDS)
    layout.count = int(rng.integers(1, 6))
    layout.add_props(wall=0.4, shelf=0.1)
    if not layout.add_target(layout.anywhere, (0.0, 1.0)):
        return particular(rng)
    target, fits = layout.the_target.item, rng.random() < 0.5
    if rng.random() < 0.6:
        label = layout.label(target.plain_color)
        layout.words += f" with the {color_name(label.color)} label"
        other = layout.label(target.plain_color, color_name(label.color)) if rng.random() < 0.6 else None
        layout.change_target(label=label if fits else other)
    else:
        layout.words = f"full {layout.words}"
        density = rng.uniform(550, 1200) if fits else rng.uniform(60, 280)
        layout.change_target(mass=float(np.prod(target.extents)) * density)
    layout.fill()
    scene = layout.scene()
    return scene if fits else scene.model_copy(update={"answer": None})
