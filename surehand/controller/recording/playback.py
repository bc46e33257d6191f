"""A `Robot` that answers from a record, for as long as it is told what the recorded one was told."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surehand.controller.recording.record_file import RESTORE, Entry, Fault, Reply, Request, State, outline, read_frame
from surehand.errors import InputError, RobotError
from surehand.robot.frame import Frame
from surehand.robot.operator import Question
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import Trajectory

# Another gate reads the state at other moments, so its motions start from other samples of a real arm's noise.
SAME_JOINTS, SAME_WIDTH, SAME_SHARE = 0.005, 0.001, 0.05  # radians, metres, and a share of a force or a duration


class Unrecorded(Exception):
    """The record holds no answer to this. It is no `RobotError`, which would end the episode with an outcome."""

    def __init__(self, at_end: bool) -> None:
        super().__init__("not in the record")
        self.at_end = at_end
        """The record has run out, and does not show that the run did anything else."""


class Playback:
    def __init__(self, folder: Path, profile: Profile, entries: Sequence[Entry], senses_force: bool) -> None:
        self.profile, self.senses_force = profile, senses_force
        self._folder, self._entries, self._next = folder, entries, 0
        self._state: State | None = None

    @property
    def exhausted(self) -> bool:
        """Whether it has been told all that the recorded robot was."""
        return self._find(Request) is None

    def catch_up(self, index: int) -> None:
        """Pass over the states that were read before this entry, by someone who is not replayed."""
        while (found := self._find(State, Request, Fault)) is not None and found < index:
            if not isinstance(entry := self._entries[found], State):
                break
            self._state, self._next = entry, found + 1

    def state(self) -> RobotState:
        """The recorded ones in turn; then the last again, until the robot is told something."""
        if (found := self._find(State, Request, Fault)) is not None:
            if not isinstance(entry := self._entries[found], Request):
                self._next = found + 1
            if isinstance(entry, Fault):
                raise RobotError(entry.message)
            self._state = entry if isinstance(entry, State) else self._state
        if (state := self._state) is None:
            raise Unrecorded(at_end=found is None)
        if len(state.joints) != len(self.profile.joints):
            raise InputError(f"The states in the record in {self._folder} are not of its profile's arm. {RESTORE}")
        return RobotState(np.array(state.joints), state.gripper_width, np.array(state.force), state.time)

    def capture(self) -> Frame:
        return read_frame(self._folder, self._reply("capture", [], []))

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        told = outline(trajectory, max_force)
        tolerances = [SAME_SHARE * told[0], SAME_SHARE * told[1], *[SAME_JOINTS] * (len(told) - 2)]
        return bool(self._reply("follow", told, tolerances).value)

    def grip(self, width: float, force: float) -> None:
        self._reply("grip", [width, force], [SAME_WIDTH, SAME_SHARE * force])

    def stop(self) -> None:
        """Nothing moves."""

    def answer(self, question: Question) -> int | None:
        return self._reply("ask", sorted(question.candidates), [0] * len(question.candidates)).value

    def _reply(self, what: str, told: Sequence[float], tolerances: Sequence[float]) -> Reply:
        if (found := self._find(Request)) is None:
            raise Unrecorded(at_end=True)
        request = self._entries[found]
        assert isinstance(request, Request)
        alike = request.type == what and len(request.numbers) == len(told)
        if not (alike and (np.abs(np.subtract(request.numbers, told)) <= tolerances).all()):
            raise Unrecorded(at_end=False)
        self._next, self._state = found + 1, None
        if (found := self._find(Reply, Fault, Request)) is None or isinstance(reply := self._entries[found], Request):
            raise Unrecorded(at_end=True)
        self._next = found + 1
        if isinstance(reply, Fault):
            raise (DryRun if reply.type == "dry_run" else RobotError)(reply.message)
        assert isinstance(reply, Reply)
        return reply

    def _find(self, *kinds: type) -> int | None:
        return next((k for k in range(self._next, len(self._entries)) if isinstance(self._entries[k], kinds)), None)
