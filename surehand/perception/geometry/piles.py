"""The geometry of objects in a pile, which lie in any pose and lean on each other.

An object's unseen side is guessed by assuming that it is symmetric about its centre.
"""

from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from surehand.perception.geometry.cloud import TOUCH_DISTANCE, Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array, lengths
from surehand.robot.profile import Profile

MIN_HALF_THICKNESS = 0.014  # metres that an object is assumed to reach from its top to its centre
SUPPORT_TOLERANCE = 0.001  # metres by which the guessed side may stick out of the seen side
MAX_PROTRUSION = 0.003  # metres; a mirrored point that sticks out further is dropped, as beside a bottle's neck
MIN_LEANING_POINTS = 12  # an object leans over another if this many of its points are above the other's edge
_TURNS, _RISES = (each.ravel() for each in np.meshgrid(np.arange(16) * np.pi / 8, np.radians([25, 45, 70])))
_UPWARD = np.column_stack([np.cos(_TURNS) * np.cos(_RISES), np.sin(_TURNS) * np.cos(_RISES), np.sin(_RISES)])


def in_container(cloud: Cloud, profile: Profile) -> bool:
    """Whether an object lies in one of the profile's containers, where it may be part of a pile."""
    x, y, _ = cloud.center.tolist()
    return any(box.low[0] < x < box.high[0] and box.low[1] < y < box.high[1] for box in profile.containers.values())


@lru_cache(maxsize=64)
def centre_of(cloud: Cloud) -> Array:
    """Return the highest centre of symmetry for which the mirrored points stay behind the surface seen from above."""
    points, middle = cloud.points, np.array(cv2.minAreaRect(cloud.footprint.astype(np.float32))[0])
    reach = points @ _UPWARD.T
    midway = (reach.max(axis=0) + reach.min(axis=0)) / 2 + SUPPORT_TOLERANCE
    height = ((midway - _UPWARD[:, :2] @ middle) / _UPWARD[:, 2]).min()
    away = lengths(points[:, :2] - middle)
    roof = points[away <= away.min() + cloud.breadth / 2, 2].max()
    return np.append(middle, max(min(height, roof - MIN_HALF_THICKNESS), cloud.top / 2))


@lru_cache(maxsize=64)
def solid_of(cloud: Cloud) -> Array:
    """Return the object's seen points, and those of their mirror images that a view from above could have missed."""
    mirrored, reach = 2 * centre_of(cloud) - cloud.points, (cloud.points @ _UPWARD.T).max(axis=0)
    hidden = (mirrored @ _UPWARD.T - reach).max(axis=1) < MAX_PROTRUSION
    hidden &= depth_inside(cloud.footprint, mirrored[:, :2]) > -MAX_PROTRUSION
    return np.concatenate([cloud.points, mirrored[hidden]])


def underside_of(cloud: Cloud) -> float:
    """Return the height of the lowest point of the completed object."""
    return max(0.0, min(cloud.bottom, float(2 * centre_of(cloud)[2]) - cloud.top))


def leans_over(upper: Cloud, lower: Cloud) -> bool:
    """Whether one object reaches over the edge of another, and so may hide a part of it."""
    if upper is lower or not upper.may_be_near(lower):
        return False
    over = upper.points[depth_inside(lower.footprint, upper.points[:, :2]) > -TOUCH_DISTANCE / 2]
    if len(over) < MIN_LEANING_POINTS:
        return False
    nearest = KDTree(lower.points[:, :2]).query(over[:, :2], distance_upper_bound=TOUCH_DISTANCE)[1]
    beneath = np.append(lower.points[:, 2], np.inf)[nearest]
    return bool(
        np.count_nonzero(over[:, 2] > beneath + 2 * TOUCH_DISTANCE) >= MIN_LEANING_POINTS
        and upper.top > lower.center[2]
    )
