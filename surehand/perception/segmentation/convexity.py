"""Tests whether two visible surface points can belong to one convex body."""

import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.depth import Surface, noise_allowance
from surehand.perception.segmentation.facets import Facets
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

MAX_PROTRUSION = 0.004  # metres by which a facet may lie in front of the plane of another facet of its body
MAX_NORMAL_ERROR = 0.17  # radians; adds to that allowance in proportion to the distance between the facets
EMPTY_THRESHOLD = 1.5  # a point is in empty space if `clearance_along_lines` gives more
OCCLUDED_THRESHOLD = -3.0  # a point is occluded if `clearance_along_lines` gives less


def conflicts_of(facets: Facets, frame: Frame, surface: Surface) -> Array:
    """(F, F) mask of the facet pairs that cannot be on one convex body.

    Two facets conflict if one lies in front of the other's plane, or if empty space was seen between them.
    """
    centers, normals = facets.centers, facets.normals
    ahead = normals @ centers.T - (normals * centers).sum(axis=1, keepdims=True)
    conflicts = ahead > MAX_PROTRUSION + MAX_NORMAL_ERROR * cdist(centers, centers)
    a, b = np.nonzero(np.triu(~(conflicts | conflicts.T), 1))
    conflicts[a, b] = (clearance_along_lines(centers, a, b, 3, frame, surface) > EMPTY_THRESHOLD).any(axis=0)
    return conflicts | conflicts.T


def clearance_along_lines(points: Array, a: Array, b: Array, probes: int, frame: Frame, surface: Surface) -> Array:
    """How far the observed surface lies behind `probes` points on each line from `points[a]` to `points[b]`.

    The result (probes, N) is in multiples of `noise_allowance`, and is 0 where there is no reading. The points must be
    in view.
    """
    pixels, depth = frame.project(points)
    ends = np.vstack([pixels.T * depth, depth]).astype(np.float32)
    start, along = ends[:, None, a], np.linspace(0, 1, probes + 2, dtype=np.float32)[1:-1, None]
    u, v, z = start + along * (ends[:, None, b] - start)
    index = np.rint(v / z).astype(int) * frame.depth.shape[1] + np.rint(u / z).astype(int)
    seen = surface.depth.take(index, mode="clip")
    return np.where(seen > 0, (seen - z) / noise_allowance(z), 0)
