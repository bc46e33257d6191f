"""The arms and the `Team` of one `surehand run`: a simulated table, or `--robot` with its `--peer`s."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli.options import POLICY_OPTIONS, refuse_idle
from surehand.cli.orders import Order
from surehand.cli.run_options import RunOptions
from surehand.cli.run_session import Ending, Session, Understood
from surehand.controller.controller import Controller, quietly
from surehand.controller.recording.trace_writer import TraceWriter
from surehand.errors import InputError, RobotError
from surehand.evaluation import team_report
from surehand.robot.profile import load_profile
from surehand.robot.safety import signals
from surehand.robot.safety.guard import Guard, address_of
from surehand.sim_envs.team.factory import sim_team
from surehand.team.events import TeamEvent
from surehand.team.gates import make_team_gate
from surehand.team.space.table import Table
from surehand.team.team import Team, carry_out, listen_to, mission_of

if TYPE_CHECKING:
    from surehand.watch.page import Page


class TeamSession(Session):
    def __init__(self, options: RunOptions, connection: ExitStack, page: "Page | None") -> None:
        """Connect or simulate, without arming. `connection` closes the robots."""
        refuse_idle(options, ("learn", "no_memory"), "a team, whose arms neither learn nor remember earlier orders")
        refuse_idle(options, POLICY_OPTIONS, "a team, whose arms pick only with their own skills")
        gate, self._table = make_team_gate(options.gate), None
        if options.robot is None:
            refuse_idle(options, ("profile", "objects"), "a team task, which brings its own arms and objects")
            self._table = sim_team(str(options.source()), options.seed, engine=options.engine)
            guards = [Guard(robot, armed=True, dry_run=options.dry_run) for robot in self._table]
        else:
            guards = _connect([options.robot, *options.peer], options.dry_run, connection)
        named = {f"arm {number} ({guard.profile.name})": guard for number, guard in enumerate(guards, 1)}
        super().__init__(options, self._table, named if self._table is None else {})
        self._guards = guards
        # In real time, a peer that waited at the terminal would be taken for dead.
        operators = [self._operator if guard is guards[0] or self._table else None for guard in guards]
        arguments = options.controller_arguments()
        alpha, alpha_final = arguments.pop("alpha", None), arguments.pop("alpha_final", None)
        with quietly():
            members = [
                Controller(guard, operator=operator, **arguments)
                for guard, operator in zip(guards, operators, strict=True)
            ]
        self._team = Team(members, gate, alpha=alpha, alpha_final=alpha_final)
        if page is not None:
            live = self._watch(page, connection, self._team.stop)
            listen_to(self._team, live.feed)
            live.start()

    def understand(self, text: str) -> Understood:
        run = mission_of(self._team, text).run
        notes = [f"{name.capitalize()}: {note}" for name, each in run.members.items() for note in each.post.setup.notes]
        self._shown_notes.update(run.leader.post.setup.notes)
        return Understood(run.leader.episode.goals, notes)

    def carry_out(self, order: Order, out: Path | None) -> Ending:
        options, failure, told = self.options, None, list[TeamEvent]()

        def tell(event: TeamEvent) -> None:
            told.append(event)
            if (line := event.narrate()) is not None:
                print(line, flush=True)

        trace = None if out is None else TraceWriter(out, options.id_of(order))
        mission = mission_of(self._team, order.text, tell, trace, None if options.no_record else out)
        since = 0.0 if self._table is None else self._table.state().time
        try:
            with self._shown(order, lambda: mission.result):
                carry_out(self._team, mission)
        except BaseException as error:
            if mission.result is None:  # no arm was started
                raise
            failure = error
        assert mission.result is not None
        with signals.deferred():
            result = replace(mission.result, order_id=options.id_of(order))
            summary = order.keys | self._summary(result) | {"dry_run": options.dry_run}
            summary["history"] = [event.to_dict() for event in result.history]
            if trace is not None:
                trace.finish(result, summary)
        with suppress(OSError):  # the terminal may be gone
            for event in result.history[len(told) :]:
                tell(event)
            ending, *rest = self._closing_lines(result, summary)
            lines = [*self._new_notes(result.notes), f"{ending} {team_report.traffic_of(result)}", *rest]
            print("\n".join(lines), flush=True)
        if out is not None:
            team_report.write_report(out, self._table, mission.run.leader.table, result, summary, since)
            print(f"Report: {out / 'report.html'}", flush=True)
        holds = any(member.belief.held is not None for member in mission.run.members.values())
        stopped = any(guard.stopped is not None for guard in self._guards) and not options.dry_run
        return Ending(summary, failure, result.outcome == "error" or holds or stopped)


def _connect(files: list[str], dry_run: bool, connection: ExitStack) -> list[Guard]:
    """Connect to the arms in these profiles, once it is clear that they form a team."""
    from surehand.bridges.connect import connect

    profiles, guards = [load_profile(file) for file in files], list[Guard]()
    addresses = [address_of(profile) for profile in profiles]
    if twice := [file for file, at in zip(files, addresses, strict=True) if at and addresses.count(at) > 1]:
        raise InputError(f"{' and '.join(twice)} name the same robot. Give each arm a profile with its own url.")
    for name, file, profile in zip(Table(profiles).seats, files, profiles, strict=True):
        try:
            guards.append(connect(profile, dry_run=dry_run))
        except (InputError, RobotError) as error:
            kind = InputError if isinstance(error, InputError) else RobotError
            raise kind(f"{name.capitalize()} ({file}): {error}") from None
        connection.callback(guards[-1].close)
    return guards
