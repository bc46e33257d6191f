"""What the voxels and tracks imply together: what is solid, what may be, and where a thing could hide."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.ndimage import binary_dilation

from surehand.perception.clearance import Clearance
from surehand.perception.cloud import COMPACT, Cloud, depth_inside
from surehand.perception.kernels import lines_of_sight
from surehand.perception.tracks import Track
from surehand.perception.voxels import FREE, OCCUPIED, UNSEEN, VOXEL, Voxels
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

NOBODY = -1  # the owner of occupied voxels that belong to no track
OVERHANG = 4  # voxels that a seen object may reach sideways into unseen space with nothing beneath
SLEEVE = 0.045  # metres round an object within which its own shadow falls
ROOM_WEIGHTS = (0.4, 0.3, 0.3)  # for a cube of the smallest object's size, and for one and two voxels more


class Space:
    """A snapshot: it does not follow later changes to the voxels or the tracks."""

    def __init__(self, voxels: Voxels, tracks: Iterable[Track], profile: Profile) -> None:
        self.grid, self.profile, self.state = voxels.grid, profile, voxels.state.copy()
        self._side = max(2, round(profile.smallest_object / VOXEL))
        self._around: dict[int, Clearance] = {}
        self.owner = np.where(self.state == OCCUPIED, NOBODY, 0).astype(np.int32)
        """For each solid voxel its track's id, or `NOBODY`; 0 elsewhere."""
        ordered = sorted(tracks, key=lambda track: -track.cloud.top)  # so that a base keeps its voxels under a stack
        self.shapes = {track.id: self._completed(track.cloud) for track in ordered}
        """Each track's points, with the far side filled in."""
        for track in ordered:
            if track.cloud.solid:
                self.owner[self.prism(self.shapes[track.id], 0.003) & (self.state != FREE)] = track.id
        for track in ordered:
            self.owner[self.grid.marked(track.cloud.points) & (self.state != FREE)] = track.id

    def __deepcopy__(self, memo: object) -> "Space":
        return self

    @cached_property
    def blocked(self) -> Array:
        """Voxels that are or may be solid: all unseen space, except where nothing could be held up."""
        unseen = self.state == UNSEEN
        anchored = binary_dilation(self.owner != 0, iterations=OVERHANG, mask=unseen)
        for z in range(anchored.shape[2]):
            anchored[..., z] |= unseen[..., z] & (anchored[..., z - 1] if z else True)
        return anchored

    @cached_property
    def unknown(self) -> Array:
        """Blocked voxels that no known object accounts for."""
        return self.blocked & (self.owner == 0)

    @cached_property
    def hiding(self) -> Array:
        """In [0, 1] at the middle of each place where an unseen object could stand; higher where there is more room."""
        support = np.ones(self.grid.shape, bool)
        support[..., 1:] = self.owner[..., :-1] > 0
        room = np.zeros(self.grid.shape, np.float32)
        for extra, weight in enumerate(ROOM_WEIGHTS):
            side = self._side + extra
            standing = _cubes(self.unknown, side) & np.roll(support, (-(side // 2),) * 2, (0, 1))
            room += weight * np.roll(standing, (side // 2, side // 2, self._side // 2), (0, 1, 2))
        return room

    @cached_property
    def clearance(self) -> Clearance:
        return Clearance(self.blocked, self.grid, self.profile)

    def clearance_around(self, track: Track) -> Clearance:
        """For grasping `track`: it is no obstacle, nor is the fringe of its shadow too thin to hold anything."""
        if track.id not in self._around:
            roomy = _spread(_cubes(self.unknown, self._side), self._side)
            fringe = self.prism(self.shapes[track.id], SLEEVE, above=VOXEL) & self.unknown & ~roomy
            self._around[track.id] = Clearance(self.blocked & ~self.own(track) & ~fringe, self.grid, self.profile)
        return self._around[track.id]

    def base_of(self, track: Track) -> float:
        """The height of an object's underside: the top of what it stands on, or else the table."""
        return max((cloud.top for cloud in self.shapes.values() if track.cloud.rests_on(cloud)), default=0.0)

    def own(self, track: Track) -> Array:
        """The voxels that lifting an object would empty."""
        return (self.owner == track.id) | (self.prism(self.shapes[track.id], 0.008, above=VOXEL) & (self.owner <= 0))

    def _completed(self, cloud: Cloud) -> Cloud:
        """Most things are about symmetric. The guess is kept only where no ray has shown it false."""
        if cloud.diameter >= COMPACT:
            return cloud
        guess = cloud.mirrored()
        return Cloud(np.concatenate([cloud.points, guess[self.state[self.grid.cells(guess)] != FREE]]), cloud.color)

    def prism(self, cloud: Cloud, margin: float, above: float = 0.0) -> Array:
        """The voxels under a cloud's top whose centres are within `margin` of its footprint."""
        centers = self.grid.centers
        bottom = 0.0 if cloud.diameter < COMPACT else cloud.bottom - VOXEL
        heights = centers[0, 0, :, 2]
        inside = depth_inside(cloud.footprint, centers[:, :, 0, :2]) > -margin
        return inside[..., None] & (heights < cloud.top + above) & (heights > bottom)

    def in_sight(self, points: Array, eyes: Array, through_own: bool = False) -> Array:
        """(V, P): whether nothing known lies between each eye and each point."""
        owners = self.owner[self.grid.cells(points)] if through_own else np.zeros(len(points), np.int32)
        points, eyes = (np.ascontiguousarray((part - self.grid.origin) / VOXEL) for part in (points, eyes))
        return lines_of_sight(self.owner, points, owners, eyes)


def _cubes(mask: Array, side: int) -> Array:
    """Where a cube of `side` voxels that starts here lies wholly in the mask."""
    for axis in range(3):
        ahead = np.moveaxis(mask, axis, 0)
        fits = np.zeros_like(ahead)
        fits[: len(ahead) - side + 1] = np.logical_and.reduce(
            [ahead[k : len(ahead) - side + 1 + k] for k in range(side)]
        )
        mask = np.moveaxis(fits, 0, axis)
    return mask


def _spread(corners: Array, side: int) -> Array:
    """The voxels of the cubes that start at `corners`."""
    for axis in range(3):
        corners = np.logical_or.reduce([np.roll(corners, k, axis) for k in range(side)])
    return corners
