"""`Peer`: an arm that does not have the order. It answers questions and carries out jobs, and delegates nothing."""

from collections import deque
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

from surehand.controller.results.trace import Call
from surehand.errors import InputError, RobotError
from surehand.goal import Goal, parse_goals
from surehand.instruction import Query
from surehand.robot.frame import Frame
from surehand.robot.protocol import capture_all
from surehand.skills.notes import Brief
from surehand.team.gates.actions import TeamAction, decision_of
from surehand.team.mail.mailbox import Event, Signal
from surehand.team.mail.messages import Knowledge, Notice, Order, Report, Request, Update
from surehand.team.members.episode import MemberEpisode
from surehand.team.members.knowledge import knowledge_of, solvability_of
from surehand.team.members.member import Member, Post, commits

NO_DESTINATION = "common workspace"  # the anchor of a goal whose object this arm does not deliver
MAX_LOOKS = 3  # after this many calls a `look` job reports, so that the first arm can choose who searches next
Ending = tuple[Literal["done", "absent", "failed", "declined"], str]
"""How a job ended: a status, and a note for people."""


class Peer(Member):
    def __init__(self, post: Post) -> None:
        super().__init__(post)
        self.episodes: list[MemberEpisode] = []
        self.idle = False
        self._requests: deque[Request] = deque()
        self._request: Request | None = None
        self._frames: list[Frame] = []
        self._setup, self._started, self._delivers = post.setup, 0.0, False
        self._over = self._lapsed = False
        self._reported = 0  # how many external calls of the episode have been broadcast

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(call for episode in self.episodes for call in episode.ledger.calls)

    def run(self) -> None:
        """Take the first frames, and then serve the first arm until the run is over."""
        self._started = self.post.robot.state().time
        self.go_home()
        self.attend("start")
        self._frames = capture_all(self.post.robot)  # they are looked at only if the first arm asks
        while not self._over:
            if self._requests:
                self._serve(self._requests.popleft())
            else:
                self.idle = True
                self.attend("mail")
        if self.calls and self.belief.held is None and self.episode.result is None:
            self.episode.refresh_situation()
            self.episode.park()

    def received(self, event: Event) -> None:
        self.idle = False
        if isinstance(event, Request):
            self._requests.append(event)
        elif isinstance(event, Signal):
            self._over |= event.kind == "over"
            self._lapsed = True
        elif isinstance(event, Update) and self._request is not None and event.request == self._request.number:
            self.hearsay.note_readings(event.knowledge.candidates)
        self.stale |= not isinstance(event, Notice | Update)

    @property
    def has_company(self) -> bool:
        return isinstance(self._request, Order) and self._request.alongside

    def changed_table(self) -> None:
        if self.has_company:
            self.send(Notice(recipient=self.table.first.name))

    def _serve(self, request: Request) -> None:
        """Answer a question, or carry out a job and report."""
        self._request, self._lapsed = request, False
        reply: dict[str, Any] = {"recipient": request.sender, "request": request.number}
        if self.episodes and (self.belief.held is not None or self._is_unsettled):
            return self.send(Report(**reply, status="declined", note="its gripper may hold an object"))
        try:
            self._begin(request)
        except InputError as error:  # its grounder may know other words than the first arm's
            return self.send(Report(**reply, status="declined", note=str(error)))
        if not isinstance(request, Order):
            return self.send(Report(**reply, status="knows", knowledge=self._knowledge()))
        while (ending := self._advance(request)) is None:
            if self.post.broadcasts and self._has_news():
                self.send(Update(**reply, knowledge=self._knowledge()))
        self._empty_gripper()
        if (result := self.episode.result) is not None and result.outcome == "error":
            raise RobotError(result.message)
        status = "unsettled" if self.belief.held is not None or self._is_unsettled else ending[0]
        knowledge = self._knowledge() if status != "declined" and result is None else None
        delivered = self.episode.ledger.deliveries
        return self.send(Report(**reply, status=status, note=ending[1], delivered=delivered, knowledge=knowledge))

    def _begin(self, request: Request) -> None:
        """Start the episode for a request, from what the arm already believes."""
        (goal,) = parse_goals(request.goal, self.table.places)
        self._delivers = _is_own_destination(goal, self.belief.profile.containers)
        job, setup = request.job if isinstance(request, Order) else None, self._setup
        query = goal.object
        if job == "look" or (job == "bring" and not setup.registry.senses_force):
            query = replace(query, weight=None, any=query.any or bool(query.weight))  # the first arm sees to that
        if job in ("look", "weigh", "bring") or not self._delivers:
            goal = Goal(query, "in", NO_DESTINATION)
        if isinstance(request, Order):
            least = max(request.alpha_final, setup.gate.thresholds.alpha_final)
            setup = replace(setup, gate=replace(setup.gate, thresholds=setup.gate.thresholds.but(None, least)))
        earlier = self.episodes[-1] if self.episodes else None
        self.episode = self.new_episode((goal,), setup)
        self.episodes.append(self.episode)
        self.hearsay.told, self._reported = {}, 0
        self.hearsay.note_readings(request.candidates)
        frames, self._frames = self._frames, []
        self.episode.resume(earlier, self._started, self._brief(request), frames)
        self.stale = bool(frames and (self.hearsay.changes or request.candidates))
        self.hearsay.apply_changes()
        if self.hearsay.has_news_to_see and not isinstance(request, Order):
            self.look_again()
        self._refresh(request)
        self._setup = replace(self.episode.setup, gate=self._setup.gate)

    def _brief(self, request: Request) -> Brief:
        free = request.seen_free if isinstance(request, Order) else None
        handover = None if free is None else (self.table.common_ground(self.name), free.mask())
        return self.hearsay.brief(request.objects.mask(), request.search.mask(), handover)

    def _refresh(self, request: Request) -> None:
        told = {id: dict(readings) for id, readings in self.hearsay.told.items()}
        self.hearsay.note_readings(request.candidates)
        if isinstance(request, Order) and request.alongside:
            self.hearsay.leave_to_others(~request.objects.mask())
        if self.stale or told != self.hearsay.told:
            self.episode.set_brief(self._brief(request))
        self.stale = False

    def _advance(self, order: Order) -> Ending | None:
        """Take one step of a job. Return how the job ended, or None if it goes on."""
        episode = self.episode
        if episode.result is not None:
            return "done" if episode.result.outcome == "done" else "failed", episode.result.message
        self.read_mail()
        if self._lapsed or self._requests:
            return "failed", "it was called off before it had finished"
        self._refresh(order)
        now, situation = episode.assessment, episode.situation
        sure = now.plan.kind == "deliver" and now.p_right >= episode.setup.gate.thresholds.alpha_final
        if order.job == "look" and self.belief.held is None:
            if sure and situation.likely is not None:
                return "done", f"it has found the {situation.query}"
            if sum(call.kind == "external" for call in episode.ledger.calls) >= MAX_LOOKS:
                return "failed", "it has not settled it yet"
        if episode.handed_over:
            return "done", f"it has set the {situation.query} down at {self.hearsay.changes[-1].now}"
        if order.job in ("look", "weigh") and self.belief.held and situation.target is self.belief.held.track:
            if (placed := self.put_back("put it back")) is not None and not placed.ran:
                return "failed", placed.message
            return ("done", f"it has weighed the {situation.query}") if sure and placed is not None else None
        return self._decide(order)

    def _decide(self, order: Order) -> Ending | None:
        episode, decision = self.episode, self.episode.decision()
        absent = episode.assessment.plan.kind == "absent"
        steps = self.own_steps(decision, may_commit=absent or not self.lacks_weight)
        values = self.observed(decision, steps) | {f"job_is_{order.job}": 1.0}
        values["solvability"] = solvability_of(episode, self._delivers)[order.job] if not absent else 1.0
        values["solvability"] = max(values["solvability"], float(order.alongside or episode.ledger.has_moved))
        allowed = self.allowed(decision, steps) | {TeamAction.GIVE_UP: None}
        choice = steps.get(TeamAction(self.post.choose(decision_of(self.name, values, allowed))))
        if choice is None:
            note = episode.why_hopeless or f"it is still unknown: {episode.assessment.doubt}"
            return "failed" if episode.ledger.has_moved else "declined", note
        if commits(choice) and absent:
            return "absent", f"it finds no {'further ' * bool(episode.ledger.deliveries)}{episode.assessment.words}"
        self.take_step(choice, decision)
        return None

    def _empty_gripper(self) -> None:
        """Put back whatever is held, with one try."""
        while self.belief.held is not None and self.episode.result is None:
            self.stale = False
            self.episode.observe()
            if self.put_back("put it back before handing the job back") is not None:
                break

    def _knowledge(self) -> Knowledge:
        return knowledge_of(self.episode, self.table, self.seat, self.hearsay.told, self._delivers)

    def _has_news(self) -> bool:
        """Whether an external call has been made since the last time that this was asked."""
        made = sum(call.kind == "external" for call in self.episode.ledger.calls)
        news, self._reported = made > self._reported, made
        return news and self.episode.result is None

    @property
    def _is_unsettled(self) -> bool:
        """Whether the last call left an object in the fingers, or somewhere unknown."""
        return any(call.result.status in ("unconfirmed", "crushed", "fault") for call in self.calls[-1:]) and (
            self.episode.result is not None
        )


def _is_own_destination(goal: Goal, containers: Collection[str]) -> bool:
    """Whether an arm could deliver to a goal's anchor. A word such as "leftmost" would mean another object to it."""
    if isinstance(goal.anchor, Query):
        return goal.anchor.selector is None and not goal.anchor.weight
    return goal.anchor in containers
