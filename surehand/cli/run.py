"""`surehand run`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surehand.cli.options import ControllerOptions
from surehand.errors import InputError
from surehand.files import prepare_folder


@dataclass(kw_only=True)
class Run(ControllerOptions):
    """Carry out one instruction in simulation, narrating each decision."""

    task: str | None = None
    """A task such as clear, occluded (the default), weigh or mixed; or your own as module:name."""
    scene: Path | None = None
    """A scene file, in place of a task."""
    seed: int = 0
    """Fixes the scene and all sensor noise."""
    instruction: str | None = None
    """What to do, in place of the scene's own instruction."""
    gate: str = "threshold"
    """threshold, never, always, fixed-K, scripted, info-gain, a certificate, a trained folder, or module:name."""
    ask_me: bool = False
    """Put the robot's questions to you at the terminal, and not to the simulated operator."""
    learn: Path | None = None
    """A folder in which to learn from this run, and from which to use what earlier runs taught."""
    out: Path | None = None
    """A folder for trace.jsonl and report.html."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        with redirect_stdout(sys.stderr if self.json else sys.stdout):
            summary = self._episode()
        if self.json:
            print(json.dumps(summary))
        return 0

    def _episode(self) -> dict[str, Any]:
        from surehand import Controller, Learner, sim
        from surehand.controller.controller import episode_of
        from surehand.evaluation import run_report
        from surehand.robot.operator import terminal_operator
        from surehand.sim_envs import scoring

        if self.task is not None and self.scene is not None:
            raise InputError("Give --task or --scene, not both.")
        source = self.scene or self.task or "occluded"
        robot = sim(source, self.seed, engine=self.engine)
        operator = terminal_operator if self.ask_me else None
        learner = None if self.learn is None else Learner(self.learn)
        controller = Controller(robot, self.gate, operator=operator, learner=learner, **self.controller_arguments())
        instruction = robot.scene.instruction if self.instruction is None else self.instruction
        episode_of(controller, instruction)  # a word that is not known is an error before any folder is made
        if self.out is not None:
            prepare_folder(self.out, run_report.FILES, self.overwrite)
        print(f'{source}, seed {self.seed}: "{instruction}"', flush=True)
        result = controller.run(instruction, lambda call: print(call.narrate(), flush=True))
        task = str(source) if self.scene or ":" in str(source) else str(source).strip().lower()
        posed = task if instruction == robot.scene.instruction else f"{task} with other words"
        summary = {"task": task, "seed": self.seed, **scoring.summary(robot, result, posed)}
        print(result.narrate())
        print(summary["certificate"])
        print(f"The simulator says: {scoring.in_words(summary)}.")
        if learner is not None:
            print(f"This was episode {learner.episodes} of {self.learn}.")
        if self.out is not None:
            run_report.write_run(self.out, robot, result, summary)
            print(f"Report: {self.out / 'report.html'}")
        return summary
