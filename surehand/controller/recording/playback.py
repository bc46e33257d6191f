"""A `Robot` that returns a record's replies for as long as it receives the recorded commands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from surehand.controller.recording.record_file import (
    RESTORE_HINT,
    Entry,
    Fault,
    RecordedPolicy,
    Reply,
    Request,
    State,
    motion_summary,
    read_frame,
)
from surehand.errors import InputError, RobotError
from surehand.forking import SharedOnFork
from surehand.robot.frame import Frame
from surehand.robot.operator import Question
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import Trajectory
from surehand.skills.policy.layout import BadChunk, PolicyLayout, checked_actions
from surehand.skills.policy.source import PolicyFailure
from surehand.skills.policy_trust import Trust
from surehand.skills.tools.policy import TryPolicy

# How far a command may differ from the record. Another gate reads the robot's state at other moments, so on a real
# arm its motions start from slightly different sensor readings. The units are radians, metres, and a share of a
# force or a duration.
JOINT_TOLERANCE, WIDTH_TOLERANCE, RELATIVE_TOLERANCE = 0.005, 0.001, 0.05
TIME_TOLERANCE = 0.05  # seconds on the robot's clock


class Unrecorded(Exception):
    """The record has no reply to a command. This is not a `RobotError`, so the episode does not get an outcome."""

    def __init__(self, at_end: bool) -> None:
        super().__init__("not in the record")
        self.at_end = at_end
        """True if the record ended here. False if the recorded run sent a different command."""


class Playback:
    faults: ClassVar[Mapping[str, type[RobotError]]] = {"dry_run": DryRun}
    """The errors that the record tells from a plain `RobotError`, by their names in it."""

    def __init__(self, folder: Path, profile: Profile, entries: Sequence[Entry], senses_force: bool) -> None:
        self.profile, self.senses_force = profile, senses_force
        self._folder, self._entries, self._next = folder, entries, 0
        self._state: State | None = None
        self.streams = False
        """Whether the recorded robot did."""

    @property
    def exhausted(self) -> bool:
        """Whether every recorded command has been replayed."""
        return self._find(Request) is None

    def catch_up(self, index: int) -> None:
        """Skip the states recorded before entry `index`. A caller that is not replayed, such as an agent, read them."""
        while (found := self._find(State, Request, Fault)) is not None and found < index:
            if not isinstance(entry := self._entries[found], State):
                break
            self._state, self._next = entry, found + 1

    def state(self) -> RobotState:
        """Return the recorded states in order, and then repeat the last state until the next command."""
        if (found := self._find(State, Request, Fault)) is not None:
            if not isinstance(entry := self._entries[found], Request):
                self._next = found + 1
            if isinstance(entry, Fault):
                raise RobotError(entry.message)
            self._state = entry if isinstance(entry, State) else self._state
        if (state := self._state) is None:
            raise Unrecorded(at_end=found is None)
        if len(state.joints) != len(self.profile.joints):
            raise InputError(
                f"The states in the record in {self._folder} do not match its profile's arm. {RESTORE_HINT}"
            )
        return RobotState(np.array(state.joints), state.gripper_width, np.array(state.force), state.time)

    def capture(self) -> Frame:
        return read_frame(self._folder, self._reply("capture", [], []))

    def capture_from(self, name: str) -> Frame:
        return read_frame(self._folder, self._reply("capture_from", [], [], self.profile.camera_name(name)))

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        command = motion_summary(trajectory, max_force)
        return bool(self._reply("follow", command, _tolerances(command)).value)

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        command = motion_summary(trajectory, max_force)
        return bool(self._reply("stream", [start, *command], [TIME_TOLERANCE, *_tolerances(command)]).value)

    def wait_stream(self, until: float | None) -> bool:
        command = [] if until is None else [until]
        return bool(self._reply("wait_stream", command, [TIME_TOLERANCE] * len(command)).value)

    def grip(self, width: float, force: float) -> None:
        self._reply("grip", [width, force], [WIDTH_TOLERANCE, RELATIVE_TOLERANCE * force])

    def stop(self) -> None:
        """Do nothing, since no arm is moving."""

    def answer(self, question: Question) -> int | None:
        return self._reply("ask", sorted(question.candidates), [0] * len(question.candidates)).value

    def chunk(self, layout: PolicyLayout, first: bool) -> Array:
        """Return the learned policy's next recorded actions, or raise its recorded failure."""
        reply = self._reply("policy", [int(first)], [0])
        if reply.failure is not None:
            raise PolicyFailure(*reply.failure)
        try:
            return checked_actions(layout, reply.actions, len(self.profile.joints))
        except BadChunk:
            raise InputError(f"A chunk in the record in {self._folder} does not fit its arm. {RESTORE_HINT}") from None

    def _reply(
        self, what: str, command: Sequence[float], tolerances: Sequence[float], camera: str | None = None
    ) -> Reply:
        """Return the reply to the next recorded command, or raise `Unrecorded` if the commands differ."""

        def is_same(request: Request) -> bool:
            same_kind = (request.type, request.camera) == (what, camera) and len(request.numbers) == len(command)
            return same_kind and bool((np.abs(np.subtract(request.numbers, command)) <= tolerances).all())

        return self._reply_if(is_same)

    def _reply_if(self, is_same: Callable[[Request], bool]) -> Reply:
        if (found := self._find(Request)) is None:
            raise Unrecorded(at_end=True)
        request = self._entries[found]
        assert isinstance(request, Request)
        if not is_same(request):
            raise Unrecorded(at_end=False)
        self._next, self._state = found + 1, None
        if (found := self._find(Reply, Fault, Request)) is None or isinstance(reply := self._entries[found], Request):
            raise Unrecorded(at_end=True)
        self._next = found + 1
        if isinstance(reply, Fault):
            raise self.faults.get(reply.type, RobotError)(reply.message)
        assert isinstance(reply, Reply)
        return reply

    def _find(self, *kinds: type) -> int | None:
        """Return the index of the next entry of one of these types, or None."""
        return next((k for k in range(self._next, len(self._entries)) if isinstance(self._entries[k], kinds)), None)


def _tolerances(motion: Sequence[float]) -> list[float]:
    """Return how far each number of a `motion_summary` may differ from the record."""
    return [RELATIVE_TOLERANCE * motion[0], RELATIVE_TOLERANCE * motion[1], *[JOINT_TOLERANCE] * (len(motion) - 2)]


def recorded_policy(playback: Playback, policy: RecordedPolicy) -> TryPolicy:
    """Return the run's learned policy as a tool that needs neither its code nor its server."""
    return TryPolicy(_PlayedSource(playback, policy.layout, policy.name), policy.layout, Trust(policy.tries))


@dataclass(frozen=True)
class _PlayedSource(SharedOnFork):
    playback: Playback
    layout: PolicyLayout
    name: str
    digest: str = "a record"

    def actions(self, observation: Mapping[str, Any], first: bool) -> Array:
        return self.playback.chunk(self.layout, first)
