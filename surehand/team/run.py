"""`Run`: one order of a team, from the first frames until every arm is at rest."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import cast

from greenlet import GreenletExit

from surehand.controller.listener import Listener
from surehand.controller.results.trace import Result, wall_clock
from surehand.controller.setup import Setup
from surehand.errors import InputError, RobotError
from surehand.goal import Goal
from surehand.robot.safety.guard import Guard
from surehand.robot.safety.signals import cause_of
from surehand.robot.timeline import Task, Timeline
from surehand.team.gates.actions import TeamAction, TeamDecision
from surehand.team.mail.link import Link, LinkFaults
from surehand.team.mail.mailbox import Mailbox, Signal
from surehand.team.members.leader import Leader
from surehand.team.members.member import Member, Post
from surehand.team.members.peer import Peer
from surehand.team.members.trust import Trust
from surehand.team.result import TeamResult
from surehand.team.space.interlock import Interlock
from surehand.team.space.load import Load
from surehand.team.space.reserving import Reserving
from surehand.team.space.table import Table
from surehand.team.space.waiting import Waiting
from surehand.team.station import LiveStation
from surehand.team.stopping import STOP_SECONDS, stop_all, unconfirmed

WATCH_SECONDS = 0.02  # in real time, how often the guards are checked for a stop


@dataclass(frozen=True, eq=False)
class Crew:
    """What all runs of a team share."""

    table: Table
    guards: Sequence[Guard]
    setups: Sequence[Setup]
    timeline: Timeline
    trust: Mapping[str, Trust]
    timeout: float
    faults: LinkFaults
    loads: Mapping[str, Load] = field(default_factory=lambda: defaultdict(Load))
    listeners: Mapping[str, Listener] = field(default_factory=dict)
    """For any arm, a listener of all its episodes."""


class Run:
    def __init__(
        self,
        crew: Crew,
        goals: tuple[Goal, ...],
        choose: Callable[[TeamDecision], int],
        broadcasts: bool = False,
        adapt: Callable[[Post], Post] = lambda post: post,
    ) -> None:
        """Prepare without moving. `choose` may wait on the timeline. `adapt` may wrap what a member is given."""
        self._crew, self._timeline = crew, crew.timeline
        if self._timeline.in_use:
            raise InputError("These arms are carrying out another order. Wait until it has ended.")
        self.link, self.interlock = Link(self._timeline, crew.faults), Interlock(crew.table, self._timeline)
        self._guards = dict(zip(crew.table.seats, crew.guards, strict=True))
        self._mailboxes = {name: Mailbox(name, self.link, self._timeline, crew.timeout) for name in self._guards}
        self._robots: dict[str, Reserving] = {}
        self.members: dict[str, Member] = {}
        waiting = self._waiting = Waiting(self.interlock, self._timeline, crew.timeout)
        for (name, seat), setup in zip(crew.table.seats.items(), crew.setups, strict=True):
            held, guard, load = self.interlock.arms[name], self._guards[name], crew.loads[name]
            listener = crew.listeners.get(name, Listener())
            guard = cast("Guard", listener.oversee(guard))  # a motion is seen when it starts, after any wait for space
            robot = self._robots[name] = Reserving(guard, held, self.interlock, self._timeline, waiting, load)
            station = LiveStation(self._mailboxes[name], robot, held, self.interlock, waiting)
            post = adapt(Post(crew.table, seat, robot, setup, station, checked_choice(choose), broadcasts, (listener,)))
            member = Leader(post, goals, crew.trust, crew.timeout) if seat is crew.table.first else Peer(post)
            self.members[name], robot.load_at = member, member.load_at
        leader, *peers = self.members.values()
        assert isinstance(leader, Leader)
        self.leader, self._peers = leader, [peer for peer in peers if isinstance(peer, Peer)]
        self._tasks: dict[str, Task] = {}
        self._postmen: dict[str, Task] = {}
        self._supervisor: Task | None = None
        self._closed = threading.Event()
        self._stop: str | None = None  # why all arms were stopped
        self._unconfirmed: list[str] = []  # the arms that did not confirm a stop
        self._started_at, self._ended = wall_clock(), 0.0
        self._clock_zero = 0.0  # the start of the run on the first arm's clock

    def start(self) -> None:
        """Add the run's tasks to the timeline. The caller drives it until `is_over`, and then calls `close`."""
        timeline = self._timeline
        try:
            for name, guard in self._guards.items():  # an arm whose place is unknown makes every motion unsafe
                if guard.stopped is not None:
                    raise RobotError(f"It was stopped {guard.stopped}. It stays disarmed until a person arms it again.")
                if not (guard.armed or guard.dry_run):
                    raise RobotError("It is disarmed. A person must arm it before the team moves.")
                state = self._robots[name].settle()
                if name == self.leader.name:
                    self._clock_zero = state.time - self.link.now
        except RobotError as error:
            return self.leader.episode.abort(RobotError(f"{name.capitalize()} is not ready. {error}"))
        for name, member in self.members.items():
            self._tasks[name] = timeline.start(partial(self._work, member))
            self._postmen[name] = timeline.start(partial(self._serve, name))
        for name, seconds in self._crew.faults.killed.items():
            timeline.start(partial(self._kill, name, seconds))
        self._supervisor = timeline.start(self._supervise)
        if not timeline.simulated:  # a thread, so that a stop spreads even while a member is computing
            threading.Thread(target=self._watch, daemon=True).start()
        return None

    def is_over(self) -> bool:
        return self._supervisor is None or self._supervisor.done

    def stop(self, reason: str) -> None:
        """Stop every arm. Any thread may call this."""
        if self._stop is None:
            self._stop = self.interlock.halted = reason
            # While a simulation runs, its arms are stopped by tasks, before the next tick.
            if self._closed.is_set() or not self._timeline.simulated:
                self._stop_arms(reason, *self._guards)

    def close(self) -> None:
        """End all tasks. An arm that is still at work is stopped."""
        try:
            self._check_guards()
            self._closed.set()
            if self._supervisor is not None and self._supervisor.error is not None:
                self.stop(f"All arms were stopped: {cause_of(self._supervisor.error)}.")
            self.interlock.halted = reason = self._stop or "its team's run ended while it was at work"
            missed = [name for name, guard in self._guards.items() if self._stop and guard.stopped is None]
            self._stop_arms(reason, *missed, *filter(self._is_at_work, self._tasks))
        finally:
            self._timeline.clear()

    @property
    def error(self) -> BaseException | None:
        """The first exception, other than a robot's fault, that ended a task."""
        tasks = (*self._tasks.values(), *self._postmen.values(), self._supervisor)
        return next((task.error for task in tasks if task and task.error), None)

    def result(self, instruction: str, gate: str) -> TeamResult:
        """Return the result of a run that is over."""
        own = self.leader.episode.result
        assert own is not None
        calls = {self.leader.name: own.calls} | {peer.name: peer.calls for peer in self._peers}
        ledgers = [episode.ledger for peer in self._peers for episode in peer.episodes]
        lingered = max(0.0, self.link.now - self._ended) if self._ended else 0.0
        if own.outcome == "error" and own.clock[1]:  # its clock stands at the start of the call that was cut short
            lingered = max(0.0, self._clock_zero + self.link.now - own.clock[1])
        result = TeamResult(
            **{each.name: getattr(own, each.name) for each in fields(Result)},
            members=calls,
            exchanges=tuple(self.link.log),
            trust={name: trust.value for name, trust in self._crew.trust.items()},
        )
        if self._stop is not None and own.outcome != "error":
            result = replace(result, outcome="error", message=f"{self._stop} Before that: {own.message}")
        if self._unconfirmed:
            result = replace(result, message=f"{result.message} {unconfirmed(sorted(set(self._unconfirmed)))}")
        notes = [note for note in own.notes if note != self.leader.episode.setup.registry.notice]
        notes += [note for note in self.leader.desk.unsettled if note not in result.message]
        return replace(
            result,
            instruction=instruction,
            gate=gate,
            extra_calls=own.extra_calls + sum(ledger.extra_calls for ledger in ledgers),
            robot_seconds=own.robot_seconds + lingered,
            clock=(own.clock[0], own.clock[1] + lingered),
            notes=tuple(notes),
            started_at=self._started_at,
        )

    def _work(self, member: Member) -> None:
        try:
            member.run()
        except GreenletExit:
            raise
        except BaseException as error:  # neither Ctrl-C nor a bug in a user's part may leave an arm moving
            is_fault = isinstance(error, RobotError)
            if not (is_fault and self._guards[member.name].lost):
                self.stop(_stopped_by(member.name, cause_of(error)))
            if member is self.leader:
                self.leader.episode.abort(error)
            if not is_fault:
                raise
        finally:
            self.interlock.retire(self.interlock.arms[member.name])
            if member is not self.leader:
                self._postmen[member.name].paused_until = math.inf
                self._mailboxes[self.leader.name].give_up(member.name)

    def _serve(self, name: str) -> None:
        try:
            self._mailboxes[name].serve()
        except GreenletExit:
            raise
        except BaseException as error:
            self.stop(_stopped_by(name, cause_of(error)))
            raise

    def _supervise(self) -> None:
        """Wait for the order to end, and then for the peers to put things down. Pass any stop on to all members."""
        timeline, own, arms = self._timeline, self._tasks[self.leader.name], self.interlock.arms
        timeline.wait(until=lambda: self._is_stopped() or own.done)
        self._ended = self.link.now
        for peer in self._peers:
            self._mailboxes[peer.name].events.append(Signal(kind="over"))
        while not self._is_stopped() and (late := [arms[peer.name] for peer in self._peers if self._lingers(peer)]):
            self._waiting.for_change(late, or_until=self._is_stopped)
        if self._stop is not None:
            tasks = [task for task in self._tasks.values() if task.paused_until <= timeline.now]
            if timeline.simulated:
                tasks += [timeline.start(partial(self._stop_arms, self._stop, name)) for name in self._guards]
            timeline.wait(STOP_SECONDS, until=lambda: all(task.done for task in tasks))
            if self.leader.episode.result is None:
                self.leader.episode.abort(RobotError(self._stop))

    def _lingers(self, peer: Peer) -> bool:
        """Whether a peer that is thought to be alive may still have to put something down, or to leave."""
        return not self.interlock.arms[peer.name].retired and (bool(peer.calls) or self._is_at_work(peer.name))

    def _is_at_work(self, name: str) -> bool:
        member, arm = self.members[name], self.interlock.arms[name]
        rests = isinstance(member, Peer) and member.idle and member.belief.held is None and not arm.ahead
        return not (rests or self._tasks[name].done)

    def _is_stopped(self) -> bool:
        if self._timeline.simulated:
            self._check_guards()
        return self._stop is not None

    def _check_guards(self) -> None:
        for name in self._tasks:
            if (reason := (guard := self._guards[name]).stopped) is not None and not guard.lost:
                self.stop(_stopped_by(name, f"stopped {reason}"))

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_SECONDS):
            self._check_guards()

    def _stop_arms(self, reason: str, *names: str) -> None:
        self._unconfirmed.extend(stop_all({name: self._guards[name] for name in names}, reason))

    def _kill(self, name: str, seconds: float) -> None:
        self._timeline.wait(until=lambda: not self._crew.faults.after_job or self._mailboxes[name].has_had_job)
        self._timeline.wait(seconds)
        for task in (self._tasks[name], self._postmen[name]):
            task.paused_until = max(task.paused_until, self._timeline.now + self._crew.faults.pause)


def checked_choice(choose: Callable[[TeamDecision], int]) -> Callable[[TeamDecision], int]:
    def checked(decision: TeamDecision) -> int:
        if not decision.allows(action := choose(decision)):
            allowed = ", ".join(f"{each.value} ({each.name})" for each in TeamAction if decision.mask[each])
            raise InputError(f"The team's gate chose {action!r} for {decision.member}; the mask allows {allowed}.")
        return action

    return checked


def _stopped_by(name: str, cause: str) -> str:
    return f"All arms were stopped, because of {name}: {cause.rstrip('.')}."
