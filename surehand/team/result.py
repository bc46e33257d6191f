"""`TeamResult`: the first arm's `Result`, with every member's calls and every message."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from surehand.controller.results import trace_file
from surehand.controller.results.trace import Call, Result, questions_in, start_line, trace_line
from surehand.team.events import Returned, Sent, TeamEvent
from surehand.team.mail.link import Exchange
from surehand.team.members.tools import Delegate


@dataclass(frozen=True, eq=False)
class TeamResult(Result):
    """`calls` are those of the first arm. The counts of calls cover all arms, and the calls to peers."""

    members: Mapping[str, tuple[Call, ...]] = field(default_factory=dict, repr=False)
    """Each arm's calls, by its name. Their times count from the start of the run."""
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False)
    """Every sending of a message, in order."""
    trust: Mapping[str, float] = field(default_factory=dict)
    """The trust in each peer at the end of the run."""
    events: tuple[TeamEvent, ...] = field(default=(), repr=False)
    """The calls and messages that were noted as they happened. `history` completes them."""

    @property
    def history(self) -> tuple[TeamEvent, ...]:
        """Every call and every message, in the order of the times at which they returned or were sent."""
        noted = {id(event.call if isinstance(event, Returned) else event.exchange) for event in self.events}
        first = {(each.message.sender, each.message.serial): each for each in reversed(self.exchanges)}
        end = self.duration
        messages = (
            Sent(each, first[each.message.sender, each.message.serial] is not each, wall_time=self.ended_at)
            for each in self.exchanges
            if id(each) not in noted
        )
        cut_off = (  # such as the last call of a peer that was killed
            Returned(arm, call, min(call.time, end), end)
            for arm, calls in self.members.items()
            for call in calls
            if id(call) not in noted
        )
        return (*self.events, *messages, *cut_off)

    @property
    def duration(self) -> float:
        """The seconds on the team's clock, which in real time may run ahead of the first arm's `robot_seconds`."""
        return max([self.robot_seconds, *(each.sent for each in self.exchanges), *(each.time for each in self.events)])

    @property
    def all_calls(self) -> list[Call]:
        return [call for calls in self.members.values() for call in calls]

    @property
    def internal_calls(self) -> int:
        return sum(call.kind == "internal" and call.result.ran for call in self.all_calls)

    @property
    def questions(self) -> int:
        return questions_in(self.all_calls)

    @property
    def messages(self) -> int:
        return len(self.exchanges)

    @property
    def bytes(self) -> int:
        return sum(exchange.size for exchange in self.exchanges)

    @property
    def delegations(self) -> int:
        return sum(call.tool == Delegate.name for call in self.calls)

    @property
    def p_final(self) -> float | None:
        """The lowest `p_right` at any arm's irreversible decision. `Delegate` is none, but a peer's release is."""
        final = (c for c in self.all_calls if trace_file.is_irreversible(c.phase, c.result.status, c.result.ran))
        claims = (step.p_absent for step in self.steps if step.p_absent is not None)
        return min([*(call.assessment.p_right for call in final), *claims], default=None)

    def narrate(self) -> str:
        return Result.narrate(replace(self, robot_seconds=self.duration))

    def to_dict(self) -> dict[str, Any]:
        counts = {"messages": self.messages, "bytes": self.bytes, "delegations": self.delegations}
        external = sum(call.kind == "external" for call in self.all_calls)
        return super().to_dict() | counts | {"external_calls": external, "trust": dict(self.trust)}

    def trace_lines(self, summary: Mapping[str, Any]) -> list[str]:
        start = start_line(
            self.instruction, self.gate, self.thresholds, self.order_id, self.started_at, [*self.members]
        )
        rest = {key: value for key, value in summary.items() if key not in ("calls", "history")}
        return [start, *(event.trace_line() for event in self.history), trace_line("result", rest, self.ended_at)]
