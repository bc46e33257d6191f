"""`surehand run`."""

import sys
import traceback
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from surehand.cli import orders, watching
from surehand.cli.options import refuse_idle
from surehand.cli.orders import STANDARD_INPUT, Order
from surehand.cli.output import narration, print_json
from surehand.cli.run_options import RunOptions
from surehand.errors import InputError, SurehandError
from surehand.files import reserving_outputs
from surehand.overwriting import Backup

if TYPE_CHECKING:
    from surehand.cli.run_session import Ending, Session

FAULT, BAD_INPUT = 1, 2
OUTCOME_STATUS = {"done": 0, "absent": 3, "gave_up": 4, "error": 5}  # a signal gives 130
MAX_LINES_REPORTED = 10  # of a file's lines that cannot be read


@dataclass(kw_only=True)
class Run(RunOptions):
    """Carry out one instruction or many orders, with one arm or a team, simulated or real, narrating each decision."""

    def execute(self) -> int:
        from surehand.robot.safety import signals

        self.check()
        listed = [] if self.orders in (None, STANDARD_INPUT) else orders.from_file(Path(str(self.orders)))
        with signals.raising(once=True), self.page() as page:
            with ExitStack() as connection:
                with narration(self.json):
                    from surehand.cli.run_session import ArmSession
                    from surehand.cli.run_team import TeamSession

                    session = (TeamSession if self.is_for_team() else ArmSession)(self, connection, page)
                status = self._run_several(session, listed) if session.several else self._run_one(session)
            if page is not None:
                watching.linger(page, watching.at_terminal() and not (self.json or self.exit_outcome))
            return status

    def _run_one(self, session: "Session") -> int:
        from surehand.evaluation import run_report

        refuse_idle(self, ("no_memory",), "one instruction", ", or give --orders")
        simulation = session.simulation
        order = Order(
            simulation.scene.instruction if simulation and self.instruction is None else str(self.instruction)
        )
        with narration(self.json):
            understood = session.understand(order.text)  # refuse unknown words before any folder is created
            backup = None if self.out is None else run_report.prepare(self.out, self.overwrite)
            session.announce(order, understood)
            session.arm([order])
            if backup is not None:  # only now, when the run is certain to start
                backup.set_aside(run_report.FILES)
            ending = session.carry_out(order, self.out)
            if backup is not None and ending.failure is None:
                backup.discard()
        return self._report(ending)

    def _run_several(self, session: "Session", listed: list[Order]) -> int:
        """Run the orders in turn, until they run out or one needs a person. Return the highest of their statuses."""
        status = 0
        with narration(self.json):
            self._check_whole(session, listed)
            backup, earlier = (None, []) if self.out is None else orders.prepare(self.out, self.overwrite)
            for order in listed if session.needs_arming else ():  # the person who arms must know what is to come
                session.announce(order, session.understand(order.text))
            session.arm(listed)
        started = False
        for order in listed or self._arriving(session):
            if (ending := self._run_next(session, order, backup, earlier)) is None:
                status = max(status, BAD_INPUT)
                continue
            started, earlier, status = True, [], max(status, self._report(ending))
            if ending.needs_person:
                why = "ended in a fault" if ending.summary["outcome"] == "error" else "left an object in the gripper"
                print(f"surehand: Order {order.number} {why}, so no later order was started.", file=sys.stderr)
                return status if self.exit_outcome else FAULT
        if backup is not None and started:
            backup.discard()
        return status

    def _arriving(self, session: "Session") -> Iterable[Order]:
        """Return the orders that are not known beforehand: those on standard input, or a simulated scene's own."""
        if self.orders == STANDARD_INPUT or session.simulation is None:
            return orders.from_standard_input()
        return (Order(text, number) for number, text in enumerate(session.simulation.orders(), 1))

    def _check_whole(self, session: "Session", listed: list[Order]) -> None:
        """Raise `InputError` that names the lines of the file that cannot be read, if there are any."""
        problems = []
        for order in listed:
            try:
                session.understand(order.text)
            except InputError as error:
                problems.append(f"  Line {order.line}: {error}")
        if problems:
            more = ["  Later lines cannot be read either."] * (len(problems) > MAX_LINES_REPORTED)
            head = f"Nothing moved, because {self.orders} has orders that cannot be read."
            raise InputError("\n".join([head, *problems[:MAX_LINES_REPORTED], *more]))

    def _run_next(self, session: "Session", order: Order, backup: Backup | None, earlier: list[str]) -> "Ending | None":
        """Run one of several orders, or report that it cannot be read and return None."""
        from surehand.evaluation import run_report

        try:
            with narration(self.json):
                understood = session.understand(order.text)
        except InputError as error:
            where = f"Order {order.number}" if order.line is None else f"Line {order.line}"
            print(f"surehand: {where} was skipped: {error}", file=sys.stderr, flush=True)
            if self.json:
                named = {} if self.order_id is None else {"order_id": self.id_of(order)}
                print_json(
                    order.keys | named | {"instruction": order.text, "outcome": "refused", "message": str(error)}
                )
            return None
        out = None if self.out is None else self.out / order.folder
        with narration(self.json), reserving_outputs():  # an order's locks end with the order
            if backup is not None and out is not None:
                backup.set_aside(earlier)
                run_report.prepare(out, overwrite=False)
            session.announce(order, understood)
            return session.carry_out(order, out)

    def _report(self, ending: "Ending") -> int:
        """Print an order's summary and return its status, or raise the exception that cut the order short."""
        failure, outcome = ending.failure, ending.summary["outcome"]
        if self.exit_outcome and isinstance(failure, Exception) and outcome == "error":
            _print_failure(failure)  # the arm may have moved, so the status must not claim bad input
            failure = None
        if self.json and (failure is None or isinstance(failure, KeyboardInterrupt)):
            print_json(ending.summary)
        if failure is not None:
            raise failure
        return OUTCOME_STATUS[outcome] if self.exit_outcome else 0


def _print_failure(error: Exception) -> None:
    if isinstance(error, SurehandError):
        print(f"surehand: {error}", file=sys.stderr)
    else:
        traceback.print_exception(error)
