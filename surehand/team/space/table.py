"""`Table`: where each arm of a team stands, and a grid on which the arms describe regions to each other.

This is all that members know of each other beforehand. What a peer sees and can do, they learn from its messages.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import binary_dilation

from surehand.errors import InputError
from surehand.perception.belief.voxels import Grid
from surehand.robot.base_pose import BasePose
from surehand.robot.poses import Array, invert, lengths
from surehand.robot.profile import Profile
from surehand.skills.notes import Region

MAX_ARMS = 3
CELL = 0.01  # metres; the side of a cell of the table's grid
MIN_BASE_DISTANCE = 0.2  # metres; no two arms can be mounted closer


@dataclass(frozen=True, eq=False)
class Seat:
    """One arm's place at the table."""

    name: str
    profile: Profile

    @cached_property
    def base(self) -> BasePose:
        return self.profile.base or BasePose(error=0.0)

    @cached_property
    def T_table_base(self) -> Array:
        return self.base.T_table_base

    @cached_property
    def T_base_table(self) -> Array:
        return invert(self.T_table_base)

    def to_table(self, points: Array) -> Array:
        """Return points (..., 2) or (..., 3) of the base frame in the table's frame."""
        return _moved(self.T_table_base, points)

    def to_base(self, points: Array) -> Array:
        return _moved(self.T_base_table, points)


class Table:
    """A "mask" is a boolean array over the grid, which spans all workspaces in the table's frame."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        if not 2 <= len(profiles) <= MAX_ARMS:
            raise InputError(f"A team has 2 to {MAX_ARMS} arms, not {len(profiles)}. For one arm, use a Controller.")
        self.seats = {seat.name: seat for seat in (Seat(f"arm {k}", each) for k, each in enumerate(profiles, 1))}
        self.first, *self.peers = seats = list(self.seats.values())
        _check_apart(seats)
        self.error = sum(sorted(seat.base.error for seat in seats)[-2:])
        """The most, in metres, by which two arms may disagree about a place."""
        corners = np.concatenate([seat.to_table(seat.profile.workspace.floor_points()[:, :2]) for seat in seats])
        self._low = corners.min(axis=0) - 2 * CELL
        self.shape = tuple(np.ceil((corners.max(axis=0) - self._low) / CELL + 2).astype(int).tolist())
        self.centers = self._low + (np.moveaxis(np.indices(self.shape), 0, -1) + 0.5) * CELL
        self.workspaces = {seat.name: seat.profile.workspace.is_over(seat.to_base(self.centers)) for seat in seats}
        self.whole = np.any(list(self.workspaces.values()), axis=0)
        self.covered = {seat.name: self._covered_by(seat) for seat in seats}
        """The cells for which an arm can vouch. They stop short of where an object could stick out of its workspace."""

    @property
    def places(self) -> list[str]:
        """The names of all members' containers. Two of one name are the same destination."""
        return list(dict.fromkeys(name for seat in self.seats.values() for name in seat.profile.containers))

    def beyond_first(self, name: str) -> Array:
        """Return the mask of a peer's workspace outside that of the first arm."""
        return self.workspaces[name] & ~self.widened(self.workspaces[self.first.name])

    def common_ground(self, name: str) -> Array:
        """Return the mask in which an object can pass between the first arm and a peer."""
        return ~self.widened(~(self.workspaces[self.first.name] & self.workspaces[name]))

    def widened(self, mask: Array, metres: float = 0.0) -> Array:
        """Return a mask grown by `metres`, and by the error of the bases and of the grid."""
        cells = int(np.ceil((metres + self.error + CELL / 2) / CELL - 1e-6))
        return binary_dilation(mask, np.ones((3, 3), bool), cells)

    def discs(self, discs: Iterable[tuple[Sequence[float], float]]) -> Array:
        """Return the mask of discs, each given as its centre in the table's frame and its radius."""
        mask = np.zeros(self.shape, bool)
        for center, radius in discs:
            mask |= lengths(self.centers - np.asarray(center)) < radius + self.error
        return mask

    def union(self, masks: Iterable[Array]) -> Array:
        """Return the cells that are in any of the masks, of which there may be none."""
        return np.any([np.zeros(self.shape, bool), *masks], axis=0)

    def under(self, seat: Seat, grid: Grid, voxels: Array) -> Array:
        """Return the mask of the cells under the voxels (X, Y, Z) of an arm's own grid that are not zero."""
        mask = np.zeros(self.shape, bool)
        mask[self._cells(seat.to_table(grid.centers[:, :, 0, :2][voxels.any(axis=2)]))] = True
        return mask

    def holds(self, mask: Array, spots: Array | Sequence[float]) -> Array:
        """Return which spots (..., 2) of the table's frame lie in a mask."""
        return mask[self._cells(np.asarray(spots))]

    def region(self, seat: Seat, mask: Array) -> Region:
        """Return a mask as a region in an arm's base frame."""
        return lambda spots: self.holds(mask, seat.to_table(spots))

    def _cells(self, spots: Array) -> tuple[Array, Array]:
        """Return the indices of the nearest cells. The grid's border lies outside every workspace."""
        cells = np.clip(np.floor((spots - self._low) / CELL).astype(int), 0, np.subtract(self.shape, 1))
        return cells[..., 0], cells[..., 1]

    def _covered_by(self, seat: Seat) -> Array:
        own = self.widened(self.workspaces[seat.name])
        return own & ~self.widened(self.whole & ~own, seat.profile.smallest_object / 2 + self.error)


def _moved(T: Array, points: Array) -> Array:
    size = points.shape[-1]
    return points @ T[:size, :size].T + T[:size, 3]


def _check_apart(seats: Sequence[Seat]) -> None:
    for number, seat in enumerate(seats):
        for other in seats[:number]:
            if np.hypot(*np.subtract(seat.base.position, other.base.position)) < MIN_BASE_DISTANCE:
                raise InputError(
                    f"The profiles put {other.name} and {seat.name} at the same place. Say where each arm stands at "
                    "the table under [base]; see docs/teams.md."
                )
