"""Pools an object's pictures with those that earlier orders took of it, if it has been seen again unchanged."""

from collections.abc import Callable
from dataclasses import replace

from surehand.perception.belief.tracks import Track
from surehand.robot.poses import Array

DECISIVE_ODDS = 2.0  # today's pictures, with log-odds of this size, overrule older pictures that say the opposite


def with_earlier_pictures(track: Track, read: Callable[[Track], Array], mean: Callable[[Track, Array], float]) -> Array:
    """Return `read(track)`, the log-odds of each sighting, shifted to the `mean` that all the pictures would give.

    Only the object's kind and colour are pooled. A twin looks the same, so its label and weight are never taken over.
    """
    readings = read(track)
    if track.earlier is None or not track.unchanged:
        return readings
    sightings, covered = track.sightings_with(track.earlier.sightings), track.covered | track.earlier.covered
    pooled = replace(track, sightings=sightings, covered=covered)
    today, in_all = mean(track, readings), mean(pooled, read(pooled))
    return readings if abs(today) >= DECISIVE_ODDS and today * in_all < 0 else readings + (in_all - today)
