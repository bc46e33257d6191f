"""Sends goals to one action server, and cancels them in ways that a pending goal cannot block."""

import math
import threading
import time
from dataclasses import dataclass, field

from surehand.bridges.ros.link import Link, Reply
from surehand.bridges.ros.messages import CANCEL_SERVICE, Message, cancel_request

# rosbridge ignores a cancel that arrives before the controller has accepted the goal, so that cancel is soon repeated.
# A cancel that arrives as the goal ends leaves a thread of rosbridge 2.1 spinning for ever, and a dozen such threads
# delay every later stop. So the cancel of an accepted goal gets more time before it is repeated.
UNACCEPTED_CANCEL_PERIOD, ACCEPTED_CANCEL_PERIOD = 0.05, 0.5  # seconds


@dataclass
class Goal:
    id: str
    link: Link
    reply: Reply
    sent_at: float = field(default_factory=time.monotonic)
    next_cancel_at: float = math.inf
    abandoned: bool = False

    @property
    def has_feedback(self) -> bool:
        return self.reply.feedback_at is not None


class Action:
    """A client of one action server.

    By default rosbridge handles nothing else on a connection while a goal is pending there. So goals get their own
    connection. An unanswered goal keeps that connection and the next goal gets a new one, because a goal that waited in
    the queue could start at any later time.
    """

    def __init__(self, name: str, kind: str, url: str, changed: threading.Condition, timeout: float) -> None:
        self.name, self._kind, self._open = name, kind, lambda: Link(url, changed, timeout)
        self._link = self._open()
        self._goals: list[Goal] = []
        self._cancel_all: Reply | None = None
        self._cancel_link: Link | None = None
        self._cancel_timeout, self._cancel_sent_at = timeout, -math.inf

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
        """Whether a request to cancel every goal is still unanswered. That request would also cancel a new goal."""
        recent = (
            time.monotonic() - self._cancel_sent_at < self._cancel_timeout
        )  # rosbridge never answers a forbidden call
        return recent and self._cancel_all is not None and not self._cancel_all.done

    def prepare(self) -> None:
        """Make sure that the next goal has a free connection. This may block, so call it without the lock."""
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
        """Cancel the pending goals in two ways, since each way fails on some servers. Does not block.

        A cancel by id on another connection works if rosbridge shares its table of goals between connections. The
        action's cancel service needs no such table, but it is slower, and rosbridge's settings can forbid it.
        """
        first, new_link = (
            [goal for goal in self.pending if goal.next_cancel_at == math.inf],
            by_service is not self._cancel_link,
        )
        for goal in self.pending if new_link else first:
            self._cancel(goal, by_id)
        if first or (self.pending and (new_link or not self.cancelling)):
            self._cancel_all = by_service.call(self.name + CANCEL_SERVICE, cancel_request())
            self._cancel_link, self._cancel_sent_at = by_service, time.monotonic()

    def repeat_cancels(self, by_id: Link) -> None:
        """Repeat each cancel until its goal has ended, however late the controller accepts the goal."""
        for goal in self.pending:
            if time.monotonic() > goal.next_cancel_at:
                # The goal's own connection helps if rosbridge runs goals in threads. Otherwise cancels queue up on that
                # connection, so it is used only for an accepted goal, whose cancel is rarely repeated.
                self._cancel(goal, *((by_id, goal.link) if goal.has_feedback else (by_id,)))

    def abandon(self) -> None:
        """Stop waiting for the pending goals, because rosbridge has lost them."""
        for goal in self.pending:
            goal.abandoned, goal.reply.feedback_at = True, None

    def close(self) -> None:
        for link in {self._link, *(goal.link for goal in self._goals)}:
            link.close()

    def _cancel(self, goal: Goal, *links: Link) -> None:
        goal.next_cancel_at = time.monotonic() + (
            ACCEPTED_CANCEL_PERIOD if goal.has_feedback else UNACCEPTED_CANCEL_PERIOD
        )
        for link in links:
            link.send(op="cancel_action_goal", id=goal.id, action=self.name)
