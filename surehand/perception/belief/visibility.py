"""Predicts which points a camera would see, by tracing lines of sight through the voxels known to be solid."""

import math

import cv2
import numpy as np
from numba import njit

from surehand.perception.belief.voxels import VOXEL, Grid
from surehand.robot.cameras import AnyCamera
from surehand.robot.poses import Array

RAY_STEP = 0.7  # voxels between the samples along a line of sight
SKIP_STEPS = 6  # steps skipped at once by a rising line that is above every nearby solid voxel
USABLE_FIELD = 0.93  # the share of the field of view that is relied on, which excludes the very edge
_SKIP_KERNEL = np.ones((2 * math.ceil(SKIP_STEPS * RAY_STEP) + 1,) * 2, np.uint8)
NEAR_MARGIN = 0.035  # metres that plans keep beyond the camera's near limit


def nearest_depth(camera: AnyCamera) -> float:
    """Return the smallest depth, in metres, at which a plan may rely on a reading."""
    return camera.min_range + NEAR_MARGIN


class Sight:
    """Visibility among the solid voxels, which are the non-zero entries of `owner` (X, Y, Z).

    A point is never occluded by the object that owns the point's own voxel.
    """

    def __init__(self, owner: Array, grid: Grid, camera: AnyCamera) -> None:
        self._owner, self._grid = owner, grid
        columns = (owner != 0).reshape(-1, grid.shape[2]) * np.arange(1, grid.shape[2] + 1, dtype=np.int16)
        self._skyline = cv2.dilate(np.ascontiguousarray(columns.T).max(axis=0).reshape(grid.shape[:2]), _SKIP_KERNEL)
        wide, high = (USABLE_FIELD * side / 2 / camera.focal_px for side in (camera.width, camera.height))
        self._lens = wide, high, nearest_depth(camera) / VOXEL, int(self._skyline.max())

    def depths(self, points: Array, poses: Array) -> Array:
        """Return each point's depth (V, P) from cameras at `poses` (V, 4, 4), or 0 if it is occluded or out of view."""
        depths, owners = np.zeros((len(poses), len(points))), self._owner.take(self._grid.cells(points))
        points, eyes = (np.ascontiguousarray((part - self._grid.origin) / VOXEL) for part in (points, poses[:, :3, 3]))
        _trace(depths, points, owners, eyes, np.array(poses, float, order="C"), self._owner, self._skyline, *self._lens)
        return depths


@njit(cache=True)
def _trace(
    depths: Array,
    points: Array,
    owners: Array,
    eyes: Array,
    poses: Array,
    solid: Array,
    skyline: Array,
    wide: float,
    high: float,
    nearest: float,
    top: int,
) -> None:
    """Fill `depths` by stepping from each point towards each camera. Lengths are in voxels from the grid's corner.

    No voxel above `top` is solid. `skyline` holds the height of the highest solid voxel near each column.
    """
    nx, ny, nz = solid.shape
    for p in range(len(points)):
        for e in range(len(eyes)):
            dx, dy, dz = eyes[e, 0] - points[p, 0], eyes[e, 1] - points[p, 1], eyes[e, 2] - points[p, 2]
            right = dx * poses[e, 0, 0] + dy * poses[e, 1, 0] + dz * poses[e, 2, 0]
            down = dx * poses[e, 0, 1] + dy * poses[e, 1, 1] + dz * poses[e, 2, 1]
            depth = -(dx * poses[e, 0, 2] + dy * poses[e, 1, 2] + dz * poses[e, 2, 2])
            if depth <= nearest or abs(right) >= wide * depth or abs(down) >= high * depth:
                continue
            length = math.sqrt(dx * dx + dy * dy + dz * dz)
            dx, dy, dz, along, ceiling = dx / length, dy / length, dz / length, 1.0, top if dz >= 0 else nz
            while along < length:
                x, y, z = points[p, 0] + along * dx, points[p, 1] + along * dy, points[p, 2] + along * dz
                if x < 0 or y < 0 or z < 0 or x >= nx or y >= ny or z >= ceiling:
                    break
                if dz >= 0 and z >= skyline[int(x), int(y)]:
                    along += SKIP_STEPS * RAY_STEP
                    continue
                owner = solid[int(x), int(y), int(z)]
                if owner != 0 and owner != owners[p]:
                    depth = 0.0
                    break
                along += RAY_STEP
            depths[e, p] = depth * VOXEL
