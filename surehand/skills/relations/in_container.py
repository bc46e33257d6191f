"""A container of the profile as a destination: the bin, or any named place."""

from dataclasses import replace

import numpy as np

from surehand.perception.belief.height_map import HeightMap
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.values import Box
from surehand.skills.relations.fit import LEVEL_TOLERANCE, Fit
from surehand.skills.relations.site import (
    GENTLE_DROP,
    LEAST_GAP,
    LONGEST_DROP,
    ROW_WEIGHT,
    SHORT_DROP,
    Site,
    Terms,
    only,
)

ROOMY_GAP = 0.012  # metres between things in a large container, which allows for a badly seen outline
ROOMY_SIDE = 0.18  # metres; a container with a shorter side is packed tightly from the start
SUPPORT_SHARE = 0.3  # share of its breadth by which a stacked object's centre must be inside its support
STACKED_SHARE = 0.75  # share of a stacked object's height that must be below the rim


class InContainer(Site):
    """Packs in rows from one corner, so that the free floor stays in one piece."""

    relation = "in"

    def __init__(self, name: str, profile: Profile) -> None:
        self.name = self.container = name
        self.box = box = profile.containers[name]
        self.outline, self.floor = outline_of(box), box.low[2]
        gaps = (ROOMY_GAP, LEAST_GAP) if box.size[:2].min() >= ROOMY_SIDE else (LEAST_GAP,)
        self.terms = (
            *(Terms(gap, drop) for drop in (GENTLE_DROP, SHORT_DROP) for gap in gaps),
            *(Terms(gap, SHORT_DROP, tipped=True) for gap in gaps),
            *(Terms(gap, LONGEST_DROP, tipped=tipped) for tipped in (False, True) for gap in gaps),
            Terms(LEAST_GAP, stacked=True),
        )
        # The rows run along the short side, and start in the corner that is the shortest carry from the workspace.
        away = np.where(box.center[:2] > profile.workspace.center[:2], 1.0, -1.0)
        self._weights = away * np.where(np.arange(2) == box.size[:2].argmax(), 1.0, ROW_WEIGHT)

    def costs(self, fit: Fit, terms: Terms) -> Array:
        allowed, highest = depth_inside(self.outline, fit.centers) > 0, fit.highest(terms.gap)
        if not terms.stacked:
            allowed &= highest < self.floor + LEVEL_TOLERANCE
        else:
            allowed &= fit.rest + STACKED_SHARE * fit.load.height < self.box.high[2]
            allowed &= highest < fit.rest + LEVEL_TOLERANCE
            if allowed.any():
                allowed &= fit.supported(SUPPORT_SHARE * fit.load.breadth)
        far_side = np.abs(self._weights) @ (fit.load.outline * np.sign(self._weights)).max(axis=0)
        return only(allowed, fit.centers @ self._weights + far_side + (fit.rest - self.floor))

    def holds(self, cloud: Cloud) -> bool:
        return bool(depth_inside(self.outline, cloud.center[:2]) > 0)

    def emptied(self, heights: HeightMap) -> HeightMap:
        least = heights.least.copy()
        least[heights.under(self.box)] = self.floor
        return replace(heights, least=least).with_solids(self.box.walls())

    def no_room(self, heights: HeightMap, fits_if_empty: bool, thing: str) -> str:
        if fits_if_empty:
            return f"The {self.name} is full. Empty it, and run again."
        return f"The {self.name} is too small to set the {thing} down in. Choose a larger container."


def outline_of(box: Box, margin: float = 0.0) -> Array:
    """Return a box's corners (4, 2) seen from above, counter-clockwise, after widening it by `margin`."""
    (x0, y0), (x1, y1) = np.subtract(box.low[:2], margin), np.add(box.high[:2], margin)
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
