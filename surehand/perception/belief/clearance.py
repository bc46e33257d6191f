"""How far the robot stays from everything that is, or may be, in its way."""

import cv2
import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.belief.sphere_tree import SphereTree, lower_gaps, tree_of
from surehand.perception.belief.voxels import VOXEL, Grid
from surehand.robot.poses import Array, from_rotations
from surehand.robot.profile import Profile

FAR = 0.08  # metres; larger gaps are all reported as this
_CAP = FAR / VOXEL + 0.5  # voxels, centre to centre
_ROOTS = np.minimum(np.sqrt(np.arange(np.ceil(_CAP**2) + 1)), _CAP)


class Clearance(SharedOnFork):
    """Distances to the `blocked` voxels, the table, the bin and the fixtures."""

    def __init__(self, blocked: Array, grid: Grid, profile: Profile) -> None:
        boxes = np.array([(*box.low, *box.high) for box in profile.obstacles], float)
        self._solids = squared_distances(blocked), _ROOTS, grid.origin, boxes

    def of(
        self,
        spheres: Array | SphereTree,
        poses: Array | None = None,
        give_up: float = -np.inf,
        enough: float | Array = FAR,
    ) -> Array:
        """The least gap in metres for each pose (K, 4, 4) of spheres (N, 4), or for spheres (K, N, 4) as they lie.

        Negative means a collision. A gap below `give_up` is only known to be below it. One above `enough`, which may
        differ by pose, is reported as `enough`. The closer the two are, the less is searched.
        """
        if poses is None:
            assert isinstance(spheres, np.ndarray)
            places = from_rotations(np.zeros((*spheres.shape[:2], 3, 3)), spheres[..., :3]).reshape(-1, 4, 4)
            distances = np.full(len(places), np.inf)
            lower_gaps(distances, tree_of(np.zeros((1, 4))).nodes, places, *self._solids, -np.inf)
            gaps = (distances.reshape(spheres.shape[:2]) - spheres[..., 3]).min(axis=1, initial=FAR)
            return np.minimum(gaps, enough)
        gaps = np.minimum(enough, FAR, out=np.empty(len(poses)))
        lower_gaps(gaps, tree_of(spheres).nodes, np.ascontiguousarray(poses, float), *self._solids, float(give_up))
        return gaps


def squared_distances(blocked: Array) -> Array:
    """The exact squared distance in voxels from each voxel to the nearest blocked one, up to a little over `FAR`.

    With a cap, the squares fit in bytes and each axis takes a few shifts: much quicker than a general transform.
    """
    largest = len(_ROOTS) - 1
    squares = (~blocked).astype(np.min_scalar_type(2 * largest)) * largest
    for length in blocked.shape:
        source = squares.reshape(length, -1)
        squares = source.copy()
        for shift in range(1, int(_CAP) + 1):
            further = source + shift * shift
            np.minimum(squares[shift:], further[:-shift], out=squares[shift:])
            np.minimum(squares[:-shift], further[shift:], out=squares[:-shift])
        squares = cv2.transpose(squares)  # brings the next axis to the front
    return squares.reshape(blocked.shape)
