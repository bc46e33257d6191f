"""Converts between a camera's resolution and the working resolution, at which geometry is computed.

The working resolution is a fixed angle per pixel, so a finer camera gives the same results in the same time.
"""

import math
from dataclasses import replace

import numpy as np
from numba import njit

from surehand.robot.frame import Frame
from surehand.robot.poses import Array

# Radians, or 2 mm at half a metre. Depth cameras resolve no finer shapes, whatever their pixel count.
WORKING_PIXEL_ANGLE = 0.0043
WORKING_DISTANCE = 0.6  # metres from which a wrist camera sees the whole workspace
# A pixel takes a working pixel's label only if their depths differ by less than this fraction.
MAX_RELATIVE_DEPTH_STEP = 0.03
# The belief keeps every view, at about 30 bytes per pixel, so a frame with more pixels is subsampled first.
MAX_KEPT_PIXELS = 1920 * 1200


def stride_of(frame: Frame, distance: float = 0.0) -> int:
    """The width of one working pixel, in the frame's pixels.

    For a camera that stands `distance` metres from the scene, pixels are kept as small on the table as from close by.
    """
    return max(1, round(frame.K[0, 0] * WORKING_PIXEL_ANGLE * WORKING_DISTANCE / max(distance, WORKING_DISTANCE)))


def thinned(frame: Frame) -> Frame:
    """The frame, subsampled to the working resolution."""
    return subsampled(frame, stride_of(frame))


def kept_stride(frame: Frame) -> int:
    """The smallest stride that reduces the frame to about `MAX_KEPT_PIXELS` or fewer."""
    return math.ceil(math.sqrt(frame.depth.size / MAX_KEPT_PIXELS))


def subsampled(frame: Frame, stride: int) -> Frame:
    """The frame with only every `stride`-th row and column."""
    if stride == 1:
        return frame
    K = frame.K / np.array([[stride], [stride], [1]])
    return replace(frame, rgb=frame.rgb[::stride, ::stride], depth=frame.depth[::stride, ::stride], K=K)


def standard_pixels(count: int, frame: Frame) -> int:
    """Convert a `count` of this frame's pixels to the number of `WORKING_PIXEL_ANGLE` pixels with the same area."""
    return max(min(count, 1), round(count / (frame.K[0, 0] * frame.K[1, 1] * WORKING_PIXEL_ANGLE**2)))


def enlarged(labels: Array, depth: Array, stride: int) -> Array:
    """Upsample working-resolution `labels` to the size of `depth` (H, W).

    Each pixel takes the label of the neighbouring working pixel that is closest in depth.
    """
    found = np.zeros(depth.shape, np.int32)
    _enlarge(found, np.ascontiguousarray(labels, np.int32), np.ascontiguousarray(depth, np.float32), stride)
    return found


@njit(cache=True)
def _enlarge(found: Array, labels: Array, depth: Array, stride: int) -> None:
    for i in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            below, right = min(i + 1, labels.shape[0] - 1), min(j + 1, labels.shape[1] - 1)
            if not (labels[i, j] or labels[i, right] or labels[below, j] or labels[below, right]):
                continue
            for row in range(i * stride, min((i + 1) * stride, depth.shape[0])):
                for column in range(j * stride, min((j + 1) * stride, depth.shape[1])):
                    least = MAX_RELATIVE_DEPTH_STEP * depth[row, column]
                    for a, b in ((i, j), (i, right), (below, j), (below, right)):
                        step = abs(depth[a * stride, b * stride] - depth[row, column])
                        if step < least:
                            found[row, column], least = labels[a, b], step
