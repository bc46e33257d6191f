"""The points seen of one thing, and the shape that they suggest."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numba import njit

from surehand.forking import SharedOnFork
from surehand.perception.geometry.appearance import SAME_COLOR, likeness, main_color, share_of
from surehand.perception.geometry.outline import depth_inside, furthest, hull
from surehand.robot.poses import Array, lengths
from surehand.robot.skin import thin

SPACING = 0.004  # metres between kept points
PLAIN = 0.75  # share of a thing's points that have its main colour, below which it is printed
ALIKE = 0.3  # `likeness` of two plain surfaces from which they may be one thing's
CROWN = 0.006  # metres below its highest point that count as an object's top
STEP = 0.03  # metres by which the tops of two parts of one thing seldom differ
BULGE = 0.015  # metres of breadth; a thinner cloud may be a lone face
APPENDAGE = 0.035  # metres; a neck, a knob or a handle is made for fingers to close round, and is narrower
REACH = 0.05  # metres of gap that may part two pieces of one thing
TOUCHING = 0.008  # metres within which two clouds touch


@dataclass(frozen=True, eq=False)
class Cloud(SharedOnFork):
    points: Array
    """(N, 3) in the base frame."""
    colors: Array = field(default_factory=lambda: np.zeros(4))
    """(N, 4) as `color_features`; or (4,), for all the points."""

    def __post_init__(self) -> None:
        if self.colors.ndim == 1:
            object.__setattr__(self, "colors", np.broadcast_to(self.colors, (len(self.points), 4)))

    @staticmethod
    def union(clouds: "list[Cloud]") -> "Cloud":
        rows = thin(np.concatenate([np.hstack([cloud.points, cloud.colors]) for cloud in clouds]), SPACING)
        return Cloud(np.ascontiguousarray(rows[:, :3]), rows[:, 3:].astype(np.float32))

    def only(self, kept: Array) -> "Cloud":
        """With the points that a mask (N,) keeps."""
        return Cloud(self.points.compress(kept, axis=0), self.colors.compress(kept, axis=0))

    def trimmed(self) -> "Cloud":
        """Without the slivers of neighbours that a plain box or tin picks up: other colours, outside its outline."""
        own = lengths(self.colors - self.color) < SAME_COLOR
        if own.all() or own.mean() < PLAIN or not (body := self.only(own)).flat_topped:
            return self
        return self.only(own | (depth_inside(body.footprint, self.points[:, :2]) > -SPACING / 2))

    @cached_property
    def color(self) -> Array:
        """The main colour of its upper half: an object's own colour is likelier to show on top than on a side."""
        return main_color(self.colors.compress(self.points[:, 2] >= (self.top + self.bottom) / 2, axis=0))

    @cached_property
    def printed(self) -> bool:
        """Whether it has several colours, so that it may look different from each side."""
        return share_of(self.color, self.colors) < PLAIN

    @cached_property
    def footprint(self) -> Array:
        """(M, 2) corners of the convex hull, seen from above."""
        return hull(self.points)

    @cached_property
    def diameter(self) -> float:
        return furthest(self.footprint, self.footprint)

    @cached_property
    def breadth(self) -> float:
        """The footprint's narrow side."""
        return float(min(cv2.minAreaRect(self.footprint.astype(np.float32))[1]))

    @cached_property
    def top(self) -> float:
        return top_of(self.points)

    @cached_property
    def bottom(self) -> float:
        return float(self.points[:, 2].min())

    @cached_property
    def center(self) -> Array:
        return (self._bounds[0] + self._bounds[1]) / 2

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return bounds(self.points)

    @cached_property
    def _place(self) -> list[float]:
        return self.center[:2].tolist()

    @cached_property
    def _by_x(self) -> Array:
        return self.points.take(self.points[:, 0].argsort(), axis=0).astype(float)

    @cached_property
    def mirrored(self) -> Array:
        """The points turned half round the upright axis through the middle of the top: a guess at the far side."""
        x, y = cv2.minAreaRect(hull(above(self.points, self.top - CROWN)).astype(np.float32))[0]
        return np.column_stack([2 * x - self.points[:, 0], 2 * y - self.points[:, 1], self.points[:, 2]])

    @cached_property
    def flat_topped(self) -> bool:
        """Whether its top is level and spans most of its outline."""
        crown, whole = (
            outline.astype(np.float32) for outline in (hull(above(self.points, self.top - CROWN)), self.footprint)
        )
        return cv2.contourArea(crown) > 0.7 * cv2.contourArea(whole)

    def same_color(self, other: "Cloud") -> bool:
        """Whether colour gives no reason to think them two things."""
        return (self.printed and other.printed) or likeness(self.colors, other.colors) > ALIKE

    def within_reach(self, other: "Cloud") -> bool:
        """A cheap test that fails only for clouds that are well apart."""
        return math.dist(self._place, other._place) < (self.diameter + other.diameter) / 2 + REACH

    def share_near(self, other: "Cloud", distance: float) -> float:
        """The share of this cloud's points that lie within `distance` of the other's."""
        (low, high), (other_low, other_high) = self._bounds, other._bounds
        if np.maximum(low - other_high, other_low - high).max() > distance:
            return 0.0
        return _count_near(self._by_x, other._by_x, distance) / len(self.points)

    def nests_with(self, other: "Cloud") -> bool:
        """Whether the two take up the same place, as the near and far walls of a cup do."""
        lower, higher = sorted((self, other), key=lambda cloud: cloud.top)
        if higher.bottom > lower.top - min(0.012, (lower.top - lower.bottom) / 2):
            return False  # one is on top of the other
        joint = max(self.diameter, other.diameter, furthest(self.footprint, other.footprint))
        growth = 1.4 if higher.top - lower.top < 0.008 else 1.2  # parts of one rim may overlap less
        compact = joint < growth * max(self.diameter, other.diameter) + 0.004
        comparable = min(self.diameter, other.diameter) > joint / 2  # a long thing's outline takes in its neighbours
        return bool(compact and comparable and self._overlaps(other)) and not lower._stands_free_of(higher)

    def _overlaps(self, other: "Cloud") -> bool:
        """Whether the two share their outline from above, or face each other as the walls of a cup do."""
        joint = Cloud(np.concatenate([self.points, other.points]))
        if joint.diameter < min(1.5 * joint.breadth, 3.5 * (joint.top - joint.bottom)):
            return True
        small, large = sorted((self, other), key=lambda cloud: cloud.diameter)
        return bool(np.mean(depth_inside(large.footprint, small.points[:, :2]) > -TOUCHING / 2) > 0.5)

    def _stands_free_of(self, taller: "Cloud") -> bool:
        """Whether this is a body of its own, though the outline of the other takes it in, as a shelf's does."""
        return taller.top - self.top > STEP and self.breadth > BULGE and self.share_near(taller, TOUCHING) == 0

    def encloses(self, other: "Cloud") -> bool:
        """Whether the other lies on or in this one, as its far face does."""
        inside = depth_inside(self.footprint, other.points[:, :2]) > -0.008
        inside &= (other.points[:, 2] < self.top + 0.004) & (other.points[:, 2] > self.bottom + 0.004)
        return bool(inside.mean() > 0.7) and other.share_near(self, TOUCHING) > 0 and not other._stands_free_of(self)

    def stands_over(self, other: "Cloud") -> bool:
        """Whether the other lies within this one's outline, seen from above, and no higher."""
        inside = depth_inside(self.footprint, other.points[:, :2]) > -0.008
        return other.top < self.top + 0.004 and bool(inside.mean() > 0.9)

    def rests_on(self, other: "Cloud") -> bool:
        """Whether this starts where the other ends, and lies over it."""
        least = 0.016 if self.same_color(other) else 0.006  # a thinner slab of one colour is the other's own top
        sunk = min(TOUCHING, other.top / 3)
        if not (other.top < self.top - least and self.bottom > other.top - sunk and self.within_reach(other)):
            return False
        return bool(
            depth_inside(self.footprint, other.center[:2]) > -0.012
            or depth_inside(other.footprint, self.center[:2]) > 0
        )

    def continues(self, other: "Cloud") -> bool:
        """Whether the two are low and lie end to end in one slender line, as a blade and its handle do."""
        if max(self.top, other.top) > 1.3 * APPENDAGE:
            return False
        joint, (short, long) = (
            Cloud(np.concatenate([self.points, other.points])),
            sorted((self.diameter, other.diameter)),
        )
        in_line = joint.breadth < min(max(self.breadth, other.breadth) + TOUCHING, 1.5 * APPENDAGE)
        return in_line and joint.diameter > max(long + 0.4 * short, 3.5 * joint.breadth)

    def burdens(self, other: "Cloud") -> bool:
        """Whether this is a loose thing on top of the other. A slim part of the other's colour is its neck or knob."""
        return self.rests_on(other) and (self.diameter > APPENDAGE or not self.same_color(other))


