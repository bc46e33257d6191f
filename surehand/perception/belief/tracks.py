"""Tracks: objects that are followed from view to view, by matching each view's segments to the known objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from surehand.forking import SharedOnFork
from surehand.perception.belief.association import (
    MIN_OVERLAP_OTHER_COLOR,
    MIN_OVERLAP_SAME_COLOR,
    SAME_SURFACE_DISTANCE,
    another_side,
    look_different,
    may_be_part_of,
    shared_points,
    spills_onto,
)
from surehand.perception.geometry.appearance import color_features, likeness
from surehand.perception.geometry.cloud import (
    APPENDAGE_WIDTH,
    MIN_PLAIN_LIKENESS,
    MIN_SOLID_BREADTH,
    TOP_THICKNESS,
    Cloud,
)
from surehand.perception.geometry.depth import nearest_pixels
from surehand.perception.geometry.resolution import standard_pixels
from surehand.perception.segmentation.splits import MIN_RAISED_HEIGHT, has_space_beneath
from surehand.perception.view import Glance, View
from surehand.robot.poses import Array

DEPTH_TOLERANCE = 0.012  # metres by which a ray must pass beyond a point to prove that the point is gone
MOVED_SHARE = 0.35  # an object has moved if more than this share of its points is gone
MIN_LIKENESS = 0.3  # if the colours in a place have a lower `likeness` than before, another object stands there
MIN_COMPARED_POINTS = 30  # more points than this must be visible for a comparison to count
MIN_LID_BREADTH = 0.005  # metres; a narrower cloud may be a printed label that was segmented separately
MAX_FOREIGN_SHARE = 0.1  # the largest share of a segment that may lie on other objects, if it is to count as a sighting
MIN_SEPARATING_VIEWS = 2  # tracks that this many views showed as separate are not merged by a later view
# A repeated viewpoint replaces the earlier sighting only if it shows this many times the pixels.
REPLACEMENT_RATIO = 1.3


@dataclass(frozen=True, eq=False)
class Sighting(SharedOnFork):
    """One appearance of an object in one view."""

    view: View
    label: int
    """The object's number in `view.labels`."""
    pixels: int
    """The number of pixels that the object covers, at the working resolution."""


@dataclass(eq=False)
class Track:
    """One object: its merged points from all views, and what is known about it."""

    id: int
    cloud: Cloud
    sightings: list[Sighting] = field(default_factory=list)
    """One sighting for each distinct viewpoint, since a repeated view is not new evidence."""
    covered: set[Sighting] = field(default_factory=set)
    """The sightings in which another object lay on this object and hid its top."""
    seen_at: float = 0.0
    disturbed: bool = False
    """Whether the robot has touched the object since it was last seen."""
    spoken_for: bool = False
    """Whether another arm of the team may take the object away."""
    hollow: bool = False
    """Whether the object looks like a hollow cover."""
    hanging: bool = False
    """Whether empty space was seen beneath the object's edge."""
    looked_under: bool = False
    """Whether the robot set the object on a spot that was seen to be empty, so that nothing is under it."""
    handled: bool = False
    """Whether the robot has carried the object to where it is, which proves that it is no part of its neighbours."""
    density: float | None = None
    """The object's weighed mass divided by the volume of its bounding box, in kg per cubic metre."""
    density_error: float = 0.0
    """One standard error of `density`, from the noise of the scale."""
    names: Mapping[str, bool] = field(default_factory=dict)
    """Whether the object fits each of these descriptions, as the operator said when the pictures left it in doubt."""
    earlier: "Track | None" = None
    """With memory, the object that an earlier order saw in this place. It may be a twin of this object."""
    unchanged: bool = False
    """Whether enough of the object has been seen to say that it looks and stands exactly as `earlier` did."""

    def sightings_with(self, older: list[Sighting]) -> list[Sighting]:
        """Return this object's sightings, and then each of `older` that has a viewpoint of its own."""
        poses = [each.view.frame.T_base_camera for each in self.sightings]
        return [*self.sightings, *(each for each in older if not any(map(each.view.repeats, poses)))]

    def sighted(self, sighting: Sighting) -> None:
        for index, earlier in enumerate(self.sightings):
            if earlier.view.repeats(sighting.view.frame.T_base_camera):
                if sighting.pixels > (1 if earlier.view is sighting.view else REPLACEMENT_RATIO) * earlier.pixels:
                    self.sightings[index] = sighting
                return
        self.sightings.append(sighting)


