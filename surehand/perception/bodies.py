"""Joins facets into bodies by shape, for frames whose colour edges are no guide to where objects end.

Facets that run on smoothly make a face. Faces that meet at a ridge make a body, if it stays convex. The walls of a cup
share an axis. Pieces that something in front has parted lie in the same planes. What is left over joins a neighbour.
"""

import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.cloud import bounds
from surehand.perception.convexity import conflicts_of
from surehand.perception.depth import Surface, pixels_of
from surehand.perception.facets import Facets, cut_facets
from surehand.perception.gaps import across_gaps
from surehand.perception.merging import agglomerate
from surehand.perception.outline import depth_inside, hull
from surehand.perception.patches import noise_allowance
from surehand.perception.vessels import fill_floor, with_vessels
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

SMOOTH = 0.12  # radians of mean bend along a border within one face
VALLEY = 0.2  # radians of mean concave bend along a border within one body
SHORTEST_BORDER = 0.008  # metres; two parts that share no more are not joined by it
# The shares of pairs of facets that may deny a body's convexity: of all pairs, and of those within so many metres.
CONFLICT, LOCAL_CONFLICT, LOCAL = 0.12, 0.25, 0.04
FLAT = 0.8  # mean cosine between a part's normals above which it is one side of something, with no bulk of its own
ROUGH = 3.0  # times `VALLEY` that such a side may have at its border: glossy and glancing surfaces ripple
SCRAP = 1e-3  # square metres; a smaller part that touches a larger one is its handle, lip or flap
SKIN = 0.01  # metres outside a body's footprint at which a flat part still lies on it
SPECK = 1.5e-4  # square metres; a smaller part that touches nothing is noise
LOWEST = 2.5  # multiples of `noise_allowance` above the table that some of an object must reach


def by_shape(frame: Frame, surface: Surface, foreground: Array) -> Array:
    """(H, W) body numbers from 1, with gaps; 0 for none."""
    labels = np.zeros(foreground.shape, np.int32)
    facets = cut_facets(frame, surface, foreground)
    if not len(facets.areas):
        return labels
    conflicts = conflicts_of(facets, frame, surface)
    bends = facets.valleys + facets.ridges
    faces = agglomerate(np.arange(len(facets.areas)), [facets.borders, bends], _one_face)
    rough = agglomerate(faces, [facets.borders, bends / ROUGH], _one_face)
    bodies, cups = with_vessels(_convex_bodies(faces, facets, conflicts), faces, rough, facets)
    bodies = across_gaps(bodies, faces, facets, conflicts, pixels_of(frame.rgb, foreground), frame, surface)
    bodies = _without_scraps(bodies, facets, frame)
    labels[foreground] = np.append(bodies + 1, 0)[facets.of_pixel]
    for body, cup in {bodies[facet]: cup for facet, cup in cups[::-1] if bodies[facet] >= 0}.items():
        fill_floor(labels, body + 1, cup, surface)
    return labels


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


def _is_skin_of(part: Array, body: Array, facets: Facets) -> bool:
    """Whether some facets have no bulk, and lie where a body is: a dent, a sunken lid, or a patch of bad readings."""
    normal = np.average(facets.normals[part], axis=0, weights=facets.areas[part])
    points, (low, high) = facets.centers[part], bounds(facets.centers[body])
    within = (points[:, 2] > low[2]) & (points[:, 2] < high[2] + SKIN / 2)
    within &= depth_inside(hull(facets.centers[body]), points[:, :2]) > -SKIN
    return bool(normal @ normal > FLAT and np.average(within, weights=facets.areas[part]) > 0.8)


def _without_scraps(bodies: Array, facets: Facets, frame: Frame) -> Array:
    """Small parts and bits of skin join the body that they border most. Specks and ripples of the table get -1."""
    bodies = bodies.copy()
    for body in np.argsort(np.bincount(bodies, facets.areas)):
        own = bodies == body
        borders = np.bincount(bodies[~own], facets.borders[own].sum(axis=0)[~own])
        if borders.max(initial=0) > 0 and (
            facets.areas[own].sum() < SCRAP or _is_skin_of(own, bodies == borders.argmax(), facets)
        ):
            bodies[own] = borders.argmax()
    raised = facets.centers[:, 2] > LOWEST * noise_allowance(frame.project(facets.centers)[1])
    kept = (np.bincount(bodies, facets.areas) > SPECK) & (np.bincount(bodies, raised) > 0)
    return np.where(kept[bodies], bodies, -1)
