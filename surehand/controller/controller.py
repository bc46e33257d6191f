"""`Controller` joins a robot, a gate, the perception and the tools, and runs episodes with them."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from surehand.controller.episode import Episode
from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates import load_if_stored, make_gate
from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Policy
from surehand.controller.gates.stored import StoredGate
from surehand.controller.keeper import Keeper, Keeping
from surehand.controller.learning.learner import Learner
from surehand.controller.listener import Listener
from surehand.controller.recording.recorder import Recording, new_record
from surehand.controller.recording.trace_writer import TraceWriter
from surehand.controller.results import trace_file
from surehand.controller.results.trace import Call, Result, wall_clock
from surehand.controller.setup import DEFAULT_BUDGET, Setup
from surehand.controller.standstill import Standstill
from surehand.errors import InputError
from surehand.goal import Goal
from surehand.perception.analysis.grasps import GraspSource
from surehand.perception.belief.belief import Belief
from surehand.perception.grounding.base import Grounder
from surehand.perception.grounding.loading import make_grounder
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.plugins import own_part
from surehand.robot.frame import Frame
from surehand.robot.operator import Operator
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot, check_members, is_simulated, senses_force
from surehand.robot.safety.zones import for_planning
from surehand.skills.policy.layout import PolicyLayout, cameras_of, load_layout
from surehand.skills.policy.source import make_source
from surehand.skills.registry import Registry
from surehand.skills.tool import Option, Tool
from surehand.skills.tools.policy import TryPolicy

Order = str | Goal | Sequence[Goal]


class Notice(UserWarning):
    """A warning about a controller's setup. Each result's `notes` repeat it."""


class ToolsWithdrawn(Notice):
    """A warning that some tools were removed, because the robot lacks a sensor that they need."""


class PolicyUnreachable(Notice):
    """A warning that a learned policy's server did not answer."""


class Controller:
    """Carries out instructions on one robot. With only a profile, it can only assess. docs/api.md has each argument."""

    def __init__(
        self,
        robot: Robot | Profile,
        gate: str | Path | Policy | StoredGate = "threshold",
        *,
        alpha: float | None = None,
        alpha_final: float | None = None,
        budget: int = DEFAULT_BUDGET,
        grasps: GraspSource | str | None = None,
        segmenter: Segmenter | str | None = None,
        grounder: Grounder | str | Path | None = None,
        operator: Operator | None = None,
        tools: Iterable[Tool[Any] | str] = (),
        without: Iterable[str] = (),
        learner: Learner | None = None,
        taught: str | Path | None = None,
        memory: bool = False,
        operator_cost: float = 0.0,
        policy: object = None,
        policy_layout: PolicyLayout | str | Path | None = None,
    ) -> None:
        robot = Standstill.at_home(robot) if isinstance(robot, Profile) else robot
        check_members(robot, "Only to assess frames, give surehand.load_profile(...) in its place.")
        if learner is not None and not isinstance(learner, Learner):
            raise InputError(f"learner must be a surehand.Learner(folder), not {learner!r}.")
        if not isinstance(memory, bool):
            raise InputError(f"memory must be True or False, not {memory!r}.")
        if policy is not None and isinstance(robot, Standstill):
            raise InputError("A policy does nothing with only a profile, which can only assess. Give a robot.")
        self._keeper = Keeper() if memory else None
        self.robot, self._learner, self._gate = robot, learner, load_if_stored(gate)
        connected = not (is_simulated(robot) or isinstance(robot, Standstill))
        self._setup = Setup(
            make_gate(self._gate, alpha, alpha_final),
            Registry(tools, without, senses_force(robot)),
            make_grounder(grounder, taught),
            None if segmenter is None else own_part("segmenter", segmenter, ("frame",)),
            None if grasps is None else own_part("grasps", grasps, ("points", "gripper")),
            budget,
            operator,
            may_switch=connected and grounder is None and taught is None,
            operator_cost=operator_cost,
        )
        if (notice := self._setup.registry.notice) is not None:
            warnings.warn(notice, ToolsWithdrawn, stacklevel=2)
        if policy is not None:
            self._setup = _with_policy(self._setup, robot.profile, policy, load_layout(policy_layout))
        elif policy_layout is not None:
            raise InputError("A policy's layout was given, but no policy. Give both, or neither.")
        if (notice := self._setup.policy_notice) is not None and isinstance(policy, str):
            warnings.warn(notice, PolicyUnreachable, stacklevel=2)

    def run(
        self,
        instruction: Order,
        on_call: Callable[[Call], None] | None = None,
        *,
        record: str | Path | None = None,
        order_id: str | None = None,
    ) -> Result:
        """Carry out an instruction, given as words or as goals. `on_call` gets each `Call` as soon as it returns.

        `record` is a new folder for this run. It gets `trace.jsonl`, written as the run goes, and the record that
        `replay` needs. `order_id` is your own name for the job; the result and the trace carry it.
        """
        if isinstance(self.robot, Standstill):
            self.robot.refuse()
        trace_file.check_order_id(order_id)
        trace = None if record is None else TraceWriter(Path(record), order_id)
        episode = episode_of(self, instruction, record, trace)
        episode.setup.load()
        if trace is None:
            started_at = wall_clock()
            result = replace(play(episode, on_call), order_id=order_id, started_at=started_at)
        else:
            with trace.completing(lambda: episode.result):
                result = trace.stamped(play(episode, on_call))
        learn_from(self, result)
        return result

    def forget(self) -> None:
        """Forget what earlier runs saw, so that the next run starts as the first did. Without memory, do nothing."""
        if self._keeper is not None:
            self._keeper.forget()

    def assess(
        self,
        frames: Frame | Iterable[Frame],
        text: Order,
        *,
        joints: ArrayLike | None = None,
        gripper_width: float | None = None,
    ) -> Assessment:
        """Assess the frames, given oldest first, and say what to do next. Nothing moves, and memory plays no part.

        `joints` (radians) and `gripper_width` (metres) default to the robot's current state. With only a profile, they
        default to the home pose and an open gripper.
        """
        robot, setup = Standstill(self.robot.profile, self.robot.state()).but(joints, gripper_width), setup_of(self)
        episode = Episode(robot, text, replace(setup, operator=setup.operator or getattr(self.robot, "operator", None)))
        episode.observe(_in_order(frames))
        choice, call = _choice(episode)
        # Internal calls work on the belief, which the caller cannot reach, so they are made here.
        while call is not None and setup.registry[call.tool].kind == "internal" and episode.result is None:
            episode.step(choice)
            choice, call = _choice(episode)
        commits = call is None and choice in (Action.COMMIT, Action.RETRY) and episode.decision().allows(choice)
        decision = "gather" if call else "commit" if commits else "give_up"
        return replace(episode.assessment_for(choice), next_call=call, decision=decision)


