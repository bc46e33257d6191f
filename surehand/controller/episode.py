"""The one loop. An episode only sequences `assess` and `step`; whoever holds it chooses the actions."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from surehand.controller import contracts
from surehand.controller.actions import Action, observation_of, offer
from surehand.controller.assessment import Assessment, assess, priced
from surehand.controller.setup import RESERVE, Setup
from surehand.controller.trace import Call, Outcome, Result
from surehand.errors import InputError, RobotError
from surehand.instruction import parse
from surehand.perception.belief import Belief
from surehand.perception.matching import Matcher
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.protocol import Robot
from surehand.skills.contract import Option, ToolResult
from surehand.skills.planner import follow
from surehand.skills.situation import Situation

PATIENCE = 3  # calls in a row that do nothing, after which the episode hands over
AT_HOME = 0.05  # radians


class Episode:
    """One instruction from first frame to outcome. `copy.deepcopy` forks it, robot and all, if the robot allows."""

    situation: Situation

    def __init__(self, robot: Robot, instruction: str, setup: Setup) -> None:
        self.robot, self.instruction, self.setup = robot, instruction, setup
        self.words = parse(instruction)[0].body
        self.belief = Belief(arm_for(robot.profile), setup.segmenter)
        self.calls: list[Call] = []
        self.result: Result | None = None
        self.extra_calls = 0
        self._matcher = Matcher(setup.grounder)
        self._matcher.check(self.words)
        self._assessment: Assessment | None = None
        self._commit: tuple[float, int] | None = None  # p_int and extra calls at the first commit
        self._started = self._now = 0.0

    def start(self) -> None:
        """Take the first frame, which is free: from the home pose, if the way there is clear."""
        try:
            self._started = self.robot.state().time
            self._situate()
            joints, home = self.situation.joints, self.belief.profile.home
            if np.abs(joints - home).max() > AT_HOME and (leg := self.situation.planner.transit(joints, home)):
                follow(self.robot, self.belief.arm, [leg])
            self.believe([self.robot.capture()])
        except RobotError as error:
            self._fault(error)

    def believe(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            self.belief.add(self.belief.observe(frame))
        self._assess()

    @property
    def assessment(self) -> Assessment:
        assert self._assessment is not None, "call start() first"
        return self._assessment

    def decision(self) -> tuple[Array, Array]:
        """The observation and the action mask that a gate chooses from."""
        assessment, holding = self.assessment, self.belief.held is not None
        offered = self.offered()
        mask = np.array([action in offered or action is Action.GIVE_UP for action in Action])
        affordable = assessment.plan.kind == "absent" or self._calls_left >= (1 - RESERVE if holding else 0)
        sure = assessment.p_right >= self.setup.gate.thresholds.alpha_final
        mask[Action.COMMIT] = assessment.plan.ready and sure and affordable
        used = self.extra_calls / self.setup.budget
        return observation_of(assessment, offered, holding, self._commit is not None, used), mask

    def step(self, action: int) -> None:
        """Carry out a gate's choice. A masked or unknown action does nothing, and is recorded as refused."""
        mask = self.decision()[1]
        if action not in range(len(Action)) or not mask[action]:
            allowed = ", ".join(f"{choice.value} ({choice.name})" for choice in Action if mask[choice])
            self._refuse(
                "Gate", {}, ToolResult("refused", f"action {action!r} is not allowed now; these are: {allowed}")
            )
        elif action == Action.GIVE_UP:
            self._hand_over("no call is left that could settle it" if mask.sum() == 1 else "the gate chose to stop")
        elif action == Action.COMMIT:
            self._advance_plan()
        else:
            self._gather(self.offered()[Action(action)])

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Make an extra call with the caller's own arguments, under the same contract and budget as any other."""
        try:
            tool, bound = self.setup.registry.bind(name, arguments)
        except InputError as error:
            return self._refuse(name, arguments, ToolResult("error", str(error)))
        if (obstacle := tool.obstacle(self.situation, bound)) is not None:
            return self._refuse(tool.name, arguments, ToolResult("refused", obstacle))
        option, assessment = tool.appraise(self.situation, bound), self.assessment
        if not option.informative:
            return self._refuse(tool.name, arguments, ToolResult("refused", "No result could change the decision."))
        if not self._affordable(option):
            return self._refuse(tool.name, arguments, ToolResult("refused", "The budget of extra calls is spent."))
        return self._gather(
            priced([option], self.setup.model, assessment.factors | assessment.evidence.outlook, assessment.p_int)[0]
        )

    def insist(self, track: int) -> None:
        """Try once to deliver an object, whatever the assessment says. For labelling forks of a simulation."""
        self._execute("prepare", "PickUp", {"object": track}, contracts.for_picking(self.assessment), reassess=False)
        if self.belief.held is not None:
            self._execute(
                "commit",
                "Place",
                {"where": "bin"},
                contracts.for_releasing(self.assessment, self.setup.gate.thresholds),
            )
        elif self.result is None:
            self._assess()

    def _gather(self, option: Option) -> ToolResult:
        contract = contracts.for_gathering(self.assessment, option, self.setup.gate.thresholds, self._calls_left)
        return self._execute("gather", option.tool, option.arguments, contract)

    def _advance_plan(self) -> None:
        assessment = self.assessment
        self._commit = self._commit or (assessment.p_int, self.extra_calls - (self.belief.held is not None))
        if assessment.plan.kind == "absent":
            self._end("absent", f"there is no {self.words} (p_right {assessment.p_right:.3f})")
        elif self.belief.held is None:
            self._execute("prepare", "PickUp", {"object": assessment.plan.object}, contracts.for_picking(assessment))
        else:
            contract = contracts.for_releasing(assessment, self.setup.gate.thresholds)
            self._execute("commit", "Place", {"where": "bin"}, contract)

    def _execute(
        self, phase: str, name: str, arguments: Mapping[str, Any], contract: contracts.Contract, reassess: bool = True
    ) -> ToolResult:
        tool, bound = self.setup.registry.bind(name, arguments)
        if tool.effect_of(bound) not in contracts.PHASES[phase]:
            reason = f"An {tool.effect_of(bound)} call is not allowed in the {phase} phase."
            return self._refuse(name, arguments, ToolResult("refused", reason))
        assessment, time, fault = self.assessment, self._now - self._started, None
        try:
            result = self.setup.registry.call(name, arguments, self.robot, self.situation)
            self._assess() if reassess and result.status not in ("delivered", "unconfirmed") else self._situate()
        except RobotError as error:
            result, fault = ToolResult("fault", str(error)), error
        if not result.ran:
            return self._refuse(name, arguments, result)
        self.calls.append(Call(name, tool.kind, phase, arguments, time, assessment, contract, result))
        self.extra_calls += tool.kind == "external"
        if fault is not None:
            self._fault(fault)
        elif phase == "commit" and result.status == "delivered":
            self.extra_calls -= 2  # the pick and the place that deliver are not extra
            self._end("done", f"the {self.words} is in the bin")
        elif phase == "commit" and result.status == "unconfirmed":
            self._end("gave_up", f"The {self.words} was released over the bin but cannot be seen there. Check the bin.")
        return result

    def _refuse(self, name: str, arguments: Mapping[str, Any], result: ToolResult) -> ToolResult:
        self.calls.append(
            Call(name, "internal", "check", arguments, self._now - self._started, self.assessment, None, result)
        )
        recent = self.calls[-PATIENCE - 1 :]
        if sum(not call.result.ran for call in recent[-PATIENCE:]) == PATIENCE and name != "Place":
            self._hand_over(f"{PATIENCE} calls in a row were refused")
        return result

    def _hand_over(self, reason: str) -> None:
        assessment = self.assessment
        if self.belief.held is not None and self.extra_calls < self.setup.budget:
            self._execute("prepare", "Place", {"where": "back"}, contracts.for_putting_back(assessment))
        holding = " The gripper still holds an object." if self.belief.held else ""
        reason = "the budget is spent" if self._calls_left <= 0 else reason
        self._end("gave_up", f"Still unknown: {contracts.doubt(assessment)}; {reason}.{holding}")

    def _fault(self, error: RobotError) -> None:
        with suppress(RobotError):  # the first fault is the one to report
            self.robot.stop()
        self._end("error", str(error))

    def _end(self, outcome: Outcome, message: str) -> None:
        p_commit, extra_then = self._commit or (None, -1)
        gate, seconds = self.setup.gate, self._now - self._started
        self.result = self.result or Result(
            self.instruction,
            gate.name,
            gate.thresholds,
            outcome,
            message,
            tuple(self.calls),
            self.extra_calls,
            seconds,
            p_commit,
            self.extra_calls == extra_then,
            self._assessment,
        )

    def _situate(self) -> None:
        state = self.robot.state()
        self._now = state.time
        self.situation = Situation(
            self.belief, state.joints, state.gripper_width, state.time, self.words, self._matcher, self.setup.grasps
        )

    def _assess(self) -> None:
        self._situate()
        self._assessment = assess(self.situation, self.setup.model, self.setup.registry)

    @property
    def _calls_left(self) -> int:
        """Extra calls that gathering may still use."""
        return self.setup.budget - RESERVE - self.extra_calls

    def _affordable(self, option: Option) -> bool:
        return self.setup.registry[option.tool].kind == "internal" or option.calls <= self._calls_left

    def offered(self) -> dict[Action, Option]:
        return offer(option for option in self.assessment.options if self._affordable(option))
