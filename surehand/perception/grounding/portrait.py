"""Sums up what the camera has seen of one object, for a grounder to judge."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from surehand.perception.belief.tracks import Sighting, Track
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.grounding.base import crop
from surehand.robot.poses import Array, unit

BLURRED, SHARP = 14.0, 100.0  # pixels across an object: from a mere blob to a picture that more pixels hardly improve
IN_FRONT = 0.012  # metres by which something beside an object's outline is nearer, if it hides the object there


@dataclass(frozen=True, eq=False)
class Portrait:
    sightings: tuple[Sighting, ...]
    """Those that the grounder has read."""
    embeddings: Array
    """(V, D), one for each."""
    cloud: Cloud
    base: float
    """The height of the object's underside."""

    @cached_property
    def embedding(self) -> Array:
        """The mean of the embeddings, weighted by `worth`, as a unit vector."""
        return unit(np.array([*map(worth, self.sightings)], np.float32) @ self.embeddings)

    @cached_property
    def size(self) -> Array:
        """(3,) the extents of the object's box in metres, the longest first."""
        sides = cv2.minAreaRect(self.cloud.footprint.astype(np.float32))[1]
        return np.maximum(sorted([*sides, self.cloud.top - self.base], reverse=True), 0.002)

    @property
    def clarity(self) -> float:
        return clarity_of(sum(map(worth, self.sightings)))

    @property
    def whole(self) -> float:
        """In [0, 1]: how much of the object's outline the best sighting showed."""
        return max(map(unhidden_share, self.sightings))


def picture_of(track: Track) -> Array:
    """(H, W, 3) uint8: the most telling view of an object, for a person to look at."""
    best = max(track.sightings, key=worth)
    return crop(best.view.frame, best.view.labels == best.label, None)


def worth(sighting: Sighting) -> float:
    """How much a sighting tells of what an object is: its pixels, up to a sharp picture, less for what is hidden."""
    return min(sighting.pixels, SHARP**2) * max(unhidden_share(sighting), 0.3) ** 3


def clarity_of(total_worth: float) -> float:
    """0 for a blob, 1 for one sharp picture of the whole object, and a little more for several."""
    return max(0.0, math.log(max(total_worth, 1.0) / BLURRED**2) / math.log(SHARP**2 / BLURRED**2))


@lru_cache(maxsize=64)
def unhidden_share(sighting: Sighting) -> float:
    """The share of a segment's outline that is the object's own, and not an occluder's or the picture's edge."""
    view = sighting.view
    mask = np.pad(view.labels == sighting.label, 4).view(np.uint8)
    depth = np.pad(view.frame.depth, 4, constant_values=1e-3)  # the edge hides things as a near object does
    x, y, width, height = cv2.boundingRect(mask)
    mask, depth = (image[y - 4 : y + height + 4, x - 4 : x + width + 4] for image in (mask, depth))
    near, reach = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)
    own = cv2.erode(np.where((mask > 0) & (depth > 0), depth, np.float32(1e6)), reach)
    ring = (own < 1e6) & (cv2.dilate(mask, near) == 0) & (depth > 0)
    return 1 - float(np.mean(depth[ring] < own[ring] - IN_FRONT)) if ring.any() else 1.0
