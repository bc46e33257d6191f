"""The value types that profiles and other stored records share."""

from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from surehand.forking import SharedOnFork
from surehand.robot.poses import Array

Vec3 = tuple[float, float, float]
Length = Annotated[float, Field(gt=0, lt=5, description="metres")]
Size = tuple[Length, Length, Length]
Offset = Annotated[float, Field(gt=-5, lt=5, description="metres")]
Position = tuple[Offset, Offset, Offset]
T = TypeVar("T")

# An optional key is left out of the dump when unset. Certificates hash the dump, so a new key must not change it.
IF_GIVEN = Field(default=None, exclude_if=lambda value: value is None)
CACHED_ARMS = 16  # the size of caches that are keyed on an arm or its profile; a suite of teams alternates among many
FLOOR_SAMPLES = 9  # points along each side of a box's floor, for tests of what a camera has in view


class Record(SharedOnFork, BaseModel):
    """Immutable validated data, in which an unknown key or a NaN is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def plain_name(name: str) -> str:
    """Return a name in lower case with single spaces, which is the form in which names are compared."""
    return " ".join(name.lower().split())


def tables_by_name(tables: Any) -> dict[str, Any]:
    """Return, by their plain names, tables such as `[places.NAME]`. `NAME = false` removes an inherited table."""
    if tables is False:
        return {}
    if not isinstance(tables, dict) or not all(isinstance(v, dict | Record) or v is False for v in tables.values()):
        raise ValueError('give each one a table with its name in the header, as in [places."tray"] or [cameras.top]')
    spelt: dict[str, str] = {}
    for name in tables:
        if not (plain := plain_name(str(name))):
            raise ValueError("a name is empty")
        if spelt.setdefault(plain, name) != name:
            raise ValueError(f"the names {spelt[plain]!r} and {name!r} differ only in case or spacing; rename one")
    return {plain_name(str(name)): table for name, table in tables.items() if table is not False}


class _HashableDict(dict[str, T]):
    """A dictionary inside a `Record`. Records are keys of caches, so it can be hashed and must never be changed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


Named = Annotated[dict[str, T], BeforeValidator(tables_by_name), AfterValidator(lambda tables: _HashableDict(tables))]
"""Tables under names that the user chooses."""


class Box(Record):
    """An axis-aligned box in the base frame."""

    low: Position
    high: Position

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(a >= b for a, b in zip(self.low, self.high, strict=True)):
            raise ValueError(f"low {self.low} must be below high {self.high} on every axis")
        return self

    @property
    def center(self) -> Array:
        return np.add(self.low, self.high) / 2

    @property
    def size(self) -> Array:
        return np.subtract(self.high, self.low)

    def contains(self, points: Array) -> Array:
        inside = (points >= np.array(self.low)) & (points <= np.array(self.high))
        return inside[..., 0] & inside[..., 1] & inside[..., 2]  # several times faster than `all` on a short axis

    def is_over(self, spots: Array) -> Array:
        """Return which of the table's spots (..., 2) lie under or in the box."""
        return np.all((spots > self.low[:2]) & (spots < self.high[:2]), axis=-1)

    def overlaps_from_above(self, other: "Box") -> bool:
        return all(self.low[i] < other.high[i] and other.low[i] < self.high[i] for i in (0, 1))

    def floor_points(self) -> Array:
        """Return a grid of points (N, 3) that spans the box's floor."""
        x, y = np.meshgrid(*(np.linspace(self.low[i], self.high[i], FLOOR_SAMPLES) for i in (0, 1)))
        return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, self.low[2])])
