"""Writes a record. `Recorder` logs the robot's commands and replies, and `Recording` the choices and their results.

`episode_of(controller, instruction, record=folder)` sets up both. If writing fails, for instance on a full disk, the
record ends with a warning and the run continues, because the robot may be in the middle of a task.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from surehand.controller.listener import Listener
from surehand.controller.recording import memory_file, record_file, record_parts
from surehand.controller.results.trace import Call, Result
from surehand.controller.setup import Setup
from surehand.errors import InputError, RobotError
from surehand.forking import SharedOnFork
from surehand.perception.belief.memory import Memory
from surehand.robot.frame import Frame
from surehand.robot.operator import NONE_OF_THEM, Operator, Question
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import (
    OPTIONAL_MEMBERS,
    Robot,
    RobotState,
    Streamer,
    capture_with,
    identity_of,
    is_simulated,
    streaming,
)
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import Trajectory
from surehand.skills.policy.source import PolicyFailure, Source

Faults = Mapping[str, type[RobotError]]


class Recorder:
    """A `Robot` that forwards every call, and logs the call and its reply. It must be outside the `Guard`."""

    def __init__(self, robot: Robot, writer: record_file.Writer, faults: Faults | None = None) -> None:
        """`faults` names further kinds of `RobotError` that the record must tell apart."""
        self._faults: Faults = {"dry_run": DryRun, **(faults or {})}
        self._robot, self._writer, self._broken = robot, writer, False
        self.ends_in_fault = False
        self.streams = False
        """Whether the record's start line allows for streams."""
        self.identity = identity_of(robot)
        self.simulated = is_simulated(robot)

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONAL_MEMBERS:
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
        with self.request("capture", ()):
            frame = self._robot.capture()
        self._write(partial(self._writer.add_frame, frame))
        return frame

    def capture_from(self, name: str) -> Frame:
        name = self.profile.camera_name(name)
        with self.request("capture_from", (), camera=name):
            frame = capture_with(self._robot, name)
        self._write(partial(self._writer.add_frame, frame))
        return frame

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        with self.request("follow", record_file.motion_summary(trajectory, max_force)):
            arrived = self._robot.follow(trajectory, max_force)
        self.note("reply", value=bool(arrived))
        return arrived

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        robot = self._streamer()
        with self.request("stream", [start, *record_file.motion_summary(trajectory, max_force)]):
            taken = robot.stream(trajectory, max_force, start)
        self.note("reply", value=bool(taken))
        return taken

    def wait_stream(self, until: float | None) -> bool:
        robot = self._streamer()
        with self.request("wait_stream", () if until is None else (until,)):
            free = robot.wait_stream(until)
        self.note("reply", value=bool(free))
        return free

    def grip(self, width: float, force: float) -> None:
        with self.request("grip", (width, force)):
            self._robot.grip(width, force)
        self.note("reply", value=None)

    def stop(self) -> None:
        """Stop the robot.

        The call is not logged, because it may come from any thread and must not wait for the disk.
        """
        self._robot.stop()

    def ask(self, operator: Operator, question: Question) -> int | None:
        with self.request("ask", sorted(question.candidates)):
            answer = operator(question)
        valid = (*question.candidates, NONE_OF_THEM)
        self.note("reply", value=next((int(number) for number in valid if number == answer), None))
        return answer

    def note(self, what: str, /, **values: Any) -> None:
        self.ends_in_fault = what == "fault"
        self._write(partial(self._writer.add, {"type": what, **values}))

    def stop_recording(self) -> None:
        """Write nothing further to the record."""
        self._broken = True

    @contextmanager
    def request(self, what: str, values: Sequence[float], **named: Any) -> Iterator[None]:
        """Log a command before the block sends it, and any fault of the block. The caller notes the reply."""
        self.note(what, numbers=list(values), **named)
        with self._noting_faults():
            yield

    def _streamer(self) -> Streamer:
        if not self.streams or (robot := streaming(self._robot)) is None:
            raise RobotError("In a recorded run, only a policy streams. Move the robot with follow.")
        return robot

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except RobotError as error:
            kind = next((name for name, each in self._faults.items() if isinstance(error, each)), "fault")
            self.note(kind, message=str(error))
            raise

    def _write(self, write: Callable[[], None]) -> None:
        if self._broken:
            return
        # The flag stays set if the write is interrupted, because every later checksum would be wrong.
        self._broken = True
        try:
            write()
            self._broken = False
        except OSError as error:
            warnings.warn(f"The record in {self._writer.folder} ends here: {error}", RuntimeWarning, stacklevel=2)


