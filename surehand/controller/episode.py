"""The control loop: `start`, then `decision` and `step` until there is a `result`.

The commands, Gymnasium, training, MCP and replay all run this loop, and differ only in who chooses each step.
`rules.py` says what may be chosen, `ledger.py` counts calls and time, and `endings.py` writes the final message.
"""

import copy
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from surehand.controller import endings
from surehand.controller.estimator.assessment import Assessment, assess
from surehand.controller.estimator.features import unseen_at_destination
from surehand.controller.estimator.whereabouts import hidden_winner
from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Rule
from surehand.controller.gates.decision import Choice, Commit, Decision, Stated
from surehand.controller.ledger import Ledger
from surehand.controller.listener import Listener, answers_through
from surehand.controller.results import call_reasons
from surehand.controller.results.call_reasons import Contract
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call, Outcome, Result
from surehand.controller.rules import Rules, check_goals
from surehand.controller.scope import ANSWERED_ON_PAGE, FROM_MEMORY, status_after
from surehand.controller.setup import Setup
from surehand.errors import RobotError
from surehand.goal import Goal, instruction_of, parse_goals
from surehand.instruction.spelling import quoting_plurals
from surehand.perception.analysis.matching import Matcher, names_anything, needs_pretrained
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.contact import Held
from surehand.perception.geometry.piles import in_container
from surehand.perception.grounding.loading import SWITCHED_FOR_PICTURES
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.protocol import Robot, capture_all
from surehand.robot.safety.guard import DryRun
from surehand.robot.safety.signals import cause_of
from surehand.robot.safety.zones import for_planning
from surehand.skills.motion.homing import go_home
from surehand.skills.motion.parking import leave_workspace
from surehand.skills.notes import GoalNotes
from surehand.skills.recall.first_view import go_to_first_view
from surehand.skills.registry import PICKING_TOOLS
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, ToolResult


