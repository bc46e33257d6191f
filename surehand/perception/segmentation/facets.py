"""Cuts the pixels above the table into small smooth facets of one colour or of print, and measures their borders."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from surehand.perception.geometry.appearance import SAME_COLOR, color_features
from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.pixel_graph import (
    LINK_PIXELS,
    components,
    links,
    nearest_seeds,
    numbered,
    ranks,
    star,
)
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array, lengths, unit

BLUR = 0.0022  # metres (one sigma) over which slopes are averaged, at the least
JITTER = 0.1  # radians by which normals two blurs apart may differ from noise; a noisier frame is blurred more
SPAN = 1.8  # blurs to each side of a pixel at which the bend of the surface is measured
ROUNDEST = 0.05  # metres; the bend of a surface with this radius is no crease
CREASE = 0.16  # radians of bend beyond that, at which a facet ends
SIDE = 0.02  # metres across a facet, at the most
MOST_FACETS = 600  # pairs of facets are compared, so in a fuller frame they are larger
SEED_AREA = 2.5e-5  # square metres; a smaller smooth spot is noise, and its pixels join a neighbour
SEED_REACH = 0.01  # metres from a smooth spot within which a ridge is only its edge
VALLEY_COST = 20.0  # pixels of detour that a facet makes for each radian of concave crease, to claim a pixel
COLOR_STEP = 0.09  # in `color_features`, between neighbouring pixels of one plain patch
PATCH_AREA = 1e-4  # square metres; a smaller patch of one colour is print


@dataclass(frozen=True, eq=False)
class Facets:
    of_pixel: Array
    """For each foreground pixel, in row order, its facet; -1 where it touches none."""
    centers: Array
    """(F, 3) in the base frame."""
    normals: Array
    """(F, 3), pointing out of the surface."""
    areas: Array
    """(F,) square metres that each covers, as it faces the camera."""
    colors: Array
    """(F, 4) the mean of their `color_features`."""
    plain: Array
    """(F,) whether each is all of one colour."""
    borders: Array
    """(F, F) metres along which two touch."""
    valleys: Array
    """(F, F) the concave bend, in radians, summed along each border."""
    ridges: Array
    """(F, F) the same of the convex bend."""


def cut_facets(frame: Frame, surface: Surface, foreground: Array) -> Facets:
    points, depth = pixels_of(surface.points, foreground), surface.depth[foreground]
    widths = depth / frame.K[0, 0]
    width, count = float(np.median(widths)), len(depth)
    normals, valley, ridge = _bends(frame, surface.depth, foreground, points, width)
    first, second, step = links(foreground, points, widths)

    colors = color_features(pixels_of(cv2.bilateralFilter(frame.rgb, 3, 30, 2), foreground))
    contrast = lengths(colors.take(first, axis=0) - colors.take(second, axis=0))
    patch = components(first, second, contrast < COLOR_STEP, count)
    patch[np.bincount(patch)[patch] < PATCH_AREA / width**2] = -1

    # A crease has gaps, through which one flood would leak into the next object. Within a cell it gets no further.
    side = max(round(SIDE / width), round(np.sqrt(count / MOST_FACETS)), 4)
    rows, columns = np.divmod(np.flatnonzero(foreground), foreground.shape[1])
    cell = rows // side * foreground.shape[1] + columns // side
    together = (cell[first] == cell[second]) & (patch[first] == patch[second])

    def spots(usable: Array) -> tuple[Array, Array]:
        spot = components(first, second, usable[first] & usable[second] & together, count)
        return spot, np.bincount(spot)[spot] >= max(4, SEED_AREA / width**2)

    convex = surface.reliable[foreground] & (valley < CREASE)
    spot, seeded = spots(convex & (ridge < CREASE))
    # A small or thin thing is ridges all over. What lies far from every smooth spot starts facets of its own.
    rounded, lonely = spots(convex & ~_near(seeded, first, second, patch, round(SEED_REACH / width)))
    spot, seeded = np.where(lonely, rounded, spot), seeded | lonely
    facet = np.full(count, -1)
    facet[seeded] = ranks(spot[seeded])
    total, own = facet.max() + 1, facet[seeded]
    sizes = np.bincount(own, minlength=total)
    centers, directions, means = (
        _sums(own, values.compress(seeded, axis=0), total) / sizes[:, None] for values in (points, normals, colors)
    )
    astray = (patch[seeded] < 0) | (lengths(colors[seeded] - means[own]) > SAME_COLOR)
    plain = np.bincount(own, astray, total) < 0.1 * sizes

    open_ = np.flatnonzero(~(seeded[first] & seeded[second]))
    a, b = first[open_], second[open_]
    costs = step[open_] + VALLEY_COST * np.maximum(valley[a], valley[b]) ** 2 + contrast[open_] / COLOR_STEP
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
    """The pixels within so many links of a seeded one, without passing from one plain patch to another."""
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
    blur, normals_at = max(BLUR / width, 1.0), _normals(frame, depth, foreground)
    normals = normals_at(blur)
    # Most of a scene is smooth, so that the median change of its normals is their noise.
    apart = round(2 * blur)
    index, pixels = numbered(foreground, apart)
    beside = index[pixels + apart]
    changes = lengths(normals.take(beside, axis=0) - normals)[beside >= 0]
    if len(changes) and (noise := np.median(changes)) > JITTER:
        blur *= np.sqrt(noise / JITTER)
        normals = normals_at(blur)

    span, (valley, ridge) = round(SPAN * blur), np.zeros((2, len(points)), np.float32)
    index, pixels = numbered(foreground, span)
    offsets = star(span, foreground.shape[1] + 2 * span)
    _sharpest(valley, ridge, index, pixels, offsets, points, normals, depth[foreground], 3.5 * span * width)
    return normals, valley, ridge


@njit(cache=True)
def _sharpest(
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
    """A chord stops short at its own pixel where its end is on the background, or beyond a `step` in depth."""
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
            bend, allowed = turn / length, length / ROUNDEST
            valley[p], ridge[p] = max(valley[p], -bend - allowed), max(ridge[p], bend - allowed)


def _normals(frame: Frame, depth: Array, foreground: Array) -> Callable[[float], Array]:
    """From a blur in pixels to the normals (N, 3) in the base frame.

    They come from the slopes of inverse depth, which are constant on a plane. Steps are left out.
    """
    left, top, columns, rows = cv2.boundingRect(foreground.view(np.uint8))
    window = np.s_[top : top + rows, left : left + columns]
    inside, rays = foreground[window], pixels_of(pixel_rays(frame.K, *depth.shape), foreground)
    inverse, pixels = 1 / np.maximum(depth[window], 1e-3), np.flatnonzero(inside)
    images = []
    for axis, focal in ((1, frame.K[0, 0]), (0, frame.K[1, 1])):
        slope = np.diff(inverse, axis=axis, append=np.float32(0)) * np.float32(focal)
        valid = (inside & np.roll(inside, -1, axis) & (np.abs(slope) < LINK_PIXELS * inverse)).astype(np.float32)
        images.append((slope * valid, valid))

    def at(blur: float) -> Array:
        sums = ([cv2.GaussianBlur(image, (0, 0), blur).take(pixels) for image in pair] for pair in images)
        across, down = (total / np.maximum(weight, 1e-3) for total, weight in sums)
        local = np.array([across, down, inverse.take(pixels) - across * rays[:, 0] - down * rays[:, 1]])
        local /= np.maximum(np.sqrt(np.square(local).sum(axis=0)), 1e-12)
        return local.T @ -frame.T_base_camera[:3, :3].T.astype(np.float32)

    return at
