"""A table being laid at random: the pieces that every task generator shares."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, transform
from surehand.robot.profile import Vec3, load_profile
from surehand.sim_envs import oracle
from surehand.sim_envs.scene import Label, Lighting, Placed, Scene, SceneObject, color_name, stand
from surehand.sim_envs.shapes import COLORS, KINDS

AREA = np.array([[0.35, -0.25], [0.65, 0.25]])  # where objects' centres stand
PICKABLE = ("box", "can", "ball", "bottle", "mug")
LABELLED = ("box", "can", "bottle")
TABLES = ((0.62, 0.52, 0.40), (0.45, 0.36, 0.27), (0.55, 0.56, 0.58), (0.74, 0.69, 0.58), (0.33, 0.38, 0.42))
TRIES = 40  # for one object; after that the table is laid afresh
Sizes = Mapping[str, tuple[tuple[float, float], tuple[float, float]]]
# (diameter or side, height) ranges in metres
SIZES: Sizes = {
    "box": ((0.032, 0.06), (0.032, 0.09)),
    "can": ((0.04, 0.06), (0.05, 0.12)),
    "ball": ((0.038, 0.06), (0.0, 0.0)),
    "bottle": ((0.042, 0.058), (0.10, 0.15)),
    "mug": ((0.05, 0.064), (0.05, 0.085)),
}


class Layout:
    """Objects are added one at a time; `scene` ends the work. No two objects fit the target's words."""

    def __init__(self, rng: np.random.Generator, sizes: Sizes = SIZES) -> None:
        self.rng, self.sizes = rng, sizes
        self.profile = load_profile()
        self.eye = arm_for(self.profile).camera_pose(self.profile.home)[:3, 3]
        self.color, self.kind = self._choice(tuple(COLORS)), self._choice(PICKABLE)
        self.labelled = 0.2  # the share of objects that carry a label
        self.count = int(rng.integers(4, 9))
        self.others: list[Placed] = []
        self.target: Placed | None = None

    @property
    def everything(self) -> list[Placed]:
        return [*self.others, *([self.target] if self.target else [])]

    def add_wall(self) -> Placed | None:
        """A tall carton, roughly broadside to the home view."""
        u = self.rng.uniform
        size = (u(0.025, 0.05), u(0.11, 0.2), u(0.13, 0.21))
        return self._add(
            lambda: self._item("box", size=size, position=self._spot(far=0.54), yaw=u(-0.6, 0.6), mass=0.6)
        )

    def add_shelf(self) -> Placed | None:
        u = self.rng.uniform
        size = (u(0.08, 0.12), u(0.14, 0.2), u(0.14, 0.19))
        return self._add(lambda: self._item("shelf", size=size, position=self._spot(), yaw=u(-2.0, 2.0), fixed=True))

    def add_cover(self, over: Placed | None = None) -> Placed | None:
        """An upturned tub, on the bare table or over an object."""
        u = self.rng.uniform
        where: dict[str, Any] = {}
        if over is None:
            size = (u(0.07, 0.11), u(0.07, 0.11), u(0.085, 0.13))
        else:
            x, y, z = over.item.extents
            size = (max(0.07, x + u(0.032, 0.05)), max(0.07, y + u(0.032, 0.05)), max(0.085, z + u(0.045, 0.06)))
            where = {"position": over.item.position, "yaw": over.item.yaw}
        return self._add(lambda: self._item("cover", size=size, mass=0.12, **{"position": self._spot(), **where}))

    def add_props(self, wall: float, shelf: float) -> None:
        """Add each kind of occluder with the given probability."""
        if self.rng.random() < wall:
            self.add_wall()
        if self.rng.random() < shelf:
            self.add_shelf()

    def add_target(self, spot: Callable[[], Array], shows: tuple[float, float], on: Placed | None = None) -> bool:
        """Place the target where the share `shows` of it is in the home view, and it can be picked."""
        size = self._size(self.kind)
        for _ in range(TRIES):
            item = self._item(self.kind, self.color, size=size, position=tuple(spot()), on=on and on.item.name)
            self.target = stand(item, on)
            if self._fits(self.target, self.others) and self.target_is(shows):
                return True
        self.target = None
        return False

    def target_is(self, shows: tuple[float, float]) -> bool:
        if self.target is None or not shows[0] <= oracle.visible_share(self.target, self.others, self.eye) <= shows[1]:
            return False
        return oracle.can_pick(self.target, self.others, self.profile)

    def fill(self) -> None:
        """Add ordinary objects up to the count: some alone, some touching another, some stacked."""
        for _ in range(self.count - len(self.everything)):
            self.add_ordinary(self._choice(("alone",) * 4 + ("touching", "stacked")))

    def add_ordinary(self, how: str = "alone") -> Placed | None:
        # Near misses of the words are common, so that neither colour nor kind alone finds the target.
        kind = self.kind if self.rng.random() < 0.25 else self._choice(PICKABLE)
        size = self._size(kind)
        bases = [placed for placed in self.others if self.can_carry(placed)]
        if how == "stacked" and bases and kind in ("box", "can"):
            base, low = bases[self.rng.integers(len(bases))], (*size[:2], min(size[2], 0.05))
            return self._add(lambda: self._item(kind, size=low, on=base.item.name), base)
        if how == "touching" and self.everything:
            return self._add(lambda: self._beside(self._item(kind, size=size, position=(0, 0))))
        return self._add(lambda: self._item(kind, size=size, position=self._spot()))

    def can_carry(self, base: Placed) -> bool:
        item = base.item
        taken = any(placed.item.on == item.name for placed in self.everything)
        return KINDS[item.kind].flat_top and item.on is None and base.top < 0.1 and not taken

    def label(self, body: Vec3, *unlike: str) -> Label:
        """A label that faces anywhere, in a colour that is neither the body's nor among `unlike`."""
        color = self._choice(tuple(name for name in COLORS if name not in (color_name(body), *unlike)))
        return Label(color=self._rgb("", color), facing=self.rng.uniform(-np.pi, np.pi))

    def anywhere(self) -> Array:
        return np.array(self._spot())

    def behind(self, cover: Placed) -> Array:
        """A spot in or near the cover's shadow."""
        away = cover.center[:2] - self.eye[:2]
        away /= np.linalg.norm(away)
        along, across = self.rng.uniform(0.04, 0.16), self.rng.uniform(-0.55, 0.55) * max(cover.item.extents[:2])
        return cover.center[:2] + along * away + across * np.array([-away[1], away[0]])

    def under(self, shelf: Placed) -> Array:
        x, y, _ = shelf.item.extents
        local = np.array([self.rng.uniform(0, 0.6) * x, self.rng.uniform(-0.55, 0.55) * y, 0])
        return transform(shelf.T_base_object, local)[:2]

    def swap_target(self) -> None:
        """Turn the target into something that does not fit the words, in the same place."""
        if self.target is not None:
            item = self.target.item
            self.others.append(
                Placed(
                    item.model_copy(
                        update={"color": self._rgb(item.kind, unlike=item.label and color_name(item.label.color))}
                    ),
                    self.target.T_base_object,
                )
            )
            self.target = None

    def scene(self) -> Scene:
        u = self.rng.uniform
        lighting = Lighting(
            direction=(u(-1, 1), u(-1, 1), u(0.5, 1.5)),
            ambient=u(0.35, 0.6),
            diffuse=u(0.35, 0.65),
            tint=tuple(u(0.88, 1.0, 3)),
            table=tuple(np.array(TABLES[self.rng.integers(len(TABLES))]) * u(0.85, 1.15)),
        )
        # Names say what a thing is, and the order is shuffled, so that neither tells which one is the target.
        items = [self.everything[index].item for index in self.rng.permutation(len(self.everything))]
        names = {item.name: f"{item.color_name}_{item.kind}_{number}" for number, item in enumerate(items, 1)}
        objects = [item.model_copy(update={"name": names[item.name], "on": names.get(item.on or "")}) for item in items]
        answer = names[self.target.item.name] if self.target else None
        instruction = f"put the {self.color} {self.kind} in the bin"
        return Scene(instruction=instruction, objects=objects, answer=answer, lighting=lighting)

    def _add(self, make: Callable[[], SceneObject], support: Placed | None = None) -> Placed | None:
        for _ in range(TRIES):
            placed = stand(make(), support)
            if self._fits(placed, self.everything):
                self.others.append(placed)
                return placed
        return None

    def _fits(self, placed: Placed, rest: list[Placed]) -> bool:
        in_area = np.all((placed.center[:2] >= AREA[0]) & (placed.center[:2] <= AREA[1]))
        if not (in_area and self.profile.workspace.contains(placed.outline).all()):
            return False
        return all(placed.gap(other, beyond=0.002) > 0.001 for other in rest if other.item.name != placed.item.on)

    def _beside(self, item: SceneObject) -> SceneObject:
        """Slide `item` in from a random side until it all but touches another object."""
        other = self.everything[self.rng.integers(len(self.everything))]
        angle = self.rng.uniform(0, 2 * np.pi)
        direction, distance = np.array([np.cos(angle), np.sin(angle)]), 0.15
        for _ in range(6):
            item = item.model_copy(update={"position": tuple((other.center[:2] + distance * direction).tolist())})
            distance -= stand(item).gap(other) - 0.002
        return item

    def _item(self, kind: str, color: str | None = None, **fields: Any) -> SceneObject:
        rgb = self._rgb(kind, color)
        fields.setdefault("yaw", self.rng.uniform(-np.pi, np.pi))
        if kind in LABELLED and "label" not in fields and self.rng.random() < self.labelled:
            fields["label"] = self.label(rgb)
        name, friction = str(len(self.others)) if color is None else "target", self.rng.uniform(0.6, 1.0)
        return SceneObject(name=name, kind=kind, color=rgb, friction=friction, **fields)

    def _rgb(self, kind: str, color: str | None = None, unlike: str | None = None) -> Vec3:
        if color is None:
            allowed = tuple(name for name in COLORS if (name, kind) != (self.color, self.kind) and name != unlike)
            color = self.color if self.color in allowed and self.rng.random() < 0.25 else self._choice(allowed)
        return tuple(np.clip(COLORS[color] + self.rng.uniform(-0.05, 0.05, 3), 0.02, 1).tolist())

    def _size(self, kind: str) -> tuple[float, float, float]:
        x, z = (self.rng.uniform(*span) for span in self.sizes[kind])
        return (x, self.rng.uniform(0.032, 0.085) if kind == "box" else x, x if kind == "ball" else z)

    def _spot(self, far: float = AREA[1, 0]) -> tuple[float, float]:
        return self.rng.uniform(AREA[0, 0], far), self.rng.uniform(*AREA[:, 1])

    def _choice(self, names: tuple[str, ...]) -> str:
        return names[self.rng.integers(len(names))]