class Tracks:
    def __init__(self) -> None:
        self.by_id: dict[int, Track] = {}
        self._count = 0

    def update(self, view: View) -> list[Track]:
        """Match the view's segments to tracks, and return the tracks that the view shows to have left their place."""
        gone = self._drop_seen_through(view)
        pixels = np.bincount(view.labels[view.labels > 0])
        self._split_merged(view)
        known = set(self.by_id)
        cut_off = {*view.labels[[0, -1]].ravel().tolist(), *view.labels[:, [0, -1]].ravel().tolist()}
        for label, cloud in sorted(view.clouds.items(), key=lambda item: -pixels[item[0]]):
            earlier = [track for track in self.by_id.values() if track.id in known or not view.whole]
            matches = _matches(cloud, earlier)
            # A scrap at the image's edge shows too little to prove that a second object stands in a known one's place.
            if not matches and label in cut_off and any(may_be_part_of(cloud, each.cloud) for each in earlier):
                continue
            track, *others = matches or [self._start(cloud)]
            near = (other for other in self.by_id.values() if other is not track and cloud.may_be_near(other.cloud))
            if matches and any(spills_onto(cloud, track.cloud, other.cloud) for other in near):
                continue
            # A segment that spans several tracks merges them, unless earlier views showed that they are separate.
            pieces = [other for other in others if not _are_separate(track, other)]
            if apart := [other.cloud.points for other in others if other not in pieces]:
                foreign = KDTree(np.concatenate(apart)).query(cloud.points)[0] < SAME_SURFACE_DISTANCE
                if foreign.mean() > MAX_FOREIGN_SHARE:
                    continue
                cloud = cloud.only(~foreign)
            if track.disturbed:
                track.cloud = cloud
            elif matches:
                track.cloud = Cloud.union([track.cloud, cloud, *(piece.cloud for piece in pieces)]).trimmed()
            for piece in pieces:
                for sighting in piece.sightings:
                    track.sighted(sighting)
                track.covered |= piece.covered
                del self.by_id[piece.id]
            track.sighted(Sighting(view, label, standard_pixels(int(pixels[label]), view.frame)))
            track.seen_at, track.disturbed = view.frame.time, False
            track.hanging = track.hanging or has_space_beneath(track.cloud, view.working, view.working_surface)
        for track in [track for track in self.by_id.values() if not track.sightings]:
            del self.by_id[track.id]
        self._note_lids()
        return gone

    def _start(self, cloud: Cloud) -> Track:
        self._count += 1
        return self.by_id.setdefault(self._count, Track(self._count, cloud))

    def _split_merged(self, view: View) -> None:
        """Split each track in whose place the view shows several different objects, and divide its points."""
        for track in list(self.by_id.values()):
            near = (cloud for cloud in view.clouds.values() if cloud.may_be_near(track.cloud))
            within = [
                cloud for cloud in near if cloud.share_near(track.cloud, SAME_SURFACE_DISTANCE) > MIN_OVERLAP_SAME_COLOR
            ]
            if len(within) < 2 or track.disturbed:
                continue
            main, *others = sorted(within, key=lambda cloud: -len(cloud.points))
            if not (others := [cloud for cloud in others if look_different(cloud, main)]):
                continue
            parts = [main, *others]
            nearest = np.argmin([KDTree(part.points).query(track.cloud.points)[0] for part in parts], axis=0)
            shares = [Cloud.union([part, track.cloud.only(nearest == index)]) for index, part in enumerate(parts)]
            if len(shares) == 2 and _is_capped(*shares):
                continue
            track.cloud = shares[0]
            track.sightings, track.covered = [], set()  # these sightings showed the objects as one
            for share in shares[1:]:
                self._start(share)

    def _note_lids(self) -> None:
        """Mark the sightings of every object on which another object lies as `covered`."""
        raised = (track.cloud for track in self.by_id.values() if track.cloud.bottom > MIN_RAISED_HEIGHT)
        lids = [cloud for cloud in raised if cloud.breadth > MIN_LID_BREADTH]
        for track in self.by_id.values():
            if any(lid.lies_loose_on(track.cloud) for lid in lids):
                track.covered.update(track.sightings)

    def _drop_seen_through(self, view: View) -> list[Track]:
        gone = []
        for track in list(self.by_id.values()):
            if (through := _seen_through(track.cloud, view)) is None:
                gone.append(self.by_id.pop(track.id))
            elif through.any():
                track.cloud = track.cloud.only(~through)
        return gone