def above(points: Array, height: float) -> Array:
    """Those of points (N, 3) that are higher."""
    return points.compress(points[:, 2] > height, axis=0)


def top_of(points: Array) -> float:
    """The height that 99% of points (N, 3) are below."""
    return quantile(points[:, 2], 0.99)


def quantile(values: Array, share: float) -> float:
    """`np.quantile` of (N,), without its overhead."""
    ranked, rank = np.sort(values), share * (len(values) - 1)
    low, high = ranked[math.floor(rank)], ranked[math.ceil(rank)]
    return float(low + (high - low) * (rank % 1))


def bounds(points: Array) -> tuple[Array, Array]:
    """The low and the high corner of the box round points (N, D)."""
    rows = np.ascontiguousarray(points.T)  # numpy reduces long rows far quicker than short ones
    return rows.min(axis=1), rows.max(axis=1)


@njit(cache=True)
def _count_near(points: Array, others: Array, distance: float) -> int:
    """How many of `points` have one of `others` within `distance`. Both are sorted by x."""
    count = start = 0
    for p in range(len(points)):
        while start < len(others) and others[start, 0] < points[p, 0] - distance:
            start += 1
        for q in range(start, len(others)):
            x, y, z = others[q, 0] - points[p, 0], others[q, 1] - points[p, 1], others[q, 2] - points[p, 2]
            if x > distance:
                break
            if x * x + y * y + z * z < distance * distance:
                count += 1
                break
    return count
