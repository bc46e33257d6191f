"""`python -m surehand.training COMMAND` rebuilds the shipped weights."""

import json
from pathlib import Path

import torch
import tyro

from surehand.evaluation.parallel import Pool
from surehand.files import WEIGHTS
from surehand.perception.grounding.captions import standing_captions
from surehand.perception.grounding.encoder import Encoder
from surehand.perception.grounding.open_vocabulary import PRETRAINED
from surehand.sim_envs.scenes.object_set import read_objects
from surehand.sim_envs.tasks import TASKS
from surehand.training.calibrate import calibrate
from surehand.training.clip import train_clip
from surehand.training.fit import train_solvability
from surehand.training.novelty import SCENES, fit_novelty
from surehand.training.parts import teach_all

# Scene generators that the estimator is fitted on besides the built-in tasks.
EXTRA_TASKS = (*(f"surehand.training.varied:{name}" for name in ("varied", "particular", "heaped")), "tote")


def clip(out: Path = WEIGHTS / "clip", scenes: int = 2200, epochs: int = 16, workers: int | None = None) -> None:
    """Train the embedded CLIP on rendered crops. Refit the solvability model afterwards."""
    print(json.dumps(train_clip(out, scenes, epochs, workers)))


def heaps(folder: Path = WEIGHTS / "clip", scenes: int = 500, epochs: int = 14, workers: int | None = None) -> None:
    """Fine-tune the embedded CLIP on heaps of objects under varied light. Refit the solvability model afterwards."""
    print(json.dumps(train_clip(folder, scenes, epochs, workers, heaps=True)))


def novelty(folder: Path = WEIGHTS / "clip", scenes: int = SCENES, workers: int | None = None) -> None:
    """Refit only the limits beyond which a picture is unfamiliar to the embedded CLIP. `clip` also refits them."""
    print(json.dumps(fit_novelty(folder, scenes, workers)))


def captions() -> None:
    """Embed the rival captions with the pretrained model, so that its first use need not."""
    print(Encoder(PRETRAINED).ship(standing_captions()))


def solvability(
    out: Path = WEIGHTS / "solvability.safetensors",
    seeds: int = 70,
    objects: Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    """Fit p_int, p_right and the gains on the first training seeds of each task. `objects` adds scenes of scans."""
    with Pool(workers, ray) as pool:
        print(json.dumps(train_solvability(out, [*TASKS, *EXTRA_TASKS], seeds, pool, objects)))


def calibration(
    model: Path = WEIGHTS / "solvability.safetensors",
    reference: Path = WEIGHTS / "reference.safetensors",
    seeds: int = 60,
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    """Calibrate the probabilities on whole episodes, and fit the audit's reference. Certify the gate afterwards."""
    with Pool(workers, ray) as pool:
        print(json.dumps(calibrate(model, reference, list(TASKS), seeds, pool)))


def lessons(objects: Path, out: Path) -> None:
    """Teach every scan of a folder from its mesh, for --taught."""
    teach_all(read_objects(objects), out)


if __name__ == "__main__":
    torch.set_num_threads(1)  # so that the weights do not depend on the number of cores
    commands = (clip, heaps, novelty, captions, solvability, calibration, lessons)
    tyro.extras.subcommand_cli_from_dict({command.__name__: command for command in commands})
