"""Compares the colours of surfaces, with little sensitivity to shading and without an image model."""

import math

import numpy as np
from numba import njit
from scipy.spatial.distance import cdist

from surehand.robot.poses import Array

SAME_COLOR_DISTANCE = 0.17  # the largest distance between two `color_features` that shading alone can cause
MAX_COLOR_SAMPLES = 48  # a surface's colours are subsampled to this many
# Positions in [0, 1) at which to sample. Golden-ratio steps avoid aliasing with the rows of an image.
_SAMPLE_POSITIONS = np.arange(MAX_COLOR_SAMPLES) * 0.6180339887 % 1
BLACK_OFFSET = 20  # added to each channel, so that sensor noise gives black pixels no hue
BRIGHTNESS_WEIGHT = 0.16


def color_features(rgb: Array) -> Array:
    """Convert RGB (..., 3) to features (..., 4): the unit RGB direction, and log brightness with a small weight.

    Shading changes brightness but not direction.
    """
    channels = np.ascontiguousarray(rgb.reshape(-1, 3).T, np.float32) + BLACK_OFFSET
    length = np.sqrt(np.square(channels).sum(axis=0))
    return np.stack([*(channels / length), BRIGHTNESS_WEIGHT * np.log(length)], axis=-1).reshape(*rgb.shape[:-1], 4)


def rgb_of(features: Array) -> Array:
    """Convert `color_features` (N, 4) back to uint8 RGB (N, 3)."""
    return (features[:, :3] * np.exp(features[:, 3:] / BRIGHTNESS_WEIGHT) - BLACK_OFFSET).clip(0, 255).astype(np.uint8)


def max_channel(picture: Array) -> Array:
    """`picture.max(axis=2)` for a picture (H, W, 3), but many times faster."""
    return np.maximum(np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2])


def likeness(first: Array, second: Array) -> float:
    """The overlap of two surfaces' colour distributions, from 0 to 1. Each is given as `color_features` (N, 4)."""
    a, b = (np.ascontiguousarray(_sampled(colors), float) for colors in (first, second))
    return min(_overlap(a, b), _overlap(b, a)) if len(a) and len(b) else math.nan


def main_color(colors: Array) -> Array:
    """The most common colour (4,) among `colors` (N, 4). Both are `color_features`."""
    some = _sampled(colors)
    alike = _same_color_pairs(some, some)
    return some[alike[alike.sum(axis=1).argmax()]].mean(axis=0)


def share_of(color: Array, colors: Array) -> float:
    """The fraction of `colors` (N, 4) that match `color`."""
    return float(_same_color_pairs(color[None], colors).mean())


def share_among(known: Array, colors: Array) -> float:
    """The fraction of `colors` (N, 4) that match any `known` colour (M, 4), allowing for a change of lighting."""
    return float((cdist(colors, _sampled(known)).min(axis=1) < 1.5 * SAME_COLOR_DISTANCE).mean())


def _sampled(colors: Array) -> Array:
    return (
        colors
        if len(colors) <= MAX_COLOR_SAMPLES
        else colors.take((_SAMPLE_POSITIONS * len(colors)).astype(int), axis=0)
    )


def _same_color_pairs(a: Array, b: Array) -> Array:
    """(len(a), len(b)) mask of the pairs of colours that match."""
    return cdist(a, b, "sqeuclidean") < SAME_COLOR_DISTANCE**2


@njit(cache=True)
def _overlap(own: Array, other: Array) -> float:
    """Return how common each of the colours `own` is among `other`, relative to among `own`: at most 1, on average."""
    total = 0.0
    for n in range(len(own)):
        total += min(1.0, _share_like(own, n, other) / _share_like(own, n, own))
    return total / len(own)


@njit(cache=True)
def _share_like(colors: Array, n: int, others: Array) -> float:
    count = 0
    for m in range(len(others)):
        square = 0.0
        for k in range(4):
            square += (colors[n, k] - others[m, k]) ** 2
        count += square < SAME_COLOR_DISTANCE**2
    return count / len(others)
