"""`Team` joins two or three arms at one table, and runs orders with them."""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from surehand.controller.controller import Controller, Order, quietly, setup_of
from surehand.controller.gates.base import Policy
from surehand.controller.listener import ListenerFor
from surehand.controller.recording.trace_writer import TraceWriter
from surehand.controller.results.certificate import Certificate, CertificateStatus
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call
from surehand.controller.results.trace_file import check_order_id
from surehand.controller.rules import check_goals
from surehand.controller.setup import Setup
from surehand.controller.standstill import Standstill
from surehand.errors import InputError, RobotError, pick
from surehand.goal import Goal, instruction_of, parse_goals
from surehand.instruction.spelling import quoting_plurals
from surehand.robot.protocol import Robot, is_simulated
from surehand.robot.safety.guard import Guard
from surehand.robot.timeline import Timeline
from surehand.team.events import Returned, TeamEvent
from surehand.team.gates import TeamGate, make_team_gate, refuse_llm
from surehand.team.mail.link import LinkFaults
from surehand.team.members.trust import Trust
from surehand.team.mission import Mission
from surehand.team.recording.recorder import TeamRecording
from surehand.team.result import TeamResult
from surehand.team.run import Crew, Run
from surehand.team.scope import team_status
from surehand.team.space.interlock import check_homes
from surehand.team.space.table import Table
from surehand.team.stopping import stop_all, unconfirmed

DEFAULT_TIMEOUT = 10.0  # seconds without an answer after which a peer counts as silent


class Team:
    """Carries out instructions with several arms, of which the first gets the order. docs/teams.md has the details."""

    def __init__(
        self,
        members: Iterable[Robot | Controller],
        gate: str | Path | Policy | TeamGate = "threshold",
        *,
        alpha: float | None = None,
        alpha_final: float | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        faults: LinkFaults | None = None,
    ) -> None:
        """A member is a robot, or a `Controller` that gives a robot its own gate, grounder and tools."""
        if not isinstance(members, Iterable):
            raise InputError("A Team takes a list of robots, such as Team([robot_a, robot_b]).")
        if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real) or not 1 <= timeout < math.inf:
            raise InputError(f"timeout is a number of seconds from 1 up, not {timeout!r}.")
        with quietly():
            controllers = [each if isinstance(each, Controller) else Controller(each) for each in members]
        for given in (gate, *(each._gate for each in controllers)):
            refuse_llm(given)
        if any(each._setup.policy is not None for each in controllers):
            raise InputError("A team's arms cannot run a learned policy. Make each member without `policy`.")
        robots = [_robot_of(each) for each in controllers]
        guards = [each if isinstance(each, Guard) else Guard(each, armed=True) for each in robots]
        table = Table([guard.profile for guard in guards])
        check_homes(table)
        if len({guard.dry_run for guard in guards}) > 1:
            raise InputError("A team's dry run needs every arm's guard to be a dry run, or some arms would move.")
        self._gate: TeamGate = make_team_gate(gate)
        self._own_gates: list[object] = [each._gate for each in controllers]
        self._run: Run | None = None
        self._crew: Crew = Crew(
            table,
            guards,
            [_with_thresholds(setup_of(each), self._gate.certificate, alpha, alpha_final) for each in controllers],
            _timeline_of(guards),
            {seat.name: Trust() for seat in table.peers},
            float(timeout),
            _checked_faults(faults or LinkFaults(), table),
        )

    @property
    def trust(self) -> dict[str, float]:
        """For each peer, the factor in (0, 1] by which its record so far scales the probabilities that it states."""
        return {name: trust.value for name, trust in self._crew.trust.items()}

    def run(
        self,
        instruction: Order,
        on_call: Callable[[str, Call], None] | None = None,
        *,
        record: str | Path | None = None,
        order_id: str | None = None,
    ) -> TeamResult:
        """Carry out an instruction. `on_call` gets an arm's name and each of its calls, as soon as that returns.

        `record` is a new folder for this run's trace and record, and `order_id` is your own name for the job.
        """
        check_order_id(order_id)
        folder = None if record is None else Path(record)
        trace = None if folder is None else TraceWriter(folder, order_id)

        def tell(event: TeamEvent) -> None:
            if on_call is not None and isinstance(event, Returned):
                on_call(event.arm, event.call)

        mission = mission_of(self, instruction, tell, trace, folder)
        if trace is None:
            return replace(carry_out(self, mission), order_id=order_id)
        with trace.completing(lambda: mission.result):
            return trace.stamped(carry_out(self, mission))

    def stop(self) -> None:
        """Halt every arm, keep the grips, and refuse every order until `arm()`. Any thread may call it."""
        if (run := self._run) is not None:
            return run.stop("All arms were stopped, because a stop was asked for.")
        if silent := stop_all(
            dict(zip(self._crew.table.seats, self._crew.guards, strict=True)), "a stop was asked for"
        ):
            raise RobotError(unconfirmed(silent))
        return None

    def arm(self) -> None:
        """Allow every arm to move, and clear its stop. Call it only when a person has said so."""
        for guard in self._crew.guards:
            guard.arm()


