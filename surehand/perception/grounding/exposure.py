"""Brightens dim frames and dim objects. In dim light a pale object looks like a dark one, and print is hard to read."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.perception.geometry.appearance import max_channel
from surehand.perception.geometry.cloud import quantile
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

MIN_BRIGHT_LEVEL = 120  # a frame is dim if its brightest surface is below this grey level
TARGET_BRIGHT_LEVEL = 190  # the grey level of that surface after brightening
MAX_GAIN = 5.0  # more would only amplify noise
# Pixels beyond this multiple of the median depth are ignored: a distant window or lamp does not show how well the table
# is lit.
MAX_RELATIVE_DEPTH = 1.5
OBJECT_BRIGHT_LEVEL = 220  # the grey level of an object's brightest parts in a picture that is exposed for the object
OBJECT_BRIGHT_QUANTILE = 0.97  # the pixels above this quantile may be highlights
MAX_OBJECT_GAIN = 3.0  # with more, a black object would look grey


def brightened(frame: Frame) -> Frame:
    """Return the frame as a longer exposure would have captured it, or the same frame if it is not dim."""
    levels, depth = max_channel(cv2.blur(frame.rgb, (3, 3))[::3, ::3]), frame.depth[::3, ::3].copy()
    if not (read := depth > 0).any():
        return frame
    near = read & (depth < MAX_RELATIVE_DEPTH * quantile(depth[read], 0.5))
    brightest = quantile(levels[near].astype(np.float32), 0.998)
    if brightest >= MIN_BRIGHT_LEVEL:
        return frame
    return replace(
        frame, rgb=cv2.convertScaleAbs(frame.rgb, alpha=min(TARGET_BRIGHT_LEVEL / max(brightest, 1), MAX_GAIN))
    )


def object_gain(pixels: Array) -> float:
    """The factor that exposes a picture for an object with these RGB `pixels` (N, 3), rather than for the whole scene.

    Under lamps above, the table sets a camera's exposure, and the sides that bear the print stay dark.
    """
    brightest = float(np.quantile(pixels.max(axis=1), OBJECT_BRIGHT_QUANTILE))
    return float(np.clip(OBJECT_BRIGHT_LEVEL / max(brightest, 1), 1, MAX_OBJECT_GAIN))
