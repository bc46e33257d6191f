"""Reads colour and depth images, as cameras and their tools save them."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from surehand.errors import InputError
from surehand.files import read_bytes
from surehand.robot.formats.depth_unit import SCALES, StatedUnit, choose_scale
from surehand.robot.poses import Array

MIN_SIDE, MAX_SIDE = 32, 4096  # pixels along a side
MIN_VALID_SHARE = 0.005  # share of the pixels
NEAR_QUANTILE = 0.1  # this quantile of the readings stands for the distance to the near part of the scene


def read_rgb(path: Path) -> Array:
    """Read (H, W, 3) uint8 RGB. A photograph's orientation tag is ignored, since the depth image has none."""
    image = _read(path)
    if image.dtype == np.uint16 and image.ndim == 3:
        image = (image >> 8).astype(np.uint8)
    if image.dtype != np.uint8 or (image.ndim == 3 and image.shape[2] not in (3, 4)):
        raise InputError(
            f"{path} is no colour image: it holds {image.dtype} in the shape {image.shape}. "
            "Give 8-bit RGB, and check that the colour and depth files are not swapped."
        )
    return np.ascontiguousarray(np.dstack([image] * 3) if image.ndim == 2 else image[..., :3])


class Depth(NamedTuple):
    metres: Array
    """(H, W) float32, with 0 for no reading."""
    scale: float
    """Metres for one unit of the file."""
    notes: list[str]


def read_depth(path: Path, scale: float | None = None, stated: Sequence[StatedUnit] = ()) -> Depth:
    """Read a depth image. Its unit is `scale`, or else the unit that the camera file states, or else is inferred."""
    if scale is not None and not (math.isfinite(scale) and scale > 0):
        raise InputError(f"--depth-scale is metres for one unit ({SCALES}), not {scale:g}.")
    image = _read(path)
    if image.dtype.itemsize == 1:
        raise InputError(
            f"{path} is an 8-bit image, so it is a picture of depth and holds no distances. "
            "Save the camera's own depth as a 16-bit PNG, a float TIFF or .npy."
        )
    if image.ndim == 3:
        if not all(np.array_equal(image[..., 0], other, equal_nan=True) for other in image.transpose(2, 0, 1)[:3]):
            raise InputError(f"{path} has {image.shape[2]} different channels. Give one: depth along the optical axis.")
        image = image[..., 0]
    is_integer, image = image.dtype.kind != "f", image.astype(float)
    valid = np.isfinite(image) & (image > 0) & (image != np.iinfo(np.uint16).max)  # 65535 also means no reading
    if valid.mean() < MIN_VALID_SHARE:
        raise InputError(
            f"The depth image {path} is empty: {valid.sum()} of its {valid.size} pixels hold a reading, and the rest "
            "are zero, negative, NaN or infinite. Check that the depth stream is on, and the scene within its range."
        )
    kind = "integer" if is_integer else "fractional" if (image[valid] % 1).any() else "whole"
    scale, notes = choose_scale(path, float(np.quantile(image[valid], NEAR_QUANTILE)), kind, scale, list(stated))
    metres = np.where(valid, image, 0) * scale
    return Depth(np.where(metres < 1e3, metres, 0).astype(np.float32), scale, notes)


def png(image: Array) -> bytes:
    """Encode a grey uint8 or uint16 image as PNG."""
    return cv2.imencode(".png", image)[1].tobytes()


def check_declared_size(raw: bytes, path: Path, largest: int) -> None:
    """Refuse an oversized image by its header, before decoding, since a small file can unpack to gigabytes."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(raw)) as image:
            fits = max(image.size) <= largest
    except Image.DecompressionBombError:
        fits = False
    except (OSError, ValueError):  # a NumPy array, or a damaged file, which the caller's decoder reports
        return
    if not fits:
        raise InputError(f"{path} is larger than the limit of {largest} pixels a side. Give a smaller image.")


def _read(path: Path) -> Array:
    """Read (H, W) or (H, W, C) in the stored dtype, with colour in the order RGB."""
    raw, image = read_bytes(path), None
    check_declared_size(raw, path, MAX_SIDE)
    try:
        if raw.startswith(b"\x93NUMPY"):
            image = np.load(io.BytesIO(raw), allow_pickle=False).squeeze()
        elif (image := cv2.imdecode(np.frombuffer(raw, np.uint8), cv2.IMREAD_UNCHANGED)) is not None:
            image = image[..., 2::-1] if image.ndim == 3 else image
    except (ValueError, EOFError, MemoryError, cv2.error):
        image = None
    if image is None or image.dtype.kind not in "buif":
        raise InputError(f"{path} is damaged, or is no image. Give a PNG, JPEG or TIFF file, or an array as .npy.")
    if image.ndim not in (2, 3) or not MIN_SIDE <= min(image.shape[:2]) <= max(image.shape[:2]) <= MAX_SIDE:
        raise InputError(
            f"{path} has the shape {image.shape}. Give one image, rows first, of {MIN_SIDE} to {MAX_SIDE} "
            "pixels a side."
        )
    return image
