"""The stages that train one arm's gate. docs/training.md describes each."""

from collections.abc import Callable
from typing import Any

from surehand.controller.estimator import solvability
from surehand.controller.gates.stored import ESTIMATOR, LEARNED, StoredGate
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError
from surehand.evaluation.certification import Certification
from surehand.evaluation.suite import objects_of
from surehand.training import committee, refit
from surehand.training.calibrate import commits_in
from surehand.training.cells import without_scans
from surehand.training.experience import OUTCOMES, Experience
from surehand.training.labels import Bench, label_episode
from surehand.training.rollouts import Player, roll_out
from surehand.training.schedule import RL, WARM_START
from surehand.training.stages import Stages

UNSCALED_FILE = "refitted.safetensors"  # the refitted estimator, before its Platt scaling


class Training(Stages):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        objects = objects_of(self.recipe.settings)  # read once, so that every worker plays the same set
        self._settings = self.recipe.settings | ({} if objects is None else {"objects": objects})
        self._fitted: tuple[int, bytes | None] = (-1, None)  # a number of batches, and the policy fitted to them

    def _learning_stages(self) -> tuple[Callable[[], None], ...]:
        return self._label, self._scale, self._warm_start, self._reinforce

    def _label(self) -> None:
        if self.recipe.refit:
            shipped = solvability.shipped().to_bytes()
            self.checkpoint.put(UNSCALED_FILE, refit.refitted(self._sample(label_episode, shipped)))

    def _scale(self) -> None:
        if self.recipe.refit:
            estimator = self.checkpoint.get(UNSCALED_FILE)
            self.checkpoint.put(ESTIMATOR, refit.rescaled(estimator, self._sample(commits_in, estimator)))

    def _sample(self, work: Callable[[Any], Any], estimator: bytes) -> list[bytes]:
        bench = Bench(estimator, self.recipe.engine, self._in_own_cell(self._settings))
        for scenes, metrics in self._batches(work, lambda: bench):
            self.checkpoint.put(self._file(len(self.progress.batches)), refit.to_json(scenes))
            metrics["estimator/rows"] = sum(map(len, scenes))
        return self._stored(self._stage)

    def _warm_start(self) -> None:
        self._play(lambda: None)
        if not self._stored(WARM_START):
            raise InputError(
                f"{self.progress.minutes:g} minutes were not enough to play a scene. Give more --budget-minutes, with "
                "--resume."
            )
        played = self._experience()
        if not (played.played[:, OUTCOMES.index("success")].any() or played.of("success").any()):
            raise InputError(
                "No play succeeded in any of the scenes, so there is nothing to learn from. See why with "
                f"`surehand run --task {self.recipe.tasks[0]}`."
            )

    def _reinforce(self) -> None:
        self._play(self._policy)

    def _play(self, policy: Callable[[], bytes | None]) -> None:
        """Play the stage's batches, each with the latest `policy`, and store them."""
        recipe = self.recipe
        for scenes, metrics in self._batches(
            roll_out, lambda: Player(self._gate(policy()), recipe.engine, self._settings, recipe.rewarding, recipe.wide)
        ):
            experience = Experience.joined(scenes)
            self.checkpoint.put(self._file(len(self.progress.batches)), experience.to_bytes())
            metrics |= dict(zip(OUTCOMES, experience.played.mean(axis=0).tolist(), strict=True))
            metrics["plays"] = len(experience.played) + int(experience.goes_on.sum()) - len(experience.state)

    def _write_gate(self, training: dict[str, Any]) -> None:
        self._gate(self._policy()).save(self.out, training)

    def _certification(self, risk: float, seeds: range, compared: bool) -> Certification:
        recipe, gate = self.recipe, self._gate(self._policy())
        rivals = [StoredGate("threshold", estimator=gate.estimator)] if compared else []
        settings = self._in_own_cell(recipe.settings)
        return Certification.checked(
            risk, recipe.confidence, recipe.tasks, seeds, recipe.engine, settings, gate, rivals
        )

    def _experience(self) -> Experience:
        return Experience.joined(list(map(Experience.from_bytes, [*self._stored(WARM_START), *self._stored(RL)])))

    def _policy(self) -> bytes:
        """Return the policy that fits all batches so far. It depends on nothing else, so no checkpoint holds it."""
        count, policy = self._fitted
        if policy is None or count != len(self.progress.batches):
            policy = committee.fit(self._experience(), self.recipe.seed, self._device).to_bytes()
            self._fitted = len(self.progress.batches), policy
        return policy

    def _gate(self, policy: bytes | None) -> StoredGate:
        thresholds = Thresholds().but(self.recipe.settings.get("alpha"), self.recipe.alpha_final)
        return StoredGate(LEARNED, thresholds, policy, self._estimator(), trained_at=thresholds.alpha_final)

    def _in_own_cell(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings for the stages that play in one cell. Under `wide`, that cell has plain shapes."""
        return without_scans(settings) if self.recipe.wide else settings

    def _estimator(self) -> bytes | None:
        return self.checkpoint.get(ESTIMATOR) if self.recipe.refit else None
