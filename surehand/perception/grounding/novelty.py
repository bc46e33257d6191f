"""Detects pictures that are unlike the embedded model's training pictures.

The model's own features cannot detect them: at 32 pixels a real packet looks like a simulated box. So this module
measures image statistics, called signs, on the full picture. Each sign grows as the picture gets less familiar, and has
a limit above every value seen in training.
"""

import json
import math
from pathlib import Path

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.files import read_versioned, write_atomically
from surehand.perception.geometry.appearance import max_channel
from surehand.robot.poses import Array

FORMAT = 1
LIMITS_FILE = "familiar.json"
SIGNS = ("softness", "speckle", "darkness", "greyness", "flatness", "pattern")
MAX_TRUSTED_NOVELTY = 0.5  # above this novelty, the grounder's score is not trusted at all
MIN_WORKING_BRIGHTNESS = 40  # the grey level that a working camera's brightest pixels reach
MIN_WORKING_CONTRAST = 20  # grey levels between a working camera's brightest and darkest pixels
MAX_NOISE_SHARE = 0.5  # the fraction of a picture's variance that is between neighbouring pixels; 1 for pure noise
NOVELTY_RAMP = 0.5  # novelty is 0 up to a sign's limit, and reaches 1 at this fraction above the limit
MIN_EDGE_CONTRAST = 40  # grey levels across three pixels that make an edge
HARD_EDGE_SHARE = 0.75  # an edge is hard if a single pixel step holds this fraction of its contrast
MIN_DETAIL_CONTRAST = 12  # grey levels between a printed pixel and its neighbourhood; well above camera noise
# These are added to the denominators of the signs, because a few edges or pixels prove little.
PRIOR_EDGES, PRIOR_PIXELS = 100, 500


def novelty_of(rgb: Array, masks: Array, limits: dict[str, float]) -> Array:
    """The novelty (N,) of each mask (N, H, W), from 0 to 1. It is exactly 0 while every sign is within its limit."""
    excess = np.max([sign / limits[name] for name, sign in picture_signs(rgb, masks).items()], axis=0) - 1
    return np.clip(excess / NOVELTY_RAMP, 0, 1)


def camera_failed(rgb: Array) -> bool:
    """Whether a picture is too dark, blank or garbled for any model to judge."""
    grey = max_channel(rgb)
    smooth = cv2.blur(grey, (5, 5))
    brightest, darkest = _robust_max(smooth), 255 - _robust_max(255 - smooth)
    steps = np.diff(grey.astype(np.float32), axis=1)
    return bool(
        brightest < MIN_WORKING_BRIGHTNESS
        or brightest - darkest < MIN_WORKING_CONTRAST
        or steps.var() > 2 * MAX_NOISE_SHARE * grey.var()
    )


def write_limits(folder: Path, limits: dict[str, float]) -> None:
    write_atomically(folder / LIMITS_FILE, json.dumps({"version": FORMAT, "limits": limits}, indent=2) + "\n")


def read_limits(folder: Path) -> dict[str, float]:
    path, fix = folder / LIMITS_FILE, f"Make it with `python -m surehand.training novelty --folder {folder}`."
    if not path.exists():
        raise InputError(f"{folder} has no {LIMITS_FILE}, which the model needs to detect unfamiliar pictures. {fix}")
    limits = read_versioned(path, "a description of training pictures", FORMAT, fix).get("limits")
    if not (isinstance(limits, dict) and all(isinstance(limits.get(n), int | float) and limits[n] > 0 for n in SIGNS)):
        raise InputError(f"{path} needs a positive limit for each of {', '.join(SIGNS)}. {fix}")
    return limits


def picture_signs(rgb: Array, masks: Array) -> dict[str, Array]:
    """Measure each of `SIGNS` for each mask (N, H, W), as (N,). Only `pattern` differs between masks."""
    fine = cv2.medianBlur(rgb, 3)
    # A median filter keeps outlines and shading, so the detail that a wider filter removes is print and texture.
    detail = max_channel(cv2.absdiff(fine, cv2.medianBlur(cv2.medianBlur(fine, 5), 5))) > MIN_DETAIL_CONTRAST
    sample = cv2.blur(fine, (3, 3))[::4, ::4]
    value = max_channel(sample)
    chroma = value - np.minimum(np.minimum(sample[..., 0], sample[..., 1]), sample[..., 2])
    whole = {
        "softness": _soft_edges(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.int16)),
        "speckle": np.count_nonzero(detail) / detail.size,
        "darkness": 1 / (1 + _robust_max(value)),
        "greyness": 1 / (1 + _robust_max(chroma)),
        "flatness": 1 / (1 + _robust_max(value) - (255 - _robust_max(255 - value))),
    }
    pattern = np.array([_share_inside(detail, mask) for mask in masks])
    return {name: np.full(len(masks), sign) for name, sign in whole.items()} | {"pattern": pattern}


def _robust_max(values: Array) -> float:
    """The maximum, ignoring a few hot pixels."""
    return float(np.sort(values, axis=None, kind="stable")[math.ceil(0.998 * (values.size - 1))])


def _soft_edges(grey: Array) -> float:
    """The fraction of edges that are spread over several pixels. A lens blurs every edge, and the simulators none."""
    soft = edges = 0
    for lines in (grey[::2], np.ascontiguousarray(grey.T[::2])):
        steps, span = np.abs(np.diff(lines)), np.abs(lines[:, 3:] - lines[:, :-3])
        step = steps[:, 1:-1]
        edge = (span > MIN_EDGE_CONTRAST) & (step >= steps[:, :-2]) & (step >= steps[:, 2:])
        soft, edges = soft + int((step[edge] < HARD_EDGE_SHARE * span[edge]).sum()), edges + int(edge.sum())
    return soft / (edges + PRIOR_EDGES)


def _share_inside(marked: Array, mask: Array) -> float:
    """The fraction of a mask's interior that is `marked`."""
    x, y, width, height = cv2.boundingRect(mask := np.ascontiguousarray(mask, bool).view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    inner = cv2.erode(mask[box], np.ones((5, 5), np.uint8), borderValue=0) > 0
    return float(marked[box][inner].sum() / (inner.sum() + PRIOR_PIXELS))
