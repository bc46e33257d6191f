"""Tells when a picture is unlike those that the embedded model was trained on.

The model's own features cannot tell: at 32 pixels a real packet lands among the simulated boxes. So the signs are
taken from the full picture. Each is a number that grows with strangeness, and has a limit beyond any seen in fitting.
"""

import json
import math
from pathlib import Path

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.files import read_versioned, write_atomically
from surehand.robot.poses import Array

FORMAT = 1
FILE = "familiar.json"
SIGNS = ("softness", "speckle", "darkness", "greyness", "flatness", "pattern")
UNFAMILIAR = 0.5  # a novelty above which the grounder's word counts for nothing
# Grey levels: a working camera's brightest pixels reach the first, and stand out from its darkest by the second.
DIMMEST, FAINTEST = 40, 20
GARBLED = 0.5  # share of a picture's contrast that lies between neighbouring pixels; it is 1 in pure noise
RAMP = 0.5  # novelty is 0 up to a sign's limit, and 1 from this share beyond it
EDGE, HARD = 40, 0.75  # grey levels across three pixels that make an edge; the share of them in a hard one's one step
DETAIL = 12  # levels by which a pixel of print differs from its neighbourhood, well above a camera's noise
# A few edges or pixels prove little, so each share is taken as if this many familiar ones were there too.
PRIOR_EDGES, PRIOR_PIXELS = 100, 500


def novelty_of(rgb: Array, masks: Array, limits: dict[str, float]) -> Array:
    """(N,) in [0, 1] for masks (N, H, W), and exactly 0 while every sign is within its limit."""
    excess = np.max([sign / limits[name] for name, sign in picture_signs(rgb, masks).items()], axis=0) - 1
    return np.clip(excess / RAMP, 0, 1)


def camera_failed(rgb: Array) -> bool:
    """Whether a picture is too dark, blank or garbled for any model to judge."""
    grey = _brightest(rgb)
    smooth = cv2.blur(grey, (5, 5))
    brightest, darkest = _highest(smooth), 255 - _highest(255 - smooth)
    steps = np.diff(grey.astype(np.float32), axis=1)
    return bool(brightest < DIMMEST or brightest - darkest < FAINTEST or steps.var() > 2 * GARBLED * grey.var())


def write_limits(folder: Path, limits: dict[str, float]) -> None:
    write_atomically(folder / FILE, json.dumps({"version": FORMAT, "limits": limits}, indent=2) + "\n")


def read_limits(folder: Path) -> dict[str, float]:
    path, fix = folder / FILE, f"Make it with `python -m surehand.training novelty --folder {folder}`."
    if not path.exists():
        raise InputError(f"{folder} has no {FILE}, by which the model knows when to doubt itself. {fix}")
    limits = read_versioned(path, "a description of training pictures", FORMAT, fix).get("limits")
    if not (isinstance(limits, dict) and all(isinstance(limits.get(n), int | float) and limits[n] > 0 for n in SIGNS)):
        raise InputError(f"{path} needs a positive limit for each of {', '.join(SIGNS)}. {fix}")
    return limits


def picture_signs(rgb: Array, masks: Array) -> dict[str, Array]:
    """Each of `SIGNS`, as (N,). Only `pattern` differs between the masks (N, H, W)."""
    fine = cv2.medianBlur(rgb, 3)
    # A median keeps outlines and shading, so what a wider one takes away is print and texture.
    detail = _brightest(cv2.absdiff(fine, cv2.medianBlur(cv2.medianBlur(fine, 5), 5))) > DETAIL
    sample = cv2.blur(fine, (3, 3))[::4, ::4]
    value = _brightest(sample)
    chroma = value - np.minimum(np.minimum(sample[..., 0], sample[..., 1]), sample[..., 2])
    whole = {
        "softness": _soft_edges(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.int16)),
        "speckle": np.count_nonzero(detail) / detail.size,
        "darkness": 1 / (1 + _highest(value)),
        "greyness": 1 / (1 + _highest(chroma)),
        "flatness": 1 / (1 + _highest(value) - (255 - _highest(255 - value))),
    }
    pattern = np.array([_share_inside(detail, mask) for mask in masks])
    return {name: np.full(len(masks), sign) for name, sign in whole.items()} | {"pattern": pattern}


def _brightest(picture: Array) -> Array:
    return np.maximum(np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2])


def _highest(values: Array) -> float:
    """The maximum, but for a few hot pixels."""
    return float(np.sort(values, axis=None, kind="stable")[math.ceil(0.998 * (values.size - 1))])


def _soft_edges(grey: Array) -> float:
    """The share of edges that are spread over several pixels. A lens spreads them all, and the simulators none."""
    soft = edges = 0
    for lines in (grey[::2], np.ascontiguousarray(grey.T[::2])):
        steps, span = np.abs(np.diff(lines)), np.abs(lines[:, 3:] - lines[:, :-3])
        step = steps[:, 1:-1]
        edge = (span > EDGE) & (step >= steps[:, :-2]) & (step >= steps[:, 2:])
        soft, edges = soft + int((step[edge] < HARD * span[edge]).sum()), edges + int(edge.sum())
    return soft / (edges + PRIOR_EDGES)


def _share_inside(marked: Array, mask: Array) -> float:
    x, y, width, height = cv2.boundingRect(mask := np.ascontiguousarray(mask, bool).view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    inner = cv2.erode(mask[box], np.ones((5, 5), np.uint8), borderValue=0) > 0
    return float(marked[box][inner].sum() / (inner.sum() + PRIOR_PIXELS))
