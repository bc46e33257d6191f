"""A camera's intrinsics and lens distortion, and the conversion between its raw images and pinhole images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np

from surehand.errors import InputError, unknown
from surehand.robot.poses import Array

MODELS = {
    "plumb_bob": (4, 5),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
    "modified_brown_conrady": (5,),
    "ftheta": (1,),
}
"""Each distortion model, and how many coefficients it takes. The last two are RealSense's."""
MIN_FOCAL_LENGTH = 10.0  # pixels; placeholders and normalised matrices have about 1
MIN_ZOOM = 0.5  # undistortion zooms out at most this far to keep the image's edges; a fisheye's are cropped
GRID_STEP = 4  # pixels between exactly mapped points; interpolating between them errs by about 0.01 px
NEWTON_STEPS, NEWTON_TOLERANCE = 12, 1e-7
OUTSIDE_PIXEL = -1e4  # a pixel coordinate that is outside every image


@dataclass(frozen=True, eq=False)
class Lens:
    """How a camera turns rays into the pixels of its raw images."""

    K: Array
    """(3, 3) in pixels; the centre of the top left pixel is (0, 0)."""
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    """In the model's own order: k1, k2, p1, p2, k3 for plumb_bob."""
    model: str = "plumb_bob"
    size: tuple[int, int] | None = None
    """(width, height) of the images that `K` is for, if known."""
    frame: str | None = None
    """The name of the optical frame, if known."""

    def __post_init__(self) -> None:
        K, distortion = np.array(self.K, dtype=float), np.array(self.distortion, dtype=float).ravel()
        if self.model not in MODELS:
            raise unknown("distortion model", self.model, MODELS)
        if not distortion.size:
            distortion = np.zeros(MODELS[self.model][-1])
        if len(distortion) not in MODELS[self.model] or not np.isfinite(distortion).all():
            counts = " or ".join(map(str, MODELS[self.model]))
            raise InputError(
                f"{self.model} takes {counts} finite distortion coefficients, not {distortion.tolist()}. "
                "Correct the model's name or the coefficients."
            )
        if self.size is not None:
            object.__setattr__(self, "size", (int(self.size[0]), int(self.size[1])))
        _check_matrix(K, self.size)
        for name, value in (("K", K), ("distortion", distortion)):
            value.flags.writeable = False
            object.__setattr__(self, name, value)

    @property
    def is_pinhole(self) -> bool:
        """An equidistant lens is a fisheye even when its coefficients are all zero."""
        return not (self.distortion.any() or self.model == "equidistant" or self.K[0, 1])

    def undistort(self, rgb: Array, depth: Array) -> tuple[Array, Array, Array]:
        """Return pinhole images of the same size, and their K, which is zoomed out so that the edges are kept.

        Depth is taken from the nearest pixel, so that no reading is invented, and is 0 where the camera saw nothing.
        """
        size = self._size_of(rgb)
        if depth.shape[:2] != rgb.shape[:2]:
            raise InputError(
                f"The depth image is {depth.shape[1]}x{depth.shape[0]} and the colour image {size[0]}x{size[1]}. "
                "Align depth to colour first."
            )
        if self.is_pinhole:
            return rgb, depth, self.K
        sources = _raw_of_pinhole(self, size)
        undistorted = cv2.remap(rgb, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_CONSTANT)
        return undistorted, _nearest(depth, sources, 0), self.pinhole_K(size)

    def redistort(self, image: Array, fill: float = 0) -> Array:
        """Warp labels or a map from undistorted pixels back to raw pixels. Pixels that were cropped get `fill`."""
        size = self._size_of(image)
        return image if self.is_pinhole else _nearest(image, _pinhole_of_raw(self, size), fill)

    def pinhole_K(self, size: tuple[int, int]) -> Array:
        """Return the K that `undistort` gives for images of this (width, height)."""
        return self.K if self.is_pinhole else _pinhole_K(self, size).copy()

    def pixels(self, rays: Array) -> Array:
        """Project rays (N, 2), given as x/z and y/z, to raw pixels (N, 2). NaN where the model is not one to one."""
        pixels = _distort(self, rays) @ self.K[:2, :2].T + self.K[:2, 2]
        return np.where(np.hypot(*rays.T)[:, None] <= _max_radius(self), pixels, np.nan)

    def rays(self, pixels: Array) -> Array:
        """Return the rays (N, 2) of raw pixels; the inverse of `pixels`. NaN for a pixel that no ray reaches."""
        # Newton's method serves every model. OpenCV's own iteration knows only its models, and stalls in the
        # corners of a wide lens.
        distorted = (pixels - self.K[:2, 2]) @ np.linalg.inv(self.K[:2, :2]).T
        rays, h, max_radius = distorted.copy(), 1e-6, _max_radius(self)
        for _ in range(NEWTON_STEPS):
            rays *= np.minimum(1, 0.999 * max_radius / np.maximum(np.hypot(*rays.T), h))[:, None]
            here = _distort(self, rays)
            missed = np.abs(here - distorted).max(axis=1) > NEWTON_TOLERANCE
            if not missed.any():
                break
            slope = np.stack(
                [(_distort(self, rays[missed] + step) - here[missed]) / h for step in h * np.eye(2)], axis=2
            )
            rays[missed] += np.linalg.solve(slope + 1e-9 * np.eye(2), (distorted - here)[missed, :, None])[..., 0]
        return np.where(missed[:, None], np.nan, rays)

    def _size_of(self, image: Array) -> tuple[int, int]:
        height, width = image.shape[:2]
        if self.size not in (None, (width, height)):
            raise InputError(
                f"The image is {width}x{height}, but the camera was calibrated at {'x'.join(map(str, self.size or ()))}"
                ". Give the camera file for this resolution, or calibrate at it."
            )
        _check_matrix(self.K, (width, height))
        return width, height


