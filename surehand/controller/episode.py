"""The one loop: `start`, then `decision` and `step` until there is a result. Whoever holds the episode chooses.

`execution.py` carries out what was chosen, and has the belief assessed again. `endings.py` words the outcome.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from surehand.controller import endings, execution
from surehand.controller.estimator.assessment import Assessment, assess
from surehand.controller.gates.actions import Action, mask_of, observation_of, offer
from surehand.controller.gates.base import Choice, Moment
from surehand.controller.ledger import Ledger
from surehand.controller.results.trace import Outcome, Result
from surehand.controller.setup import Setup
from surehand.errors import InputError, RobotError
from surehand.instruction import Query, parse
from surehand.perception.analysis.grasps import on_object
from surehand.perception.analysis.matching import Matcher, needs_pretrained
from surehand.perception.belief.belief import Belief
from surehand.perception.grounding.loading import SWITCHED_FOR_PICTURES, SWITCHED_FOR_WORDS, pretrained_since
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.protocol import Robot
from surehand.robot.safety.zones import for_planning
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, ToolResult


class Episode:
    """One instruction from first frame to outcome. `copy.deepcopy` forks it, robot and all, if the robot allows."""

    situation: Situation
    assessment: Assessment

    def __init__(self, robot: Robot, instruction: str, setup: Setup) -> None:
        self.robot, self.instruction, self.setup = robot, instruction, setup
        self.steps = parse(instruction)
        self.belief = Belief(arm_for(for_planning(robot.profile)), Matcher(setup.grounder), setup.segmenter)
        self.ledger = Ledger(setup.budget)
        self.result: Result | None = None
        self.notes: list[str] = []
        self.check_words()

    def check_words(self) -> None:
        """Raise `InputError` for words that the grounder does not understand."""
        try:
            for query in self.steps:
                self.belief.matcher.check(query)
        except InputError:
            if not self.setup.may_switch:
                raise
            self._switch_grounder(SWITCHED_FOR_WORDS)

    def start(self) -> None:
        """Take the first frame, which is free: from the home pose, if the way there is clear."""
        try:
            self.situate()
            self.ledger.started = self.ledger.now
            execution.go_home(self)
            self.believe([self.robot.capture()])
            if self.setup.may_switch and needs_pretrained(self.assessment.view, self.situation.matches):
                self._switch_grounder(SWITCHED_FOR_PICTURES)
                self.believe([self.robot.capture()])  # loading the model may have taken minutes
        except RobotError as error:
            endings.fault(self, error)
        if self.unweighable:
            endings.cannot_weigh(self)

    def _switch_grounder(self, note: str) -> None:
        self.setup = replace(self.setup, grounder=pretrained_since(note), may_switch=False)
        self.belief.matcher = Matcher(self.setup.grounder)
        self.notes.append(note)
        self.check_words()

    def believe(self, frames: Iterable[Frame] = ()) -> None:
        """Add frames to the belief, and assess it."""
        for frame in frames:
            self.belief.add(self.belief.observe(frame))
        self.situate()
        if self.situation.planner.gaps(self.situation.joints[None])[0] <= 0 and self.ledger.calls:
            self.belief.make_room(self.robot.state())
            self.situate()
        setup = self.setup
        self.assessment = assess(self.situation, setup.model, setup.registry, own_segmenter=setup.segmenter is not None)

    def decision(self) -> tuple[Array, Array]:
        """The observation and the action mask that a gate chooses from."""
        now, ledger, offered, holding = self.assessment, self.ledger, self.offered(), self.belief.held is not None
        sure = now.p_right >= self.setup.gate.thresholds.alpha_final and not now.unfamiliar and not self.unweighable
        may_finish = sure and now.plan.ready and (now.plan.kind == "absent" or ledger.may_deliver(holding))
        again = not holding and any(attempt.on_target for attempt in self.belief.inquiry.attempts)
        observation = observation_of(now, offered, holding, ledger.p_commit is not None, ledger.used)
        return observation, mask_of(offered, may_finish, again)

    def advance(self) -> None:
        """Take the step that the episode's own gate chooses."""
        self.step(self.setup.gate.rule(self.moment()))

    def step(self, action: Choice) -> None:
        """Carry out a gate's choice. A masked or unknown action does nothing, and is recorded as refused."""
        mask = self.decision()[1]
        if self.assessment.blind:  # not even a gate that aims the camera itself is to move the arm for nothing
            execution.hand_over(self, "no call could settle it")
        elif isinstance(action, Option):
            self.call(action.tool, action.arguments)
        elif action not in range(len(Action)) or not mask[int(action)]:
            execution.refuse_action(self, action, mask)
        elif action == Action.GIVE_UP:
            forced = mask.sum() == 1
            execution.hand_over(self, "no call is left that could settle it" if forced else "the gate chose to stop")
        elif action in (Action.COMMIT, Action.RETRY):
            execution.advance_plan(self)
        else:
            execution.gather(self, self.offered()[Action(action)])
        if self.result is None and self.ledger.stalled:
            execution.hand_over(self, "several calls in a row were refused")

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Make a call with the caller's own arguments, under the same contract and budget as any other."""
        return execution.call(self, name, arguments)

    def abort(self, cause: BaseException) -> None:
        """Stop the arm and end as `error`, unless the episode has ended. For whoever catches what a step raises."""
        endings.abort(self, cause)

    def end(self, outcome: Outcome, message: str) -> None:
        self.result = self.result or endings.result_of(self, outcome, message)

    def situate(self) -> None:
        """Read the robot, and start afresh on what follows from the belief."""
        state, query = self.robot.state(), self.steps[self.ledger.deliveries]
        operator = self.setup.operator or getattr(self.robot, "operator", None)
        self.ledger.now = state.time
        grasps = None if self.setup.grasps is None else partial(on_object, self.setup.grasps)
        self.situation = Situation(self.belief, state.joints, state.gripper_width, query, grasps, operator)

    def offered(self) -> dict[Action, Option]:
        registry = self.setup.registry
        return offer((o for o in self.assessment.options if self.ledger.affords(o, registry[o.tool].kind)), registry)

    def moment(self) -> Moment:
        calls, thresholds = self.ledger.calls, self.setup.gate.thresholds
        return Moment(*self.decision(), self.offered(), self.assessment, self.situation, calls, thresholds)

    @property
    def unweighable(self) -> Query | None:
        """The first step that asks about weight, if the robot could only guess at it."""
        return None if self.setup.registry.senses_force else next((q for q in self.steps if q.weight), None)
