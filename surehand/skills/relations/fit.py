"""`Fit`: the height at which a load would come to rest over each cell of a height map, and how firmly."""

from functools import cached_property

import cv2
import numpy as np
from numba import njit

from surehand.perception.belief.height_map import CELL
from surehand.robot.poses import Array
from surehand.skills.relations.load import Load

LEVEL_TOLERANCE = 0.004  # metres by which the measured heights of one level surface may differ
_DIRECTIONS = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])


class Fit:
    """Every result is an array (X, Y), with one entry for each cell over which the object's centre could stand."""

    def __init__(self, load: Load, tops: Array, centers: Array) -> None:
        """`tops` (X, Y) are the heights to keep above, and `centers` (X, Y, 2) the middles of their cells."""
        self.load, self.tops, self.centers = load, tops, centers
        self._highest: dict[float, Array] = {}

    @property
    def rest(self) -> Array:
        """The height at which the object's underside first touches something."""
        return self.highest(0.0)

    def highest(self, gap: float) -> Array:
        """Return the height of the highest thing under the object, or within `gap` of it."""
        if gap not in self._highest:
            self._highest[gap] = cv2.dilate(self.tops, self.load.footprint(gap)[0].view(np.uint8))
        return self._highest[gap]

    def covers(self, cells: Array, gap: float = 0.0) -> Array:
        """Return whether the object would come within `gap` of any cell of the mask `cells`."""
        return cv2.dilate(cells.view(np.uint8), self.load.footprint(gap)[0].view(np.uint8)) > 0

    def supported(self, margin: float) -> Array:
        """Return whether the object would touch its support on every side, at least `margin` from its centre."""
        mask, centers = self.load.footprint(0.0)
        firm = np.ones(self.tops.shape, bool)
        for direction in _DIRECTIONS:
            along = centers @ direction
            side = mask & (along >= min(margin - CELL / 2, along[mask].max()))
            firm &= cv2.dilate(self.tops, side.view(np.uint8)) > self.rest - LEVEL_TOLERANCE
        return firm

    def hand_room(self, wanted: Array) -> Array:
        """Return how much lower than `rest` the open hand could go, where `wanted`. Negative means a drop."""
        if self.load.grip is None:
            return np.zeros(self.tops.shape)
        lowest = self._hand_lowest
        _fill_lowest(lowest, self.tops, np.argwhere(wanted & np.isnan(lowest)), *self.load.underside)
        return self.rest - lowest

    @cached_property
    def _hand_lowest(self) -> Array:
        return np.full(self.tops.shape, np.nan, np.float32)


@njit(cache=True)
def _fill_lowest(lowest: Array, tops: Array, spots: Array, cells: Array, heights: Array) -> None:
    """At each of `spots` (K, 2), write the lowest height of the load at which the hand's underside clears `tops`."""
    highest = tops.max()
    for k in range(len(spots)):
        needed = -np.inf
        for n in range(len(cells)):
            if highest - heights[n] <= needed:  # the rest of the hand is higher still
                break
            i, j = spots[k, 0] + cells[n, 0], spots[k, 1] + cells[n, 1]
            if 0 <= i < tops.shape[0] and 0 <= j < tops.shape[1]:
                needed = max(needed, tops[i, j] - heights[n])
        lowest[spots[k, 0], spots[k, 1]] = needed
