"""The stages that train a team's gate: PPO, and then the choice of one update on scenes that it did not play."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from surehand.controller.gates.stored import LEARNED
from surehand.errors import InputError
from surehand.evaluation.certification import Certification
from surehand.team.gates import RULES, trained_gate
from surehand.team.gates.stored import write_weights
from surehand.training.schedule import RL, SELECTION
from surehand.training.stages import Stages
from surehand.training.team import ppo
from surehand.training.team.plays import Conditions, Play
from surehand.training.team.rollouts import Samples, roll_out

Outcome = dict[str, float]
CANDIDATE_SHARES = (0.5, 0.75, 1.0)  # how far through the training the updates lie that the selection compares


class TeamTraining(Stages):
    def _learning_stages(self) -> tuple[Callable[[], None], ...]:
        return self._reinforce, self._select

    def _reinforce(self) -> None:
        for scenes, metrics in self._batches(roll_out, lambda: (self._conditions, self._weights(self._updates))):
            branches, weights = [each for _, own in scenes for each in own], self._weights(self._updates)
            self.checkpoint.put(self._file(self._updates), Samples.joined(branches).to_bytes() if branches else b"")
            stored = [*self._stored(RL), self.checkpoint.get(self._file(self._updates))]
            if samples := [Samples.from_bytes(each) for each in stored if each]:
                weights = ppo.update(weights, Samples.joined(samples), len(scenes), self.recipe.seed, self._device)
            self.checkpoint.put(_weights_file(self._updates + 1), weights)
            metrics |= _means([outcome for outcome, _ in scenes]) | {"plays": len(scenes) + len(branches)}
        if not self._updates and self.recipe.updates != 0:
            raise InputError(
                f"{self.progress.minutes:g} minutes were not enough to play a scene. Give more --budget-minutes, with "
                "--resume."
            )

    def _select(self) -> None:
        updates = list(dict.fromkeys(int(np.ceil(share * self._updates)) for share in CANDIDATE_SHARES))
        candidates = [self._weights(update) for update in updates]
        for scenes, _ in self._batches(compare, lambda: (self._conditions, candidates)):
            self.checkpoint.put(self._file(len(self.progress.batches)), json.dumps(scenes))
        if scenes := [scene for batch in self._stored(SELECTION) for scene in json.loads(batch)]:
            usual, *means = map(_means, zip(*scenes, strict=True))
            _, best = max(zip((each["reward"] for each in means), updates, strict=True))
            named = {"threshold": usual} | {f"update {n}": each for n, each in zip(updates, means, strict=True)}
            self.progress.notes["selection"] = {"update": best, "scenes": len(scenes), "means": named}

    def _write_gate(self, training: dict[str, Any]) -> None:
        write_weights(self.out, self._weights(self._kept), training | {"kept_update": self._kept})

    def _certification(self, risk: float, seeds: range, compared: bool) -> Certification:
        recipe, gate = self.recipe, trained_gate(LEARNED, self._weights(self._kept))
        settings, rivals = self._conditions.settings, ["threshold"] if compared else []
        return Certification.of_team(
            risk, recipe.confidence, recipe.tasks, seeds, recipe.engine, settings, gate, rivals
        )

    @property
    def _conditions(self) -> Conditions:
        recipe = self.recipe
        return Conditions(recipe.engine, recipe.settings | {"alpha_final": recipe.alpha_final}, recipe.rewarding)

    @property
    def _updates(self) -> int:
        return sum(batch["stage"] == RL for batch in self.progress.batches)

    @property
    def _kept(self) -> int:
        """The update whose policy becomes the gate. It is the last if no time was left for a selection."""
        return int(self.progress.notes.get("selection", {}).get("update", self._updates))

    def _weights(self, update: int) -> bytes:
        return self.checkpoint.get(_weights_file(update)) if update else ppo.untrained(self.recipe.seed)


def compare(job: tuple[str, int, tuple[Conditions, list[bytes]]]) -> list[Outcome]:
    """Return one scene's outcome under `threshold` and under each policy. Policies that agree share one play."""
    task, seed, (conditions, candidates) = job
    plays: list[Play] = []
    for gate in (RULES["threshold"], *(trained_gate(LEARNED, weights) for weights in candidates)):
        same = next((play for play in plays if play.follows(gate.policy)), None)
        plays.append(same or conditions.play(task, seed, gate.policy))
    return [play.outcome for play in plays]


def _means(outcomes: Any) -> Outcome:
    return {key: float(np.mean([each[key] for each in outcomes])) for key in outcomes[0]}


def _weights_file(update: int) -> str:
    return f"policy-{update:04d}.safetensors"
