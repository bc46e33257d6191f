"""Lays a taught mesh into the points seen of an object, in each way that the mesh can rest."""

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

TURNS, SAMPLES, STEPS = 16, 60, 4  # first guesses at the yaw, points that are fitted, and steps of the fit
POSES_TRIED = 3  # the resting poses whose height is nearest to the object's
OFF_SURFACE = 0.01  # metres beyond which a point counts no worse
SIZE_SLACK, WRONG_SIZE = 0.005, 0.5  # metres added to both lengths before they are compared; the largest log ratio


@dataclass(frozen=True, eq=False)
class _Resting:
    """The mesh on the table, with the middle of its footprint at the origin."""

    tree: KDTree
    size: Array
    """The footprint's length and width, and the height."""


def shape_cues(portrait: Portrait, part: TaughtPart) -> Cues:
    """How far the points lie from the mesh, and by how much the object is larger or smaller. Photographs give none."""
    if part.shape is None:
        return {}
    misfit, larger, smaller = _best_fit(portrait.cloud, portrait.base, part.shape)
    return {"misfit": misfit, "larger": larger, "smaller": smaller * portrait.whole**2}


@lru_cache(maxsize=256)
def _best_fit(cloud: Cloud, base: float, shape: Shape) -> tuple[float, float, float]:
    middle, sides, degrees = cv2.minAreaRect(cloud.footprint.astype(np.float32))
    size = np.array([max(sides), min(sides), cloud.top - base])
    points = cloud.points[np.linspace(0, len(cloud.points) - 1, SAMPLES).astype(int)] - (*middle, base)
    fits = []
    for pose in sorted(_poses(shape), key=lambda pose: abs(pose.size[2] - size[2]))[:POSES_TRIED]:
        ratios = np.log((size + SIZE_SLACK) / (pose.size + SIZE_SLACK)).clip(-WRONG_SIZE, WRONG_SIZE) / WRONG_SIZE
        misfit = _distance(points, np.radians(degrees), pose.tree) / OFF_SURFACE
        fits.append((misfit, max(0.0, float(ratios.max())), max(0.0, -float(ratios.min()))))
    return min(fits, key=lambda fit: 2 * fit[0] + fit[1] + fit[2] / 2)


def _distance(points: Array, yaw: float, tree: KDTree) -> float:
    """The least mean distance to the surface, by iterative closest points in x, y and yaw from each first guess."""
    xy = (points[:, 0] + 1j * points[:, 1]) * np.exp(-1j * (yaw + 2 * np.pi * np.arange(TURNS) / TURNS))[:, None]
    for _ in range(STEPS):
        distances, nearest = tree.query(np.stack(np.broadcast_arrays(xy.real, xy.imag, points[:, 2]), axis=-1))
        means = np.minimum(distances, OFF_SURFACE).mean(axis=1)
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
