"""Sensor faults, as configuration wrapped around a clean signal."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import ndtri

from surehand.robot.poses import Array, from_rotation

EDGE_STEP = 0.015  # a depth step of this many metres between neighbours is an edge
GRAZING = 0.12  # surfaces seen at a smaller cosine than this return no depth
BLOTCH = 3  # correlated noise and dropouts come in blotches this many pixels wide
CHROMA_BLOTCH = 4  # pixels; demosaicing and compression smear colour noise over about this width
CHROMA_GAIN = 1.5**1.5  # restores the sigma that removing the brightness and interpolating take away
_QUANTILES = ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


@dataclass(frozen=True)
class SensorNoise:
    """The defaults are of the order of a short-range stereo camera and a joint-torque force estimate."""

    depth_floor: float = 0.0004
    """Depth noise is `depth_floor + depth_growth * z**2` metres (one sigma): 1.5 mm at 0.6 m."""
    depth_growth: float = 0.003
    flying: float = 0.2
    """Share of edge pixels that float between foreground and background."""
    edge_dropout: float = 0.2
    dropout: float = 0.003
    max_range: float = 3.0
    color: float = 0.015
    """One sigma, as a share of full scale."""
    pose_position: float = 0.0007
    """One sigma of each frame's reported position, in metres an axis."""
    pose_angle: float = 0.0017
    force: float = 0.15
    """One sigma, in newtons."""
    force_bias: float = 0.8
    """One sigma of the force's constant offset, in newtons an axis."""
    blur: float = 0.0
    """One sigma of the lens's Gaussian blur, in pixels. It softens the colour picture and leaves the depth alone."""
    chroma: float = 0.0
    """One sigma of blotchy noise in hue and saturation, as a share of full scale."""
    force_drift: float = 0.0
    """One sigma of a further offset that changes with the arm's pose and motion, in newtons an axis."""

    def on_depth(self, depth: Array, facing: Array, min_range: float, rng: np.random.Generator) -> Array:
        """Corrupt a clean depth image. `facing` is the cosine between each ray and its surface's normal."""
        height, width = depth.shape
        coarse = (height // BLOTCH + 1, width // BLOTCH + 1)
        errors = cv2.resize(_normal(coarse, rng), (width, height)) + _normal(depth.shape, rng)
        noisy = depth + (0.8 * self.depth_floor + 0.8 * self.depth_growth * depth * depth) * errors

        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        near, far = cv2.erode(depth, cross), cv2.dilate(depth, cross)
        edge = np.flatnonzero(far - near > EDGE_STEP)
        luck, mix = rng.random((2, len(edge)))
        flying, mix = edge[luck < self.flying], mix[luck < self.flying]
        noisy.put(flying, near.take(flying) + mix * (far.take(flying) - near.take(flying)))
        noisy.put(edge[luck > 1 - self.edge_dropout], 0)

        holes = (rng.random(coarse) < self.dropout).astype(np.uint8)
        holes = cv2.resize(holes, (width, height), interpolation=cv2.INTER_NEAREST)
        noisy[(holes > 0) | (facing < GRAZING) | (depth < min_range) | (depth > self.max_range)] = 0
        return np.round(noisy, 3)

    def on_color(self, rgb: Array, rng: np.random.Generator) -> Array:
        """A float image in 0..1 as noisy uint8."""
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
        turn = cv2.Rodrigues(rng.normal(0, self.pose_angle, 3))[0]
        return T_base_camera @ from_rotation(turn, rng.normal(0, self.pose_position, 3))


def _normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Standard normal float32 from 16 random bits each: several times quicker than numpy's, and cut at 4.3 sigma."""
    count = math.prod(shape)
    bits = rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)
    return cv2.LUT(bits[:count].reshape(shape[0], -1), _QUANTILES).reshape(shape)


def to_bytes(rgb: Array) -> Array:
    return np.clip(rgb * 255 + 0.5, 0, 255).astype(np.uint8)
