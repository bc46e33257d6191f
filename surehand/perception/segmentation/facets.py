"""Cuts the foreground into facets, and measures the borders between them.

A facet is a small smooth patch of surface that is either of one colour or printed. Smooth regions are the seeds, and
every other pixel joins the seed that is cheapest to reach. In the array shapes of this package, F counts the facets.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from surehand.perception.geometry.appearance import SAME_COLOR_DISTANCE, color_features
from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.pixel_graph import (
    MAX_LINK_LENGTH,
    components,
    direction_offsets,
    links,
    nearest_seeds,
    numbered,
    ranks,
)
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array, lengths, unit

MIN_NORMAL_BLUR = 0.0022  # metres (one sigma) over which slopes are averaged to get normals
MAX_NORMAL_NOISE = 0.1  # radians between normals that are two sigmas apart; a noisier frame is blurred more
BEND_SPAN = 1.8  # the bend of the surface is measured this many sigmas to each side of a pixel
MIN_SMOOTH_RADIUS = 0.05  # metres; the curvature of a surface with this radius does not count as a crease
MIN_CREASE_BEND = 0.16  # radians of bend, beyond that curvature, at which a facet ends
MAX_FACET_SIDE = 0.02  # metres
MAX_FACETS = 600  # all pairs of facets are compared, so a crowded frame gets larger facets to stay near this count
MIN_SEED_AREA = 2.5e-5  # square metres; a smaller smooth region is noise, and its pixels join a neighbour
SEED_EDGE_DISTANCE = 0.01  # metres; a convex crease this close to a seed is that seed's edge, and not a new seed
# The cost of growing a facet across a concave crease, in pixels of distance per squared radian of bend.
CONCAVE_CREASE_COST = 20.0
MAX_COLOR_STEP = 0.09  # distance in `color_features` between neighbouring pixels of one plain patch
MIN_PLAIN_PATCH_AREA = 1e-4  # square metres; a smaller patch of one colour is print


@dataclass(frozen=True, eq=False)
class Facets:
    """The F facets of one frame."""

    of_pixel: Array
    """The facet of each foreground pixel, in row order; -1 for a pixel that is connected to no facet."""
    centers: Array
    """(F, 3) in the base frame."""
    normals: Array
    """(F, 3), pointing out of the surface."""
    areas: Array
    """(F,) areas in square metres, projected towards the camera."""
    colors: Array
    """(F, 4) mean `color_features`."""
    plain: Array
    """(F,) whether each facet is of a single colour."""
    borders: Array
    """(F, F) the length in metres of the border between each pair."""
    valleys: Array
    """(F, F) the concave bend integrated along each border, in radians times metres."""
    ridges: Array
    """(F, F) the convex bend, integrated in the same way."""


def cut_facets(frame: Frame, surface: Surface, foreground: Array) -> Facets:
    """Cut the `foreground` pixels into facets."""
    points, depth = pixels_of(surface.points, foreground), surface.depth[foreground]
    widths = depth / frame.K[0, 0]
    width, count = float(np.median(widths)), len(depth)
    normals, valley, ridge = _bends(frame, surface.depth, foreground, points, width)
    first, second, step = links(foreground, points, widths)

    colors = color_features(pixels_of(cv2.bilateralFilter(frame.rgb, 3, 30, 2), foreground))
    contrast = lengths(colors.take(first, axis=0) - colors.take(second, axis=0))
    patch = components(first, second, contrast < MAX_COLOR_STEP, count)
    patch[np.bincount(patch)[patch] < MIN_PLAIN_PATCH_AREA / width**2] = -1

    # Seeds are confined to the cells of a grid. Otherwise a seed could leak through a gap in a crease into the next
    # object.
    side = max(round(MAX_FACET_SIDE / width), round(np.sqrt(count / MAX_FACETS)), 4)
    rows, columns = np.divmod(np.flatnonzero(foreground), foreground.shape[1])
    cell = rows // side * foreground.shape[1] + columns // side
    together = (cell[first] == cell[second]) & (patch[first] == patch[second])

    def seed_regions(usable: Array) -> tuple[Array, Array]:
        spot = components(first, second, usable[first] & usable[second] & together, count)
        return spot, np.bincount(spot)[spot] >= max(4, MIN_SEED_AREA / width**2)

    convex = surface.reliable[foreground] & (valley < MIN_CREASE_BEND)
    spot, seeded = seed_regions(convex & (ridge < MIN_CREASE_BEND))
    # A small or thin object is convex creases all over, so pixels far from every smooth seed form seeds of their own.
    rounded, isolated = seed_regions(convex & ~_near(seeded, first, second, patch, round(SEED_EDGE_DISTANCE / width)))
    spot, seeded = np.where(isolated, rounded, spot), seeded | isolated
    facet = np.full(count, -1)
    facet[seeded] = ranks(spot[seeded])
    total, own = facet.max() + 1, facet[seeded]
    sizes = np.bincount(own, minlength=total)
    centers, directions, means = (
        _sums(own, values.compress(seeded, axis=0), total) / sizes[:, None] for values in (points, normals, colors)
    )
    off_color = (patch[seeded] < 0) | (lengths(colors[seeded] - means[own]) > SAME_COLOR_DISTANCE)
    plain = np.bincount(own, off_color, total) < 0.1 * sizes

    open_ = np.flatnonzero(~(seeded[first] & seeded[second]))
    a, b = first[open_], second[open_]
    costs = step[open_] + CONCAVE_CREASE_COST * np.maximum(valley[a], valley[b]) ** 2 + contrast[open_] / MAX_COLOR_STEP
    facet = facet[nearest_seeds(a, b, costs + 1e-3, seeded)]

    across = facet[first] != facet[second]
    first, second = first[across], second[across]

    def along_borders(values: Array) -> Array:
        weights = np.maximum(values[first], values[second]) * widths[first]
        sums = np.bincount(facet[first] * total + facet[second], weights, total * total).reshape(total, total)
        return sums + sums.T

    areas = np.bincount(facet + 1, widths**2, total + 1)[1:]
    borders = map(along_borders, (np.ones(count), valley, ridge))
    return Facets(facet, centers, unit(directions), areas, means, plain, *borders)


def _near(seeded: Array, first: Array, second: Array, patch: Array, steps: int) -> Array:
    """Mask of the pixels within `steps` links of a seeded pixel, without crossing from one plain patch to another."""
    kept = (patch[first] == patch[second]) | (np.minimum(patch[first], patch[second]) < 0)
    first, second, near = first[kept], second[kept], seeded.copy()
    for _ in range(steps):
        edge = near[first] != near[second]
        near[first[edge]] = near[second[edge]] = True
    return near


def _sums(groups: Array, vectors: Array, total: int) -> Array:
    return np.column_stack([np.bincount(groups, column, total) for column in vectors.T]).astype(float)


def _bends(frame: Frame, depth: Array, foreground: Array, points: Array, width: float) -> tuple[Array, Array, Array]:
    """For each foreground pixel: its normal, and its sharpest concave and convex bend in any of four directions."""
    blur, normals_at = max(MIN_NORMAL_BLUR / width, 1.0), _normals(frame, depth, foreground)
    normals = normals_at(blur)
    # Most of a scene is smooth, so the median change between nearby normals estimates their noise.
    apart = round(2 * blur)
    index, pixels = numbered(foreground, apart)
    beside = index[pixels + apart]
    changes = lengths(normals.take(beside, axis=0) - normals)[beside >= 0]
    if len(changes) and (noise := np.median(changes)) > MAX_NORMAL_NOISE:
        blur *= np.sqrt(noise / MAX_NORMAL_NOISE)
        normals = normals_at(blur)

    span, (valley, ridge) = round(BEND_SPAN * blur), np.zeros((2, len(points)), np.float32)
    index, pixels = numbered(foreground, span)
    offsets = direction_offsets(span, foreground.shape[1] + 2 * span)
    _find_sharpest_bends(valley, ridge, index, pixels, offsets, points, normals, depth[foreground], 3.5 * span * width)
    return normals, valley, ridge


@njit(cache=True)
def _find_sharpest_bends(
    valley: Array,
    ridge: Array,
    index: Array,
    pixels: Array,
    offsets: Array,
    points: Array,
    normals: Array,
    depth: Array,
    step: float,
) -> None:
    """Write each pixel's largest concave bend to `valley`, and its largest convex bend to `ridge`.

    The bend is the change of normal along a chord through the pixel. If an end of the chord is on the background, or
    differs in depth by `step` or more, the pixel itself replaces that end.
    """
    for p in range(len(pixels)):
        for offset in offsets:
            a, b = index[pixels[p] + offset], index[pixels[p] - offset]
            a = a if a >= 0 and abs(depth[a] - depth[p]) < step else p
            b = b if b >= 0 and abs(depth[b] - depth[p]) < step else p
            square = turn = 0.0
            for k in range(3):
                chord = points[a, k] - points[b, k]
                square, turn = square + chord * chord, turn + (normals[a, k] - normals[b, k]) * chord
            length = max(math.sqrt(square), 1e-6)
            bend, allowed = turn / length, length / MIN_SMOOTH_RADIUS
            valley[p], ridge[p] = max(valley[p], -bend - allowed), max(ridge[p], bend - allowed)


def _normals(frame: Frame, depth: Array, foreground: Array) -> Callable[[float], Array]:
    """Return a function that takes a blur in pixels and gives the foreground's normals (N, 3) in the base frame.

    The normals come from the slopes of inverse depth, which are constant on a plane. Depth steps are left out.
    """
    left, top, columns, rows = cv2.boundingRect(foreground.view(np.uint8))
    window = np.s_[top : top + rows, left : left + columns]
    inside, rays = foreground[window], pixels_of(pixel_rays(frame.K, *depth.shape), foreground)
    inverse, pixels = 1 / np.maximum(depth[window], 1e-3), np.flatnonzero(inside)
    images = []
    for axis, focal in ((1, frame.K[0, 0]), (0, frame.K[1, 1])):
        slope = np.diff(inverse, axis=axis, append=np.float32(0)) * np.float32(focal)
        valid = (inside & np.roll(inside, -1, axis) & (np.abs(slope) < MAX_LINK_LENGTH * inverse)).astype(np.float32)
        images.append((slope * valid, valid))

    def at(blur: float) -> Array:
        sums = ([cv2.GaussianBlur(image, (0, 0), blur).take(pixels) for image in pair] for pair in images)
        across, down = (total / np.maximum(weight, 1e-3) for total, weight in sums)
        local = np.array([across, down, inverse.take(pixels) - across * rays[:, 0] - down * rays[:, 1]])
        local /= np.maximum(np.sqrt(np.square(local).sum(axis=0)), 1e-12)
        return local.T @ -frame.T_base_camera[:3, :3].T.astype(np.float32)

    return at
