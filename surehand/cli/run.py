"""`surehand run`."""

import sys
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.cli import arming
from surehand.cli.options import SIMULATION_OPTIONS, ControllerOptions, SceneOptions, refuse_idle
from surehand.cli.output import narration, print_json
from surehand.errors import InputError, SurehandError

if TYPE_CHECKING:
    from surehand.controller.results.trace import Call, Result
    from surehand.robot.protocol import Robot
    from surehand.sim_envs.sim_robot import SimRobot

OUTCOME_STATUS = {"done": 0, "absent": 3, "gave_up": 4, "error": 5}  # 1 is a fault, 2 bad input and 130 a signal


@dataclass(kw_only=True)
class Run(ControllerOptions, SceneOptions):
    """Carry out one instruction, in simulation or on a robot, narrating each decision."""

    robot: str | None = None
    """The profile of a robot to connect to, instead of a simulation."""
    arm: bool = False
    """Let the connected robot move without asking at the terminal. This does not clear an earlier stop."""
    dry_run: bool = False
    """Take a frame, plan, say what the robot would do first, and move nothing."""
    instruction: str | None = None
    """The instruction to carry out. In simulation, it replaces the scene's own instruction."""
    gate: str = "threshold"
    """The gate, which chooses each step.

    One of threshold, learned, never, always, fixed-K, scripted, lazy, info-gain, a certificate, a folder or
    module:name.
    """
    ask_me: bool = False
    """Ask you the robot's questions at the terminal, instead of the simulated operator.

    A connected robot always does.
    """
    learn: Path | None = None
    """A folder that stores what the robot learns. This run uses what is there, and adds to it."""
    out: Path | None = None
    """A folder for trace.jsonl, report.html, and the record that `surehand replay` reads."""
    no_record: bool = False
    """Leave the record, which holds the full frames, out of --out."""
    order_id: str | None = None
    """Your own name for this job, as any text. The trace, the report and --json carry it."""
    exit_outcome: bool = False
    """Exit with a status for the outcome: 0 done, 3 absent, 4 gave_up, 5 error."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        from surehand.robot.safety import signals

        self._check()
        with signals.raising(once=True):
            with narration(self.json), ExitStack() as connection:
                summary, failure = self._run_episode(connection)
            if self.exit_outcome and isinstance(failure, Exception) and summary["outcome"] == "error":
                _print_failure(failure)  # the arm may have moved, so the status must not claim bad input
                failure = None
            if self.json and (failure is None or isinstance(failure, KeyboardInterrupt)):
                print_json(summary)
        if failure is not None:
            raise failure
        return OUTCOME_STATUS[summary["outcome"]] if self.exit_outcome else 0

    def _check(self) -> None:
        from surehand.controller.results.trace_file import check_order_id

        check_order_id(self.order_id)
        if self.robot is None:
            if self.arm:
                raise InputError("--arm is for --robot FILE. A simulated robot needs no arming.")
            return
        refuse_idle(self, SIMULATION_OPTIONS, "--robot", ", or leave out --robot to simulate")
        if self.instruction is None:
            raise InputError('--robot needs --instruction, such as --instruction "put the red can in the bin".')
        if self.arm and self.dry_run:
            raise InputError("Give --arm or --dry-run, not both: a dry run is never armed.")
        if not self.dry_run:
            arming.check_can_arm(self.arm, ", or --dry-run to plan and move nothing")

    def _run_episode(self, connection: ExitStack) -> tuple[dict[str, Any], BaseException | None]:
        """Run the episode. Return its summary, and the exception that cut it short, if any.

        The arm is stopped and the files are written in either case.
        """
        from surehand import Controller, Guard, Learner
        from surehand.controller.controller import episode_of, learn_from, play, quietly
        from surehand.controller.recording.trace_writer import TraceWriter
        from surehand.evaluation import run_report
        from surehand.robot.operator import terminal_operator
        from surehand.robot.safety import signals

        robot, simulation = self._open_robot(connection)
        asks = self.ask_me or (simulation is None and sys.stdin is not None and sys.stdin.isatty())
        learner = None if self.learn is None else Learner(self.learn)
        with quietly():
            operator, arguments = terminal_operator if asks else None, self.controller_arguments()
            controller = Controller(robot, self.gate, operator=operator, learner=learner, **arguments)
        instruction = simulation.scene.instruction if simulation and self.instruction is None else self.instruction
        assert instruction is not None
        checked = episode_of(controller, instruction)  # refuse unknown words before any folder is created
        setup = checked.setup
        setup.load()  # load the models before arming, so that the arm starts as soon as a person confirms
        backup = None if self.out is None else run_report.prepare(self.out, self.overwrite)
        print(f'{self.robot or f"{self.source()}, seed {self.seed}"}: "{instruction}"', flush=True)
        if self.order_id is not None:
            print(f"Order {self.order_id!r}", flush=True)  # repr keeps control characters away from the terminal
        notes = setup.notes
        for note in notes:
            print(note, flush=True)
        if isinstance(robot, Guard) and simulation is None and not self.dry_run:
            arming.arm(robot, self.arm, f'carry out "{instruction}"')
        if backup is not None:  # only now, when the run is certain to start
            backup.set_aside(run_report.FILES)
        trace = None if self.out is None else TraceWriter(self.out, self.order_id)
        episode, failure = episode_of(controller, instruction, None if self.no_record else self.out, trace), None
        told: list[Call] = []

        def tell(call: "Call") -> None:
            told.append(call)
            print(call.narrate(), flush=True)

        try:
            learn_from(controller, play(episode, tell))
        except BaseException as error:
            if episode.result is None:
                episode.abort(error)
            failure = error
        assert episode.result is not None
        with signals.deferred():
            result = replace(episode.result, order_id=self.order_id)
            summary = self._summary(result, robot, simulation) | {"dry_run": self.dry_run}
            if trace is not None:
                trace.finish(result, summary)
        with suppress(OSError):  # the terminal may be gone
            for call in result.calls[len(told) :]:
                tell(call)
            later = [note for note in result.notes if note not in notes]
            print("\n".join([*later, *self._closing_lines(result, summary)]), flush=True)
            if learner is not None and not self.dry_run and failure is None:
                print(f"This was episode {learner.episodes} of {self.learn}.")
        if self.out is not None:
            run_report.write_report(self.out, simulation, result, summary)
            print(f"Report: {self.out / 'report.html'}", flush=True)
        if backup is not None and failure is None:
            backup.discard()
        return summary, failure

    def _open_robot(self, connection: ExitStack) -> tuple["Robot", "SimRobot | None"]:
        """Return the robot to control, and the simulation behind it if there is one."""
        from surehand import Guard, load_profile, sim

        if self.robot is not None:
            from surehand.bridges.connect import connect

            guard = connect(load_profile(self.robot), dry_run=self.dry_run)
            connection.callback(guard.close)
            return guard, None
        simulation = sim(self.source(), self.seed, engine=self.engine, profile=self.profile, objects=self.objects)
        guarded = self.dry_run or simulation.profile.safety is not None
        return Guard(simulation, armed=True, dry_run=self.dry_run) if guarded else simulation, simulation

    def _summary(self, result: "Result", robot: "Robot", simulation: "SimRobot | None") -> dict[str, Any]:
        from surehand.sim_envs import scoring

        if simulation is None:
            unjudged = dict.fromkeys(("task", "seed", "engine", "success", "wrong", "judged", "delivered", "commit_ok"))
            return {"robot": str(getattr(robot, "identity", robot.profile.name)), **unjudged, **result.to_dict()}
        source = str(self.source())
        task = source if self.scene or ":" in source else source.strip().lower()
        return {"task": task, "seed": self.seed, **scoring.summary(simulation, result)}

    def _closing_lines(self, result: "Result", summary: dict[str, Any]) -> list[str]:
        from surehand.evaluation.run_report import verdict_of

        lines = [result.narrate()]
        if self.dry_run and (seen := result.assessment) is not None:
            lines.append(f"The best plan from this view is to {seen.plan.describe(seen.words)}.")
            if (T := seen.plan.T_base_grasp) is not None:
                lines[-1] += f" Its grasp is at ({', '.join(f'{x:.3f}' for x in T[:3, 3])})."
        elif self.robot is not None and result.outcome == "error" and not self.dry_run:
            lines.append("The robot stays disarmed until a person arms it again.")
        return lines if self.dry_run else [*lines, summary["certificate"], verdict_of(summary)]


def _print_failure(error: Exception) -> None:
    if isinstance(error, SurehandError):
        print(f"surehand: {error}", file=sys.stderr)
    else:
        traceback.print_exception(error)
