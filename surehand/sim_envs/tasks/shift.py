"""`shift`: ten orders on one table, which a person may disturb between them.

Cartons hide some of the objects and some orders ask for what is not there. So what an earlier order saw is worth
remembering, but may no longer be true.
"""

from contextlib import suppress

import numpy as np

from surehand.goal import Goal, instruction_of
from surehand.instruction import Query
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Change, Order, Placed, Scene, SceneObject
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.table import ANYHOW, TRAYS, Table, check_room, set_out

ORDERS = 10
CARTONS = (2, 3)  # the fewest and the most
FIRST_PARTS, MIN_PARTS = 7, 4  # at the start; and the person restocks the table when it has fewer than the second
HIDDEN_PROBABILITY = 0.5  # the chance that an object is set down behind a carton, if there is room
DISTURBANCE_PROBABILITIES = {"none": 0.4, "move": 0.25, "swap": 0.1, "remove": 0.1, "add": 0.15}
ABSENT_PROBABILITY = 0.2  # the chance that an order asks for something that is not there
DISTURBED_PROBABILITY = 0.4  # the chance that an order asks for the very object that the person has just handled
TRAY_PROBABILITY = 0.3  # the chance that an order names the kit tray and not the bin
MIN_MOVE = 0.08  # metres
SORT_TRIES = 20
MAX_HIDDEN_SHARE = 0.1  # of an object that the home view shows, for it to count as hidden


def shift(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    return set_out(rng, objects, lambda: lambda table: _Shift(table).scene())


class _Shift:
    """Plans a shift as if every order succeeded.

    The person takes each order's object away afterwards, wherever it is, so a failure does not spoil later orders.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.rng = table, table.rng
        self.cartons = [table.add_carton() for _ in range(self.rng.integers(CARTONS[0], CARTONS[1] + 1))]
        self.words: dict[str, Query] = {}
        """The description of each object that an order may ask for, whether or not it is still on the table."""
        self.items = {placed.item.name: placed.item for placed in self.cartons}
        self.changes: list[Change] = []
        for _ in range(FIRST_PARTS):
            with suppress(NoTable):
                self._add()
        if len(self.parts) < MIN_PARTS or not any(map(self._is_hidden, self.parts)):
            raise NoTable
        self.items |= {placed.item.name: placed.item for placed in self.parts}

    @property
    def parts(self) -> list[Placed]:
        return [placed for placed in self.table.standing if placed.item.name in self.words]

    def scene(self) -> Scene:
        planned = []
        for number in range(ORDERS):
            handled = self._disturb() if number else None
            goal, target = self._order(handled)
            planned.append((instruction_of([goal]), target, self.changes if number else []))
            self.changes = []
            if target:
                self._remove(target)
        titles = self.table.titles(list(self.items.values()))
        first, *later = (
            Order(
                instruction=instruction,
                answer=titles[target] if target else (),
                changes=tuple(change.model_copy(update={"object": titles[change.object]}) for change in changes),
            )
            for instruction, target, changes in planned
        )
        places = {"kit tray": TRAYS["kit tray"]}
        items = list(self.items.values())
        return self.table.scene(first.instruction, items, titles, answer=first.answer, orders=later, places=places)

    def _order(self, handled: str | None) -> tuple[Goal, str | None]:
        """Draw an order, and return it with the name of its object, or None if that is absent."""
        names = [placed.item.name for placed in self.parts]
        place = "kit tray" if self.rng.random() < TRAY_PROBABILITY else "bin"
        if handled and self.rng.random() < DISTURBED_PROBABILITY:
            name = handled
        elif self.rng.random() < ABSENT_PROBABILITY:
            return Goal(self._new_sort()[0], "in", place), None
        else:
            name = str(self.rng.choice(names))
        if name not in names:
            if any(placed.item.fits(self.words[name]) for placed in self.table.standing):
                raise NoTable
            return Goal(self.words[name], "in", place), None
        return Goal(self.words[name], "in", place), name

    def _disturb(self) -> str | None:
        """Restock the table and perhaps disturb it. Return the name of the object that was disturbed, if any."""
        for _ in range(2 * MIN_PARTS):
            with suppress(NoTable):
                if len(self.parts) < MIN_PARTS:
                    self._add()
        if len(self.parts) < 2:
            raise NoTable
        how = self.rng.choice(list(DISTURBANCE_PROBABILITIES), p=list(DISTURBANCE_PROBABILITIES.values()))
        for _ in range(SORT_TRIES if how != "none" else 0):
            one, other = (self.parts[index] for index in self.rng.permutation(len(self.parts))[:2])
            before = self.table.entries[:], self.changes[:]
            try:
                return self._change(how, one, other)
            except NoTable:
                self.table.entries, self.changes = before
        return None

    def _change(self, how: str, one: Placed, other: Placed) -> str:
        if how == "add":
            return self._add()
        self._remove(one.item.name)
        if how == "move":
            self._set_down(one.item, unlike=one)
        elif how == "swap":
            self._remove(other.item.name)
            for moved, spot in ((one, other), (other, one)):
                self._note(self.table.add(moved.item, ANYHOW, spot.center[:2].copy, tries=3, picked=True))
        return one.item.name

    def _add(self) -> str:
        query, item = self._new_sort()
        self._set_down(item := self.table.named(item))
        self.words[item.name] = query
        self.items[item.name] = item.model_copy(update={"position": None, "away": True})
        return item.name

    def _new_sort(self) -> tuple[Query, SceneObject]:
        """Draw an object that fits every container, with words that could mean nothing else on the table."""
        for _ in range(SORT_TRIES):
            sort = self.table.supply.sort()
            item, standing = sort.draw(), self.table.standing
            clashes = any(placed.item.fits(sort.query) for placed in standing)
            if not clashes and not any(item.fits(self.words[placed.item.name]) for placed in self.parts):
                with suppress(NoTable):
                    check_room([item], TRAYS["kit tray"])
                    return sort.query, item
        raise NoTable

    def _set_down(self, item: SceneObject, unlike: Placed | None = None) -> None:
        def is_elsewhere(placed: Placed) -> bool:
            return unlike is None or bool(np.linalg.norm(placed.center - unlike.center) > MIN_MOVE)

        if self.rng.random() < HIDDEN_PROBABILITY:
            for index in self.rng.permutation(len(self.cartons)):
                with suppress(NoTable):
                    return self._note(self.table.hide(item, self.cartons[index], where=is_elsewhere, picked=True))
        return self._note(self.table.add(item, where=is_elsewhere, picked=True))

    def _note(self, placed: Placed) -> None:
        self.table.release_views()
        self._replace_change(Change(object=placed.item.name, position=placed.item.position, yaw=placed.item.yaw))

    def _remove(self, name: str) -> None:
        self.table.remove(name)
        self._replace_change(Change(object=name))

    def _replace_change(self, change: Change) -> None:
        self.changes = [*(other for other in self.changes if other.object != change.object), change]

    def _is_hidden(self, placed: Placed) -> bool:
        others = [other for other in self.table.standing if other is not placed]
        return oracle.visible_share(placed, others, self.table.eye) < MAX_HIDDEN_SHARE
