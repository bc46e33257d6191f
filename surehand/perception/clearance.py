"""How far the robot stays from everything that is, or may be, in its way."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from surehand.perception.kernels import least_clearance
from surehand.perception.voxels import VOXEL, Grid
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

FAR = 0.08  # metres; larger gaps are all reported as this


class Clearance:
    """Distances to the `blocked` voxels, the table, the bin and the fixtures."""

    def __init__(self, blocked: Array, grid: Grid, profile: Profile) -> None:
        self._origin = grid.origin
        corners = [(*(box.low - grid.origin), *(box.high - grid.origin)) for box in profile.obstacles]
        self._boxes = np.array(corners) / VOXEL
        self._field = np.full(grid.shape, FAR / VOXEL + 0.5)
        if blocked.any():
            reach = int(FAR / VOXEL) + 1
            used = [np.flatnonzero(blocked.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
            near = tuple(slice(max(0, cells[0] - reach), cells[-1] + reach + 1) for cells in used)
            self._field[near] = np.minimum(self._field[near], distance_transform_edt(~blocked[near]))

    def of(self, spheres: Array, poses: Array | None = None, give_up: float = -np.inf) -> Array:
        """The least gap in metres for each pose (K, 4, 4) of spheres (N, 4), or for spheres (K, N, 4) as they lie.

        Negative means a collision. A gap below `give_up` is only known to be below it.
        """
        if poses is None:
            poses = np.tile(np.eye(4), (len(spheres), 1, 1))
        poses = np.array(poses, dtype=float, order="C")
        poses[:, :3, 3] = (poses[:, :3, 3] - self._origin) / VOXEL
        scaled = np.ascontiguousarray(spheres.reshape(-1, *spheres.shape[-2:]) / VOXEL, dtype=float)
        return np.minimum(least_clearance(self._field, scaled, poses, self._boxes, give_up / VOXEL) * VOXEL, FAR)
