"""Writes each episode's trace into a folder of its own, and adds the simulator's verdict when the episode ends."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from surehand.bridges.mcp.steering import Steering
from surehand.controller.episode import Episode
from surehand.controller.recording.trace_writer import TraceWriter
from surehand.controller.results import trace_file
from surehand.files import prepare_folder
from surehand.goal import parse_goals
from surehand.sim_envs import scoring
from surehand.sim_envs.sim_robot import SimRobot


class Archive:
    """This is the only part of the server that can reach the simulator's ground truth."""

    def __init__(self, out: Path | None, simulator: SimRobot | None = None, task: str = "") -> None:
        self._out, self._simulator, self._task = out, simulator, task
        self._folder: Path | None = None
        self._trace: TraceWriter | None = None
        self._lock = ExitStack()
        self._has_delivered = False
        if out is not None:
            prepare_folder(out, (), overwrite=False)

    def next_folder(self) -> Path | None:
        """Create and return the next numbered folder.

        Numbers continue across restarts, as a host reuses its arguments.
        """
        if self._out is None:
            return None
        number = max((int(path.name) for path in self._out.iterdir() if path.name.isdecimal()), default=0)
        while True:
            number += 1
            self._folder = self._out / f"{number:03}"
            try:
                self._folder.mkdir()
            except FileExistsError:  # another server has just taken this number
                continue
            self._lock.enter_context(trace_file.reserved(self._folder))
            self._trace = TraceWriter(self._folder)
            return self._folder

    def begin(self, episode: Episode) -> None:
        """Start the trace of an episode, in the folder that `next_folder` returned."""
        if self._trace is not None:
            self._trace.starting(episode.instruction, episode.setup)

    def add_call(self, steering: Steering, index: int) -> None:
        """Append a call to the trace, with the agent's reasons and any approval."""
        if self._trace is not None:
            self._trace.called(steering.episode.ledger.calls[index], steering.notes.get(index))

    def keep(self, steering: Steering, stopped: str | None) -> dict[str, Any]:
        """Complete the trace, and return its summary.

        `stopped` says why the robot was disarmed before the end, if it was.
        """
        result, episode = steering.result(), steering.episode
        summary = result.to_dict()
        if (robot := self._simulator) is not None:
            # A certificate covers the task's own order on the task's own table, which an earlier delivery has changed.
            is_own = not self._has_delivered and episode.goals == parse_goals(
                robot.scene.instruction, robot.profile.containers
            )
            summary = scoring.summary(robot, result, self._task if is_own else f"{self._task} with other words")
            self._has_delivered |= episode.ledger.deliveries > 0
        summary["calls"] = [call | steering.notes.get(index, {}) for index, call in enumerate(summary["calls"])]
        summary |= {"dry_run": steering.dry_run, "earlier_instructions": steering.earlier, "stopped_because": stopped}
        trace, self._trace = self._trace, None
        if trace is not None:
            try:
                with self._lock:
                    trace.finish(result, summary)
            except OSError as error:  # the robot has acted, so the agent must hear how it ended
                warnings.warn(f"The trace in {self._folder} lacks its end: {error}", RuntimeWarning, stacklevel=2)
        return summary
