"""Measures the distance from the robot to everything that is, or may be, in its way."""

import copy
import math
from functools import lru_cache

import cv2
import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.belief.sphere_tree import SphereTree, lower_gaps, tree_of
from surehand.perception.belief.voxels import VOXEL, Grid, grid_for
from surehand.robot.poses import Array, from_rotations
from surehand.robot.profile import Profile
from surehand.robot.values import CACHED_ARMS

MAX_CLEARANCE = 0.08  # metres; larger clearances are reported as this value
SOLID_NOISE = 0.002  # metres by which a reading of a known solid may lie outside it
_MAX_VOXELS = MAX_CLEARANCE / VOXEL + 0.5  # `MAX_CLEARANCE` in voxels, from centre to centre
# A lookup table from squared distance to distance.
_SQUARE_ROOTS = np.minimum(np.sqrt(np.arange(np.ceil(_MAX_VOXELS**2) + 1)), _MAX_VOXELS)


class Clearance(SharedOnFork):
    """A distance field for the `blocked` voxels, the table, the bin and the fixtures."""

    def __init__(self, blocked: Array, grid: Grid, profile: Profile) -> None:
        boxes = np.array([(*box.low, *box.high) for box in profile.obstacles], float).reshape(-1, 6)
        self.blocked = blocked & _off_solids(grid, profile)
        """The voxels that are obstacles. Those on a known solid are left out, since its box is exact."""
        squares = _field(np.packbits(self.blocked).tobytes(), grid.shape)
        self._solids = squares, _SQUARE_ROOTS, grid.origin, boxes

    def yielding(self, give: float) -> "Clearance":
        """Return the field with the voxels shrunk by `give` metres. The table and the known solids do not yield."""
        softer, (squares, roots, origin, boxes) = copy.copy(self), self._solids
        softer._solids = squares, roots + give / VOXEL, origin, boxes
        return softer

    def of(
        self,
        spheres: Array | SphereTree,
        poses: Array | None = None,
        stop_below: float = -np.inf,
        enough: float | Array = MAX_CLEARANCE,
    ) -> Array:
        """Return the smallest gap, in metres, between a set of spheres and any obstacle. Negative means a collision.

        Give spheres (N, 4) with `poses` (K, 4, 4), or spheres (K, N, 4) already in the base frame. There are K results.
        The search for a pose stops once its gap is below `stop_below`, so such a gap is only an upper bound. A gap
        above `enough`, which may differ for each pose, is reported as `enough`. Closer limits make the search faster.
        """
        if poses is None:
            assert isinstance(spheres, np.ndarray)
            places = from_rotations(np.zeros((*spheres.shape[:2], 3, 3)), spheres[..., :3]).reshape(-1, 4, 4)
            distances = np.full(len(places), np.inf)
            lower_gaps(distances, tree_of(np.zeros((1, 4))).nodes, places, *self._solids, -np.inf)
            gaps = (distances.reshape(spheres.shape[:2]) - spheres[..., 3]).min(axis=1, initial=MAX_CLEARANCE)
            return np.minimum(gaps, enough)
        gaps = np.minimum(enough, MAX_CLEARANCE, out=np.empty(len(poses)))
        lower_gaps(gaps, tree_of(spheres).nodes, np.ascontiguousarray(poses, float), *self._solids, float(stop_below))
        return gaps


@lru_cache(maxsize=CACHED_ARMS)
def fixed_clearance(profile: Profile) -> Clearance:
    """Return the distance field of the table and the profile's obstacles alone."""
    grid = grid_for(profile.workspace)
    return Clearance(np.zeros(grid.shape, bool), grid, profile)


@lru_cache(maxsize=CACHED_ARMS)
def _off_solids(grid: Grid, profile: Profile) -> Array:
    """Return the voxels that hold no part of a known solid, nor a noisy reading of one."""
    off = np.ones(grid.shape, bool)
    for box in profile.solids:
        reach = box.size / 2 + VOXEL / 2 + SOLID_NOISE
        off[np.ix_(*(np.abs(axis - box.center[k]) < reach[k] for k, axis in enumerate(grid.axes)))] = False
    return off


@lru_cache(maxsize=8)
def _field(packed: bytes, shape: tuple[int, int, int]) -> Array:
    """Return `squared_distances` of a bit mask, or an empty array for no voxels. Many planners share their voxels."""
    blocked = np.unpackbits(np.frombuffer(packed, np.uint8), count=math.prod(shape)).view(bool).reshape(shape)
    return squared_distances(blocked) if blocked.any() else np.empty((0, 0, 0), np.uint8)


def squared_distances(blocked: Array) -> Array:
    """Return the exact squared distance, in voxels, from each voxel to the nearest blocked voxel, up to a cap.

    The cap is a little over `MAX_CLEARANCE`. It lets the squares fit in bytes and each axis take only a few shifts,
    which is much faster than a general distance transform.
    """
    largest = len(_SQUARE_ROOTS) - 1
    squares = (~blocked).astype(np.min_scalar_type(2 * largest)) * largest
    for length in blocked.shape:
        source = squares.reshape(length, -1)
        squares = source.copy()
        for shift in range(1, int(_MAX_VOXELS) + 1):
            further = source + shift * shift
            np.minimum(squares[shift:], further[:-shift], out=squares[shift:])
            np.minimum(squares[:-shift], further[shift:], out=squares[:-shift])
        squares = cv2.transpose(squares)  # brings the next axis to the front
    return squares.reshape(blocked.shape)
