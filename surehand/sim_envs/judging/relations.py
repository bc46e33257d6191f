"""Whether one object is in, on or next to another, by their true shapes. This shares no code with the controller."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from surehand.robot.poses import UP, Array, transform, yawed
from surehand.robot.values import Box
from surehand.sim_envs.meshes.mesh import spread_directions
from surehand.sim_envs.scenes.scene import SceneObject

MAX_NEXT_TO_GAP = 0.085  # metres between two outlines, seen from above
MAX_CONTACT_GAP = 0.005  # metres; shapes this close touch
LEVEL_TOLERANCE = 0.008  # metres by which two surfaces may differ in height and still count as level
MIN_RISE = 0.002  # metres; an object that stands on another has its underside at least this much higher
MIN_SUNK_SHARE = 0.25  # of the lower of the two heights; an object is in a vessel if it is this far below the rim
_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)
_LEVEL = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES])
_AROUND = np.vstack([_LEVEL, UP, -UP, spread_directions(400)])


class Shape:
    """An object in any pose, measured by its convex hull."""

    def __init__(self, item: SceneObject, T_base_object: Array) -> None:
        self.item, self.T_base_object = item, T_base_object
        self.center = transform(T_base_object, np.array([0, 0, item.extents[2] / 2]))

    @classmethod
    def of_box(cls, box: Box) -> "Shape":
        item = SceneObject.model_construct(name="place", kind="box", size=tuple(box.size))
        return cls(item, yawed((*box.center[:2], box.low[2]), 0.0))

    def reach(self, directions: Array) -> Array:
        """How far the solid extends from the base frame's origin along unit vectors (N, 3)."""
        own = directions @ self.T_base_object[:3, :3]
        reaches = np.max([part.reach(own) for part in self.item.parts() if part.solid], axis=0)
        return reaches + directions @ self.T_base_object[:3, 3]

    @cached_property
    def top(self) -> float:
        return float(self.reach(UP[None])[0])

    @cached_property
    def bottom(self) -> float:
        return -float(self.reach(-UP[None])[0])

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def gap(self, other: "Shape") -> float:
        """The distance between the two outlines, seen from above. It is negative if they overlap."""
        return float((-self.reach(_LEVEL) - other.reach(-_LEVEL)).max())

    def rests_on(self, other: "Shape") -> bool:
        """Whether this object stands directly on the other, or inside it."""
        if self.bottom < other.bottom + min(MIN_RISE, other.height / 2):
            return False
        if (_LEVEL @ self.center > other.reach(_LEVEL)).any():
            return False
        may_be_hollow = other.item.hollow or other.item.mesh is not None
        if not may_be_hollow and self.bottom < other.top - LEVEL_TOLERANCE:
            return False
        return bool((-self.reach(_AROUND) - other.reach(-_AROUND)).max() < MAX_CONTACT_GAP)

    def sits_in(self, other: "Shape") -> bool:
        return self.rests_on(other) and other.top - self.bottom > MIN_SUNK_SHARE * min(self.height, other.height)


def holds(shape: Shape, relation: str, anchor: Shape, others: Iterable[Shape] = ()) -> bool:
    """Whether `shape` is "in", "on" or "next to" `anchor`. It may be in or on it by way of a pile of `others`."""
    if relation == "next to":
        on_table = shape.bottom < LEVEL_TOLERANCE and not (shape.rests_on(anchor) or anchor.rests_on(shape))
        return on_table and shape.gap(anchor) <= MAX_NEXT_TO_GAP
    if shape.sits_in(anchor) if relation == "in" else shape.rests_on(anchor):
        return True
    lower = [other for other in others if other.bottom < shape.bottom]
    return any(shape.rests_on(other) and holds(other, relation, anchor, lower) for other in lower)
