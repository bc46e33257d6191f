"""Objects followed across views."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from surehand.perception.appearance import color_features, likeness
from surehand.perception.cloud import Cloud
from surehand.perception.depth import nearest_pixels
from surehand.perception.outline import depth_inside
from surehand.perception.resolution import standard_pixels
from surehand.perception.splits import APPENDAGE, RAISED, hangs
from surehand.perception.view import Glance, View
from surehand.robot.poses import Array

NEAR = 0.007  # metres within which two views' points are the same surface
SEEN_THROUGH = 0.012  # metres that a ray must pass beyond a point to prove it gone
MOVED = 0.35  # share of an object's points that must be gone for it to have moved
SWAPPED = 0.3  # `likeness` of what was seen in a place to what is seen there now, below which it is another object
COMPARED = 30  # points that must show for their colours to be compared
FACE = 0.008  # metres; a thinner cloud is a top seen from straight above, with its sides unseen
WALL = 0.012  # metres from a cover's outline within which a point is on its wall
BETTER = 1.3  # a repeat of a viewpoint replaces the first only if it shows this many times the pixels


@dataclass(frozen=True, eq=False)
class Sighting:
    view: View
    label: int
    """The object's number in `view.labels`."""
    pixels: int
    """How many it covers, at the working resolution."""

    def __deepcopy__(self, memo: object) -> "Sighting":
        return self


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
    no_room_at: int | None = None
    """The number of views there were when it had to be put back for want of a free spot."""
    imagined: bool = False
    """The wide search for grasps applies to it."""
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
        gone, known = self._drop_seen_through(view), self._count
        pixels = np.bincount(view.labels[view.labels > 0])
        for label, cloud in sorted(view.clouds.items(), key=lambda item: -pixels[item[0]]):
            others = (track for track in self.by_id.values() if track.id <= known)
            matches = [track for track in others if _same_object(cloud, track.cloud) or _is_wall(cloud, track)]
            if any(
                a.cloud.rests_on(b.cloud) and a.cloud.diameter > APPENDAGE
                for a, b in itertools.permutations(matches, 2)
            ):
                continue  # from here a stack looks like one thing; an earlier view knew better
            if new := not matches:
                self._count += 1
                matches = [self.by_id.setdefault(self._count, Track(self._count, cloud))]
            # A segment that spans several tracks shows that they were pieces of one thing.
            track, *pieces = sorted(matches, key=lambda track: -len(track.cloud.points))
            pieces = [piece for piece in pieces if _is_piece(piece.cloud, cloud)]
            if new or track.disturbed:
                track.cloud = cloud
            else:
                track.cloud = Cloud.union([track.cloud, cloud, *(piece.cloud for piece in pieces)])
            for sighting in (
                *(s for piece in pieces for s in piece.sightings),
                Sighting(view, label, standard_pixels(int(pixels[label]), view.frame)),
            ):
                track.sighted(sighting)
            for piece in pieces:
                track.covered |= piece.covered
                del self.by_id[piece.id]
            track.seen_at, track.disturbed = view.frame.time, False
            track.hanging = track.hanging or hangs(track.cloud, view.working, view.working_surface)
        self._note_lids()
        return gone

    def _note_lids(self) -> None:
        raised = (track.cloud for track in self.by_id.values() if track.cloud.bottom > RAISED)
        lids = [cloud for cloud in raised if cloud.breadth > APPENDAGE]  # a thinner one may be a label
        for track in self.by_id.values():
            if any(lid.rests_on(track.cloud) for lid in lids):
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
    again = shown & (np.abs(frame.depth.take(pixels) - depth) < SEEN_THROUGH)
    # Of the points on one ray the camera sees the nearest, and the far side may be printed differently.
    order = np.flatnonzero(again)[np.argsort(depth[again])]
    places, first = np.unique(pixels[order], return_index=True)
    if len(places) <= COMPARED:
        return through
    now = color_features(frame.rgb.reshape(-1, 3).take(places, axis=0))
    return None if likeness(cloud.colors[order[first]], now) < SWAPPED else through


def _same_object(a: Cloud, b: Cloud) -> bool:
    if not a.within_reach(b):
        return False
    small, large = sorted((a, b), key=lambda cloud: len(cloud.points))
    shared = small.share_near(large, NEAR)
    if not a.same_color(b):
        return shared > 0.8 or (small.could_be_print_on(large) and shared > 0.3)
    scrap = small.diameter < APPENDAGE and shared > 0
    capped = any(top.top - top.bottom < FACE and top.stands_over(foot) for top, foot in ((a, b), (b, a)))
    return shared > 0.4 or scrap or capped or a.nests_with(b) or a.encloses(b) or b.encloses(a)


def _is_wall(cloud: Cloud, cover: Track) -> bool:
    """Whether a segment is a side of this cover. As a track of its own it would pass for a solid that fills it."""
    if not (cover.hollow and cloud.same_color(cover.cloud) and cover.cloud.stands_over(cloud)):
        return False
    return bool(np.mean(depth_inside(cover.cloud.footprint, cloud.points[:, :2]) < WALL) > 0.8)


def _is_piece(piece: Cloud, whole: Cloud) -> bool:
    """Whether the segment `whole` covers a track, and does not merely touch it as a scrap may."""
    return whole.diameter >= APPENDAGE and (piece.same_color(whole) or piece.could_be_print_on(whole))
