"""Geometry is worked out at one angular resolution, so that a finer camera gives the same results in the same time."""

import itertools
from dataclasses import replace

import numpy as np

from surehand.robot.frame import Frame
from surehand.robot.poses import Array

PIXEL = 0.0043  # radians, or 2 mm at half a metre: depth cameras resolve no finer shapes, whatever their pixel count
SAME_SURFACE = 0.03  # share of its depth by which a pixel may differ from the working pixel whose label it takes


def stride_of(frame: Frame) -> int:
    """How many of the frame's pixels lie along one working pixel."""
    return max(1, round(frame.K[0, 0] * PIXEL))


def thinned(frame: Frame) -> Frame:
    """The frame at the working resolution."""
    if (stride := stride_of(frame)) == 1:
        return frame
    K = frame.K / np.array([[stride], [stride], [1]])
    return replace(frame, rgb=frame.rgb[::stride, ::stride], depth=frame.depth[::stride, ::stride], K=K)


def standard_pixels(count: int, frame: Frame) -> int:
    """How many pixels of `PIXEL` radians cover as much as `count` of this frame's."""
    return max(min(count, 1), round(count / (frame.K[0, 0] * frame.K[1, 1] * PIXEL**2)))


def enlarged(labels: Array, depth: Array, stride: int) -> Array:
    """Working `labels` at the size of `depth` (H, W). Each pixel follows the working neighbour nearest in depth."""
    rows, columns = (np.arange(size) // stride for size in depth.shape)
    coarse, found, least = depth[::stride, ::stride], np.zeros(depth.shape, labels.dtype), SAME_SURFACE * depth
    for down, across in itertools.product((0, 1), repeat=2):
        near_depth, near_labels = (
            image.take(rows + down, axis=0, mode="clip").take(columns + across, axis=1, mode="clip")
            for image in (coarse, labels)
        )
        step = np.abs(near_depth - depth)
        np.copyto(found, near_labels, where=step < least)
        least = np.minimum(least, step)
    return found
