"""The point cloud of one object, its shape measurements, and tests of how two clouds relate."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numba import njit

from surehand.forking import SharedOnFork
from surehand.perception.geometry.appearance import SAME_COLOR_DISTANCE, likeness, main_color, share_among, share_of
from surehand.perception.geometry.outline import depth_inside, furthest, hull
from surehand.robot.poses import Array, lengths

POINT_SPACING = 0.004  # metres between the points that `Cloud.union` keeps
MIN_COLOR_SHARE = 0.3  # the least share of a new surface that must be in the colours of a plain object
MIN_PLAIN_SHARE = 0.75  # an object is plain if this fraction of its points has its main colour; otherwise it is printed
MIN_PLAIN_LIKENESS = 0.3  # two plain surfaces with a higher colour `likeness` may belong to one object
TOP_THICKNESS = 0.006  # metres; points this close to an object's highest point form its top
MAX_TOP_DIFFERENCE = 0.03  # metres; the tops of two parts of one object seldom differ more in height
MIN_SOLID_BREADTH = 0.015  # metres; a cloud with less breadth may be a single face rather than a solid
APPENDAGE_WIDTH = (
    0.035  # metres; necks, knobs and handles are narrower than this, so that fingers can close around them
)
MAX_NECK_RATIO = 0.8  # a neck and its cap are at most this fraction of the diameter of the body
MAX_PIECE_GAP = 0.05  # metres; the widest gap between two pieces of one object
TOUCH_DISTANCE = 0.008  # metres; two clouds closer than this touch


@dataclass(frozen=True, eq=False)
class Cloud(SharedOnFork):
    """The coloured points seen of one object, or of a piece of an object. Lengths are in metres."""

    points: Array
    """(N, 3) in the base frame."""
    colors: Array = field(default_factory=lambda: np.zeros(4))
    """(N, 4) `color_features`. A single colour (4,) is applied to all the points."""

    def __post_init__(self) -> None:
        if self.colors.ndim == 1:
            object.__setattr__(self, "colors", np.broadcast_to(self.colors, (len(self.points), 4)))

    @staticmethod
    def union(clouds: "list[Cloud]") -> "Cloud":
        """Merge clouds, and thin the result to `POINT_SPACING`."""
        points = np.concatenate([cloud.points for cloud in clouds], dtype=float)
        colors = np.concatenate([cloud.colors for cloud in clouds], dtype=float)
        cubes = np.floor(points / POINT_SPACING).astype(np.int64)
        keys = (cubes[:, 0] << 40) + (cubes[:, 1] << 20) + cubes[:, 2]
        order = keys.argsort(kind="stable")
        return Cloud(_means(points, keys, order), _means(colors, keys, order).astype(np.float32))

    def only(self, kept: Array) -> "Cloud":
        """Return a cloud of the points where the mask `kept` (N,) is true."""
        return Cloud(self.points.compress(kept, axis=0), self.colors.compress(kept, axis=0))

    def trimmed(self) -> "Cloud":
        """Remove slivers of neighbouring objects: points of another colour that lie outside the footprint.

        Only a plain, flat-topped object such as a box or a tin is trimmed.
        """
        own = lengths(self.colors - self.color) < SAME_COLOR_DISTANCE
        if own.all() or own.mean() < MIN_PLAIN_SHARE or not (body := self.only(own)).flat_topped:
            return self
        return self.only(own | (depth_inside(body.footprint, self.points[:, :2]) > -POINT_SPACING / 2))

    @cached_property
    def color(self) -> Array:
        """The main colour of the upper half. An object's own colour is more likely to show on top than on a side."""
        return main_color(self.colors.compress(self.points[:, 2] >= (self.top + self.bottom) / 2, axis=0))

    @cached_property
    def printed(self) -> bool:
        """Whether the object has several colours, and so may look different from each side."""
        return share_of(self.color, self.colors) < MIN_PLAIN_SHARE

    def could_be(self, released: "Cloud") -> bool:
        """Whether this new surface could be that object. A printed one may have landed with an unseen side up."""
        return released.printed or share_among(released.colors, self.colors) > MIN_COLOR_SHARE

    @cached_property
    def footprint(self) -> Array:
        """(M, 2) corners of the convex hull, seen from above."""
        return hull(self.points)

    @cached_property
    def diameter(self) -> float:
        """The largest distance across the footprint."""
        return furthest(self.footprint, self.footprint)

    @cached_property
    def breadth(self) -> float:
        """The short side of the smallest rectangle around the footprint."""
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
    def _center_xy(self) -> list[float]:
        return self.center[:2].tolist()

    @cached_property
    def _sorted_by_x(self) -> Array:
        return self.points.take(self.points[:, 0].argsort(), axis=0).astype(float)

    @cached_property
    def mirrored(self) -> Array:
        """A guess at the hidden far side: the points rotated 180 degrees about the top's vertical axis."""
        x, y = cv2.minAreaRect(hull(above(self.points, self.top - TOP_THICKNESS)).astype(np.float32))[0]
        return np.column_stack([2 * x - self.points[:, 0], 2 * y - self.points[:, 1], self.points[:, 2]])

    @cached_property
    def flat_topped(self) -> bool:
        """Whether the top is level and covers most of the footprint."""
        crown, whole = (
            outline.astype(np.float32)
            for outline in (hull(above(self.points, self.top - TOP_THICKNESS)), self.footprint)
        )
        return cv2.contourArea(crown) > 0.7 * cv2.contourArea(whole)

    def same_color(self, other: "Cloud") -> bool:
        """Whether the two clouds could be one object by colour: both are printed, or their colours are alike."""
        return (self.printed and other.printed) or likeness(self.colors, other.colors) > MIN_PLAIN_LIKENESS

    def may_be_near(self, other: "Cloud") -> bool:
        """Whether the clouds may be near each other. This cheap pre-filter rejects only clouds that are far apart."""
        return math.dist(self._center_xy, other._center_xy) < (self.diameter + other.diameter) / 2 + MAX_PIECE_GAP

    def share_near(self, other: "Cloud", distance: float) -> float:
        """The fraction of this cloud's points that lie within `distance` of a point of `other`."""
        return _share_near(self, other, distance)

    def nests_with(self, other: "Cloud") -> bool:
        """Whether the two clouds occupy the same space, as the near and far walls of a cup do."""
        lower, higher = sorted((self, other), key=lambda cloud: cloud.top)
        if higher.bottom > lower.top - min(0.012, (lower.top - lower.bottom) / 2):
            return False  # one cloud is stacked on the other
        joint = max(self.diameter, other.diameter, furthest(self.footprint, other.footprint))
        growth = 1.4 if higher.top - lower.top < 0.008 else 1.2  # two arcs of one rim may overlap less
        compact = joint < growth * max(self.diameter, other.diameter) + 0.004
        # The sizes must be comparable, because a long object's footprint can also contain its neighbours.
        comparable = min(self.diameter, other.diameter) > joint / 2
        return bool(compact and comparable and self._overlaps(other)) and not lower._stands_free_of(higher)

    def _overlaps(self, other: "Cloud") -> bool:
        """Whether the two footprints overlap, or the clouds face each other as the walls of a cup do."""
        joint = Cloud(np.concatenate([self.points, other.points]))
        if joint.diameter < min(1.5 * joint.breadth, 3.5 * (joint.top - joint.bottom)):
            return True
        small, large = sorted((self, other), key=lambda cloud: cloud.diameter)
        return bool(np.mean(depth_inside(large.footprint, small.points[:, :2]) > -TOUCH_DISTANCE / 2) > 0.5)

    def _stands_free_of(self, taller: "Cloud") -> bool:
        """Whether this cloud is a separate object, although it is in the footprint of `taller`, such as a shelf."""
        return (
            taller.top - self.top > MAX_TOP_DIFFERENCE
            and self.breadth > MIN_SOLID_BREADTH
            and self.share_near(taller, TOUCH_DISTANCE) == 0
        )

    def encloses(self, other: "Cloud") -> bool:
        """Whether `other` lies on the surface of this cloud or inside it, as an object's far face does."""
        inside = depth_inside(self.footprint, other.points[:, :2]) > -0.008
        inside &= (other.points[:, 2] < self.top + 0.004) & (other.points[:, 2] > self.bottom + 0.004)
        return (
            bool(inside.mean() > 0.7) and other.share_near(self, TOUCH_DISTANCE) > 0 and not other._stands_free_of(self)
        )

    def stands_over(self, other: "Cloud") -> bool:
        """Whether `other` lies within this cloud's footprint and is no higher than this cloud."""
        inside = depth_inside(self.footprint, other.points[:, :2]) > -0.008
        return other.top < self.top + 0.004 and bool(inside.mean() > 0.9)

    def rests_on(self, other: "Cloud") -> bool:
        """Whether this cloud is stacked on `other`: it lies over `other`, and starts at or above the top of `other`."""
        sunk = min(TOUCH_DISTANCE, other.top / 3)
        if not (other.top < self.top - 0.006 and self.bottom > other.top - sunk and self.may_be_near(other)):
            return False
        if other.top >= self.top - 0.016 and self.same_color(other):  # so thin a slab is just the top of `other`
            return False
        return bool(
            depth_inside(self.footprint, other.center[:2]) > -0.012
            or depth_inside(other.footprint, self.center[:2]) > 0
        )

    def is_in_line_with(self, other: "Cloud") -> bool:
        """Whether the two clouds are low and lie end to end in one narrow line, as a blade and its handle do."""
        if max(self.top, other.top) > 1.3 * APPENDAGE_WIDTH:
            return False
        joint, (short, long) = (
            Cloud(np.concatenate([self.points, other.points])),
            sorted((self.diameter, other.diameter)),
        )
        in_line = joint.breadth < min(max(self.breadth, other.breadth) + TOUCH_DISTANCE, 1.5 * APPENDAGE_WIDTH)
        return in_line and joint.diameter > max(long + 0.4 * short, 3.5 * joint.breadth)

    def is_cap_of(self, other: "Cloud") -> bool:
        """Whether `other` tapers to this cloud as a bottle does to its cap, and so has no top to set a thing on."""
        if not (self.top > other.top and abs(self.bottom - other.top) < 2 * TOUCH_DISTANCE):
            return False
        neck = Cloud(above(other.points, other.top - TOUCH_DISTANCE))
        if not max(neck.diameter, self.diameter) < MAX_NECK_RATIO * other.diameter:
            return False
        joint = Cloud(np.concatenate([neck.points, self.points]))
        return joint.diameter < 1.5 * self.diameter and neck.diameter > self.diameter / 2

    def lies_loose_on(self, other: "Cloud") -> bool:
        """Whether this cloud is a separate object lying on top of `other`.

        A narrow part with the colour of `other` does not count, because it is a neck or a knob.
        """
        return self.rests_on(other) and (self.diameter > APPENDAGE_WIDTH or not self.same_color(other))


