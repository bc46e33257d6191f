"""`Station`: everything that a member learns of its team, as one stream of events. A replay stands in for it."""

from typing import Literal, Protocol

from surehand.team.interlock import Holding, Interlock
from surehand.team.mailbox import Event, Mailbox, Signal
from surehand.team.messages import Message
from surehand.team.reserving import Reserving
from surehand.team.waiting import Waiting

Awaited = Literal["nothing", "mail", "turn", "start"]


class Station(Protocol):
    def send(self, message: Message) -> None: ...

    def next(self, awaited: Awaited) -> Event | None:
        """Return the next event. Only when `nothing` is awaited may there be none.

        Waiting for `mail` gives up the turn. `start` waits until all arms are ready, and gives each the turn.
        """

    def release(self, when_out: bool = False) -> None:
        """Give up the turn, now or as soon as the arm has left the other arms' workspaces."""


class LiveStation:
    def __init__(
        self, mailbox: Mailbox, robot: Reserving, arm: Holding, interlock: Interlock, waiting: Waiting
    ) -> None:
        self._mailbox, self._robot, self._arm, self._interlock, self._waiting = mailbox, robot, arm, interlock, waiting
        self._asked_at: object = None  # the volume that the arm held when it was last asked to make way

    def send(self, message: Message) -> None:
        self._mailbox.send(message)

    def next(self, awaited: Awaited) -> Event | None:
        arm, interlock, events = self._arm, self._interlock, self._mailbox.events
        self._robot.forget_trail()
        interlock.lives(arm)
        if awaited == "start":
            return self._start()
        if events or awaited == "nothing":
            return events.popleft() if events else None
        interlock.changed(arm, has_turn=arm.has_turn and awaited == "turn", wants_turn=awaited == "turn")
        try:
            while not events:
                in_way = interlock.in_way_of_turn(arm) if awaited == "turn" else []
                if awaited == "turn" and not in_way:
                    interlock.changed(arm, has_turn=True, leaving=False)
                    return Signal(kind="turn", obstacles=interlock.obstacles(arm))
                if not arm.immobile and interlock.is_in_the_way(arm):
                    if self._asked_at is not arm.volume:
                        self._asked_at = arm.volume
                        return Signal(kind="make way", obstacles=interlock.obstacles(arm, all_bodies=True))
                    interlock.changed(arm, immobile=True)
                self._waiting.for_others(in_way, or_until=lambda: events)
            return events.popleft()
        finally:
            interlock.changed(arm, wants_turn=False)

    def release(self, when_out: bool = False) -> None:
        self._interlock.changed(self._arm, has_turn=self._arm.has_turn and when_out, leaving=when_out)

    def _start(self) -> Signal:
        interlock = self._interlock
        interlock.changed(self._arm, ready=True, has_turn=True)
        while late := [arm for arm in interlock.arms.values() if not (arm.ready or arm.retired)]:
            self._waiting.for_others(late)
        return Signal(kind="turn", obstacles=interlock.obstacles(self._arm))
