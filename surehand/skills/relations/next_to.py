"""The table beside a seen object or a container as a destination."""

import cv2
import numpy as np

from surehand.perception.belief.height_map import CELL, HeightMap
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside, hull
from surehand.robot.poses import Array, lengths
from surehand.robot.profile import Profile
from surehand.skills.relations.fit import LEVEL_TOLERANCE, Fit
from surehand.skills.relations.in_container import outline_of
from surehand.skills.relations.site import Site, Terms, only

BEST_GAP = 0.025  # metres between the object and the anchor: clearly beside it, with room for a finger
WIDE_GAP = 0.05  # metres, for a hand that has no room closer in
GAPS = (0.012, 0.06)  # metres; the least and the most that are planned
MAX_GAP = 0.075  # metres; an object that ends up further away is not next to the anchor
CROWDING = 0.07  # metres; a spot that is nearer to some other thing costs more
EDGE_COST = 0.1  # the cost, in metres, of overhanging the workspace's edge
REACH_WEIGHT = 0.05  # the cost of a metre from the middle of the workspace, relative to a metre of gap


class NextTo(Site):
    """Chooses bare table a few centimetres from the anchor, and as far as possible from everything else."""

    relation = "next to"
    terms = (Terms(BEST_GAP - CELL), Terms(GAPS[0] - CELL), Terms(WIDE_GAP))
    fringe = CROWDING + 3 * CELL

    def __init__(self, name: str, beside: Array, anchor: Track | None, size: float, profile: Profile) -> None:
        """`beside` (M, 2) is the outline to stand next to, and `size` the diameter of the object to set down."""
        self.name, self.anchor, self._beside, self._profile = name, anchor, beside, profile
        angles, box = np.arange(8) * np.pi / 4, profile.workspace
        around = beside[:, None] + (GAPS[1] + size) * np.column_stack([np.cos(angles), np.sin(angles)])
        self.outline, self.reserve = hull(np.clip(around.reshape(-1, 2), box.low[:2], box.high[:2])), 0.0

    def costs(self, fit: Fit, terms: Terms) -> Array:
        box, centers = self._profile.workspace, fit.centers
        from_anchor, inside = -depth_inside(self._beside, centers), depth_inside(outline_of(box), centers)
        gap = gaps_to(fit, from_anchor < 0)
        allowed = (gap >= max(terms.gap, GAPS[0])) & (gap <= GAPS[1]) & (inside > CELL)
        allowed &= fit.highest(min(terms.gap, BEST_GAP)) < LEVEL_TOLERANCE
        for container in self._profile.containers.values():
            allowed &= depth_inside(outline_of(container), centers) < 0
        others = gaps_to(fit, (fit.tops > LEVEL_TOLERANCE) & (from_anchor > GAPS[0]))
        wanted = BEST_GAP if terms.gap < WIDE_GAP else GAPS[1]
        costs = np.abs(gap - wanted) + np.maximum(CROWDING - others, 0) + EDGE_COST * fit.covers(inside < 0)
        return only(allowed, costs + REACH_WEIGHT * lengths(centers - box.center[:2]))

    def holds(self, cloud: Cloud) -> bool:
        gap = min(
            -depth_inside(self._beside, cloud.points[:, :2]).max(), -depth_inside(cloud.footprint, self._beside).max()
        )
        return bool(gap < MAX_GAP and depth_inside(self._beside, cloud.center[:2]) < 0)

    def no_room(self, heights: HeightMap, fits_if_empty: bool, thing: str) -> str:
        if depth_inside(outline_of(self._profile.workspace), self._beside).max() < -GAPS[1]:
            return f"The table next to the {self.name} is outside the workspace. Choose another destination."
        return f"There is no free spot for the {thing} next to the {self.name}. Clear some room, and run again."


def gaps_to(fit: Fit, cells: Array) -> Array:
    """Return, for the load on each cell, the distance in metres from its outline to the nearest cell of the mask."""
    distances = cv2.distanceTransform((~cells).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * CELL
    return cv2.erode(distances, fit.load.footprint(-CELL / 2)[0].view(np.uint8))
