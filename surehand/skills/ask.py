"""`Ask`: have a person say which of several fitting objects was meant."""

from collections.abc import Iterator

from surehand.perception.matching import Match
from surehand.robot.operator import Question
from surehand.robot.protocol import Robot
from surehand.skills.contract import Arguments, Option, Tool, ToolResult
from surehand.skills.situation import Situation

ANSWER_TIME = 5.0  # seconds that a person is expected to take
FITS = 0.6  # label and weight must be settled: a person is not asked what the robot can find out


class Ask(Tool[Arguments]):
    name = "Ask"
    description = "Ask the operator which of the objects that fit the words was meant. Once for each step."

    def options(self, situation: Situation) -> Iterator[Option]:
        if self.obstacle(situation, Arguments()) is None:
            fitting = _fitting(situation)
            purpose = f"learn which of {len(fitting)} fitting objects was meant"
            yield Option(self.name, {}, ANSWER_TIME, purpose, {"intent": fitting[1].score})

    def obstacle(self, situation: Situation, arguments: Arguments) -> str | None:
        if situation.operator is None:
            return "There is no operator to ask."
        if situation.belief.inquiry.asked:
            return "The operator has been asked already."
        return None if len(_fitting(situation)) > 1 else "Fewer than two objects are known to fit the words."

    def run(self, robot: Robot, situation: Situation, arguments: Arguments) -> ToolResult:
        inquiry = situation.belief.inquiry
        places = {match.track.id: tuple(match.track.cloud.center.round(3).tolist()) for match in _fitting(situation)}
        assert situation.operator is not None
        answer = situation.operator(Question(situation.query, places))
        inquiry.asked = True
        if answer not in places:
            return ToolResult("unanswered", "no answer")
        inquiry.meant = answer
        inquiry.eliminated.update(places.keys() - {answer})
        return ToolResult("answered", f"object {answer} was meant", {"object": answer})


def _fitting(situation: Situation) -> list[Match]:
    return [match for match in situation.standing if match.details > FITS]