def quietly() -> warnings.catch_warnings:
    """Suppress the warnings about a controller's setup, for a caller that shows `Setup.notes` itself."""
    return warnings.catch_warnings(action="ignore", category=Notice)


def _with_policy(setup: Setup, profile: Profile, policy: object, layout: PolicyLayout) -> Setup:
    """Return the setup with the tool that runs a learned policy, or raise `InputError`."""
    if any(tool.name.lower() == TryPolicy.name.lower() for tool in setup.registry):
        raise InputError(f"A learned policy runs as the tool {TryPolicy.name}. Give your own tool another name.")
    cameras_of(layout, profile)
    source = make_source(policy, layout, len(profile.joints))
    return replace(setup.with_policy(TryPolicy(source, layout)), policy_notice=source.notice)


def _in_order(frames: Frame | Iterable[Frame]) -> list[Frame]:
    given = list(frames) if isinstance(frames, Iterable) else [frames]
    if not given or not all(isinstance(frame, Frame) for frame in given):
        raise InputError("assess needs one or more surehand.Frame objects, such as robot.capture() returns.")
    if not all(earlier.time <= later.time for earlier, later in pairwise(given)):
        raise InputError(f"Give the frames oldest first; their times are {[frame.time for frame in given]}.")
    return given


def _choice(episode: Episode) -> tuple[Any, Option | None]:
    """Return the gate's choice, and the tool call that the choice stands for, if any."""
    hopeless = episode.assessment.blind or episode.setup.unweighable(episode.goals)
    choice: Any = Action.GIVE_UP if hopeless else episode.gate_choice()
    return choice, choice if isinstance(choice, Option) else episode.decision().offered.get(choice)


def setup_of(controller: Controller) -> Setup:
    """Return the controller's setup, adapted by what its learner has learnt so far."""
    learner = controller._learner
    return controller._setup if learner is None else learner._adapted(controller._setup, controller.robot)


def episode_of(
    controller: Controller,
    instruction: Order,
    record: str | Path | None = None,
    *listening: Listener | None,
    **settings: Any,
) -> Episode:
    """Return an episode that has not started, for a caller that steps it. Unknown words raise `InputError`.

    `record` is a folder in which to record the episode, and the listeners receive its events. `settings` replace
    fields of the controller's `Setup`.
    """
    setup, listeners = replace(setup_of(controller), **settings), [each for each in listening if each]
    robot, keeper = controller.robot, controller._keeper
    memory = None if keeper is None else keeper.aged(robot)
    belief = Belief(for_planning(robot.profile), memory)
    for listener in listeners:
        robot = listener.oversee(robot)
    if record is not None:
        recording = Recording(robot, new_record(Path(record)), controller._gate, memory)
        robot, listeners, setup = recording.robot, [*listeners, recording], recording.overhearing_policy(setup)
    if keeper is not None:
        listeners.append(Keeping(keeper, belief))
    return Episode(robot, instruction, setup, belief, listeners)


def learn_from(controller: Controller, result: Result) -> None:
    """Add the result to the policy's trust and to the learner, if there are any. Dry runs teach nothing."""
    carry_trust(controller, result)
    if controller._learner is not None and not getattr(controller.robot, "dry_run", False):
        try:
            controller._learner._record(result, controller._setup, controller.robot)
        except (OSError, InputError) as error:  # the robot has acted, so the caller must still get the result
            warnings.warn(f"Nothing was learnt from this episode: {error}", RuntimeWarning, stacklevel=3)


def carry_trust(controller: Controller, result: Result) -> None:
    """Let the controller's next episode start from what this one showed of its policy, unless it was a dry run."""
    if (policy := controller._setup.policy) is not None and not getattr(controller.robot, "dry_run", False):
        controller._setup = controller._setup.trusting(policy.trust.after(*result.policy_tries))


def play(episode: Episode, on_call: Callable[[Call], None] | None = None) -> Result:
    """Step an episode to its end under its gate. If this raises, the arm is stopped and the episode has its result."""
    told = 0
    try:
        episode.start()
        while episode.result is None:
            episode.advance()
            for call in episode.ledger.calls[told:] if on_call else ():
                on_call(call)  # type: ignore[misc]
            told = len(episode.ledger.calls)
    except BaseException as error:  # neither Ctrl-C nor a bug in a user's part may leave the arm moving
        episode.abort(error)
        raise
    return episode.result
