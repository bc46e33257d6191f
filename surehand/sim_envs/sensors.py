"""`SensorNoise`: the errors that a simulated robot adds to its clean depth, colour, camera pose and force."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import ndtri

from surehand.robot.poses import Array, from_rotation

EDGE_STEP = 0.015  # metres; a larger depth step between neighbouring pixels is an edge
MIN_FACING_COSINE = 0.12  # a surface returns no depth if the cosine between its normal and the ray is lower
DEPTH_BLOTCH = 3  # pixels across the patches in which correlated depth noise and dropouts occur
CHROMA_BLOTCH = 4  # pixels; demosaicing and compression smear colour noise over about this width
CHROMA_GAIN = 1.5**1.5  # restores the standard deviation that is lost by removing brightness and by interpolating
# A lookup table from 16 random bits to a standard normal value.
_QUANTILES = ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


@dataclass(frozen=True)
class SensorNoise:
    """The sizes of the simulated sensor errors.

    The defaults are roughly those of a short-range stereo camera and of a force estimated from joint torques.
    """

    depth_floor: float = 0.0004
    """The standard deviation of depth is `depth_floor + depth_growth * z**2` metres: 1.5 mm at z = 0.6 m."""
    depth_growth: float = 0.003
    flying: float = 0.2
    """The share of edge pixels whose depth falls between the foreground and the background."""
    edge_dropout: float = 0.2
    """The share of edge pixels that give no depth."""
    dropout: float = 0.003
    """The share of the whole image that gives no depth, in small patches."""
    max_range: float = 3.0
    """The depth in metres beyond which there is no reading."""
    color: float = 0.015
    """The standard deviation of each colour channel, as a share of full scale."""
    pose_position: float = 0.0007
    """The standard deviation of each frame's reported position, in metres per axis."""
    pose_angle: float = 0.0017
    """The standard deviation of each frame's reported orientation, in radians per axis."""
    force: float = 0.15
    """The standard deviation of each force reading, in newtons per axis."""
    force_bias: float = 0.8
    """The standard deviation of the force's constant offset, in newtons per axis."""
    blur: float = 0.0
    """The standard deviation of the lens's Gaussian blur, in pixels. It affects colour but not depth."""
    chroma: float = 0.0
    """The standard deviation of patchy noise in hue and saturation, as a share of full scale."""
    force_drift: float = 0.0
    """The standard deviation of a further offset that changes with the arm's pose and motion, in newtons per axis."""

    def on_depth(self, depth: Array, facing: Array, min_range: float, rng: np.random.Generator) -> Array:
        """Return a noisy copy of a depth image. `facing` is the cosine between each ray and its surface's normal."""
        height, width = depth.shape
        coarse = (height // DEPTH_BLOTCH + 1, width // DEPTH_BLOTCH + 1)
        errors = cv2.resize(_normal(coarse, rng), (width, height)) + _normal(depth.shape, rng)
        noisy = depth + (0.8 * self.depth_floor + 0.8 * self.depth_growth * depth * depth) * errors

        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        near, far = cv2.erode(depth, cross), cv2.dilate(depth, cross)
        edge = np.flatnonzero(far - near > EDGE_STEP)
        draws, mix = rng.random((2, len(edge)))
        flying, mix = edge[draws < self.flying], mix[draws < self.flying]
        noisy.put(flying, near.take(flying) + mix * (far.take(flying) - near.take(flying)))
        noisy.put(edge[draws > 1 - self.edge_dropout], 0)

        holes = (rng.random(coarse) < self.dropout).astype(np.uint8)
        holes = cv2.resize(holes, (width, height), interpolation=cv2.INTER_NEAREST)
        noisy[(holes > 0) | (facing < MIN_FACING_COSINE) | (depth < min_range) | (depth > self.max_range)] = 0
        return np.round(noisy, 3)

    def on_color(self, rgb: Array, rng: np.random.Generator) -> Array:
        """Return a noisy uint8 copy of a float image in [0, 1]."""
        rgb = rgb.astype(np.float32, copy=False)
        if self.blur > 0:
            rgb = cv2.GaussianBlur(rgb, (0, 0), self.blur)
        if self.chroma > 0:
            height, width = rgb.shape[:2]
            blotches = _normal((height // CHROMA_BLOTCH + 1, width // CHROMA_BLOTCH + 1, 3), rng)
            blotches = cv2.resize(blotches - blotches.mean(axis=2, keepdims=True), (width, height))
            rgb = cv2.scaleAdd(blotches, CHROMA_GAIN * self.chroma, rgb)
        return cv2.addWeighted(rgb, 255, _normal(rgb.shape, rng), 255 * self.color, 0, dtype=cv2.CV_8U)

    def on_pose(self, T_base_camera: Array, rng: np.random.Generator) -> Array:
        """Return the camera pose as the robot would report it, with a small random error."""
        turn = cv2.Rodrigues(rng.normal(0, self.pose_angle, 3))[0]
        return T_base_camera @ from_rotation(turn, rng.normal(0, self.pose_position, 3))


def _normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return standard normal float32 values by table lookup: faster than NumPy's, but cut off at 4.3 sigma."""
    count = math.prod(shape)
    bits = rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)
    return cv2.LUT(bits[:count].reshape(shape[0], -1), _QUANTILES).reshape(shape)


def to_bytes(rgb: Array) -> Array:
    """Convert a float image in [0, 1] to uint8, without noise."""
    return np.clip(rgb * 255 + 0.5, 0, 255).astype(np.uint8)
