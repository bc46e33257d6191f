"""`Belief`: what is known of the world. It holds nothing about the arm or the instruction."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from scipy.ndimage import binary_dilation

from surehand.perception.belief.contact import Held, Probe, box_volume
from surehand.perception.belief.height_map import HeightMap
from surehand.perception.belief.memory import Memory, Recall, memory_of
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track, Tracks
from surehand.perception.belief.voxels import FREE, OCCUPIED, UNSEEN, VOXEL, Voxels, grid_for
from surehand.perception.geometry.cloud import TOUCH_DISTANCE, Cloud
from surehand.perception.geometry.piles import in_container, leans_over
from surehand.perception.segmentation.splits import MIN_RAISED_HEIGHT
from surehand.perception.view import View
from surehand.robot.poses import Array, lengths, unit
from surehand.robot.profile import Profile
from surehand.robot.values import Box

KNOCK_DISTANCE = 0.04  # metres by which an object may have shifted after the robot touched it
MIN_OBJECT_POINTS = 80  # a vanished track with fewer points was noise, and does not show that the scene changed
MIN_COVER_SIZE = 2.0  # a hollow cover's diameter must exceed this multiple of the smallest object's size


class Belief:
    """Voxels, tracked objects and the held object. Anyone may read them, and only these methods change them.

    Each method that changes the belief is named after the event that it records, and increments `revision`.
    """

    def __init__(self, profile: Profile, memory: Memory | None = None) -> None:
        """`profile` describes the work cell: the workspace, the bin, the fixtures and the smallest object's size.

        `memory` is what earlier orders saw. The belief starts empty all the same, and each view checks the memory.
        """
        self.profile = profile
        self.voxels = Voxels(grid_for(profile.workspace))
        self.recall = None if memory is None else Recall(memory, Space(self.voxels, memory.objects, profile))
        self.views: tuple[View, ...] = ()
        self.current_views: tuple[View, ...] = ()
        """The views taken since the scene last changed. Repeating any of these views would show nothing new."""
        self.probes: tuple[Probe, ...] = ()
        self.held: Held | None = None
        self.contents: Mapping[str, HeightMap] = {}
        """What was last seen in and around each container, by name. It matters for those outside the workspace."""
        self.heaps: Mapping[str, tuple[Box, ...]] = {} if memory is None else memory.heaps
        """Boxes around what was last seen to stick out of each container that the voxels do not cover."""
        self.surroundings: tuple[Box, ...] = ()
        """In a team, boxes around the other arms, and around what may stand in their workspaces outside this one."""
        self.changes = 0
        """How many times someone else was found to have changed the scene."""
        self.revision = 0
        """A number that rises with every change, so that caches can be keyed on it."""
        self._tracks = Tracks()
        self._stirred = False  # whether the robot has touched a pile, in which any object may then have slipped
        self._space: tuple[int, Space] | None = None

    @property
    def tracks(self) -> Mapping[int, Track]:
        """The objects on the table, by id. The held object is not among them."""
        return MappingProxyType(self._tracks.by_id)

    def space(self) -> Space:
        """Return a snapshot of what is solid, what may be solid, and where an object could hide."""
        if self._space is None or self._space[0] != self.revision:
            cell = self.profile
            if more := [box for boxes in (*self.heaps.values(), self.surroundings) for box in boxes]:
                cell = cell.model_copy(update={"fixtures": (*cell.fixtures, *more)})
            self._space = self.revision, Space(self.voxels, self.tracks.values(), cell)
        return self._space[1]

    def to_remember(self, now: float) -> Memory:
        """Return what the next order may start from. `now` is the time on the robot's clock."""
        return memory_of(self.tracks, self.space(), self.heaps, self.recall, now)

    def saw(self, view: View, is_cover: Callable[[Track], bool] | None = None) -> None:
        """Add a view. `is_cover` says whether an object that is large enough looks like a hollow cover."""
        for gone in self._tracks.update(view):
            explained = gone.disturbed or gone.spoken_for or (self._stirred and in_container(gone.cloud, self.profile))
            if len(gone.cloud.points) >= MIN_OBJECT_POINTS and not explained:
                self.vanished(gone)
            self.voxels.forget(self.voxels.grid.marked(gone.cloud.points))
        self.voxels.fuse(view)
        if self.recall is not None:
            self.recall.check(view, self.tracks.values())
        self.views, self.current_views = (*self.views, view), (*self.current_views, view)
        self.revision += 1
        for track in self.tracks.values():
            large = track.cloud.diameter > MIN_COVER_SIZE * self.profile.smallest_object
            track.hollow = large and is_cover is not None and is_cover(track)
        piled = [track for track in self.tracks.values() if in_container(track.cloud, self.profile)]
        for track in piled:
            if any(leans_over(other.cloud, track.cloud) for other in piled):
                track.covered.update(track.sightings)

    def saw_into(self, container: str, heights: HeightMap) -> None:
        """Record what a container holds now."""
        self.contents = {**self.contents, container: heights}
        box = self.profile.containers[container]
        if not self.profile.workspace.contains(np.array([box.low, box.high])).all():
            self.heaps = {**self.heaps, container: tuple(heights.sticking_out(box))}
        self.revision += 1

    def named(self, track: Track, words: str, fits: bool = True) -> None:
        """Record the operator's word that an object is, or is not, what `words` say, for later orders."""
        track.names = {**track.names, words: fits}
        self.revision += 1

    def touched(self, surface: Array, force: Array) -> None:
        """Record a contact. The obstacle lies against the gripper's `surface` (N, 3), on the side opposite `force`."""
        voxels, ahead = self.voxels, -unit(force)
        suspect = voxels.grid.marked(surface + VOXEL * ahead) & self.space().unknown
        # If no unknown voxel is there, the camera missed the obstacle, as it may a pane seen edge-on.
        # Assume then that the obstacle is at the gripper's leading edge.
        if not suspect.any():
            leading = surface[surface @ ahead > (surface @ ahead).max() - 2 * VOXEL]
            suspect = voxels.grid.marked(leading + VOXEL * ahead)
            voxels.state[suspect] = OCCUPIED
        # Voxels that gave no depth reading stay unknown, since one contact explains few of them. A `Probe` records it.
        voxels.state[suspect & ~voxels.hole] = OCCUPIED
        self.revision += 1

    def swept(self, points: Array) -> None:
        """Record that the robot passed through points (N, 3), which proves unseen space there to be empty."""
        self.voxels.sweep(points)
        self.revision += 1

    def probed(self, probe: Probe, points: Array) -> None:
        """Record a guarded move, and the points (N, 3) through which the gripper passed."""
        self.probes = (*self.probes, probe)
        self.swept(points)

    def lifted(self, held: Held, mass: float | None = None, mass_error: float = 0.0) -> None:
        """Record a lift. The space that the object was seen to fill is empty, and what it hid is still unseen."""
        track = held.track
        self._vacate(track)
        if mass is not None:
            volume = box_volume(held.shape, held.base)
            track.density, track.density_error = mass / volume, mass_error / volume
        if in_container(track.cloud, self.profile):  # a pile shifts when an object is drawn out of it
            for other in self.tracks.values():
                other.disturbed |= other.cloud.share_near(track.cloud, TOUCH_DISTANCE) > 0
            self._stirred, track.disturbed = True, not track.cloud.flat_topped  # it will settle in another pose
        self.held = held
        if held.covering:
            self.current_views = ()
        self.revision += 1

    def released(self) -> None:
        """Record that the held object has left the gripper and is not known to stand on the table."""
        self.held = None
        self.revision += 1

    def set_down(self, offset: Array, on_empty_spot: bool) -> None:
        """Record that the held object stands on the table again, `offset` metres from where it was.

        `on_empty_spot` says that the new place was seen to be empty, so nothing can hide under the object.
        """
        assert self.held is not None
        track, self.held = self.held.track, None
        track.looked_under = on_empty_spot
        self._move(track, offset)

    def arrived(self, track: Track, cloud: Cloud, on_empty_spot: bool) -> None:
        """Record that a released object stands in the workspace as `cloud`, perhaps on or in another object."""
        track.cloud, track.looked_under, track.handled = cloud, on_empty_spot, True
        track.hanging = track.disturbed = False
        self._move(track, np.zeros(3))

    def shifted(self, track: Track, offset: Array) -> None:
        """Record that the robot pushed an object by about `offset` metres."""
        self.voxels.state[self.space().own(track)] = FREE
        self._move(track, offset)
        self.disturbed(track)

    def disturbed(self, track: Track) -> None:
        """Record that the robot touched an object without holding it. The space around the object is unseen again."""
        track.disturbed, self.current_views = True, ()
        self._stirred |= in_container(track.cloud, self.profile)
        self._tracks.by_id[track.id] = track
        self.revision += 1
        region = self.space().prism(track.cloud, KNOCK_DISTANCE, 0.0, above=VOXEL)
        self._forget(region & (self.voxels.state != OCCUPIED))

    def vanished(self, track: Track) -> None:
        """Record that someone else has moved an object to an unknown place."""
        self._tracks.by_id.pop(track.id, None)
        self.revision += 1
        self._forget(self.space().prism(track.cloud, VOXEL, track.cloud.bottom - VOXEL, above=VOXEL))
        self.lost(track.cloud.top)
        self.changes += 1

    def surrounded_by(self, boxes: tuple[Box, ...]) -> None:
        """Record the obstacles that a team adds to the cell, so that plans avoid them."""
        self.surroundings = boxes
        self.revision += 1

    def spoken_for(self, track: Track) -> None:
        """Record that another arm may take an object, so that its going will not mean that the scene has changed."""
        track.spoken_for = True

    def taken(self, track: Track) -> None:
        """Record that another arm has lifted an object away."""
        self._vacate(track)
        self.current_views = ()
        self.revision += 1

    def put_at(self, center: Array, radius: float, top: float) -> None:
        """Record that another arm has left an object within `radius` of `center` (2,). That space is unseen again."""
        centers = self.voxels.grid.centers
        self._forget((lengths(centers[..., :2] - center) < radius) & (centers[..., 2] < top + VOXEL))
        self.current_views = ()

    def lost(self, height: float) -> None:
        """Record that an object of this height may be anywhere, so that no space below it is known to be empty."""
        self._forget((self.voxels.grid.centers[..., 2] < height) & (self.voxels.state == FREE))
        self.current_views, self.probes = (), ()

    def robot_is_at(self, points: Array) -> None:
        """Record that nothing else can be near the robot's own surface points (N, 3), nor straight above them."""
        near = binary_dilation(self.voxels.grid.marked(points), iterations=4)
        self.swept(self.voxels.grid.centers[np.logical_or.accumulate(near, axis=2)])

    def _vacate(self, track: Track) -> None:
        """Drop a track, and free the space that the object was seen to fill."""
        space = self.space()
        own = space.own(track)
        if track.hollow:
            self.voxels.state[own] = UNSEEN
        else:
            self.voxels.state[(space.owner == track.id) | (own & (space.state == OCCUPIED))] = FREE
        del self._tracks.by_id[track.id]

    def _move(self, track: Track, offset: Array) -> None:
        """Shift a track's points by `offset`, and update the voxels at its new place."""
        track.cloud = replace(track.cloud, points=track.cloud.points + offset)
        track.hanging = track.hanging and track.cloud.bottom > MIN_RAISED_HEIGHT
        self._tracks.by_id[track.id] = track
        self.revision += 1
        space, state = self.space(), self.voxels.state
        state[space.prism(track.cloud, 0.0, space.base_of(track)) & (state == FREE)] = UNSEEN
        state[self.voxels.grid.marked(track.cloud.points)] = OCCUPIED
        self.revision += 1

    def _forget(self, region: Array) -> None:
        # Unseen air in which no object could have rested stays empty, even after the space beneath it is forgotten.
        self.voxels.state[(self.voxels.state == UNSEEN) & ~self.space().blocked] = FREE
        self.voxels.forget(region)
        self.revision += 1
