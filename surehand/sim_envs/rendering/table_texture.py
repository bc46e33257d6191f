"""Procedural table tops: wood, cloth, speckled stone and printed mats."""

import colorsys
from functools import lru_cache

import cv2
import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.meshes.texture import Texture

SIDE_TEXELS, SIDE_METRES = 768, 1.1  # the side of the repeating square, in texels and in metres
TEXTURE_ORIGIN = (-0.1, -0.55)  # where (u, v) is zero in the base frame, so that the seams lie outside the workspace


@lru_cache(maxsize=4)
def table_texture(seed: int) -> Texture:
    rng = np.random.default_rng(seed)
    picture = (_wood, _cloth, _stone, _mat)[rng.integers(4)](rng)
    return Texture(np.rot90(cv2.convertScaleAbs(picture.clip(0), alpha=255), int(rng.integers(2))))


def table_colors(seed: int, pixels: Array, T_base_camera: Array, K: Array, width: int) -> Array:
    """Return the colours (N, 3) of the plane z = 0 at `pixels`, which are row-major indices into the image."""
    to_base, eye = T_base_camera[:3, :3] @ np.linalg.inv(K), T_base_camera[:3, 3]
    to_plane = (
        np.array(
            [[-eye[2], 0, eye[0] - TEXTURE_ORIGIN[0]], [0, -eye[2], eye[1] - TEXTURE_ORIGIN[1]], [0, 0, SIDE_METRES]]
        )
        @ to_base
    )
    places = np.empty((len(pixels), 3, 2))
    places[..., 0], places[..., 1] = (pixels % width)[:, None] + (0, 1, 0), (pixels // width)[:, None] + (0, 0, 1)
    if not len(pixels):
        return np.empty((0, 3), np.float32)
    return table_texture(seed).sample(cv2.perspectiveTransform(places, to_plane))


def _noise(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Return a square of smooth noise with about unit variance, interpolated from `rows` x `columns` random values."""
    return cv2.resize(
        rng.standard_normal((rows, columns), np.float32), (SIDE_TEXELS, SIDE_TEXELS), interpolation=cv2.INTER_CUBIC
    )


def _color(rng: np.random.Generator, saturation: float, hues: tuple[float, float] = (0, 1)) -> Array:
    hsv = rng.uniform(*hues), saturation * rng.uniform(0.4, 1), rng.uniform(0.3, 0.85)
    return np.array(colorsys.hsv_to_rgb(*hsv), np.float32)


def _wood(rng: np.random.Generator) -> Array:
    across = np.arange(SIDE_TEXELS, dtype=np.float32)[:, None]
    planks = (across * rng.integers(1, 9) // SIDE_TEXELS).astype(int)
    rings = np.sin(across * rng.uniform(0.15, 0.6) + rng.uniform(2, 6) * _noise(rng, 14, 4) + 2 * planks.astype("f"))
    shade = (
        1 + rng.uniform(0.04, 0.12) * rings + 0.05 * _noise(rng, 400, 20) + rng.normal(0, 0.06, 9).astype("f")[planks]
    )
    shade[np.flatnonzero(np.diff(planks[:, 0]))] *= 0.6
    return shade[..., None] * _color(rng, 0.7, (0.05, 0.11))


def _cloth(rng: np.random.Generator) -> Array:
    stripes = (np.arange(SIDE_TEXELS) // rng.integers(6, 40) % 2).astype(np.float32)
    pattern = rng.choice([0.0, 0.5]) * stripes[:, None] + rng.choice([0.0, 0.5]) * stripes  # plain, striped or checked
    weave = 1 + 0.04 * (_noise(rng, 500, 60) + _noise(rng, 60, 500)) + 0.03 * _noise(rng, 8, 8)
    first, second = _color(rng, 0.6), _color(rng, 0.2)
    return weave[..., None] * (first + pattern[..., None] * (second - first))


def _stone(rng: np.random.Generator) -> Array:
    grains = int(rng.integers(120, 400))
    specks, veins = _noise(rng, grains, grains), _noise(rng, 6, 6) + 0.25 * _noise(rng, 40, 40)
    shade = 1 + rng.uniform(0.1, 0.5) * (specks - specks.clip(-0.9, 0.9)) + 0.04 * _noise(rng, 30, 30)
    return (shade - rng.uniform(0, 0.3) * np.exp(-150 * veins * veins))[..., None] * _color(rng, 0.2)


def _mat(rng: np.random.Generator) -> Array:
    """Return a picture of a ruled mat, printed with outlines and numbers."""
    ground = 255 * _color(rng, 0.7)
    ink = (ground + rng.uniform(0.3, 0.7) * ((255 if ground.mean() < 128 else 0) - ground)).round().tolist()
    picture, pitch = np.full((SIDE_TEXELS, SIDE_TEXELS, 3), ground, np.uint8), rng.integers(14, 70)
    picture[::pitch] = picture[:, ::pitch] = ink
    for x, y, size in rng.integers((0, 0, 10), (SIDE_TEXELS, SIDE_TEXELS, 60), (rng.integers(10, 50), 3)).tolist():
        if size % 2:
            cv2.circle(picture, (x, y), size, ink, 2, cv2.LINE_AA)
        else:
            cv2.putText(picture, str(x), (x, y), cv2.FONT_HERSHEY_SIMPLEX, size / 60, ink, 1, cv2.LINE_AA)
    return picture * ((1 + 0.02 * _noise(rng, 200, 200)) / 255)[..., None]
