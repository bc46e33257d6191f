"""Proposes pinches on one part of a concave or wide object, such as a handle, a limb or a rim."""

import math

import numpy as np
from numba import njit

from surehand.robot.gripper import Gripper
from surehand.robot.poses import Array

FINGER_ROOM = 0.035  # metres that must be empty beside a part, to fit a finger and its clearance
STRIP_SPACING = 0.012  # metres between the strips that are searched
SKEW_SCALE = 0.35  # slope between the two contact faces at which a pinch's score falls to 1/e
LEVER_SCALE = 0.09  # metres from the object's centre at which a pinch's score falls to 1/e
PART_SCORE_FACTOR = 0.8  # a factor on the score, so that an equally firm pinch across the whole object ranks higher
PINCHES_KEPT = 3  # pinches kept for each closing direction


def local_pinches(points: Array, height: float, gripper: Gripper, turns: int) -> tuple[Array, Array, Array, Array]:
    """Return pinches for pads at `height`: closing axes as rows (K, 2, 2), centres (K, 2), widths and scores.

    `points` (N, 3) are the object's points above the fingertips.
    """
    middle, found = points[:, :2].mean(axis=0), []
    yaws = np.arange(2 * turns) * np.pi / (2 * turns)
    axes = np.array([[np.cos(yaws), np.sin(yaws)], [-np.sin(yaws), np.cos(yaws)]]).transpose(2, 0, 1)
    reached = points[:, 2] > height - gripper.pad_size[1] / 2
    for turn, (u, v) in enumerate(axes @ (points[:, :2] - middle).T):
        order = u.argsort()
        rows = np.zeros((PINCHES_KEPT, 4))
        _best_runs(rows, u[order], v[order], reached[order], gripper.pad_size[0] / 2, gripper.max_width - STRIP_SPACING)
        found += [(turn, *row) for row in rows if row[3] > 0.25]
    table = np.reshape(found, (-1, 5))
    axes = axes[table[:, 0].astype(int)]
    return axes, middle + (table[:, None, 1:3] @ axes)[:, 0], table[:, 3], PART_SCORE_FACTOR * table[:, 4]


@njit(cache=True)
def _best_runs(best: Array, u: Array, v: Array, reached: Array, half_pad: float, widest: float) -> None:
    """Fill `best` (K, 4) with the u, v, width and score of the best pinches along u. The points are sorted by u.

    Each strip, slightly wider than the pads, is split into runs of points wherever there is room for a finger. Each run
    is a candidate pinch.
    """
    half = half_pad + STRIP_SPACING / 3
    for step in range(math.ceil(v.min() / STRIP_SPACING), math.floor(v.max() / STRIP_SPACING) + 1):
        level = step * STRIP_SPACING
        strip = np.flatnonzero(np.abs(v - level) < half)
        start = 0
        for end in range(1, len(strip) + 1):
            if end < len(strip) and u[strip[end]] - u[strip[end - 1]] < FINGER_ROOM:
                continue
            low, high, held = np.full(2, np.inf), np.full(2, -np.inf), 0
            for p in strip[start:end]:
                held += reached[p]
                if abs(v[p] - level) > half / 3:
                    side = int(v[p] > level)
                    low[side], high[side] = min(low[side], u[p]), max(high[side], u[p])
            near, far, start = u[strip[start]], u[strip[end - 1]], end
            if far - near > widest or held < 4 or low.max() == np.inf:
                continue
            skew = max(abs(low[0] - low[1]), abs(high[0] - high[1])) / (4 / 3 * half)
            score = math.exp(-((skew / SKEW_SCALE) ** 2) - (((near + far) / 2) ** 2 + level**2) / LEVER_SCALE**2)
            worst = best[:, 3].argmin()
            if score > best[worst, 3]:
                best[worst, 0], best[worst, 1], best[worst, 2], best[worst, 3] = (
                    (near + far) / 2,
                    level,
                    max(far - near, STRIP_SPACING / 3),
                    score,
                )
