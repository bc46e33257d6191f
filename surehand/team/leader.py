"""`Leader`: the first arm. It has the order, and decides at each step whether to act, to ask or to delegate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surehand.controller import endings
from surehand.controller.results import call_reasons
from surehand.goal import Goal
from surehand.robot.poses import Array
from surehand.skills.tool import Option, ToolResult
from surehand.team import wording
from surehand.team.actions import TeamAction, decision_of
from surehand.team.colleague import Colleague
from surehand.team.knowledge import candidates_in, knowledge_of
from surehand.team.mailbox import Event, Signal
from surehand.team.member import Member, Post, Steps, commits
from surehand.team.messages import Area, Notice, Order, Question, Report, Request, Update
from surehand.team.offers import Offer, offers_in, question_for, shareable
from surehand.team.picture import Picture
from surehand.team.tools import Consult, Delegate
from surehand.team.trust import Trust

LEASE_TIMEOUTS = 12.0  # a job may take this many time-outs for each object


class Leader(Member):
    def __init__(self, post: Post, goals: tuple[Goal, ...], trust: Mapping[str, Trust], timeout: float) -> None:
        """Prepare without moving. Words that the arm's grounder does not know raise `InputError`."""
        super().__init__(post)
        self.colleagues = {seat.name: Colleague(seat, trust[seat.name]) for seat in self.table.peers}
        registry = post.setup.registry.adding(Consult(self._exchange), Delegate(self._exchange))
        self.episode = self.new_episode(goals, replace(post.setup, registry=registry))
        self._lease, self._requests = LEASE_TIMEOUTS * timeout, 0
        self._offer: Offer | None = None  # the call to a peer that is being made
        self._unknown_count = False  # whether a peer may have delivered objects that it never reported
        self._credit = 0  # deliveries that peers have reported, and that the ledger has yet to count
        self.unsettled: list[str] = []
        """Sentences on why the table may not be as anyone believes."""
        # After a peer has dropped an object: the highest id known until then, and a sentence that says so.
        self._missing: tuple[int, str] | None = None
        self._progress = (-1, -1, 0)  # the goals closed, the deliveries, and the changes that people made
        self._since = self._first_request = self._broadcast = 0
        self._briefed: object = None

    def run(self) -> None:
        episode = self.episode
        self.go_home()
        self.attend("start")
        episode.start()
        self.stale = False
        self.post.station.release()
        while episode.result is None:
            self.read_mail()
            if self._credit:
                count, self._credit = self._credit, 0
                episode.credit(count)
            else:
                self._advance(self._refreshed())

    # What peers say.

    def received(self, event: Event) -> None:
        if isinstance(event, Signal):
            colleague = self.colleagues[event.peer]
            colleague.silent = True
            self._close(colleague, None)
        elif isinstance(event, Report | Update):
            colleague = self.colleagues[event.sender]
            if event.knowledge and event.request > self._first_request and event.serial > colleague.serial:
                colleague.knowledge, colleague.serial, colleague.changes = event.knowledge, event.serial, event.changes
            if isinstance(event, Report) and colleague.request and event.request == colleague.request.number:
                self._close(colleague, event)
        else:
            self.changed_table(unless=event.sender)

    def changed_table(self, unless: str = "") -> None:
        for each in self._at_work:
            if each.name != unless:
                self.send(Notice(recipient=each.name))

    def _close(self, colleague: Colleague, report: Report | None) -> None:
        """End a peer's request, with its report or with a time-out."""
        order, colleague.request, colleague.last_report, self.stale = colleague.request, None, report, True
        if not isinstance(order, Order):
            colleague.silent |= report is not None and report.status == "declined"
            return
        status = "silent" if report is None else report.status
        self._credit += report.delivered if report else 0
        if order.job != "look" and status != "declined":
            kept = status == "done" or bool(report and report.delivered)
            colleague.trust.record(colleague.stated, kept or (status == "absent" and order.job == "weigh"))
        if status == "declined" or (status in ("done", "absent") if order.job == "look" else status == "failed"):
            colleague.spent.add(order.job)
        if report is not None and status == "failed" and _ends_in_a_drop(report):
            self._missing = max(self.belief.tracks, default=0), wording.dropped(colleague.name)
        if status in ("unsettled", "silent"):
            colleague.silent, colleague.knowledge = True, None
            self.unsettled.append(wording.unsettled(order, report))
            if order.job == "finish" and self.episode.situation.goal.count is not None:
                self._unknown_count = True

    @property
    def has_company(self) -> bool:
        return bool(self._at_work)

    @property
    def _at_work(self) -> list[Colleague]:
        return [each for each in self.colleagues.values() if isinstance(each.request, Order)]

    # Deciding.

    def _picture(self) -> Picture:
        episode, colleagues = self.episode, list(self.colleagues.values())
        alpha_final, able = episode.setup.gate.thresholds.alpha_final, self._delivers and not self.lacks_weight
        return Picture(self.table, episode.situation, episode.assessment, colleagues, self.changes, alpha_final, able)

    def _refreshed(self) -> Picture:
        """Bring the assessment up to date with what peers have said, and return the whole picture."""
        self._note_progress()
        if self._missing and self.belief.held and self.belief.held.track.id > self._missing[0]:
            self._missing = None
        if self.stale:
            self.episode.observe()
        picture = self._picture()
        for each in self.colleagues.values():
            picture.check_claims(each)
            if each.knowledge is not None and picture.believed(each):
                self.note_readings(candidate for candidate in each.knowledge.candidates if candidate.readings)
        self.leave_to_others(picture.given_away)
        objects, search, ground = ~picture.given_away, picture.unsearched, self._handover_ground()
        brief = self.brief(objects, search, None if ground is None else (ground, ground))
        plain = objects.all() and search.all() and ground is None and not brief.told
        briefed = None if plain else (self._progress[0], Area.of(objects), Area.of(search), brief.told)
        if briefed != self._briefed:
            self._briefed = briefed
            self.episode.set_brief(brief)
        self.stale = False
        return self._picture()

    def _note_progress(self) -> None:
        """Start afresh on whatever held only for the last goal or object, or for the table before a person's change."""
        ledger = self.episode.ledger
        progress = (len(ledger.steps), ledger.deliveries, self._progress[2] if self._at_work else self.belief.changes)
        if (progress[0], progress[2]) != (self._progress[0], self._progress[2]):
            self.told, self._first_request = {}, self._requests
            for each in self.colleagues.values():
                each.forget_goal()
        if progress[:2] != self._progress[:2]:
            self._since = len(ledger.calls)
            for each in self.colleagues.values():
                each.tried.clear()
                each.spent.discard("look")
        self._progress = progress

    def _advance(self, picture: Picture) -> None:
        """Let the gate choose one step, and take it."""
        episode, decision, goal = self.episode, self.episode.decision(), self.episode.situation.goal
        if self._unknown_count and not self._at_work:
            return self._give_up(picture)
        if self.post.broadcasts:
            self._share(picture)
        left = self._left(goal)
        steps = self.own_steps(decision, self._may_commit(picture)) if left != 0 or self.belief.held else {}
        offers = {} if self._unknown_count else offers_in(picture, left, self._delivers)
        allowed = self.allowed(decision, steps) | {action: offer.option for action, offer in offers.items()}
        if (gather := allowed.get(TeamAction.GATHER)) is not None:
            allowed[TeamAction.GATHER] = self._discounted(gather, picture)
        awaited = any(each.request is not None for each in self.colleagues.values())
        allowed[TeamAction.WAIT if awaited else TeamAction.GIVE_UP] = None
        action = TeamAction(self.post.choose(decision_of(self.name, self._values(picture, steps, left), allowed)))
        if action in offers:
            self._call(offers[action], picture)
        elif action in steps:
            if commits(steps[action]) and picture.share < 1:
                episode.scale_probabilities(picture.share)
            self.take_step(steps[action], decision)
        elif action is TeamAction.WAIT:
            while not self.stale:
                self.attend("mail")
        else:
            self._give_up(picture)
        return None

    def _values(self, picture: Picture, steps: Steps, left: int | None) -> dict[str, float]:
        best = picture.open_matches[0] if picture.open_matches else None
        unread = best is not None and bool(best.query.label) and best.label is None
        return self.observed(self.episode.decision(), steps, self._since) | {
            "is_first": 1.0,
            "p_int": picture.p_int,
            "p_right": picture.p_right,
            "has_candidate": best is not None and self._delivers and not (unread or self.lacks_weight),
            "to_share": bool(shareable(picture, left)),
            "peers_at_work": bool(self._at_work),
            "trust": min(each.trust.value for each in self.colleagues.values()),
        }

    def _may_commit(self, picture: Picture) -> bool:
        """Whether the team's knowledge allows the plan's next step, on top of the arm's own rules."""
        if self.episode.assessment.plan.kind == "absent":
            return picture.p_right >= picture.alpha_final and not (self._at_work or self.unsettled or self._missing)
        situation = self.episode.situation
        if (ground := self._handover_ground()) is not None and situation.target and situation.held is None:
            # An object is carried only if no peer reaches it, and the words would still tell it afterwards.
            within_reach = self.table.holds(self.table.widened(ground), picture.spot(situation.target).center)
            if within_reach or not ground.any() or situation.query.selector is not None:
                return False
        return (picture.share == 1 or picture.p_right >= picture.alpha_final) and not self.lacks_weight

    def _discounted(self, option: Option, picture: Picture) -> Option:
        """Return an own call, which gains nothing if all that is in doubt lies with the peers."""
        now = self.episode.assessment
        own_doubt = 1 - now.p_int if now.plan.kind == "absent" else 1.0
        if picture.sure_elsewhere:  # only a look at that place could help
            own_doubt = min(own_doubt, option.reveals.get("occlusion", 0.0))
        gain = 0.0 if self.lacks_weight and picture.open_matches else min(option.gain or 0.0, own_doubt)
        return replace(option, gain=gain)

    def _left(self, goal: Goal) -> int | None:
        """Return how many of a goal's objects no arm has delivered or is delivering, or None if it is for all."""
        if goal.count is None:
            return None
        return goal.count - self.episode.ledger.delivered - sum(each.promised for each in self._at_work)

    def _give_up(self, picture: Picture) -> None:
        episode = self.episode
        if self.belief.held is not None and not self.take_turn():
            return
        own = episode.why_hopeless or endings.gave_up(episode.assessment, "no call is left that could settle it", False)
        unsettled = [*self.unsettled, *(self._missing[1:] if self._missing else ())]
        episode.hand_over(wording.gave_up(picture, own, unsettled, self.lacks_weight))

    # An object for a container that only a peer has.

    @property
    def _delivers(self) -> bool:
        anchor = self.episode.situation.goal.anchor
        return not isinstance(anchor, str) or anchor in self.belief.profile.containers

    def _handover_ground(self) -> Array | None:
        """Return the mask in which a peer that has the goal's container could take the object over, if one must."""
        if self._delivers:
            return None
        anchor = self.episode.situation.goal.anchor
        able = [each for each in self.colleagues.values() if anchor in each.seat.profile.containers and not each.silent]
        return np.any(
            [np.zeros(self.table.shape, bool), *(self.table.common_ground(each.name) for each in able)], axis=0
        )

    # Calling on a peer.

    def _call(self, offer: Offer, picture: Picture) -> None:
        episode, self._offer = self.episode, offer
        contract = call_reasons.for_gathering(episode.assessment, offer.option, episode.setup.gate.thresholds, 0)
        episode.scale_probabilities(
            picture.share, "identity" if self.lacks_weight else None if self._delivers else "path"
        )
        episode.perform("peer", offer.option, wording.contract_for(offer, picture, contract))

    def _ask(self, offer: Offer) -> Request:
        colleague, self._requests = offer.colleague, self._requests + 1
        read = [each for each in candidates_in(self.episode.situation, self.seat, self.told) if each.readings]
        fields: dict[str, Any] = {
            "recipient": colleague.name,
            "number": self._requests,
            "goal": str(offer.goal),
            "candidates": read,
        }
        fields |= {"objects": Area.of(offer.objects), "search": Area.of(offer.search)}
        if offer.job is None:
            colleague.request, colleague.changes_asked = Question(**fields), len(self.changes)
        else:
            assert colleague.knowledge is not None
            colleague.promised = offer.goal.count or 0 if offer.job == "finish" else 0
            colleague.stated = colleague.knowledge.solvability[offer.job]
            lease = self._lease * (offer.goal.count or len(colleague.knowledge.candidates) or 1)
            colleague.request = Order(**fields, job=offer.job, lease=lease, **offer.terms)
        colleague.searched, colleague.last_request = offer.search, self._requests
        colleague.tried[offer.job] += 1
        self.send(colleague.request)
        return colleague.request

    def _exchange(self) -> ToolResult:
        """Carry out the call to a peer that the gate has chosen: this is the body of `Consult` and `Delegate`."""
        assert self._offer is not None
        offer, colleague = self._offer, self._offer.colleague
        request = self._ask(offer)
        if isinstance(request, Order) and request.alongside:
            return ToolResult("started", f"{colleague.name} is told to begin")
        while colleague.request is request:
            self.attend("mail")
        report = colleague.last_report
        if offer.job == "bring" and report is not None and report.status == "done":
            self.look_again()
            self.episode.ledger.renew()
            self._since = len(self.episode.ledger.calls)
        return wording.result_of(colleague.name, report)

    def _share(self, picture: Picture) -> None:
        """For the `broadcast` gate: tell every peer the goal, and then what is known after each of the arm's calls."""
        made = sum(call.kind == "external" and call.phase != "peer" for call in self.episode.ledger.calls)
        news, self._broadcast = made > self._broadcast, made
        for each in self.colleagues.values():
            if each.is_free and each.knowledge is None and not each.tried[None]:
                self._ask(question_for(picture, each))
            elif news and not each.silent:
                knowledge = knowledge_of(self.episode, self.table, self.seat, self.told, self._delivers)
                self.send(Update(recipient=each.name, request=each.last_request, knowledge=knowledge))


def _ends_in_a_drop(report: Report) -> bool:
    """Whether a peer has dropped an object in the job on which it reports, and has not taken another since."""
    return any(each.dropped for each in [each for each in report.changes if each.origin == report.sender][-1:])
