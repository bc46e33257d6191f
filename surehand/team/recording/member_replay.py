"""`MemberReplay` runs one member of a team alone, against its own record, and compares the two."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from surehand.controller import replay as single
from surehand.controller.gates.decision import Choice, Commit
from surehand.controller.recording import record_file, record_parts
from surehand.controller.recording.playback import Unrecorded
from surehand.controller.recording.record_file import Chosen, Decided, Ended, Reply, Request
from surehand.controller.results.trace import Call
from surehand.errors import RobotError
from surehand.skills.tool import INTERNAL_CALL_SECONDS, Option
from surehand.team.gates import TeamGate
from surehand.team.gates.actions import TeamAction, TeamDecision
from surehand.team.members.episode import MemberEpisode
from surehand.team.members.leader import Leader
from surehand.team.members.member import Member, Post
from surehand.team.members.peer import Peer
from surehand.team.recording.playback import MemberPlayback, differences
from surehand.team.run import checked_choice
from surehand.team.space.table import Seat, Table

_WAITS = {"nothing": "read its mail", "mail": "wait for a message", "turn": "wait for its turn", "start": "start"}
_INTENTIONS: dict[int | None, str] = {TeamAction.WAIT: "wait for a peer", TeamAction.GIVE_UP: "give up"}
T = TypeVar("T")


@dataclass(frozen=True)
class TeamParting(single.Parting):
    """`call` counts the calls of one arm."""

    arm: str
    time: float
    """Seconds from the start of the run."""


class MemberReplay:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.start, self._entries = record_file.read_log(folder)
        profile = record_parts.unpack_profile(folder, self.start)
        self.robot = MemberPlayback(folder, profile, self._entries, self.start.senses_force)
        self._unanswered: Unrecorded | None = None
        self._notes: list[str] = []
        self._who = "the replay"
        self._action: int | None = None  # the gate's last choice

    def post(
        self,
        table: Table,
        seat: Seat,
        gate: TeamGate | None,
        broadcasts: bool,
        parts: Mapping[str, Any],
        thresholds: tuple[float | None, float | None],
    ) -> Post:
        """Return what the member is given. Without a `gate`, the recorded gate's choices are repeated."""
        parts = single.checked_parts(self.start, parts)
        single.check_frames(self._folder, self._entries)
        own_gate = record_parts.unpack_gate(self._folder, self.start)
        setup = single.recorded_setup(self.start, self.robot, parts, own_gate, *thresholds)
        if own_gate is None:
            choices = (_choice_in(entry) for entry in self._entries if isinstance(entry, Chosen))
            setup = replace(setup, gate=replace(setup.gate, new_rule=lambda: lambda decision: self._repeat(choices)))
            self._notes.append(repeated_note(f"{seat.name}'s own gate {self.start.gate!a}"))
        actions = (entry.action for entry in self._entries if isinstance(entry, Decided))
        self._who = "the replay" if gate is None else f"the gate {gate.name}"

        def choose(decision: TeamDecision) -> int:
            self._action = action = gate.choose(decision) if gate else self._repeat(actions)
            if gate is None and not decision.allows(action):
                raise Unrecorded(at_end=False)
            return action

        return Post(table, seat, self.robot, setup, self.robot, checked_choice(choose), broadcasts)

    def run(self, member: Member) -> None:
        self._member = member
        try:
            member.run()
        except Unrecorded as unanswered:
            self._unanswered = unanswered
        except RobotError as error:  # a recorded fault or stop, between two calls
            if isinstance(member, Leader):
                member.episode.abort(error)

    @property
    def episodes(self) -> list[MemberEpisode]:
        return self._member.episodes if isinstance(self._member, Peer) else [self._member.episode]

    @property
    def calls(self) -> list[Call]:
        calls = [call for episode in self.episodes for call in episode.ledger.calls]
        return calls if self._unanswered is None else single.marking_unrecorded(calls)

    @property
    def times(self) -> list[float]:
        """When each call was decided on. Unlike its own `time`, this leaves out what internal calls are charged."""
        times = []
        for episode in self.episodes:
            charged = 0.0
            for call in episode.ledger.calls:
                times.append(round(max(0.0, call.time - charged), 3))
                charged += INTERNAL_CALL_SECONDS * (call.kind == "internal" and call.result.ran)
        return times

    def notes(self, count: int) -> list[str]:
        """Return the notices about the replay, as far as its first `count` calls."""
        return [*self._notes, *single.notes_on(self.start, self._member.post.setup, self.calls[:count], self._entries)]

    def parting(self, run_completed: bool) -> TeamParting | None:
        """Return where the member first did otherwise than in the run, if it did."""
        unanswered, upcoming, unsent = self._unanswered or self.robot.parted, self.robot.upcoming, self.robot.unsent
        ending = self._ending if run_completed else None
        result = self._member.episode.result if isinstance(self._member, Leader) else None
        if unanswered is None and upcoming is None and (ending is None or not result or result.outcome == ending):
            return None
        if unanswered is not None and unanswered.at_end and ending is None:
            return None
        calls, name = self.calls, self._member.name
        call = calls[-1] if calls and calls[-1].result.status == "unrecorded" else None
        done = sum(each.kind == "external" for each in calls) - (call is not None)
        then = next(iter(single.external_calls(self._entries)[done:]), None)
        if unsent is not None and call is None:
            replayed = f"send {unsent.recipient} a message of the type {unsent.type}"
        elif call is not None:
            replayed = f"call {call.tool} to {call.contract.objective if call.contract else 'find something out'}"
        else:
            replayed = f"end as {result.outcome}" if result else _INTENTIONS.get(self._action, "do something else")
        if upcoming is not None and upcoming.type == "send" and not (then and then.tool in ("Consult", "Delegate")):
            recorded = f"send a message of the type {_type_of(upcoming)}"
        elif upcoming is not None and upcoming.type == "next" and (upcoming.detail != "turn" or then is None):
            recorded = _WAITS.get(str(upcoming.detail), "wait")
        elif then is not None:
            recorded = f"call {then.tool} to {then.objective}"
        else:
            recorded = f"end as {ending}" if ending and result else "send another command" if upcoming else "stop"
        commands = upcoming is not None and upcoming.type not in ("send", "next")
        if unsent is not None and upcoming is not None and _type_of(upcoming) == unsent.type:
            instead = f"but its message differs from the run's in: {', '.join(differences(unsent, upcoming.detail))}"
        elif commands and call and then and (call.tool, call.to_dict()["arguments"]) == (then.tool, then.arguments):
            instead = "as the run did, but by another motion or grip"
        else:
            instead = f"where the run went on to {recorded}"
        episode = self.episodes[-1] if self.episodes else None
        seen = call.assessment if call else getattr(episode, "assessment", None)
        sure = single.how_sure(seen, episode.setup.gate.thresholds) if episode and seen else "Before any assessment"
        why = f"{sure}, {self._who} would have {name} {replayed}, {instead}."
        time = self.times[-1] if call else episode.ledger.now - episode.ledger.started if episode and seen else 0.0
        return TeamParting(len(calls) + (call is None), recorded, replayed, why, name, round(time, 3))

    @property
    def _ending(self) -> str | None:
        """The first arm's outcome, or `over` for a peer. None if the member was cut off, as a killed peer is."""
        if isinstance(self._member, Leader):
            ended = next((entry for entry in self._entries if isinstance(entry, Ended)), None)
            return None if ended is None or ended.cut_short else ended.outcome
        exchanged = [entry for entry in self._entries if isinstance(entry, Request | Reply)]
        told = any(isinstance(each, Reply) and (each.event or {}).get("kind") == "over" for each in exchanged)
        return "over" if told and isinstance(exchanged[-1], Reply) else None

    def _repeat(self, recorded: Iterator[T]) -> T:
        if (choice := next(recorded, None)) is None:
            raise Unrecorded(at_end=self.robot.exhausted)
        return choice


def repeated_note(gate: str) -> str:
    return f"The choices of {gate}, which is code that you did not name, were repeated from the record."


def _choice_in(entry: Chosen) -> Choice:
    if entry.tool is not None:
        return Option(entry.tool, entry.arguments, 0.0, "")
    action = -1 if entry.action is None else entry.action
    return Commit(action, **entry.arguments) if entry.arguments else action


def _type_of(request: Request) -> str | None:
    return str(request.detail.get("type")) if isinstance(request.detail, dict) else None
