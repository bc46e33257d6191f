"""A training run's checkpoint. Each batch is written before the state file lists it, so a kill is safe at any time."""

import json
import shutil
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from surehand.controller.estimator.solvability import read_weights
from surehand.errors import InputError, describe
from surehand.files import read_bytes, write_atomically
from surehand.training.recipe import Recipe

FORMAT = 1
FOLDER, STATE = "checkpoint", "state.safetensors"


class Progress(BaseModel):
    version: int = FORMAT
    recipe: Recipe
    scope: str
    """A hash of the estimator, the profile, the tools and the user's code."""
    minutes: float
    """The time budget."""
    seconds: float = 0.0
    """The time spent up to this checkpoint."""
    stage: int = 0
    batches: list[dict[str, Any]] = []
    """Each batch's stage, number of scenes, duration and metrics."""
    notes: dict[str, Any] = {}
    """Each stage's findings, for the report."""


class Checkpoint:
    def __init__(self, out: Path) -> None:
        self.folder = out / FOLDER

    def exists(self) -> bool:
        return (self.folder / STATE).exists()

    def clear(self) -> None:
        (self.folder / STATE).unlink(missing_ok=True)
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def save(self, progress: Progress, tensors: dict[str, Tensor]) -> None:
        self.put(STATE, safetensors.torch.save(tensors, {"surehand": json.dumps(progress.model_dump())}))

    def load(self) -> tuple[Progress, dict[str, Tensor]]:
        stored, tensors = read_weights(self.folder / STATE, "training checkpoint", FORMAT)
        try:
            return Progress(**stored), tensors
        except ValidationError as error:
            raise InputError(f"{self.folder / STATE} is damaged: {describe(error)}. Use --overwrite.") from None

    def put(self, name: str, content: bytes | str) -> None:
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.folder / name, content)

    def get(self, name: str) -> bytes:
        return read_bytes(self.folder / name, None)
