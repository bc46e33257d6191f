"""The options of `surehand run`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from surehand.cli import arming
from surehand.cli.options import SIMULATION_OPTIONS, ControllerOptions, PolicyOptions, SceneOptions, refuse_idle
from surehand.cli.orders import STANDARD_INPUT, Order
from surehand.cli.watching import WatchOptions
from surehand.errors import InputError


@dataclass(kw_only=True)
class RunOptions(WatchOptions, PolicyOptions, ControllerOptions, SceneOptions):
    robot: str | None = None
    """The profile of a robot to connect to, instead of a simulation."""
    peer: Annotated[tuple[str, ...], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="FILE")] = ()
    """The profile of a further connected arm, which forms a team with --robot. Give it once or twice."""
    arm: bool = False
    """Let the connected robot move without asking at the terminal. This does not clear an earlier stop."""
    dry_run: bool = False
    """Take a frame, plan, say what the robot would do first, and move nothing."""
    instruction: str | None = None
    """The instruction to carry out. In simulation, it replaces the scene's own instruction."""
    orders: str | None = None
    """A file with one order on each line, or - for standard input. Later orders start from what earlier ones saw."""
    no_memory: bool = False
    """Start each of several orders as if it were the first."""
    gate: str = "threshold"
    """The gate, which chooses each step.

    One of threshold, learned, never, always, fixed-K, scripted, lazy, info-gain, a certificate, a folder,
    module:name, or llm:URL for a language model on an OpenAI-compatible server.
    A team has threshold, learned, solo, broadcast, a folder or module:name.
    """
    ask_me: bool = False
    """Ask you the robot's questions at the terminal, instead of the simulated operator.

    A connected robot always does.
    """
    learn: Path | None = None
    """A folder that stores what the robot learns. This run uses what is there, and adds to it."""
    out: Path | None = None
    """A folder for trace.jsonl, report.html, and the record that `surehand replay` reads.

    Each of several orders gets a folder within it.
    """
    no_record: bool = False
    """Leave the record, which holds the full frames, out of --out."""
    order_id: str | None = None
    """Your own name for this job, as any text. The trace, the report and --json carry it.

    Several orders are named TEXT-1, TEXT-2 and so on.
    """
    exit_outcome: bool = False
    """Exit with a status for the outcome: 0 done, 3 absent, 4 gave_up, 5 error."""
    json: bool = False
    """Print one JSON object for each order, each on its own line, and narrate on stderr."""

    def id_of(self, order: Order) -> str | None:
        """Return the name that the user gave to an order, if any."""
        return self.order_id if None in (self.order_id, order.number) else f"{self.order_id}-{order.number}"

    def is_for_team(self) -> bool:
        from surehand.sim_envs.team.factory import is_team_task

        return bool(self.peer) or (self.robot is None and isinstance(task := self.source(), str) and is_team_task(task))

    def check(self) -> None:
        """Raise `InputError` for flags that contradict each other."""
        from surehand.controller.results.trace_file import check_order_id

        check_order_id(self.order_id)
        if self.orders is not None and self.instruction is not None:
            raise InputError("Give --instruction or --orders, not both.")
        if self.orders == STANDARD_INPUT and self.ask_me and not (sys.stdin and sys.stdin.isatty()):
            raise InputError("--ask-me would read orders from the pipe as answers. Give the orders in a file.")
        if self.robot is None:
            if self.peer:
                raise InputError("--peer needs --robot FILE for the first arm. To simulate, give --task team-view.")
            if self.arm:
                raise InputError("--arm is for --robot FILE. A simulated robot needs no arming.")
            return
        refuse_idle(self, SIMULATION_OPTIONS, "--robot", ", or leave out --robot to simulate")
        if self.instruction is None and self.orders is None:
            raise InputError(
                '--robot needs --instruction, such as --instruction "put the red can in the bin", or --orders FILE.'
            )
        if self.arm and self.dry_run:
            raise InputError("Give --arm or --dry-run, not both: a dry run is never armed.")
        if not self.dry_run:
            arming.check_can_arm(self.arm, ", or --dry-run to plan and move nothing")
