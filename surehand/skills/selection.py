"""Applies a selector, such as "nearest to" or "tallest", to the seen objects and to the places where one could hide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from surehand.perception.belief.contact import box_volume
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array, lengths
from surehand.robot.values import Box

# Standard errors of a comparison between two objects.
POSITION_ERROR = 0.007  # metres; a centre is estimated from the sides that were seen
HEIGHT_ERROR = 0.003  # metres, for tops that were seen
HIDDEN_TOP_ERROR = 0.03  # metres, for an object that may continue upwards into unseen space
VOLUME_ERROR = 0.15  # of the logarithm of the volume

FILTERS = ("left", "right", "in")
"""The selectors that any number of objects can satisfy. Every other selector is a superlative, with one winner."""
_WANTS_LEAST = ("nearest", "right", "rightmost", "shortest", "smallest")


@dataclass(frozen=True)
class Body:
    """An object as a selector sees it."""

    shape: Cloud
    base: float
    """The height of its underside."""
    fits: float
    """The probability that it fits the rest of the description."""


def outline_of(box: Box) -> Cloud:
    """Return a container's floor as a cloud, so that it can be a reference as an object can."""
    xs, ys = (np.linspace(box.low[axis], box.high[axis], 16) for axis in (0, 1))
    return Cloud(np.array([(x, y, box.low[2]) for x in xs for y in ys]))


def eligibility(kind: str, reference: Cloud | None, bodies: Sequence[Body], space: Space) -> Array:
    """Return, for each body, the probability that the selector admits it.

    A superlative admits a body unless another one both fits the description and beats it.
    """
    if not bodies:
        return np.empty(0)
    values, errors = map(np.array, zip(*(_measured(kind, reference, body, space) for body in bodies), strict=True))
    values = values * (-1 if kind in _WANTS_LEAST else 1)
    if kind in FILTERS:
        return ndtr(values[:, 0] / errors)
    lead = (values[None] - values[:, None]) / np.maximum(errors[None], errors[:, None])[..., None]
    beaten = ndtr(lead).mean(axis=2) * np.array([body.fits for body in bodies])
    np.fill_diagonal(beaten, 0.0)
    return (1 - beaten).prod(axis=1)


def region(kind: str, reference: Cloud | None, leader: Body | None, space: Space) -> Array:
    """Return the voxels in which a hidden object would be admitted, or would beat `leader`, the best seen object."""
    everywhere = np.ones(space.grid.shape, bool)
    xy = space.grid.centers[:, :, :1, :2]
    if kind in FILTERS:
        assert reference is not None
        if kind == "in":
            return everywhere & (depth_inside(reference.footprint, xy) > 0)
        return everywhere & ((xy[..., 1] > reference.center[1]) == (kind == "left"))
    if leader is None or kind in ("shortest", "smallest"):
        return everywhere
    if kind in ("tallest", "largest"):
        # A larger object can be lower than the leader, but hardly lower than the leader's smallest side.
        height = leader.shape.top - leader.base
        needed = height if kind == "tallest" else min(height, leader.shape.breadth)
        return everywhere & (space.unknown.sum(axis=2, keepdims=True) * VOXEL > needed - VOXEL / 2)
    if reference is None:
        ahead = xy[..., 1] - leader.shape.center[1]
    else:
        ahead = np.linalg.norm(xy - reference.center[:2], axis=-1) - _distance(leader.shape, reference)
    return everywhere & (ahead * (-1 if kind in _WANTS_LEAST else 1) > 0)


def _measured(kind: str, reference: Cloud | None, body: Body, space: Space) -> tuple[tuple[float, ...], float]:
    """Return the quantities that the selector compares, and their standard error."""
    shape = body.shape
    if kind in ("tallest", "shortest"):
        above = space.grid.cells(np.append(shape.center[:2], shape.top + 1.5 * VOXEL)[None], outside=False)
        return (shape.top - body.base,), HIDDEN_TOP_ERROR if space.unknown.take(above).any() else HEIGHT_ERROR
    if kind in ("largest", "smallest"):
        return (float(np.log(max(box_volume(shape, body.base), 1e-9))),), VOLUME_ERROR
    if reference is None:
        return (float(shape.center[1]),), POSITION_ERROR
    if kind == "in":
        return (float(depth_inside(reference.footprint, shape.center[None, :2])[0]),), POSITION_ERROR
    if kind in FILTERS:
        return (float(shape.center[1] - reference.center[1]),), POSITION_ERROR
    # People judge nearness by the centres or by the gap. Where the two disagree, the words do not settle it.
    gap = KDTree(reference.points[:, :2]).query(shape.points[:, :2])[0].min()
    return (_distance(shape, reference), float(gap)), POSITION_ERROR


def _distance(a: Cloud, b: Cloud) -> float:
    return float(lengths((a.center - b.center)[None, :2])[0])
