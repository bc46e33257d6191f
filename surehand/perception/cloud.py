"""The points seen of one thing, and the shape that they suggest."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numba import njit

from surehand.perception.outline import depth_inside, furthest, hull
from surehand.robot.poses import Array, lengths
from surehand.robot.skin import thin

SPACING = 0.004  # metres between kept points
SAME_COLOR = 0.17  # distance in `color_features` that shading alone does not exceed
PRINTED = 0.25  # share of a thing's points that are not of its own colour, beyond which it has none
CROWN = 0.006  # metres below its highest point that count as an object's top
STEP = 0.03  # metres by which the tops of two parts of one thing seldom differ
BULGE = 0.015  # metres of breadth; a thinner cloud may be a lone face
TOUCHING = 0.008  # metres within which two clouds touch
SLAB = 0.068  # a thing narrower than this is solid, however long
COMPACT = 0.11  # a footprint of a smaller diameter is one graspable thing, and too small to shelter another


def color_features(rgb: Array) -> Array:
    """(..., 4): the colour's direction, which shading leaves alone, and a little of its brightness."""
    channels = np.ascontiguousarray(rgb.reshape(-1, 3).T, np.float32) + 20  # keeps sensor noise from giving black a hue
    length = np.sqrt(np.square(channels).sum(axis=0))
    return np.stack([*(channels / length), 0.16 * np.log(length)], axis=-1).reshape(*rgb.shape[:-1], 4)


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Array
    """(N, 3) in the base frame."""
    color: Array
    """As `color_features`."""
    printed: bool = False
    """It has many colours, so that `color` is only their mean, and differs from side to side."""

    def __deepcopy__(self, memo: object) -> "Cloud":
        return self

    @staticmethod
    def of(points: Array, colors: Array) -> "Cloud":
        """A cloud with the colour of its upper third, which is clear of labels."""
        heights = points[:, 2].copy()
        top = heights.max()
        upper = (heights >= top - (top - heights.min()) / 3).astype(colors.dtype)
        return Cloud(points, upper @ colors / upper.sum())

    @staticmethod
    def maybe_printed(points: Array, colors: Array) -> "Cloud":
        color = Cloud.of(points, colors).color
        return Cloud(points, color, bool(np.mean(lengths(colors - color) > SAME_COLOR) > PRINTED))

    @staticmethod
    def union(clouds: "list[Cloud]") -> "Cloud":
        sizes = np.array([len(cloud.points) for cloud in clouds], float)
        color = sizes @ np.array([cloud.color for cloud in clouds]) / sizes.sum()
        points = thin(np.concatenate([cloud.points for cloud in clouds]), SPACING)
        return Cloud(points, color, any(cloud.printed for cloud in clouds))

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

    def same_color(self, other: "Cloud") -> bool:
        """Whether colour gives no reason to think them two things."""
        return self.printed or other.printed or math.dist(self.color.tolist(), other.color.tolist()) < SAME_COLOR

    def within_reach(self, other: "Cloud") -> bool:
        """A cheap test that fails only for clouds that are well apart."""
        return math.dist(self._place, other._place) < (self.diameter + other.diameter) / 2 + 0.03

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
        compact = joint < min(COMPACT, growth * max(self.diameter, other.diameter) + 0.004)
        return bool(compact) and not lower._stands_free_of(higher)

    def _stands_free_of(self, taller: "Cloud") -> bool:
        """Whether this is a body of its own, though the outline of the other takes it in, as a shelf's does."""
        return taller.top - self.top > STEP and self.breadth > BULGE and self.share_near(taller, TOUCHING) == 0

    @property
    def solid(self) -> bool:
        """Whether it is too small or too thin to shelter another thing. A larger one is hollow until seen all round."""
        return self.diameter < COMPACT or self.breadth < SLAB

    def encloses(self, other: "Cloud") -> bool:
        """Whether the other lies on or in this solid, as its far face does."""
        if not self.solid:
            return False
        inside = depth_inside(self.footprint, other.points[:, :2]) > -0.008
        inside &= (other.points[:, 2] < self.top + 0.004) & (other.points[:, 2] > self.bottom + 0.004)
        return bool(inside.mean() > 0.7) and not other._stands_free_of(self)

    def stands_over(self, other: "Cloud") -> bool:
        """Whether the other lies within this one's outline, seen from above, and no higher."""
        inside = depth_inside(self.footprint, other.points[:, :2]) > -0.008
        return other.top < self.top + 0.004 and bool(inside.mean() > 0.9)

    def rests_on(self, other: "Cloud") -> bool:
        """Whether this starts where the other ends, and lies over it."""
        least = 0.016 if self.same_color(other) else 0.006  # a thinner slab of one colour is the other's own top
        if not (other.top < self.top - least and self.bottom > other.top - 0.008 and self.within_reach(other)):
            return False
        return bool(
            depth_inside(self.footprint, other.center[:2]) > -0.012
            or depth_inside(other.footprint, self.center[:2]) > 0
        )

    def could_be_print_on(self, body: "Cloud") -> bool:
        """Whether this takes up no room of its own, as a label on the side of `body` does not."""
        return self.top < body.top - 0.004 and self.nests_with(body)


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
