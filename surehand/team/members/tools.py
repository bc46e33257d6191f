"""`Consult` and `Delegate`: the tools through which the first arm calls on a peer."""

from collections.abc import Callable
from typing import Any

from surehand.robot.protocol import Robot
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Tool, ToolResult
from surehand.team.mail.messages import Job


class ConsultArguments(Arguments):
    peer: str


class DelegateArguments(ConsultArguments):
    job: Job


class _PeerTool(Tool[Any]):
    """Its options depend on what peers have said, so `offers.py` makes them, and `exchange` carries the call out."""

    def __init__(self, exchange: Callable[[], ToolResult]) -> None:
        self._exchange = exchange

    def run(self, robot: Robot, situation: Situation, arguments: Any) -> ToolResult:
        return self._exchange()


class Consult(_PeerTool):
    name = "Consult"
    description = "Ask `peer` what it knows of the goal: its p_int, its candidates, and the space that it has cleared."
    arguments = ConsultArguments


class Delegate(_PeerTool):
    name = "Delegate"
    description = "Hand `peer` a `job`: look, weigh, bring the object within reach, or finish. It may decline."
    effect = "irreversible"
    arguments = DelegateArguments
