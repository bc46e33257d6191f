"""`TeamEvent`: a call that has returned, or a message that was sent, with its line for people and for the trace."""

from dataclasses import dataclass, field
from typing import Any

from surehand.controller.results.trace import Call, line_prefix, trace_line, wall_clock
from surehand.team.mail.link import Exchange
from surehand.team.mail.messages import Message, Order, Question, Report, Request, Update, Working
from surehand.team.members import wording

_JOBS = {"look": "look", "weigh": "weigh", "bring": "bring it within reach", "finish": "finish"}


@dataclass(frozen=True, eq=False)
class Returned:
    """Times are seconds from the start of the run, on the team's clock."""

    arm: str
    call: Call
    began: float
    time: float

    def to_dict(self) -> dict[str, Any]:
        span = {"began": round(self.began, 3), "ended": round(self.time, 3)}
        return {"type": "call", "arm": self.arm, **span, **self.call.to_dict()}

    def trace_line(self) -> str:
        return trace_line("call", self.to_dict(), self.call.wall_time)

    def narrate(self) -> str | None:
        """Return None for a call to a peer that answered: its request and its report each have a line, in time."""
        call = self.call
        if call.phase == "peer" and call.result.status not in ("silent", "fault"):
            return None
        why = f" to {call.contract.objective}" if call.contract and call.phase != "peer" else ""
        return f"{line_prefix(self.time, call.assessment, self.arm)}{call.tool}{why} -> {call.result.message}"


@dataclass(frozen=True, eq=False)
class Sent:
    exchange: Exchange
    again: bool
    """Whether the same message was sent before."""
    p_int: float | None = None
    """For a new request, the team's `p_int` when the gate chose it."""
    wall_time: str = field(default_factory=wall_clock)

    @property
    def arm(self) -> str:
        return self.exchange.message.sender

    @property
    def time(self) -> float:
        return self.exchange.sent

    @property
    def remarks(self) -> list[str]:
        """What was unusual about this sending."""
        copies = len(self.exchange.arrivals)
        return ["sent again"] * self.again + ["lost"] * (copies == 0) + ["arrived twice"] * (copies > 1)

    @property
    def gist(self) -> str:
        message = self.exchange.message
        if self.again and isinstance(message, Request):  # it asks for a sign of life, and starts no further work
            about = f"the job {message.job}" if isinstance(message, Order) else "the question"
            return f"there is no report yet on {about}"
        return _gist_of(message)

    def to_dict(self) -> dict[str, Any]:
        exchange, message = self.exchange, self.exchange.message
        return {
            "type": "message",
            "arm": self.arm,
            "to": message.recipient,
            "time": round(self.time, 3),
            "arrivals": [round(time, 3) for time in exchange.arrivals],
            "again": self.again,
            "bytes": exchange.size,
            "gist": self.gist,
            "message": message.model_dump(mode="json", exclude_none=True),
        }

    def trace_line(self) -> str:
        return trace_line("message", self.to_dict(), self.wall_time)

    def narrate(self) -> str:
        message, sure = self.exchange.message, "" if self.p_int is None else f"p_int {self.p_int:.2f}"
        kind = "Reminder" if self.again and isinstance(message, Request) else message.type.capitalize()
        what = f"{kind} to {message.recipient}: {self.gist}"
        remarks = ", ".join([f"{self.exchange.size} bytes", *self.remarks])
        return f"{self.time:5.1f} s  {self.arm}  {sure:24} {what} ({remarks})"


TeamEvent = Returned | Sent


def _gist_of(message: Message) -> str:
    """Return what a message says, in a few words."""
    if isinstance(message, Question):
        return f'what do you know for "{message.goal}"?'
    if isinstance(message, Order):
        return f'{_JOBS[message.job]}{", side by side," if message.alongside else ""} for "{message.goal}"'
    if isinstance(message, Report) and (message.status != "knows" or message.knowledge is None):
        return f"{message.status}: {message.note.rstrip('.')}"
    if isinstance(message, Report | Update) and message.knowledge is not None:
        return f"it {wording.gist(message.knowledge)}"
    if isinstance(message, Working):
        return "it is still at work"
    moved = next((change.now for change in reversed(message.changes) if change.now), None)
    return "an object has been taken" if moved is None else f"an object now stands at {moved}"
