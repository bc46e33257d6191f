"""A printed sheet that lies on the simulated table. It is drawn over either engine's image."""

from dataclasses import dataclass

import cv2
import numpy as np

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array, invert
from surehand.sim_envs.world import Rendering

# Samples along each side of a pixel. A real sensor averages over each pixel, and sub-pixel corner detection needs that.
SUPERSAMPLING = 4
MAX_SAMPLES = 20_000_000  # in one image; a larger image is supersampled less, to bound memory
BLUR_SIGMA = 0.6  # pixels; the standard deviation of the lens blur
INK, PAPER = 0.08, 0.88  # brightness from 0 to 1
MIN_OCCLUDER_GAP = 0.002  # metres by which a surface must be nearer than the sheet to hide it


@dataclass(frozen=True, eq=False)
class Poster:
    picture: Array
    """(H, W) uint8, with square pixels."""
    width: float
    """The sheet's width in metres."""
    T_base_sheet: Array
    """The sheet's frame is at its centre, with x to the right, y down and z into the paper."""

    def over(self, clean: Rendering, T_base_camera: Array, K: Array) -> Array:
        """Return the rendering's colours, with the sheet drawn wherever it is not occluded."""
        (height, width), (rows, columns) = clean.depth.shape, self.picture.shape
        T, pitch = invert(T_base_camera) @ self.T_base_sheet, self.width / columns
        centred = np.array([[pitch, 0, -pitch * (columns - 1) / 2], [0, pitch, -pitch * (rows - 1) / 2], [0, 0, 1]])
        factor = int(np.clip(np.sqrt(MAX_SAMPLES / (height * width)), 1, SUPERSAMPLING))
        finer = np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
        homography = finer @ K @ T[:3, [0, 1, 3]] @ centred
        layers = np.dstack([INK + (PAPER - INK) / 255 * self.picture, np.ones((rows, columns))]).astype(np.float32)
        fine = cv2.warpPerspective(layers, homography, (factor * width, factor * height))
        fine = cv2.GaussianBlur(fine, (0, 0), factor * BLUR_SIGMA)
        sheet = cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)
        along, distance = pixel_rays(K, height, width) @ T[:3, 2], T[:3, 3] @ T[:3, 2]
        sheet *= ((distance > 0) & (along > 0) & (clean.depth * along > distance - MIN_OCCLUDER_GAP))[..., None]
        return clean.rgb * (1 - sheet[..., 1:]) + sheet[..., :1]
