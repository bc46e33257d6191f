"""Cuts the pixels above the table into patches that never cross a depth step, a concave crease or a colour edge."""

import cv2
import numpy as np
from numba import njit

from surehand.perception.cloud import quantile
from surehand.perception.depth import Surface, pixels_of
from surehand.perception.pixel_graph import components, links, nearest_seeds, ranks, star
from surehand.robot.poses import Array

CREASE_SPAN = 0.007  # metres to each side of a pixel at which concavity is measured
COLOR_STEP = 0.09  # in `color_features`, between neighbouring pixels of one patch
SEED_PIXELS = 6  # a smaller patch is noise, and its pixels join a neighbour


def noise_allowance(depth: Array) -> Array:
    """Metres by which a smoothed reading may sit behind the true surface."""
    return 0.0015 + 0.004 * depth**2


def cut(surface: Surface, foreground: Array, colors: Array, focal: float) -> tuple[Array, set[tuple[int, int]]]:
    """Number the `foreground` pixels' patches, in row order. `colors` holds their `color_features`.

    Also returns the pairs of patches that touch in space.
    """
    points, depth, count = pixels_of(surface.points, foreground), surface.depth[foreground], len(colors)
    first, second, step = links(foreground, points, depth / focal)
    change = colors.take(first, axis=0) - colors.take(second, axis=0)
    contrast = np.sqrt(np.square(change, out=change) @ np.ones(4, np.float32))
    span = max(2, round(CREASE_SPAN * focal / quantile(depth, 0.5)))
    interior = surface.reliable[foreground] & ~_concave(surface.depth, foreground, span)
    patch = components(first, second, (contrast < COLOR_STEP) & interior[first] & interior[second], count)

    # Edge and crease pixels go to the patch that is nearest along the surface; those that reach none group alone.
    seeded = np.bincount(patch)[patch] >= SEED_PIXELS
    open_ = (contrast < 2 * COLOR_STEP) & ~(seeded[first] & seeded[second])
    source = nearest_seeds(first[open_], second[open_], step[open_] + contrast[open_] / COLOR_STEP + 1e-3, seeded)
    patch = np.where(seeded[source], patch[source], components(first, second, open_, count) + count)
    patch = ranks(patch)
    a, b = patch[first], patch[second]
    across = np.flatnonzero(a != b)
    return patch, set(zip(a[across].tolist(), b[across].tolist(), strict=True))


def _concave(depth: Array, foreground: Array, span: int) -> Array:
    """Whether each foreground pixel lies behind the chord between its neighbours, in any of four directions."""
    padded = cv2.copyMakeBorder(depth, span, span, span, span, cv2.BORDER_CONSTANT)
    pixels = np.flatnonzero(foreground)
    behind = np.zeros(len(pixels), np.float32)
    places = pixels + pixels // depth.shape[1] * 2 * span + span * (padded.shape[1] + 1)
    _sag(behind, padded.ravel(), places, star(span, padded.shape[1]))
    return behind > noise_allowance(depth.take(pixels))


@njit(cache=True)
def _sag(behind: Array, depth: Array, pixels: Array, offsets: Array) -> None:
    for offset in offsets:
        for p in range(len(pixels)):
            a, b = depth[pixels[p] + offset], depth[pixels[p] - offset]
            if a * b > 0:  # on a plane, inverse depth is linear in the pixel
                behind[p] = max(behind[p], depth[pixels[p]] - (a + a) * b / (a + b))
