"""`replay` repeats the decisions in the record of one arm or of a team. A team's members are replayed one by one."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surehand.controller import replay as single
from surehand.controller.gates.base import Policy
from surehand.controller.listener import ListenerFor
from surehand.controller.recording import record_file
from surehand.controller.recording.record_file import RESTORE_HINT
from surehand.controller.recording.record_parts import GATE
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call, line_prefix
from surehand.errors import InputError, pick
from surehand.goal import parse_goals
from surehand.instruction.spelling import quoting_plurals
from surehand.perception.analysis.grasps import GraspSource
from surehand.perception.grounding.base import Grounder
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.skills.tool import Tool
from surehand.team.gates import RULES, TeamGate, make_team_gate
from surehand.team.members.leader import Leader
from surehand.team.members.member import Post
from surehand.team.members.peer import Peer
from surehand.team.recording.member_replay import MemberReplay, repeated_note
from surehand.team.recording.record_file import TeamStart, folder_of, read_log
from surehand.team.space.table import Table


@dataclass(frozen=True, eq=False)
class TeamReplayed(single.Replayed):
    """`calls` are those of the first arm."""

    timed: tuple[tuple[float, str, Call], ...] = field(repr=False)
    """Each call of any arm, in the order of the decisions, after the second of the run and the arm's name."""
    members: Mapping[str, tuple[Call, ...]] = field(repr=False)

    def narration(self) -> list[str]:
        return [
            f"{line_prefix(time, call.assessment, arm)}{call.tool}"
            f"{f' to {call.contract.objective}' if call.contract else ''} -> {call.result.message}"
            for time, arm, call in self.timed
        ]

    def to_dict(self) -> dict[str, Any]:
        members = {name: [call.to_dict() for call in calls] for name, calls in self.members.items()}
        return {key: value for key, value in super().to_dict().items() if key != "timed"} | {"members": members}


def replay(
    folder: str | Path,
    gate: str | Path | Policy | None = None,
    *,
    alpha: float | None = None,
    alpha_final: float | None = None,
    grasps: GraspSource | str | None = None,
    segmenter: Segmenter | str | None = None,
    grounder: Grounder | str | Path | None = None,
    tools: Iterable[Tool[Any] | str] = (),
    on_call: Callable[[Call], None] | None = None,
    taught: str | Path | None = None,
) -> single.Replayed:
    """Perceive, assess and choose again from a run's record, with the recorded gate or another. See docs/commands.md.

    A record holds no code, so pass again any parts of your own that the run used. For a team, a part may also be a
    mapping from arms' names to their parts.
    """
    parts: dict[str, Any] = {"grasps": grasps, "segmenter": segmenter, "grounder": grounder, "taught": taught}
    return replay_any(Path(folder), gate, parts | {"tools": tools}, (alpha, alpha_final), on_call)


def replay_any(
    folder: Path,
    gate: str | Path | Policy | None,
    parts: Mapping[str, Any],
    thresholds: tuple[float | None, float | None],
    on_call: Callable[[Call], None] | None,
    listener_for: ListenerFor | None = None,
) -> single.Replayed:
    """Do as `replay` does. `parts` has its arguments that name the user's parts, and `thresholds` its two alphas."""
    (alpha, alpha_final), tools = thresholds, parts["tools"]
    if (home := _team_record(folder)) is None:
        return single.replay(
            folder, gate, alpha=alpha, alpha_final=alpha_final, on_call=on_call, listener_for=listener_for, **parts
        )
    parts = {**parts, "tools": tools if isinstance(tools, Mapping | str) else list(tools) or None}
    replayed = _replay_team(home, gate, parts, thresholds, listener_for)
    for _, _, call in replayed.timed:
        if on_call is not None:
            on_call(call)
    return replayed


def is_of_team(folder: Path) -> bool:
    return _team_record(folder) is not None


def records_in(folder: Path) -> list[Path]:
    """Return the folder of each arm's record."""
    if (home := _team_record(folder)) is None:
        return [record_file.locate(folder)]
    return [folder_of(home, number) for number in range(1, read_log(home)[0].arms + 1)]


def _team_record(given: Path) -> Path | None:
    """Return the folder of a team's record, given that of the run, the record or a member. None for a single arm."""
    home = record_file.locate(given)
    if "arm" in (first := record_file.first_line(home)):
        team = home.resolve().parent
        if not (team / record_file.LOG).is_file() or "arms" not in record_file.first_line(team):
            raise InputError(f"{home} is only one arm's part of a team's record. Give the folder of the whole run.")
        return team
    return home if "arms" in first else None


