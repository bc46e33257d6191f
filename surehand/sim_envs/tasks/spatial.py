"""`spatial`: several objects fit the description, and a position or a size picks one out. It may be hidden."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from surehand.goal import Goal, instruction_of
from surehand.instruction import Query, Selector
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.supply import ANYTHING, Sort
from surehand.sim_envs.tasks.table import SPOT_TRIES, Table, set_out

RELATIVE, ORDERED = ("nearest", "farthest", "left", "right"), ("leftmost", "rightmost")
BY_SIZE = ("tallest", "shortest", "largest", "smallest")
HIDDEN_PROBABILITY = 0.25  # the chance that the home view shows nothing of the winner
EMPTY_CARTON_PROBABILITY = 0.3  # otherwise, the chance of a carton that hides nothing of use
# Differences that a person would call clear: in metres, and as a ratio of cube roots of volumes.
CLEAR_DISTANCE, CLEAR_HEIGHT, CLEAR_SIZE_RATIO = 0.06, 0.025, 1.25
MIXED_PROBABILITY = 0.3  # the chance that scans of different sorts are compared by size, as in "the tallest thing"


def spatial(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    def variant() -> Callable[[Table], Scene]:
        kind, rivals = str(rng.choice([*RELATIVE, *ORDERED, *BY_SIZE])), int(rng.integers(1, 4))
        hidden = rng.random() < HIDDEN_PROBABILITY
        carton = hidden or rng.random() < EMPTY_CARTON_PROBABILITY
        return lambda table: _arrange(table, kind, rivals, hidden, carton)

    return set_out(rng, objects, variant)


def _arrange(table: Table, kind: str, rivals: int, hidden: bool, with_carton: bool) -> Scene:
    sort = _sort(table, kind)
    rivals += sort.query == ANYTHING  # such a table has no bystanders
    winner, *losers = _by_size(sort, kind, rivals) if kind in BY_SIZE else [sort.draw() for _ in range(rivals + 1)]
    if sort.query != ANYTHING:
        table.reserve([sort.query])
    reference, mark_item, mark = None, None, None
    if kind in RELATIVE:
        other = table.supply.sort()
        reference, mark_item = other.query, other.draw()
        table.reserve([reference], [mark_item, winner, *losers])
    carton = table.add_carton() if with_carton else None
    if carton and sort.query == ANYTHING and not _beats_in_size(winner, carton.item, kind):
        raise NoTable
    won = table.hide(winner, carton, picked=True) if carton and hidden else table.add(winner, picked=True)
    if mark_item:
        mark = table.add(mark_item, where=lambda placed: _is_on_side(won, placed, kind), tries=2 * SPOT_TRIES)

    def loses(rival: Placed) -> bool:
        return kind in BY_SIZE or _beats_in_place(won, rival, kind, mark)

    for item in losers:
        table.add(item, where=loses, tries=2 * SPOT_TRIES, picked=True)
    if sort.query != ANYTHING:
        table.add_bystanders(int(table.rng.integers(1, 4)))
    goal = Goal(replace(sort.query, selector=Selector(kind, reference)))
    titles = table.titles([placed.item for placed in table.standing])
    return table.scene(instruction_of([goal]), titles=titles, answer=titles[won.item.name])


def _sort(table: Table, kind: str) -> Sort:
    """Draw the objects that are compared. For a comparison by size, their sizes must vary."""
    if kind not in BY_SIZE:
        return table.supply.sort(broad=table.rng.random() < 0.5)
    if table.supply is not table.shapes:
        mixed = table.rng.random() < MIXED_PROBABILITY
        return Sort(ANYTHING, table.supply.pickable) if mixed else table.supply.sort(broad=True)
    like = table.shapes.shape()
    color = like.color_name if table.rng.random() < 0.5 else None
    return Sort(Query(like.words if color else like.kind), lambda: table.shapes.shape(like.kind, color))


def _by_size(sort: Sort, kind: str, rivals: int) -> list[SceneObject]:
    """Return a winner, followed by rivals that it clearly beats."""
    drawn = [sort.draw() for _ in range(4 * (rivals + 1))]
    for winner in drawn:
        if len(beaten := [item for item in drawn if _beats_in_size(winner, item, kind)]) >= rivals:
            return [winner, *beaten[:rivals]]
    raise NoTable


def _beats_in_size(winner: SceneObject, rival: SceneObject, kind: str) -> bool:
    big, small = (winner, rival) if kind in ("tallest", "largest") else (rival, winner)
    # An object that is lower only because it lies down, or smaller only in volume, would leave room for argument.
    if max(big.extents) < max(small.extents):
        return False
    if kind in ("tallest", "shortest"):
        return big.extents[2] - small.extents[2] >= CLEAR_HEIGHT
    return all(
        math.cbrt(one / other) >= CLEAR_SIZE_RATIO for one, other in zip(*map(_volumes, (big, small)), strict=True)
    )


def _volumes(item: SceneObject) -> tuple[float, float]:
    """The volumes of an object's bounding box and of its hull. Plain shapes are only compared within one kind."""
    box, mesh = math.prod(item.own_size), item.parts()[0].mesh
    return box, mesh.hull.volume if mesh else box


def _is_on_side(winner: Placed, mark: Placed, kind: str) -> bool:
    """For "left" and "right": whether the winner is clearly on that side, rather than ahead or behind."""
    ahead, aside = (winner.center - mark.center)[:2] * (1, -1 if kind == "right" else 1)
    return kind not in ("left", "right") or aside >= max(CLEAR_DISTANCE, abs(ahead))


def _beats_in_place(winner: Placed, rival: Placed, kind: str, mark: Placed | None) -> bool:
    if kind in ("nearest", "farthest"):
        assert mark is not None
        near, far = (winner, rival) if kind == "nearest" else (rival, winner)
        by_centers = math.dist(far.center[:2], mark.center[:2]) - math.dist(near.center[:2], mark.center[:2])
        return min(by_centers, oracle.rough_gap(far, mark) - oracle.rough_gap(near, mark)) >= CLEAR_DISTANCE
    side = 1 if kind.startswith("left") else -1
    return side * ((mark or winner).center[1] - rival.center[1]) >= CLEAR_DISTANCE
