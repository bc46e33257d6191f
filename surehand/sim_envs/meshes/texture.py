"""Textures, sampled with mipmaps and anisotropic filtering so that distant or slanted surfaces do not alias."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numba import njit

from surehand.robot.poses import Array

MAX_ANISOTROPIC_SAMPLES = 4  # along the long side of a pixel's footprint on a slanted surface


@dataclass(frozen=True, eq=False)
class Texture:
    """A picture that repeats. (u, v) = (0, 0) is its lower left corner and (1, 1) its upper right."""

    picture: Array
    """(H, W, 3) uint8, with the top row first."""

    def sample(self, footprints: Array) -> Array:
        """The mean colour (N, 3), from 0 to 1, over each pixel's footprint.

        `footprints` (N, 3, 2) holds (u, v) at each pixel, at its right neighbour and at the pixel below.
        """
        colors = np.zeros((len(footprints), 3), np.float32)
        _sample(*self._mipmap, np.ascontiguousarray(footprints, float), colors)
        return colors

    @cached_property
    def _mipmap(self) -> tuple[Array, Array]:
        """The texels (N, 3) of all levels, and each level's first texel, height and width."""
        levels = [np.ascontiguousarray(self.picture[::-1])]
        while max(shape := levels[-1].shape[:2]) > 1:
            half = (max(shape[1] // 2, 1), max(shape[0] // 2, 1))
            levels.append(cv2.resize(levels[-1], half, interpolation=cv2.INTER_AREA))
        shapes = np.array([level.shape[:2] for level in levels])
        counts = shapes.prod(axis=1)
        texels = np.concatenate([level.reshape(-1, 3) for level in levels])
        return texels, np.column_stack([counts.cumsum() - counts, shapes])


@njit(cache=True, error_model="numpy")
def _sample(texels: Array, levels: Array, footprints: Array, colors: Array) -> None:
    """Write to `colors` the mean of trilinear samples taken along the longer side of each footprint."""
    rows, columns = levels[0, 1], levels[0, 2]
    for n in range(len(footprints)):
        u, v = footprints[n, 0, 0], footprints[n, 0, 1]
        du, dv = footprints[n, 1, 0] - u, footprints[n, 1, 1] - v
        eu, ev = footprints[n, 2, 0] - u, footprints[n, 2, 1] - v
        long, short = (du * columns) ** 2 + (dv * rows) ** 2, (eu * columns) ** 2 + (ev * rows) ** 2
        if short > long:
            long, short, du, dv = short, long, eu, ev
        if not long + short < 1e12:  # a surface seen edge on
            long, short, du, dv = 1e12, 1e12, 0.0, 0.0
        taps = int(min(math.sqrt(long / max(short, 1.0)) + 0.5, MAX_ANISOTROPIC_SAMPLES)) or 1
        detail = min(math.log2(max(long / taps**2, 1.0)) / 2, len(levels) - 1.0)
        red = green = blue = 0.0
        for level in range(int(detail), math.ceil(detail) + 1):
            start, height, width = levels[level, 0], levels[level, 1], levels[level, 2]
            weight = (1 - abs(detail - level)) / (255 * taps)
            for tap in range(taps):
                along = (tap + 0.5) / taps - 0.5
                left, right, across = _neighbours(u + along * du, width)
                low, high, up = _neighbours(v + along * dv, height)
                for row, share in ((low, 1 - up), (high, up)):
                    a, b = start + row * width + left, start + row * width + right
                    first, second = weight * share * (1 - across), weight * share * across
                    red += first * texels[a, 0] + second * texels[b, 0]
                    green += first * texels[a, 1] + second * texels[b, 1]
                    blue += first * texels[a, 2] + second * texels[b, 2]
        colors[n, 0], colors[n, 1], colors[n, 2] = red, green, blue


@njit(cache=True, error_model="numpy")
def _neighbours(coordinate: float, count: int) -> tuple[int, int, float]:
    """The texels on either side of a coordinate, and the weight of the second."""
    share = coordinate - np.floor(coordinate)
    place = (share if share < 1 else 0.0) * count + 0.5  # the comparison also catches NaN
    second = int(place)
    return second - 1 if second else count - 1, second if second < count else 0, place - second
