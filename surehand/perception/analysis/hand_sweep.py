"""Finds the points that a hand would sweep through on its straight way to a grasp.

The hand is a relief seen along its approach: a point is in the way if it lies behind the relief.
"""

from functools import lru_cache

import cv2
import numpy as np
from numba import njit

from surehand.perception.analysis.finger_travel import overshoot
from surehand.perception.analysis.grasp_ranking import STANDOFF
from surehand.robot.arm import Arm
from surehand.robot.poses import Array
from surehand.robot.values import CACHED_ARMS

PIXEL = 0.002  # metres; the resolution of the relief, and the step between finger openings
TIP_MIDDLE = 0.004  # metres behind its pad at which a fingertip reaches furthest
BLOCK = 0.02  # metres; the side of the cubes by which points are grouped, so that most are ruled out a cube at a time
BLOCK_RADIUS = 0.87 * BLOCK  # half of a cube's diagonal


class Obstacles:
    """Points (N, 3), each with an owner (N,) that counts from 0. Without `owners`, all have the owner 0."""

    def __init__(self, points: Array, owners: Array | None = None) -> None:
        owners = np.zeros(len(points), np.intp) if owners is None else owners
        cubes = np.floor(points / BLOCK).astype(np.int64)
        keys = (cubes[:, 0] << 20) + cubes[:, 1] - (cubes[:, 2] << 40)  # the highest are the likeliest to be hit
        order = keys.argsort()
        starts = np.flatnonzero(np.diff(keys[order], prepend=keys.min(initial=0) - 1))
        self._points, self._owners = points.take(order, axis=0).astype(float), owners[order]
        self._cubes = (cubes[order[starts]] + 0.5) * BLOCK, np.append(starts, len(points))

    def hit_by(self, arm: Arm, poses: Array, openings: Array, widening: int) -> Array:
        """Return whose points (K, owners) the hand meets on its way to each pose, with its relief widened in pixels."""
        return self._hits(arm, poses, openings, widening, self._owners)

    def missed_by(self, arm: Arm, poses: Array, openings: Array, widening: int) -> Array:
        """Return, for each pose, whether the hand gets there without meeting any point."""
        return ~self._hits(arm, poses, openings, widening, np.zeros_like(self._owners))[:, 0]

    def _hits(self, arm: Arm, poses: Array, openings: Array, widening: int, owners: Array) -> Array:
        hit, poses = np.zeros((len(poses), owners.max(initial=0) + 1), bool), np.ascontiguousarray(poses)
        if len(owners):
            further = overshoot(arm.profile.gripper, openings)
            _mark_hits(hit, poses, openings, further, self._points, owners, *self._cubes, *_reliefs(arm, widening))
        return hit


@lru_cache(maxsize=16)
def _reliefs(arm: Arm, widening: int) -> tuple[Array, Array, Array, Array, float]:
    """Return how far the palm and the closed +y finger reach along z, as images centred on the tool's x and y.

    The next two images are those widened by `BLOCK_RADIUS`. The last value is the z behind which nothing is swept.
    """
    images, disc = [], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(widening) + 1,) * 2)
    for bare in _bare_reliefs(arm):
        image = np.pad(bare, abs(widening) + 1, constant_values=-1.0)
        image = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((3, 3)), borderValue=-1.0)
        images.append((cv2.dilate if widening > 0 else cv2.erode)(image, disc) + widening * PIXEL / 2)
    palm, finger = images
    return palm, finger, _widened(palm), _widened(finger), float(arm.hand_skin[:, 2].min()) - STANDOFF


def _widened(relief: Array) -> Array:
    """Return the relief behind which the middle of a cube lies, if any of the cube lies behind `relief`."""
    reach = int(BLOCK_RADIUS / PIXEL) + 3  # with a margin for rounding to pixels
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    return cv2.dilate(np.pad(relief, reach, constant_values=-1.0), disc) + BLOCK_RADIUS


