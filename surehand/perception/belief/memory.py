"""`Memory`: what earlier orders saw. `Recall`: how much of that the present order has checked.

Someone may have changed anything since, so no remembered object is a track and no remembered space is free. Memory
suggests where to look and what to try first. docs/learning.md gives the rules.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.belief.association import (
    SAME_SURFACE_DISTANCE,
    another_side,
    has_same_outline,
    look_different,
    shared_points,
)
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Sighting, Track, has_left
from surehand.perception.belief.voxels import FREE
from surehand.perception.view import View
from surehand.robot.poses import Array
from surehand.robot.values import Box

HALF_LIFE = 900.0  # seconds in which the trust in anything that is not seen again halves
MIN_TRUST = 0.1  # an object that is trusted less is forgotten, which takes 50 minutes on an undisturbed table
MAX_SIGHTING_AGE = 3600.0  # seconds for which a picture is kept, even if its object is seen again and again
MAX_SIGHTINGS = 3  # pictures kept of each object, beside the latest
MAX_VIEWS = 12  # frames kept in all; this bounds both the size of the memory and the time that it adds to an order
MAX_OBJECTS = 64
MAX_FREE_SHARE = 0.5  # an object is gone if more of its points than this lie in space that is now known to be empty


@dataclass(eq=False)
class Remembered(SharedOnFork, Track):
    """An object as an earlier order left it. Nothing changes it."""

    trust: float = 1.0
    """In (0, 1]: a rough chance that the object is still there. It ranks calls, and never raises `p_right`."""


@dataclass(frozen=True, eq=False)
class Memory(SharedOnFork):
    """The table as earlier orders left it."""

    objects: tuple[Remembered, ...]
    searched: Array
    """(X, Y) in [0, 1]: for each column of voxels, the trust that nothing unknown stands there."""
    time: float
    """The time on the robot's clock at which the trust is stated."""
    heaps: Mapping[str, tuple[Box, ...]]
    """What stuck out of each container. The arm avoids it until it has looked into that container again."""

    def kept_until(self, now: float) -> float:
        """Return the share of trust that is left at the time `now`. After a reset of the clock, none is."""
        return 0.5 ** ((now - self.time) / HALF_LIFE) if now >= self.time else 0.0

    def aged(self, now: float) -> "Memory | None":
        """Return the memory as it should be trusted at the time `now`, or None if nothing of it is left."""
        if (kept := self.kept_until(now)) < MIN_TRUST:
            return None
        return Memory(_trusted(self.objects, kept), _faded(self.searched, kept), now, self.heaps)


@dataclass(eq=False)
class Recall:
    """One order's check of a memory against its own views."""

    memory: Memory
    space: Space
    """The remembered objects as solids, for predicting what a camera would see."""
    unchecked: list[Remembered] = field(init=False)
    """The objects that have been neither found again nor seen to be gone."""
    gone: list[Remembered] = field(default_factory=list)
    """The objects that were seen to have left their place."""

    def __post_init__(self) -> None:
        self.unchecked = list(self.memory.objects)

    @property
    def calm(self) -> float:
        """The share of the checked objects that were still there. What is unchecked is trusted that much less."""
        checked = len(self.memory.objects) - len(self.unchecked)
        return 1 - len(self.gone) / (checked + 1)

    def check(self, view: View, tracks: Iterable[Track]) -> None:
        """Link each track that the view shows to the remembered object in its place, and drop objects that are gone."""
        self.gone += [old for old in self.unchecked if has_left(old.cloud, view)]
        self.unchecked = [old for old in self.unchecked if old not in self.gone]
        for track in sorted(tracks, key=lambda track: -len(track.cloud.points)):
            if track.seen_at != view.frame.time:
                continue
            if track.earlier is None and (old := _in_place_of(track, self.unchecked)) is not None:
                self.unchecked.remove(old)
                track.earlier = old
            elif track.earlier is not None and has_left(track.earlier.cloud, view):
                track.earlier = None
            track.unchanged = track.earlier is not None and has_same_outline(track.cloud, track.earlier.cloud)


