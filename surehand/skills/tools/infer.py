"""`Infer`: eliminate the candidate objects that the evidence so far rules out."""

from collections.abc import Iterator

from surehand.robot.protocol import Robot
from surehand.skills.situation import Situation
from surehand.skills.tool import INTERNAL_CALL_SECONDS, Arguments, Option, Tool, ToolResult


class Infer(Tool[Arguments]):
    """Eliminates contradicted look-alikes. Until then, each of them lowers the other candidates' probability."""

    name = "Infer"
    description = "Eliminate the look-alikes that all stored views and weighings rule out. The robot does not move."
    kind = "internal"

    def options(self, situation: Situation) -> Iterator[Option]:
        if ruled_out := _ruled_out(situation):
            share = len(ruled_out) / max(len(ruled_out), len(situation.plausible_matches) - 1)
            yield Option(self.name, {}, INTERNAL_CALL_SECONDS, "rule out look-alikes", {"rivals": share})

    def run(self, robot: Robot, situation: Situation, arguments: Arguments) -> ToolResult:
        ruled_out = _ruled_out(situation)
        situation.notes.eliminated.update(ruled_out)
        left = len(situation.plausible_matches) - len(ruled_out)
        message = f"ruled out object {', '.join(map(str, ruled_out)) or 'none'}; {left} left"
        return ToolResult("inferred", message, {"eliminated": ruled_out, "left": left})


def _ruled_out(situation: Situation) -> list[int]:
    return [match.track.id for match in situation.plausible_matches if match.contradicted]
