"""Upright pictures of single objects for a pretrained model.

Words are matched best by a picture that keeps the table, since a mask may lack a rim or a handle. Pictures are matched
best with one another on white, since the tables differ.
"""

import cv2
import numpy as np

from surehand.perception.geometry.foreground import ABOVE_TABLE
from surehand.perception.grounding.base import upright
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

SIDE, WHITE = 224, 240  # pixels; grey level
ON_WHITE, ON_TABLE = 1.2, 1.45  # the picture's side, as a multiple of the object's
GAPS = 6  # gaps in a mask that are narrower than its size over this are closed: depth drops out where colour does not
ATTACHED = 0.012  # metres round a mask within which something may be a part of the object that the mask missed


def on_table(frame: Frame, mask: Array) -> Array:
    """(SIDE, SIDE, 3) uint8: the object with the table round it, and with other objects painted out."""
    warp, depths = _framing(mask, _upright(frame, mask), ON_TABLE), frame.depth[mask & (frame.depth > 0)]
    reach = ATTACHED * frame.K[0, 0] / np.median(depths) if len(depths) else 0.0
    apart = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) > reach
    raised = (frame.depth > 0) & (frame.points()[..., 2] > ABOVE_TABLE)
    others = apart & (cv2.dilate(raised.view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    hidden = cv2.warpAffine(others.astype(np.float32), warp, (SIDE, SIDE), borderValue=1.0)
    picture, table = _warped(frame.rgb, warp), frame.rgb[apart & ~others][::7]
    hidden = cv2.GaussianBlur(hidden, (0, 0), 3)[..., None]
    return np.rint((1 - hidden) * picture + hidden * (np.median(table, axis=0) if len(table) else 128)).astype(np.uint8)


def cutout(frame: Frame, mask: Array) -> Array:
    """(SIDE, SIDE, 4) uint8: the object on white. The last channel marks its own pixels."""
    return turned_cutout(frame.rgb, mask, _upright(frame, mask))


def turned_cutout(rgb: Array, mask: Array, turn: Array) -> Array:
    """`turn` (2, 2) takes the image's x and y to the picture's."""
    warp = _framing(mask, turn, ON_WHITE)
    gap = np.ones((max(3, int(np.sqrt(np.count_nonzero(mask)) / GAPS) | 1),) * 2, np.uint8)
    closed = cv2.morphologyEx(mask.astype(np.uint8) * 255, cv2.MORPH_CLOSE, gap)
    own, grown = (cv2.warpAffine(marks, warp, (SIDE, SIDE)) for marks in (closed, cv2.dilate(closed, None)))
    inside = cv2.GaussianBlur(grown, (0, 0), 2)[..., None] / np.float32(255)
    return np.dstack([np.rint(inside * _warped(rgb, warp) + (1 - inside) * WHITE).astype(np.uint8), own])


def _upright(frame: Frame, mask: Array) -> Array:
    return upright(frame, np.array(np.nonzero(mask)[::-1], float))


def _framing(mask: Array, turn: Array, margin: float) -> Array:
    """(2, 3) the affine map that puts a mask in the middle of the picture."""
    turned = turn @ np.array(np.nonzero(mask)[::-1], float)
    low, high = turned.min(axis=1), turned.max(axis=1)
    scale = SIDE / (margin * (high - low).max() + 4)
    return np.column_stack([scale * turn, (SIDE - 1) / 2 - scale * (low + high) / 2])


def _warped(rgb: Array, warp: Array) -> Array:
    if (scale := float(np.hypot(*warp[0, :2]))) < 0.7:  # a warp does not average the pixels that it skips
        rgb = cv2.GaussianBlur(rgb, (0, 0), 0.4 / scale)
    return cv2.warpAffine(rgb, warp, (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
