"""Finds the pixels of a levelled frame that show something above the table."""

from collections.abc import Callable

import cv2
import numpy as np

from surehand.perception.geometry.cloud import quantile
from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.robot.poses import Array

MIN_FOREGROUND_HEIGHT = 0.007  # metres; a single reading above this height is foreground
MIN_DETECTABLE_HEIGHT = 0.0025  # metres; nothing lower can be detected, because a table's own surface varies this much
AVERAGING_WINDOW = (
    5  # working pixels across which heights are averaged, to find objects lower than `MIN_FOREGROUND_HEIGHT`
)
NOISE_FACTOR = 2.0  # a flat object must be this many times as high as the noise of the table's averaged readings
MIN_TABLE_READINGS = 100  # needed to measure the noise


def foreground_of(surface: Surface, within: Callable[[Array], Array]) -> tuple[Array, float]:
    """Return the foreground mask (H, W), and the height in metres of the flattest object that the frame can show.

    Foreground pixels are above the table and in the workspace. `within(points)` tells which points (N, 3) are in the
    workspace.
    """
    read, heights = surface.depth > 0, np.ascontiguousarray(surface.points[..., 2])
    low = (read & (np.abs(heights) < 2 * MIN_FOREGROUND_HEIGHT)).astype(np.float32)
    sums, weights = (cv2.blur(image, (AVERAGING_WINDOW, AVERAGING_WINDOW)) for image in (heights * low, low))
    averaged = sums / np.maximum(weights, 0.5)
    some = np.s_[::4, ::4]
    table = weights[some] > 0.9
    table[table] = within(surface.points[some][table] * (1, 1, 0) + (0, 0, MIN_FOREGROUND_HEIGHT))
    noise = (
        quantile(-averaged[some][table], 0.99)
        if np.count_nonzero(table) >= MIN_TABLE_READINGS
        else MIN_FOREGROUND_HEIGHT
    )
    least = max(MIN_DETECTABLE_HEIGHT, NOISE_FACTOR * noise)
    flat = cv2.morphologyEx((np.minimum(averaged, heights) > least).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    foreground = read & ((heights > MIN_FOREGROUND_HEIGHT) | flat.view(bool))
    foreground[foreground] = within(np.asfortranarray(pixels_of(surface.points, foreground)))  # quicker by columns
    return foreground, least
