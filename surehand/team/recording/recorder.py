"""Writes a team's record. A member learns only through its robot and its station, so each is recorded alone."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from surehand.controller.gates.base import Gate, Rule
from surehand.controller.gates.decision import Choice, Commit, Decision
from surehand.controller.recording import record_file
from surehand.controller.recording.record_parts import GATE
from surehand.controller.recording.recorder import Recorder, Recording, new_record
from surehand.controller.setup import Setup
from surehand.errors import InputError, RobotError
from surehand.skills.tool import Option
from surehand.team.gates import RULES, TeamGate
from surehand.team.gates.actions import TeamDecision
from surehand.team.gates.stored import write_weights
from surehand.team.mail.mailbox import Event
from surehand.team.mail.messages import Message
from surehand.team.members.member import Post
from surehand.team.recording.record_file import TeamStart, folder_of
from surehand.team.result import TeamResult
from surehand.team.run import Crew
from surehand.team.space.interlock import Obstructed
from surehand.team.station import Awaited, PickPaths, Station
from surehand.version import __version__

FAULTS = {"obstructed": Obstructed}
"""The errors of a team's robot that a member tells from other faults, by their names in the record."""


class TeamRecording:
    def __init__(self, folder: Path, crew: Crew, gate: TeamGate, own_gates: Sequence[object]) -> None:
        """Record into `folder/record`. `own_gates` are what the members' own gates were made from."""
        self._folder, self._crew, self._gate, self._own_gates = new_record(folder), crew, gate, own_gates
        self._writer = record_file.Writer(self._folder)
        self._members: list[_MemberRecording] = []

    def adapt(self, post: Post) -> Post:
        """Return a member's post, changed so that everything which passes through it is recorded."""
        number = len(self._members) + 1
        recording = _MemberRecording(post, folder_of(self._folder, number), self._own_gates[number - 1])
        self._members.append(recording)
        recorder, gate = recording.robot, post.setup.gate
        return replace(
            post,
            robot=recorder,
            station=_RecordedStation(post.station, recorder),
            setup=replace(post.setup, gate=replace(gate, new_rule=partial(_recorded_rule, gate, recorder))),
            choose=partial(_recorded_decision, post.choose, recorder),
            listeners=(*post.listeners, recording),
        )

    def begin(self, instruction: str) -> None:
        """Write the first lines, or raise `InputError`. Call this before any arm moves."""
        crew, gate = self._crew, self._gate
        start = TeamStart(
            type="start",
            version=record_file.TEAM_FORMAT,
            surehand=__version__,
            instruction=instruction,
            arms=len(self._members),
            gate=gate.name,
            gate_kind="stored" if gate.weights else "built-in" if gate.rule in RULES else "own",
            rule=gate.rule,
            broadcasts=gate.broadcasts,
            timeout=crew.timeout,
            trust=dict(crew.trust),
        )
        try:
            self._folder.mkdir(parents=True)
            self._writer.add(start.model_dump())
            if gate.weights:
                (self._folder / GATE).mkdir()
                write_weights(self._folder / GATE, gate.weights, {})
        except OSError as error:
            raise InputError(f"Cannot record into {self._folder}: {error.strerror}. Choose another folder.") from None
        for member in self._members:
            member.begin(instruction, member.setup, arm=member.name)

    def end(self, result: TeamResult, cut_short: bool) -> None:
        """`cut_short` says that something which a replay cannot repeat, such as Ctrl-C, decided the outcome."""
        for member in self._members:
            member.robot.stop_recording()
        cut_short = cut_short or self._members[0].cut_short
        try:
            self._writer.add(
                {"type": "result", "outcome": result.outcome, "message": result.message, "cut_short": cut_short}
            )
        except OSError as error:  # the arms have acted, so the caller must still get the result
            warnings.warn(f"The record in {self._folder} lacks its end: {error}", RuntimeWarning, stacklevel=2)


class _MemberRecording(Recording):
    """The listener of all of a member's episodes. The record begins with the run, and choices are noted when made."""

    def __init__(self, post: Post, folder: Path, given_gate: object) -> None:
        super().__init__(post.robot, folder, given_gate, faults=FAULTS)
        self.name, self.setup = post.seat.name, post.setup

    @property
    def cut_short(self) -> bool:
        return self._cut_short

    def starting(self, instruction: str, setup: Setup) -> None:
        pass

    def chose(self, choice: Mapping[str, Any]) -> None:
        pass


@dataclass(frozen=True)
class _RecordedStation:
    station: Station
    recorder: Recorder

    def send(self, message: Message) -> None:
        with self.recorder.request("send", (), detail=message.model_dump(mode="json")):
            self.station.send(message)
        self.recorder.note("reply", value=None)

    def next(self, awaited: Awaited, pick: PickPaths | None = None) -> Event | None:
        """A look into an empty mailbox is not recorded, so that another gate may look more or less often."""
        if awaited == "nothing":
            try:
                if (event := self.station.next(awaited, pick)) is None:
                    return None
            except RobotError:
                with self.recorder.request("next", (), detail=awaited):  # notes the fault
                    raise
            self.recorder.note("next", numbers=[], detail=awaited)
        else:
            with self.recorder.request("next", (), detail=awaited):
                event = self.station.next(awaited, pick)
        self.recorder.note("reply", value=None, event=event and event.model_dump(mode="json"))
        return event

    def release(self, when_out: bool = False) -> None:
        self.station.release(when_out)


def _recorded_decision(choose: Callable[[TeamDecision], int], recorder: Recorder, decision: TeamDecision) -> int:
    action = choose(decision)
    recorder.note("decision", action=int(action))
    return action


def _recorded_rule(gate: Gate, recorder: Recorder) -> Rule:
    """Return the rule of a member's own gate. All its choices are noted, since the team's gate sees each."""
    rule = gate.new_rule()

    def recorded(decision: Decision) -> Choice:
        choice = rule(decision)
        made = {"tool": choice.tool} if isinstance(choice, Option) else {"action": _number(choice)}
        arguments = dict(choice.arguments) if isinstance(choice, Option | Commit) else {}
        recorder.note("choice", by_gate=True, instruction="", arguments=arguments, **made)
        return choice

    return recorded


def _number(choice: Any) -> int:
    """Return an action's number, or -1 for whatever else a user's gate has returned."""
    return int(choice) if hasattr(choice, "__index__") else -1
