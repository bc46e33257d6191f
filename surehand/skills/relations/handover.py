"""The part of the table where another arm can take an object over, as a destination."""

import numpy as np

from surehand.perception.belief.height_map import CELL, HeightMap
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside, hull
from surehand.robot.poses import Array, lengths
from surehand.robot.profile import Profile
from surehand.skills.notes import CommonGround
from surehand.skills.relations.fit import LEVEL_TOLERANCE, Fit
from surehand.skills.relations.in_container import outline_of
from surehand.skills.relations.next_to import CROWDING, gaps_to
from surehand.skills.relations.site import Site, Terms, only

UNSEEN_COST = 0.15  # the cost, in metres, of a spot that the other arm has not seen to be free
OFF_CENTRE_WEIGHT = 0.1  # the cost of a metre from the middle of the common ground, relative to a metre of room


class Handover(Site):
    """Chooses bare table that both arms reach, with room around it for the other arm's fingers."""

    name = "reach of the other arm"
    relation = "within"
    terms = (Terms(0.02), Terms(0.01))
    fringe = CROWDING + 3 * CELL
    reserve = -np.inf  # it is too large to keep free of what is set aside

    def __init__(self, ground: CommonGround, centers: Array, profile: Profile) -> None:
        """`centers` (N, 2) are spots that cover the common ground."""
        self._ground, self._profile, self.outline = ground, profile, hull(centers)

    def costs(self, fit: Fit, terms: Terms) -> Array:
        allowed = self._ground.reached(fit.centers)
        for container in self._profile.containers.values():
            allowed &= depth_inside(outline_of(container, container.wall), fit.centers) < 0
        allowed = ~fit.covers(~allowed) & (fit.highest(terms.gap) < LEVEL_TOLERANCE)
        costs = np.maximum(CROWDING - gaps_to(fit, fit.tops > LEVEL_TOLERANCE), 0)
        costs += UNSEEN_COST * fit.covers(~self._ground.seen_free(fit.centers))
        return only(allowed, costs + OFF_CENTRE_WEIGHT * lengths(fit.centers - self.middle))

    def holds(self, cloud: Cloud) -> bool:
        return bool(self._ground.reached(cloud.center[:2]))

    def no_room(self, heights: HeightMap, fits_if_empty: bool, thing: str) -> str:
        return f"There is no free spot for the {thing} that both arms reach. Clear some room, and run again."
