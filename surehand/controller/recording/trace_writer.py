"""Writes `trace.jsonl` while the episode runs, so that another program can follow it and a kill loses no line."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from surehand.controller.listener import Listener
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call, Result, start_line, trace_line, wall_clock
from surehand.controller.results.trace_file import TRACE, occupied, reserved
from surehand.controller.setup import Setup
from surehand.errors import InputError
from surehand.files import write_atomically

R = TypeVar("R", bound=Result)


class TraceWriter(Listener):
    """Writes the start line and each call. The caller adds the result line with `finish`, once it has any verdict.

    The caller must hold the lock on the trace, and must have checked that the folder holds no earlier one.
    """

    def __init__(self, folder: Path, order_id: str | None = None) -> None:
        self._path, self._order_id, self._started_at = folder / TRACE, order_id, wall_clock()
        self._lines_written, self._failed = 0, False

    def starting(self, instruction: str, setup: Setup) -> None:
        self.begin(instruction, setup.gate.name, setup.gate.thresholds)

    def begin(self, instruction: str, gate: str, thresholds: Thresholds, arms: Sequence[str] = ()) -> None:
        """Write the start line, or raise `InputError`. `arms` are the names of a team's members."""
        self._started_at = wall_clock()
        line = start_line(instruction, gate, thresholds, self._order_id, self._started_at, arms)
        if error := self._append(line):
            raise InputError(f"Cannot write {self._path}: {error.strerror}. Choose another folder.")

    def called(self, call: Call, notes: Mapping[str, Any] | None = None) -> None:
        """Append a call, with any `notes` as further keys."""
        self.add(trace_line("call", {**call.to_dict(), **(notes or {})}, call.wall_time))

    def add(self, line: str) -> None:
        """Append a line. A failure only warns, since the robot is in mid-task."""
        if error := self._append(line):
            warnings.warn(f"The trace {self._path} ends here for now: {error}", RuntimeWarning, stacklevel=2)

    def stamped(self, result: R) -> R:
        """Return the result with this run's order id and start time."""
        return replace(result, order_id=self._order_id, started_at=self._started_at)

    def finish(self, result: Result, summary: Mapping[str, Any]) -> None:
        """Append the result line. `summary` is `to_dict()` of the stamped result, with whatever the caller adds."""
        lines = self.stamped(result).trace_lines(summary)
        for line in lines[self._lines_written :]:
            self._append(line)
        # The file differs after a failed or interrupted write, or if an agent has changed what the start line says.
        if self._failed or self._path.read_bytes() != "".join(lines).encode():
            write_atomically(self._path, "".join(lines))

    @contextmanager
    def completing(self, result: Callable[[], Result | None]) -> Iterator[None]:
        """Lock a new trace for the block, and complete it with `result()` however the block ends."""
        with reserved(self._path.parent):
            if self._path.exists():
                raise occupied(self._path.parent)
            try:
                yield
            finally:
                try:
                    if (ended := result()) is not None:
                        self.finish(ended, self.stamped(ended).to_dict())
                except OSError as error:  # the robot has acted, so the caller must still get the result
                    warnings.warn(f"The trace {self._path} lacks its end: {error}", RuntimeWarning, stacklevel=4)

    def _append(self, line: str) -> OSError | None:
        """Append a line and return the error, if any. After an error nothing follows, as the line may be incomplete."""
        if self._failed:
            return None
        try:
            with self._path.open("ab") as file:
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            self._failed = True
            return error
        self._lines_written += 1
        return None