def above(points: Array, height: float) -> Array:
    """The points (N, 3) that are higher than `height`."""
    return points.compress(points[:, 2] > height, axis=0)


def top_of(points: Array) -> float:
    """The height of the top of `points` (N, 3). The 99th percentile is used, to ignore outliers."""
    return quantile(points[:, 2], 0.99)


def quantile(values: Array, share: float) -> float:
    """A faster `np.quantile` for a one-dimensional array."""
    ranked, rank = np.sort(values), share * (len(values) - 1)
    low, high = ranked[math.floor(rank)], ranked[math.ceil(rank)]
    return float(low + (high - low) * (rank % 1))


def bounds(points: Array) -> tuple[Array, Array]:
    """The low and high corners of the axis-aligned bounding box of `points` (N, D)."""
    rows = np.ascontiguousarray(points.T)  # numpy reduces long rows far quicker than short ones
    return rows.min(axis=1), rows.max(axis=1)


@njit(cache=True)
def _means(rows: Array, keys: Array, order: Array) -> Array:
    """Return the mean of the rows (N, C) with each key. `order` sorts the keys."""
    means, count, first = np.zeros(rows.shape), 0, 0
    for n in range(len(order)):
        for c in range(rows.shape[1]):
            means[count, c] += rows[order[n], c]
        if n + 1 == len(order) or keys[order[n + 1]] != keys[order[n]]:
            for c in range(rows.shape[1]):
                means[count, c] /= n + 1 - first
            count, first = count + 1, n + 1
    return means[:count].copy()


@lru_cache(maxsize=256)
def _share_near(cloud: Cloud, other: Cloud, distance: float) -> float:
    """Matching a view to the tracks asks about most pairs several times, so the answers are cached."""
    (low, high), (other_low, other_high) = cloud._bounds, other._bounds
    if np.maximum(low - other_high, other_low - high).max() > distance:
        return 0.0
    return _count_near(cloud._sorted_by_x, other._sorted_by_x, distance) / len(cloud.points)


@njit(cache=True)
def _count_near(points: Array, others: Array, distance: float) -> int:
    """Count the `points` that are within `distance` of any of `others`. Both arrays must be sorted by x."""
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
