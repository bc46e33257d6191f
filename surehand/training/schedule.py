"""Divides the time budget among the stages of training. All times are in seconds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from surehand.calibration.risk import rows_needed
from surehand.training.recipe import Recipe

LABELS, SCALING, WARM_START, RL, _ = STAGES = ("Fork labels", "Scaling", "Warm start", "RL", "Certification")
_, SELECTION, _ = TEAM_STAGES = (RL, "Selection", STAGES[-1])
# Each stage's relative share of the time for learning.
TIME_SHARES = {LABELS: 35, SCALING: 15, WARM_START: 25, RL: 75, SELECTION: 13}
CLOSING_SECONDS = 12.0  # reserved for writing the files and the report
FITTING_SECONDS = 10.0  # reserved for the fit that follows a batch
FULL_CERTIFICATION_EPISODES = 1100  # episodes in a full certification at a risk of 0.02
MAX_CERTIFYING_SHARE = 0.35  # the largest share of the budget that is reserved for certification
# The assumed cost of certifying one scene, in plays of the gate: for the gate alone, and with `threshold` for
# comparison. Both include a margin, because an unfinished certification certifies nothing.
COST_ALONE, COST_COMPARED = 2.0, 3.0


def stages_of(recipe: Recipe) -> tuple[str, ...]:
    return TEAM_STAGES if recipe.team else STAGES


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    budget: float
    batches: Sequence[Mapping[str, Any]]
    """The batches played so far."""

    @property
    def last_moment(self) -> float:
        return self.budget - CLOSING_SECONDS

    @property
    def end_of_learning(self) -> float:
        return self.last_moment - self._certifying_seconds()

    def end_of(self, stage: str) -> float:
        """Return the time by which the stage must end. Time that one stage leaves unused goes to the next."""
        stages = stages_of(self.recipe)
        shares = {name: TIME_SHARES[name] for name in stages[:-1] if self.recipe.refit or name not in (LABELS, SCALING)}
        until = sum(share for name, share in shares.items() if stages.index(name) <= stages.index(stage))
        return self.end_of_learning * until / sum(shares.values())

    def wanted(self, stage: str) -> float:
        """Return how many scenes the stage plays if time allows."""
        if stage == RL:
            return math.inf if self.recipe.updates is None else self.recipe.scenes * self.recipe.updates
        return self.recipe.traces * (2 if stage == LABELS else 1)

    def next_batch(self, stage: str, now: float) -> int:
        """Return how many scenes the stage plays next, or 0 if the stage is over."""
        own = [batch for batch in self.batches if batch["stage"] == stage]
        count = int(min(self.recipe.scenes, self.wanted(stage) - sum(batch["scenes"] for batch in own)))
        if not own and stage == (RL if self.recipe.team else WARM_START):
            return count  # the first batch always runs, since the gate needs something to learn from
        alike = own or [batch for batch in self.batches if batch["stage"] == WARM_START]
        return count if now + count * _seconds_per(alike, "scenes") / 2 < self.end_of(stage) else 0

    def certification(self, now: float) -> tuple[int, bool]:
        """Return the number of seeds for each task, and whether `threshold` also plays for comparison.

        The choice must not depend on any outcomes, or the statistical test would be invalid.
        """
        tasks, affordable = len(self.recipe.tasks), (self.last_moment - now) / max(self._play_seconds(), 1e-3)
        compared = affordable >= 0.9 * FULL_CERTIFICATION_EPISODES * COST_COMPARED
        fewest = rows_needed(0, 0, self.recipe.risk or 1, self.recipe.confidence) or 0
        episodes = max(fewest, min(self._episodes(), affordable / (COST_COMPARED if compared else COST_ALONE)))
        return math.ceil(episodes / tasks), compared

    def _episodes(self) -> float:
        """Return the size of a full certification, which is inversely proportional to the risk."""
        return FULL_CERTIFICATION_EPISODES * 0.02 / self.recipe.risk if self.recipe.risk else 0

    def _certifying_seconds(self) -> float:
        """Return the time reserved for certification."""
        full = self._episodes() * COST_COMPARED * (self._play_seconds() or math.inf) if self.recipe.risk else 0.0
        return min(MAX_CERTIFYING_SHARE * self.budget, full)

    def _play_seconds(self) -> float:
        """Return the time of one play to the end. The first batch is ignored, since it includes worker start-up."""
        played = [batch for batch in self.batches if "plays" in batch]
        return _seconds_per(played[1:] or played, "plays")


def _seconds_per(batches: Sequence[Mapping[str, Any]], key: str) -> float:
    """Return the mean seconds for each of the batches' `scenes` or `plays`, or 0 if there are no batches."""
    return sum(batch["seconds"] for batch in batches) / max(1, sum(batch[key] for batch in batches))
