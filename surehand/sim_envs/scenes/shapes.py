"""The kinds of object, each built from a few primitives, and their colours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from surehand.robot.poses import Array, from_rotation, pose, shifted, transform, yawed
from surehand.sim_envs.meshes.mesh import Mesh, spread_directions

Size = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # xyzw

COLORS: dict[str, tuple[float, float, float]] = {
    "red": (0.80, 0.09, 0.08),
    "green": (0.12, 0.60, 0.17),
    "blue": (0.10, 0.25, 0.82),
    "yellow": (0.93, 0.84, 0.12),
    "orange": (0.96, 0.46, 0.06),
    "purple": (0.52, 0.16, 0.68),
    "white": (0.92, 0.92, 0.90),
    "black": (0.08, 0.08, 0.09),
}
SHELF_BOARD_THICKNESS = 0.012  # metres, like the other lengths below
MUG_WALL, MUG_STAVES = 0.005, 12  # the wall's thickness, and the number of flat boxes that draw it
MAX_SOLID_MUG = 0.09  # the diameter up to which a mug collides as a solid, which simulates much faster
DISH_STAVES = 16  # the number of flat boxes in the wall of a bowl or a plate
COVER_WALL, KNOB_RADIUS, KNOB_HEIGHT = 0.004, 0.012, 0.035
# A label spans this angle to each side of its direction, and lies between these fractions of the height.
LABEL_HALF_ANGLE, LABEL_BAND = np.radians(48), (0.2, 0.58)
MUG_HANDLE_REACH = 0.022  # how far the handle projects

_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_CIRCLE = np.array([(np.cos(angle), np.sin(angle), height) for height in (-0.99, 0, 0.99) for angle in _CIRCLE_ANGLES])
_SQUARE = np.clip(_CIRCLE * (np.sqrt(2), np.sqrt(2), 1), -1, 1)
_BALL = spread_directions(138)


@dataclass(frozen=True)
class Part:
    """A primitive in the object's frame, whose origin is the centre of its underside. A cylinder's axis is z."""

    shape: Literal["box", "cylinder", "ellipsoid", "mesh"]
    half: Size
    center: Size
    yaw: float = 0.0
    solid: bool = True
    visible: bool = True
    mesh: Mesh | None = None
    orientation: Quaternion | None = None
    """The orientation of the whole object, applied after `yaw`. A mesh has it applied to its vertices instead."""

    @cached_property
    def T_object_part(self) -> Array:
        if self.orientation is None:
            return yawed(self.center, self.yaw)
        return pose(self.center, self.orientation) @ yawed((0, 0, 0), self.yaw)

    def reach(self, directions: Array) -> Array:
        """How far the solid extends from the object's origin along unit vectors (N, 3)."""
        scaled = np.abs(directions @ self.T_object_part[:3, :3] * self.half)
        if self.mesh is not None:
            own = (directions @ self.mesh.hull.points.T).max(axis=1)
        elif self.shape == "cylinder":
            own = np.hypot(scaled[:, 0], scaled[:, 1]) + scaled[:, 2]
        else:
            own = np.linalg.norm(scaled, ord=1 if self.shape == "box" else 2, axis=1)
        return own + directions @ self.center

    def outline(self) -> Array:
        """(N, 3) points in the object's frame: rings at three heights, or points on the edges of a mesh's hull."""
        if self.orientation is not None or self.yaw:
            points = {"box": _SQUARE, "cylinder": _CIRCLE, "ellipsoid": _BALL}[self.shape]
            return transform(self.T_object_part, points * self.half)
        if self.mesh is None:
            return (_SQUARE if self.shape == "box" else _CIRCLE) * self.half + self.center
        corners, triangles = self.mesh.hull.points, self.mesh.hull.simplices
        edges = corners[np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)]
        between = [edges[:, 0] * share + edges[:, 1] * (1 - share) for share in (0.25, 0.5, 0.75)]
        # Clipped, so that rounding puts no point below the table.
        return np.clip(np.vstack([corners, *between]), np.negative(self.half), self.half) + self.center

    @cached_property
    def radius(self) -> float:
        """The radius of a vertical cylinder about the object's origin that contains the part."""
        if self.mesh is not None:
            return float(np.linalg.norm(self.mesh.vertices[:, :2] + self.center[:2], axis=1).max())
        if self.orientation is not None:
            return math.hypot(*self.center[:2]) + math.hypot(*self.half)
        if self.yaw:
            return math.hypot(*self.center[:2]) + math.hypot(*self.half[:2])
        return math.hypot(abs(self.center[0]) + self.half[0], abs(self.center[1]) + self.half[1])


def _box(x: float, y: float, z: float) -> list[Part]:
    return [Part("box", (x / 2, y / 2, z / 2), (0, 0, z / 2))]


def _can(x: float, y: float, z: float) -> list[Part]:
    return [Part("cylinder", (x / 2, y / 2, z / 2), (0, 0, z / 2))]


def _ball(x: float, y: float, z: float) -> list[Part]:
    return [Part("ellipsoid", (x / 2, y / 2, z / 2), (0, 0, z / 2))]


