"""Checks an object's measured shape against the simple solid that the words name.

The embedded grounder knows only a few kinds of object, so it calls a bracket a box. Depth can tell the two apart.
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

# The share of its bounding box that each kind may leave empty, such as the corners around a ball.
MAX_EMPTY_SHARE = {"box": 0.12, "can": 0.2, "ball": 0.25, "bottle": 0.45, "mug": 0.8}
BOX_MARGIN = 0.003  # metres by which the bounding box is shrunk, to allow for noise in the outermost points
_LATTICE = np.array(list(itertools.product(np.linspace(-0.42, 0.42, 6), repeat=3)))


def is_misshapen(track: Track, words: str) -> bool:
    """Whether more of the object's bounding box was seen empty than its kind, the last of the `words`, allows."""
    kind = words.split()[-1]
    limit = MAX_EMPTY_SHARE.get(SYNONYMS.get(kind, kind))
    return limit is not None and _empty_share(track.cloud, tuple(track.sightings)) > limit


@lru_cache(maxsize=32)
def _empty_share(cloud: Cloud, sightings: tuple[Sighting, ...]) -> float:
    """Return the largest share of the bounding box that any one view shows to be empty.

    Views from before the object was moved are skipped, since they show only air at its new position.
    """
    middle, sides, degrees = cv2.minAreaRect(cloud.footprint.astype(np.float32))
    inside = np.maximum(np.array([*sides, cloud.top - cloud.bottom]) - 2 * BOX_MARGIN, 0)
    probes = transform(yawed((*middle, (cloud.top + cloud.bottom) / 2), np.radians(degrees)), _LATTICE * inside)
    here = [each.view for each in sightings if each.view.clouds[each.label].share_near(cloud, 2 * BOX_MARGIN) > 0.7]
    return max((float(seen_empty(probes, view.working, view.working_surface).mean()) for view in here), default=0.0)
