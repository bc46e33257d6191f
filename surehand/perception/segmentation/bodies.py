"""Merges facets into convex bodies, using shape.

Facets that join smoothly form a face. Faces that meet at a convex edge form a body, provided that the body stays
convex. The walls of a cup are then joined by their shared axis (`vessels.py`), and the pieces of a partly occluded body
by their shared planes (`gaps.py`).
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.convexity import conflicts_of
from surehand.perception.segmentation.facets import Facets
from surehand.perception.segmentation.gaps import merge_across_gaps
from surehand.perception.segmentation.merging import agglomerate
from surehand.perception.segmentation.parts import MIN_FLAT_COSINE
from surehand.perception.segmentation.vessels import Vessel, merge_vessels
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

MAX_FACE_BEND = 0.12  # radians of mean bend along a border between facets of one face
MAX_BODY_CONCAVE_BEND = 0.2  # radians of mean concave bend along a border between faces of one body
MIN_JOINING_BORDER = 0.008  # metres; two parts with a shorter shared border are not merged
MAX_CONFLICT_SHARE = 0.12  # the fraction of a body's facet pairs that may contradict its convexity
MAX_LOCAL_CONFLICT_SHARE = 0.25  # the same limit among the pairs closer than `LOCAL_DISTANCE`
LOCAL_DISTANCE = 0.04  # metres
# A second pass allows this many times the bend, because depth ripples on glossy surfaces and at grazing angles.
ROUGH_BEND_FACTOR = 3.0


def merge_into_bodies(
    facets: Facets, frame: Frame, surface: Surface, foreground: Array
) -> tuple[Array, list[tuple[int, Vessel]]]:
    """Return each facet's body number, from 0, and each cup or bowl together with one of its facets."""
    conflicts = conflicts_of(facets, frame, surface)
    bends = facets.valleys + facets.ridges
    faces = agglomerate(np.arange(len(facets.areas)), [facets.borders, bends], _face_cost)
    rough = agglomerate(faces, [facets.borders, bends / ROUGH_BEND_FACTOR], _face_cost)
    bodies, cups = merge_vessels(_convex_bodies(faces, facets, conflicts), faces, rough, facets)
    # Bare table between two pieces separates them, even if they are too low for empty space to show between them.
    # Doubling the table's depth makes it count as empty space.
    parted = replace(surface, depth=np.where(foreground, surface.depth, 2 * surface.depth))
    return merge_across_gaps(bodies, faces, facets, conflicts, pixels_of(frame.rgb, foreground), frame, parted), cups


def _face_cost(border: Array, bend: Array) -> Array:
    """The cost of merging two groups of facets into one face. They merge if it is below 1."""
    return (bend / MAX_FACE_BEND + MIN_JOINING_BORDER / 2) / (border + 1e-9)


def _convex_bodies(faces: Array, facets: Facets, conflicts: Array) -> Array:
    """Merge faces into convex bodies. A second pass attaches lone flat sides, allowing a rougher border."""

    def body_cost(
        border: Array, valley: Array, conflicting: Array, pairs: Array, conflicting_near: Array, near: Array
    ) -> Array:
        concave = (valley / MAX_BODY_CONCAVE_BEND + MIN_JOINING_BORDER) / (border + 1e-9)
        return np.hypot(
            concave,
            np.maximum(
                conflicting / pairs / MAX_CONFLICT_SHARE, conflicting_near / (near + 1e-15) / MAX_LOCAL_CONFLICT_SHARE
            ),
        )

    def flat_side_cost(
        parallel: Array, border: Array, valley: Array, conflicting: Array, pairs: Array, *near: Array
    ) -> Array:
        flat = parallel.diagonal() > MIN_FLAT_COSINE * pairs.diagonal()
        return np.where(
            flat[:, None] | flat, body_cost(border, valley / ROUGH_BEND_FACTOR, conflicting, pairs, *near), np.inf
        )

    pairs = np.outer(facets.areas, facets.areas)
    near = pairs * (cdist(facets.centers, facets.centers) < LOCAL_DISTANCE)
    evidence = [facets.borders, facets.valleys, pairs * conflicts, pairs, near * conflicts, near]
    bodies = agglomerate(faces, evidence, body_cost)
    return agglomerate(bodies, [pairs * (facets.normals @ facets.normals.T), *evidence], flat_side_cost)
