"""Derives from the belief which objects the words of one goal could mean."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import expit, logit

from surehand.goal import Goal
from surehand.instruction import Query
from surehand.perception.analysis import lookalikes
from surehand.perception.analysis.matching import Match, Matcher, names_anything
from surehand.perception.analysis.solids import is_misshapen
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.geometry.appearance import share_of
from surehand.perception.geometry.cloud import TOUCH_DISTANCE, Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.grounding.identity import MAX_LOG_ODDS, chances
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.skills import selection
from surehand.skills.notes import GoalNotes

T = TypeVar("T")

MIN_TARGET_FIT = 0.002  # no grasp is planned for an object whose `Match.fit` is lower
FRAGMENT_DIAMETER = 0.045  # metres; a smaller track may be only a fragment of an object, and ranks lower
PLAUSIBLE_SCORE = 0.15  # an object that scores higher is a candidate for the target until it is eliminated
LIKELY_FIT = 0.5  # an anchor or a reference with a higher fit is taken to be that, and so is not the target
SETTLED_ODDS = 4.0  # an object with these log-odds matches, and needs no further view
CLEAR_LEAD = 0.95  # among look-alikes, an object with this probability of being the target needs no further view
CLEAR_FIT = 0.9  # a further view is unlikely to overturn a `Match.fit` above this
ENOUGH_VIEWS = 3  # the embedded grounder seldom changes its mind after this many views of an object
MIN_DOUBT = 0.02  # a smaller doubt about an object's identity is ignored
MIN_SUSPECT_SCORE = 0.05  # in clutter, an object that scores higher is too often the target to be passed over
SMALL_OBJECT_SHARE = 0.8  # of `smallest_object`; an object that measures less is narrower beyond any error of measuring
MIN_ONE_COLOR_SHARE = 0.9  # a misshapen segment with less of its main colour may include a neighbour of another
SEARCHED_ROOM = 5.0  # voxels of `Space.hiding`; with less, the search is about to end
MAX_SLENDERNESS = 3.0  # height over breadth; a more slender track is a board, or one face of a hidden object
MIN_SEPARATE_CHANCE = 0.02  # the floor on the probability that a track is a separate object
MIN_ELIGIBILITY = 0.05  # an object that the selector admits with a lower probability is no candidate
EQUAL_FIT_MARGIN = 0.02  # if any object will do, those this close to the best fit are chosen between by ease
SAME_PLACE_DISTANCE = 0.02  # metres; a track this close to where a delivery ended is the delivered object


@dataclass(eq=False)
class TargetReading:
    """The part of a `Situation` that says which object is meant.

    The episode builds a new instance after every call, so every derived value can be cached.
    """

    belief: Belief
    goal: Goal
    notes: GoalNotes
    matcher: Matcher
    sought: Query | None = field(default=None, kw_only=True)
    """The landmark that this reading is about, or None if it is about the goal's own object."""

    def __post_init__(self) -> None:
        self._cache: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Return `work()`, cached under `key`. Tools use this to plan a call once for both `obstacle` and `run`."""
        if key not in self._cache:
            self._cache[key] = work()
        return self._cache[key]

    @property
    def query(self) -> Query:
        return self.sought or self.goal.object

    @property
    def profile(self) -> Profile:
        return self.belief.profile

    @cached_property
    def space(self) -> Space:
        return self.belief.space()

    # Landmarks are the objects that must be found, but not picked: a selector's reference and the goal's anchor.

    def about(self, landmark: Query) -> Self:
        """Return the same moment, read for a landmark. Tools then search for it as they would for the target."""
        notes = self.notes.of_landmark(landmark)
        return self.once(("landmark", landmark), lambda: replace(self, sought=landmark, notes=notes))

    @property
    def reference(self) -> Self | None:
        """The reading for the object that the selector refers to, if it refers to one."""
        words = self.query.selector and self.query.selector.reference
        return self.about(words) if isinstance(words, Query) else None

    @property
    def destination(self) -> Self | None:
        """The reading for the goal's anchor, if that is an object."""
        return self.about(self.goal.anchor) if self.sought is None and isinstance(self.goal.anchor, Query) else None

    @property
    def landmarks(self) -> list[Self]:
        """The readings of all landmarks. Each comes after those that it depends on."""
        direct = [each for each in (self.reference, self.destination) if each is not None]
        return [reading for each in direct for reading in (*each.landmarks, each)]

    @property
    def anchor(self) -> Track | None:
        """The object that is most likely the goal's destination. None if that is a place, or has not been seen."""
        return None if self.destination is None else self.destination.target

    @property
    def likely(self) -> Track | None:
        """The target, if it more likely fits the words than not."""
        return self.target if self.target and self.matches[0].fit > LIKELY_FIT else None

    # The candidates.

    @cached_property
    def matches(self) -> list[Match]:
        """The match of every object that could be meant, including the held object, best first."""
        admitted = [match for match, chance in self.eligibility.items() if chance > MIN_ELIGIBILITY]
        ranked = sorted(admitted, key=self._rank, reverse=True)
        if not self.query.any or not ranked or ranked[0].track.id == self.notes.meant:
            return ranked
        least = max(self._chance(ranked[0]) - EQUAL_FIT_MARGIN, LIKELY_FIT)
        equals = [match for match in ranked if self._chance(match) >= least]
        easiest = self._easiest(equals) if equals else ranked[0]
        return [easiest, *(match for match in ranked if match is not easiest)]

    @property
    def all_matches(self) -> list[Match]:
        """`matches`, and then those of the known objects that cannot be meant, such as the anchor."""
        listed = [match.track for match in self.matches]
        return [*self.matches, *(self._match(track) for track in self.belief.tracks.values() if track not in listed)]

    @cached_property
    def eligibility(self) -> dict[Match, float]:
        """For each available object, the probability that the selector admits it. It is 1 without a selector."""
        found = [self._match(track) for track in self._available]
        if self._selects is None:
            chosen = self.notes.meant if self.query.selector else None  # the operator has applied the selector
            return {match: float(chosen in (None, match.track.id)) for match in found}
        admitted = selection.eligibility(*self._selects, [self._body(match) for match in found], self.space)
        return dict(zip(found, admitted.tolist(), strict=True))

    @cached_property
    def target(self) -> Track | None:
        """The likely target: the object that matches the words best. None if no object matches at all."""
        return self.matches[0].track if self.matches and self.matches[0].fit > MIN_TARGET_FIT else None

    @cached_property
    def plausible_matches(self) -> list[Match]:
        """The matches whose appearance is plausible and that have not been eliminated."""
        return [match for match in self.matches if match.score > PLAUSIBLE_SCORE and not match.eliminated]

    @property
    def rivals(self) -> list[Match]:
        """The matches that compete with the best one.

        A second object that fits the words is no rival if any will do, or if a superlative clearly prefers the first.
        """
        others = [match for match in self.matches[1:] if not match.eliminated]
        if not self.independent:
            return others
        return [match for match in others if match.score <= PLAUSIBLE_SCORE or self._ties_with_best(match)]

    @property
    def independent(self) -> bool:
        """Whether each object fits the description or not, whatever the others do. Otherwise only one is meant."""
        return self.query.any or self.contested

    @cached_property
    def odds(self) -> tuple[float, ...]:
        """For each of `matches`, the log-odds that the object is the target rather than that no object is."""
        return tuple(map(self._target_odds, self.matches))

    @cached_property
    def chances(self) -> dict[Match, float]:
        """The probability that each object is the target, ignoring unseen space. If any will do, that it fits."""
        if self.independent:
            return {match: self._chance(match) for match in self.matches}
        return dict(zip(self.matches, chances(self.odds)[0].tolist(), strict=True))

    @cached_property
    def doubts(self) -> dict[Match, float]:
        """The doubt in [0, 1] about each object that a better picture could confirm or rule out, highest first.

        It is empty without an identity map, while an object is held, and once the operator has chosen an object.
        """
        if not self.matcher.mapped or self.belief.held is not None or self.notes.meant is not None:
            return {}
        # A better picture may part two look-alikes that both score high.
        settled = np.inf if self._discounts and max(self.chances.values()) < CLEAR_LEAD else SETTLED_ODDS
        each = {match: 2 * min(p, 1 - p) for match, p in self.chances.items() if match.odds < settled}
        return {match: each[match] for match in sorted(each, key=each.__getitem__)[::-1] if each[match] > MIN_DOUBT}

    @cached_property
    def undecided(self) -> list[Match]:
        """The objects that the embedded grounder leaves in doubt even after several views, while none clearly fits."""
        clear = any(match.fit > CLEAR_FIT for match in self.matches[:1])
        if self.matcher.mapped or self.notes.meant is not None or (clear and not self.contested):
            return []
        return list(filter(self._stays_in_doubt, self.matches))

    @cached_property
    def suspects(self) -> list[Match]:
        """The objects that stand in the way of saying "absent", while the embedded grounder finds no likely target.

        Each fits the words a little, or has the right colour and may be the target together with a neighbour.
        """
        if self.matcher.mapped or self.likely is not None:
            return []
        return [
            match
            for match in self.matches
            if not (match.eliminated or match.contradicted or self.query.excluded)
            and self._log_chance_separate(match) > np.log(MIN_SEPARATE_CHANCE)
            and (
                match.score > (MIN_DOUBT if len(match.readings) >= ENOUGH_VIEWS else MIN_SUSPECT_SCORE)
                or self.matcher.may_include(match.track, self.query.body)
            )
        ]

    @property
    def meant_may_be_several(self) -> bool:
        """Whether the operator has pointed out a segment that is so unlike the words that it may be two objects."""
        if self.matcher.mapped or not self.matches or (best := self.matches[0]).track.id != self.notes.meant:
            return False
        cloud, misshapen = best.track.cloud, is_misshapen(best.track, self.query.body)
        if best.score > PLAUSIBLE_SCORE:
            return misshapen and share_of(cloud.color, cloud.colors) < MIN_ONE_COLOR_SHARE
        return misshapen or best.score < MIN_DOUBT or self._touches_own_color(best.track)

    @property
    def contested(self) -> bool:
        """Whether the target is the winner of a superlative, which an object that is still hidden could beat."""
        return self._selects is not None and self._selects[0] not in selection.FILTERS and self.likely is not None

    @cached_property
    def hiding(self) -> Array:
        """`Space.hiding`, without the places in which a hidden object would make no difference to these words."""
        hiding = self.space.hiding
        if self.likely is None and self._sees_small_objects:
            hiding = self.space.hiding_for(self.profile.smallest_object - VOXEL)
        if self._selects is not None:
            leader = self._body(self.matches[0]) if self.contested else None
            hiding = hiding * selection.region(*self._selects, leader, self.space)
        if (inside := self._destination_outline) is not None:
            hiding = hiding * (depth_inside(inside.footprint, self.space.grid.centers[:, :, :1, :2]) <= 0)
        if self.notes.brief is not None:
            hiding = hiding * self.notes.brief.search(self.space.grid.centers[:, :, :1, :2])
        return hiding

    @property
    def some_fit_but_do_not_count(self) -> bool:
        """Whether an object on the table fits the words, but was delivered or is already at the destination."""
        settled = (
            track for track in self.belief.tracks.values() if self.is_delivered(track) or self._has_arrived(track)
        )
        return any(self._match(track).fit > LIKELY_FIT for track in settled)

    def is_delivered(self, track: Track) -> bool:
        """Whether this order has already put the object where it belongs. Such an object is not moved again."""
        done = self.notes.delivered
        return track.id in done or any(
            np.linalg.norm(track.cloud.center - center) < SAME_PLACE_DISTANCE for center in done.values()
        )

    def _stays_in_doubt(self, match: Match) -> bool:
        """Whether more views are unlikely to settle what an object is. A covered one should be uncovered first."""
        covered = self.space.object_on_top_of(match.track) is not None
        if match in self.suspects and len(self.belief.views) >= ENOUGH_VIEWS * (2 if covered else 1):
            return True
        unsure = MIN_DOUBT < match.score < CLEAR_FIT and len(match.readings) >= ENOUGH_VIEWS
        return unsure and not (match.eliminated or match.contradicted or covered)

    @property
    def _sees_small_objects(self) -> bool:
        """Whether the table holds a whole object narrower than the profile's smallest. The target may then be, too."""
        tracks, limit = self.belief.tracks.values(), SMALL_OBJECT_SHARE * self.profile.smallest_object
        # One view may show only a corner of a larger object, so it counts only once there is little else to search.
        views_needed = 1 if self.space.hiding.sum() < SEARCHED_ROOM else 2
        return any(
            len(track.sightings) >= views_needed
            and TOUCH_DISTANCE < self.space.shapes[track.id].breadth < limit
            and track.cloud.bottom < TOUCH_DISTANCE < track.cloud.top < MAX_SLENDERNESS * track.cloud.breadth
            and not self._touches_own_color(track)
            for track in tracks
        )

    def _touches_own_color(self, track: Track) -> bool:
        """Whether a track lies against another of its colour, so that the border between the two may be misplaced."""
        others = (other.cloud for other in self.belief.tracks.values() if other is not track)
        return any(track.cloud.share_near(o, 2 * TOUCH_DISTANCE) > 0 and o.same_color(track.cloud) for o in others)

    def _easiest(self, equals: list[Match]) -> Match:
        """Choose among objects that would all do: one that is held, or else one with nothing on top of it."""
        held = self.belief.held and self.belief.held.track
        return min(equals, key=lambda m: (m.track is not held, self.space.object_on_top_of(m.track) is not None))

    @cached_property
    def _available(self) -> list[Track]:
        """The objects that the words may refer to. A landmark must stand on the table, and may have been delivered."""
        taken = [reading.likely for reading in (self.reference, self.destination) if reading is not None]
        tracks = [
            track for track in self.belief.tracks.values() if track not in taken and track.id not in self.notes.denied
        ]
        if self.sought is not None:
            return tracks
        if self.notes.brief is not None:
            tracks = [track for track in tracks if self.notes.brief.objects(track.cloud.center[:2])]
        held = [self.belief.held.track] if self.belief.held else []
        return [*held, *(track for track in tracks if not self.is_delivered(track) and not self._has_arrived(track))]

    @cached_property
    def _destination_outline(self) -> Cloud | None:
        """The outline within which an object is already at the goal's destination, if such objects do not count."""
        # The bin is never in a robot's workspace. Where `perceive` surveys a table with no robot, it means nothing.
        if self.sought is not None or self.goal.relation == "next to" or self.goal.anchor == "bin":
            return None
        if isinstance(self.goal.anchor, str):
            box = self.profile.containers.get(self.goal.anchor)
            return selection.outline_of(box) if box and box.overlaps_from_above(self.profile.workspace) else None
        anchor = self.destination and self.destination.likely
        return self.space.shapes[anchor.id] if anchor and self.query.any else None

    def _has_arrived(self, track: Track) -> bool:
        if (inside := self._destination_outline) is None:
            return False
        over = depth_inside(inside.footprint, track.cloud.center[None, :2])[0] > 0
        return bool(over and track.cloud.top > inside.bottom + TOUCH_DISTANCE)

    @cached_property
    def _selects(self) -> tuple[str, Cloud | None] | None:
        """The selector's kind and the shape that it refers to.

        None if there is no selector, if its reference has not been found, or if the operator has chosen the object.
        """
        if (selector := self.query.selector) is None or self.notes.meant is not None:
            return None
        if isinstance(selector.reference, str):
            return selector.kind, selection.outline_of(self.profile.containers[selector.reference])
        if self.reference is None:
            return selector.kind, None
        track = self.reference.likely
        return None if track is None else (selector.kind, self.space.shapes[track.id])

    def _ties_with_best(self, match: Match) -> bool:
        """Whether a superlative could prefer this object to the best match, if both fit the description."""
        if not self.contested or self._selects is None:
            return False
        pair = [replace(self._body(each), fits=1.0) for each in (match, self.matches[0])]
        return bool(selection.eligibility(*self._selects, pair, self.space)[0] > MIN_ELIGIBILITY)

    def _match(self, track: Track) -> Match:
        own = self.matcher.match(track, self.query, self.space, track.id in self.notes.eliminated, self.belief.held)
        return own if self.notes.brief is None else own.completed(self.notes.brief.told.get(track.id, {}))

    def _body(self, match: Match) -> selection.Body:
        track, held, fits = match.track, self.belief.held, float(expit(self._target_odds(match)))
        if held is not None and held.track is track:
            return selection.Body(held.shape, held.base, fits)
        # A fragment of the winner would tie with it, so the odds alone, which may be high, must not decide.
        fits *= float(np.exp(self._log_chance_separate(match)))
        return selection.Body(self.space.shapes[track.id], self.space.base_of(track), fits)

    def _chance(self, match: Match) -> float:
        return float(expit(self._target_odds(match))) * self.eligibility[match]

    def _rank(self, match: Match) -> tuple[bool, float]:
        eligible = self.eligibility[match]
        if self.matcher.mapped:
            return True, self._target_odds(match) + float(np.log(eligible))
        return match.track.id == self.notes.meant, match.fit * _size_weight(match) * eligible

    def _target_odds(self, match: Match) -> float:
        """Return one entry of `odds`. The operator's choice outweighs any score."""
        if match.track.id == self.notes.meant:
            return 2 * MAX_LOG_ODDS
        return self._own_odds(match) - self._discounts.get(match.track.id, 0.0)

    def _own_odds(self, match: Match) -> float:
        return float(logit(max(match.fit, 1e-9)) + self._log_chance_separate(match))

    @cached_property
    def _discounts(self) -> dict[int, float]:
        """`lookalikes.discounts`, unless the words themselves suggest that several objects bear the name."""
        query = self.query
        if not self.matcher.mapped or query.any or query.selector or query.label or query.weight or query.excluded:
            return {}
        whole = [match for match in self.eligibility if self._own_odds(match) > lookalikes.FLOOR_ODDS]
        return {} if names_anything(query.body) else lookalikes.discounts(self.matcher, whole, self.space)

    def _log_chance_separate(self, match: Match) -> float:
        """Return the log probability that a track is a separate object, rather than a fragment of a larger object."""

        def work() -> float:
            cloud = match.track.cloud
            larger = [t.cloud for t in self.belief.tracks.values() if len(t.cloud.points) > 2 * len(cloud.points)]
            shared = max((cloud.share_near(other, TOUCH_DISTANCE) for other in larger), default=0.0)
            size = min(1.0, cloud.diameter / self.profile.smallest_object)
            return float(np.log(max(size**2 * (1 - shared) ** 3, MIN_SEPARATE_CHANCE)))

        return self.once(("separate", match.track.id), work)


def _size_weight(match: Match) -> float:
    """Return a weight in [0, 1] that ranks a small fragment below a whole object that matches equally well."""
    return min(1.0, match.track.cloud.diameter / FRAGMENT_DIAMETER) ** 2
