"""The settings that determine a trained gate, apart from its time budget."""

from typing import Any

import numpy as np
from pydantic import Field

from surehand.robot.values import IF_GIVEN, Record
from surehand.training.rewards import Reward

SEEDS = (1_000, 900_000)  # training seeds that the shipped estimator was not fitted to


class Recipe(Record):
    """`cli/train.py` describes each field."""

    tasks: tuple[str, ...]
    engine: str
    settings: dict[str, Any]
    """Arguments for `Controller`."""
    wide: bool
    reward: str
    success_seconds: float = Field(gt=0, allow_inf_nan=False)
    otc_c: float = Field(gt=0)
    toll: float = Field(ge=0, le=1)
    alpha_final: float = Field(ge=0, le=1)
    seed: int = Field(ge=0, lt=2**32)
    refit: bool
    traces: int = Field(ge=1)
    scenes: int = Field(ge=1)
    updates: int | None = Field(ge=0)
    risk: float | None
    confidence: float
    team: bool | None = IF_GIVEN
    """True if the tasks are for teams."""

    @property
    def rewarding(self) -> Reward:
        return Reward(self.reward, self.success_seconds, self.otc_c, self.toll)

    def draw(self, stream: int, batch: int, count: int) -> list[tuple[str, int]]:
        """Return a batch's tasks and seeds. The tasks rotate, continuing from one batch to the next."""
        seeds = np.random.default_rng([self.seed, stream, batch]).integers(*SEEDS, count).tolist()
        return [(self.tasks[(batch * self.scenes + i) % len(self.tasks)], seed) for i, seed in enumerate(seeds)]
