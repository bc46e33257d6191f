"""What becomes of an episode that has ended: a simulator's verdict, and a trace in a folder of its own."""

import warnings
from pathlib import Path
from typing import Any

from surehand.bridges.mcp.steering import Steering
from surehand.controller.results.trace import trace_lines
from surehand.controller.results.trace_file import TRACE
from surehand.files import prepare_folder, write_atomically
from surehand.instruction import Query, parse
from surehand.sim_envs import scoring
from surehand.sim_envs.sim_robot import SimRobot


class Archive:
    """The only part of the server that can reach a simulator's truth."""

    def __init__(self, out: Path | None, simulator: SimRobot | None = None, task: str = "") -> None:
        self._out, self._simulator, self._task = out, simulator, task
        self._folder: Path | None = None
        self._delivered: list[Query] = []
        if out is not None:
            prepare_folder(out, (), overwrite=False)

    def next_folder(self) -> Path | None:
        """A host starts its servers again and again with the same arguments, so each episode takes a new number."""
        if self._out is None:
            return None
        number = max((int(path.name) for path in self._out.iterdir() if path.name.isdecimal()), default=0)
        while True:
            number += 1
            self._folder = self._out / f"{number:03}"
            try:
                self._folder.mkdir()
            except FileExistsError:  # another server took it
                continue
            return self._folder

    def keep(self, steering: Steering, stopped: str | None) -> dict[str, Any]:
        """Write the trace, and return its summary. `stopped` is why the robot was disarmed before the end."""
        result, episode = steering.result(), steering.episode
        summary = result.to_dict()
        if (robot := self._simulator) is not None:
            scoring.score(robot, result)  # lets the world settle
            steps = tuple(goal.object for goal in episode.goals)
            # What earlier episodes put into the bin is not this one's mistake.
            verdict = robot.truth().judge(result.outcome, [*self._delivered, *steps])
            own = not self._delivered and steps == parse(robot.scene.instruction)
            summary = scoring.summary(robot, result, self._task if own else f"{self._task} with other words", verdict)
            self._delivered += steps[: episode.ledger.deliveries]
        summary["calls"] = [call | steering.notes.get(index, {}) for index, call in enumerate(summary["calls"])]
        summary |= {"dry_run": steering.dry_run, "earlier_instructions": steering.earlier, "stopped_because": stopped}
        if self._folder is not None:
            try:
                write_atomically(self._folder / TRACE, trace_lines(summary, result.thresholds))
            except OSError as error:  # the robot has acted, so the agent must hear how it ended
                warnings.warn(f"No trace was written to {self._folder}: {error}", RuntimeWarning, stacklevel=2)
        return summary
