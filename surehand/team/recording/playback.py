"""Stands in for a member's robot and station, with the replies and events in its record."""

import math
import zlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from surehand.controller.recording.playback import Playback, Unrecorded
from surehand.controller.recording.record_file import RESTORE_HINT, Fault, Reply, Request, State
from surehand.errors import InputError, describe
from surehand.team.mail.mailbox import Event, Signal
from surehand.team.mail.messages import AnyMessage, Area, Message
from surehand.team.recording.recorder import FAULTS
from surehand.team.station import Awaited, PickPaths

NUMBER_TOLERANCE = 0.005  # by how much a probability, or a length in metres, may differ from the recorded message's
AREA_TOLERANCE = 0.002  # the share of the table's cells in which an area may differ
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[AnyMessage | Signal, Field(discriminator="type")])


class MemberPlayback(Playback):
    """A `Robot` and a `Station`."""

    faults = {**Playback.faults, **FAULTS}  # noqa: RUF012 - the base class declares it as a class variable
    unsent: Message | None = None
    """The message that the record has no counterpart for, if the replay ended at one."""
    parted: Unrecorded | None = None
    """Set once the member has been given a turn that it did not have in the run. No further command is answered."""
    _turn: Signal | None = None

    @property
    def upcoming(self) -> Request | None:
        """The next recorded command, message or wait that has not been replayed."""
        request = None if (found := self._find(Request)) is None else self._entries[found]
        return request if isinstance(request, Request) else None

    def send(self, message: Message) -> None:
        self.unsent = message
        self._reply_if(lambda request: request.type == "send" and not differences(message, request.detail))
        self.unsent = None

    def next(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        def is_same(entry: object) -> bool:
            return isinstance(entry, Request) and (entry.type, entry.detail) == ("next", awaited)

        if awaited == "nothing":  # a look into an empty mailbox was not recorded
            found = self._find(State, Request, Fault)
            if found is None or not is_same(self._entries[found]):
                return None
        try:
            event = _EVENT.validate_python(self._reply_if(is_same).event)
        except ValidationError as error:
            raise InputError(f"An event in {self._folder} is damaged: {describe(error)}. {RESTORE_HINT}") from None
        except Unrecorded as parted:
            if awaited != "turn" or self._turn is None or self.parted is not None:
                raise
            self.parted = parted  # the call that the turn is for may begin, so that the replay can name it
            return self._turn
        self._turn = event if isinstance(event, Signal) and event.kind == "turn" else self._turn
        return event

    def release(self, when_out: bool = False) -> None:
        """Do nothing, since no other arm is waiting."""

    def _reply_if(self, is_same: Callable[[Request], bool]) -> Reply:
        if self.parted is not None:
            raise self.parted
        return super()._reply_if(is_same)


def differences(message: Message, recorded: object) -> list[str]:
    """Return the fields in which a message differs from a recorded one. Notes for people are not compared."""
    then, now = recorded if isinstance(recorded, Mapping) else {}, message.model_dump(mode="json", exclude={"note"})
    return [name for name, value in now.items() if not _is_close(value, then.get(name))]


def _is_close(now: Any, then: Any) -> bool:
    if now == then:
        return True
    if isinstance(now, dict) and isinstance(then, dict) and now.keys() == then.keys():
        return _is_same_area(now, then) if "bits" in now else all(_is_close(now[key], then[key]) for key in now)
    if isinstance(now, list) and isinstance(then, list):
        return len(now) == len(then) and all(map(_is_close, now, then))
    numbers = isinstance(now, float) and isinstance(then, float)
    return numbers and math.isclose(now, then, rel_tol=NUMBER_TOLERANCE, abs_tol=NUMBER_TOLERANCE)


def _is_same_area(now: dict[str, Any], then: dict[str, Any]) -> bool:
    try:
        return now["shape"] == then["shape"] and (Area(**now).mask() != Area(**then).mask()).mean() <= AREA_TOLERANCE
    except (ValueError, zlib.error):
        return False
