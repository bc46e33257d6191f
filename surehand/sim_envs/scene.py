"""A scene: what stands on the table, what is asked, and which object answers it."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, ValidationError, field_validator, model_validator

from surehand.errors import InputError, describe, pick, unknown
from surehand.instruction import ANY_KIND, FULL_DENSITY, SYNONYMS, Query, parse
from surehand.robot.poses import Array, transform, yawed
from surehand.robot.profile import Offset, Record, Size, Vec3
from surehand.sim_envs.shapes import COLORS, KINDS, LABEL_BAND, LABEL_HALF_ANGLE, Part

DENSITY = 450.0  # kg a cubic metre of bounding box, when a scene gives no mass
Share = Annotated[float, Field(ge=0, le=1)]
Rgb = Annotated[
    tuple[Share, Share, Share],
    BeforeValidator(lambda color: COLORS[pick("colour", color, COLORS)] if isinstance(color, str) else color),
]
"""A colour's name, or red, green and blue in 0..1."""

_AROUND = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_CIRCLE = np.array([(np.cos(angle), np.sin(angle), height) for height in (-0.99, 0, 0.99) for angle in _AROUND])
_RINGS = {"round": _CIRCLE, "box": np.clip(_CIRCLE * (np.sqrt(2), np.sqrt(2), 1), -1, 1)}


def color_name(rgb: Vec3) -> str:
    """The nearest named colour."""
    return min(COLORS, key=lambda name: float(np.linalg.norm(np.subtract(COLORS[name], rgb))))


class _Checked(Record):
    def __init__(self, **data: Any) -> None:
        try:
            super().__init__(**data)
        except ValidationError as error:
            where = f"Object {data['name']!r}" if "name" in data else type(self).__name__
            raise InputError(f"{where}: {describe(error).rstrip('.')}.") from None


class Label(Record):
    """A patch of colour on one side of an object."""

    color: Rgb
    facing: float = 0.0
    """Radians about z from the base's +x, when the scene starts."""


class SceneObject(_Checked):
    """One object, in the robot's base frame with the table at z = 0."""

    name: str
    kind: str
    color: Rgb = COLORS["white"]
    size: Size | None = None
    """Full extents in metres."""
    position: tuple[Offset, Offset] | None = None
    on: str | None = None
    """The object that this one rests on. With no `position` it is centred there."""
    yaw: float = 0.0
    mass: PositiveFloat | None = None
    friction: PositiveFloat = 0.8
    """Against the finger pads."""
    fixed: bool = False
    transparent: bool = False
    """It returns no depth."""
    label: Label | None = None

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str) -> str:
        return pick("kind", kind, KINDS)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.position is None and self.on is None:
            raise ValueError("give it a position, or say what it is on")
        if KINDS[self.kind].round and not np.isclose(*self.extents[:2]):
            raise ValueError(f"size: a {self.kind} is round, so its first two extents must be equal")
        return self

    @property
    def extents(self) -> Vec3:
        return self.size or KINDS[self.kind].size

    @property
    def kilograms(self) -> float:
        return self.mass or DENSITY * float(np.prod(self.extents))

    @property
    def color_name(self) -> str:
        return color_name(self.color)

    @property
    def words(self) -> str:
        return f"{self.color_name} {self.kind}"

    def fits(self, query: Query) -> bool:
        """Whether the words are true of it."""
        true_of_it = {self.color_name, self.kind, *ANY_KIND}
        label = self.label and color_name(self.label.color)
        weight = "full" if self.kilograms / np.prod(self.extents) > FULL_DENSITY else "empty"
        named = all(SYNONYMS.get(word, word) in true_of_it for word in query.body.split())
        return named and query.label in (None, label) and query.weight in (None, weight) and not self.transparent

    def on_label(self, points: Array) -> Array:
        """Which surface points (N, 3), in the object's frame, its label covers."""
        if self.label is None:
            return np.zeros(len(points), bool)
        turn = np.arctan2(points[:, 1], points[:, 0]) + self.yaw - self.label.facing
        height = points[:, 2] / self.extents[2]
        return (np.cos(turn) > np.cos(LABEL_HALF_ANGLE)) & (height > LABEL_BAND[0]) & (height < LABEL_BAND[1])

    def parts(self) -> list[Part]:
        return KINDS[self.kind].parts(*self.extents)