class Episode:
    """One instruction, from the first frame to the outcome. Callers read its attributes and never assign them."""

    situation: Situation
    assessment: Assessment

    def __init__(
        self,
        robot: Robot,
        goals: str | Goal | Sequence[Goal],
        setup: Setup,
        belief: Belief | None = None,
        listeners: Iterable[Listener] = (),
    ) -> None:
        """Prepare an episode without moving. An instruction that is not understood raises `InputError`."""
        self.robot, self.setup, self._listeners = robot, setup, tuple(listeners)
        self._earlier_answers = answers_through(self._listeners)
        self._arm, self._matcher = arm_for(for_planning(robot.profile)), Matcher(setup.grounder)
        self.belief = belief or Belief(self._arm.profile)
        self.ledger = Ledger(setup.budget, setup.max_refusals)
        self.result: Result | None = None
        self._notes, self._calls_reported = GoalNotes(), 0
        self._rule: Rule | None = None
        self._gate_choice: Choice | None = None
        self._take_goals(goals)

    def start(self) -> None:
        """Move home, or to the view that memory suggests, and take a frame with every camera, with no extra call."""
        for listener in self._listeners:
            listener.starting(self.instruction, self.setup)
        unweighable = self.setup.unweighable(self.goals)
        try:
            self.refresh_situation()
            self.ledger.started = self.ledger.now
            if not unweighable and not go_to_first_view(self.robot, self.situation, self.goals):
                self.ledger.stranded = not go_home(self.robot, self.situation.planner, self.situation.joints)
            self.observe(capture_all(self.robot))
            if self._switched_grounder():
                self.observe(capture_all(self.robot))  # loading the model may have taken minutes
        except RobotError as error:
            self._fault(error)
        if unweighable:
            self._end("gave_up", endings.cannot_weigh(unweighable))

    def decision(self, thresholds: Thresholds | None = None) -> Decision:
        """Return what may be chosen now, under the gate's own thresholds unless others are given."""
        return self._rules(thresholds).decision()

    @property
    def focus(self) -> Situation:
        """The situation in which calls that gather information are planned and made."""
        return self._rules().focus

    def assessment_for(self, choice: Choice) -> Assessment:
        """Return the assessment with the grasp and the force that a choice names, if it names any that are allowed."""
        return (self._rules().picking(choice.arguments) if isinstance(choice, Commit) else None) or self.assessment

    def gate_choice(self) -> Choice:
        """Return what the episode's own gate chooses now. The gate is asked once for each step."""
        if self._gate_choice is None:
            self._rule = self._rule or self.setup.gate.new_rule()
            self._gate_choice = self._rule(self.decision())
        return self._gate_choice

    def advance(self) -> None:
        """Take the step that the episode's own gate chooses."""
        self.step(self.gate_choice(), by_gate=True)

    def step(self, choice: Choice, by_gate: bool = False) -> None:
        """Carry out a choice. A masked or unknown action does nothing, and is recorded as refused."""
        if isinstance(choice, Option):
            self._report_choice(by_gate, tool=choice.tool, arguments=dict(choice.arguments))
        elif isinstance(choice, Commit):
            self._report_choice(by_gate, action=int(choice), arguments=dict(choice.arguments))
        elif isinstance(choice, Stated):
            self._report_choice(by_gate, action=int(choice), model_step=asdict(choice.step))
            self.ledger.begin(choice.step)
        else:
            self._report_choice(by_gate, action=int(choice) if isinstance(choice, numbers.Integral) else -1)
        rules = self._rules()
        decision = rules.decision()
        if self.assessment.blind:  # the grounder recognises nothing in view, so no call could help
            self._give_up("no call could settle it")
        elif (obstacle := rules.why_hopeless()) is not None:
            self._hand_over(obstacle)
        elif isinstance(choice, Option):
            self._call(choice.tool, choice.arguments)
        elif not decision.allows(choice):
            allowed = ", ".join(f"{action.value} ({action.name})" for action in Action if decision.mask[action])
            self.refuse("Gate", {}, f"action {choice} is not allowed now; these are: {allowed}")
        elif choice == Action.GIVE_UP:
            forced = decision.mask.sum() == 1
            self._give_up("no call is left that could settle it" if forced else "the gate chose to stop")
        elif isinstance(choice, Commit) and choice in (Action.COMMIT, Action.RETRY):
            self._pick_otherwise(rules.picking(choice.arguments), choice.arguments)
        elif choice in (Action.COMMIT, Action.RETRY):
            self._follow_plan()
        else:
            self._gather(decision.offered[Action(choice)])
        if self.result is None and self.ledger.stalled:
            self._give_up("several calls in a row were refused")
        self._report_calls()

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Make a call with the caller's own arguments, under the same rules and budget as an offered call."""
        self._report_choice(False, tool=str(name), arguments=dict(arguments), is_step=False)
        result = self._call(name, arguments)
        self._report_calls()
        return result

    def refuse(self, name: str, arguments: Mapping[str, Any], reason: str, status: str = "refused") -> ToolResult:
        """Record in the ledger a call that was not carried out, and return its result."""
        result, time = ToolResult(status, reason), self.ledger.seconds
        self.ledger.calls.append(Call(name, "internal", "check", arguments, time, self.assessment, None, result))
        return result

    def reword(self, goals: str | Goal | Sequence[Goal]) -> None:
        """Change the goals before the robot has acted. No new frame is taken, since that would be a free look."""
        self._take_goals(goals)
        self.observe()

    def abort(self, cause: BaseException) -> None:
        """Stop the arm and end as `error`, unless the episode has ended. Call this when a step has raised."""
        for listener in self._listeners:
            listener.aborting(cause)
        failed_stop = None
        try:
            self.robot.stop()
        except Exception as error:
            failed_stop = error
        may_hold = self.belief.held is not None or (bool(self.ledger.calls) and self.situation.closed_on_something)
        self._end("error", endings.aborted(cause, failed_stop, may_hold))

    def fork(self, setup: Setup | None = None, same_robot: bool = False) -> "Episode":
        """Return an independent copy with no listeners. `setup` may differ from this episode's in its gate alone.

        The robot is copied too, so it must be simulated. With `same_robot`, the fork shares it and must not move it.
        """
        fork = copy.copy(self)
        fork._listeners = ()
        if setup is not None:
            fork.setup, fork._rule, fork._gate_choice = setup, None, None
        return copy.deepcopy(fork, {id(self.robot): self.robot} if same_robot else {})

    def observe(self, frames: Iterable[Frame] = ()) -> None:
        """Add frames to the belief, and update `situation` and `assessment`."""
        for frame in frames:
            self.refresh_situation()
            self.situation.add_frame(frame)
        self._notes.drop_lost_choices({*self.belief.tracks, *([self.belief.held.track.id] if self.belief.held else [])})
        self._notes.find_fallen(self.belief.tracks.values())
        self.refresh_situation()
        if self.ledger.calls and self.situation.stands_in_blocked_space:  # the belief forgot the arm's surroundings
            self.situation.free_own_space(self.robot.state())
            self.refresh_situation()
        setup, self._gate_choice = self.setup, None
        now = self.assessment = assess(self.situation, setup.model, setup.registry, setup.segmenter is not None)
        for listener in self._listeners:
            listener.assessed(now, self.situation, setup)
        stuck, passed_over = now.plan.object if now.obstacle else None, self._notes.passed_over
        if stuck is not None and stuck not in passed_over and self.situation.query.any and self.belief.held is None:
            passed_over.add(stuck)  # another object that would do as well may still fit
            self.observe()

    def refresh_situation(self) -> None:
        """Read the robot's state and build a new `Situation`, dropping cached plans."""
        state = self.robot.state()
        self.ledger.now, self._notes.force = state.time, self._notes.force or self.setup.grip_force
        operator = self.setup.operator or getattr(self.robot, "operator", None)
        for listener in self._listeners:
            operator = operator and listener.overhear(operator)
        self.situation = Situation(
            self.belief, self.goals[len(self.ledger.steps)], self._notes, self._matcher, self._arm, state.joints,
            state.gripper_width, self.setup.segmenter, self.setup.grasp_source, operator, unseen_at_destination,
            read_state=self.robot.state, next_goal=next(iter(self.goals[len(self.ledger.steps) + 1 :]), None),
        )  # fmt: skip

    def _switched_grounder(self) -> bool:
        """Switch to the pretrained grounder if that is allowed and the pictures need it, and say whether it was."""
        if needed := self.setup.may_switch and needs_pretrained(self.assessment.view, self.situation.matches):
            self._use(self.setup.switched(SWITCHED_FOR_PICTURES).understanding(self.goals))
        return needed

    def _follow_plan(self) -> None:
        """Take the plan's next step: declare the target absent, release the held target, or pick the target."""
        now, holding = self.assessment, self.belief.held is not None
        first_try = None if holding else self._policys_turn()
        self.ledger.commit(now.p_int if first_try is None else now.p_int * (first_try.gain or 0.0), holding)
        if now.plan_step is None:
            self._claim_absent()
        elif holding:
            contract = call_reasons.for_releasing(now, self.setup.gate.thresholds, self.situation.goal)
            self._execute("commit", now.plan_step, contract)
        else:
            self._notes.unbeaten = 1 - hidden_winner(now.evidence, self.setup.model)
            reasons = call_reasons.for_picking(now) if first_try is None else call_reasons.for_policy(now, first_try)
            self._execute("prepare", first_try or now.plan_step, reasons)

    def _policys_turn(self) -> Option | None:
        """Return the call that gives the plan's pick to a learned policy, if there is one and it has the turn."""
        policy, pick = self.setup.policy, self.assessment.plan_step
        return policy.instead_of(pick, self.situation, self.ledger.calls_left) if policy and pick else None

    def _pick_otherwise(self, assessment: Assessment | None, arguments: Mapping[str, Any]) -> None:
        """Make the plan's pick with a gate's own `arguments`. `assessment` is None if the rules forbid them."""
        if assessment is None:
            self.refuse("Gate", arguments, "The plan has no such pick, or that pick is too uncertain.")
        else:
            self.assessment = assessment
            self._follow_plan()

    def _claim_absent(self) -> None:
        """Claim that no further object fits. That completes a goal for "all", and ends the episode for any other."""
        now, goal, delivered = self.assessment, self.situation.goal, self.ledger.delivered
        if self._notes.fallen:  # it may lie outside the workspace, where no look could find it
            return self._end("gave_up", endings.fallen(goal))
        message = endings.absent(now, self.situation, delivered)
        # An order for all of a kind that is not there at all is reported like any other missing object.
        in_vain = len(self.goals) == 1 and not delivered and not names_anything(goal.object.body)
        if goal.count is not None or now.missing is not None or in_vain:
            self.ledger.close(goal, "skipped", message, now.p_right)
            return self._end("absent", message)
        if delivered:
            self.ledger.close(goal, "done", endings.step_done(goal, delivered), now.p_right)
        else:
            self.ledger.close(goal, "skipped", message, now.p_right)
        self.ledger.renew_after(goal)
        return self._next_goal()

    def _next_goal(self) -> None:
        if len(self.ledger.steps) == len(self.goals):
            return self._end("done", endings.done(self.ledger.steps))
        self._notes = self._notes.for_next_goal()
        return self.observe()

    def _call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Check a call against the rules, and then run it or record its refusal."""
        checked = self._rules().checked(name, arguments)
        if isinstance(checked, Option):
            return self._gather(checked)
        name = self.setup.registry[name].name if checked.status == "refused" else name
        return self.refuse(name, arguments, checked.message, checked.status)

    def _gather(self, option: Option) -> ToolResult:
        """Run an allowed call that is not a step of the plan."""
        registry, thresholds = self.setup.registry, self.setup.gate.thresholds
        if registry[option.tool].kind == "internal":
            return self._execute("check", option, None)
        contract = call_reasons.for_gathering(self.assessment, option, thresholds, self.ledger.calls_left)
        irreversible = registry.effect_of(option.tool, option.arguments) == "irreversible"
        return self._execute("irreversible" if irreversible else "gather", option, contract)

    def _give_up(self, reason: str) -> None:
        """Give up, and say what is still unknown."""
        ledger = self.ledger
        reason = "the budget is spent" if ledger.calls_left <= 0 else reason
        self._hand_over(endings.gave_up(self.assessment, reason, ledger.stranded and not ledger.has_moved))

    def _hand_over(self, message: str) -> None:
        """Put back the held object, if the budget allows, and end as `gave_up`."""
        last, self.ledger.current_step = self.assessment, None  # putting back is not the gate's choice
        if last.put_back is not None and self.ledger.spent < self.ledger.budget:
            self._execute("prepare", last.put_back, call_reasons.for_putting_back(last))
        self._end("gave_up", message + ("" if self.belief.held is None else endings.STILL_HOLDING))

    def _execute(self, phase: str, option: Option, contract: Contract | None) -> ToolResult:
        """Run one tool, record the call in the ledger however it ends, and assess the belief again.

        `phase` is a key of `call_reasons.PHASES`, and limits the call's effect. `contract` says why the call is made.
        """
        name, arguments, registry = option.tool, option.arguments, self.setup.registry
        if (effect := registry.effect_of(name, arguments)) not in call_reasons.PHASES[phase]:
            return self.refuse(name, arguments, f"The {phase} phase allows no {effect} call.")
        situation = self.situation if phase in ("prepare", "commit") else self.focus
        before, time, result = self.assessment, self.ledger.seconds, ToolResult("fault", "the call did not end")
        held = self.belief.held
        for listener in self._listeners:
            listener.calling(option, before, contract, self.ledger.current_step)
        try:
            try:
                result = registry.call(name, arguments, self.robot, situation)
            except BaseException as error:
                withheld = isinstance(error, DryRun)
                result = (
                    ToolResult("dry_run", f"not sent: {error}") if withheld else ToolResult("fault", cause_of(error))
                )
                raise
            finally:
                kind = registry[name].kind if result.ran else "internal"
                self.ledger.add(Call(name, kind, phase, arguments, time, before, contract, result))
            self._take_note(self.ledger.calls[-1], situation, held)
            self._after_release(result) if phase == "commit" else self.observe()
            if name in PICKING_TOOLS and result.status == "crushed":
                self._end("gave_up", endings.crushed(result.message))
        except RobotError as error:
            self._fault(error)
        return result

    def _take_note(self, call: Call, situation: Situation, held: Held | None) -> None:
        """Keep what later calls need to know of a call. It was made in `situation`, while the gripper had `held`."""
        self._notes.pick_path, self._notes.grip = situation.notes.pick_path, situation.notes.grip
        if call.tool in PICKING_TOOLS:
            self._notes.held_mass = call.result.facts.get("mass", 0.0)
        if (call.tool, call.result.status) == ("Look", "contact"):
            self._notes.blocked_looks.append(call.arguments)
        if (call.phase, call.result.status) == ("commit", "dropped") and held is not None:
            self._notes.fallen += ((held.track.cloud, max(held.track.id, *situation.belief.tracks, 0)),)
        set_aside = (call.tool, call.arguments.get("where"), call.result.status) == ("Place", "free", "placed")
        if set_aside and held is not None and in_container(held.shape, self.belief.profile):
            self.ledger.renew()  # the pile is one object smaller, so this cannot go on for ever

    def _after_release(self, release: ToolResult) -> None:
        """Go on to the next goal, or end. A goal is reached only if the tool confirmed that the object arrived."""
        self.refresh_situation()
        if release.status == "unconfirmed":
            return self._end("gave_up", endings.unconfirmed(self.situation.goal, release.message))
        if release.status == "no_room":
            self.observe()
            return self._hand_over(release.message)
        if release.status != "delivered":
            return self.observe()
        self.belief.released()  # a user's own Place may not have reported the release
        if (track := self.belief.tracks.get(release.facts.get("object", -1))) is not None:
            self._notes.delivered[track.id] = track.cloud.center
        return self._count_deliveries(1)

    def _count_deliveries(self, count: int) -> None:
        """Go on to the goal's next object, or to the next goal."""
        goal, ledger = self.situation.goal, self.ledger
        ledger.deliveries += count
        ledger.renew_after(goal)
        if ledger.delivered == goal.count:
            ledger.close(goal, "done", endings.step_done(goal, ledger.delivered))
            return self._next_goal()
        self._notes = self._notes.for_next_object()
        return self.observe()

    def _fault(self, error: RobotError) -> None:
        self._end("gave_up", endings.dry_run(error)) if isinstance(error, DryRun) else self.abort(error)

    def _end(self, outcome: Outcome, message: str) -> None:
        if self.result is not None:
            return None
        if outcome != "error" and self.belief.held is None and self.ledger.has_moved:
            try:
                self._park()
                self.ledger.now = self.robot.state().time
            except RobotError as error:
                return self.abort(error)
        status, last = status_after(self.setup, self.robot, self.goals), getattr(self, "assessment", None)
        status = status if self.belief.recall is None else FROM_MEMORY
        if status.certified and answers_through(self._listeners) > self._earlier_answers:
            status = ANSWERED_ON_PAGE
        result = self.ledger.result(self.instruction, self.goals, self.setup, status, outcome, message, last)
        self.result = replace(result, policy_tries=tuple(self._notes.policy_tries))
        self._report_calls()
        for listener in self._listeners:
            listener.ended(self.result)
        return None

    def _park(self) -> None:
        leave_workspace(self.robot, self.situation.planner, self.situation.joints)

    def _take_goals(self, goals: str | Goal | Sequence[Goal]) -> None:
        said = quoting_plurals(goals, self.setup.taught_names) if isinstance(goals, str) else goals
        parsed = parse_goals(said, self.robot.profile.containers)
        check_goals(parsed, self.robot.profile, self.setup.registry)
        self._use(self.setup.understanding(parsed))
        self.goals, self._notes = parsed, self._notes.for_next_goal()
        self.instruction = goals if isinstance(goals, str) else instruction_of(parsed)

    def _use(self, setup: Setup) -> None:
        if setup is not self.setup:
            self.setup, self._matcher = setup, Matcher(setup.grounder)

    def _rules(self, thresholds: Thresholds | None = None) -> Rules:
        return Rules(self.setup, thresholds or self.setup.gate.thresholds, self.situation, self.assessment, self.ledger)

    def _report_choice(self, by_gate: bool, **choice: Any) -> None:
        self._gate_choice = self.ledger.current_step = None
        for listener in self._listeners:
            listener.chose({"by_gate": by_gate, "instruction": self.instruction, **choice})

    def _report_calls(self) -> None:
        for call in self.ledger.calls[self._calls_reported :]:
            self._calls_reported += 1
            for listener in self._listeners:
                listener.called(call)
