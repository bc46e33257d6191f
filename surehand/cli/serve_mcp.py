"""`surehand serve mcp`."""

import importlib.util
import math
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli.options import SIMULATION_OPTIONS, ControllerOptions, PolicyOptions, SceneOptions, refuse_idle
from surehand.errors import InputError

if TYPE_CHECKING:
    from surehand.bridges.mcp.session import Session


@dataclass(kw_only=True)
class ServeMcp(PolicyOptions, ControllerOptions, SceneOptions):
    """Offer the tools to an LLM agent, as an MCP server on stdio."""

    robot: Path | None = None
    """The profile of a robot to connect to, in place of a simulation. A person arms it with `surehand approve`."""
    instruction: str | None = None
    """The only instruction that the agent may carry out. Without this option, the agent gives the instruction."""
    gate: str = "threshold"
    """The gate that the run tool follows; see `surehand run --help`."""
    dry_run: bool = False
    """Check and plan each call, and move nothing."""
    socket: Path | None = None
    """Where `surehand approve` connects (in ~/.surehand/consoles if not given)."""
    approval_seconds: float = 45.0
    """How long a release waits for a person's yes. Keep it below the host's time-out."""
    out: Path | None = None
    """A folder in which each episode gets a numbered folder, with its trace and its record."""
    overwrite: bool = field(default=False, init=False)  # no flag: each episode has a new folder

    def execute(self) -> int:
        self._check()
        from surehand.bridges.mcp import stdio

        wire = stdio.claim_stdout()
        with self.session() as session:
            stdio.serve(session, wire)
        return 0

    @contextmanager
    def session(self) -> Iterator["Session"]:
        """Yield the session.

        However the block ends, the arm is then at rest and any open episode's trace is complete.
        """
        from surehand import sim
        from surehand.bridges.connect import connect
        from surehand.bridges.mcp.archive import Archive
        from surehand.bridges.mcp.console import Console
        from surehand.bridges.mcp.interlock import Interlock
        from surehand.bridges.mcp.session import Brief, Session
        from surehand.evaluation.pictures import agent_views
        from surehand.robot.identity import Identity
        from surehand.robot.protocol import identity_of
        from surehand.robot.safety import signals
        from surehand.robot.safety.guard import Guard

        brief = Brief(self.instruction, fixed=self.instruction is not None)
        if self.robot is None:
            simulator = sim(self.source(), self.seed, engine=self.engine, profile=self.profile, objects=self.objects)
            brief = brief if brief.fixed else Brief(simulator.scene.instruction)
            identity, places = identity_of(simulator), simulator.profile.containers
            assert isinstance(identity, Identity)
            archive = Archive(self.out, simulator, identity.task_of(simulator.scene.goals(places), places))
            guard = Guard(simulator, armed=True, dry_run=self.dry_run)
        else:
            archive, guard = Archive(self.out), connect(self.robot, dry_run=self.dry_run)
        console, cause = Console(self.socket, self.approval_seconds), None
        with guard:
            interlock = Interlock(guard, console, connected=self.robot is not None)
            session = Session(
                interlock, {"gate": self.gate, **self.controller_arguments()}, brief, archive, agent_views
            )
            try:
                console.open(interlock)
            except InputError as error:
                if self.robot is not None or self.socket is not None:
                    raise
                print(f"surehand: nobody will be able to re-arm this simulation. {error}", file=sys.stderr)
            print(f"{interlock.greet()} To arm, stop and approve, run `{console.command}`.", file=sys.stderr)
            try:
                yield session
            except BaseException as error:
                cause = error
                raise
            finally:
                with signals.deferred(), closing(console):
                    session.close(cause)

    def _check(self) -> None:
        if self.robot is not None:
            refuse_idle(self, SIMULATION_OPTIONS, "--robot", ", or leave out --robot to simulate")
        self.source()
        if not 0 < self.approval_seconds < math.inf:
            raise InputError(f"--approval-seconds must be above 0 and finite, not {self.approval_seconds:g}.")
        if importlib.util.find_spec("mcp") is None or importlib.util.find_spec("mcp_types") is None:
            raise InputError("serve mcp needs the MCP SDK, 2.4 or later. In a clone: pip install '.[mcp]'.")
