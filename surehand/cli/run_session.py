"""The robots and the controller of one `surehand run`, which carry out its orders one at a time."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand import Guard, load_profile, sim
from surehand.cli import arming, watching
from surehand.cli.orders import STANDARD_INPUT, Order
from surehand.cli.run_options import RunOptions
from surehand.controller.controller import Controller, episode_of, learn_from, play, quietly
from surehand.controller.learning.learner import Learner
from surehand.controller.listener import Listener
from surehand.controller.recording.trace_writer import TraceWriter
from surehand.controller.results.trace import Call, Result
from surehand.errors import RobotError
from surehand.evaluation import run_report
from surehand.goal import Goal
from surehand.robot.operator import Operator, Question, terminal_operator
from surehand.robot.protocol import Robot
from surehand.robot.safety import signals
from surehand.sim_envs import scoring
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.team.stopping import stop_all, unconfirmed

if TYPE_CHECKING:
    from surehand.watch.live import Live
    from surehand.watch.page import Page

STOP_REASON = "the stop button was pressed"
# The keys of the summary that only a simulator can fill in.
UNJUDGED = (
    "task",
    "seed",
    "engine",
    "success",
    "wrong",
    "judged",
    "delivered",
    "placed",
    "faults",
    "positions",
    "commit_ok",
)


@dataclass(frozen=True)
class Ending:
    summary: dict[str, Any]
    failure: BaseException | None
    """The exception that cut the order short, if any."""
    needs_person: bool
    """Whether a fault or an object left in the gripper rules out a further order."""


@dataclass(frozen=True)
class Understood:
    goals: Sequence[Goal]
    notes: Sequence[str]


class Session(ABC):
    """What a run of one arm and a run of a team have in common."""

    def __init__(
        self, options: RunOptions, simulation: SimRobot | SimTeam | None, connected: Mapping[str, Guard]
    ) -> None:
        """`connected` are the real robots, by the names under which a person is asked to arm them."""
        self.options, self.simulation, self._connected, self._shown_notes = options, simulation, connected, set[str]()
        has_shift = simulation is not None and bool(simulation.scene.orders)
        self.several = options.orders is not None or (has_shift and options.instruction is None)
        """Whether the command has a sequence of orders, rather than one instruction."""
        at_terminal = sys.stdin is not None and sys.stdin.isatty()
        self._operator: Operator | None = None
        if options.ask_me or (simulation is None and at_terminal):
            self._operator = terminal_operator
        elif simulation is None and options.watch:
            self._operator = _nobody  # the page puts the question first
        self._page: Page | None = None
        self._live: Live | None = None

    @abstractmethod
    def understand(self, text: str) -> Understood:
        """Load the models, so that the arm starts as soon as a person confirms. Unknown words raise `InputError`."""

    @abstractmethod
    def carry_out(self, order: Order, out: Path | None) -> Ending:
        """Run one order. However the order ends, the arms are stopped and the files in `out` are written."""

    def announce(self, order: Order, understood: Understood) -> None:
        """Print an order with its steps, and any notice that has not been printed yet."""
        options = self.options
        where = " and ".join(filter(None, [options.robot, *options.peer])) or f"{options.source()}, seed {options.seed}"
        lines = [f'{where}{"" if order.number is None else f", order {order.number}"}: "{_printable(order.text)}"']
        if (name := options.id_of(order)) is not None:
            lines.append(f"Order {name!r}")  # repr keeps control characters away from the terminal
        lines += ["Understood:", *(f"  {number}. {goal}" for number, goal in enumerate(understood.goals, 1))]
        print("\n".join([*lines, *self._new_notes(understood.notes)]), flush=True)

    @property
    def needs_arming(self) -> bool:
        return self.simulation is None and not self.options.dry_run

    def arm(self, orders: list[Order]) -> None:
        """Arm the connected robots for these orders, or for those to come on standard input."""
        if self._page is not None:
            watching.announce(self._page, waits=self.simulation is not None)
        if not self.needs_arming:
            return
        if self.options.orders == STANDARD_INPUT:
            purpose = "carry out each order that arrives on standard input"
        else:
            purpose = f"carry out these {len(orders)} orders" if orders[1:] else f'carry out "{orders[0].text}"'
        arming.arm_all(self._connected, self.options.arm, purpose)

    def _watch(self, page: "Page", connection: ExitStack, halt_simulation: Callable[[], object]) -> "Live":
        """Put the run on the page. The caller gives each arm a feed, and then starts the page."""
        from surehand.watch.live import Live

        simulation = self.simulation
        live = Live(page, self._halt_connected if simulation is None else halt_simulation, simulation is not None)
        if simulation is not None:
            (simulation[0] if isinstance(simulation, SimTeam) else simulation)._after_each_tick(live.tick)
        connection.callback(live.retire)
        self._page, self._live = page, live
        return live

    def _halt_connected(self) -> None:
        if silent := stop_all(self._connected, STOP_REASON):
            raise RobotError(unconfirmed(silent))

    @contextmanager
    def _shown(self, order: Order, result: Callable[[], Result | None]) -> Iterator[None]:
        """Tell the page, if there is one, that the block carries out this order."""
        if self._live is not None:
            self._live.begin(order.text)
        try:
            yield
        finally:
            if self._live is not None:
                self._live.end(result())

    def _new_notes(self, notes: Iterable[str]) -> list[str]:
        new = [note for note in notes if note not in self._shown_notes]
        self._shown_notes.update(new)
        return new

    def _summary(self, result: Result) -> dict[str, Any]:
        if self.simulation is None:
            name = " and ".join(str(guard.identity) for guard in self._connected.values())
            return {"robot": name, **dict.fromkeys(UNJUDGED), **result.to_dict()}
        source = str(self.options.source())
        task = source if self.options.scene or ":" in source else source.strip().lower()
        return {"task": task, "seed": self.options.seed, **scoring.summary(self.simulation, result)}

    def _closing_lines(self, result: Result, summary: dict[str, Any]) -> list[str]:
        lines, dry_run = [result.narrate()], self.options.dry_run
        if result.goals[1:] or result.goals[0].count != 1:
            lines += [
                f"  {number}. {step['status']}, {step['delivered']} delivered: {step['goal']}"
                for number, step in enumerate(summary["steps"], 1)
            ]
        if dry_run and (seen := result.assessment) is not None:
            lines.append(f"The best plan from this view is to {seen.plan.describe(seen.words)}.")
            if (T := seen.plan.T_base_grasp) is not None:
                lines[-1] += f" Its grasp is at ({', '.join(f'{x:.3f}' for x in T[:3, 3])})."
        elif self.needs_arming and result.outcome == "error":
            stays = "The arms stay" if self.options.peer else "The robot stays"
            lines.append(f"{stays} disarmed until a person arms {'them' if self.options.peer else 'it'} again.")
        return lines if dry_run else [*lines, summary["certificate"], run_report.verdict_of(summary)]


class ArmSession(Session):
    def __init__(self, options: RunOptions, connection: ExitStack, page: "Page | None") -> None:
        """Connect or simulate, without arming. `connection` closes the robot."""
        robot, self._world = _open_robot(options, connection)
        connected = {robot.profile.name: robot} if self._world is None and isinstance(robot, Guard) else {}
        super().__init__(options, self._world, connected)
        self._learner = None if options.learn is None else Learner(options.learn)
        with quietly():
            self._controller = Controller(
                robot,
                options.gate,
                operator=self._operator,
                learner=self._learner,
                memory=self.several and not options.no_memory,
                **options.controller_arguments(),
            )
        self._feed: Listener | None = None
        if page is not None:
            live = self._watch(page, connection, _fail_command)
            self._feed = live.feed("", robot.profile)
            live.start()

    def understand(self, text: str) -> Understood:
        episode = episode_of(self._controller, text)
        episode.setup.load()
        return Understood(episode.goals, episode.setup.notes)

    def carry_out(self, order: Order, out: Path | None) -> Ending:
        options, failure, told = self.options, None, list[Call]()
        trace = None if out is None else TraceWriter(out, options.id_of(order))
        episode = episode_of(self._controller, order.text, None if options.no_record else out, trace, self._feed)

        def tell(call: Call) -> None:
            told.append(call)
            print(call.narrate(), flush=True)

        try:
            with self._shown(order, lambda: episode.result):
                result = play(episode, tell)
            learn_from(self._controller, result)
        except BaseException as error:
            if episode.result is None:
                episode.abort(error)
            failure = error
        assert episode.result is not None
        with signals.deferred():
            result = replace(episode.result, order_id=options.id_of(order))
            summary = order.keys | self._summary(result) | {"dry_run": options.dry_run}
            if trace is not None:
                trace.finish(result, summary)
        with suppress(OSError):  # the terminal may be gone
            for call in result.calls[len(told) :]:
                tell(call)
            print("\n".join([*self._new_notes(result.notes), *self._closing_lines(result, summary)]), flush=True)
            if self._learner is not None and not options.dry_run and failure is None:
                print(f"This was episode {self._learner.episodes} of {options.learn}.")
                for warning in self._new_notes(filter(None, [self._learner.status()["warning"]])):
                    print(warning, flush=True)
        if out is not None:
            run_report.write_report(out, self._world, result, summary)
            print(f"Report: {out / 'report.html'}", flush=True)
        return Ending(summary, failure, result.outcome == "error" or episode.belief.held is not None)


def _open_robot(options: RunOptions, connection: ExitStack) -> tuple[Robot, SimRobot | None]:
    """Return the robot to control, and the simulation behind it if there is one."""
    if options.robot is not None:
        from surehand.bridges.connect import connect

        guard = connect(load_profile(options.robot), dry_run=options.dry_run)
        connection.callback(guard.close)
        return guard, None
    world = sim(options.source(), options.seed, engine=options.engine, profile=options.profile, objects=options.objects)
    guarded = options.dry_run or options.watch or world.profile.safety is not None
    return Guard(world, armed=True, dry_run=options.dry_run) if guarded else world, world


def _fail_command() -> None:
    """Raised in a tick, this ends the simulated arm's command, at which its guard brakes it and latches the stop."""
    raise RobotError(f"The robot was stopped: {STOP_REASON}.")


def _nobody(question: Question) -> None:
    """The operator of a connected robot that has no terminal."""


def _printable(text: str) -> str:
    """Return the text with each control character escaped, since another program may have written it."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
