"""Says what the controller was doing at each time of a run, and which spans of the run become episodes."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

from surehand.controller.results.trace import Call, Result
from surehand.goal import Goal
from surehand.skills.tool import INTERNAL_CALL_SECONDS

NO_TOOL = "none"  # until the first call, while the cameras take their first frames
ROUNDING = 1e-6  # seconds


@dataclass(frozen=True)
class Clip:
    """A span of the robot's clock, in seconds."""

    start: float
    end: float
    success: bool
    words: str
    """What the robot was told to do in it."""


class Schedule:
    """The calls of one run on the robot's clock. Each lasts until the next, and the last until the arm is parked."""

    def __init__(self, result: Result) -> None:
        self._result, thinking = result, 0.0
        self._calls: list[Call] = []
        self._starts: list[float] = []
        for call in result.calls:
            if call.kind != "internal":
                self._calls.append(call)
                self._starts.append(result.clock[0] + call.time - thinking)
            elif call.result.ran:  # a call's time counts these, though the robot's clock stands still in them
                thinking += INTERNAL_CALL_SECONDS

    def doing(self, time: float) -> tuple[str, float]:
        """Return the tool that is running, and `p_int` when it was chosen."""
        if number := bisect_right(self._starts, time + ROUNDING):
            return self._calls[number - 1].tool, self._calls[number - 1].p_int
        return NO_TOOL, 0.0

    def whole(self, success: bool) -> list[Clip]:
        return [Clip(*self._result.clock, success, self._result.instruction)]

    def picks(self, success: bool, goals: Mapping[Call, Goal]) -> list[Clip]:
        """Return the picks of targets. One succeeded if the run did, and its object went on to be delivered.

        `goals` has the step of the order that each pick served, whose words are a policy's prompt in its place.
        """
        clips, ends = [], [*self._starts[1:], self._result.clock[1]]
        statuses = [call.result.status for call in self._calls]
        for number, call in enumerate(self._calls):
            sequel = next((status for status in statuses[number + 1 :] if status in ("held", "delivered")), None)
            delivered = (call.result.status, sequel) == ("held", "delivered")
            # An object that was picked only to be weighed may turn out to be the target.
            if delivered or (call.phase == "prepare" and call.tool != "Place"):
                clips.append(Clip(self._starts[number], ends[number], success and delivered, str(goals[call])))
        return clips
