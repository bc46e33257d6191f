"""Pinches on a part of an object that is not convex, or too wide for the gripper: a handle, a limb or a rim."""

import math

import numpy as np
from numba import njit

from surehand.robot.poses import Array
from surehand.robot.profile import Gripper

LANE = 0.035  # metres that must be empty beside a part, for a finger and the gap that it keeps
STEP = 0.012  # metres between the strips that are tried
SKEW = 0.35  # slope between the two contact faces at which a pinch's score falls to 1/e
LEVER = 0.09  # metres from the middle of the object at which a pinch's score falls to 1/e
SECOND_BEST = 0.8  # such a pinch ranks below an equally firm one across the whole object
KEPT = 3  # for each closing direction


def local_pinches(points: Array, height: float, gripper: Gripper, turns: int) -> tuple[Array, Array, Array, Array]:
    """Closing axes as rows (K, 2, 2), centres (K, 2), widths and scores, for pads at `height`.

    `points` (N, 3) are those of the object above the fingertips.
    """
    middle, found = points[:, :2].mean(axis=0), []
    yaws = np.arange(2 * turns) * np.pi / (2 * turns)
    axes = np.array([[np.cos(yaws), np.sin(yaws)], [-np.sin(yaws), np.cos(yaws)]]).transpose(2, 0, 1)
    reached = points[:, 2] > height - gripper.pad_size[1] / 2
    for turn, (u, v) in enumerate(axes @ (points[:, :2] - middle).T):
        order = u.argsort()
        rows = np.zeros((KEPT, 4))
        _best_runs(rows, u[order], v[order], reached[order], gripper.pad_size[0] / 2, gripper.max_width - STEP)
        found += [(turn, *row) for row in rows if row[3] > 0.25]
    table = np.reshape(found, (-1, 5))
    axes = axes[table[:, 0].astype(int)]
    return axes, middle + (table[:, None, 1:3] @ axes)[:, 0], table[:, 3], SECOND_BEST * table[:, 4]


@njit(cache=True)
def _best_runs(best: Array, u: Array, v: Array, reached: Array, half_pad: float, widest: float) -> None:
    """Fill `best` (K, 4) with u, v, width and score of the best pinches along u. The points are sorted by u.

    A strip a little wider than the pads falls into runs of points with a lane between them. Each run is a pinch.
    """
    half = half_pad + STEP / 3
    for step in range(math.ceil(v.min() / STEP), math.floor(v.max() / STEP) + 1):
        level = step * STEP
        strip = np.flatnonzero(np.abs(v - level) < half)
        start = 0
        for end in range(1, len(strip) + 1):
            if end < len(strip) and u[strip[end]] - u[strip[end - 1]] < LANE:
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
            score = math.exp(-((skew / SKEW) ** 2) - (((near + far) / 2) ** 2 + level**2) / LEVER**2)
            worst = best[:, 3].argmin()
            if score > best[worst, 3]:
                best[worst, 0], best[worst, 1], best[worst, 2], best[worst, 3] = (
                    (near + far) / 2,
                    level,
                    max(far - near, STEP / 3),
                    score,
                )
