"""The settings that determine a trained gate, apart from its time budget."""

from typing import Any

import numpy as np
from pydantic import Field

from surehand.robot.poses import Array
from surehand.robot.values import Record
from surehand.training.experience import Experience
from surehand.training.rewards import reward

SEEDS = (1_000, 900_000)  # training seeds that the shipped estimator was not fitted to
EARLY_TOLL_SHARE = 0.4  # the share of the toll (the cost of each extra call) that applies in the first RL stage


class Recipe(Record):
    """`cli/train.py` describes each field."""

    tasks: tuple[str, ...]
    engine: str
    settings: dict[str, Any]
    """Arguments for `Controller`."""
    reward: str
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

    def rewards(self, experience: Experience, early: bool = False) -> Array:
        """Return each episode's reward. `early` lowers the toll, so a gate learns to choose calls before giving up."""
        toll = self.toll * (EARLY_TOLL_SHARE if early else 1.0)
        return reward(self.reward, experience.success, experience.wrong, experience.extra_calls, self.otc_c, toll)

    def draw(self, stream: int, batch: int, count: int) -> list[tuple[str, int]]:
        """Return a batch's tasks and seeds. The tasks rotate, continuing from one batch to the next."""
        seeds = np.random.default_rng([self.seed, stream, batch]).integers(*SEEDS, count).tolist()
        return [(self.tasks[(batch * self.scenes + i) % len(self.tasks)], seed) for i, seed in enumerate(seeds)]
