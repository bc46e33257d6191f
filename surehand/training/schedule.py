"""How a time budget is shared among the stages of training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from surehand.calibration.risk import rows_needed
from surehand.training.recipe import Recipe

LABELS, SCALING, WARM_START, FIRST_RL, _, SECOND_RL, _ = STAGES = (
    "Fork labels",
    "Scaling",
    "Warm start",
    "RL 1",
    "Consolidation",
    "RL 2",
    "Certification",
)
WEIGHTS = {LABELS: 35, SCALING: 15, WARM_START: 15, FIRST_RL: 65, SECOND_RL: 20}  # shares of the time for learning
CLOSING = 12.0  # seconds kept for the files and the report
FITTING = 10.0  # and for the supervised fit that ends a stage
EPISODES = 1100  # of a full certification
MOST_CERTIFYING = 0.35  # of the budget
# What certifying one scene is taken to cost, in plays of `threshold`: alone, and with `threshold` to compare with.
# Both leave room, since a certification that is cut short certifies nothing.
ALONE, COMPARED = 1.6, 2.1


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    budget: float
    """In seconds, as all times here."""
    batches: Sequence[Mapping[str, Any]]
    """Those played so far."""

    @property
    def last_moment(self) -> float:
        return self.budget - CLOSING

    def end_of(self, stage: str) -> float:
        """Time that one stage leaves unused goes to the next."""
        shares = {name: share for name, share in WEIGHTS.items() if self.recipe.refit or name not in (LABELS, SCALING)}
        until = sum(share for name, share in shares.items() if STAGES.index(name) <= STAGES.index(stage))
        return (self.last_moment - self._certifying()) * until / sum(shares.values())

    def wanted(self, stage: str) -> float:
        """How many scenes the stage plays if it has the time."""
        updates = math.inf if self.recipe.updates is None else self.recipe.updates
        if stage in (FIRST_RL, SECOND_RL) and updates == math.inf:
            return math.inf
        if stage in (FIRST_RL, SECOND_RL):
            second = int(updates * WEIGHTS[SECOND_RL] / (WEIGHTS[FIRST_RL] + WEIGHTS[SECOND_RL]) + 0.5)
            return self.recipe.scenes * (second if stage == SECOND_RL else updates - second)
        return self.recipe.traces * (2 if stage == LABELS else 1)

    def next_batch(self, stage: str, now: float) -> int:
        """How many scenes the stage plays next; 0 if it is over."""
        own = [batch for batch in self.batches if batch["stage"] == stage]
        count = int(min(self.recipe.scenes, self.wanted(stage) - sum(batch["scenes"] for batch in own)))
        if not own and stage == WARM_START:
            return count  # there is no gate without it
        alike = own or [batch for batch in self.batches if batch["stage"] == FIRST_RL]
        return count if now + count * _pace(alike) / 2 < self.end_of(stage) else 0

    def certification(self, now: float) -> tuple[int, bool]:
        """Seeds of each task, and whether `threshold` plays too. Outcomes have no say, or the test would be void."""
        tasks, affordable = len(self.recipe.tasks), (self.last_moment - now) / max(self._play(), 1e-3)
        compared = affordable >= 0.9 * EPISODES * COMPARED
        fewest = rows_needed(0, 0, self.recipe.risk or 1, self.recipe.confidence) or 0
        episodes = max(fewest, min(self._episodes(), affordable / (COMPARED if compared else ALONE)))
        return math.ceil(episodes / tasks), compared

    def _episodes(self) -> float:
        """A laxer risk needs fewer, and a stricter one more."""
        return EPISODES * 0.02 / self.recipe.risk if self.recipe.risk else 0

    def _certifying(self) -> float:
        full = self._episodes() * COMPARED * (self._play() or math.inf) if self.recipe.risk else 0.0
        return min(MOST_CERTIFYING * self.budget, full)

    def _play(self) -> float:
        """Of one scene under `threshold`. The first batch also waited for the workers to start."""
        warm = [batch for batch in self.batches if batch["stage"] == WARM_START]
        return _pace(warm[1:] or warm)


def _pace(batches: Sequence[Mapping[str, Any]]) -> float:
    """Seconds a scene; 0 if not known."""
    return sum(batch["seconds"] for batch in batches) / max(1, sum(batch["scenes"] for batch in batches))
