"""`Layout`, which places objects on the table at random. Every task generator builds on it.

The home view is the wrist camera's view from the arm's home pose.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, transform
from surehand.robot.profile import Vec3, load_profile
from surehand.sim_envs.scenes.scene import Event, Label, Lighting, Placed, Scene, SceneObject, color_name, stand
from surehand.sim_envs.scenes.shapes import COLORS, KINDS
from surehand.sim_envs.tasks import oracle

PLACEMENT_AREA = np.array([[0.35, -0.25], [0.65, 0.25]])  # the low and high (x, y) of objects' centres, in metres
PICKABLE_KINDS = ("box", "can", "ball", "bottle", "mug")
LABELLED_KINDS = ("box", "can", "bottle")
TABLE_COLORS = ((0.62, 0.52, 0.40), (0.45, 0.36, 0.27), (0.55, 0.56, 0.58), (0.74, 0.69, 0.58), (0.33, 0.38, 0.42))
IN_VIEW = (0.95, 1.0)  # an object is in plain view if the home view shows a fraction of it in this range
SHEET_THICKNESS = 0.001  # metres
PLACEMENT_TRIES = 40  # for one object; after that, the whole layout starts again
Sizes = Mapping[str, tuple[tuple[float, float], tuple[float, float]]]
# For each kind, the range of its diameter or side and the range of its height, in metres.
SIZE_RANGES: Sizes = {
    "box": ((0.032, 0.06), (0.032, 0.09)),
    "can": ((0.04, 0.06), (0.05, 0.12)),
    "ball": ((0.038, 0.06), (0.0, 0.0)),
    "bottle": ((0.042, 0.058), (0.10, 0.15)),
    "mug": ((0.05, 0.064), (0.05, 0.085)),
}


def random_lighting(rng: np.random.Generator) -> Lighting:
    u = rng.uniform
    return Lighting(
        direction=(u(-1, 1), u(-1, 1), u(0.5, 1.5)),
        ambient=u(0.35, 0.6),
        diffuse=u(0.35, 0.65),
        tint=tuple(u(0.88, 1.0, 3)),
        table=tuple(np.array(TABLE_COLORS[rng.integers(len(TABLE_COLORS))]) * u(0.85, 1.15)),
    )


def spot_behind(cover: Placed, eye: Array, rng: np.random.Generator) -> Array:
    """A random spot in or near the area that `cover` hides from `eye`."""
    away = cover.center[:2] - eye[:2]
    away /= np.linalg.norm(away)
    along, across = rng.uniform(0.04, 0.16), rng.uniform(-0.55, 0.55) * max(cover.item.extents[:2])
    return cover.center[:2] + along * away + across * np.array([-away[1], away[0]])


class Layout:
    """A scene under construction. Add objects one at a time, then call `scene`.

    `color`, `kind` and `size` describe the target. No other object has both its colour and its kind, except the
    look-alikes that `add_twin` adds. A method that adds an object returns None or False if the object does not fit.
    """

    TOUCH_GAP = 0.002  # metres between objects that are placed as touching

    def __init__(
        self, rng: np.random.Generator, sizes: Sizes = SIZE_RANGES, kinds: tuple[str, ...] = PICKABLE_KINDS
    ) -> None:
        self.rng, self.sizes = rng, sizes
        self.profile = load_profile()
        self.eye = arm_for(self.profile).camera_pose(self.profile.home)[:3, 3]
        self.color, self.kind = self._choice(tuple(COLORS)), self._choice(kinds)
        self.words, self.size = f"{self.color} {self.kind}", self._size(self.kind)
        self.events: list[Event] = []
        self.checks: list[Callable[[], bool]] = []
        """Conditions that must still hold once every object has been added."""
        self.labelled = 0.2  # the share of objects that carry a label
        self.count = int(rng.integers(4, 9))
        self.others: list[Placed] = []
        self.target: Placed | None = None

    @property
    def everything(self) -> list[Placed]:
        return [*self.others, *([self.target] if self.target else [])]

    @property
    def the_target(self) -> Placed:
        assert self.target is not None
        return self.target

    @property
    def target_stacks(self) -> bool:
        """Whether the target can stand on another object."""
        return self.kind in ("box", "can")

    def shape_for_wedging(self) -> None:
        """Make the target too long for the fingers to span."""
        u = self.rng.uniform
        self.size = (u(0.088, 0.11), u(0.048, 0.06), u(0.04, 0.06))

    def add_wall(self, far: float = 0.54, turn: float = 0.6, plain: bool = False) -> Placed | None:
        """Add a tall carton at an x of at most `far`, within `turn` radians of broadside to the home view.

        In a layout of scans, a large scan may replace the carton unless `plain` is set.
        """
        u = self.rng.uniform
        size = (u(0.025, 0.05), u(0.11, 0.2), u(0.13, 0.21))
        return self._add(lambda: self._item("box", size=size, position=self._spot(far), yaw=u(-turn, turn), mass=0.6))

    def add_shelf(self) -> Placed | None:
        u = self.rng.uniform
        size = (u(0.08, 0.12), u(0.14, 0.2), u(0.14, 0.19))
        return self._add(lambda: self._item("shelf", size=size, position=self._spot(), yaw=u(-2.0, 2.0), fixed=True))

    def add_cover(self, over: Placed | None = None) -> Placed | None:
        """Add an upturned tub, on the bare table or over an object."""
        u = self.rng.uniform
        where: dict[str, Any] = {}
        if over is None:
            size = (u(0.07, 0.11), u(0.07, 0.11), u(0.085, 0.13))
        else:
            x, y, z = over.item.extents
            size = (max(0.07, x + u(0.032, 0.05)), max(0.07, y + u(0.032, 0.05)), max(0.085, z + u(0.045, 0.06)))
            where = {"position": over.item.position, "yaw": over.item.yaw}
        return self._add(lambda: self._item("cover", size=size, mass=0.12, **{"position": self._spot(), **where}))

    def add_lid(self, base: Placed) -> Placed | None:
        """Add a flat box on top of `base`."""
        u = self.rng.uniform
        size = (u(0.045, 0.064), u(0.05, 0.1), u(0.02, 0.035))
        return self._add(lambda: self._item("box", size=size, on=base.item.name, label=None), base)

    def add_fixed(self, kind: str, support: Placed | None = None, **fields: Any) -> Placed | None:
        on = support and support.item.name
        return self._add(lambda: self._item(kind, fixed=True, on=on, **fields), support, tries=1)

    def add_pane(self, position: Array, yaw: float, on: Placed | None = None) -> Placed | None:
        """Add an upright pane of glass, which gives no depth readings."""
        u = self.rng.uniform
        size = (u(0.008, 0.012), u(0.1, 0.16), u(0.12, 0.18))
        return self.add_fixed("box", on, size=size, position=tuple(position), yaw=yaw, transparent=True, label=None)

    def add_sheet(self, x: float, y: float) -> Placed | None:
        """Add a shiny mat, which gives no depth readings."""
        return self.add_fixed(
            "box", size=(x, y, SHEET_THICKNESS), position=self._spot(), yaw=0.0, transparent=True, label=None
        )

    def add_props(self, wall: float, shelf: float, others: float = 0.0) -> None:
        """Add a wall, a shelf and a cover with the probabilities `wall`, `shelf` and `others`.

        A pane and a mat are each added with a third of the probability `others`.
        """
        u = self.rng.uniform
        makers: list[tuple[float, Callable[[], object]]] = [
            (wall, self.add_wall),
            (shelf, self.add_shelf),
            (others, self.add_cover),
            (others / 3, lambda: self.add_pane(self.anywhere(), u(0, np.pi))),
            (others / 3, lambda: self.add_sheet(u(0.06, 0.12), u(0.06, 0.12))),
        ]
        for chance, make in makers:
            if self.rng.random() < chance:
                make()

    def add_target(
        self,
        spot: Callable[[], Array],
        shows: tuple[float, float],
        on: Placed | None = None,
        checked: bool = True,
        tries: int = PLACEMENT_TRIES,
        **fields: Any,
    ) -> bool:
        """Place the target at a `spot()` where it can be picked, and its visible fraction is in the range `shows`.

        If `checked`, both conditions must still hold once every object has been added.
        """
        for _ in range(tries):
            placed = stand(self._target_item(position=tuple(spot()), on=on and on.item.name, **fields), on)
            if self.fits(placed, self.others) and self.solvable(placed, self.others, shows):
                self.target = placed
                self.checks += [lambda: self.solvable(self.the_target, self.others, shows)] * checked
                return True
        return False

    def change_target(self, **fields: Any) -> None:
        self.target = Placed(self.the_target.item.model_copy(update=fields), self.the_target.T_base_object)

    def add_twin(self, **fields: Any) -> bool:
        """Add a copy of the target that differs only in `fields`, where it is visible and can be picked."""

        def make() -> SceneObject:
            place = {
                "name": str(len(self.others)),
                "position": tuple(self.anywhere().tolist()),
                "on": None,
                "yaw": self.rng.uniform(-np.pi, np.pi),
            }
            return self.the_target.item.model_copy(update=place | fields)

        twin = self._add(make)
        if twin is not None:
            self.checks.append(lambda: self.solvable(twin, [p for p in self.everything if p is not twin], (0.8, 1.0)))
        return twin is not None and self.checks[-1]()

    def solvable(self, placed: Placed, rest: list[Placed], shows: tuple[float, float]) -> bool:
        """Whether `placed` can be picked among `rest`, and its visible fraction from home is in the range `shows`."""
        return shows[0] <= oracle.visible_share(placed, rest, self.eye) <= shows[1] and oracle.can_pick(
            placed, rest, self.profile
        )

    def is_loose(self, placed: Placed) -> bool:
        """Whether an object is easy to move: it is small, stands on the table and has nothing on top."""
        item, carries = placed.item, any(other.item.on == placed.item.name for other in self.everything)
        return item.kind in PICKABLE_KINDS and max(item.extents[:2]) < 0.09 and not (item.fixed or item.on or carries)

    def fill(self) -> None:
        """Add ordinary objects until there are `count` in all: some alone, some touching another, some stacked."""
        for _ in range(self.count - len(self.everything)):
            self.add_ordinary(self._choice(("alone",) * 4 + ("touching", "stacked")))

    def add_ordinary(self, how: str = "alone") -> Placed | None:
        """Add a distractor. `how` is "alone", "touching" or "stacked"."""
        # Many objects share the target's colour or its kind, so that neither word alone identifies the target.
        kind = self.kind if self.rng.random() < 0.25 else self._choice(PICKABLE_KINDS)
        size = self._size(kind)
        bases = [placed for placed in self.others if self.can_carry(placed)]
        if how == "stacked" and bases and kind in ("box", "can"):
            base, low = bases[self.rng.integers(len(bases))], (*size[:2], min(size[2], 0.05))
            return self._add(lambda: self._item(kind, size=low, on=base.item.name), base)
        if how == "touching" and self.everything:
            return self._add(lambda: self._beside(self._item(kind, size=size, position=(0, 0))))
        return self._add(lambda: self._item(kind, size=size, position=self._spot()))

    def can_carry(self, base: Placed) -> bool:
        """Whether another object may be stacked on `base`."""
        item = base.item
        taken = any(placed.item.on == item.name for placed in self.everything)
        return (
            KINDS[item.kind].flat_top
            and item.on is None
            and base.top < 0.1
            and not (taken or item.fixed or item.words == f"{self.color} {self.kind}")
        )

    def label(self, body: Vec3, *unlike: str) -> Label:
        """A label with a random direction, in a colour that is neither the body's nor in `unlike`."""
        color = self._choice(tuple(name for name in COLORS if name not in (color_name(body), *unlike)))
        return Label(color=self._rgb("", color), facing=self.rng.uniform(-np.pi, np.pi))

    def anywhere(self) -> Array:
        return np.array(self._spot())

    def behind(self, cover: Placed) -> Array:
        """A random spot in or near the area that `cover` hides from the home view."""
        return spot_behind(cover, self.eye, self.rng)

    def under(self, shelf: Placed) -> Array:
        """A random spot under `shelf`, or just outside it."""
        x, y, _ = shelf.item.extents
        local = np.array([self.rng.uniform(0, 0.6) * x, self.rng.uniform(-0.55, 0.55) * y, 0])
        return transform(shelf.T_base_object, local)[:2]

    def swap_target(self) -> None:
        """Recolour the target so that it no longer fits the words. The scene then has no target."""
        if self.target is not None:
            item = self.target.item
            color = self._rgb(item.kind, unlike=color_name(item.label.color) if item.label else None)
            self.others.append(Placed(item.model_copy(update={"color": color}), self.target.T_base_object))
            self.target = None

    def scene(self) -> Scene:
        """Return the finished scene, with random lighting."""
        lighting = random_lighting(self.rng)
        # Objects are named by colour and kind, and shuffled, so that neither name nor order reveals the target.
        items = [self.everything[index].item for index in self.rng.permutation(len(self.everything))]
        names = {item.name: f"{self._title(item)}_{number}" for number, item in enumerate(items, 1)}
        objects = [item.model_copy(update={"name": names[item.name], "on": names.get(item.on or "")}) for item in items]
        events = [event.model_copy(update={"object": names[event.object]}) for event in self.events]
        answer = names[self.target.item.name] if self.target else None
        instruction = f"put the {self.words} in the bin"
        return Scene(
            instruction=instruction, objects=tuple(objects), answer=answer, events=tuple(events), lighting=lighting
        )

    def _target_item(self, **place: Any) -> SceneObject:
        return self._item(self.kind, self.color, size=self.size, **place)

    def _title(self, item: SceneObject) -> str:
        return f"{item.color_name}_{item.kind}"

    def _add(
        self, make: Callable[[], SceneObject], support: Placed | None = None, tries: int = PLACEMENT_TRIES
    ) -> Placed | None:
        for _ in range(tries):
            placed = stand(make(), support)
            if self.fits(placed, self.everything):
                self.others.append(placed)
                return placed
        return None

    def fits(self, placed: Placed, rest: list[Placed]) -> bool:
        """Whether `placed` is inside the placement area and the workspace, and clear of `rest` except its support."""
        (x, y, _), ((x0, y0), (x1, y1)) = placed.center.tolist(), PLACEMENT_AREA.tolist()
        if not (x0 <= x <= x1 and y0 <= y <= y1 and self.profile.workspace.contains(oracle.sketch(placed)).all()):
            return False
        return self._is_clear(placed, [other for other in rest if other.item.name != placed.item.on])

    def _is_clear(self, placed: Placed, others: list[Placed]) -> bool:
        return all(placed.gap(other, beyond=0.002) > 0.001 for other in others)

    def _beside(self, item: SceneObject) -> SceneObject:
        """Slide `item` in from a random side until it almost touches another object."""
        other = self.everything[self.rng.integers(len(self.everything))]
        angle = self.rng.uniform(0, 2 * np.pi)
        direction, distance = np.array([np.cos(angle), np.sin(angle)]), 0.15
        for _ in range(6):
            item = item.model_copy(update={"position": tuple((other.center[:2] + distance * direction).tolist())})
            distance -= oracle.rough_gap(stand(item), other) - self.TOUCH_GAP
        return item

    def _item(self, kind: str, color: str | None = None, **fields: Any) -> SceneObject:
        rgb = self._rgb(kind, color)
        fields.setdefault("yaw", self.rng.uniform(-np.pi, np.pi))
        if kind in LABELLED_KINDS and "label" not in fields and self.rng.random() < self.labelled:
            fields["label"] = self.label(rgb)
        name, friction = str(len(self.others)) if color is None else "target", self.rng.uniform(0.6, 1.0)
        return SceneObject(name=name, kind=kind, color=rgb, friction=friction, **fields)

    def _rgb(self, kind: str, color: str | None = None, unlike: str | None = None) -> Vec3:
        if color is None:
            allowed = tuple(name for name in COLORS if (name, kind) != (self.color, self.kind) and name != unlike)
            color = self.color if self.color in allowed and self.rng.random() < 0.25 else self._choice(allowed)
        r, g, b = (min(max(level + self.rng.uniform(-0.05, 0.05), 0.02), 1.0) for level in COLORS[color])
        return r, g, b

    def _size(self, kind: str) -> tuple[float, float, float]:
        x, z = (self.rng.uniform(*span) for span in self.sizes[kind])
        return (x, self.rng.uniform(0.032, 0.085) if kind == "box" else x, x if kind == "ball" else z)

    def _spot(self, far: float = PLACEMENT_AREA[1, 0]) -> tuple[float, float]:
        return self.rng.uniform(PLACEMENT_AREA[0, 0], far), self.rng.uniform(*PLACEMENT_AREA[:, 1])

    def _choice(self, names: tuple[str, ...]) -> str:
        return names[self.rng.integers(len(names))]