def memory_of(
    tracks: Mapping[int, Track], space: Space, heaps: Mapping[str, tuple[Box, ...]], recall: Recall | None, now: float
) -> Memory:
    """Return what to remember of an order that ended at the time `now` with these tracks and this space."""
    objects = [_remembered(track) for track in tracks.values() if not track.disturbed]
    searched = (space.hiding.max(axis=2) == 0).astype(np.float32)
    if recall is not None and (kept := recall.calm * recall.memory.kept_until(now)) >= MIN_TRUST:
        objects += _trusted((old for old in recall.unchecked if may_stand_in(old, space)), kept)
        searched = np.maximum(searched, _faded(recall.memory.searched, kept))
    return Memory(_bounded(objects), searched, now, heaps)


def may_stand_in(old: Track, space: Space) -> bool:
    """Whether most of the place of a remembered object is still not known to be empty."""
    return bool(np.mean(space.state.take(space.grid.cells(old.cloud.points)) == FREE) <= MAX_FREE_SHARE)


def _in_place_of(track: Track, candidates: list[Remembered]) -> Remembered | None:
    """Return the remembered object that a track most likely is."""
    cloud = track.cloud
    near = [old for old in candidates if cloud.may_be_near(old.cloud) and not look_different(cloud, old.cloud)]
    best = max(near, key=lambda old: shared_points(cloud, old.cloud), default=None)
    if best is not None and shared_points(cloud, best.cloud):
        return best
    return next((old for old in near if another_side(cloud, old.cloud, old.hollow)), None)


def _remembered(track: Track) -> Remembered:
    """Return a track as it is to be remembered, with what earlier orders knew of the same object."""
    kept = Remembered(**vars(replace(track, sightings=list(track.sightings), earlier=None, unchanged=False)))
    if (old := track.earlier) is None:
        return kept
    glimpsed = 2 * len(track.cloud.points) < len(old.cloud.points)
    if glimpsed and track.cloud.share_near(old.cloud, SAME_SURFACE_DISTANCE) > MAX_FREE_SHARE:
        kept.cloud = old.cloud
    elif not track.unchanged:
        return kept
    recent = [each for each in old.sightings if track.seen_at - each.view.frame.time < MAX_SIGHTING_AGE]
    kept.sightings, kept.covered = track.sightings_with(recent), track.covered | old.covered
    kept.looked_under = track.looked_under or old.looked_under
    kept.names = {**old.names, **track.names}
    if track.density is None:
        kept.density, kept.density_error = old.density, old.density_error
    return kept


def _trusted(objects: Iterable[Remembered], share: float) -> tuple[Remembered, ...]:
    """Return the objects with that share of their trust, without those that are then forgotten."""
    return tuple(replace(old, trust=old.trust * share) for old in objects if old.trust * share >= MIN_TRUST)


def _faded(searched: Array, share: float) -> Array:
    return np.where(searched * share < MIN_TRUST, 0, searched * share).astype(np.float32)


def _bounded(objects: list[Remembered]) -> tuple[Remembered, ...]:
    """Keep the most trusted objects and their best pictures, within the limits, and number the objects from 1."""
    objects = sorted(objects, key=lambda old: (-old.trust, -len(old.cloud.points)))[:MAX_OBJECTS]
    ranked = [_best_first(old.sightings) for old in objects]
    # Every object gets its first picture before any object gets a second.
    wanted = (each[rank].view for rank in range(MAX_SIGHTINGS + 1) for each in ranked if rank < len(each))
    views = set(list(dict.fromkeys(wanted))[:MAX_VIEWS])
    pictured = [(old, [s for s in each if s.view in views]) for old, each in zip(objects, ranked, strict=True)]
    return tuple(
        replace(old, id=number, sightings=sightings, covered=old.covered & set(sightings))
        for number, (old, sightings) in enumerate(pictured, 1)
        if sightings
    )


def _best_first(sightings: list[Sighting]) -> list[Sighting]:
    """Return the latest sighting, whose frame many objects share, and then the largest of the others."""
    latest = max(sightings, key=lambda each: each.view.frame.time)
    others = sorted((each for each in sightings if each is not latest), key=lambda each: -each.pixels)
    return [latest, *others[:MAX_SIGHTINGS]]
