"""`moved`: someone changes the scene after the first frame."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Event, Scene, stand
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

# In a swap, another object takes the target's place.
CASE_PROBABILITIES = {"bystander": 0.3, "target": 0.5, "swap": 0.2}
EVENT_TIME_RANGE = (0.3, 1.3)  # seconds; the arm is then moving, but is not yet among the objects
MIN_MOVE_DISTANCE = 0.07  # metres
VISIBLE_AFTER_MOVE = (0.3, 1.0)  # the range of the fraction of the target that the home view shows afterwards


def draw(rng: np.random.Generator) -> Difficulty:
    change, when = (
        rng.choice(list(CASE_PROBABILITIES), p=list(CASE_PROBABILITIES.values())),
        rng.uniform(*EVENT_TIME_RANGE),
    )

    def apply(layout: Layout) -> bool:
        target, loose = layout.the_target, [placed for placed in layout.others if layout.is_loose(placed)]
        if not (loose and layout.is_loose(target)):
            return False
        other = loose[rng.integers(len(loose))]
        for _ in range(12):
            spots = {other if change == "bystander" else target: layout.anywhere()}
            spots |= {other: target.center[:2]} if change == "swap" else {}
            after = {
                placed: stand(placed.item.model_copy(update={"position": tuple(xy)})) for placed, xy in spots.items()
            }
            if any(np.linalg.norm(new.center - old.center) < MIN_MOVE_DISTANCE for old, new in after.items()):
                continue
            world = [after.get(placed, placed) for placed in layout.everything]
            if all(layout.fits(new, [p for p in world if p is not new]) for new in after.values()) and layout.solvable(
                world[-1], world[:-1], VISIBLE_AFTER_MOVE
            ):
                layout.events = [
                    Event(at_seconds=when, object=new.item.name, position=tuple(new.center[:2].tolist()))
                    for new in after.values()
                ]
                return True
        return False

    return Difficulty(apply, after_filling=True)


def moved(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng), objects=objects).scene()
