"""Checks whether an image that is said to be RGB looks like BGR.

One image cannot prove its channel order, so the result is only a reason to look. The check rests on the fact that wood,
cardboard and packaging are often orange, brown or yellow, and that swapping red and blue turns those azure or cyan.
"""

import cv2
import numpy as np

from surehand.robot.poses import Array

WARM_HUES, SWAPPED_HUES = (15, 65), (175, 225)  # degrees; swapping red and blue maps each range onto the other
MIN_SATURATION, MIN_CHROMA = 0.2, 0.12  # a greyer or darker pixel takes its hue from the lighting
MIN_SWAPPED_SHARE = 0.05  # share of the image, so that one small blue object does not count
MIN_SWAPPED_RATIO = 4.0  # azure pixels for each warm pixel
SAMPLES_PER_SIDE = 200  # pixels examined along the longer side, at least
MAYBE_SWAPPED = (
    "The colour image has much azure and almost no orange, brown or yellow, so its red and blue channels may be "
    "swapped. If the picture's colours look wrong, convert it from BGR to RGB."
)


def looks_swapped(rgb: Array) -> bool:
    """Return whether red and blue seem swapped in `rgb` (H, W, 3) uint8. A blue table also gives True."""
    step = max(1, max(rgb.shape) // SAMPLES_PER_SIDE)
    hue, saturation, value = cv2.split(cv2.cvtColor(rgb[::step, ::step].astype(np.float32) / 255, cv2.COLOR_RGB2HSV))
    coloured = (saturation > MIN_SATURATION) & (saturation * value > MIN_CHROMA)
    warm, swapped = (np.mean(coloured & (hue >= low) & (hue <= high)) for low, high in (WARM_HUES, SWAPPED_HUES))
    return bool(swapped > max(MIN_SWAPPED_SHARE, MIN_SWAPPED_RATIO * warm))
