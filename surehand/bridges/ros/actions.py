"""Goals for one action server, and ways to cancel them that no pending goal can block."""

import math
import threading
import time
from dataclasses import dataclass, field

from surehand.bridges.ros.link import Link, Reply
from surehand.bridges.ros.messages import CANCEL_SERVICE, Message, cancel_request

# Seconds until a cancel is repeated. rosbridge drops one that comes before the controller has taken the goal up, so
# that is repeated soon. But one that comes as the goal ends leaves a thread of rosbridge 2.1 spinning for ever, and
# a dozen of those delay every later stop: so a cancel that should have worked is given time.
SOON, LATER = 0.05, 0.5


@dataclass
class Goal:
    id: str
    link: Link
    reply: Reply
    sent_at: float = field(default_factory=time.monotonic)
    cancel_again: float = math.inf
    abandoned: bool = False

    @property
    def has_feedback(self) -> bool:
        return self.reply.feedback_at is not None


class Action:
    """By default rosbridge serves a connection one goal at a time. So goals get a connection to themselves, and a
    goal that was never answered keeps it: the next one must not wait behind it, to start at some unknown time."""

    def __init__(self, name: str, kind: str, url: str, changed: threading.Condition, timeout: float) -> None:
        self.name, self._kind, self._open = name, kind, lambda: Link(url, changed, timeout)
        self._link = self._open()
        self._goals: list[Goal] = []
        self._cancel_all: Reply | None = None
        self._asked: Link | None = None
        self._patience, self._asked_at = timeout, -math.inf

    @property
    def pending(self) -> list[Goal]:
        """The goals that may be running. An abandoned goal counts again if it sends feedback after all."""
        return [goal for goal in self._unanswered if goal.has_feedback or not goal.abandoned]

    @property
    def _unanswered(self) -> list[Goal]:
        return [goal for goal in self._goals if not goal.reply.done]

    @property
    def cancel_confirmed(self) -> bool:
        """Whether the controller answered the latest request to cancel every goal."""
        return self._cancel_all is not None and self._cancel_all.ok

    @property
    def cancelling(self) -> bool:
        """Whether a request to cancel every goal is on its way. It would cancel a new goal too."""
        recent = time.monotonic() - self._asked_at < self._patience  # one that rosbridge forbids is never answered
        return recent and self._cancel_all is not None and not self._cancel_all.done

    def prepare(self) -> None:
        """Get a connection on which a goal would go out at once. This may wait, so do not hold the lock."""
        self._link.check()
        if any(goal.link is self._link for goal in self._unanswered):
            self._link = self._open()

    def send(self, goal: Message) -> Goal:
        for old in self._goals:
            if old.reply.done and old.link is not self._link:
                old.link.close()
        name, reply = self._link.send_goal(self.name, self._kind, goal)
        self._goals = [*self._unanswered, Goal(name, self._link, reply)]
        return self._goals[-1]

    def cancel(self, by_id: Link, by_service: Link) -> None:
        """Cancel the pending goals in two ways, since each fails on some server. Never waits.

        A cancel by id, on another connection than the goal's, works where rosbridge shares its table of goals. The
        action's own service needs no such table, but takes longer, and rosbridge's settings can forbid it.
        """
        first, afresh = [goal for goal in self.pending if goal.cancel_again == math.inf], by_service is not self._asked
        for goal in self.pending if afresh else first:
            self._cancel(goal, by_id)
        if first or (self.pending and (afresh or not self.cancelling)):
            self._cancel_all = by_service.call(self.name + CANCEL_SERVICE, cancel_request())
            self._asked, self._asked_at = by_service, time.monotonic()

    def insist(self, by_id: Link) -> None:
        """Repeat each cancel until its goal has ended, however late the controller takes it up."""
        for goal in self.pending:
            if time.monotonic() > goal.cancel_again:
                # Its own connection serves too if rosbridge runs goals in threads. If not, cancels would pile up there.
                self._cancel(goal, *((by_id, goal.link) if goal.has_feedback else (by_id,)))

    def abandon(self) -> None:
        """Stop waiting for the pending goals, because rosbridge has lost them."""
        for goal in self.pending:
            goal.abandoned, goal.reply.feedback_at = True, None

    def close(self) -> None:
        for link in {self._link, *(goal.link for goal in self._goals)}:
            link.close()

    def _cancel(self, goal: Goal, *links: Link) -> None:
        goal.cancel_again = time.monotonic() + (LATER if goal.has_feedback else SOON)
        for link in links:
            link.send(op="cancel_action_goal", id=goal.id, action=self.name)
