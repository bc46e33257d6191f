"""`moved`: someone changes the scene after the first frame."""

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Event, Scene, stand
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

CHANGES = {"bystander": 0.3, "target": 0.5, "swap": 0.2}  # in a swap, another object takes the target's place
WHEN = (0.3, 1.3)  # seconds; the arm is on its way, and not yet among the objects
NOTICEABLE = 0.07  # metres
ELSEWHERE = (0.3, 1.0)  # the share of the target that the home view shows afterwards


def draw(rng: np.random.Generator) -> Difficulty:
    change, when = rng.choice(list(CHANGES), p=list(CHANGES.values())), rng.uniform(*WHEN)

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
            if any(np.linalg.norm(new.center - old.center) < NOTICEABLE for old, new in after.items()):
                continue
            world = [after.get(placed, placed) for placed in layout.everything]
            if all(layout.fits(new, [p for p in world if p is not new]) for new in after.values()) and layout.solvable(
                world[-1], world[:-1], ELSEWHERE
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
