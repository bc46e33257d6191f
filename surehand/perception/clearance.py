"""How far the robot stays from everything that is, or may be, in its way."""

import numpy as np

from surehand.perception.kernels import least_clearance
from surehand.perception.voxels import VOXEL, Grid
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

FAR = 0.08  # metres; larger gaps are all reported as this
_CAP = FAR / VOXEL + 0.5  # voxels, centre to centre
_ROOTS = np.minimum(np.sqrt(np.arange(np.ceil(_CAP**2) + 1)), _CAP)


class Clearance:
    """Distances to the `blocked` voxels, the table, the bin and the fixtures."""

    def __init__(self, blocked: Array, grid: Grid, profile: Profile) -> None:
        self._origin = grid.origin
        corners = [(*(box.low - grid.origin), *(box.high - grid.origin)) for box in profile.obstacles]
        self._boxes = np.array(corners) / VOXEL
        self._field = distance_field(blocked)

    def __deepcopy__(self, memo: object) -> "Clearance":
        return self

    def of(
        self, spheres: Array, poses: Array | None = None, give_up: float = -np.inf, enough: float | Array = FAR
    ) -> Array:
        """The least gap in metres for each pose (K, 4, 4) of spheres (N, 4), or for spheres (K, N, 4) as they lie.

        Negative means a collision. A gap below `give_up` is only known to be below it. One above `enough`, which may
        differ by pose, is reported as `enough`. The closer the two are, the less is searched.
        """
        if poses is None:
            poses = np.tile(np.eye(4), (len(spheres), 1, 1))
        poses = np.array(poses, dtype=float, order="C")
        poses[:, :3, 3] = (poses[:, :3, 3] - self._origin) / VOXEL
        scaled = np.ascontiguousarray((spheres if spheres.ndim == 3 else spheres[None]) / VOXEL, dtype=float)
        enough = np.minimum(enough, FAR)
        gaps = np.full(len(poses), enough / VOXEL + 1e-9)  # a hair over, so that `enough` comes back unrounded
        least_clearance(self._field, scaled, poses, self._boxes, give_up / VOXEL, gaps)
        return np.minimum(gaps * VOXEL, enough)


def distance_field(blocked: Array) -> Array:
    """The exact distance in voxels from each voxel to the nearest blocked one, up to a little over `FAR`.

    With a cap, the squares fit in bytes and each axis takes a few shifts: much quicker than a general transform.
    """
    largest = len(_ROOTS) - 1
    squares = (~blocked).astype(np.min_scalar_type(2 * largest)) * largest
    for _ in range(3):
        source, squares = squares, squares.copy()
        for shift in range(1, int(_CAP) + 1):
            further = source + shift * shift
            np.minimum(squares[shift:], further[:-shift], out=squares[shift:])
            np.minimum(squares[:-shift], further[shift:], out=squares[:-shift])
        squares = np.ascontiguousarray(squares.transpose(1, 2, 0))
    return _ROOTS.take(squares)
