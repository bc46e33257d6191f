"""`Controller`: a robot, a gate and the parts between them."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from surehand.controller.assessment import Assessment
from surehand.controller.episode import Episode
from surehand.controller.gates import make_gate
from surehand.controller.gates.base import Policy
from surehand.controller.gates.stored import StoredGate
from surehand.controller.learner import Learner
from surehand.controller.setup import BUDGET, Setup
from surehand.controller.trace import Call, Result
from surehand.errors import InputError, RobotError
from surehand.perception.grasps import GraspSource
from surehand.perception.grounding import Grounder, embedded_grounder
from surehand.perception.segmentation import Segmenter
from surehand.robot.frame import Frame
from surehand.robot.operator import Operator
from surehand.robot.protocol import PROTOCOL, Robot
from surehand.skills.contract import Option, Tool
from surehand.skills.registry import Registry


class Controller:
    """Carries out instructions on one robot. docs/api.md describes each argument."""

    def __init__(
        self,
        robot: Robot,
        gate: str | Path | Policy | StoredGate = "threshold",
        *,
        alpha: float | None = None,
        alpha_final: float | None = None,
        budget: int = BUDGET,
        grasps: GraspSource | None = None,
        segmenter: Segmenter | None = None,
        grounder: Grounder | None = None,
        operator: Operator | None = None,
        tools: Iterable[Tool[Any] | str] = (),
        without: Iterable[str] = (),
        learner: Learner | None = None,
    ) -> None:
        if missing := [name for name in PROTOCOL if not hasattr(robot, name)]:
            raise InputError(
                f"A Robot needs {', '.join(PROTOCOL)}; this {type(robot).__name__} lacks {', '.join(missing)}."
            )
        if learner is not None and not isinstance(learner, Learner):
            raise InputError(f"learner must be a surehand.Learner(folder), not {learner!r}.")
        self.robot, self._learner = robot, learner
        self._setup = Setup(
            make_gate(gate, alpha, alpha_final),
            Registry(tools, without),
            grounder or embedded_grounder(),
            segmenter,
            grasps,
            budget,
            operator,
        )

    def run(self, instruction: str, on_call: Callable[[Call], None] | None = None) -> Result:
        """Carry out an instruction. `on_call` hears of each call as soon as it returns."""
        result = play(episode_of(self, instruction), on_call)
        if self._learner is not None:
            try:
                self._learner._record(result, self._setup)
            except (OSError, InputError) as error:  # the robot has acted, so the caller must hear how it ended
                warnings.warn(f"Nothing was learnt from this episode: {error}", RuntimeWarning, stacklevel=2)
        return result

    def assess(self, frames: Frame | Iterable[Frame], text: str) -> Assessment:
        """Judge what the frames show, and what to call next. The robot's state is read; nothing moves."""
        frames = [frames] if isinstance(frames, Frame) else list(frames)
        if not frames or not all(isinstance(frame, Frame) for frame in frames):
            raise InputError("assess needs one or more surehand.Frame objects, such as robot.capture() returns.")
        episode = episode_of(self, text)
        episode.believe(frames)
        choice = episode.setup.gate.rule(episode.moment())
        next_call = choice if isinstance(choice, Option) else episode.offered().get(choice)  # type: ignore[call-overload]
        return replace(episode.assessment, next_call=next_call)


def setup_of(controller: Controller) -> Setup:
    """With what its learner knows by now."""
    return controller._setup if controller._learner is None else controller._learner._adapted(controller._setup)


def episode_of(controller: Controller, instruction: str) -> Episode:
    """An episode that has not started, for whoever wants to step it. Raises `InputError` for words not understood."""
    return Episode(controller.robot, instruction, setup_of(controller))


def play(episode: Episode, on_call: Callable[[Call], None] | None = None) -> Result:
    """Step an episode to its end under its gate."""
    rule, told = episode.setup.gate.rule, 0
    try:
        episode.start()
        while episode.result is None:
            episode.step(rule(episode.moment()))
            for call in episode.ledger.calls[told:] if on_call else ():
                on_call(call)  # type: ignore[misc]
            told = len(episode.ledger.calls)
    except BaseException:  # Ctrl-C and bugs in users' parts alike must not leave the arm moving
        with suppress(RobotError):
            episode.robot.stop()
        raise
    return episode.result
