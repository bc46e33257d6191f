"""`Station`: everything that a member learns of its team, as one stream of events. A replay stands in for it."""

from typing import Literal, NamedTuple, Protocol

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array
from surehand.team.mail.mailbox import Event, Mailbox, Signal
from surehand.team.mail.messages import Message
from surehand.team.space.interlock import Holding, Interlock
from surehand.team.space.reserving import Reserving
from surehand.team.space.volume import swept
from surehand.team.space.waiting import Waiting

Awaited = Literal["nothing", "mail", "turn", "start"]


class PickPaths(NamedTuple):
    """Joint paths (K, n) of a planned pick whose object goes to a container outside the workspace."""

    at_object: Array
    way_out: Array


class Station(Protocol):
    def send(self, message: Message) -> None: ...

    def next(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        """Return the next event. Only when `nothing` is awaited may there be none.

        Waiting for `mail` gives up the turn. `start` waits until all arms are ready, and gives each the turn.
        With `pick`, the turn may be shared with another arm.
        """

    def release(self, when_out: bool = False) -> None:
        """Give up the turn. `when_out` says that the arm is on its way out, so that another need not wait for it."""


class LiveStation:
    def __init__(
        self, mailbox: Mailbox, robot: Reserving, arm: Holding, interlock: Interlock, waiting: Waiting
    ) -> None:
        self._mailbox, self._robot, self._arm, self._interlock, self._waiting = mailbox, robot, arm, interlock, waiting
        self._asked = False  # whether the arm has been asked to make way, and has been in the way ever since

    def send(self, message: Message) -> None:
        self._mailbox.send(message)

    def next(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        arm, interlock, events = self._arm, self._interlock, self._mailbox.events
        interlock.check()
        self._robot.forget_trail()
        interlock.lives(arm)
        if awaited == "start":
            return self._start()
        if events or awaited == "nothing":
            return events.popleft() if events else None
        wants_turn, model = awaited == "turn", arm_for(arm.seat.profile)
        arm.pick = pick and (swept(arm.seat, model, pick.at_object), swept(arm.seat, model, pick.way_out))
        if wants_turn and not interlock.in_way_of_turn(arm):
            return self._turn()
        interlock.changed(arm, has_turn=False, wants_turn=wants_turn)
        try:
            while not events:
                in_way = interlock.in_way_of_turn(arm) if wants_turn else []
                if wants_turn and not in_way:
                    return self._turn()
                asked, self._asked = self._asked, interlock.is_in_the_way(arm)
                if self._asked and not arm.immobile:
                    if not asked:
                        return Signal(kind="make way", obstacles=interlock.obstacles(arm, all_bodies=True))
                    interlock.changed(arm, immobile=True)  # a second try could only push against what stopped the first
                self._waiting.for_arms(arm, in_way, or_until=lambda: events)
            return events.popleft()
        finally:
            interlock.changed(arm, wants_turn=False)

    def release(self, when_out: bool = False) -> None:
        self._interlock.changed(self._arm, has_turn=False, leaving=when_out)

    def _turn(self) -> Signal:
        self._asked = False
        self._interlock.changed(self._arm, has_turn=True, leaving=False, immobile=False)
        return Signal(kind="turn", obstacles=self._interlock.obstacles(self._arm))

    def _start(self) -> Signal:
        """Wait until all arms are as near home as they can get. Meanwhile, no arm may wait for this one to move."""
        arm, interlock, arms = self._arm, self._interlock, self._interlock.arms.values()
        interlock.changed(arm, ready=True, immobile=True)
        while not interlock.begun and (late := [each for each in arms if not (each.ready or each.retired)]):
            self._waiting.for_arms(arm, late)
        for each in () if interlock.begun else arms:
            interlock.changed(each, has_turn=not each.retired, immobile=False)
        interlock.begun = True
        while not arm.has_turn and (in_way := [each for each in interlock.in_way_of_turn(arm) if each.has_turn]):
            self._waiting.for_arms(arm, in_way)  # the others had given this arm up, and have begun without it
        return self._turn()
