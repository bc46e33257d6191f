"""`slippery`: whether the target slips depends on the grip. Nothing about it shows."""

import numpy as np

from surehand.robot.poses import GRAVITY
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.tasks import clear
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import Layout

FRICTION = (0.07, 0.12)
NEEDED = (0.2, 0.7)  # the grip that just holds it, as shares of the gripper's most; the oracle is that this is below 1
COMPACT = 0.12  # metres; a longer scan would turn in any grip that is a little off its centre


def draw(rng: np.random.Generator) -> Difficulty:
    friction, needed = rng.uniform(*FRICTION), rng.uniform(*NEEDED)

    def apply(layout: Layout) -> bool:
        holds = 2 * friction * needed * layout.profile.gripper.max_force
        layout.change_target(friction=friction, mass=holds / GRAVITY)
        return True

    return Difficulty(apply, ("box", "can", "bottle", "mug"), suits=lambda item: max(item.extents[:2]) < COMPACT)


def slippery(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, clear.draw(rng), draw(rng), objects=objects).scene()