def _replay_team(
    home: Path,
    given_gate: str | Path | Policy | None,
    parts: Mapping[str, Any],
    thresholds: tuple[float | None, float | None],
    listener_for: ListenerFor | None,
) -> TeamReplayed:
    start, ending = read_log(home)
    replays = [MemberReplay(folder_of(home, number)) for number in range(1, start.arms + 1)]
    table = Table([each.robot.profile for each in replays])
    starts = [(each.start.arm, each.start.instruction) for each in replays]
    if starts != [(name, start.instruction) for name in table.seats] or [*start.trust] != [*table.seats][1:]:
        raise InputError(f"The arms' folders in {home} are not those of this run. {RESTORE_HINT}")
    gate = _recorded_gate(home, start) if given_gate is None else make_team_gate(given_gate)
    broadcasts = start.broadcasts if gate is None else gate.broadcasts
    if given_gate is not None and gate is not None and (claim := gate.certificate) is not None:
        certified = Thresholds(claim.alpha, claim.alpha_final).but(*thresholds)
        thresholds = certified.alpha, certified.alpha_final
    first, *posts = (
        _heard(each.post(table, seat, gate, broadcasts, _parts_of(each, replays, parts), thresholds), listener_for)
        for each, seat in zip(replays, table.seats.values(), strict=True)
    )
    goals = parse_goals(quoting_plurals(start.instruction, first.setup.taught_names), table.places)
    leader = Leader(first, goals, start.trust, start.timeout)
    for each, member in zip(replays, [leader, *map(Peer, posts)], strict=True):
        each.run(member)
    partings = (each.parting(ending is not None and not ending.cut_short) for each in replays)
    parted = min(filter(None, partings), key=lambda each: each.time, default=None)
    # After the first parting, the other arms would have been sent other messages than those in their records.
    until = math.inf if parted is None else parted.time
    timed = [
        (time, name, call)
        for name, each in zip(table.seats, replays, strict=True)
        for time, call in zip(each.times, each.calls, strict=True)
        if time <= until or (parted is not None and name == parted.arm)
    ]
    members = {name: tuple(call for _, arm, call in timed if arm == name) for name in table.seats}
    notes = [repeated_note(f"the team's gate {start.gate!a}")] * (gate is None)
    notes += [note for each, calls in zip(replays, members.values(), strict=True) for note in each.notes(len(calls))]
    result = leader.episode.result if parted is None or parted.arm == leader.name else None
    outcome: Any = result and result.outcome
    if result and parted is None and ending is not None:  # a stop of all arms overrules the first arm's outcome
        outcome = ending.outcome
    external = sum(call.kind == "external" and call.result.status != "dry_run" for _, _, call in timed)
    return TeamReplayed(
        instruction=start.instruction,
        gate=start.gate if gate is None else gate.name,
        recorded_gate=start.gate,
        outcome=outcome,
        recorded_outcome=ending.outcome if ending else None,
        message=single.message_for(f"call {parted.call} of {parted.arm}. {parted.why}" if parted else None, ending),
        parted=parted,
        calls=members[leader.name],
        extra_calls=external - 2 * sum(call.result.status == "delivered" for _, _, call in timed),
        notes=tuple(dict.fromkeys(notes)),
        timed=tuple(sorted(timed, key=lambda each: each[0])),
        members=members,
    )


def _heard(post: Post, listener_for: ListenerFor | None) -> Post:
    if listener_for is None:
        return post
    listener = listener_for(post.seat.name, post.seat.profile)
    return replace(post, robot=listener.oversee(post.robot), listeners=(listener,))


def _recorded_gate(home: Path, start: TeamStart) -> TeamGate | None:
    """Return the run's gate, or None if that was the user's own code."""
    if start.gate_kind == "own":
        return None
    if start.gate_kind == "stored":
        return replace(make_team_gate(home / GATE), name=start.gate)
    if start.rule is None or start.rule not in RULES:
        raise InputError(f"The record in {home} calls {start.gate!r} a built-in gate, which it is not. {RESTORE_HINT}")
    return replace(RULES[start.rule], name=start.gate)


def _parts_of(member: MemberReplay, team: Sequence[MemberReplay], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's parts for one member. A part is for the arms that had one of its kind, or else for all."""
    parts, names = {}, [str(each.start.arm) for each in team]
    for key, part in given.items():
        if isinstance(part, Mapping):
            parts[key] = {pick("arm", name, names): each for name, each in part.items()}.get(str(member.start.arm))
        elif key in member.start.own or not any(key in each.start.own for each in team):
            parts[key] = part
    return parts
