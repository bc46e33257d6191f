"""Decides which depth readings are reliable, and how far along each ray the space is known to be empty.

Sizes in pixels refer to the working resolution (see `resolution.py`).
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numba import njit

from surehand.robot.frame import Frame
from surehand.robot.poses import Array

# Metres, up to a range of 0.6 m; a larger second difference of depth marks an edge or a flying pixel. Beyond that range
# the limit grows with depth squared.
MAX_SECOND_DIFFERENCE = 0.011
MAX_DROPOUT_PIXELS = 45  # a hole in the depth image up to this size is a sensor dropout
HOLE_FILL_WINDOW = 5  # pixels across the smallest window that is searched for readings to fill a hole
MAX_SENSOR_BASELINE = 0.12  # metres between a depth sensor's two viewpoints, plus a margin for ragged edges
MAX_SHADOW_ANGLE = 0.06  # radians; a wider strip with no readings could be a glass object rather than a shadow
# The smoothing of a distant camera's depth: radians across which readings are averaged (one sigma), and the difference
# in inverse depth, in 1/m, that counts as one surface. That is 7 mm at one metre and 16 mm at a metre and a half.
SMOOTHING_ANGLE, SAME_SURFACE_NEARNESS = 0.0045, 0.007
NOISE_SCALE = 0.004  # metres of local depth noise at which a reading's uncertainty reaches 63%


@dataclass(frozen=True, eq=False)
class Surface:
    """A frame's cleaned depth. The first two dimensions of every array are (H, W)."""

    depth: Array
    """Depth after edge-preserving smoothing; 0 where there is no reading."""
    points: Array
    """Each pixel's position in the base frame."""
    reliable: Array
    """True where the pixel has a reading, is not on a depth edge and is not a flying pixel."""
    raw: Array
    """The depth as the sensor reported it."""

    def doubt(self, pixels: Array) -> Array:
        """The uncertainty, from 0 to 1, of the readings at `pixels`, which is a mask or an index into the image."""
        scatter = cv2.blur(np.square(self.raw - self.depth), (3, 3))[pixels]
        return np.where(self.reliable[pixels], 1 - np.exp(-scatter / NOISE_SCALE**2), np.float32(1))


def noise_allowance(depth: Array) -> Array:
    """How far, in metres, a smoothed reading at this depth may lie behind the true surface."""
    return 0.0015 + 0.004 * depth**2


def denoised(frame: Frame) -> Frame:
    """Return the frame with the depth noise of a distant surface averaged out, before subsampling discards readings.

    A stereo camera's noise is about the same at every range in inverse depth, in which a plane is also linear.
    """
    read, sigma = frame.depth > 0, max(1.0, SMOOTHING_ANGLE * frame.K[0, 0])
    nearness = np.divide(1, frame.depth, out=np.zeros_like(frame.depth), where=read)
    nearness = cv2.bilateralFilter(nearness, 2 * round(1.5 * sigma) + 1, SAME_SURFACE_NEARNESS, sigma)
    return replace(frame, depth=np.divide(1, nearness, out=np.zeros_like(nearness), where=read))


def clean(frame: Frame) -> Surface:
    """Smooth a frame's depth, convert it to points and mark the reliable pixels."""
    raw, smooth = frame.depth, np.empty(frame.depth.shape, np.uint8)
    _find_smooth(smooth, cv2.copyMakeBorder(raw, 1, 1, 1, 1, cv2.BORDER_REPLICATE))
    # A flying pixel midway between two surfaces can look smooth, so also require smooth neighbours.
    reliable = smooth.view(bool) & (cv2.boxFilter(smooth, -1, (3, 3), normalize=False) >= 4)
    depth = cv2.bilateralFilter(raw, 5, 0.005, 1.5)
    depth[raw == 0] = 0
    return Surface(depth, frame.points(depth), reliable, raw)


@njit(cache=True)
def _find_smooth(smooth: Array, padded: Array) -> None:
    """Set `smooth` (H, W) where there is a reading and its second difference is small.

    `padded` is the depth image with a border of one pixel.
    """
    for row in range(smooth.shape[0]):
        above, line, below = padded[row], padded[row + 1], padded[row + 2]
        for c in range(smooth.shape[1]):
            here = line[c + 1]
            kink = max(abs(line[c] + line[c + 2] - (here + here)), abs(above[c + 1] + below[c + 1] - (here + here)))
            smooth[row, c] = (here > 0) & (kink < MAX_SECOND_DIFFERENCE * max(1.0, here * here * (1 / 0.6**2)))


def pixels_of(image: Array, mask: Array) -> Array:
    """`image[mask]` for an image (H, W, C), but several times faster."""
    return image.reshape(-1, image.shape[2]).take(np.flatnonzero(mask), axis=0)


def nearest_pixels(points: Array, frame: Frame) -> tuple[Array, Array, Array]:
    """Project base-frame points (N, 3) into the frame.

    Returns each point's nearest pixel as a flat index, its depth along the optical axis, and whether it is in view.
    """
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
    """(H, W) mask of the patches with no readings that are too large to be dropouts, including their edges."""
    # Holes are judged by area, because a glass pane seen edge-on is as thin as a dropout, but long.
    missing = cv2.morphologyEx((depth == 0).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    pixels = np.flatnonzero(missing.view(bool))
    hole = cv2.connectedComponents(missing)[1].take(pixels)
    missing.put(pixels, np.bincount(hole)[hole] > MAX_DROPOUT_PIXELS)
    return cv2.dilate(missing, np.ones((4, 4), np.uint8)) > 0


def without_shadows(depth: Array, focal: float) -> Array:
    """Return `depth` with each sensor shadow filled with the depth of the object that casts it.

    A shadow is a strip that a nearer object hides from the sensor's projector or second camera. The strip runs along
    the rows beside a depth step, and is no wider than the step's disparity. It has no readings, but is not a sign of
    glass. After filling, the space in front of the nearer object counts as empty, and the space behind stays unseen.
    """
    width, filled, missing = depth.shape[1], depth.copy(), np.flatnonzero(depth == 0)
    starts = np.flatnonzero((np.diff(missing, prepend=-2) > 1) | (missing % width == 0))
    first, count = missing[starts], np.diff(starts, append=len(missing))
    # A strip at the image border uses its own pixel (depth 0) as the neighbour on that side, so it is not filled.
    left, right = first - (first % width > 0), first + count - ((first + count) % width == 0)
    near, far = np.sort([depth.take(left), depth.take(right)], axis=0)
    widest = focal * MAX_SENSOR_BASELINE * (far - near) / np.maximum(near * far, 1e-6)
    filled.put(missing, np.where(count + 1 <= np.minimum(widest, focal * MAX_SHADOW_ANGLE), near, 0).repeat(count))
    return filled


def empty_until(depth: Array, window: int, large: Array | None = None) -> Array:
    """For each pixel, the depth up to which space is known to be empty: the smallest reading within `window` pixels.

    Small holes take the readings at their edge. Large holes prove nothing, and get 0. A caller that already has
    `large_holes(depth)` may pass it as `large`.
    """
    unknown, missing, filled = np.float32(1e6), depth == 0, depth.copy()
    filled[missing] = unknown
    near = cv2.erode(filled, np.ones((window, window), np.uint8))
    if window < HOLE_FILL_WINDOW:
        np.copyto(near, cv2.erode(filled, np.ones((HOLE_FILL_WINDOW, HOLE_FILL_WINDOW), np.uint8)), where=missing)
    near[(near >= unknown) | (large_holes(depth) if large is None else large)] = 0
    return near
