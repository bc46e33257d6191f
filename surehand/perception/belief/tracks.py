"""Objects followed across views."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from surehand.forking import SharedOnFork
from surehand.perception.belief.association import (
    NEAR,
    SHARED,
    another_side,
    look_different,
    shared_points,
    spills_onto,
)
from surehand.perception.geometry.appearance import color_features, likeness
from surehand.perception.geometry.cloud import ALIKE, APPENDAGE, BULGE, CROWN, Cloud
from surehand.perception.geometry.depth import nearest_pixels
from surehand.perception.geometry.resolution import standard_pixels
from surehand.perception.segmentation.splits import RAISED, hangs
from surehand.perception.view import Glance, View
from surehand.robot.poses import Array

SEEN_THROUGH = 0.012  # metres that a ray must pass beyond a point to prove it gone
MOVED = 0.35  # share of an object's points that must be gone for it to have moved
SWAPPED = 0.3  # `likeness` of what was seen in a place to what is seen there now, below which it is another object
COMPARED = 30  # points that must show for their colours to be compared
LABEL = 0.005  # metres of breadth; a thinner cloud may be a label that was taken for a segment
MIXED = 0.1  # share of a segment that may lie on other objects, for it still to count as a sighting of one
OUTVOTED = 2  # views that must have told two things apart for a later one not to join them
BETTER = 1.3  # a repeat of a viewpoint replaces the first only if it shows this many times the pixels


@dataclass(frozen=True, eq=False)
class Sighting(SharedOnFork):
    view: View
    label: int
    """The object's number in `view.labels`."""
    pixels: int
    """How many it covers, at the working resolution."""


@dataclass(eq=False)
class Track:
    id: int
    cloud: Cloud
    sightings: list[Sighting] = field(default_factory=list)
    """One for each distinct viewpoint: a view taken again is not new evidence."""
    covered: set[Sighting] = field(default_factory=set)
    """Those of the sightings in which something lay on it and hid its top."""
    seen_at: float = 0.0
    disturbed: bool = False
    """The robot has touched it since it was last seen."""
    hollow: bool = False
    """It looks like a cover."""
    hanging: bool = False
    """Air was seen beneath its edge."""
    looked_under: bool = False
    """The robot set it on a spot that was seen empty, so nothing is under it."""
    density: float | None = None
    """Its weighed mass for each cubic metre of its bounding box."""

    def sighted(self, sighting: Sighting) -> None:
        for index, earlier in enumerate(self.sightings):
            if earlier.view.repeats(sighting.view.frame.T_base_camera):
                if sighting.pixels > (1 if earlier.view is sighting.view else BETTER) * earlier.pixels:
                    self.sightings[index] = sighting
                return
        self.sightings.append(sighting)


