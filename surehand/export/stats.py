"""The statistics by which LeRobot normalises a feature, in the shapes in which it stores them."""

from typing import Any

import cv2
import numpy as np

from surehand.robot.poses import Array

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
Stats = dict[str, list[Any]]


def of_values(values: Array) -> Stats:
    """Return the statistics of each column of `values`, which is (frames,) or (frames, n)."""
    columns = [_of_column(column.astype(float)) for column in values.reshape(len(values), -1).T]
    return {name: [float(column[name]) for column in columns] for name in columns[0]} | {"count": [len(values)]}


def histogram(rgb: Array) -> Array:
    """Return how many pixels (3, 256) of a uint8 image have each level in each channel."""
    return np.array([cv2.calcHist([rgb], [channel], None, [256], [0, 256]).ravel() for channel in range(3)], np.int64)


def of_images(counts: Array, frames: int) -> Stats:
    """Return the statistics of each channel, from 0 to 1, given the sum of the frames' `histogram`."""
    levels, below = np.arange(256) / 255, counts.cumsum(axis=1)
    pixels = below[:, -1:]
    mean = counts @ levels / pixels[:, 0]
    std = np.sqrt((counts * (levels - mean[:, None]) ** 2 / pixels).sum(axis=1))
    ranks = {"min": 1, "max": pixels} | {name: share * pixels for name, share in QUANTILES.items()}
    found = {"mean": mean, "std": std} | {name: levels[(below < rank).sum(axis=1)] for name, rank in ranks.items()}
    return {name: value.reshape(3, 1, 1).tolist() for name, value in found.items()} | {"count": [frames]}


def _of_column(column: Array) -> dict[str, float]:
    quantiles = dict(zip(QUANTILES, np.quantile(column, list(QUANTILES.values())), strict=True))
    return {"min": column.min(), "max": column.max(), "mean": column.mean(), "std": column.std(), **quantiles}
