"""`Desk`: the first arm's book of its requests to peers, and of what came of them."""

from collections.abc import Sequence
from typing import Any

from surehand.skills.situation import Situation
from surehand.team.mail.mailbox import Signal
from surehand.team.mail.messages import Area, Candidate, Order, Question, Report, Request, Update
from surehand.team.members import wording
from surehand.team.members.colleague import Colleague
from surehand.team.members.offers import Offer

LEASE_TIMEOUTS = 12.0  # a job may take this many time-outs for each object


class Desk:
    def __init__(self, colleagues: list[Colleague], timeout: float) -> None:
        self.colleagues = colleagues
        self.uncounted = 0
        """The deliveries that peers have reported, and that the ledger has yet to count."""
        self.count_unknown = False
        """Whether a peer may have delivered objects that it never reported."""
        self.unsettled: list[str] = []
        """Sentences on peers that may hold an object, or have moved one without saying so."""
        # After a peer has dropped an object: the highest id known until then, and a sentence that says so.
        self._missing: tuple[int, str] | None = None
        self._lease, self._requests = LEASE_TIMEOUTS * timeout, 0
        self._earlier_requests = 0  # those about earlier goals

    @property
    def at_work(self) -> list[Colleague]:
        return [each for each in self.colleagues if isinstance(each.request, Order)]

    @property
    def doubts(self) -> list[str]:
        """Sentences on why the table may not be as anyone believes. While there are any, nothing is called absent."""
        return [*self.unsettled, *(self._missing[1:] if self._missing else ())]

    def open(self, offer: Offer, read: Sequence[Candidate], changes: int) -> Request:
        """Return an offer's request. `read` are objects with readings, and `changes` counts the known changes."""
        colleague, self._requests = offer.colleague, self._requests + 1
        fields: dict[str, Any] = {"recipient": colleague.name, "number": self._requests, "goal": str(offer.goal)}
        fields |= {"objects": Area.of(offer.objects), "search": Area.of(offer.search), "candidates": read}
        if offer.job is None:
            colleague.request, colleague.changes_asked = Question(**fields), changes
        else:
            assert colleague.knowledge is not None
            colleague.promised = (offer.goal.count or 0) if offer.job == "finish" else 0
            colleague.stated = colleague.knowledge.solvability[offer.job]
            lease = self._lease * (offer.goal.count or len(colleague.knowledge.candidates) or 1)
            colleague.request = Order(**fields, job=offer.job, lease=lease, **offer.terms)
        colleague.searched, colleague.last_request = offer.search, self._requests
        colleague.tried[offer.job] += 1
        return colleague.request

    def received(self, event: Signal | Report | Update, situation: Situation) -> bool:
        """Take in a peer's word, or its silence, and return whether that ends a request."""
        name = event.peer if isinstance(event, Signal) else event.sender
        colleague = next(each for each in self.colleagues if each.name == name)
        if isinstance(event, Signal):
            colleague.silent = True
            self._close(colleague, None, situation)
            return True
        if event.knowledge and event.request > self._earlier_requests and event.serial > colleague.serial:
            colleague.knowledge, colleague.serial, colleague.changes = event.knowledge, event.serial, event.changes
        if isinstance(event, Report) and colleague.request and event.request == colleague.request.number:
            self._close(colleague, event, situation)
            return True
        return False

    def note_held(self, object: int | None) -> None:
        """Take an object that the first arm has found only after a peer dropped one to be the dropped one."""
        if self._missing and object is not None and object > self._missing[0]:
            self._missing = None

    def forget_goal(self) -> None:
        self._earlier_requests = self._requests
        for each in self.colleagues:
            each.forget_goal()

    def _close(self, colleague: Colleague, report: Report | None, situation: Situation) -> None:
        """End a peer's request, with its report or with a time-out."""
        order, colleague.request, colleague.last_report = colleague.request, None, report
        if not isinstance(order, Order):
            colleague.silent |= report is not None and report.status == "declined"
            return
        status = "silent" if report is None else report.status
        self.uncounted += report.delivered if report else 0
        if order.job != "look" and status != "declined":
            kept = status == "done" or bool(report and report.delivered)
            colleague.trust.record(colleague.stated, kept or (status == "absent" and order.job == "weigh"))
        if status == "declined" or (status in ("done", "absent") if order.job == "look" else status == "failed"):
            colleague.spent.add(order.job)
        drops = sum(each.dropped and each.origin == colleague.name for each in report.changes) if report else 0
        has_dropped, colleague.drops = drops > colleague.drops, max(drops, colleague.drops)
        if has_dropped and status != "done":
            self._missing = max(situation.belief.tracks, default=0), wording.dropped(colleague.name)
        if status in ("unsettled", "silent"):
            colleague.silent, colleague.knowledge = True, None
            self.unsettled.append(wording.unsettled(order, report))
            self.count_unknown |= order.job == "finish" and situation.goal.count is not None
