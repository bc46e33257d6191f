"""The value types that profiles and other stored records share."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from surehand.forking import SharedOnFork
from surehand.robot.poses import Array

Vec3 = tuple[float, float, float]
Length = Annotated[float, Field(gt=0, lt=5, description="metres")]
Size = tuple[Length, Length, Length]
Offset = Annotated[float, Field(gt=-5, lt=5, description="metres")]
Position = tuple[Offset, Offset, Offset]


class Record(SharedOnFork, BaseModel):
    """Immutable validated data, in which an unknown key or a NaN is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
        return np.all((points >= self.low) & (points <= self.high), axis=-1)
