"""Checks from one RGB-D pair that the depth image is aligned to the colour image.

An object's outline is an edge in both images. The check searches for the zoom and shift that best lay the depth edges
on colour edges of the same direction, and reports a misalignment only if that fits clearly better than no change.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from surehand.robot.poses import Array

WORKING_SIZE = 320  # pixels along the longer side; the pixel counts below are at this size
MIN_STEP, MIN_RELATIVE_STEP = 0.012, 0.025  # a depth edge is a step of this many metres, and this share of the depth
HOLE_WIDTH = 9  # pixels; narrower gaps in the depth are taken for an object's shadow on its background
MIN_EDGE_PIXELS = 100
HALF_CONTRAST = 12.0  # the colour step (0 to 255) at which an edge counts half
ZOOMS = 1.02 ** np.arange(-26, 27)  # 0.6 to 1.67; a D435's depth image needs about 1.45
MAX_SHIFT = 48  # pixels
TOLERANCE = 2.5  # pixels; the images count as aligned if the best correction moves the edges less than this
MIN_FIT = 0.2  # on a scale where sharp colour edges under every depth edge give about 1
MIN_FIT_RATIO = 1.35  # how many times better than the unchanged pair a correction must fit


@dataclass(frozen=True)
class Alignment:
    """The correction that lays depth on colour: enlarge the depth image about its centre, then shift it."""

    zoom: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)
    """Right and down, in pixels of the images given."""
    error: float = 0.0
    """How far the correction moves the depth edges, in pixels (root mean square). 0 for an aligned pair."""

    @property
    def problem(self) -> str:
        """A message with the cause and the fix, or "" for an aligned pair."""
        if not self.error:
            return ""
        return (
            f"The depth image is not aligned to the colour image: its edges lie about {self.error:.0f} px from the "
            "colour edges, so sizes and colours will be wrong. Turn on the camera's alignment of depth to colour, and "
            "take both images at one moment, both raw or both rectified."
        )


def check_alignment(rgb: Array, depth: Array) -> Alignment | None:
    """Compare the edges of `rgb` (H, W, 3) and `depth` (H, W; metres, 0 for no reading).

    Returns None if the images cannot tell: they show too few objects, or no correction makes their edges meet.
    """
    factor = WORKING_SIZE / max(depth.shape)
    size = max(round(depth.shape[1] * factor), 1), max(round(depth.shape[0] * factor), 1)
    small = cv2.resize(np.asarray(depth, np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    points, directions = _depth_edges(np.nan_to_num(small, posinf=0).clip(min=0))
    if len(points) < MIN_EDGE_PIXELS:
        return None
    colour = _colour_edges(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    fits = np.array([_fit_by_shift(colour, points, directions, zoom) for zoom in ZOOMS])

    # The RMS distance by which each correction moves the edges.
    offsets, steps = points - (np.array(size) - 1) / 2, np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    growth, down, right = np.meshgrid(ZOOMS - 1, steps, steps, indexing="ij", sparse=True)
    x, y = offsets.mean(axis=0)
    moved = np.sqrt((growth * x + right) ** 2 + (growth * y + down) ** 2 + growth**2 * offsets.var(axis=0).sum())
    best, unchanged = np.unravel_index(fits.argmax(), fits.shape), fits[moved <= TOLERANCE].max()
    if fits[best] > max(MIN_FIT, MIN_FIT_RATIO * unchanged):
        shift = float(steps[best[2]] / factor), float(steps[best[1]] / factor)
        return Alignment(float(ZOOMS[best[0]]), shift, float(moved[best] / factor))
    return Alignment() if unchanged > MIN_FIT else None


def _depth_edges(depth: Array) -> tuple[Array, Array]:
    """Return the (x, y) of the pixels on either side of each depth step, and the steps' `_direction`."""
    filled = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((HOLE_WIDTH, HOLE_WIDTH), np.uint8)))
    filled, square = cv2.medianBlur(filled, 3), np.ones((3, 3), np.uint8)
    nearest = cv2.erode(filled, square)
    # The top-hat keeps narrow steps, and removes the steady slope of a table that is seen at a grazing angle.
    step = cv2.morphologyEx(cv2.dilate(filled, square) - nearest, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    rows, columns = np.nonzero((nearest > 0) & (step > np.maximum(MIN_STEP, MIN_RELATIVE_STEP * nearest)))
    dx, dy = (slope[rows, columns] for slope in _slopes(cv2.GaussianBlur(filled, (0, 0), 1.0)))
    return np.column_stack([columns, rows]), _direction(dx, dy) / (dx**2 + dy**2 + 1e-12)[:, None]


def _colour_edges(rgb: Array) -> Array:
    """Return (H, W, 2): each pixel's `_direction`, with a length from 0 to 1 that grows with the contrast."""
    dx, dy = _slopes(rgb.astype(np.float32))
    contrast = (dx**2 + dy**2).mean(axis=2, keepdims=True)
    return _direction(dx, dy).mean(axis=2) / (contrast + HALF_CONTRAST**2)


def _slopes(image: Array) -> tuple[Array, Array]:
    return cv2.Sobel(image, -1, 1, 0, scale=0.25), cv2.Sobel(image, -1, 0, 1, scale=0.25)


def _direction(dx: Array, dy: Array) -> Array:
    """Return the gradient with its angle doubled. The sign of a step then drops out, and texture averages to zero."""
    return np.stack([dx**2 - dy**2, 2 * dx * dy], axis=-1)


def _fit_by_shift(colour: Array, points: Array, directions: Array, zoom: float) -> Array:
    """Return, for each shift (down, right), the mean agreement of the zoomed depth edges with the colour edges."""
    height, width = colour.shape[:2]
    centre = np.array([width - 1, height - 1]) / 2
    x, y = np.rint(centre + zoom * (points - centre)).astype(int).T
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    template = np.zeros_like(colour)
    np.add.at(template, (y[inside], x[inside]), directions[inside])
    padded = np.pad(colour, ((MAX_SHIFT, MAX_SHIFT), (MAX_SHIFT, MAX_SHIFT), (0, 0)))
    return cv2.matchTemplate(padded, template, cv2.TM_CCORR) / len(points)
