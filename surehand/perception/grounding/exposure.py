"""Dim pictures. A camera cannot tell a dark thing from a pale one in little light, so both readings must be tried."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.robot.frame import Frame

DIM, WELL_LIT = (
    120,
    190,
)  # grey levels of the brightest surface: in a dim picture at the most, and once it is brightened
MOST_GAIN = 5.0  # more would only amplify noise
NEAR = 1.5  # times the median depth; a window or a lamp further away says nothing of the light on the table


def brightened(frame: Frame) -> Frame:
    """The frame as a longer exposure would have taken it; the same frame if it is not dim."""
    levels, depth = cv2.blur(frame.rgb, (3, 3))[::3, ::3].max(axis=2), frame.depth[::3, ::3]
    if not depth.any():
        return frame
    brightest = float(np.quantile(levels[(depth > 0) & (depth < NEAR * np.median(depth[depth > 0]))], 0.998))
    if brightest >= DIM:
        return frame
    return replace(frame, rgb=cv2.convertScaleAbs(frame.rgb, alpha=min(WELL_LIT / max(brightest, 1), MOST_GAIN)))
