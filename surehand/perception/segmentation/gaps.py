"""Rejoins the pieces of a body that an occluder, or a strip with no depth readings, has separated."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.depth import Surface
from surehand.perception.segmentation.convexity import EMPTY_THRESHOLD, OCCLUDED_THRESHOLD, clearance_along_lines
from surehand.perception.segmentation.facets import Facets
from surehand.perception.segmentation.merging import members, pooled
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths, unit

MAX_GAP_CONFLICT_SHARE = 0.06  # the fraction of two pieces' facet pairs that may contradict their joint convexity
MAX_GROOVE_BEND = 0.2  # radians; two pieces whose border has a larger mean concave bend are two touching objects
MAX_DROPOUT_GAP = 0.04  # metres between facets across a gap with no readings
MAX_OCCLUDED_GAP = 0.2  # metres between facets across an occluded gap
GAP_LINES = 8  # this many of the shortest lines across a gap are checked for empty space
PROBES_PER_LINE = 24
COPLANAR_OFFSET = 0.004  # metres by which two coplanar faces may be offset along their normal
COPLANAR_OFFSET_PER_METRE = 0.03  # further offset allowed per metre between the faces
COPLANAR_ANGLE = 0.17  # radians by which their normals may differ
# The colour likeness needed to join two pieces that share 0, 1 or 2 planes. Better evidence from shape needs less from
# colour.
MIN_LIKENESS_BY_PLANES = (0.85, 0.6, 0.2)
HUE_BINS = 12  # in the colour histograms
GREY_BINS = 3


def merge_across_gaps(
    bodies: Array, faces: Array, facets: Facets, conflicts: Array, rgb: Array, frame: Frame, surface: Surface
) -> Array:
    """Return each facet's body, after merging bodies that are jointly convex with no empty space seen between them.

    `rgb` (N, 3) holds the colours of the foreground pixels.
    """
    distances, weights = cdist(facets.centers, facets.centers), np.outer(facets.areas, facets.areas)
    colors, (flush, normals) = _histograms(rgb, facets), _coplanar_faces(faces, facets)

    def surplus(a: Array, b: Array) -> float:
        """How far the colour likeness of two sets of facets exceeds the likeness needed.

        Negative if they stay apart.
        """
        apart = distances[np.ix_(a, b)]
        if (gap := apart.min()) > MAX_OCCLUDED_GAP:
            return -1.0
        nearest = np.argsort(apart.min(axis=1))[:GAP_LINES]
        seen = clearance_along_lines(
            facets.centers, a[nearest], b[apart[nearest].argmin(axis=1)], PROBES_PER_LINE, frame, surface
        )
        if (seen > EMPTY_THRESHOLD).any(axis=0).mean() > 0.3:
            return -1.0
        own, other = np.unique(faces[a]), np.unique(faces[b])
        shared = normals[own[flush[np.ix_(own, other)].any(axis=1)]]
        if (seen < OCCLUDED_THRESHOLD).any(axis=0).mean() > 0.5:
            planes = 1 + int((shared @ shared.T).min() < 0.7) if len(shared) else 0
        elif gap < MAX_DROPOUT_GAP:  # two boxes in a row also share planes, so only a lone face gets credit here
            planes = int(min(len(own), len(other)) == 1)
        else:
            return -1.0
        first, second = colors[a].sum(axis=0), colors[b].sum(axis=0)
        alike = np.sqrt(first / first.sum() * second / second.sum()).sum()
        return float(alike - MIN_LIKENESS_BY_PLANES[planes]) if planes or gap < MAX_DROPOUT_GAP else -1.0

    while True:
        bodies = np.unique(bodies, return_inverse=True)[1]
        border, valley, conflict, weight = pooled(
            bodies, [facets.borders, facets.valleys, weights * conflicts, weights]
        )
        pairs = np.argwhere(
            np.triu((conflict < MAX_GAP_CONFLICT_SHARE * weight) & (valley <= MAX_GROOVE_BEND * border), 1)
        ).tolist()
        ranked = sorted((-surplus(np.flatnonzero(bodies == i), np.flatnonzero(bodies == j)), i, j) for i, j in pairs)
        joined: set[int] = set()
        for lack, i, j in ranked:
            if lack < 0 and not {i, j} & joined:
                bodies[bodies == j] = i
                joined |= {i, j}
        if not joined:
            return bodies


def _histograms(rgb: Array, facets: Facets) -> Array:
    """Each facet's colour histogram (F, bins).

    Coloured pixels are binned by hue and saturation, which shading does not change. Greys are binned by brightness.
    """
    hue, saturation, value = cv2.cvtColor(rgb[None], cv2.COLOR_RGB2HSV)[0].astype(int).T
    colored = (hue * HUE_BINS + 90) // 180 % HUE_BINS * 2 + (saturation > 140)
    bins = np.where((saturation < 60) | (value < 40), 2 * HUE_BINS + value * GREY_BINS // 256, colored)
    size = 2 * HUE_BINS + GREY_BINS
    counts = np.bincount((facets.of_pixel + 1) * size + bins, minlength=size * (len(facets.areas) + 1))
    return counts.reshape(-1, size)[1:]


def _coplanar_faces(faces: Array, facets: Facets) -> tuple[Array, Array]:
    """For G faces: a mask (G, G) of the coplanar pairs, and each face's normal (G, 3)."""
    weights = members(faces) * facets.areas
    sums, centers = weights @ facets.normals, weights @ facets.centers / weights.sum(axis=1, keepdims=True)
    offsets, normals = centers[:, None] - centers, unit(sums)
    level = np.abs(
        (offsets * unit(sums[:, None] + sums)).sum(axis=2)
    ) < COPLANAR_OFFSET + COPLANAR_OFFSET_PER_METRE * lengths(offsets)
    return level & (normals @ normals.T > np.cos(COPLANAR_ANGLE)), normals
