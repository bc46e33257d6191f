"""Whether a frame's colour edges can be taken for the edges of objects, measured from the frame itself.

They can if objects are plain, and colour and depth agree to a pixel. A depth sensor that matches blocks of pixels
smears each edge over its block; and no two cameras stay registered to a pixel as fine as a tenth of a degree.
"""

import cv2
import numpy as np

from surehand.perception.cloud import color_features, quantile
from surehand.perception.depth import Surface
from surehand.perception.patches import COLOR_STEP
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths

FINEST = 350.0  # pixels of focal length, or 0.16 degrees a pixel
LAG = 4  # pixels
ON_TABLE = 0.01  # metres; elsewhere curves and corners would pass for smeared noise
SMEARED = 0.68  # noise between neighbours, as a share of that at `LAG`: 1 if it is white, about 0.5 from a Kinect
ROUNDING = 0.0007  # metres of mean second difference that whole millimetres alone can cause
PRINTED = 0.17  # share of smooth surface that lies on a colour edge
FEWEST_PIXELS = 1500  # to judge either by


def is_crisp(frame: Frame, surface: Surface, foreground: Array) -> bool:
    return bool(
        frame.K[0, 0] <= FINEST
        and whiteness(frame, surface, foreground) > SMEARED
        and printed_share(frame, surface, foreground) < PRINTED
    )


def whiteness(frame: Frame, surface: Surface, foreground: Array) -> float:
    """How far the table's depth noise is independent from pixel to pixel; 1 if there is none to measure."""
    side = 2 * LAG + 1
    table = surface.reliable & ~foreground & (np.abs(surface.points[..., 2]) < ON_TABLE)
    flat = cv2.erode(table.view(np.uint8), np.ones((side, side), np.uint8), borderValue=0)
    pixels = np.flatnonzero(flat.view(bool))
    if len(pixels) < FEWEST_PIXELS:
        return 1.0
    pixels = pixels[:: len(pixels) // (2 * FEWEST_PIXELS) | 1]
    steps = np.outer((1, LAG), (1, frame.depth.shape[1]))[..., None]
    here, after, before = (frame.depth.take(pixels + sign * steps) for sign in (0, 1, -1))
    shares = [1.0]
    for near, far in np.abs(here * here / after + here * here / before - 2 * here).swapaxes(0, 1):  # across, and down
        smooth = far <= 3 * quantile(far, 0.8)  # leaves out the bin's corners, and the like
        if far[smooth].mean() > ROUNDING:
            shares.append(float(near[smooth].mean() / far[smooth].mean()))
    return min(shares)


def printed_share(frame: Frame, surface: Surface, foreground: Array) -> float:
    """The share of objects' smooth surface where the colour changes by more than its noise."""
    inner = cv2.erode((foreground & surface.reliable).view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0)
    pixels = np.flatnonzero(inner.view(bool))
    if len(pixels) < FEWEST_PIXELS:
        return 0.0
    pixels = pixels[:: len(pixels) // FEWEST_PIXELS]
    steps, rgb = np.array([[1], [frame.rgb.shape[1]]]), cv2.blur(frame.rgb, (3, 3)).reshape(-1, 3)
    after, before = (rgb.take(pixels + sign * steps, axis=0) for sign in (1, -1))
    contrast = lengths(color_features(after) - color_features(before)).max(axis=0)
    plain = np.abs(after.astype(int) - before).max(axis=(0, 2)) < 16  # on black, noise alone changes the hue
    return float(np.mean((contrast > COLOR_STEP) & ~plain))