@dataclass(frozen=True)
class _LoggedSource(SharedOnFork):
    """A learned policy whose replies are logged. What it was shown follows from the frames and states before."""

    source: Source
    recorder: Recorder

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def digest(self) -> str:
        return self.source.digest

    def actions(self, observation: Mapping[str, Any], first: bool) -> Array:
        try:
            with self.recorder.request("policy", [int(first)]):
                actions = self.source.actions(observation, first)
        except PolicyFailure as failure:
            self.recorder.note("reply", value=None, failure=(failure.status, str(failure)))
            raise
        self.recorder.note("reply", value=None, actions=actions)
        return actions


class Recording(Listener):
    """Writes an episode's choices, calls and result into its record. Nothing is written until the episode starts."""

    def __init__(
        self, robot: Robot, folder: Path, given_gate: object, memory: Memory | None = None, faults: Faults | None = None
    ) -> None:
        """Record into a new folder. `given_gate` is the name, stored gate or policy that the gate was made from."""
        self._folder, self._given_gate, self._memory, self._cut_short = folder, given_gate, memory, False
        self.robot = Recorder(robot, record_file.Writer(folder), faults)
        """The robot that the episode must use."""
        self._streams = streaming(robot) is not None

    def starting(self, instruction: str, setup: Setup) -> None:
        self.begin(instruction, setup)

    def begin(self, instruction: str, setup: Setup, **further: str) -> None:
        """Make the folder and write the start line, with any `further` keys."""
        try:
            self._folder.mkdir(parents=True)
            first = record_parts.pack(self._folder, self.robot, instruction, setup, self._given_gate) | further
            if self._memory is not None:
                first["memory"] = memory_file.write(self._folder, self._memory)
            if self._streams and setup.policy is not None:
                first["streams"] = self.robot.streams = True
            first["version"] = record_file.format_of(first)
        except OSError as error:
            self.robot.stop_recording()
            raise InputError(f"Cannot record into {self._folder}: {error.strerror}. Choose another folder.") from None
        self.robot.note(first.pop("type"), **first)

    def overhear(self, operator: Operator) -> Operator:
        return partial(self.robot.ask, operator)

    def overhearing_policy(self, setup: Setup) -> Setup:
        """Return the setup that the episode must use, in which the replies of any learned policy are logged."""
        if (policy := setup.policy) is None:
            return setup
        return setup.with_policy(replace(policy, source=_LoggedSource(policy.source, self.robot)))

    def chose(self, choice: Mapping[str, Any]) -> None:
        self.robot.note("choice", **choice)

    def called(self, call: Call) -> None:
        self.robot.note("call", **call.to_dict())

    def aborting(self, cause: BaseException) -> None:
        self._cut_short = not isinstance(cause, RobotError) or not self.robot.ends_in_fault

    def ended(self, result: Result) -> None:
        self.robot.note("result", outcome=result.outcome, message=result.message, cut_short=self._cut_short)


def new_record(folder: Path) -> Path:
    """Return where the record in a run's folder goes, or raise `InputError` if there is one already."""
    if (record := folder / record_file.FOLDER).exists():
        raise InputError(f"{folder} already holds a record. Give each run a folder of its own.")
    return record
