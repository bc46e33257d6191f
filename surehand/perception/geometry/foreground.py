"""Which pixels of a levelled frame stand above the table."""

from collections.abc import Callable

import cv2
import numpy as np

from surehand.perception.geometry.cloud import quantile
from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.robot.poses import Array

ABOVE_TABLE = 0.007  # metres from which a single reading counts
FLATTEST = 0.0025  # metres; a table itself is no flatter than this
WINDOW = 5  # working pixels across which heights are averaged, to find what is lower than `ABOVE_TABLE`
MARGIN = 2.0  # times as far as the table's averaged readings sink below it that a flat thing must rise above it
FEWEST_READINGS = 100  # of the table, to measure its noise by


def foreground_of(surface: Surface, within: Callable[[Array], Array]) -> tuple[Array, float]:
    """(H, W): the pixel shows something in the workspace; and the least height in metres that this frame can show.

    `within(points)` tells which points (N, 3) are in the workspace.
    """
    read, heights = surface.depth > 0, np.ascontiguousarray(surface.points[..., 2])
    low = (read & (np.abs(heights) < 2 * ABOVE_TABLE)).astype(np.float32)
    sums, weights = (cv2.blur(image, (WINDOW, WINDOW)) for image in (heights * low, low))
    averaged = sums / np.maximum(weights, 0.5)
    some = np.s_[::4, ::4]
    table = weights[some] > 0.9
    table[table] = within(surface.points[some][table] * (1, 1, 0) + (0, 0, ABOVE_TABLE))
    noise = quantile(-averaged[some][table], 0.99) if np.count_nonzero(table) >= FEWEST_READINGS else ABOVE_TABLE
    least = max(FLATTEST, MARGIN * noise)
    flat = cv2.morphologyEx((np.minimum(averaged, heights) > least).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    foreground = read & ((heights > ABOVE_TABLE) | flat.view(bool))
    foreground[foreground] = within(np.asfortranarray(pixels_of(surface.points, foreground)))  # quicker by columns
    return foreground, least
