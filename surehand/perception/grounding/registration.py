"""Fits a taught part's mesh to an object's point cloud, trying the poses in which the mesh can rest."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from surehand.perception.geometry.cloud import Cloud
from surehand.perception.grounding.identity import Cues
from surehand.perception.grounding.portrait import Portrait
from surehand.perception.grounding.taught_files import Shape, TaughtPart
from surehand.robot.poses import Array

YAW_GUESSES = 16  # starting points of the fit
FITTED_POINTS = 60
ICP_ITERATIONS = 4
POSES_TRIED = 3  # only the resting poses closest to the object in height are fitted
MAX_POINT_ERROR = 0.01  # metres; a point's distance from the surface is capped at this
SIZE_SLACK = 0.005  # metres added to two lengths before their ratio is taken
MAX_LOG_SIZE_RATIO = 0.5  # the logarithm of that ratio is capped at this


@dataclass(frozen=True, eq=False)
class _Resting:
    """The mesh in one resting pose on the table, with the centre of its footprint at the origin."""

    tree: KDTree
    size: Array
    """The footprint's length and width, and the height."""


def shape_cues(portrait: Portrait, part: TaughtPart) -> Cues:
    """Cues of shape: how far the points lie from the mesh, and how much larger or smaller the object is.

    A part that was taught from photographs has no mesh, and gives no cues.
    """
    if part.shape is None:
        return {}
    misfit, larger, smaller = _best_fit(portrait.cloud, portrait.base, part.shape)
    return {"misfit": misfit, "larger": larger, "smaller": smaller * portrait.visible_share**2}


@lru_cache(maxsize=256)
def _best_fit(cloud: Cloud, base: float, shape: Shape) -> tuple[float, float, float]:
    """The cues `misfit`, `larger` and `smaller`, each from 0 to 1, for the resting pose that fits best."""
    middle, sides, degrees = cv2.minAreaRect(cloud.footprint.astype(np.float32))
    size = np.array([max(sides), min(sides), cloud.top - base])
    points = cloud.points[np.linspace(0, len(cloud.points) - 1, FITTED_POINTS).astype(int)] - (*middle, base)
    fits = []
    for pose in sorted(_poses(shape), key=lambda pose: abs(pose.size[2] - size[2]))[:POSES_TRIED]:
        ratios = (
            np.log((size + SIZE_SLACK) / (pose.size + SIZE_SLACK)).clip(-MAX_LOG_SIZE_RATIO, MAX_LOG_SIZE_RATIO)
            / MAX_LOG_SIZE_RATIO
        )
        misfit = _distance(points, np.radians(degrees), pose.tree) / MAX_POINT_ERROR
        fits.append((misfit, max(0.0, float(ratios.max())), max(0.0, -float(ratios.min()))))
    return min(fits, key=lambda fit: 2 * fit[0] + fit[1] + fit[2] / 2)


def _distance(points: Array, yaw: float, tree: KDTree) -> float:
    """The smallest mean distance from the points to the surface, found by ICP in x, y and yaw from several yaws."""
    xy = (points[:, 0] + 1j * points[:, 1]) * np.exp(-1j * (yaw + 2 * np.pi * np.arange(YAW_GUESSES) / YAW_GUESSES))[
        :, None
    ]
    for _ in range(ICP_ITERATIONS):
        distances, nearest = tree.query(np.stack(np.broadcast_arrays(xy.real, xy.imag, points[:, 2]), axis=-1))
        means = np.minimum(distances, MAX_POINT_ERROR).mean(axis=1)
        better = np.argsort(means)[: max(2, len(means) // 2)]
        xy, goals = xy[better], tree.data[nearest[better], 0] + 1j * tree.data[nearest[better], 1]
        xy, centre = xy - xy.mean(axis=1, keepdims=True), goals.mean(axis=1, keepdims=True)
        xy = centre + xy * np.exp(1j * np.angle((xy.conj() * (goals - centre)).sum(axis=1, keepdims=True)))
    return float(means.min())


@lru_cache(maxsize=64)
def _poses(shape: Shape) -> list[_Resting]:
    poses = []
    for rotation in shape.resting:
        points = (shape.points @ rotation.T).astype(float)
        low, high = points.min(axis=0), points.max(axis=0)
        points -= (*(low + high)[:2] / 2, low[2])
        poses.append(_Resting(KDTree(points), np.array([*sorted(high[:2] - low[:2], reverse=True), high[2] - low[2]])))
    return poses
