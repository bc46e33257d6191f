"""Pools an object's pictures with those that earlier orders took of it, if it has been seen again unchanged."""

from collections.abc import Callable
from dataclasses import replace

from surehand.perception.belief.tracks import Track
from surehand.robot.poses import Array

DECISIVE_ODDS = 2.0  # today's pictures, with log-odds of this size, overrule a memory that says the opposite
NAMED_ODDS = 5.0  # the log-odds that an object still is what the operator said, given that it looks the same


def with_earlier_pictures(
    track: Track, words: str, read: Callable[[Track], Array], mean: Callable[[Track, Array], float]
) -> Array:
    """Return `read(track)`, each sighting's log-odds for `words`, shifted to the `mean` that all pictures would give.

    Only the object's kind and colour are pooled. A twin looks the same, so its label and weight are never taken over.
    """
    readings = read(track)
    if (old := track.earlier) is None or not track.unchanged:
        return readings
    pooled = replace(track, sightings=track.sightings_with(old.sightings), covered=track.covered | old.covered)
    today, in_all = mean(track, readings), mean(pooled, read(pooled))
    if words in old.names:
        in_all = max(in_all, NAMED_ODDS) if old.names[words] else min(in_all, -NAMED_ODDS)
    return readings if abs(today) >= DECISIVE_ODDS and today * in_all < 0 else readings + (in_all - today)
