"""Rejoins the pieces of a body that something in front of it, or a strip with no readings, has parted."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.depth import Surface
from surehand.perception.segmentation.convexity import EMPTY, HIDDEN, beyond
from surehand.perception.segmentation.facets import Facets
from surehand.perception.segmentation.merging import members, pooled
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths, unit

CONFLICT = 0.06  # share of the pairs of facets in two pieces that may deny that they are convex together
GROOVE = 0.2  # radians of mean concave bend along a border at which two pieces are two things that touch
NEAR, FAR = 0.04, 0.2  # metres between facets across a gap with no readings, and across one that is hidden
BRIDGES, PROBES = 8, 24  # the shortest lines across a gap that are looked along, and the places on each
FLUSH, SKEW, PARALLEL = 0.004, 0.03, 0.17  # two faces are one plane within metres, plus radians of offset and of turn
# The likeness of colour asked of two pieces, by how many planes they share: the more shape says, the less colour must.
ALIKE = (0.85, 0.6, 0.2)
HUES, GREYS = 12, 3


def across_gaps(
    bodies: Array, faces: Array, facets: Facets, conflicts: Array, rgb: Array, frame: Frame, surface: Surface
) -> Array:
    """Each facet's body, after joining those that would be convex together with nothing seen to part them.

    `rgb` (N, 3) holds the colours of the facets' pixels.
    """
    distances, weights = cdist(facets.centers, facets.centers), np.outer(facets.areas, facets.areas)
    colors, (flush, normals) = _histograms(rgb, facets), _flush_faces(faces, facets)

    def surplus(a: Array, b: Array) -> float:
        """By how much two sets of facets are more alike than their shape and the gap between them ask."""
        apart = distances[np.ix_(a, b)]
        if (gap := apart.min()) > FAR:
            return -1.0
        nearest = np.argsort(apart.min(axis=1))[:BRIDGES]
        seen = beyond(facets.centers, a[nearest], b[apart[nearest].argmin(axis=1)], PROBES, frame, surface)
        if (seen > EMPTY).any(axis=0).mean() > 0.3:
            return -1.0
        own, other = np.unique(faces[a]), np.unique(faces[b])
        shared = normals[own[flush[np.ix_(own, other)].any(axis=1)]]
        if (seen < HIDDEN).any(axis=0).mean() > 0.5:
            planes = 1 + int((shared @ shared.T).min() < 0.7) if len(shared) else 0
        elif gap < NEAR:  # two boxes in a row share planes too, so only a lone face gains from its shape
            planes = int(min(len(own), len(other)) == 1)
        else:
            return -1.0
        first, second = colors[a].sum(axis=0), colors[b].sum(axis=0)
        alike = np.sqrt(first / first.sum() * second / second.sum()).sum()
        return float(alike - ALIKE[planes]) if planes or gap < NEAR else -1.0

    while True:
        bodies = np.unique(bodies, return_inverse=True)[1]
        border, valley, conflict, weight = pooled(
            bodies, [facets.borders, facets.valleys, weights * conflicts, weights]
        )
        pairs = np.argwhere(np.triu((conflict < CONFLICT * weight) & (valley <= GROOVE * border), 1)).tolist()
        ranked = sorted((-surplus(np.flatnonzero(bodies == i), np.flatnonzero(bodies == j)), i, j) for i, j in pairs)
        joined: set[int] = set()
        for lack, i, j in ranked:
            if lack < 0 and not {i, j} & joined:
                bodies[bodies == j] = i
                joined |= {i, j}
        if not joined:
            return bodies


def _histograms(rgb: Array, facets: Facets) -> Array:
    """(F, bins) pixel counts over hue and saturation, which shading leaves alone, and over the brightness of greys."""
    hue, saturation, value = cv2.cvtColor(rgb[None], cv2.COLOR_RGB2HSV)[0].astype(int).T
    colored = (hue * HUES + 90) // 180 % HUES * 2 + (saturation > 140)
    bins = np.where((saturation < 60) | (value < 40), 2 * HUES + value * GREYS // 256, colored)
    size = 2 * HUES + GREYS
    counts = np.bincount((facets.of_pixel + 1) * size + bins, minlength=size * (len(facets.areas) + 1))
    return counts.reshape(-1, size)[1:]


def _flush_faces(faces: Array, facets: Facets) -> tuple[Array, Array]:
    """(G, G): which faces lie in one plane; and each face's normal."""
    weights = members(faces) * facets.areas
    sums, centers = weights @ facets.normals, weights @ facets.centers / weights.sum(axis=1, keepdims=True)
    offsets, normals = centers[:, None] - centers, unit(sums)
    level = np.abs((offsets * unit(sums[:, None] + sums)).sum(axis=2)) < FLUSH + SKEW * lengths(offsets)
    return level & (normals @ normals.T > np.cos(PARALLEL)), normals
