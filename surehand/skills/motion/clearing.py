"""Chooses which loose object to move aside, so that the hand can reach an object that has no clear grasp."""

from collections.abc import Callable, Iterator

import numpy as np

from surehand.perception.analysis.hull_grasps import GraspSet
from surehand.perception.analysis.snug_fit import UNKNOWN, blockers
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.piles import in_container, leans_over
from surehand.skills.motion.grasp_search import GraspSearch

SETS_CONSIDERED = 4  # of the different sets of objects whose removal would free a grasp
MAX_DEPTH = 2  # an object in the way may itself be blocked, and so on, this many times
GOOD_QUALITY = 0.33  # a grasp of this quality seldom fails
SCORE_WORTH = 1.5  # a perfect grasp is worth this many more removals than a worthless one
UNKNOWN_COST = 0.2  # unseen space in a grasp's way counts as this share of a removal
MIN_MOVABLE_POINTS = 80  # a track with fewer points is too little of an object to be grasped
MAX_MOVABLE_DIAMETER = 0.16  # metres; outside a container, a longer object is taken to be a wall or a shelf
MAX_FAILURES = 2
MIN_VIEWS = 2  # with fewer current views, a grasp that only unseen space blocks calls for a look


def first_to_move(target: Track, search: GraspSearch, quality: Callable[[Track], float]) -> Track | None:
    """Return the object whose removal is the first step to a grasp on `target`, or None if none can be taken.

    `quality` is that of an object's planned pick, or 0. A poor pick is chosen only if there is no good one.
    """
    level = [target]
    met: dict[Track, float] = {target: 0.0}
    for _ in range(MAX_DEPTH + 1):
        following = []
        for track in (other for blocked in level for other in _in_the_way(blocked, search) if other not in met):
            met[track] = quality(track)
            if met[track] >= GOOD_QUALITY:
                return track
            following.append(track)
        if max(met.values()) >= GOOD_QUALITY / 2:
            break
        level = following[:2]
    return max(met, key=met.__getitem__) if any(met.values()) else None


def lying_over(target: Track, search: GraspSearch) -> list[Track]:
    """Return the objects that lean on or overhang the target, and so may hide part of it, highest first."""
    tracks = search.belief.tracks.values()
    return sorted((track for track in tracks if leans_over(track.cloud, target.cloud)), key=_highest_first)


def _in_the_way(track: Track, search: GraspSearch) -> Iterator[Track]:
    """Yield the objects that keep the hand from a track, starting with those that block its most promising grasp."""
    tracks, on_top = search.belief.tracks, search.belief.space().object_on_top_of(track)
    if on_top is not None:
        yield on_top
    costs: dict[frozenset[int], float] = {}
    for score, owners in blockers(GraspSet.joined(search.possible(track)), search.surroundings(track), search.arm):
        known = owners - {UNKNOWN, track.id}
        cost = len(known) + UNKNOWN_COST * (UNKNOWN in owners) - SCORE_WORTH * score
        costs[known] = min(cost, costs.get(known, np.inf))
    if on_top is None and frozenset() in costs and len(search.belief.current_views) < MIN_VIEWS:
        return
    found = [
        other
        for owners in sorted(costs, key=costs.__getitem__)[:SETS_CONSIDERED]
        for other in sorted((tracks[number] for number in owners), key=_highest_first)
    ]
    for other in dict.fromkeys([*found, *lying_over(track, search)]):
        if _seems_movable(other, search):
            yield other


def _seems_movable(track: Track, search: GraspSearch) -> bool:
    """Whether a track is neither a scrap, nor furniture, nor an object that has twice defied a grasp."""
    cloud = track.cloud
    small = cloud.diameter < MAX_MOVABLE_DIAMETER or in_container(cloud, search.arm.profile)
    failures = sum(attempt.was_on(cloud) for attempt in search.notes.attempts)
    return small and len(cloud.points) >= MIN_MOVABLE_POINTS and failures < MAX_FAILURES


def _highest_first(track: Track) -> float:
    return -track.cloud.top
