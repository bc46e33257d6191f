"""Pictures of single objects for a pretrained model: upright, alone and on white, as products are photographed."""

import cv2
import numpy as np

from surehand.perception.grounding import upright
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

SIDE, WHITE = 224, 240  # pixels; grey level
MARGIN = 1.2  # the picture's side, as a multiple of the object's
GAPS = 6  # gaps in a mask that are narrower than its size over this are closed: depth drops out where colour does not


def cutout(frame: Frame, mask: Array) -> Array:
    """(SIDE, SIDE, 4) uint8. The last channel marks the object's own pixels."""
    return turned_cutout(frame.rgb, mask, upright(frame, np.array(np.nonzero(mask)[::-1], float)))


def turned_cutout(rgb: Array, mask: Array, turn: Array) -> Array:
    """`turn` (2, 2) takes the image's x and y to the picture's."""
    turned = turn @ np.array(np.nonzero(mask)[::-1], float)
    low, high = turned.min(axis=1), turned.max(axis=1)
    scale = SIDE / (MARGIN * (high - low).max() + 4)
    warp = np.column_stack([scale * turn, (SIDE - 1) / 2 - scale * (low + high) / 2])
    if scale < 0.7:  # a warp does not average the pixels that it skips
        rgb = cv2.GaussianBlur(rgb, (0, 0), 0.4 / scale)
    picture = cv2.warpAffine(rgb, warp, (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    gap = np.ones((max(3, int(np.sqrt(turned.shape[1]) / GAPS) | 1),) * 2, np.uint8)
    closed = cv2.morphologyEx(mask.astype(np.uint8) * 255, cv2.MORPH_CLOSE, gap)
    own, grown = (cv2.warpAffine(marks, warp, (SIDE, SIDE)) for marks in (closed, cv2.dilate(closed, None)))
    inside = cv2.GaussianBlur(grown, (0, 0), 2)[..., None] / np.float32(255)
    return np.dstack([np.rint(inside * picture + (1 - inside) * WHITE).astype(np.uint8), own])
