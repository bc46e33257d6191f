"""Proposes grasps in any orientation, for an object that lies tilted or where an upright hand does not fit.

The object is taken to be convex and symmetric about its centre. Pinches are found on that solid, with the fingers
closing along level or sloping lines, and the hand may then approach each pinch from anywhere above the horizontal.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numba import njit
from scipy.spatial import ConvexHull, KDTree

from surehand.perception.belief.occupancy import SPARE_OPENING
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.piles import centre_of, solid_of
from surehand.robot.gripper import Gripper
from surehand.robot.poses import UP, Array, from_rotations, lengths, unit

CLOSING_SLOPES = np.radians([0, 12, -12, 24, -24, 36, -36, 50, -50])  # of the closing direction against the horizontal
CLOSING_TURNS = 18  # closing directions in half a circle
APPROACH_TILTS = np.radians([0, 12, -12, 25, -25, 38, -38, 52, -52, 68, -68, 85, -85])  # about the closing direction
PINCH_SPACING = 0.005  # metres between the pinches that are scored
PINCHES_KEPT, MIN_PINCH_DISTANCE = 7, 0.009  # for each closing direction, and the metres between two that are kept
MIN_PINCH_SCORE, MIN_GRASP_SCORE = 0.2, 0.12
# The hand may stop short, so that the ends of the pads hold: by this share of a pad, at this factor on the score.
SHORT_SHARE, SHORT_FACTOR = 0.4, 0.75
# The slopes at which a pinch's score falls to 1/e. Faces that converge squeeze the object out. Parallel faces that are
# askew to the pads only turn it. An edge under a pad lets it tip.
WEDGE_SCALE, SHEAR_SCALE, EDGE_SCALE = 0.42, 0.6, 0.5
LEVER_SCALE = 0.07  # metres from the object's centre at which a pinch's score falls to 1/e
# The metres from each pad to the nearest seen point at which it does: for the nearer pad, and for the other. Heights
# count less, since a side usually continues beneath its seen edge.
NEAR_PAD_SCALE, FAR_PAD_SCALE, SQUASH = 0.007, 0.018, np.array([1, 1, 0.3])
BATCH = 2000  # grasps that are checked together; a search stops after the first batch that has enough
SLIVER_WIDTH = 0.025  # metres; a narrower pinch scores less, since it is often all that shows of something larger
MIN_POINTS = 40  # of the completed solid; fewer do not show a shape
TILT_PENALTY = 0.25  # the share of its score that a grasp loses for each radian between its approach and the vertical
# The hull is that of the outermost points in these directions, which has few faces and still follows a curved side.
_HEIGHTS, _SPIRAL = np.linspace(-1, 1, 160), np.arange(160) * np.pi * (3 - np.sqrt(5))
_ALL_ROUND = np.column_stack([*np.sqrt(1 - _HEIGHTS**2) * (np.cos(_SPIRAL), np.sin(_SPIRAL)), _HEIGHTS])


@dataclass(frozen=True, eq=False)
class GraspSet:
    """K grasps as arrays, since there are thousands. The fields are those of `Grasp`."""

    poses: Array
    widths: Array
    scores: Array

    @staticmethod
    def joined(sets: "Iterable[GraspSet]") -> "GraspSet":
        fields = [(np.empty((0, 4, 4)), np.empty(0), np.empty(0)), *((s.poses, s.widths, s.scores) for s in sets)]
        return GraspSet(*map(np.concatenate, zip(*fields, strict=True)))

    def only(self, kept: Array | slice) -> "GraspSet":
        """Return some of the grasps. A mask that keeps them all gives this same set, so that later caches hit."""
        if isinstance(kept, np.ndarray) and kept.dtype == bool and kept.all():
            return self
        return GraspSet(self.poses[kept], self.widths[kept], self.scores[kept])


@lru_cache(maxsize=16)
def hull_grasps(cloud: Cloud, gripper: Gripper) -> list[GraspSet]:
    """Return the grasps on an object of which `cloud` was seen, in batches, best first. Clearance is not checked."""
    centre, frames = centre_of(cloud), _closing_frames(cloud)
    solid = solid_of(cloud) - centre
    if len(solid) < MIN_POINTS:
        return []
    hull = ConvexHull(solid[np.unique((solid @ _ALL_ROUND.T).argmax(axis=0))], qhull_options="QJ")
    found, corners = np.zeros((len(frames), PINCHES_KEPT, 5)), hull.points[hull.vertices]
    planes = np.insert(hull.equations[:, :3] @ frames, 3, hull.equations[:, 3], axis=2)
    for pinches, faces, extents in zip(found, planes, np.abs(frames.mT @ corners.T).max(axis=2), strict=True):
        _best_pinches(pinches, faces, extents, gripper.max_width - SPARE_OPENING)
    kept = found[..., 4] > MIN_PINCH_SCORE
    frames, found = frames[kept.nonzero()[0]], found[kept]
    positions, widths = centre + np.einsum("kij,kj->ki", frames, found[:, :3]), found[:, 3]
    pads = positions[:, None] + frames[:, None, :, 1] * widths[:, None, None] * np.array([[0.5], [-0.5]])
    unseen = KDTree(cloud.points * SQUASH).query(pads * SQUASH)[0]
    doubt = np.square(unseen.min(axis=1) / NEAR_PAD_SCALE) + np.square(unseen.max(axis=1) / FAR_PAD_SCALE)
    lever = lengths(np.cross(positions - centre, frames[:, :, 1])[:, 2:])
    scores = found[:, 4] * np.exp(-doubt - np.square(lever / LEVER_SCALE))
    scores *= np.minimum(1.0, 0.3 + widths / SLIVER_WIDTH * 0.7)
    scores *= np.minimum(1.0, 0.6 + (gripper.max_width - widths) / 0.04)
    frames, positions, widths, scores = (each[scores > MIN_GRASP_SCORE] for each in (frames, positions, widths, scores))
    sines, cosines = np.sin(APPROACH_TILTS), np.cos(APPROACH_TILTS)
    turns = np.array([[[c, 0, s], [0, 1, 0], [-s, 0, c]] for s, c in zip(sines, cosines, strict=True)])
    rotations = frames[:, None] @ np.concatenate([turns, turns * (-1, -1, 1)])
    tilted = scores[:, None] * (1 - TILT_PENALTY * np.arccos(np.clip(-rotations[..., 2, 2], -1, 1)))
    both = np.stack([tilted, SHORT_FACTOR * tilted])
    order = np.flatnonzero(both > MIN_GRASP_SCORE)
    order = order[np.argsort(-both.take(order), kind="stable")]
    short, pinch, turn = np.unravel_index(order, both.shape)
    poses = from_rotations(rotations[pinch, turn], positions.take(pinch, axis=0))
    poses[:, :3, 3] -= SHORT_SHARE * gripper.pad_size[1] * short[:, None] * poses[:, :3, 2]
    grasps = GraspSet(poses, widths[pinch], both.take(order))
    return [grasps.only(slice(first, first + BATCH)) for first in range(0, len(order), BATCH)]


def _closing_frames(cloud: Cloud) -> Array:
    """Return tool orientations (D, 3, 3), one for each closing direction, that point as far down as they can."""
    aligned = np.radians(cv2.minAreaRect(cloud.footprint.astype(np.float32))[2])
    yaws, slopes = np.meshgrid(aligned + np.arange(CLOSING_TURNS) * np.pi / CLOSING_TURNS, CLOSING_SLOPES)
    closing = np.stack([np.cos(yaws) * np.cos(slopes), np.sin(yaws) * np.cos(slopes), np.sin(slopes)], -1)
    across = unit(np.cross(UP, closing))
    return np.stack([across, closing, np.cross(across, closing)], axis=-1).reshape(-1, 3, 3)


@njit(cache=True, error_model="numpy")
def _best_pinches(best: Array, planes: Array, extents: Array, widest: float) -> None:
    """Fill `best` (K, 5) with the x, y, z, width and score of the best pinches along y, spread over a convex solid.

    The solid lies behind `planes` (F, 4) and within `extents` of the origin.
    """
    nx, nz = int(extents[0] / PINCH_SPACING), int(extents[2] / PINCH_SPACING)
    low, high = np.full((2 * nx + 1, 2 * nz + 1), -np.inf), np.full((2 * nx + 1, 2 * nz + 1), np.inf)
    for f in range(len(planes)):
        a, b, c, d = planes[f, 0], planes[f, 1], planes[f, 2], planes[f, 3]
        scale = -1 / (b if abs(b) > 1e-9 else 1e-9)
        for i in range(2 * nx + 1):
            for k in range(2 * nz + 1):
                y = ((a * (i - nx) + c * (k - nz)) * PINCH_SPACING + d) * scale
                if scale < 0:
                    high[i, k] = min(high[i, k], y)
                else:
                    low[i, k] = max(low[i, k], y)
    scores, widths = np.zeros(low.shape), high - low
    for i in range(1, 2 * nx):
        for k in range(1, 2 * nz):
            cost = 0.0
            for di in range(2):
                p, q = (i - di, k - 1 + di), (i + di, k + 1 - di)
                near, far = (low[q] - low[p]) / (2 * PINCH_SPACING), (high[q] - high[p]) / (2 * PINCH_SPACING)
                edge = max(0.0, (2 * widths[i, k] - widths[p] - widths[q]) / (4 * PINCH_SPACING) - 0.15)
                cost += ((far - near) / 2 / WEDGE_SCALE) ** 2 + ((far + near) / 2 / SHEAR_SCALE) ** 2
                cost += (edge / EDGE_SCALE) ** 2 if min(widths[p], widths[q]) > 0 else np.inf
                widest_here = max(widths[i, k], widths[p], widths[q])
                cost += 0.0 if widest_here < widest else np.inf
            scores[i, k] = math.exp(-cost)
    for row in range(len(best)):
        # The first pinch is the best. Each later one prefers a place far from the centre, where the hand has more room.
        most, bi, bk = 0.0, 0, 0
        for i in range(1, 2 * nx):
            for k in range(1, 2 * nz):
                if not scores[i, k] > MIN_PINCH_SCORE:
                    continue
                across = math.sqrt((i - nx) ** 2 + min(k - nz, 0) ** 2)
                outward = across * PINCH_SPACING - max(k - nz, 0) * PINCH_SPACING
                worth = scores[i, k] * (1 + (4 * outward if row % 2 else -4 * abs(outward)))
                if worth > most:
                    most, bi, bk = worth, i, k
        if most == 0:
            return
        best[row, 0], best[row, 2] = (bi - nx) * PINCH_SPACING, (bk - nz) * PINCH_SPACING
        best[row, 1], best[row, 4] = (low[bi, bk] + high[bi, bk]) / 2, scores[bi, bk]
        best[row, 3] = max(widths[bi - 1 : bi + 2, bk].max(), widths[bi, bk - 1 : bk + 2].max())
        for i in range(2 * nx + 1):
            for k in range(2 * nz + 1):
                if (i - bi) ** 2 + (k - bk) ** 2 < (MIN_PINCH_DISTANCE / PINCH_SPACING) ** 2:
                    scores[i, k] = 0
