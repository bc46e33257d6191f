"""What the voxels and tracks imply together: what is solid, what may be, and where a thing could hide."""

import copy
import itertools
import math
from collections.abc import Collection
from functools import cached_property, lru_cache, reduce

import cv2
import numpy as np

from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.visibility import Sight
from surehand.perception.belief.voxels import FREE, OCCUPIED, UNSEEN, VOXEL, Grid, Voxels
from surehand.perception.geometry.cloud import APPENDAGE, Cloud, bounds
from surehand.perception.geometry.outline import depth_inside, hull
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

NOBODY = -1  # the owner of occupied voxels that belong to no track
SPARE_OPENING = 0.006  # the least by which the open fingers must be wider than the object
OVERHANG = 4  # voxels that a seen object may reach sideways into unseen space with nothing beneath
SLEEVE = 0.045  # metres round an object within which its own shadow falls
ROOM_WEIGHTS = (0.4, 0.3, 0.3)  # for a cube of the smallest object's size, and for one and two voxels more


class Space:
    """A snapshot: it does not follow later changes to the voxels or the tracks."""

    def __init__(self, voxels: Voxels, tracks: Collection[Track], profile: Profile) -> None:
        self.grid, self.profile, self.state = voxels.grid, profile, voxels.state.copy()
        self._side = max(2, round(profile.smallest_object / VOXEL))
        self._around: dict[tuple[int, bool], Clearance] = {}
        self._bases: dict[int, float] = {}
        self.owner: Array = (self.state == OCCUPIED) * np.int32(NOBODY)
        """For each solid voxel its track's id, or `NOBODY`; 0 elsewhere."""
        # Highest first, so that a base keeps its voxels under a stack.
        self._tracks = sorted(tracks, key=lambda track: -track.cloud.top)
        self._holes = voxels.hole.copy()
        self.shapes = {track.id: self._completed(track.cloud) for track in self._tracks}
        """Each track's points, with the far side filled in."""
        filled = self.state != FREE
        for track in self._tracks:
            if track.looked_under:
                box, inside = self._prism(self.shapes[track.id], 0.003, 0.0)
            elif track.hollow:
                continue
            else:
                box, inside = _interior(self.grid, track.cloud, self.fits_gripper(track.cloud) and not track.hanging)
            self.owner[box][inside & filled[box]] = track.id
        for track in self._tracks:
            cells = self.grid.cells(track.cloud.points, outside=False)
            self.owner.put(cells[filled.take(cells)], track.id)

    def __deepcopy__(self, memo: dict[int, object]) -> "Space":
        fork = copy.copy(self)  # the arrays are never written to again, but the tracks are the belief's own
        fork._tracks, fork._around, fork._bases = (
            copy.deepcopy(self._tracks, memo),
            dict(self._around),
            dict(self._bases),
        )
        return fork

    @cached_property
    def blocked(self) -> Array:
        """Voxels that are or may be solid: all unseen space, except where nothing could be held up."""
        unseen = self.state == UNSEEN
        anchored = self.owner > 0
        for _ in range(OVERHANG):
            anchored |= _beside(anchored) & unseen
        anchored |= self.owner == NOBODY
        layers, open_ = (_transposed(mask.reshape(-1, mask.shape[2])) for mask in (anchored, unseen))
        for z in range(len(layers)):
            layers[z] |= open_[z] & (layers[z - 1] if z else True)
        return _transposed(layers).reshape(unseen.shape)

    @cached_property
    def unknown(self) -> Array:
        """Blocked voxels that no known object accounts for."""
        return self.blocked & (self.owner == 0)

    @cached_property
    def hiding(self) -> Array:
        """In [0, 1] at the middle of each place where an unseen object could stand; higher where there is more room."""
        room, corners = np.zeros(self.grid.shape, np.float32), self._corners
        for extra, weight in enumerate(ROOM_WEIGHTS):
            side = self._side + extra
            corners = _cubes(corners, 2) if extra else corners
            x, y, z = np.unravel_index(np.flatnonzero(corners), room.shape)
            x, y = x + side // 2, y + side // 2
            standing = (z == 0) | (self.owner[x, y, z - 1] > 0)
            room[x[standing], y[standing], z[standing] + self._side // 2] += np.float64(weight)
        # However tight the place beneath a thing whose foot was not seen, something holds it up.
        for track in filter(self._is_raised, self._tracks):
            box, beneath = self._prism(track.cloud, -0.005, 0.0)
            room[box][beneath & (room[box] > 0)] = 1
        return room

    @cached_property
    def _corners(self) -> Array:
        """Where a cube of the smallest object's size starts that is all unknown."""
        return _cubes(self.unknown, self._side)

    @cached_property
    def sight(self) -> Sight:
        return Sight(self.owner, self.grid, self.profile.camera)

    @cached_property
    def clearance(self) -> Clearance:
        return Clearance(self.blocked, self.grid, self.profile)

    @cached_property
    def holes(self) -> Array:
        """Unknown voxels that were in view and gave no depth: glass, or the air above something shiny."""
        return self.unknown & self._holes

    def clearance_around(self, track: Track, through_holes: bool = False) -> Clearance:
        """For grasping `track`: it is no obstacle, nor is the fringe of its shadow too thin to hold anything."""
        if (track.id, through_holes) not in self._around:
            gone = self.own(track) | self.holes if through_holes else self.own(track)
            blocked, corners = self.blocked & ~gone, _cubes(self.unknown & ~gone, self._side)
            box, sleeve = self._prism(self.shapes[track.id], SLEEVE, 0.0, above=VOXEL)
            blocked[box] &= ~(sleeve & self.unknown[box] & ~_spread(corners, self._side)[box])
            self._around[track.id, through_holes] = Clearance(blocked, self.grid, self.profile)
        return self._around[track.id, through_holes]

    def base_of(self, track: Track) -> float:
        """The height of an object's underside: the top of what it stands on, or else the table."""
        if track.id not in self._bases:
            cloud = track.cloud
            base = max(
                (other.top for other in self.shapes.values() if other.diameter > APPENDAGE and cloud.rests_on(other)),
                default=0.0,
            )
            if base == 0 and cloud.bottom > 2.5 * VOXEL:  # with air beneath it, it lies on something unseen
                box, beneath = self._prism(cloud, -0.004, 0.0)
                beneath &= self.grid.axes[2] < cloud.bottom - VOXEL
                airy = track.hanging or (beneath & (self.state[box] == FREE)).sum() > 0.12 * beneath.sum()
                base = cloud.bottom if airy else 0.0
            self._bases[track.id] = base
        return self._bases[track.id]

    def object_on_top_of(self, track: Track) -> Track | None:
        """The object that lies on this one, if any."""
        shape = self.shapes.get(track.id, track.cloud)
        return next((t for t in self._tracks if t.cloud.burdens(shape)), None)

    def own(self, track: Track) -> Array:
        """The voxels that lifting an object would empty."""
        body = self.prism(self.shapes[track.id], 0.008, self.base_of(track), above=VOXEL)
        return (self.owner == track.id) | (body & (self.owner <= 0))

    def fits_gripper(self, cloud: Cloud) -> bool:
        """Whether the fingers can span it. Such a thing is an item; a wider one may be furniture, with room inside."""
        return cloud.breadth < self.profile.gripper.max_width - SPARE_OPENING

    def _is_raised(self, track: Track) -> bool:
        """Whether the smallest object would fit beneath all that was seen of it."""
        cloud = track.cloud
        high = cloud.bottom > self.profile.smallest_object - VOXEL / 2
        return high and cloud.breadth > APPENDAGE and self.fits_gripper(cloud) and not track.looked_under

    def _completed(self, cloud: Cloud) -> Cloud:
        """Most small things are about symmetric. The guess is kept only where no ray has shown it false.

        It serves grasps alone: another object may stand where the far side is guessed to be.
        """
        if cloud.diameter > math.sqrt(2) * self.profile.gripper.max_width:
            return cloud
        return _with_far_side(cloud, (self.state.take(self.grid.cells(cloud.mirrored)) != FREE).tobytes())

    def prism(self, cloud: Cloud, margin: float, bottom: float, above: float = 0.0) -> Array:
        """The voxels from `bottom` to a cloud's top whose centres are within `margin` of its footprint."""
        prism = np.zeros(self.grid.shape, bool)
        box, inside = self._prism(cloud, margin, bottom, above)
        prism[box] = inside
        return prism

    def _prism(self, cloud: Cloud, margin: float, bottom: float, above: float = 0.0) -> tuple[tuple[slice, ...], Array]:
        """The columns round a prism, and its voxels among those."""
        box, inside = _columns(self.grid, cloud, margin)
        z = self.grid.axes[2]
        return box, inside & ((z < cloud.top + above) & (z > bottom))


@lru_cache(maxsize=128)
def _with_far_side(cloud: Cloud, kept: bytes) -> Cloud:
    """Remembered, so that a shape that has not changed is the same object, with all that was worked out from it."""
    guess = Cloud(cloud.mirrored, cloud.colors).only(np.frombuffer(kept, bool))
    return Cloud(np.concatenate([cloud.points, guess.points]), np.concatenate([cloud.colors, guess.colors]))


@lru_cache(maxsize=128)
def _interior(grid: Grid, cloud: Cloud, item: bool) -> tuple[tuple[slice, ...], Array]:
    """The columns round a cloud, and the voxels among those that its seen surface encloses.

    They lie beneath that surface, and above its lowest point. Unless it is an `item`, they also lie between its walls:
    the space under a shelf is not the shelf's.
    """
    box, footprint = _columns(grid, cloud, 0.003)
    surface = grid.marked(cloud.points)[box]
    roofed = np.logical_or.accumulate(surface[..., ::-1], axis=2)[..., ::-1]
    inside = footprint & roofed & (grid.axes[2] > cloud.bottom - VOXEL)
    if not item:
        for layer in np.flatnonzero(inside.any(axis=(0, 1))):
            walls = cloud.points[np.abs(cloud.points[:, 2] - grid.axes[2][layer]) < 1.5 * VOXEL]
            inside[..., layer] &= len(walls) > 2 and depth_inside(hull(walls), grid.centers[box][:, :, 0, :2]) > -0.003
    return box, inside


@lru_cache(maxsize=128)
def _columns(grid: Grid, cloud: Cloud, margin: float) -> tuple[tuple[slice, ...], Array]:
    low, high = bounds(cloud.footprint)
    reach = max(margin, 0.0) + VOXEL
    box = tuple(slice(*grid.axes[k].searchsorted((low[k] - reach, high[k] + reach))) for k in range(2))
    return box, depth_inside(cloud.footprint, grid.centers[box][:, :, :1, :2]) > -margin


def _transposed(mask: Array) -> Array:
    return cv2.transpose(mask.view(np.uint8)).view(bool)


def _shifted(mask: Array, step: int, axis: int) -> Array:
    """The mask moved one voxel up (1) or down (-1) an axis, with nothing coming in at the edge."""
    # One move of the flat array is much quicker than one of every short row.
    flat, stride = mask.reshape(-1), math.prod(mask.shape[axis + 1 :])
    moved = np.zeros_like(flat)
    if step > 0:
        moved[stride:] = flat[:-stride]
    else:
        moved[:-stride] = flat[stride:]
    moved.reshape(mask.shape).swapaxes(0, axis)[0 if step > 0 else -1] = False
    return moved.reshape(mask.shape)


def _beside(mask: Array) -> Array:
    """The voxels that share a face with one in the mask."""
    return reduce(np.logical_or, (_shifted(mask, step, axis) for axis in range(3) for step in (1, -1)))


def _cubes(mask: Array, side: int) -> Array:
    """Where a cube of `side` voxels that starts here lies wholly in the mask."""
    for axis, _ in itertools.product(range(3), range(1, side)):
        mask = mask & _shifted(mask, -1, axis)
    return mask


def _spread(corners: Array, side: int) -> Array:
    """The voxels of the cubes that start at `corners`."""
    for axis, _ in itertools.product(range(3), range(1, side)):
        corners = corners | _shifted(corners, 1, axis)
    return corners
