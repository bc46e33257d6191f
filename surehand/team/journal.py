"""`Journal` notes the calls and messages of one run in the order of their times, and passes each on as it happens."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from surehand.controller.listener import Listener
from surehand.controller.results.trace import Call
from surehand.team.events import Returned, Sent, TeamEvent
from surehand.team.gates.actions import TeamDecision, named
from surehand.team.mail.link import Exchange, Link
from surehand.team.mail.mailbox import Event, Signal
from surehand.team.mail.messages import Message, Request
from surehand.team.members.member import Post
from surehand.team.station import Awaited, PickPaths, Station


class Journal:
    _link: Link

    def __init__(self, readers: Iterable[Callable[[TeamEvent], None]] = ()) -> None:
        self.events: list[TeamEvent] = []
        self._readers = tuple(readers)
        self._sent: set[tuple[str, int]] = set()
        self._decided: dict[str, float] = {}  # when each arm last asked the gate
        self._free: dict[str, float] = {}  # and since when nothing has kept it from its next call
        self._p_int: dict[str, float] = {}

    def adapt(self, post: Post) -> Post:
        """Return a member's post, changed so that the journal hears of what the member does."""
        name = post.seat.name
        return replace(
            post,
            station=_Overheard(post.station, partial(self._heard, name)),
            choose=partial(self._choose, post.choose),
            listeners=(*post.listeners, _Calls(partial(self._called, name))),
        )

    def watch(self, link: Link) -> None:
        """Note every message on the run's link, and use its clock. Call this before the run starts."""
        self._link, link.on_send = link, self._was_sent

    def _was_sent(self, exchange: Exchange) -> None:
        message = exchange.message
        again = (message.sender, message.serial) in self._sent
        self._sent.add((message.sender, message.serial))
        chosen = isinstance(message, Request) and not again
        self._add(Sent(exchange, again, self._p_int.get(message.sender) if chosen else None))

    def _choose(self, choose: Callable[[TeamDecision], int], decision: TeamDecision) -> int:
        action, name = choose(decision), decision.member
        self._decided[name] = self._free[name] = self._link.now
        self._p_int[name] = named(decision.observation)["p_int"]
        return action

    def _heard(self, name: str, event: Event | None) -> None:
        if isinstance(event, Signal) and event.kind == "turn":
            self._free[name] = self._link.now

    def _called(self, name: str, call: Call) -> None:
        began, now = (self._decided if call.phase == "peer" else self._free).get(name, 0.0), self._link.now
        self._free[name] = now
        self._add(Returned(name, call, began, now))

    def _add(self, event: TeamEvent) -> None:
        self.events.append(event)
        for reader in self._readers:
            reader(event)


@dataclass(frozen=True)
class _Calls(Listener):
    tell: Callable[[Call], None]

    def called(self, call: Call) -> None:
        self.tell(call)


@dataclass(frozen=True)
class _Overheard:
    """A station that tells of each event that it gives."""

    station: Station
    tell: Callable[[Event | None], None]

    def send(self, message: Message) -> None:
        self.station.send(message)

    def next(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        self.tell(event := self.station.next(awaited, pick))
        return event

    def release(self, when_out: bool = False) -> None:
        self.station.release(when_out)
