"""`Mailbox`: turns an unreliable link into requests that each end exactly once, in a report or in a time-out.

It works beside its member, so an arm in mid-motion still shows that it is alive.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from surehand.robot.timeline import Timeline
from surehand.robot.values import Box, Record
from surehand.team.mail.link import Link
from surehand.team.mail.messages import Message, Order, Report, Request, Working, decode

TRIES = 5  # a request is sent this many times within the time-out
QUIET_TIMEOUTS = 2.0  # a peer that has a job is asked for a sign of life after this many time-outs without one
GRACE_TIMEOUTS = 3.0  # after a lease, a peer has this many time-outs to end its call, put things back and report
_ROUNDING = 1e-6  # seconds by which a timeline may wake a task early


class Signal(Record):
    """An event for a member that is not a message."""

    type: Literal["signal"] = "signal"
    kind: Literal["turn", "make way", "silent", "lapsed", "over"]
    peer: str = ""
    """For `silent`, the peer whose request has timed out."""
    obstacles: tuple[Box, ...] = ()
    """For `turn` and `make way`, the boxes around other arms that plans should avoid, in the member's base frame."""


Event = Message | Signal


@dataclass
class _Open:
    """A request that awaits its report."""

    request: Request
    due: float
    """When to send it again."""
    deadline: float
    unanswered: int = 0


class Mailbox:
    def __init__(self, name: str, link: Link, timeline: Timeline, timeout: float) -> None:
        self.events: deque[Event] = deque()
        """What the member has yet to read. No message appears twice."""
        self.has_had_job = False
        self._name, self._link, self._timeline, self._timeout = name, link, timeline, timeout
        self._serial = 0
        self._seen: set[tuple[str, int]] = set()
        self._open: dict[str, _Open] = {}
        self._reports: dict[int, Report] = {}
        self._gone: set[str] = set()
        self._last_request = 0
        self._lease_end = math.inf

    def send(self, message: Message) -> None:
        self._serial += 1
        now, stamp = self._link.now, {"sender": self._name, "serial": self._serial}
        message = message.model_copy(update=stamp | ({"sent_at": now} if isinstance(message, Order) else {}))
        if isinstance(message, Request) and message.recipient in self._gone:
            self.events.append(Signal(kind="silent", peer=message.recipient))
        elif isinstance(message, Request):
            lease = message.lease if isinstance(message, Order) else 0.0
            deadline = now + lease + GRACE_TIMEOUTS * self._timeout
            self._open[message.recipient] = _Open(message, now + self._quiet_for(message), deadline)
        elif isinstance(message, Report):
            self._reports[message.request] = message
            self._lease_end = math.inf if message.request == self._last_request else self._lease_end
        self._link.send(message)

    def give_up(self, peer: str) -> None:
        """Let requests to a peer that is known to be dead time out at once."""
        self._gone.add(peer)
        if self._open.pop(peer, None) is not None:
            self.events.append(Signal(kind="silent", peer=peer))

    def serve(self) -> None:
        """Receive messages and watch the time-outs, for ever. This is a task of its own."""
        link = self._link
        while True:
            alarm = min(self._next_alarm(), link.next_arrival(self._name))
            self._sleep_until(alarm)
            if (overslept := link.now - alarm) > self._timeout:  # a long computation held up the peers too
                for waiting in self._open.values():
                    waiting.deadline += overslept
            while link.next_arrival(self._name) <= link.now + _ROUNDING:
                self._receive(link.take(self._name))
            self._check_time()

    def _sleep_until(self, alarm: float) -> None:
        """Wake early if any message is sent, since only that can bring the alarm forward."""
        log, sent = self._link.log, len(self._link.log)
        self._timeline.wait(alarm - self._link.now, until=lambda: len(log) != sent)

    def _receive(self, data: bytes) -> None:
        try:
            message = decode(data)
        except ValidationError:  # damaged, or of another version: it counts as lost
            return
        is_new = (message.sender, message.serial) not in self._seen
        self._seen.add((message.sender, message.serial))
        waiting = self._open.get(message.sender)
        if is_new and waiting is not None and getattr(message, "request", None) == waiting.request.number:
            waiting.unanswered, waiting.due = 0, self._link.now + self._quiet_for(waiting.request)
            if isinstance(message, Report):
                del self._open[message.sender]
        if isinstance(message, Request):
            self._requested(message, is_new)
        elif is_new and not isinstance(message, Working):
            self.events.append(message)

    def _requested(self, request: Request, is_new: bool) -> None:
        if request.number < self._last_request:  # the sender has moved on
            return
        if request.number in self._reports:
            self._link.send(self._reports[request.number])
        elif not is_new:
            self.send(Working(recipient=request.sender, request=request.number))
        else:
            self._last_request, self.has_had_job = request.number, self.has_had_job or isinstance(request, Order)
            self._lease_end = request.sent_at + request.lease if isinstance(request, Order) else math.inf
            self.events.append(request)
            if self._link.now - getattr(request, "sent_at", math.inf) > self._timeout:  # the sender is asking already
                self.send(Working(recipient=request.sender, request=request.number))

    def _check_time(self) -> None:
        now = self._link.now + _ROUNDING
        if now >= self._lease_end:
            self._lease_end = math.inf
            self.events.append(Signal(kind="lapsed"))
        for peer, waiting in list(self._open.items()):
            if now >= waiting.deadline or (now >= waiting.due and waiting.unanswered >= TRIES):
                del self._open[peer]
                self.events.append(Signal(kind="silent", peer=peer))
            elif now >= waiting.due:
                waiting.unanswered, waiting.due = waiting.unanswered + 1, self._link.now + self._timeout / TRIES
                self._link.send(waiting.request)

    def _next_alarm(self) -> float:
        return min([self._lease_end, *(min(waiting.due, waiting.deadline) for waiting in self._open.values())])

    def _quiet_for(self, request: Request) -> float:
        """Return the seconds of silence after which to send a request again."""
        return self._timeout * (QUIET_TIMEOUTS if isinstance(request, Order) else 1 / TRIES)
