"""`Table`, on which the tasks with several targets set out their objects.

The home view is the wrist camera's view from the arm's home pose.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from surehand.instruction import Query
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array
from surehand.robot.profile import Bin, load_profile
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Placed, Scene, SceneObject, stand
from surehand.sim_envs.tasks import oracle
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.layout import PLACEMENT_AREA, random_lighting, spot_behind
from surehand.sim_envs.tasks.supply import Scans, Shapes

# Two trays on the robot's left, outside the default workspace.
TRAYS = {
    "kit tray": Bin(low=(0.31, 0.38, 0.0), high=(0.55, 0.58, 0.04)),
    "parts tray": Bin(low=(0.04, 0.38, 0.0), high=(0.28, 0.58, 0.04)),
}
# Ranges of the fraction of an object that the home view shows.
SEEN, HIDDEN, ANYHOW = (0.7, 1.0), (0.0, 0.0), (0.0, 1.0)
MIN_GAP = 0.006  # metres between two objects
FINGER_ROOM = 0.035  # metres that each object needs in a container beyond its own width, for the fingers to open
SPOT_TRIES = 30  # for one object
TABLE_TRIES = 40  # for one variant of a task
MAX_CARTON_X = 0.54  # metres; a carton farther out would hide nothing inside the placement area
PICK_RANGE = 0.3  # metres between two centres, beyond which one object cannot be in the way of picking the other
STEEP_TILTS = oracle.GRASP_TILTS[:3]  # an object that is set down again must be held from above, or nearly

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Entry:
    """An object on the table, and what must stay true of it as others are added."""

    placed: Placed
    shows: tuple[float, float] = ANYHOW
    picked: bool = False
    """Whether the arm must be able to pick it."""
    despite: frozenset[str] = frozenset()
    """The objects that do not count as in its way: they will be gone by then, or it stands on them."""
    planned: bool = False
    """True for an object where an order will set it down. It is not in the scene, but its place is kept free."""

    @property
    def name(self) -> str:
        return self.placed.item.name


class Table:
    """A scene under construction. A method that cannot add its object raises `NoTable`, and changes nothing."""

    def __init__(self, rng: np.random.Generator, objects: ObjectSet | None) -> None:
        self.rng, self.shapes, self.profile = rng, Shapes(rng), load_profile()
        self.supply = self.shapes if objects is None else Scans(rng, objects)
        self.eye = arm_for(self.profile).camera_pose(self.profile.home)[:3, 3]
        self.entries: list[Entry] = []
        self.reserved: list[Query] = []
        """The descriptions that orders use. No bystander or carton could be taken for one of them."""
        self._names: list[str] = []

    @property
    def standing(self) -> list[Placed]:
        return [entry.placed for entry in self.entries if not entry.planned]

    def reserve(self, queries: Iterable[Query], items: Iterable[SceneObject] = ()) -> None:
        """Keep descriptions for an order. None of its `items` may be taken for more than one of them."""
        self.reserved += queries
        if any(sum(item.fits(query) for query in self.reserved) > 1 for item in items):
            raise NoTable

    def is_spare(self, item: SceneObject) -> bool:
        return not any(item.fits(query) for query in self.reserved)

    def named(self, item: SceneObject) -> SceneObject:
        """Give a newly drawn object a name of its own."""
        self._names.append(f"/{len(self._names)}")  # no scan's folder has such a name
        return item.model_copy(update={"name": self._names[-1]})

    def add(
        self,
        item: SceneObject,
        shows: tuple[float, float] = SEEN,
        spot: Callable[[], Array] | None = None,
        yaw: Callable[[], float] | None = None,
        where: Callable[[Placed], bool] = lambda placed: True,
        tries: int = SPOT_TRIES,
        **terms: Any,
    ) -> Placed:
        """Stand an object at a random `spot()` that `where` allows. `terms` are the other fields of its `Entry`."""
        item = item if item.name in self._names else self.named(item)
        for _ in range(tries):
            x, y = spot() if spot else self.rng.uniform(*PLACEMENT_AREA)
            turn = yaw() if yaw else self.rng.uniform(-np.pi, np.pi)
            placed = stand(item.model_copy(update={"position": (float(x), float(y)), "yaw": float(turn)}))
            if where(placed) and self._accepts(entry := Entry(placed, shows, **terms)):
                self.entries.append(entry)
                return placed
        raise NoTable

    def add_carton(self, small: bool = False) -> Placed:
        """Add a tall box, roughly broadside to the home view. A small one is light, and can be picked."""
        u = self.rng.uniform
        if small:
            item = self.shapes.shape("box", size=(u(0.035, 0.05), u(0.085, 0.11), u(0.12, 0.15)), mass=0.2)
        else:
            size = (u(0.025, 0.05), u(0.11, 0.2), u(0.13, 0.21))
            item = self._spare(lambda: self.shapes.shape("box", size=size, mass=0.6))
        low, high = PLACEMENT_AREA[0], (MAX_CARTON_X, PLACEMENT_AREA[1, 1])
        return self.add(item, ANYHOW, lambda: u(low, high), lambda: u(-0.5, 0.5), picked=small)

    def hide(self, item: SceneObject, carton: Placed, **terms: Any) -> Placed:
        """Stand an object behind a carton, where the home view shows nothing of it."""
        return self.add(item, HIDDEN, lambda: spot_behind(carton, self.eye, self.rng), tries=2 * SPOT_TRIES, **terms)

    def remove(self, name: str) -> None:
        self.entries = [entry for entry in self.entries if entry.name != name]

    def release_views(self) -> None:
        """Let later changes hide or reveal the objects that are on the table now."""
        self.entries = [replace(entry, shows=ANYHOW) for entry in self.entries]

    def add_bystanders(self, count: int) -> None:
        """Add up to `count` objects that no order asks for. At least one must find room."""
        before = len(self.entries)
        for _ in range(2 * count):
            with suppress(NoTable):
                if len(self.entries) < before + count:
                    self.add(self._spare(lambda: self.supply.bystander(self.reserved)), ANYHOW, tries=SPOT_TRIES // 3)
        if count and len(self.entries) == before:
            raise NoTable

    def titles(self, items: Sequence[SceneObject]) -> dict[str, str]:
        """Map working names to final ones, in a shuffled order, so that neither name nor order reveals a target."""
        shuffled = [items[index] for index in self.rng.permutation(len(items))]
        return {item.name: f"{item.words.replace(' ', '_')}_{number}" for number, item in enumerate(shuffled, 1)}

    def scene(
        self, instruction: str, items: Sequence[SceneObject] = (), titles: dict[str, str] | None = None, **fields: Any
    ) -> Scene:
        """Return the finished scene with random lighting. `items` defaults to what stands on the table."""
        by_name = {item.name: item for item in items or [placed.item for placed in self.standing]}
        titles = titles or self.titles(list(by_name.values()))
        objects = tuple(by_name[name].model_copy(update={"name": title}) for name, title in titles.items())
        lighting = random_lighting(self.rng)
        if isinstance(self.supply, Scans):
            lighting = lighting.model_copy(update={"texture": int(self.rng.integers(2**31))})
        return Scene(instruction=instruction, objects=objects, lighting=lighting, **fields)

    def _spare(self, draw: Callable[[], SceneObject]) -> SceneObject:
        for _ in range(SPOT_TRIES):
            if self.is_spare(item := draw()):
                return item
        raise NoTable

    def _accepts(self, new: Entry) -> bool:
        placed, center = new.placed, new.placed.center[:2]
        in_area = np.all((center >= PLACEMENT_AREA[0]) & (center <= PLACEMENT_AREA[1]))
        if not (in_area and self.profile.workspace.contains(oracle.sketch(placed)).all()):
            return False
        for other in self.entries:
            gap = MIN_GAP + oracle.MAX_ROUGH_GAP_ERROR * bool(placed.item.mesh or other.placed.item.mesh)
            stacked = new.planned and other.name in new.despite
            if not stacked and oracle.rough_gap(placed, other.placed, gap) <= gap:
                return False
        entries = [new, *self.entries]
        near = [entry for entry in entries if np.linalg.norm(entry.placed.center[:2] - center) < PICK_RANGE]
        return all(self._shows(entry, entries) for entry in entries) and all(self._can_pick(e, entries) for e in near)

    def _shows(self, entry: Entry, entries: list[Entry]) -> bool:
        if entry.shows == ANYHOW:
            return True
        others = [other.placed for other in entries if other is not entry and not other.planned]
        return entry.shows[0] <= oracle.visible_share(entry.placed, others, self.eye) <= entry.shows[1]

    def _can_pick(self, entry: Entry, entries: list[Entry]) -> bool:
        """A place is judged as a pick in reverse: the hand must fit around the object where it will stand."""
        others = [other.placed for other in entries if other is not entry and other.name not in entry.despite]
        return not entry.picked or oracle.can_pick(entry.placed, others, self.profile, STEEP_TILTS)


def set_out(rng: np.random.Generator, objects: ObjectSet | None, variant: Callable[[], Callable[[Table], T]]) -> T:
    """Draw a `variant` of a task, and try it on fresh tables until one takes it.

    The variant is kept through many tries, so that retries do not favour the easy ones. With scans, `NoTable` is raised
    if it never fits, since the set may have nothing that suits it.
    """
    while True:
        arrange = variant()
        for _ in range(TABLE_TRIES):
            with suppress(NoTable):
                return arrange(Table(rng, objects))
        if objects is not None:
            raise NoTable


def check_room(items: Iterable[SceneObject], container: Bin) -> None:
    """Raise `NoTable` unless the objects can stand side by side on a container's floor, in rows."""
    sides = [sorted(np.ptp(stand(item.model_copy(update={"yaw": 0.0})).outline[:, :2], axis=0)) for item in items]
    footprints = sorted(((short + FINGER_ROOM, long + MIN_GAP) for short, long in sides), reverse=True)
    length, width = sorted(container.size[:2], reverse=True)
    used_width, left_in_row = 0.0, 0.0
    for across, along in footprints:
        if along > left_in_row:
            used_width, left_in_row = used_width + across, length
        left_in_row -= along
        if left_in_row < 0 or used_width > width:
            raise NoTable
