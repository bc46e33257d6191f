"""`TeamResult`: the first arm's `Result`, with every member's calls and every message."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from surehand.controller.results import trace_file
from surehand.controller.results.trace import Call, Result
from surehand.team.link import Exchange
from surehand.team.tools import Delegate


@dataclass(frozen=True, eq=False)
class TeamResult(Result):
    """`calls` are those of the first arm. `extra_calls` counts those of all arms, and those to peers."""

    members: Mapping[str, tuple[Call, ...]] = field(default_factory=dict, repr=False)
    """Each arm's calls, by its name. Their times count from the start of the run."""
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False)
    """Every sending of a message, in order."""
    trust: Mapping[str, float] = field(default_factory=dict)
    """The trust in each peer at the end of the run."""
    p_absent: tuple[float, ...] = field(default=(), repr=False)
    """The team's `p_right` at each claim that no object, or no further one, is there."""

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
        calls = (call for each in self.members.values() for call in each)
        final = (c for c in calls if trace_file.is_irreversible(c.phase, c.result.status, c.result.ran))
        return min([*(call.assessment.p_right for call in final), *self.p_absent], default=None)

    def to_dict(self) -> dict[str, Any]:
        counts = {"messages": self.messages, "bytes": self.bytes, "delegations": self.delegations}
        return super().to_dict() | counts | {"trust": dict(self.trust)}
