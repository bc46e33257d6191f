"""`cramped`: the obvious grasps collide. Either a slanted one exists, or none does until the target is pushed."""

from functools import partial

import numpy as np

from surehand.robot.poses import Array, transform
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene, SceneObject
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import Difficulty, compose
from surehand.sim_envs.tasks.layout import IN_VIEW, Layout

CASE_PROBABILITIES = {"slanted": 0.5, "wedged": 0.35, "roomy": 0.15}
PUSH_DISTANCE = 0.1  # metres that a wedged target must be free to slide, in at least one direction
MIN_WEDGED_SIZE = (0.085, 0.025)  # the length and height in metres that a scan needs in order to be wedged


def draw(rng: np.random.Generator, wedges: bool = True) -> Difficulty:
    way = rng.choice(list(CASE_PROBABILITIES), p=list(CASE_PROBABILITIES.values())) if wedges else "slanted"
    if way == "wedged":
        return Difficulty(_wedged, ("box",), suits=_can_be_wedged)
    return Difficulty(partial(_by_a_wall, roomy=way == "roomy"))


def _by_a_wall(layout: Layout, roomy: bool) -> bool:
    wall = layout.add_wall(far=0.65, turn=np.pi / 2, plain=True)
    if wall is None:
        return False
    u = layout.rng.uniform

    def spot() -> Array:
        x, y, _ = wall.item.extents
        across = layout.rng.choice((-1, 1)) * (x / 2 + (u(0.07, 0.1) if roomy else u(0.025, 0.05)))
        return transform(wall.T_base_object, np.array([across, u(-0.3, 0.3) * y, 0]))[:2]

    def blocked_from_above() -> bool:
        return not oracle.can_pick(layout.the_target, layout.others, layout.profile, tilts=np.zeros(1))

    return layout.add_target(spot, (0.8, 1.0)) and blocked_from_above() != roomy


def _can_be_wedged(item: SceneObject) -> bool:
    return item.extents[0] > MIN_WEDGED_SIZE[0] and item.extents[2] > MIN_WEDGED_SIZE[1]


def _wedged(layout: Layout) -> bool:
    """Place a target that the fingers can span only across its width, with a fixed block against each long side."""
    u = layout.rng.uniform
    layout.shape_for_wedging()
    length, width, height = layout.size
    if not layout.add_target(layout.anywhere, IN_VIEW, checked=False):
        return False
    target = layout.the_target
    for side in (-1, 1):
        size = (length - u(0.0, 0.015), u(0.03, 0.04), height - u(0.0, 0.012))
        where = transform(target.T_base_object, np.array([0, side * ((width + size[1]) / 2 + u(0.003, 0.006)), 0]))
        if layout.add_fixed("box", size=size, position=tuple(where[:2]), yaw=target.item.yaw, label=None) is None:
            return False
    layout.checks.append(lambda: not oracle.can_pick(target, layout.others, layout.profile))
    layout.checks.append(lambda: oracle.visible_share(target, layout.others, layout.eye) > 0.3)
    layout.checks.append(
        lambda: any(oracle.can_push(target, layout.others, layout.profile, way * PUSH_DISTANCE) for way in (-1, 1))
    )
    return True


def cramped(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return compose(rng, draw(rng), objects=objects).scene()
