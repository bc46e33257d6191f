"""Which depth readings to trust, and how far each pixel proves the space before it empty."""

from dataclasses import dataclass

import cv2
import numpy as np

from surehand.robot.frame import Frame
from surehand.robot.poses import Array

KINK = 0.011  # metres of second difference at 0.6 m; more is an edge or a flying pixel
SMALL_HOLE = 45  # pixels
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
    doubt: Array
    """Uncertainty of the reading, in [0, 1]."""


def clean(frame: Frame) -> Surface:
    raw = frame.depth
    padded = np.pad(raw, 1, mode="edge")
    kink = np.maximum(
        np.abs(padded[1:-1, 2:] + padded[1:-1, :-2] - 2 * raw), np.abs(padded[2:, 1:-1] + padded[:-2, 1:-1] - 2 * raw)
    )
    smooth_here = ((raw > 0) & (kink < KINK * np.maximum(1, raw / 0.6) ** 2)).astype(np.uint8)
    # A flying pixel that happens to lie midway passes alone; a surface passes with its neighbours.
    reliable = (smooth_here > 0) & (cv2.boxFilter(smooth_here, -1, (3, 3), normalize=False) >= 4)
    depth = np.where(raw > 0, cv2.bilateralFilter(raw, 5, 0.005, 1.5), np.float32(0))
    scatter = cv2.blur((raw - depth) ** 2, (3, 3))
    doubt = np.where(reliable, 1 - np.exp(-scatter / DOUBTFUL_NOISE**2), np.float32(1))
    return Surface(depth, frame.directions() * depth[..., None] + frame.eye.astype(np.float32), reliable, doubt)


def empty_until(depth: Array, window: int) -> Array:
    """The nearest reading within `window` pixels. Small holes take their rim's; large ones prove nothing, and get 0."""
    unknown = np.float32(1e6)
    filled = np.where(depth > 0, depth, unknown)
    near = cv2.erode(filled, np.ones((window, window), np.uint8))
    near = np.where(depth > 0, near, cv2.erode(filled, np.ones((max(window, 5),) * 2, np.uint8)))
    # A pane seen edge-on is as thin as a dropout, but long.
    missing = cv2.morphologyEx((depth == 0).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    _, hole, stats, _ = cv2.connectedComponentsWithStats(missing)
    large = cv2.dilate(
        (stats[:, cv2.CC_STAT_AREA] > SMALL_HOLE)[hole].astype(np.uint8) * missing, np.ones((4, 4), np.uint8)
    )
    return np.where((near < unknown) & (large == 0), near, np.float32(0))