class Tracks:
    def __init__(self) -> None:
        self.by_id: dict[int, Track] = {}
        self._count = 0

    def update(self, view: View) -> list[Track]:
        """Match the view's segments to tracks. Returns the tracks that it shows to have left their place."""
        gone = self._drop_seen_through(view)
        pixels = np.bincount(view.labels[view.labels > 0])
        self._part_merged(view)
        known = set(self.by_id)
        for label, cloud in sorted(view.clouds.items(), key=lambda item: -pixels[item[0]]):
            matches = _matches(cloud, [track for track in self.by_id.values() if track.id in known or not view.whole])
            track, *others = matches or [self._start(cloud)]
            near = (other for other in self.by_id.values() if other is not track and cloud.within_reach(other.cloud))
            if matches and any(spills_onto(cloud, track.cloud, other.cloud) for other in near):
                continue
            # A segment that spans several tracks shows that they are one thing, unless earlier views knew better.
            pieces = [other for other in others if not _are_two(track, other)]
            if apart := [other.cloud.points for other in others if other not in pieces]:
                foreign = KDTree(np.concatenate(apart)).query(cloud.points)[0] < NEAR
                if foreign.mean() > MIXED:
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
            track.hanging = track.hanging or hangs(track.cloud, view.working, view.working_surface)
        for track in [track for track in self.by_id.values() if not track.sightings]:
            del self.by_id[track.id]
        self._note_lids()
        return gone

    def _start(self, cloud: Cloud) -> Track:
        self._count += 1
        return self.by_id.setdefault(self._count, Track(self._count, cloud))

    def _part_merged(self, view: View) -> None:
        """Where this view shows two things in the place of one track, give each its share of the track's points."""
        for track in list(self.by_id.values()):
            near = (cloud for cloud in view.clouds.values() if cloud.within_reach(track.cloud))
            within = [cloud for cloud in near if cloud.share_near(track.cloud, NEAR) > SHARED]
            if len(within) < 2 or track.disturbed:
                continue
            main, *others = sorted(within, key=lambda cloud: -len(cloud.points))
            if not (others := [cloud for cloud in others if look_different(cloud, main)]):
                continue
            parts = [main, *others]
            nearest = np.argmin([KDTree(part.points).query(track.cloud.points)[0] for part in parts], axis=0)
            shares = [Cloud.union([part, track.cloud.only(nearest == index)]) for index, part in enumerate(parts)]
            track.cloud = shares[0]
            track.sightings, track.covered = [], set()  # the grounder was shown both things at once
            for share in shares[1:]:
                self._start(share)

    def _note_lids(self) -> None:
        raised = (track.cloud for track in self.by_id.values() if track.cloud.bottom > RAISED)
        lids = [cloud for cloud in raised if cloud.breadth > LABEL]
        for track in self.by_id.values():
            if any(lid.burdens(track.cloud) for lid in lids):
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
    """Whether a frame shows empty space, or something that looks different, where an object was."""
    return _seen_through(cloud, glance) is None


def _seen_through(cloud: Cloud, glance: Glance) -> Array | None:
    """For each point, whether the frame sees through it; None if the object has left."""
    frame = glance.working
    pixels, depth, shown = nearest_pixels(cloud.points, frame)
    through = shown & (depth < glance.clear_until.take(pixels) - SEEN_THROUGH)
    if np.count_nonzero(through) > MOVED * len(through):
        return None
    crown = through[cloud.points[:, 2] > cloud.top - CROWN]
    if len(crown) > COMPARED and crown.mean() > MOVED:  # a cup may stand where a tin of its colour stood
        return None
    again = shown & (np.abs(frame.depth.take(pixels) - depth) < SEEN_THROUGH)
    # Of the points on one ray the camera sees the nearest, and the far side may be printed differently.
    order = np.flatnonzero(again)[np.argsort(depth[again])]
    places, first = np.unique(pixels[order], return_index=True)
    if len(places) <= COMPARED:
        return through
    now = color_features(frame.rgb.reshape(-1, 3).take(places, axis=0))
    return None if likeness(cloud.colors[order[first]], now) < SWAPPED else through


def _matches(cloud: Cloud, tracks: list[Track]) -> list[Track]:
    """The tracks that a segment shows, the likeliest first."""
    shared = {track: shared_points(cloud, track.cloud) for track in tracks if cloud.within_reach(track.cloud)}
    ranked = sorted(shared, key=lambda track: (-shared[track], -len(track.cloud.points)))
    sure = [track for track in ranked if shared[track]]
    guessed = [track for track in ranked[len(sure) :] if another_side(cloud, track.cloud, track.hollow)]
    if not (found := sure + guessed):
        return []
    # A scrap that touches two things does not join them, and a guess joins only what looks alike.
    if cloud.diameter < APPENDAGE:
        return found[:1]
    return [found[0], *(t for t in found[1:] if shared[t] or likeness(t.cloud.colors, found[0].cloud.colors) > ALIKE)]


def _are_two(first: Track, second: Track) -> bool:
    """Whether what is known of two tracks outweighs one view in which they look like one thing."""
    a, b = first.cloud, second.cloud
    told_apart = len({each.view for each in first.sightings} & {each.view for each in second.sightings})
    if told_apart >= OUTVOTED and min(a.breadth, b.breadth) > BULGE and not (a.nests_with(b) or a.continues(b)):
        return True
    if look_different(a, b):
        return not a.nests_with(b)
    return any(upper.burdens(lower) and upper.flat_topped for upper, lower in ((a, b), (b, a)))
