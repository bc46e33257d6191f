"""The top of a seen object as a destination."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.perception.belief.height_map import CELL, HeightMap
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud, above
from surehand.perception.geometry.outline import depth_inside, hull
from surehand.robot.poses import Array, lengths
from surehand.skills.relations.fit import LEVEL_TOLERANCE, Fit
from surehand.skills.relations.load import centroid
from surehand.skills.relations.site import LEAST_GAP, Site, Terms, from_one_end, only

ROOMY_GAP = 0.012  # metres between the object and anything taller beside it, where there is room
MAX_RECESS = 0.03  # metres by which the support may lie below the anchor's top, as the well of a plate does
SUPPORT_SHARE = 0.25  # share of the narrower breadth, of object and support, by which the centre must be inside
SUPPORT_MARGINS = (0.006, 0.015)  # metres; the least and the most that this share amounts to
CENTRE_WEIGHT = 3.0  # the cost of a metre off centre, which is enough to outweigh a turn of the wrist
PATCH_RADIUS = 0.02  # metres around the middle of the top, within which its shape is measured
MIN_PATCH_POINTS = 12  # needed to measure that shape
MAX_SLOPE = np.tan(np.radians(8))  # a steeper top is not level
MIN_CROWN_RADIUS = 0.08  # metres; a top that curves down more tightly is a dome or a ridge


class OnObject(Site):
    """Stands the object upright, as near as possible to the middle of a level top."""

    relation = "on"
    terms = (Terms(ROOMY_GAP), Terms(LEAST_GAP))

    def __init__(self, name: str, anchor: Track, base: float, several: bool) -> None:
        """`base` is the height on which the anchor stands. `several` says that more objects may follow."""
        cloud, self._several = anchor.cloud, several
        self.name, self.anchor, self.outline, self._top = name, anchor, cloud.footprint, cloud.top
        self._lowest = max(self._top - MAX_RECESS, base)
        crown = hull(above(cloud.points, self._top - 1.5 * LEVEL_TOLERANCE))
        _, sides, degrees = cv2.minAreaRect(crown.astype(np.float32))
        self.heading, self._breadth, self._center = np.radians(degrees), min(sides), centroid(crown)
        self._level = _is_level(above(cloud.points, self._top - 2 * LEVEL_TOLERANCE), self._center)

    def costs(self, fit: Fit, terms: Terms) -> Array:
        margin = float(np.clip(SUPPORT_SHARE * min(self._breadth, fit.load.breadth), *SUPPORT_MARGINS))
        allowed = self._level & (depth_inside(self.outline, fit.centers) > margin)
        allowed &= (fit.rest >= self._lowest) & (fit.rest < self._top + 1.5 * LEVEL_TOLERANCE)
        allowed &= fit.highest(terms.gap) < np.maximum(fit.rest, self._top) + LEVEL_TOLERANCE
        if allowed.any():
            allowed &= fit.supported(margin)
        costs = CENTRE_WEIGHT * lengths(fit.centers - self._center)
        if self._several:  # spots that overhang the edge keep their cost, and so come last
            whole = ~fit.covers(depth_inside(self.outline, fit.centers) < 0) & fit.supported(fit.load.breadth)
            costs = np.where(whole, from_one_end(fit.centers - self._center) - 1, costs)
        return only(allowed, costs)

    def holds(self, cloud: Cloud) -> bool:
        return bool(depth_inside(self.outline, cloud.center[:2]) > 0) and cloud.top > self._lowest

    def emptied(self, heights: HeightMap) -> HeightMap:
        over = (depth_inside(self.outline, heights.centers) > -CELL) & (heights.least > self._top)
        return replace(heights, least=np.where(over, np.float32(self._top), np.minimum(heights.least, self._top)))

    def no_room(self, heights: HeightMap, fits_if_empty: bool, thing: str) -> str:
        over = depth_inside(self.outline, heights.centers) > CELL
        if (heights.least[over] > self._top + 1.5 * LEVEL_TOLERANCE).any():
            return f"Something is already on the {self.name}. Take it off, and run again."
        if fits_if_empty:
            return f"Taller things stand too close to the {self.name}. Move them away, and run again."
        return f"The {self.name} has no level top on which the {thing} would stand. Choose another destination."


def _is_level(top: Array, center: Array) -> bool:
    """Whether the points (N, 3) of a top neither slope nor curve down around `center`. A bare rim passes."""
    x, y = (top[:, :2] - center).T
    near = np.hypot(x, y) < PATCH_RADIUS
    if np.count_nonzero(near) < MIN_PATCH_POINTS:
        return True
    x, y, z = x[near], y[near], top[near, 2]
    terms = np.column_stack([np.ones(len(x)), x, y, x * x / 2, x * y, y * y / 2])
    face = np.ones(len(z), bool)
    # A narrow top's patch includes the upper edge of its sides, which lies below the face.
    if np.mean(z > np.median(z) - LEVEL_TOLERANCE / 4) > 0.75:
        face = z > np.median(z) - LEVEL_TOLERANCE / 2
    _, dx, dy, xx, xy, yy = np.linalg.lstsq(terms[face], z[face])[0]
    return bool(np.hypot(dx, dy) < MAX_SLOPE and np.linalg.eigvalsh([[xx, xy], [xy, yy]])[0] > -1 / MIN_CROWN_RADIUS)
