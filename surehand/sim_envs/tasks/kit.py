"""`kit`: counted parts go into two trays. There are some to spare, but one that is needed may be hidden."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from surehand.goal import Goal, instruction_of
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene, SceneObject
from surehand.sim_envs.tasks.table import TRAYS, Table, check_room, set_out

COUNTS = ((2, 1), (1, 2), (2, 2), (3, 1), (1, 1, 1), (2, 1, 1))  # the objects that each step asks for
HIDDEN_PROBABILITY = 0.3  # the chance that one step cannot be completed from what the home view shows
EMPTY_CARTON_PROBABILITY = 0.25  # otherwise, the chance of a carton that hides nothing of use
LEFTOVER_PROBABILITY = 0.25  # the chance that a tray already holds something
MAX_LEFTOVER_LENGTH = 0.1  # metres


def kit(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    def variant() -> Callable[[Table], Scene]:
        counts = COUNTS[rng.integers(len(COUNTS))]
        hidden = int(rng.integers(len(counts))) if rng.random() < HIDDEN_PROBABILITY else None
        carton, leftover = rng.random() < EMPTY_CARTON_PROBABILITY, rng.random() < LEFTOVER_PROBABILITY
        return lambda table: _arrange(table, counts, hidden, carton or hidden is not None, leftover)

    return set_out(rng, objects, variant)


def _arrange(table: Table, counts: tuple[int, ...], hidden: int | None, with_carton: bool, leftover: bool) -> Scene:
    rng, steps = table.rng, range(len(counts))
    trays = [*rng.permutation(list(TRAYS)).tolist(), str(rng.choice(list(TRAYS)))][: len(counts)]
    sorts = [table.supply.sort() for _ in steps]
    with_surplus = rng.choice([step for step in steps if step != hidden])
    spare = [step == with_surplus or (step != hidden and rng.random() < 0.3) for step in steps]
    parts = [[sorts[step].draw() for _ in range(counts[step] + spare[step])] for step in steps]
    table.reserve([sort.query for sort in sorts], [item for own in parts for item in own])
    in_trays = {trays[0]: _leftover(table, trays[0])} if leftover else {}
    for name, tray in TRAYS.items():
        wanted = [item for step in steps if trays[step] == name for item in parts[step][: counts[step]]]
        check_room([*wanted, *([in_trays[name]] if name in in_trays else [])], tray)

    carton = table.add_carton() if with_carton else None
    if carton and hidden is not None:
        table.hide(parts[hidden].pop(), carton, picked=True)
    for item in (item for own in parts for item in own):
        table.add(item, picked=True)
    table.add_bystanders(int(rng.integers(2, 4)))
    goals = [Goal(replace(sorts[step].query, any=True), "in", trays[step], counts[step]) for step in steps]
    items = [*(placed.item for placed in table.standing), *in_trays.values()]
    return table.scene(instruction_of(goals), items, places=TRAYS)


def _leftover(table: Table, tray: str) -> SceneObject:
    """An object from an earlier kit, which stands towards one end of the tray."""
    item = table.supply.sort(suits=lambda item: max(item.extents[:2]) < MAX_LEFTOVER_LENGTH).draw()
    x, y = TRAYS[tray].center[:2] + table.rng.choice((-1, 1), 2) * table.rng.uniform(0.02, (0.06, 0.04))
    return table.named(item).model_copy(update={"position": (float(x), float(y))})