@dataclass(frozen=True, eq=False)
class Placed:
    """An object at its starting pose."""

    item: SceneObject
    T_base_object: Array

    @cached_property
    def center(self) -> Array:
        return self.T_base_object[:3, 3] + np.array([0, 0, self.item.extents[2] / 2])

    @property
    def top(self) -> float:
        return float(self.T_base_object[2, 3] + self.item.extents[2])

    def distance(self, points: Array) -> Array:
        """Signed distance from points (..., 3) in the base frame to the solid."""
        local = self.T_base_object[:3, :3].T @ (points.reshape(-1, 3) - self.T_base_object[:3, 3]).T
        return reduce(np.minimum, (part.distance(*local) for part in self._solids)).reshape(points.shape[:-1])

    @cached_property
    def outline(self) -> Array:
        """(N, 3) points round each solid part, at three heights."""
        rings = [_RINGS["box" if part.shape == "box" else "round"] * part.half + part.center for part in self._solids]
        return transform(self.T_base_object, np.concatenate(rings))

    def gap(self, other: "Placed", beyond: float = np.inf) -> float:
        """The distance between two solids, negative if they overlap. Past `beyond`, a cheap lower bound will do."""
        bound = float(np.linalg.norm(self.center[:2] - other.center[:2])) - self.radius - other.radius
        if bound > beyond:
            return bound
        return float(min(other.distance(self.outline).min(), self.distance(other.outline).min()))

    @cached_property
    def radius(self) -> float:
        """Of the upright cylinder about the centre that holds the object."""
        return max(float(np.hypot(*(np.abs(part.center[:2]) + part.half[:2]))) for part in self._solids)

    @cached_property
    def _solids(self) -> list[Part]:
        return [part for part in self.item.parts() if part.solid]


def stand(item: SceneObject, support: Placed | None = None) -> Placed:
    """Put an object on the table, or on top of `support`."""
    if support is None:
        return Placed(item, yawed((*(item.position or ()), 0.0), item.yaw))
    return Placed(item, yawed((*(item.position or support.center[:2]), support.top), item.yaw))


class Lighting(_Checked):
    direction: Vec3 = (-0.3, 0.3, 0.9)
    """Towards the light."""
    ambient: Share = 0.5
    diffuse: Share = 0.55
    tint: Rgb = (1.0, 1.0, 1.0)
    table: Rgb = (0.62, 0.52, 0.40)


class Event(_Checked):
    """Someone moves an object to another place on the table."""

    at_seconds: Annotated[float, Field(ge=0)]
    object: str
    position: tuple[Offset, Offset]


class Scene(_Checked):
    instruction: str
    objects: tuple[SceneObject, ...] = ()
    answer: str | tuple[str, ...] | None = None
    """The name of the object that scores, or one for each step; None when the target is absent."""
    events: tuple[Event, ...] = ()
    lighting: Lighting = Lighting()

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        names = [item.name for item in self.objects]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two objects are named {name!r}; give each its own name")
        for name in (*self._answers, *(item.on for item in self.objects), *(event.object for event in self.events)):
            if name is not None and name not in names:
                raise unknown("object", name, names)
        self.placed()
        return self

    @property
    def _answers(self) -> tuple[str, ...]:
        return (self.answer,) if isinstance(self.answer, str) else self.answer or ()

    def answers(self, query: Query) -> set[str]:
        """The objects that satisfy one step: the scene's answer to its own words, and otherwise all that fit."""
        given = {name for own, name in zip(parse(self.instruction), self._answers, strict=False) if own == query}
        return given or {item.name for item in self.objects if item.fits(query)}

    def placed(self) -> list[Placed]:
        """Every object at its starting pose, in the scene's order."""
        done: dict[str, Placed] = {}
        while waiting := [item for item in self.objects if item.name not in done]:
            ready = [item for item in waiting if item.on is None or item.on in done]
            if not ready:
                raise ValueError(f"{' and '.join(item.name for item in waiting)} rest on each other in a circle")
            done |= {item.name: stand(item, done[item.on] if item.on else None) for item in ready}
        return [done[item.name] for item in self.objects]
