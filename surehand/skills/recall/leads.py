"""A lead is a remembered object that fitted the words, with the points that a camera must see to check it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surehand.goal import Goal
from surehand.instruction import Query
from surehand.perception.analysis.matching import Match, Matcher
from surehand.perception.analysis.printed_labels import print_on
from surehand.perception.analysis.viewpoints import MIN_FACING_COSINE
from surehand.perception.belief.memory import Recall, Remembered
from surehand.perception.belief.visibility import Sight
from surehand.robot.poses import Array, unit
from surehand.skills.situation import Situation

MIN_LEAD_FIT = 0.15  # a remembered object with a lower `Match.fit` is not worth a look
LEAD_POINTS = 24  # points of an object whose visibility is tested


@dataclass(frozen=True, eq=False)
class Lead:
    old: Remembered
    fit: float
    points: Array
    """(N, 3): the object's surface, or its label if the words name one."""
    normals: Array | None = None
    """(N, 3) for a label, which only a camera that faces it can read."""

    @property
    def chance(self) -> float:
        """A rough chance that the object is still there and fits the words."""
        return self.fit * self.old.trust

    def shown(self, sight: Sight, poses: Array) -> Array:
        """Return the share (V,) of the points that cameras at `poses` (V, 4, 4) would show."""
        visible = (sight.depths(self.points, poses) > 0).astype(float)
        if self.normals is not None:
            facing = (unit(poses[:, None, :3, 3] - self.points) * self.normals).sum(axis=2)
            visible *= np.clip(facing / MIN_FACING_COSINE, 0, 1) ** 2
        return visible.mean(axis=1)


def queries_in(goal: Goal) -> Iterator[Query]:
    """Yield the description of each object that a goal names: its own, its destination and their references."""
    waiting: list[Query | str | None] = [goal.anchor, goal.object]
    while waiting:
        if isinstance(query := waiting.pop(), Query):
            yield query
            waiting.append(query.selector.reference if query.selector else None)


def leads_for(query: Query, recall: Recall, matcher: Matcher) -> list[Lead]:
    """Return the leads for a description, best first. The grounder in use now judges the remembered pictures."""
    matches = [(old, matcher.match(old, query, recall.space, False)) for old in recall.memory.objects]
    leads = [Lead(old, match.fit, *_to_see(match, recall)) for old, match in matches if match.fit > MIN_LEAD_FIT]
    return sorted(leads, key=lambda lead: -lead.chance)


def leads_in(situation: Situation, recall: Recall) -> list[Lead]:
    """Return the leads for the object that a situation is about."""
    return situation.once("leads", lambda: leads_for(situation.query, recall, situation.matcher))


def _to_see(match: Match, recall: Recall) -> tuple[Array, Array | None]:
    """Return the points that would confirm a match, and their normals if they must be seen from the front."""
    shape = recall.space.shapes[match.track.id]
    if match.label is not None:
        seen, patch = max(((each, print_on(each)) for each in match.track.sightings), key=lambda pair: pair[1].sum())
        points = _sampled(seen.view.surface.points[patch].astype(float))
        return points, unit((points - shape.center) * (1, 1, 0))
    return match.unseen_sides if len(match.unseen_sides[0]) else (_sampled(shape.points), None)


def _sampled(points: Array) -> Array:
    return points[np.linspace(0, len(points) - 1, LEAD_POINTS).astype(int)]
