"""`Feed`: the listener that keeps the latest state of one arm's episode, for another thread to draw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.whereabouts import whereabouts
from surehand.controller.listener import Listener
from surehand.controller.results.call_reasons import Contract
from surehand.controller.results.model_steps import ModelStep
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call, Result
from surehand.controller.setup import Setup
from surehand.perception.belief.belief import Belief
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.view import View
from surehand.robot.operator import Operator, Question
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot
from surehand.skills.situation import Situation
from surehand.skills.tool import Option
from surehand.watch.motion import Clock, Motion, Overseen

VIEWS_SHOWN = 3  # the latest views whose points of the table are drawn
CALLS_SHOWN = 4


class Odds(NamedTuple):
    p_int: float
    p_right: float
    factors: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Doing:
    """A call that is running, with its reasons."""

    option: Option
    contract: Contract | None
    step: ModelStep | None


@dataclass(frozen=True, eq=False)
class Thought:
    """What one arm believes and does. It refers only to values that never change, so any thread may read it."""

    assessment: Assessment | None = None
    odds: Odds | None = None
    """Those of the assessment. A record has them without one."""
    thresholds: Thresholds = field(default_factory=Thresholds)
    words: str = ""
    chances: Mapping[int, float] = field(default_factory=dict)
    """For each object that could be meant, the probability that it is the one which `words` name."""
    elsewhere: Mapping[str, float] = field(default_factory=dict)
    """The probabilities that it is in unseen space, and that there is none."""
    views: tuple[View, ...] = ()
    objects: Mapping[int, Cloud] = field(default_factory=dict)
    held: tuple[Cloud, Array] | None = None
    """The held object as it stood, and the pose at which the tool grasped it."""
    doing: Doing | None = None
    calls: tuple[tuple[float, str, str], ...] = ()
    """The time, the tool and the result of the latest calls that have returned."""


class Feed(Listener):
    """The episode only replaces `thought` and `motion`. It never waits for whoever reads them."""

    def __init__(
        self,
        name: str,
        profile: Profile,
        clock: Clock | None,
        ask: Callable[["Feed", Operator, Question], int | None] | None = None,
    ) -> None:
        """`clock` is None in a replay. `ask` gets each question in place of the operator, whom it may ask in turn."""
        self.name, self.profile, self._clock, self._ask = name, profile, clock, ask
        self.thought, self.motion = Thought(), Motion(profile.home, profile.gripper.max_width)
        self._belief: Belief | None = None

    def oversee(self, robot: Robot) -> Robot:
        return cast(Robot, Overseen(robot, self.motion, self._clock, self._moved))

    def overhear(self, operator: Operator) -> Operator:
        ask = self._ask
        return operator if ask is None else lambda question: ask(self, operator, question)

    def starting(self, instruction: str, setup: Setup) -> None:
        self._belief = None
        self._think(Thought())

    def assessed(self, assessment: Assessment, situation: Situation, setup: Setup) -> None:
        self._belief, limits, words = situation.belief, setup.gate.thresholds, str(situation.query)
        where = whereabouts(assessment.evidence, setup.model)
        elsewhere = {"unseen": where["hidden"], "absent": where["nowhere"]}
        thought = replace(self.thought, assessment=assessment, thresholds=limits, words=words, elsewhere=elsewhere)
        self._think(replace(thought, chances=_chances(situation, where)))

    def calling(
        self, option: Option, assessment: Assessment, contract: Contract | None, step: ModelStep | None
    ) -> None:
        contract = step.contract if step and step.contract else contract
        self._think(replace(self.thought, assessment=assessment, doing=Doing(option, contract, step)))

    def called(self, call: Call) -> None:
        calls = (*self.thought.calls, (call.time, call.tool, call.result.message))
        self._think(replace(self.thought, doing=None, calls=calls[-CALLS_SHOWN:]))

    def ended(self, result: Result) -> None:
        self._think(replace(self.thought, doing=None))

    def _moved(self, time: float, motion: Motion) -> None:
        belief, self.motion = self._belief, motion
        if belief is not None and (belief.held is None) != (self.thought.held is None):  # in the middle of a call
            self._think(self.thought)

    def _think(self, thought: Thought) -> None:
        if (belief := self._belief) is not None:
            held = None if belief.held is None else (belief.held.track.cloud, belief.held.T_base_grasp)
            objects = {number: track.cloud for number, track in belief.tracks.items()}
            thought = replace(thought, views=belief.views[-VIEWS_SHOWN:], objects=objects, held=held)
        now = thought.assessment
        self.thought = replace(thought, odds=None if now is None else Odds(now.p_int, now.p_right, now.factors))


def _chances(situation: Situation, where: Mapping[str, float]) -> dict[int, float]:
    """The estimator gives the likely target's probability, and that of all its rivals, which they share by score."""
    target = situation.target
    rivals = {match.track.id: p for match, p in situation.chances.items() if match.track is not target}
    if not situation.independent and (total := sum(rivals.values())) > 0:
        rivals = {number: where["other"] * p / total for number, p in rivals.items()}
    return rivals if target is None else rivals | {target.id: where["this"]}