def _bottle(x: float, y: float, z: float) -> list[Part]:
    r, body = x / 2, 0.6 * z
    return [
        Part("cylinder", (r, r, body / 2), (0, 0, body / 2)),
        Part("ellipsoid", (r, r, 0.17 * z), (0, 0, body)),
        Part("cylinder", (0.45 * r, 0.45 * r, (z - body) / 2), (0, 0, (z + body) / 2)),
    ]


def _dish(x: float, y: float, z: float, staves: int = DISH_STAVES, solid: bool = True) -> list[Part]:
    """A round floor with an upright wall."""
    r, w = x / 2, MUG_WALL / 2
    stave, ring = (w, r * np.tan(np.pi / staves), z / 2), r - w
    angles = np.linspace(0, 2 * np.pi, staves, endpoint=False)
    return [
        Part("cylinder", (ring, ring, w), (0, 0, w), solid=solid),
        *(Part("box", stave, (ring * np.cos(a), ring * np.sin(a), z / 2), a, solid=solid) for a in angles),
    ]


def _mug(x: float, y: float, z: float) -> list[Part]:
    """A mug, which only looks hollow unless it is wide. The size excludes the handle, which projects along +x."""
    r, w, hollow = x / 2, MUG_WALL / 2, x > MAX_SOLID_MUG
    return [
        *([] if hollow else [Part("cylinder", (r, r, z / 2), (0, 0, z / 2), visible=False)]),
        *_dish(x, y, z, MUG_STAVES, solid=hollow),
        *(
            Part("box", (MUG_HANDLE_REACH / 2, 0.005, 0.003), (r + MUG_HANDLE_REACH / 2 - w, 0, h * z))
            for h in (0.25, 0.8)
        ),
        Part("box", (0.003, 0.005, 0.275 * z), (r + MUG_HANDLE_REACH - w - 0.003, 0, 0.525 * z)),
    ]


def _shelf(x: float, y: float, z: float) -> list[Part]:
    """A roof held by a back board at -x; the other three sides are open."""
    return [
        Part("box", (SHELF_BOARD_THICKNESS / 2, y / 2, z / 2), ((SHELF_BOARD_THICKNESS - x) / 2, 0, z / 2)),
        Part("box", (x / 2, y / 2, SHELF_BOARD_THICKNESS / 2), (0, 0, z - SHELF_BOARD_THICKNESS / 2)),
    ]


def _cover(x: float, y: float, z: float) -> list[Part]:
    """An upturned tub with a knob on top to lift it by. The size includes the knob."""
    t, h = COVER_WALL / 2, (z - KNOB_HEIGHT) / 2
    return [
        *(Part("box", (t, y / 2, h), (side * (x / 2 - t), 0, h)) for side in (-1, 1)),
        *(Part("box", (x / 2, t, h), (0, side * (y / 2 - t), h)) for side in (-1, 1)),
        Part("box", (x / 2, y / 2, t), (0, 0, 2 * h - t)),
        Part("cylinder", (KNOB_RADIUS, KNOB_RADIUS, KNOB_HEIGHT / 2), (0, 0, z - KNOB_HEIGHT / 2)),
    ]


@dataclass(frozen=True)
class Kind:
    parts: Callable[[float, float, float], list[Part]]
    size: Size
    """Full extents when a scene gives none."""
    round: bool = True
    flat_top: bool = False
    hollow_above: float = math.inf
    """The diameter above which other objects can go inside."""


KINDS = {
    "box": Kind(_box, (0.05, 0.05, 0.05), round=False, flat_top=True),
    "can": Kind(_can, (0.05, 0.05, 0.10), flat_top=True),
    "ball": Kind(_ball, (0.05, 0.05, 0.05)),
    "bottle": Kind(_bottle, (0.05, 0.05, 0.13)),
    "mug": Kind(_mug, (0.06, 0.06, 0.07), flat_top=True, hollow_above=MAX_SOLID_MUG),
    "cover": Kind(_cover, (0.09, 0.09, 0.11), round=False),
    "shelf": Kind(_shelf, (0.10, 0.18, 0.17), round=False, flat_top=True),
    "bowl": Kind(_dish, (0.15, 0.15, 0.05), hollow_above=0.0),
    "plate": Kind(_dish, (0.18, 0.18, 0.015), hollow_above=0.0),
}
TRAINED_KINDS = ("box", "can", "ball", "bottle", "mug", "cover", "shelf")
"""The kinds that the embedded grounder is trained to tell apart."""


@lru_cache(maxsize=256)
def turned(kind: Kind, size: Size, orientation: Quaternion) -> tuple[tuple[Part, ...], Size, Array]:
    """Rotate a kind's parts and stand them on the origin. Returns the parts, their full extents and the transform."""
    parts, R = kind.parts(*size), pose((0, 0, 0), orientation)[:3, :3]
    high, low = (sign * np.max([part.reach(sign * R) for part in parts if part.solid], axis=0) for sign in (1, -1))
    T = shifted(from_rotation(R, -(low + high) / 2), (0, 0, (high[2] - low[2]) / 2))
    moved = (
        replace(part, center=tuple(transform(T, np.array(part.center))), orientation=orientation) for part in parts
    )
    return tuple(moved), tuple((high - low).tolist()), T
