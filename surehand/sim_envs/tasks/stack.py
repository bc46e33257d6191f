"""`stack`: an object goes on, in or next to another, which the robot must find too and which may be hidden."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surehand.goal import Goal, instruction_of
from surehand.instruction import Query
from surehand.robot.poses import Array, transform
from surehand.sim_envs.scenes.object_set import ObjectSet, Scan
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject, stand
from surehand.sim_envs.scenes.shapes import MUG_WALL
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.stock import Pose, poses_of
from surehand.sim_envs.tasks.supply import Scans, query_for
from surehand.sim_envs.tasks.surface import surface_of
from surehand.sim_envs.tasks.table import ANYHOW, Table, set_out

RELATION_PROBABILITIES = {"on": 0.4, "in": 0.3, "next to": 0.3}
TWO_STEP_PROBABILITY = 0.3
HIDDEN_PROBABILITY = 0.3  # the chance that the home view shows nothing of the first step's anchor
EMPTY_CARTON_PROBABILITY = 0.3  # otherwise, the chance of a carton that hides nothing of use
# Metres, like the lengths below. A hollow between these depths makes a plate, and a deeper one a vessel.
PLATE_DEPTHS = (0.008, 0.03)
MIN_DECK_WIDTH, MAX_DECK_HEIGHT = 0.05, 0.11  # of a top that something is set on
MAX_OVERHANG = 0.02  # by which an object's radius may exceed that of the top that it is set on
FINGER_WIDTH = 0.02  # the room that an open finger needs between an object and a vessel's wall
REACH_BELOW_TOP = 0.035  # how far an object's top may end below a rim: the fingers' free length, and a short drop
START_GAP = 0.13  # an object that must go next to another starts at least this far from it
NEXT_TO_GAPS = (0.025, 0.05)  # the range of gaps at which a free spot is sought
YAWS_TRIED = 4  # for an object on or in its anchor


@dataclass(frozen=True)
class _Anchor:
    query: Query
    item: SceneObject
    takes: Callable[[SceneObject], bool]
    """Whether an object can be set down there and stay."""


def stack(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    def variant() -> Callable[[Table], Scene]:
        steps, chances = 1 + (rng.random() < TWO_STEP_PROBABILITY), list(RELATION_PROBABILITIES.values())
        relations = rng.choice(list(RELATION_PROBABILITIES), steps, p=chances).tolist()
        hidden = rng.random() < HIDDEN_PROBABILITY
        carton = hidden or rng.random() < EMPTY_CARTON_PROBABILITY
        return lambda table: _arrange(table, relations, hidden, carton)

    return set_out(rng, objects, variant)


def _arrange(table: Table, relations: list[str], hidden: bool, with_carton: bool) -> Scene:
    steps: list[tuple[Goal, SceneObject, SceneObject]] = []
    drawn: list[SceneObject] = []
    for relation in relations:
        anchor = _scanned_anchor(table.supply, relation) if isinstance(table.supply, Scans) else _plain(table, relation)
        sort = table.supply.sort(suits=anchor.takes)
        drawn += [sort.draw(), anchor.item]
        table.reserve([sort.query, anchor.query], drawn)
        steps.append((Goal(sort.query, relation, anchor.query), drawn[-2], drawn[-1]))
    carton = table.add_carton() if with_carton else None
    for number, (goal, item, base) in enumerate(steps):
        placed = table.hide(base, carton) if carton and hidden and number == 0 else table.add(base)
        _keep_place(table, item, goal.relation, placed)
        if oracle.rough_gap(table.add(item, picked=True), placed) < START_GAP and goal.relation == "next to":
            raise NoTable
    table.add_bystanders(int(table.rng.integers(2, 5)))
    return table.scene(instruction_of([goal for goal, _, _ in steps]))


def _keep_place(table: Table, item: SceneObject, relation: str, anchor: Placed) -> None:
    """Make sure that the arm can set the object down at the anchor, whatever else is added."""
    if relation != "next to":
        middle = surface_of(anchor.item).hollow[0] if anchor.item.mesh else np.zeros(2)
        center = transform(anchor.T_base_object, np.append(middle, 0))[:2]
        raised, below = item.model_copy(update={"height": anchor.top}), frozenset([anchor.item.name])
        table.add(raised, ANYHOW, lambda: center, tries=YAWS_TRIED, picked=True, planned=True, despite=below)
        return

    def beside() -> Array:
        angle = table.rng.uniform(0, 2 * np.pi)
        direction = np.array([np.cos(angle), np.sin(angle)])
        edge = float((oracle.sketch(anchor)[:, :2] @ direction).max() - anchor.center[:2] @ direction)
        return anchor.center[:2] + direction * (edge + table.rng.uniform(*NEXT_TO_GAPS) + min(item.extents[:2]) / 2)

    table.add(item, ANYHOW, beside, picked=True, planned=True)


def _plain(table: Table, relation: str) -> _Anchor:
    """An anchor of a kind that the embedded grounder knows."""
    u, shapes = table.rng.uniform, table.shapes
    if relation == "in":
        width, height = u(0.1, 0.125), u(0.055, 0.08)
        item = shapes.shape("mug", size=(width, width, height))
        takes = _goes_inside(height - MUG_WALL, width / 2 - MUG_WALL)
    elif relation == "on":
        kind, width = str(table.rng.choice(("box", "box", "can"))), u(0.055, 0.09)
        item = shapes.shape(kind, size=(width, u(0.055, 0.1) if kind == "box" else width, u(0.032, 0.08)))
        takes = _stands_on(min(item.extents[:2]) / 2)
    else:
        item, takes = shapes.shape(), _anything
    return _Anchor(Query(item.words), item, takes)


def _scanned_anchor(supply: Scans, relation: str) -> _Anchor:
    scans = supply.objects.scans
    for scan in (scans[index] for index in supply.rng.permutation(len(scans))):
        if (query := query_for(scan.names)) and (poses := _anchor_poses(scan, relation)):
            item = supply.posed(poses)
            _, depth, radius = surface_of(item).hollow
            if relation == "next to":
                return _Anchor(query, item, _anything)
            if relation == "in":
                return _Anchor(query, item, _goes_inside(depth, radius))
            if depth > PLATE_DEPTHS[0]:
                return _Anchor(query, item, _lies_within(radius))
            return _Anchor(query, item, _stands_on(min(item.extents[:2]) / 2))
    raise NoTable


@lru_cache(maxsize=1024)
def _anchor_poses(scan: Scan, relation: str) -> list[Pose]:
    """The poses in which a scan can be such an anchor. A bowl or a plate is always the right way up."""
    poses = list(poses_of(scan))
    depths = {pose: surface_of(pose.item).hollow[1] for pose in poses}
    open_ones = [pose for pose in poses if oracle.is_flat(pose.item, "top") and depths[pose] > PLATE_DEPTHS[0]]
    deepest = max((depths[pose] for pose in open_ones), default=0.0)
    upright = [pose for pose in open_ones if depths[pose] > 0.8 * deepest and _width(pose.item) > MIN_DECK_WIDTH]
    if relation == "next to":
        return upright or poses
    if upright:
        return upright if (deepest > PLATE_DEPTHS[1]) == (relation == "in") else []
    level = [pose for pose in poses if relation == "on" and oracle.is_level(pose.item, "top")]
    return [pose for pose in level if _width(pose.item) > MIN_DECK_WIDTH and pose.item.extents[2] < MAX_DECK_HEIGHT]


def _goes_inside(depth: float, radius: float) -> Callable[[SceneObject], bool]:
    def takes(item: SceneObject) -> bool:
        has_room = _radius(item) + FINGER_WIDTH / 2 < radius and _width(item) / 2 + FINGER_WIDTH < radius
        return has_room and item.extents[2] + REACH_BELOW_TOP > depth

    return takes


def _stands_on(radius: float) -> Callable[[SceneObject], bool]:
    return lambda item: oracle.is_level(item, "bottom") and max(item.extents[:2]) / 2 < radius + MAX_OVERHANG


def _lies_within(radius: float) -> Callable[[SceneObject], bool]:
    return lambda item: _radius(item) < radius


def _anything(item: SceneObject) -> bool:
    return True


def _radius(item: SceneObject) -> float:
    placed = stand(item)
    return float(np.linalg.norm(oracle.sketch(placed)[:, :2] - placed.center[:2], axis=1).max())


def _width(item: SceneObject) -> float:
    return min(item.extents[:2])
