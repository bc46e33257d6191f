"""Joins facets into bodies by shape.

Facets that run on smoothly make a face. Faces that meet at a ridge make a body, if it stays convex. The walls of a cup
share an axis. Pieces that something in front has parted lie in the same planes.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.convexity import conflicts_of
from surehand.perception.segmentation.facets import Facets
from surehand.perception.segmentation.gaps import across_gaps
from surehand.perception.segmentation.merging import agglomerate
from surehand.perception.segmentation.parts import FLAT
from surehand.perception.segmentation.vessels import Vessel, with_vessels
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

SMOOTH = 0.12  # radians of mean bend along a border within one face
VALLEY = 0.2  # radians of mean concave bend along a border within one body
SHORTEST_BORDER = 0.008  # metres; two parts that share no more are not joined by it
# The shares of pairs of facets that may deny a body's convexity: of all pairs, and of those within so many metres.
CONFLICT, LOCAL_CONFLICT, LOCAL = 0.12, 0.25, 0.04
ROUGH = 3.0  # times `VALLEY` that such a side may have at its border: glossy and glancing surfaces ripple


def by_shape(
    facets: Facets, frame: Frame, surface: Surface, foreground: Array
) -> tuple[Array, list[tuple[int, Vessel]]]:
    """Each facet's body, numbered from 0; and each cup or bowl, with one of its facets."""
    conflicts = conflicts_of(facets, frame, surface)
    bends = facets.valleys + facets.ridges
    faces = agglomerate(np.arange(len(facets.areas)), [facets.borders, bends], _one_face)
    rough = agglomerate(faces, [facets.borders, bends / ROUGH], _one_face)
    bodies, cups = with_vessels(_convex_bodies(faces, facets, conflicts), faces, rough, facets)
    # Bare table between two pieces parts them, though they be too low for air to show there.
    parted = replace(surface, depth=np.where(foreground, surface.depth, 2 * surface.depth))
    return across_gaps(bodies, faces, facets, conflicts, pixels_of(frame.rgb, foreground), frame, parted), cups


def _one_face(border: Array, bend: Array) -> Array:
    return (bend / SMOOTH + SHORTEST_BORDER / 2) / (border + 1e-9)


def _convex_bodies(faces: Array, facets: Facets, conflicts: Array) -> Array:
    def one_body(border: Array, valley: Array, denied: Array, pairs: Array, denied_near: Array, near: Array) -> Array:
        concave = (valley / VALLEY + SHORTEST_BORDER) / (border + 1e-9)
        return np.hypot(concave, np.maximum(denied / pairs / CONFLICT, denied_near / (near + 1e-15) / LOCAL_CONFLICT))

    def its_side(parallel: Array, border: Array, valley: Array, denied: Array, pairs: Array, *near: Array) -> Array:
        flat = parallel.diagonal() > FLAT * pairs.diagonal()
        return np.where(flat[:, None] | flat, one_body(border, valley / ROUGH, denied, pairs, *near), np.inf)

    pairs = np.outer(facets.areas, facets.areas)
    near = pairs * (cdist(facets.centers, facets.centers) < LOCAL)
    evidence = [facets.borders, facets.valleys, pairs * conflicts, pairs, near * conflicts, near]
    bodies = agglomerate(faces, evidence, one_body)
    return agglomerate(bodies, [pairs * (facets.normals @ facets.normals.T), *evidence], its_side)
