"""Plays a suite's scenes and puts their dataset in a folder, whole or not at all."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from surehand.errors import InputError
from surehand.evaluation.parallel import in_parallel
from surehand.evaluation.suite import Suite
from surehand.export.episodes import Filming
from surehand.export.features import ACTION, Features
from surehand.export.lerobot import FOLDERS, DatasetWriter, write_json
from surehand.files import prepare_folder
from surehand.overwriting import Backup
from surehand.skills.policy import layout
from surehand.version import __version__

FORMAT = 1
OWN_FILE, LAYOUT_FILE = "meta/surehand.json", "meta/policy_layout.toml"
MAX_SEED = 2**63 - 1  # the largest that a Parquet column holds


@dataclass
class Exported:
    runs: int = 0
    successes: int = 0
    episodes: int = 0
    frames: int = 0
    largest_action: float = 0.0
    """The greatest magnitude of a joint's action."""


def export(suite: Suite, features: Features, picks: bool, out: Path, overwrite: bool, workers: int | None) -> Exported:
    """Write the dataset of the suite's first gate. With `picks`, each pick of a target is an episode."""
    _check_suite(suite, features)
    backup, done = _reserve(out, overwrite), Exported()
    with (
        backup.swapping(FOLDERS) as draft,
        DatasetWriter(draft, suite.profile.name, features.fps, features.described()) as writer,
    ):
        for runs in in_parallel(Filming(features, picks, draft), suite.jobs(), workers, "Episodes"):
            for run in runs:
                done.runs, done.successes = done.runs + 1, done.successes + run.success
                for episode in run.episodes:
                    writer.add(episode)
                    episode.images.unlink()
        if not writer.episodes:
            raise InputError(f"Nothing was written, because {_why_empty(done, features)}")
        actions = writer.finish()[ACTION]
        done.episodes, done.frames = writer.episodes, writer.frames
        done.largest_action = max(map(abs, actions["min"][:-1] + actions["max"][:-1]))
        write_json(draft / OWN_FILE, _settings(suite, features, picks) | vars(done))
        policy_layout = {"version": layout.FORMAT, "rate": features.fps, "step": features.step}
        (draft / LAYOUT_FILE).write_text(tomli_w.dumps(policy_layout))
    return done


def _check_suite(suite: Suite, features: Features) -> None:
    if suite.seeds[-1] > MAX_SEED:
        raise InputError(f"A dataset cannot store seeds above {MAX_SEED}. Give smaller --seeds.")
    for task in () if features.with_failures else suite.tasks:
        suite.judged_scene(task)


def _reserve(out: Path, overwrite: bool) -> Backup:
    """Lock the folder. Any project may have a folder called `data`, so even `overwrite` replaces only an export."""
    backup = Backup(out, "export")
    taken = [name for name in FOLDERS if (out / name).exists()]
    if taken and not (out / OWN_FILE).exists() and not backup.path.exists():
        raise InputError(f"{out} holds {' and '.join(taken)}, but no export of Surehand's. Choose another --out.")
    prepare_folder(out, (*FOLDERS, backup.path.name), overwrite)
    return backup


def _why_empty(done: Exported, features: Features) -> str:
    if done.successes or features.with_failures:
        return "no run picked a target. Choose other --tasks, or leave out --picks."
    return f"none of the {done.runs} runs succeeded. Choose other --tasks or --seeds, or add --keep-failures."


def _settings(suite: Suite, features: Features, picks: bool) -> dict[str, Any]:
    return {
        "version": FORMAT,
        "surehand": __version__,
        "tasks": [str(task) for task in suite.tasks],
        "seeds": f"{suite.seeds.start}:{suite.seeds.stop}",
        "gate": suite.gates[0],
        "engine": suite.engine,
        "settings": suite.settings,
        "picks": picks,
        "keep_failures": features.with_failures,
    }
