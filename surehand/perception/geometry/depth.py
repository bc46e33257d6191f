"""Which depth readings to trust, and how far each pixel proves the space before it empty."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from surehand.robot.frame import Frame
from surehand.robot.poses import Array

KINK = 0.011  # metres of second difference at 0.6 m; more is an edge or a flying pixel
SMALL_HOLE = 45  # pixels at the working resolution, as are all in this file
RIM = 5  # pixels across the least window in which a hole looks for its rim
BASELINE = 0.12  # metres between a depth sensor's two viewpoints, at the most, with some to spare for ragged edges
WIDEST_SHADOW = 0.06  # radians; a wider strip could hold a glass
DOUBTFUL_NOISE = 0.004  # metres of local scatter at which a reading's uncertainty reaches 63%


@dataclass(frozen=True, eq=False)
class Surface:
    """A frame's depth, cleaned. All arrays start with (H, W)."""

    depth: Array
    """Smoothed within surfaces; 0 where there is no reading."""
    points: Array
    """In the base frame."""
    reliable: Array
    """The pixel has a reading, and is neither on an edge nor floating."""
    raw: Array
    """The depth as it was read."""

    def doubt(self, pixels: Array) -> Array:
        """Uncertainty of the readings, in [0, 1], at a mask or an index of the image."""
        scatter = cv2.blur(np.square(self.raw - self.depth), (3, 3))[pixels]
        return np.where(self.reliable[pixels], 1 - np.exp(-scatter / DOUBTFUL_NOISE**2), np.float32(1))


def noise_allowance(depth: Array) -> Array:
    """Metres by which a smoothed reading may sit behind the true surface."""
    return 0.0015 + 0.004 * depth**2


def clean(frame: Frame) -> Surface:
    raw, smooth = frame.depth, np.empty(frame.depth.shape, np.uint8)
    _find_smooth(smooth, cv2.copyMakeBorder(raw, 1, 1, 1, 1, cv2.BORDER_REPLICATE))
    # A flying pixel that happens to lie midway passes alone; a surface passes with its neighbours.
    reliable = smooth.view(bool) & (cv2.boxFilter(smooth, -1, (3, 3), normalize=False) >= 4)
    depth = cv2.bilateralFilter(raw, 5, 0.005, 1.5)
    depth[raw == 0] = 0
    return Surface(depth, frame.points(depth), reliable, raw)


@njit(cache=True)
def _find_smooth(smooth: Array, padded: Array) -> None:
    """Set `smooth` (H, W) where a depth image with a border of one pixel has a reading and no kink."""
    for row in range(smooth.shape[0]):
        above, line, below = padded[row], padded[row + 1], padded[row + 2]
        for c in range(smooth.shape[1]):
            here = line[c + 1]
            kink = max(abs(line[c] + line[c + 2] - (here + here)), abs(above[c + 1] + below[c + 1] - (here + here)))
            smooth[row, c] = (here > 0) & (kink < KINK * max(1.0, here * here * (1 / 0.6**2)))


def pixels_of(image: Array, mask: Array) -> Array:
    """`image[mask]` for an image (H, W, C), several times quicker."""
    return image.reshape(-1, image.shape[2]).take(np.flatnonzero(mask), axis=0)


def nearest_pixels(points: Array, frame: Frame) -> tuple[Array, Array, Array]:
    """For points (N, 3) in the base frame: the flat index of the nearest pixel, the depth, and if it is in view."""
    found = np.empty(len(points), np.intp), np.empty(len(points)), np.empty(len(points), bool)
    _project(*found, np.ascontiguousarray(points, float), frame.T_base_camera, frame.K, *frame.depth.shape)
    return found


@njit(cache=True)
def _project(
    pixels: Array, depths: Array, shown: Array, points: Array, T: Array, K: Array, height: int, width: int
) -> None:
    for p in range(len(points)):
        a, b, c = points[p, 0] - T[0, 3], points[p, 1] - T[1, 3], points[p, 2] - T[2, 3]
        x = a * T[0, 0] + b * T[1, 0] + c * T[2, 0]
        y = a * T[0, 1] + b * T[1, 1] + c * T[2, 1]
        z = a * T[0, 2] + b * T[1, 2] + c * T[2, 2]
        u, v = (K[0, 0] * x + K[0, 1] * y + K[0, 2] * z) / max(z, 1e-6), (K[1, 1] * y + K[1, 2] * z) / max(z, 1e-6)
        column, row = min(max(u, 0.0), width - 1.0), min(max(v, 0.0), height - 1.0)
        pixels[p], depths[p] = int(row + 0.5) * width + int(column + 0.5), z
        shown[p] = z > 0 and u == column and v == row


def large_holes(depth: Array) -> Array:
    """(H, W): the pixel is in, or at the rim of, a patch with no readings that is too large to be a dropout."""
    # A pane seen edge-on is as thin as a dropout, but long.
    missing = cv2.morphologyEx((depth == 0).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    pixels = np.flatnonzero(missing.view(bool))
    hole = cv2.connectedComponents(missing)[1].take(pixels)
    missing.put(pixels, np.bincount(hole)[hole] > SMALL_HOLE)
    return cv2.dilate(missing, np.ones((4, 4), np.uint8)) > 0


def without_shadows(depth: Array, focal: float) -> Array:
    """With each strip that a nearer thing hid from the sensor's projector, or second eye, at that thing's depth.

    Such a strip lies along the rows beside a depth step, and is no wider than the step's disparity. It has no readings,
    but is no sign of glass: the space before the nearer thing is taken as empty, and that behind it stays unseen.
    """
    width, filled, missing = depth.shape[1], depth.copy(), np.flatnonzero(depth == 0)
    starts = np.flatnonzero((np.diff(missing, prepend=-2) > 1) | (missing % width == 0))
    first, count = missing[starts], np.diff(starts, append=len(missing))
    # A strip that reaches the image's side has its own pixel for a neighbour there, and so stays empty.
    left, right = first - (first % width > 0), first + count - ((first + count) % width == 0)
    near, far = np.sort([depth.take(left), depth.take(right)], axis=0)
    widest = focal * BASELINE * (far - near) / np.maximum(near * far, 1e-6)
    filled.put(missing, np.where(count + 1 <= np.minimum(widest, focal * WIDEST_SHADOW), near, 0).repeat(count))
    return filled


def empty_until(depth: Array, window: int, large: Array | None = None) -> Array:
    """The nearest reading within `window` pixels. Small holes take their rim's; large ones prove nothing, and get 0.

    `large` is `large_holes(depth)`, for a caller that has it.
    """
    unknown, missing, filled = np.float32(1e6), depth == 0, depth.copy()
    filled[missing] = unknown
    near = cv2.erode(filled, np.ones((window, window), np.uint8))
    if window < RIM:
        np.copyto(near, cv2.erode(filled, np.ones((RIM, RIM), np.uint8)), where=missing)
    near[(near >= unknown) | (large_holes(depth) if large is None else large)] = 0
    return near