def mission_of(
    team: Team,
    instruction: Order,
    on_event: Callable[[TeamEvent], None] = lambda event: None,
    trace: TraceWriter | None = None,
    record: Path | None = None,
) -> Mission:
    """Return an order that is ready to be carried out, with its models loaded, or raise `InputError`."""
    crew, gate, goals = team._crew, team._gate, goals_of(team, instruction)
    for setup in crew.setups:
        setup.load()
    words = instruction if isinstance(instruction, str) else instruction_of(goals)
    recording = None if record is None else TeamRecording(record, crew, gate, team._own_gates)
    return Mission(crew, gate, words, goals, on_event, trace, recording)


def listen_to(team: Team, listener_for: ListenerFor) -> None:
    """Give each arm a listener, for all later orders."""
    seats = team._crew.table.seats
    team._crew = replace(team._crew, listeners={name: listener_for(name, seat.profile) for name, seat in seats.items()})


def carry_out(team: Team, mission: Mission) -> TeamResult:
    """Carry out a mission, so that the team's `stop` ends it."""
    team._run = mission.run
    try:
        return mission.carry_out()
    finally:
        team._run = None


def goals_of(team: Team, instruction: Order) -> tuple[Goal, ...]:
    """Return an order's goals, or raise `InputError` for words that cannot be read or that no member could serve."""
    table, setups = team._crew.table, team._crew.setups
    said = quoting_plurals(instruction, setups[0].taught_names) if isinstance(instruction, str) else instruction
    goals, first = parse_goals(said, table.places), table.first.profile
    for goal in goals:
        holders = zip(table.seats.values(), setups, strict=True)
        seat, setup = next((each for each in holders if goal.anchor in each[0].profile.containers), (None, setups[0]))
        _check_selectors(goal, first.containers)
        if seat is None or seat is table.first:
            check_goals([goal], first, setup.registry)
        else:
            check_goals([Goal("thing", goal.relation, goal.anchor)], seat.profile, setup.registry)
    return goals


def status_of(team: Team, instruction: Order) -> CertificateStatus:
    """Return whether a certificate would cover the team's next run, with this order."""
    return team_status(team._crew, team._gate, goals_of(team, instruction))


def _check_selectors(goal: Goal, containers: Iterable[str]) -> None:
    """Refuse words such as "from the tote" about a container that the first arm, which applies them, does not have."""
    for query in (goal.object, goal.anchor):
        name = None if isinstance(query, str) or query.selector is None else query.selector.reference
        if isinstance(name, str) and name not in containers:
            raise InputError(f"Cannot {goal}: the first arm has no {name}. Put the arm that has it first in the team.")


def _robot_of(controller: Controller) -> Robot:
    if isinstance(controller.robot, Standstill):
        raise InputError("A team's members are robots, and not profiles. Use surehand.connect or surehand.sim_team.")
    if controller._learner is not None or controller._keeper is not None:
        raise InputError("A member of a team can have neither a learner nor memory. Leave them out of its Controller.")
    return controller.robot


def _with_thresholds(setup: Setup, claim: Certificate | None, alpha: float | None, alpha_final: float | None) -> Setup:
    """The team's own values come first, then a member's, and then those that the team's gate was certified with."""
    own = setup.gate.thresholds
    if claim is not None and own == Thresholds():
        own = Thresholds(claim.alpha, claim.alpha_final)
    return replace(setup, gate=replace(setup.gate, thresholds=own.but(alpha, alpha_final)))


def _timeline_of(guards: list[Guard]) -> Timeline:
    """Return the clock of the simulation that the arms share, or else the real one."""
    if not any(map(is_simulated, guards)):
        return Timeline()
    first, *others = (getattr(guard, "timeline", None) for guard in guards)
    if first is None or any(each is not first for each in others):
        raise InputError(
            "Simulated arms form a team only if they stand at one table. Take them all from one surehand.sim_team(...)."
        )
    return first


def _checked_faults(faults: LinkFaults, table: Table) -> LinkFaults:
    if not isinstance(faults, LinkFaults):
        raise InputError(f"faults must be a surehand.LinkFaults, not {faults!r}.")
    peers = [seat.name for seat in table.peers]
    return replace(faults, killed={pick("peer", name, peers): time for name, time in faults.killed.items()})
