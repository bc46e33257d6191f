"""What surfaces look like, in terms that shading leaves alone and that need no image model."""

import numpy as np
from scipy.spatial.distance import cdist

from surehand.robot.poses import Array

SAME_COLOR = 0.17  # distance in `color_features` that shading alone does not exceed
SAMPLES = 48  # colours that stand for a surface
_SPREAD = np.arange(SAMPLES) * 0.6180339887 % 1  # the golden ratio never falls into step with an image's rows


def color_features(rgb: Array) -> Array:
    """(..., 4): the colour's direction, which shading leaves alone, and a little of its brightness."""
    channels = np.ascontiguousarray(rgb.reshape(-1, 3).T, np.float32) + 20  # keeps sensor noise from giving black a hue
    length = np.sqrt(np.square(channels).sum(axis=0))
    return np.stack([*(channels / length), 0.16 * np.log(length)], axis=-1).reshape(*rgb.shape[:-1], 4)


def likeness(first: Array, second: Array) -> float:
    """The overlap of two surfaces' colour distributions, from 0 to 1. Each is given as `color_features` (N, 4)."""
    a, b = _sampled(first), _sampled(second)
    across = _alike(a, b)
    overlaps = (
        np.minimum(1, across.mean(axis=axis) / _alike(own, own).mean(axis=1)).mean() for axis, own in ((1, a), (0, b))
    )
    return float(min(overlaps))


def main_color(colors: Array) -> Array:
    """(4,): the most common of `color_features` (N, 4)."""
    some = _sampled(colors)
    alike = _alike(some, some)
    return some[alike[alike.sum(axis=1).argmax()]].mean(axis=0)


def share_of(color: Array, colors: Array) -> float:
    """The share of `colors` (N, 4) that are this one."""
    return float(_alike(color[None], colors).mean())


def share_among(known: Array, colors: Array) -> float:
    """The share of `colors` (N, 4) that could be one of the `known` ones (M, 4) under another light."""
    return float((cdist(colors, _sampled(known)).min(axis=1) < 1.5 * SAME_COLOR).mean())


def _sampled(colors: Array) -> Array:
    return colors if len(colors) <= SAMPLES else colors.take((_SPREAD * len(colors)).astype(int), axis=0)


def _alike(a: Array, b: Array) -> Array:
    return cdist(a, b, "sqeuclidean") < SAME_COLOR**2
