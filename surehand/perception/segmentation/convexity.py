"""Whether two places on what the camera saw can belong to one convex body."""

import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.depth import Surface, noise_allowance
from surehand.perception.segmentation.facets import Facets
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

BULGE, TILT = 0.004, 0.17  # metres, and radians of error in a normal, by which a facet may stand out of another's plane
EMPTY, HIDDEN = 1.5, -3.0  # values of `beyond` that prove a place empty, and that show something in front of it


def conflicts_of(facets: Facets, frame: Frame, surface: Surface) -> Array:
    """(F, F): one facet stands out of the other's plane, or air was seen between them."""
    centers, normals = facets.centers, facets.normals
    ahead = normals @ centers.T - (normals * centers).sum(axis=1, keepdims=True)
    conflicts = ahead > BULGE + TILT * cdist(centers, centers)
    a, b = np.nonzero(np.triu(~(conflicts | conflicts.T), 1))
    conflicts[a, b] = (beyond(centers, a, b, 3, frame, surface) > EMPTY).any(axis=0)
    return conflicts | conflicts.T


def beyond(points: Array, a: Array, b: Array, probes: int, frame: Frame, surface: Surface) -> Array:
    """(probes, N): how far the surface seen lies beyond places on the lines from `points[a]` to `points[b]`.

    In multiples of `noise_allowance`, and 0 where there is no reading. The points must be in view.
    """
    pixels, depth = frame.project(points)
    ends = np.vstack([pixels.T * depth, depth]).astype(np.float32)
    start, along = ends[:, None, a], np.linspace(0, 1, probes + 2, dtype=np.float32)[1:-1, None]
    u, v, z = start + along * (ends[:, None, b] - start)
    index = np.rint(v / z).astype(int) * frame.depth.shape[1] + np.rint(u / z).astype(int)
    seen = surface.depth.take(index, mode="clip")
    return np.where(seen > 0, (seen - z) / noise_allowance(z), 0)
