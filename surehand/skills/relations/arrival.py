"""Judges a release by what changed at the site, so that nothing that was there before can confirm it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surehand.perception.belief.contact import Held
from surehand.perception.belief.height_map import CELL, SAME_HEIGHT, HeightMap
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.foreground import MIN_FOREGROUND_HEIGHT
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array, lengths
from surehand.skills.relations.site import Site
from surehand.skills.relations.survey import Sighted

MIN_AREA_SHARE = 0.15  # the least share of the object's area, seen from above, that a new surface must have
MOVED_SHARE = 0.35  # an object has been knocked away if this share of its top is gone
VOLUME_ERROR = 0.35  # the share by which the object's measured volume may be wrong
KNOCK_RADIUS = 0.13  # metres from a spot within which the hand could have touched something
MAX_OVERLOOKED_CELLS = 25  # fewer cells than this are the edge of something, rather than its top
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Arrival:
    heights: HeightMap
    """The site after the release."""
    cloud: Cloud | None
    """What is seen of the released object, wherever it is."""
    reached: bool
    """Whether the object is seen where the goal wants it."""
    upset: bool
    """Whether something that was delivered earlier, or that the destination held, is gone from its place."""

    @property
    def confirmed(self) -> bool:
        return self.reached and not self.upset


def judge(
    site: Site, held: Held, spot: Array, before: HeightMap, frames: Sequence[Sighted], tracks: Iterable[Track]
) -> Arrival:
    """Compare the frames taken after a release at `spot` (3,) with the heights before it.

    `tracks` are the objects that stood in the workspace before the release.
    """
    after = before
    for frame in frames:
        after = frame.into(after)
    tops = _own_tops(held)
    found = _new_things(before, frames, held.shape.top - held.base, MIN_AREA_SHARE * len(tops))
    alike = [cloud for cloud in found if cloud.could_be(held.track.cloud)]
    cloud = min(alike, key=lambda cloud: float(lengths(cloud.center[:2] - spot[:2])), default=None)
    # The edges of things shift by a cell from frame to frame, so only a wider patch counts as gone.
    gone = (after.most < before.least - SAME_HEIGHT).view(np.uint8)
    gone = cv2.morphologyEx(gone, cv2.MORPH_OPEN, _NEIGHBOURS) > 0
    moved = [track for track in tracks if (track.handled or track is site.anchor) and _has_gone(track, before, gone)]
    reached = cloud is not None and site.holds(cloud) and site.anchor not in moved
    if site.relation != "in":
        return Arrival(after, cloud, reached, any(track.handled for track in moved))
    # The contents may roll about, as long as they stay inside.
    inside = depth_inside(site.outline, before.centers) > 0
    lost = float((before.least - after.least)[gone & inside].sum())
    gained = float(np.maximum(after.least - before.least, 0)[inside].sum()) - tops.sum() * reached
    spilled = any(other is not cloud and not site.holds(other) for other in found)
    short = lost - max(gained, 0.0) > max(lost / 2, VOLUME_ERROR * tops.sum())
    outside = any(track.handled and not site.holds(track.cloud) for track in moved)
    return Arrival(after, cloud, reached, outside or (lost > 0 and (short or spilled)))


def overlooks_neighbours(site: Site, spot: Array, before: HeightMap, frames: Sequence[Sighted]) -> bool:
    """Whether the frames miss the top of something in a container that the release at `spot` could have knocked."""
    if site.container is None:
        return False
    cells = (depth_inside(site.outline, before.centers) > 2 * CELL) & (before.least > site.floor + SAME_HEIGHT)
    cells &= lengths(before.centers - spot[:2]) < KNOCK_RADIUS
    tops = np.column_stack([before.centers[cells], before.least[cells]])
    shown = np.any([frame.shows(tops) for frame in frames], axis=0)
    return bool(np.count_nonzero(~shown) > max(MAX_OVERLOOKED_CELLS, len(tops) / 2))


def _own_tops(held: Held) -> Array:
    """Return the object's height (N,) over each cell that it covered."""
    outline = held.shape.footprint
    tops = HeightMap.bare(outline.min(axis=0) - CELL, outline.max(axis=0) + CELL).tops_of(held.shape.points)
    return np.maximum(tops[np.isfinite(tops)] - held.base, 0)


def _new_things(before: HeightMap, frames: Sequence[Sighted], height: float, least_cells: float) -> list[Cloud]:
    """Return the connected surfaces that stand in space that was known to be empty."""
    known = cv2.dilate(before.most, _NEIGHBOURS)
    rise, parts = min(0.6 * height, MIN_FOREGROUND_HEIGHT), []
    for frame in frames:
        cells, over = before.cells(frame.points)
        if (new := over & (frame.points[:, 2] > known[cells] + np.maximum(rise, frame.noise))).any():
            parts.append(frame.cloud(new))
    if not parts:
        return []
    cloud = Cloud.union(parts)
    covered = np.isfinite(before.tops_of(cloud.points))
    patches = cv2.connectedComponents(cv2.dilate(covered.view(np.uint8), _NEIGHBOURS))[1]
    large = np.flatnonzero(np.bincount(patches[covered]) >= least_cells)
    return [cloud.only(patches[before.cells(cloud.points)[0]] == patch) for patch in large[large > 0]]


def _has_gone(track: Track, before: HeightMap, gone: Array) -> bool:
    own = np.isfinite(before.tops_of(track.cloud.points))
    return bool(own.any() and gone[own].mean() > MOVED_SHARE)