def has_left(cloud: Cloud, glance: Glance) -> bool:
    """Whether a frame shows empty space, or a different-looking object, where an object was."""
    return _seen_through(cloud, glance) is None


def _seen_through(cloud: Cloud, glance: Glance) -> Array | None:
    """Return, for each point, whether the frame sees through it. Return None if the whole object has left."""
    frame = glance.working
    pixels, depth, shown = nearest_pixels(cloud.points, frame)
    through = shown & (depth < glance.clear_until.take(pixels) - DEPTH_TOLERANCE)
    if np.count_nonzero(through) > MOVED_SHARE * len(through):
        return None
    crown = through[cloud.points[:, 2] > cloud.top - TOP_THICKNESS]
    if (
        len(crown) > MIN_COMPARED_POINTS and crown.mean() > MOVED_SHARE
    ):  # a shorter object of the same colour may stand there
        return None
    again = shown & (np.abs(frame.depth.take(pixels) - depth) < DEPTH_TOLERANCE)
    # Compare only the nearest point on each ray, because the object's far side may have different print.
    order = np.flatnonzero(again)[np.argsort(depth[again])]
    places, first = np.unique(pixels[order], return_index=True)
    if len(places) <= MIN_COMPARED_POINTS:
        return through
    now = color_features(frame.rgb.reshape(-1, 3).take(places, axis=0))
    return None if likeness(cloud.colors[order[first]], now) < MIN_LIKENESS else through


def _matches(cloud: Cloud, tracks: list[Track]) -> list[Track]:
    """Return the tracks that a segment shows, most likely first."""
    shared = {track: shared_points(cloud, track.cloud) for track in tracks if cloud.may_be_near(track.cloud)}
    ranked = sorted(shared, key=lambda track: (-shared[track], -len(track.cloud.points)))
    sure = [track for track in ranked if shared[track]]
    guessed = [track for track in ranked[len(sure) :] if another_side(cloud, track.cloud, track.hollow)]
    if not (found := sure + guessed):
        return []
    # A tiny segment never merges two tracks. A match without shared surface merges only tracks of similar colour.
    if cloud.diameter < APPENDAGE_WIDTH:
        return found[:1]
    return [
        found[0],
        *(t for t in found[1:] if shared[t] or likeness(t.cloud.colors, found[0].cloud.colors) > MIN_PLAIN_LIKENESS),
    ]


def _are_separate(first: Track, second: Track) -> bool:
    """Whether the evidence that two tracks are separate outweighs one view that shows them as a single object."""
    a, b = first.cloud, second.cloud
    if (first.handled or second.handled) and min(a.breadth, b.breadth) > MIN_SOLID_BREADTH:
        overlap = max(a.share_near(b, SAME_SURFACE_DISTANCE), b.share_near(a, SAME_SURFACE_DISTANCE))
        if overlap <= MIN_OVERLAP_OTHER_COLOR:
            return True
    if _is_capped(a, b):
        return False
    told_apart = len({each.view for each in first.sightings} & {each.view for each in second.sightings})
    if (
        told_apart >= MIN_SEPARATING_VIEWS
        and min(a.breadth, b.breadth) > MIN_SOLID_BREADTH
        and not (a.nests_with(b) or a.is_in_line_with(b))
    ):
        return True
    if look_different(a, b):
        return not a.nests_with(b)
    return any(upper.lies_loose_on(lower) and upper.flat_topped for upper, lower in ((a, b), (b, a)))


def _is_capped(a: Cloud, b: Cloud) -> bool:
    return a.is_cap_of(b) or b.is_cap_of(a)
