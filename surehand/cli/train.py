"""`surehand train`."""

import math
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.cli.options import MAX_SEEDS, NOT_FOR_TEAMS, SharedOptions, WorkerOptions, names, refuse_idle
from surehand.cli.output import narration, print_json
from surehand.errors import InputError, describe
from surehand.files import prepare_folder
from surehand.overwriting import Backup

if TYPE_CHECKING:
    from surehand.training.checkpoint import Progress
    from surehand.training.recipe import Recipe

DEFAULT_MINUTES, MIN_MINUTES = 30.0, 1.0


@dataclass(kw_only=True)
class Train(WorkerOptions, SharedOptions):
    """Train a gate on your tasks with RL, and certify it.

    The gate chooses among views, objects, grasps and forces. Where it has no evidence for a better option, it does what
    the threshold gate would, and --alpha sets that gate's threshold.
    """

    out: Path
    """The gate's folder, which `run --gate` then loads."""
    tasks: str = "all"
    """Task names separated by commas, or all (eleven; nine with --objects), or teams (five), for a team's gate.

    Your own task is a scene file, a folder of them, or module:name.
    """
    budget_minutes: float | None = None
    """The time limit, including certification and any time before a --resume (30 if not given)."""
    wide: bool = False
    """Vary the arm, the camera, the noise and the operator's cost. With --objects, 3% of the scenes then use scans."""
    reward: str = "time"
    """time charges for robot seconds, otc for extra calls, and outcome for neither. Give your own as module:name."""
    success_seconds: float = 150.0
    """Under time, the robot seconds that a success is worth. With fewer, the gate gives up sooner on hard scenes."""
    otc_c: float = 4.0
    """The c of the otc reward: a success with m extra calls earns cos(m pi / (2m + c)).

    A smaller c makes calls dearer.
    """
    toll: float = 0.1
    """Under otc, a further cost for each extra call, however the episode ends. At 0 the gate never stops early."""
    alpha_final: float = 0.9
    """The p_right below which the gate may not finish. Certification may raise this value."""
    seed: int = 0
    """Fixes the scenes and the first weights."""
    refit: bool = False
    """First refit the shipped estimator of p_int and p_right to simulated outcomes on these tasks."""
    traces: int = 132
    """The number of scenes for the warm start, if time allows. For a team, the number that select an update."""
    scenes: int = 44
    """The number of scenes for each update and checkpoint. Raise it for a large cluster."""
    updates: int | None = None
    """Stop after this many updates; 0 gives only the warm start. Given enough time, training is then repeatable."""
    risk: float = 0.02
    """The rate of wrong outcomes to certify."""
    confidence: float = 0.95
    """The probability with which the certified bound must hold."""
    uncertified: bool = False
    """Leave out the certification."""
    device: str = "cpu"
    """The torch device for the policy, such as cuda. The simulation, which takes nearly all the time, stays on CPUs."""
    resume: bool = False
    """Continue from the last checkpoint in --out, with its settings. Without a checkpoint, start from the beginning."""
    json: bool = False
    """Print one JSON object."""

    def execute(self) -> int:
        started = time.monotonic()
        if self.budget_minutes is not None and not MIN_MINUTES <= self.budget_minutes < math.inf:
            raise InputError(f"--budget-minutes must be {MIN_MINUTES:g} or more, not {self.budget_minutes:g}.")
        if self.scenes > MAX_SEEDS:
            raise InputError(f"--scenes is {self.scenes:,}, and the limit is {MAX_SEEDS:,}. Give fewer.")
        if self.resume and self.overwrite:
            raise InputError("Give --resume or --overwrite, not both.")
        with narration(self.json):
            summary = self._print_summary(self._train(self._recipe(), started))
        if self.json:
            print_json(summary)
        return 0

    def _train(self, recipe: "Recipe", started: float) -> "Progress":
        from surehand.evaluation.parallel import Pool
        from surehand.training import session
        from surehand.training.checkpoint import Checkpoint
        from surehand.training.committee import check_device

        device, checkpoint = check_device(self.device), Checkpoint(self.out)
        backup, files = Backup(self.out, "train"), (*session.FILES, checkpoint.folder.name)
        with Pool(self.workers, self.ray) as pool:
            if not (self.resume and checkpoint.exists()):
                session.normalised(recipe)  # refuses unknown names before the folder is created or changed
            prepare_folder(self.out, files, overwrite=True)  # only locks; `session.fresh` refuses earlier results
            prepare_folder(self.out, [backup.path.name], self.overwrite or self.resume)
            # `session.fresh` refuses a folder named like the checkpoint that holds the user's own files.
            if self.overwrite and (checkpoint.exists() or not any(checkpoint.folder.glob("[!.]*"))):
                backup.set_aside(files)
            if self.resume and checkpoint.exists():
                progress = checkpoint.load()
                self._check_same(recipe, progress.recipe)
                progress.minutes = self.budget_minutes or progress.minutes
                print(f"Resuming after {progress.seconds / 60:.1f} of {progress.minutes:g} minutes.", file=sys.stderr)
            else:
                progress = session.fresh(self.out, recipe, self.budget_minutes or DEFAULT_MINUTES, self.overwrite)
            session.train(self.out, progress, pool, device, started)
        backup.discard()
        return progress

    def _recipe(self) -> "Recipe":
        from pydantic import ValidationError

        from surehand.calibration.risk import check_levels
        from surehand.evaluation.team_suite import are_team_tasks
        from surehand.training.recipe import SEEDS, Recipe
        from surehand.training.rewards import reward_name

        check_levels(self.risk, self.confidence)
        if team := are_team_tasks(names(self.tasks), SEEDS[0]):
            refuse_idle(self, ("wide", "refit", *NOT_FOR_TEAMS), "a team's tasks")
        try:
            return Recipe(
                **{
                    key: getattr(self, key)
                    for key in Recipe.model_fields.keys() - {"tasks", "settings", "reward", "risk", "team"}
                },
                tasks=names(self.tasks),
                settings=self.suite_settings(),
                reward=reward_name(self.reward),
                risk=None if self.uncertified else self.risk,
                team=team or None,
            )
        except ValidationError as error:
            raise InputError(f"--{describe(error).replace('_', '-').replace('; ', '; --')}.") from None

    def _check_same(self, given: "Recipe", stored: "Recipe") -> None:
        """Refuse a flag that differs from the stored run's setting. A flag that is left out keeps the stored value."""
        from surehand.training.session import normalised

        default, plain = Train(out=self.out)._recipe().model_dump(), normalised(given).model_dump()
        for key, then in stored.model_dump().items():
            if key != "team" and getattr(given, key) != default[key] and plain[key] != then:
                raise InputError(
                    f"The run in {self.out} has {key} {then!r}, not {plain[key]!r}. With --resume, leave that out."
                )

    def _print_summary(self, progress: "Progress") -> dict[str, Any]:
        from rich.console import Console

        from surehand.training import report

        for table in report.results(progress):
            Console().print(table.rich(), "")
        print(report.verdict(self.out, progress))
        print(f"Use: --gate {self.out}\nReport: {self.out / 'report.html'}")
        found = progress.notes.get("certification", {})
        return {
            "gate": str(self.out),
            "certified": found.get("alpha_final") is not None,
            "alpha_final": found.get("alpha_final"),
            "minutes": progress.seconds / 60,
            "scenes": sum(batch["scenes"] for batch in progress.batches),
            "means": found.get("means"),
        } | ({"selection": progress.notes.get("selection")} if progress.recipe.team else {})
