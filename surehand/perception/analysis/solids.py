"""Checks an object's measured shape against the plain solid that the words name.

The embedded model calls everything by one of its few kinds, so to it a bracket is a box. Depth can tell.
"""

import itertools
from functools import lru_cache

import cv2
import numpy as np

from surehand.instruction import SYNONYMS
from surehand.perception.belief.tracks import Sighting, Track
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.segmentation.splits import seen_empty
from surehand.robot.poses import transform, yawed

# The share of its bounding box that a solid may leave empty. A ball leaves the corners, and a bottle its shoulders.
MOST_AIR = {"box": 0.12, "can": 0.2, "ball": 0.25, "bottle": 0.45, "mug": 0.6}
SKIN = 0.003  # metres inside the bounding box at which its inside begins, for the noise of the outermost points
_LATTICE = np.array(list(itertools.product(np.linspace(-0.42, 0.42, 6), repeat=3)))


def is_misshapen(track: Track, words: str) -> bool:
    """Whether the camera has seen more air within an object's bounds than the kind that the words end in can hold."""
    kind = words.split()[-1]
    limit = MOST_AIR.get(SYNONYMS.get(kind, kind))
    return limit is not None and _air_in(track.cloud, tuple(track.sightings)) > limit


@lru_cache(maxsize=32)
def _air_in(cloud: Cloud, sightings: tuple[Sighting, ...]) -> float:
    """A sighting from before the object was moved does not count, since it shows only air in the new place."""
    middle, sides, degrees = cv2.minAreaRect(cloud.footprint.astype(np.float32))
    inside = np.maximum(np.array([*sides, cloud.top - cloud.bottom]) - 2 * SKIN, 0)
    probes = transform(yawed((*middle, (cloud.top + cloud.bottom) / 2), np.radians(degrees)), _LATTICE * inside)
    here = [each.view for each in sightings if each.view.clouds[each.label].share_near(cloud, 2 * SKIN) > 0.7]
    return max((float(seen_empty(probes, view.frame, view.surface).mean()) for view in here), default=0.0)
