"""Recording: `Recorder` keeps what a robot is told and says, and `RecordedEpisode` what was chosen and came of it.

`episode_of(controller, instruction, record=folder)` sets both up. A record that can no longer be written, on a full
disk for instance, ends with a warning: the robot may be in the middle of a task, and carries on.
"""

import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from surehand.controller.episode import Episode
from surehand.controller.gates.base import Choice
from surehand.controller.recording import record_file, record_parts
from surehand.controller.results.trace import Outcome
from surehand.controller.setup import Setup
from surehand.errors import InputError, RobotError
from surehand.robot.frame import Frame
from surehand.robot.operator import Operator, Question
from surehand.robot.profile import Profile
from surehand.robot.protocol import OPTIONAL, Robot, RobotState, identity_of, is_simulated
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import Trajectory
from surehand.skills.tool import Option, ToolResult


class Recorder:
    """A `Robot` that passes every call on, and writes it and its reply into a record. Put it above the `Guard`."""

    def __init__(self, robot: Robot, writer: record_file.Writer) -> None:
        self._robot, self._writer, self._broken = robot, writer, False
        self.ends_in_fault = False
        self.identity = identity_of(robot)
        self.simulated = is_simulated(robot)

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONAL:
            raise AttributeError(f"A Recorder has no {name!r}: it passes on only the Robot protocol.")
        return getattr(self._robot, name)

    @property
    def profile(self) -> Profile:
        return self._robot.profile

    def state(self) -> RobotState:
        with self._noting_faults():
            state = self._robot.state()
        self.note("state", joints=state.joints, gripper_width=state.gripper_width, force=state.force, time=state.time)
        return state

    def capture(self) -> Frame:
        with self._request("capture", ()):
            frame = self._robot.capture()
        self._write(partial(self._writer.add_frame, frame))
        return frame

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        with self._request("follow", record_file.outline(trajectory, max_force)):
            arrived = self._robot.follow(trajectory, max_force)
        self.note("reply", value=bool(arrived))
        return arrived

    def grip(self, width: float, force: float) -> None:
        with self._request("grip", (width, force)):
            self._robot.grip(width, force)
        self.note("reply", value=None)

    def stop(self) -> None:
        """Not recorded: it may come from any thread, and must not wait for a disk."""
        self._robot.stop()

    def ask(self, operator: Operator, question: Question) -> int | None:
        with self._request("ask", sorted(question.candidates)):
            answer = operator(question)
        self.note("reply", value=next((int(number) for number in question.candidates if number == answer), None))
        return answer

    def note(self, what: str, /, **values: Any) -> None:
        self.ends_in_fault = what == "fault"
        self._write(partial(self._writer.add, {"type": what, **values}))

    def give_up(self) -> None:
        """Write no more."""
        self._broken = True

    @contextmanager
    def _request(self, what: str, values: Sequence[float]) -> Iterator[None]:
        self.note(what, numbers=list(values))
        with self._noting_faults():
            yield

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except RobotError as error:
            self.note("dry_run" if isinstance(error, DryRun) else "fault", message=str(error))
            raise

    def _write(self, write: Callable[[], None]) -> None:
        if self._broken:
            return
        self._broken = True  # and stays so if the write is interrupted, since a later line would not follow from it
        try:
            write()
            self._broken = False
        except OSError as error:
            warnings.warn(f"The record in {self._writer.folder} ends here: {error}", RuntimeWarning, stacklevel=2)


class RecordedEpisode(Episode):
    """Nothing is written until it starts."""

    def __init__(self, robot: Robot, instruction: str, setup: Setup, folder: Path, given_gate: object) -> None:
        """The record goes into `folder/record`. `given_gate` is what `setup.gate` was made from."""
        self._folder, self._given_gate = folder / record_file.FOLDER, given_gate
        self._recorder = Recorder(robot, record_file.Writer(self._folder))
        self._calls_noted, self._by_gate, self._within, self._cut_short = 0, False, False, False
        super().__init__(self._recorder, instruction, setup)
        if self._folder.exists():
            raise InputError(f"{folder} already holds a record. Give each run a folder of its own.")

    def start(self) -> None:
        try:
            self._folder.mkdir(parents=True)
            first = record_parts.pack(self._folder, self.robot, self.instruction, self.setup, self._given_gate)
        except OSError as error:
            self._recorder.give_up()
            raise InputError(f"Cannot record into {self._folder}: {error.strerror}. Choose another folder.") from None
        self._recorder.note(first.pop("type"), **first)
        super().start()

    def situate(self) -> None:
        super().situate()
        if self.situation.operator is not None:  # here, since a certificate knows the set-up's operator by its source
            self.situation.operator = partial(self._recorder.ask, self.situation.operator)

    def advance(self) -> None:
        self._by_gate = True
        try:
            super().advance()
        finally:
            self._by_gate = False

    def step(self, action: Choice) -> None:
        if isinstance(action, Option):
            chosen: dict[str, Any] = {"tool": action.tool, "arguments": dict(action.arguments)}
        else:
            chosen = {"action": int(action) if isinstance(action, numbers.Integral) else -1}
        with self._choosing(chosen):
            super().step(action)

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        with self._choosing({"tool": str(name), "arguments": dict(arguments), "is_step": False}):
            return super().call(name, arguments)

    def abort(self, cause: BaseException) -> None:
        self._cut_short = not isinstance(cause, RobotError) or not self._recorder.ends_in_fault
        super().abort(cause)

    def end(self, outcome: Outcome, message: str) -> None:
        if self.result is None:
            super().end(outcome, message)
            self._note_calls()
            self._recorder.note("result", outcome=outcome, message=message, cut_short=self._cut_short)

    @contextmanager
    def _choosing(self, chosen: dict[str, Any]) -> Iterator[None]:
        """A step may make a call, which is then no choice of its own."""
        within, self._within = self._within, True
        try:
            if not within:
                self._recorder.note("choice", by_gate=self._by_gate, instruction=self.instruction, **chosen)
            yield
        finally:
            self._within = within
        self._note_calls()

    def _note_calls(self) -> None:
        for call in self.ledger.calls[self._calls_noted :]:
            self._calls_noted += 1
            self._recorder.note("call", **call.to_dict())
