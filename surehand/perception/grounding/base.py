"""The `Grounder` interface, and the image handling that all grounders share."""

from collections.abc import Callable

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

Grounder = Callable[[Frame, Array, str], Array]
"""`grounder(frame, masks, words)` returns, for masks (N, H, W), the probability (N,) that each one fits the words.

A grounder may also have:
- `check(words)`, which is called before the robot moves and may raise `InputError`;
- `novelty(frame, masks)`, which returns (N,) in [0, 1], where 1 marks a region that the grounder cannot judge;
- `digest`, a string that identifies the model.
"""

CROP_SIDE = 32  # pixels
CROP_MARGIN = 1.2  # the crop's side, as a multiple of the mask's longer side


def crop(frame: Frame, mask: Array, side: int | None = CROP_SIDE) -> Array:
    """Return a square (side, side, 3) uint8 picture of the masked object, upright, with its surroundings faded to grey.

    The faint surroundings let the model tell the object's own outline from an occluder's. If `side` is None, the
    picture keeps the frame's resolution.
    """
    marks = np.ascontiguousarray(mask, bool).view(np.uint8)
    x, y, width, height = cv2.boundingRect(marks)
    left, top = max(x - 1, 0), max(y - 1, 0)
    marks = marks[top : y + height + 1, left : x + width + 1]
    rows, columns = np.nonzero(marks)
    pixels = np.array([columns + left, rows + top], float)
    turn = upright_rotation(frame, pixels)
    turned = turn @ pixels
    low, high = turned.min(axis=1), turned.max(axis=1)
    extent = CROP_MARGIN * (high - low).max() + 6
    side = side or round(extent)
    scale = side / extent
    warp = np.column_stack([scale * turn, (side - 1) / 2 - scale * (low + high) / 2])
    picture = cv2.warpAffine(frame.rgb, warp, (side, side), flags=cv2.INTER_LINEAR).astype(np.float32)
    grown = np.zeros(mask.shape, np.uint8)
    grown[top : y + height + 1, left : x + width + 1] = cv2.dilate(marks * 255, np.ones((3, 3), np.uint8))
    inside = cv2.warpAffine(grown, warp, (side, side), flags=cv2.INTER_LINEAR)[..., None] / np.float32(255)
    return (inside * picture + (1 - inside) * (96 + 0.25 * picture)).astype(np.uint8)


def upright_rotation(frame: Frame, pixels: Array) -> Array:
    """The image rotation (2, 2) that makes gravity point down at `pixels` (2, N)."""
    ray = np.linalg.solve(frame.K, np.append(pixels.mean(axis=1), 1))
    gravity = -frame.T_base_camera[2, :3]
    down = gravity[:2] - ray[:2] * gravity[2]
    down = down / np.linalg.norm(down) if np.linalg.norm(down) > 1e-6 else np.array([0.0, 1.0])
    return np.array([[down[1], -down[0]], down])


def checked_masks(frame: Frame, masks: Array) -> Array:
    """Return a boolean copy of `masks` (N, H, W). Raises `InputError` if the shape is wrong or a mask is empty."""
    masks = np.array(masks, dtype=bool)
    if masks.shape[1:] != frame.depth.shape or not masks.any(axis=(1, 2)).all():
        raise InputError(
            f"masks must be (N, {frame.depth.shape[0]}, {frame.depth.shape[1]}), like the frame, and none may be "
            f"empty; got {masks.shape}. For one mask, give mask[None]."
        )
    return masks


def clipped_by_novelty(probabilities: Array, novelty: Array) -> Array:
    """Clip probabilities towards 0.5 by their `novelty`. A novelty of 0 changes nothing, and 1 gives exactly 0.5."""
    return np.clip(probabilities, novelty / 2, np.where(novelty > 0, 1 - novelty / 2, np.inf))
