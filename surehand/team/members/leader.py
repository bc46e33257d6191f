"""`Leader`: the first arm. It has the order, and decides at each step whether to act, to ask or to delegate."""

from collections.abc import Mapping
from dataclasses import replace

from surehand.controller import endings
from surehand.controller.gates.decision import Decision
from surehand.controller.results import call_reasons
from surehand.goal import Goal
from surehand.robot.poses import Array
from surehand.skills.tool import Option, ToolResult
from surehand.team.gates.actions import TeamAction, decision_of
from surehand.team.mail.mailbox import Event, Signal
from surehand.team.mail.messages import Area, Notice, Order, Report, Request, Update
from surehand.team.members import wording
from surehand.team.members.colleague import Colleague
from surehand.team.members.desk import Desk
from surehand.team.members.knowledge import candidates_in, knowledge_of
from surehand.team.members.member import Member, Post, Steps, commits
from surehand.team.members.offers import Offer, offers_in, question_for, shareable
from surehand.team.members.picture import Picture
from surehand.team.members.tools import Consult, Delegate
from surehand.team.members.trust import Trust


class Leader(Member):
    def __init__(self, post: Post, goals: tuple[Goal, ...], trust: Mapping[str, Trust], timeout: float) -> None:
        """Prepare without moving. Words that the arm's grounder does not know raise `InputError`."""
        super().__init__(post)
        self.desk = Desk([Colleague(seat, trust[seat.name]) for seat in self.table.peers], timeout)
        registry = post.setup.registry.adding(Consult(self._exchange), Delegate(self._exchange))
        self.episode = self.new_episode(goals, replace(post.setup, registry=registry))
        self._offer: Offer | None = None  # the call to a peer that is being made
        self._progress = (-1, -1, 0)  # the goals closed, the deliveries, and the changes that people made
        self._since = 0  # the number of calls made before the present object
        self._broadcast = 0  # how many of its own calls it has told its peers about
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
            if self.desk.uncounted:
                count, self.desk.uncounted = self.desk.uncounted, 0
                episode.credit(count)
            else:
                self._advance(self._refreshed())

    # What peers say.

    def received(self, event: Event) -> None:
        if isinstance(event, Signal | Report | Update):
            self.stale |= self.desk.received(event, self.episode.situation)
        else:
            self.changed_table(unless=event.sender)

    def changed_table(self, unless: str = "") -> None:
        for each in self.desk.at_work:
            if each.name != unless:
                self.send(Notice(recipient=each.name))

    @property
    def has_company(self) -> bool:
        return bool(self.desk.at_work)

    # Deciding.

    def _picture(self) -> Picture:
        episode, colleagues = self.episode, self.desk.colleagues
        alpha_final, able = episode.setup.gate.thresholds.alpha_final, self._delivers and not self.lacks_weight
        return Picture(
            self.table, episode.situation, episode.assessment, colleagues, self.hearsay.changes, alpha_final, able
        )

    def _refreshed(self) -> Picture:
        """Bring the assessment up to date with what peers have said, and return the whole picture."""
        self._note_progress()
        self.desk.note_held(self.episode.situation.held)
        if self.stale:
            self.episode.observe()
        picture = self._picture()
        for each in self.desk.colleagues:
            picture.check_claims(each)
            if each.knowledge is not None and picture.believed(each):
                self.hearsay.note_readings(candidate for candidate in each.knowledge.candidates if candidate.readings)
        self.hearsay.leave_to_others(picture.given_away)
        objects, search, ground = ~picture.given_away, picture.unsearched, self._handover_ground()
        brief = self.hearsay.brief(objects, search, None if ground is None else (ground, ground))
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
        progress = (
            len(ledger.steps),
            ledger.deliveries,
            self._progress[2] if self.desk.at_work else self.belief.changes,
        )
        if (progress[0], progress[2]) != (self._progress[0], self._progress[2]):
            self.hearsay.told = {}
            self.desk.forget_goal()
        if progress[:2] != self._progress[:2]:
            self._since = len(ledger.calls)
            for each in self.desk.colleagues:
                each.tried.clear()
                each.spent.discard("look")
        self._progress = progress

    def _advance(self, picture: Picture) -> None:
        """Let the gate choose one step, and take it."""
        episode, decision, goal = self.episode, self.episode.decision(), self.episode.situation.goal
        if self.desk.count_unknown and not self.desk.at_work:
            return self._give_up(picture)
        if self.post.broadcasts:
            self._share(picture)
        left = self._left(goal)
        steps = self.own_steps(decision, self._may_commit(picture)) if left != 0 or self.belief.held else {}
        offers = {} if self.desk.count_unknown else offers_in(picture, left, self._delivers)
        allowed = self.allowed(decision, steps) | {action: offer.option for action, offer in offers.items()}
        if (gather := allowed.get(TeamAction.GATHER)) is not None:
            allowed[TeamAction.GATHER] = self._discounted(gather, picture)
        awaited = any(each.request is not None for each in self.desk.colleagues)
        allowed[TeamAction.WAIT if awaited else TeamAction.GIVE_UP] = None
        action = TeamAction(
            self.post.choose(decision_of(self.name, self._values(picture, decision, steps, left), allowed))
        )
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

    def _values(self, picture: Picture, decision: Decision, steps: Steps, left: int | None) -> dict[str, float]:
        best = picture.open_matches[0] if picture.open_matches else None
        unread = best is not None and bool(best.query.label) and best.label is None
        return self.observed(decision, steps, self._since) | {
            "is_first": 1.0,
            "p_int": picture.p_int,
            "p_right": picture.p_right,
            "has_candidate": best is not None and self._delivers and not (unread or self.lacks_weight),
            "to_share": bool(shareable(picture, left)),
            "peers_at_work": bool(self.desk.at_work),
            "trust": min(each.trust.value for each in self.desk.colleagues),
        }

    def _may_commit(self, picture: Picture) -> bool:
        """Whether the team's knowledge allows the plan's next step, on top of the arm's own rules."""
        if self.episode.assessment.plan.kind == "absent":
            return picture.p_right >= picture.alpha_final and not (self.desk.at_work or self.desk.doubts)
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
        return goal.count - self.episode.ledger.delivered - sum(each.promised for each in self.desk.at_work)

    def _give_up(self, picture: Picture) -> None:
        episode = self.episode
        if self.belief.held is not None and not self.take_turn():
            return
        own = episode.why_hopeless or endings.gave_up(episode.assessment, "no call is left that could settle it", False)
        episode.hand_over(wording.gave_up(picture, own, self.desk.doubts, self.lacks_weight))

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
        able = [each for each in self.desk.colleagues if anchor in each.seat.profile.containers and not each.silent]
        return self.table.union(self.table.common_ground(each.name) for each in able)

    # Calling on a peer.

    def _call(self, offer: Offer, picture: Picture) -> None:
        episode, self._offer = self.episode, offer
        contract = call_reasons.for_gathering(episode.assessment, offer.option, episode.setup.gate.thresholds, 0)
        episode.scale_probabilities(
            picture.share, "identity" if self.lacks_weight else None if self._delivers else "path"
        )
        episode.perform("peer", offer.option, wording.contract_for(offer, picture, contract))

    def _ask(self, offer: Offer) -> Request:
        known = candidates_in(self.episode.situation, self.seat, self.hearsay.told)
        request = self.desk.open(offer, [each for each in known if each.readings], len(self.hearsay.changes))
        self.send(request)
        return request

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
        for each in self.desk.colleagues:
            if each.is_free and each.knowledge is None and not each.tried[None]:
                self._ask(question_for(picture, each))
            elif news and not each.silent:
                knowledge = knowledge_of(self.episode, self.table, self.seat, self.hearsay.told, self._delivers)
                self.send(Update(recipient=each.name, request=each.last_request, knowledge=knowledge))
