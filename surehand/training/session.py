"""Starts or resumes a training run in a folder."""

import hashlib
import json
from pathlib import Path

import torch

from surehand.code_digest import code_digest
from surehand.controller.gates import stored
from surehand.errors import InputError
from surehand.evaluation.pages import REPORT
from surehand.evaluation.parallel import Pool
from surehand.evaluation.suite import Suite, objects_of
from surehand.evaluation.team_suite import TeamSuite
from surehand.files import prepare_folder
from surehand.training.cells import without_scans
from surehand.training.checkpoint import FOLDER, Checkpoint, Progress
from surehand.training.monitor import Monitor
from surehand.training.pipeline import Training
from surehand.training.recipe import SEEDS, Recipe
from surehand.training.report import write_report
from surehand.training.rewards import reward_name
from surehand.training.team.pipeline import TeamTraining

FILES = (*stored.FILES, REPORT)


def normalised(recipe: Recipe) -> Recipe:
    """Validate the recipe's task and engine names, and return the recipe with their canonical spellings."""
    suite = _suite(recipe)
    suite.check_judged()
    return recipe.model_copy(update={"tasks": suite.tasks, "engine": suite.engine})


def fresh(out: Path, recipe: Recipe, minutes: float, overwrite: bool) -> Progress:
    """Validate the recipe, clear the folder, and return the progress of a new run."""
    recipe, checkpoint = normalised(recipe), Checkpoint(out)
    if checkpoint.exists() and not overwrite:
        raise InputError(f"{out} already holds a training run. Add --resume or --overwrite, or choose another --out.")
    if not checkpoint.exists() and any(not file.name.startswith(".") for file in (out / FOLDER).glob("*")):
        raise InputError(f"{out / FOLDER} holds files that Surehand did not write. Move it, or choose another --out.")
    prepare_folder(out, FILES, overwrite)
    for name in FILES:
        (out / name).unlink(missing_ok=True)
    checkpoint.clear()
    return Progress(recipe=recipe, scope=_scope(recipe), minutes=minutes)


def train(out: Path, progress: Progress, pool: Pool, device: str, started: float) -> None:
    """Continue from `progress`. `started` is the command's start, by `time.monotonic`."""
    if progress.seconds and progress.scope != _scope(progress.recipe):
        raise InputError(
            f"The run in {out} began with other code, weights or profile, or other objects, scene files or reward. "
            "Restore that, or start afresh with --overwrite."
        )
    progress.recipe = normalised(progress.recipe)  # a stored recipe names its scene files, which workers may lack
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # so that the weights do not depend on the number of cores
    try:
        started -= progress.seconds
        with Monitor(out, started, progress.minutes, progress.batches) as monitor:
            (TeamTraining if progress.recipe.team else Training)(out, progress, pool, monitor, device, started).run()
    finally:
        torch.set_num_threads(threads)
    pool.close()
    write_report(out, progress)


def _suite(recipe: Recipe) -> Suite:
    settings = without_scans(recipe.settings) if recipe.wide else recipe.settings
    checked = TeamSuite.of if recipe.team else Suite.checked
    return checked(recipe.tasks, ["threshold"], range(SEEDS[0], SEEDS[0] + 1), recipe.engine, settings)


def _scope(recipe: Recipe) -> str:
    objects = objects_of(recipe.settings)
    reward = code_digest(recipe.reward) if ":" in reward_name(recipe.reward) else None
    parts = [_suite(recipe).dependencies(), objects and objects.digest, reward]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
