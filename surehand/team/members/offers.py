"""The calls that the first arm could make to its peers, each with the gain and the cost that their own words imply."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from surehand.controller.estimator.gains import gain_per_second
from surehand.goal import Goal
from surehand.robot.poses import Array
from surehand.skills.target_reading import CLEAR_FIT, LIKELY_FIT
from surehand.skills.tool import Option
from surehand.team.gates.actions import TeamAction
from surehand.team.mail.messages import Area, Job, Spot
from surehand.team.members.colleague import Colleague
from surehand.team.members.fetching import carry_seconds
from surehand.team.members.picture import Picture
from surehand.team.members.tools import Consult, Delegate

# The seconds that each call adds to the order, beyond the delivery that is due in any case.
CONSULT_SECONDS = 0.2  # a question and its answer
HANDOVER_SECONDS = 1.5  # one arm leaves the workspace for another
CARRY_SECONDS = 9.0  # a further pick, and setting the object down again
ANSWER_CHANCE = 0.5  # that a peer which has not been asked knows what the first arm lacks
REPEAT_GAIN = 0.005  # of asking again; it is a last resort
MAX_SHRINKAGE = 0.8  # a peer may be asked again once the places to search have shrunk to this share
MAX_TRIES: dict[Job | None, int] = {None: 3, "look": 3, "weigh": 2, "bring": 3, "finish": 2}  # for one object
MAX_CERTAINTY = 0.99  # no peer is asked to be surer than this
MIN_LOOK_WEIGHT = 0.5  # even with little left to search, a peer may have to identify what only it sees
MAX_DELAY = 2.5  # seconds; a peer whose carry is slower by this much keeps the others waiting more than it helps
MIN_GAIN = 0.02  # a job that moves an object is not offered if it promises less


@dataclass(frozen=True, eq=False)
class Offer:
    colleague: Colleague
    job: Job | None
    """None for a question."""
    option: Option
    goal: Goal
    objects: Array
    search: Array
    terms: dict[str, Any]
    """The further fields of the `Order`."""


def offers_in(picture: Picture, left: int | None, delivers: bool) -> dict[TeamAction, Offer]:
    """Return the best offer for each action on a peer.

    `left` is the number of objects that no arm is delivering yet, or None for all. `delivers` says whether the first
    arm has the goal's destination.
    """
    if picture.situation.held is not None or left == 0:
        return {}
    free = [colleague for colleague in picture.colleagues if colleague.is_free]
    helpers = [each for each in free if _would_help(picture, each, delivers)] if shareable(picture, left) else []
    found = [offer for each in free for offer in _Offers(picture, each, left, delivers, helpers).all()]
    best: dict[TeamAction, Offer] = {}
    for offer in sorted(found, key=lambda offer: -gain_per_second(offer.option)):
        best.setdefault(TeamAction[(offer.job or "consult").upper()], offer)
    return best


def question_for(picture: Picture, colleague: Colleague) -> Offer:
    return _Offers(picture, colleague, None, True, []).question(ANSWER_CHANCE)


def shareable(picture: Picture, left: int | None) -> list[Spot]:
    """Return the known objects that arms could deliver side by side. There are none, or at least two."""
    situation = picture.situation
    goal, selector = situation.goal, situation.query.selector
    if left in (0, 1) or not isinstance(goal.anchor, str) or goal.relation != "in" or (selector and selector.picks_one):
        return []
    own = [picture.spot(match.track) for match in picture.open_matches if match.fit > LIKELY_FIT]
    theirs = (each for peer in picture.colleagues for each in picture.offered(peer) if each.fit > LIKELY_FIT)
    for each in () if selector else theirs:
        own += [] if picture.table.holds(picture.discs(own), each.spot.center) else [each.spot]
    return own if len(own) > 1 else []


def _would_help(picture: Picture, colleague: Colleague, delivers: bool) -> bool:
    """Whether a peer has candidates, and says that it could deliver them without holding up the others."""
    known = colleague.knowledge
    if known is None or not known.solvability["finish"] or not picture.offered(colleague):
        return False
    if not delivers or known.carry_seconds is None or known.carry_seconds < MAX_DELAY:
        return True
    return known.carry_seconds < (carry_seconds(picture.situation) or math.inf) + MAX_DELAY


@dataclass(frozen=True)
class _Offers:
    """The offers for one peer that is free."""

    picture: Picture
    colleague: Colleague
    left: int | None
    delivers: bool
    helpers: list[Colleague]
    """The free peers that would speed up the delivery of several objects."""

    def all(self) -> Iterator[Offer]:
        peer, picture = self.colleague, self.picture
        if peer.tried[None] < MAX_TRIES[None]:
            if peer.knowledge is None:
                yield self.question(ANSWER_CHANCE * (1.0 if shareable(picture, self.left) else 1 - self.picture.p_int))
            elif any(each.now and each.origin != peer.name for each in picture.changes[peer.changes_asked :]):
                yield self.question(ANSWER_CHANCE * (1 - picture.p_int))
            elif self._has_news:
                yield self.question(REPEAT_GAIN)
        if peer.knowledge is None:
            return
        for offer in (self._look(), self._weigh(), self._bring(), self._share() or self._finish()):
            job = offer and offer.job
            if offer and job and job not in peer.spent and peer.tried[job] < MAX_TRIES[job]:
                yield from [offer] if (offer.option.gain or 0.0) > (0.0 if job == "look" else MIN_GAIN) else []

    def question(self, gain: float) -> Offer:
        purpose = f"learn what {self.colleague.name} knows of the {self.picture.situation.query}"
        option = Option(Consult.name, {"peer": self.colleague.name}, CONSULT_SECONDS, purpose, gain=gain, calls=0)
        return Offer(self.colleague, None, option, self._goal(1), self.picture.objects, self.picture.search, {})

    @property
    def _has_news(self) -> bool:
        """Whether the question has changed enough since it was last put for the answer to change."""
        peer, picture = self.colleague, self.picture
        within = picture.table.workspaces[peer.name]
        before = within if peer.searched is None else peer.searched & within
        shrunk = (picture.search & within).sum() < MAX_SHRINKAGE * before.sum()
        return bool(shrunk) or len(picture.changes) > peer.changes_asked

    def _look(self) -> Offer | None:
        picture, peer, known = self.picture, self.colleague, self.colleague.knowledge
        assert known is not None
        if not known.solvability["look"] or picture.assessment.missing is not None or picture.pointed is not None:
            return None
        found = any(each.score > CLEAR_FIT for each in picture.offered(peer))
        if found and (known.p_right >= picture.alpha_final or not picture.situation.query.label):
            return None
        own_room, has_own_part = float(picture.situation.hiding.sum()), picture.table.beyond_first(peer.name).any()
        total = own_room + known.room if has_own_part else max(own_room, known.room)
        weight = 1.0 if picture.offered(peer) or not total else max(known.room / total, MIN_LOOK_WEIGHT)
        doubt = 1 - picture.p_right
        gain = min(peer.trust.value * weight * known.gain, doubt)
        # A claim of "absent" needs both arms to be right, so the peer must make up what the first arm lacks.
        own = picture.assessment.p_right if picture.assessment.plan.kind == "absent" else 1.0
        purpose = f"have {peer.name} look for the {picture.situation.query} where this arm has not seen"
        certainty = min(picture.alpha_final / max(own, picture.alpha_final**0.5), MAX_CERTAINTY)
        return self._job("look", purpose, gain, known.seconds + HANDOVER_SECONDS, alpha_final=certainty)

    def _weigh(self) -> Offer | None:
        picture = self.picture
        unweighed = [each for each in picture.offered(self.colleague) if "weight" not in each.readings]
        if not any(picture.own_match(each.spot) for each in unweighed):
            return None
        purpose = f"have {self.colleague.name} find the {picture.situation.query} by weighing"
        gain = self._solvability("weigh") * (1 - self.picture.p_int)
        return self._job("weigh", purpose, gain, HANDOVER_SECONDS + CARRY_SECONDS * len(unweighed) ** 0.5)

    def _bring(self) -> Offer | None:
        """Offer to have an object brought, unless the first arm knows every candidate and could pick it itself."""
        picture, situation = self.picture, self.picture.situation
        own = [picture.own_match(each.spot) for each in picture.offered(self.colleague)]
        if not self.delivers or all(match is not None and situation.pick(match.track) for match in own):
            return None
        if situation.query.selector is not None or picture.pointed is not None:  # once moved, it would not be told
            return None
        table, space = picture.table, situation.space
        taken = table.under(table.first, space.grid, space.blocked)
        purpose = f"have {self.colleague.name} bring the {situation.query} within reach"
        gain = self._solvability("bring") * (1 - self.picture.p_int)
        free = Area.of(table.common_ground(self.colleague.name) & ~table.widened(taken))
        return self._job("bring", purpose, gain, HANDOVER_SECONDS + CARRY_SECONDS, seen_free=free)

    def _finish(self) -> Offer | None:
        picture, situation = self.picture, self.picture.situation
        candidates = picture.offered(self.colleague)
        if self.delivers and situation.likely and shareable(picture, self.left) and picture.p_int > 0:
            return None  # the first arm would stand idle meanwhile
        if any(each.fit > LIKELY_FIT for each in filter(picture.disputes, candidates)):
            return None
        if not candidates or (situation.query.selector is not None and picture.pointed is None):
            return None
        own = picture.p_no_twin([each.spot for each in candidates]) if picture.pointed is None else picture.p_right
        purpose = f"have {self.colleague.name} {self._goal(1)}"
        gain = self._solvability("finish") * (1 - self.picture.p_int)
        certainty = picture.alpha_final / max(own * self.colleague.trust.value, 1e-6)
        if certainty > MAX_CERTAINTY:
            return None
        return self._job("finish", purpose, gain, HANDOVER_SECONDS, alpha_final=certainty)

    def _share(self) -> Offer | None:
        """Offer the peer its part of several objects: those that only it knows, and then those nearest to it."""
        picture, peer, table = self.picture, self.colleague, self.picture.table
        if peer not in self.helpers:
            return None
        spots, certainty = shareable(picture, self.left), picture.alpha_final / peer.trust.value
        known = picture.discs(each.spot for each in picture.offered(peer) if each.fit > LIKELY_FIT)
        if not (able := [spot for spot in spots if table.holds(known, spot.center)]) or certainty > MAX_CERTAINTY:
            return None

        def remoteness(spot: Spot) -> tuple[bool, float]:
            nearer = math.dist(spot.center, peer.seat.base.position) - math.dist(spot.center, table.first.base.position)
            return picture.own_match(spot) is not None, nearer

        total = len(spots) if self.left is None else min(self.left, len(spots))
        count = min(max(total // (len(self.helpers) + 1), 1) if self.delivers else total, len(able))
        given = sorted(able, key=remoteness)[:count]
        objects = picture.discs(given) & ~table.discs((s.center, s.radius / 2) for s in spots if s not in given)
        beyond = table.beyond_first(peer.name) & (self.left is None and not picture.situation.query.selector)
        goal, search = self._goal(None if beyond.any() else count), table.widened(beyond)
        purpose = f"have {peer.name} deliver {count} of the {total} known objects meanwhile"
        gain, terms = self._solvability("finish") * count / total, {"alpha_final": certainty, "alongside": True}
        offer = self._job("finish", purpose, gain, CONSULT_SECONDS, **terms)
        return replace(offer, goal=goal, objects=objects | beyond, search=search)

    def _solvability(self, job: Job) -> float:
        assert self.colleague.knowledge is not None
        return self.colleague.trust.value * self.colleague.knowledge.solvability[job]

    def _goal(self, count: int | None) -> Goal:
        """Return the goal as a peer should read it. The first arm applies any selector, from its own side."""
        goal = self.picture.situation.goal
        query = replace(goal.object, selector=None, any=goal.object.any or goal.object.selector is not None)
        return Goal(query, goal.relation, goal.anchor, count)

    def _job(self, job: Job, purpose: str, gain: float, seconds: float, **terms: Any) -> Offer:
        picture = self.picture
        option = Option(Delegate.name, {"peer": self.colleague.name, "job": job}, seconds, purpose, gain=gain, calls=0)
        search = picture.search if picture.pointed is None else picture.objects
        terms = {"alpha_final": picture.alpha_final} | terms
        return Offer(self.colleague, job, option, self._goal(1), picture.objects, search, terms)