@lru_cache(maxsize=CACHED_ARMS)
def _bare_reliefs(arm: Arm) -> list[Array]:
    fingers = arm.finger_skin(arm.profile.gripper.max_width)
    finger = fingers[fingers[:, 1] > 0] - (0, arm.profile.gripper.max_width / 2, 0, 0)
    images = []
    for skin in (arm.hand_skin, finger):
        half = np.ceil((np.abs(skin[:, :2]) + skin[:, 3:]).max(axis=0) / PIXEL).astype(int)
        x, y = (np.arange(-n, n + 1) * PIXEL for n in half)
        image = np.full((len(x), len(y)), -1.0, np.float32)
        for a, b, z, radius in skin:
            rows, columns = (
                slice(*x.searchsorted((a - radius, a + radius))),
                slice(*y.searchsorted((b - radius, b + radius))),
            )
            patch, covered = image[rows, columns], np.hypot(x[rows, None] - a, y[columns] - b) < radius
            patch[covered] = np.maximum(patch[covered], z + radius / 2)
        images.append(image)
    return images


@njit(cache=True, error_model="numpy")
def _mark_hits(
    hit: Array,
    poses: Array,
    openings: Array,
    further: Array,
    points: Array,
    owners: Array,
    centers: Array,
    starts: Array,
    palm: Array,
    finger: Array,
    wide_palm: Array,
    wide_finger: Array,
    rear: float,
) -> None:
    """Fill `hit`. Cube `n` has its middle at `centers[n]`, and holds the points from `starts[n]` to `starts[n + 1]`.

    Each finger also fills the space that it crosses in opening `further`.
    """
    last = 0
    for k in range(len(poses)):
        found, turn, half_open = 0, -1, openings[k] / 2
        while turn < len(centers) and found < hit.shape[1]:
            n = last if turn < 0 else turn  # the cube that blocked the last pose often blocks this one too
            turn += 1
            x, y, z = _in_tool_frame(centers, n, poses, k)
            if z >= max(_height(wide_palm, x, y), _height(wide_finger, x, _behind_pad(y, half_open, further[k]))):
                continue
            for p in range(starts[n], starts[n + 1]):
                if hit[k, owners[p]]:
                    continue
                x, y, z = _in_tool_frame(points, p, poses, k)
                if rear < z < max(_height(palm, x, y), _height(finger, x, _behind_pad(y, half_open, further[k]))):
                    hit[k, owners[p]], last, found = True, n, found + 1
                    if found == hit.shape[1]:
                        break


@njit(cache=True)
def _behind_pad(y: float, half_open: float, further: float) -> float:
    """Return how far `y` lies behind a finger's pad, when the finger's travel brings its tip nearest to `y`."""
    behind = abs(y) - half_open
    return behind - min(max(behind - TIP_MIDDLE, 0.0), further)


@njit(cache=True)
def _in_tool_frame(points: Array, p: int, poses: Array, k: int) -> tuple[float, float, float]:
    a, b, c = points[p, 0] - poses[k, 0, 3], points[p, 1] - poses[k, 1, 3], points[p, 2] - poses[k, 2, 3]
    return (
        a * poses[k, 0, 0] + b * poses[k, 1, 0] + c * poses[k, 2, 0],
        a * poses[k, 0, 1] + b * poses[k, 1, 1] + c * poses[k, 2, 1],
        a * poses[k, 0, 2] + b * poses[k, 1, 2] + c * poses[k, 2, 2],
    )


@njit(cache=True)
def _height(relief: Array, x: float, y: float) -> float:
    i, j = x * (1 / PIXEL) + relief.shape[0] / 2, y * (1 / PIXEL) + relief.shape[1] / 2
    inside = (i >= 0) & (i < relief.shape[0]) & (j >= 0) & (j < relief.shape[1])
    value = relief[int(i) if inside else 0, int(j) if inside else 0]
    return value if inside else -1.0