def _check_matrix(K: Array, size: tuple[int, int] | None) -> None:
    if K.shape != (3, 3) or not np.isfinite(K).all():
        raise InputError("K must be 3x3 finite numbers: fx, 0, cx, 0, fy, cy, 0, 0, 1.")
    if min(K[0, 0], K[1, 1]) < MIN_FOCAL_LENGTH:
        raise InputError(
            f"The camera is uncalibrated: K has the focal lengths {K[0, 0]:g} and {K[1, 1]:g}, where hundreds of "
            "pixels are usual. Run `surehand calibrate camera`, or save the intrinsics that its driver reports."
        )
    if K[1, 0] or not np.allclose(K[2], (0, 0, 1)):
        raise InputError(f"K must be fx, 0, cx, 0, fy, cy, 0, 0, 1, row by row, not {K.ravel().tolist()}.")
    if not ((K[:2, 2] > 0).all() and (size is None or (K[:2, 2] < size).all())):
        image = f"the {size[0]}x{size[1]} image" if size else "the image"
        raise InputError(
            f"K's principal point ({K[0, 2]:g}, {K[1, 2]:g}) lies outside {image}, so it is uncalibrated or for "
            "another resolution. Give the intrinsics of this resolution."
        )


def _distort(lens: Lens, rays: Array) -> Array:
    """Apply the distortion to rays (N, 2), which stay at z = 1."""
    d, rays = lens.distortion, np.ascontiguousarray(rays, dtype=float)
    if not len(rays):
        return rays
    if lens.model == "equidistant":
        return cv2.fisheye.distortPoints(rays[:, None], np.eye(3), d).reshape(-1, 2)
    if lens.model == "ftheta":
        r = np.maximum(np.hypot(*rays.T), 1e-12)[:, None]
        return rays * np.arctan(2 * r * np.tan(d[0] / 2)) / (d[0] * r) if d[0] else rays.copy()
    if lens.model == "modified_brown_conrady":  # the tangential terms act on the radially distorted point
        r2 = (rays**2).sum(axis=1)
        x, y = rays.T * (1 + r2 * (d[0] + r2 * (d[1] + r2 * d[4])))
        dx, dy = 2 * d[2] * x * y + d[3] * (r2 + 2 * x * x), 2 * d[3] * x * y + d[2] * (r2 + 2 * y * y)
        return np.column_stack([x + dx, y + dy])
    points = np.column_stack([rays, np.ones(len(rays))])
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), np.eye(3), d)[0].reshape(-1, 2)


@lru_cache(maxsize=8)
def _max_radius(lens: Lens) -> float:
    """Return the largest x/z up to which the model is one to one. A polynomial folds back beyond its fitted range."""
    radii = np.tan(np.radians(np.linspace(0, 85, 851)))
    distorted = _distort(lens, np.outer(radii, (1, 0)))[:, 0] - _distort(lens, np.outer(radii, (-1, 0)))[:, 0]
    falling = np.flatnonzero(np.diff(distorted) <= 0)
    return float(radii[falling[0] if len(falling) else -1])


@lru_cache(maxsize=4)
def _pinhole_K(lens: Lens, size: tuple[int, int]) -> Array:
    last, centre, focal = np.subtract(size, 1), lens.K[:2, 2], lens.K.diagonal()[:2]
    square = np.mgrid[0:1:17j, 0:1:17j].reshape(2, -1).T
    spread = np.nan_to_num(lens.rays(square * last)) * focal
    overshoot = max(1.0, (spread / (last - centre)).max(), (-spread / centre).max())
    K = np.diag([*(focal * max(MIN_ZOOM, 1 / overshoot)), 1.0])
    K[:2, 2] = centre
    return K


@lru_cache(maxsize=2)
def _raw_of_pinhole(lens: Lens, size: tuple[int, int]) -> Array:
    K = _pinhole_K(lens, size)
    return _lookup_table(lambda pixels: lens.pixels((pixels - K[:2, 2]) / K.diagonal()[:2]), size)


@lru_cache(maxsize=2)
def _pinhole_of_raw(lens: Lens, size: tuple[int, int]) -> Array:
    K = _pinhole_K(lens, size)
    return _lookup_table(lambda pixels: lens.rays(pixels) * K.diagonal()[:2] + K[:2, 2], size)


def _lookup_table(mapping: Callable[[Array], Array], size: tuple[int, int]) -> Array:
    """Return `mapping` of each pixel as (H, W, 2) float32 (column, row), interpolated from a coarse grid."""
    coarse = np.dstack(np.meshgrid(*(np.arange(0.0, side + GRID_STEP, GRID_STEP) for side in size)))
    mapped = mapping(coarse.reshape(-1, 2)).reshape(coarse.shape).astype(np.float32)
    fine = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) / GRID_STEP for side in size)))
    return np.nan_to_num(cv2.remap(mapped, fine, None, cv2.INTER_LINEAR), nan=OUTSIDE_PIXEL)


def _nearest(image: Array, sources: Array, fill: float) -> Array:
    """Remap by nearest neighbour. Unlike `cv2.remap`, this takes any dtype and any number of channels."""
    columns, rows = np.rint(sources).astype(np.int32).transpose(2, 0, 1)
    inside = (columns >= 0) & (columns < image.shape[1]) & (rows >= 0) & (rows < image.shape[0])
    moved = image[rows * inside, columns * inside]
    moved[~inside] = fill
    return moved
