"""`Picture`: the first arm's own reading of a goal, put together with what its peers have said.

Each peer has one voice, its latest report, so a message that comes twice counts once. What peers say narrows the
search and limits what may be claimed. It never enters the belief from which motions are planned.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.whereabouts import TWIN_FIT
from surehand.perception.analysis.matching import CONTRADICTION_ODDS, FULL_WEIGHT_PIXELS, Match
from surehand.perception.belief.tracks import Track
from surehand.robot.poses import Array
from surehand.skills import selection
from surehand.skills.situation import Situation
from surehand.skills.target_reading import CLEAR_FIT, LIKELY_FIT, MIN_DOUBT, PLAUSIBLE_SCORE
from surehand.team.mail.messages import Candidate, Change, Order, Spot
from surehand.team.members.colleague import Colleague
from surehand.team.members.knowledge import hiding_places, open_matches, same_object, spot_of, track_at
from surehand.team.space.table import Table

UNASKED_CHANCE = 0.5  # that the target is not in a part of the table of which nothing has been heard
MIN_VIEWS_TO_REFUTE = 2  # to overrule a peer about an object, unless one view shows it large
HIDING_MARGIN = 0.02  # metres around a hiding place's centre that belong to it


@dataclass(frozen=True, eq=False)
class Picture:
    table: Table
    situation: Situation
    assessment: Assessment
    colleagues: Sequence[Colleague]
    changes: Sequence[Change]
    alpha_final: float
    can_finish: bool
    """False if the first arm lacks the goal's container, or a weight that it cannot measure."""

    def spot(self, track: Track) -> Spot:
        return spot_of(self.table.first, self.situation.space.shapes.get(track.id, track.cloud))

    def discs(self, spots: Iterable[Spot]) -> Array:
        return self.table.discs((spot.center, spot.radius) for spot in spots)

    def own_match(self, spot: Spot) -> Match | None:
        """Return the first arm's own match for an object that a peer speaks of, if it has seen the object."""
        track = track_at(self.table, self.table.first, self.situation.belief.tracks.values(), spot)
        return next((match for match in self.situation.all_matches if match.track is track), None) if track else None

    @cached_property
    def open_matches(self) -> list[Match]:
        return open_matches(self.situation)

    @cached_property
    def given_away(self) -> Array:
        """The mask of the objects that peers are delivering meanwhile."""
        orders = [each.request for each in self.colleagues if isinstance(each.request, Order)]
        return self.table.union(order.objects.mask() for order in orders if order.alongside)

    @cached_property
    def objects(self) -> Array:
        """The mask in which an object could be the target: all but those that the first arm knows not to count."""
        situation, pointed = self.situation, self.pointed
        if pointed is not None:
            return self.discs([self.spot(pointed)])
        counting = {match.track for match in situation.matches if not (match.contradicted or match.eliminated)}
        if situation.query.selector is not None:  # only an object that the first arm does not know could be news
            counting = set()
        alike = (match.track for match in situation.all_matches if match.score > PLAUSIBLE_SCORE)
        # The mask has no height, so a shelf or a cover in it would also rule out what stands beneath.
        solid = (track for track in alike if situation.space.fits_gripper(track.cloud) and not track.hanging)
        others = (self.spot(track) for track in solid if track not in counting)
        cores = self.table.discs((spot.center, spot.radius / 2) for spot in others)
        return ~(cores & ~self.discs(self.spot(track) for track in counting)) & ~self.given_away

    @cached_property
    def pointed(self) -> Track | None:
        """The target, if a peer could not tell it by the words: a selector or the operator has singled it out."""
        situation = self.situation
        singled_out = situation.query.selector is not None or situation.notes.meant is not None
        settled = self.assessment.plan.kind == "deliver" and self.p_elsewhere_wins == 0
        return situation.likely if singled_out and settled else None

    @cached_property
    def search(self) -> Array:
        """The mask in which the first arm cannot, by itself, rule out a hidden target."""
        table = self.table
        doubted = self.discs(self.spot(match.track) for match in self.open_matches)
        return hiding_places(self.situation, table, table.first) | doubted | ~table.covered[table.first.name]

    def offered(self, colleague: Colleague) -> list[Candidate]:
        """Return a peer's candidates that are still in their place, and that nothing known speaks against."""
        if colleague.knowledge is None:
            return []
        gone = [change.was for change in self.changes if change.was and change not in colleague.changes]
        return [
            each
            for each in colleague.knowledge.candidates
            if each not in colleague.refuted
            and all(reading.odds >= CONTRADICTION_ODDS for reading in each.readings.values())
            and not any(same_object(each.spot, spot, self.table.error) for spot in gone)
            and self.table.holds(self.objects, each.spot.center)
        ]

    def believed(self, colleague: Colleague) -> bool:
        """Whether a peer's word that a place is empty is taken."""
        return colleague.knowledge is not None and colleague.trust.value >= self.alpha_final

    def cleared_by(self, colleague: Colleague) -> Array:
        assert colleague.knowledge is not None
        return colleague.knowledge.cleared.mask() & ~self.table.widened(self._put_unknown_to(colleague))

    def _put_unknown_to(self, colleague: Colleague) -> Array:
        """Return the mask of the objects that have been set down without a peer's report allowing for them."""
        unknown = [change for change in self.changes if change not in colleague.changes]
        return self.discs(change.now for change in unknown if change.now) | any(change.dropped for change in unknown)

    @cached_property
    def unsearched(self) -> Array:
        """The mask in which the first arm should still look: where a peer is sure of the target, or where none saw."""
        if self.sure_elsewhere:
            return self.table.widened(self.discs(self.sure_elsewhere), HIDING_MARGIN)
        cleared = (self.cleared_by(each) for each in self.colleagues if self.believed(each))
        return ~self.table.union(cleared)

    @cached_property
    def sure_elsewhere(self) -> list[Spot]:
        """Where peers are sure of the one target, while the first arm sees none."""
        situation = self.situation
        if situation.goal.count != 1 or situation.query.selector is not None or situation.likely is not None:
            return []
        believed = filter(self.believed, self.colleagues)
        return [each.spot for peer in believed for each in self.offered(peer) if each.fit > CLEAR_FIT]

    def p_none_with(self, colleague: Colleague) -> float:
        """Return the probability that a peer has no target, either among what it has seen or in its own part."""
        trust, has_own_part = colleague.trust.value, self.table.beyond_first(colleague.name).any()
        if colleague.knowledge is None or self.assessment.missing is not None:
            return UNASKED_CHANCE if has_own_part else 1.0
        unseen = math.prod(1 - each.fit for each in self.offered(colleague)) * (1 - colleague.knowledge.p_unlisted)
        if has_own_part:
            holds = not (self._put_unknown_to(colleague) & self.table.beyond_first(colleague.name)).any()
            return min(unseen, colleague.knowledge.p_absent * trust if holds else UNASKED_CHANCE)
        return unseen * (trust if self.believed(colleague) else 1.0)

    @cached_property
    def p_elsewhere_wins(self) -> float:
        """For a superlative, the probability that it prefers an object which only a peer could know."""
        selector = self.situation.query.selector
        if selector is None or selector.kind in selection.FILTERS or self.situation.notes.meant is not None:
            return 0.0
        heard = (each.knowledge if self.table.beyond_first(each.name).any() else True for each in self.colleagues)
        return 0.0 if all(each is True or (each and each.p_absent >= self.alpha_final) for each in heard) else 0.5

    @cached_property
    def share(self) -> float:
        """The factor by which what peers know, or have not been asked, lowers the first arm's own probabilities."""
        if self.assessment.plan.kind == "absent":
            return math.prod(map(self.p_none_with, self.colleagues))
        known = [self.spot(match.track) for match in self.open_matches]  # its own estimate allows for these
        return (1 - self.p_elsewhere_wins) * self.p_no_twin(known)

    def p_no_twin(self, spots: Sequence[Spot]) -> float:
        """Return the probability that the words do not mean another clear match than those at `spots`."""
        situation = self.situation
        if situation.query.any or situation.query.selector is not None or situation.notes.meant is not None:
            return 1.0
        seen = [(each.spot, each.fit * peer.trust.value) for peer in self.colleagues for each in self.offered(peer)]
        seen += [(self.spot(match.track), match.fit) for match in self.open_matches]
        fits = (fit for spot, fit in seen if not any(same_object(spot, each, 2 * self.table.error) for each in spots))
        return 1 - max((fit for fit in fits if fit > TWIN_FIT), default=0.0) / 2

    @property
    def p_int(self) -> float:
        return self.assessment.p_int * self.share * (self.can_finish or self.assessment.plan.kind == "absent")

    @property
    def p_right(self) -> float:
        return self.assessment.p_right * self.share

    def check_claims(self, colleague: Colleague) -> None:
        """Enter in a peer's record each of its claims that the first arm has since been able to check."""
        if (knowledge := colleague.knowledge) is None:
            return
        for each in self.offered(colleague):
            verdict, key = self._verdict_on(each), tuple(np.round(np.array(each.spot.center) / each.spot.radius))
            if verdict is not None and key not in colleague.checked:
                colleague.checked.add(key)
                colleague.trust.record(each.score, verdict)
            if verdict is False:
                colleague.refuted.append(each)
        for match in self.open_matches:
            overlooked = (
                match.fit > CLEAR_FIT and self.cleared_by(colleague)[self.discs([self.spot(match.track)])].all()
            )
            was_asked = colleague.searched is not None and not self.situation.query.selector
            if overlooked and was_asked and match.track.id not in colleague.checked and knowledge.p_absent:
                colleague.checked.add(match.track.id)
                colleague.trust.record(knowledge.p_absent, False)

    def disputes(self, candidate: Candidate) -> bool:
        """Whether the first arm sees the whole of a peer's candidate, and finds that it plainly does not fit."""
        own, radius = self.own_match(candidate.spot), candidate.spot.radius
        return own is not None and own.score < MIN_DOUBT and abs(self.spot(own.track).radius - radius) < radius / 2

    def _verdict_on(self, candidate: Candidate) -> bool | None:
        """Whether an object that looks right stands where a peer says, or None if the first arm cannot tell."""
        if (own := self.own_match(candidate.spot)) is not None:
            well_seen = len(own.readings) >= MIN_VIEWS_TO_REFUTE or own.pixels >= FULL_WEIGHT_PIXELS
            return True if own.score > LIKELY_FIT else False if well_seen and self.disputes(candidate) else None
        table, space = self.table, self.situation.space
        filled = table.under(table.first, space.grid, space.blocked[:, :, :2])
        place = self.discs([candidate.spot])
        return None if (place & (filled | ~table.workspaces[table.first.name])).any() else False
