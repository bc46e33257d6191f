"""Runs the stages that turn tasks into a certified gate, with a checkpoint after every batch."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from surehand.controller.estimator import solvability
from surehand.controller.gates.stored import CERTIFICATE, ESTIMATOR, LEARNED, StoredGate
from surehand.errors import InputError
from surehand.evaluation.certification import Certification
from surehand.evaluation.parallel import OutOfTime, Pool
from surehand.evaluation.suite import objects_of
from surehand.training import refit, schedule, teaching
from surehand.training.agent import Agent
from surehand.training.calibrate import commits_in
from surehand.training.checkpoint import Checkpoint, Progress
from surehand.training.experience import Experience
from surehand.training.labels import Bench, label_episode
from surehand.training.monitor import Monitor
from surehand.training.rollouts import OUTCOME_KEYS, Player, roll_out
from surehand.training.schedule import FIRST_RL, SECOND_RL, STAGES, Schedule
from surehand.version import __version__

SAMPLED_PLAYS = 6  # sampled plays of each scene in RL, in addition to the greedy play
FIRST_CALIBRATION_SEED = 1_200_000
UNSCALED_FILE = "refitted.safetensors"  # the refitted estimator, before its Platt scaling


class Training:
    def __init__(
        self, out: Path, progress: Progress, agent: Agent, pool: Pool, monitor: Monitor, started: float
    ) -> None:
        """`started` is the `time.monotonic` value at which the run would have started if it had never been paused."""
        self.out, self.progress, self.agent, self.pool, self.monitor = out, progress, agent, pool, monitor
        self.recipe, self.checkpoint, self._started = progress.recipe, Checkpoint(out), started
        self.schedule = Schedule(self.recipe, 60 * progress.minutes, progress.batches)
        objects = objects_of(self.recipe.settings)  # read once, so that every worker plays the same set
        self._settings = self.recipe.settings | ({} if objects is None else {"objects": objects})
        pool.track = monitor.track

    def run(self) -> None:
        """Run the remaining stages. If the time budget runs out during certification, save and return."""
        stages = (self._label, self._scale, self._warm_start, self._reinforce, self._consolidate, self._reinforce)
        self._save()
        while self.progress.stage < len(STAGES):
            try:
                (*stages, self._certify)[self.progress.stage]()
            except OutOfTime:
                return self._save()
            self.progress.stage += 1
            self._save()

    def _label(self) -> None:
        if self.recipe.refit:
            shipped = solvability.shipped().to_bytes()
            self.checkpoint.put(UNSCALED_FILE, refit.refitted(self._sample(label_episode, shipped)))

    def _scale(self) -> None:
        if self.recipe.refit:
            estimator = self.checkpoint.get(UNSCALED_FILE)
            self.checkpoint.put(ESTIMATOR, refit.rescaled(estimator, self._sample(commits_in, estimator)))

    def _sample(self, work: Callable[[Any], Any], estimator: bytes) -> list[bytes]:
        bench = Bench(estimator, self.recipe.engine, self._settings)
        for scenes, metrics in self._batches(work, lambda: bench):
            self.checkpoint.put(self._file(len(self.progress.batches)), refit.to_json(scenes))
            metrics["estimator/rows"] = sum(map(len, scenes))
        return self._stored(self._stage)

    def _warm_start(self) -> None:
        for scenes, metrics in self._batches(roll_out, self._player):
            self._store_batch(Experience.joined(scenes), metrics)
        if not (stored := self._stored(self._stage)):
            raise InputError(
                f"{self.progress.minutes:g} minutes were not enough to play a scene. Give more --budget-minutes, with "
                "--resume."
            )
        observation, mask, actions = teaching.good_steps(Experience.joined(list(map(Experience.from_bytes, stored))))
        if not len(actions):
            raise InputError(
                "The threshold gate succeeded in none of the scenes, so there is no good trace to start from. See why "
                f"with `surehand run --task {self.recipe.tasks[0]}`."
            )
        self.agent.normalise_for(observation, mask)
        self._teach(observation, mask, actions, {})

    def _reinforce(self) -> None:
        first = self._stage == FIRST_RL  # only the first RL stage makes the probes that the consolidation uses
        for scenes, metrics in self._batches(
            roll_out, lambda: self._player(network=self.agent.network, samples=SAMPLED_PLAYS, probing=first)
        ):
            self._store_batch(experience := Experience.joined(scenes), metrics)
            metrics |= self.agent.improve(experience, self.recipe.rewards(experience, first), self._seed())

    def _consolidate(self) -> None:
        if stored := self._stored(FIRST_RL):
            experience, network = Experience.joined(list(map(Experience.from_bytes, stored))), self.agent.network
            actions = teaching.better_actions(experience, self.recipe.rewards(experience), network)
            own = network.probabilities(experience.observation, experience.mask).argmax(axis=1)
            self._teach(experience.observation, experience.mask, actions, {"changed": float(np.mean(actions != own))})

    def _certify(self) -> None:
        recipe, notes, gate = self.recipe, self.progress.notes, self._gate()
        updates = sum(batch["stage"] in (FIRST_RL, SECOND_RL) for batch in self.progress.batches)
        gate.save(self.out, {"surehand": __version__, **recipe.model_dump(), "updates": updates})
        if recipe.risk is None:
            return
        if "plan" not in notes:
            notes["plan"] = self.schedule.certification(self._now())
            self._save()
        count, compared = notes["plan"]
        seeds = range(FIRST_CALIBRATION_SEED, FIRST_CALIBRATION_SEED + count)
        rivals = [StoredGate("threshold", estimator=gate.estimator)] if compared else []
        settings = {key: value for key, value in recipe.settings.items() if key != "alpha"}
        job = Certification.checked(
            recipe.risk, recipe.confidence, recipe.tasks, seeds, recipe.engine, settings, gate, rivals
        )
        self.pool.deadline = self._started + self.schedule.last_moment
        episodes = job.suite.run(self.pool, job.suite.journal(self.checkpoint.folder / "certification.jsonl", False))
        trials = job.trials(episodes)
        if (certificate := job.certificate(trials)) is not None:
            certificate.save(self.out / CERTIFICATE)
        notes["certification"] = job.findings(episodes)

    def _batches(
        self, work: Callable[[Any], Any], shared: Callable[[], Any]
    ) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        """Yield each batch's results and a dictionary to which the caller adds metrics. Then save a checkpoint."""
        stage, batches = self._stage, self.progress.batches
        while count := self.schedule.next_batch(stage, began := self._now()):
            own, common = sum(batch["stage"] == stage for batch in batches), shared()
            jobs = [(*scene, common) for scene in self.recipe.draw(self.progress.stage, own, count)]
            self.pool.deadline = (
                self._started + self.schedule.end_of(SECOND_RL) - schedule.FITTING_SECONDS * (stage != SECOND_RL)
            )
            done: list[Any] = []
            with suppress(OutOfTime):
                done.extend(self.pool.map(work, jobs, stage))
            if not done:
                return
            metrics = {"stage": stage, "scenes": len(done)}
            yield done, metrics
            batches.append(metrics | {"seconds": self._now() - began})
            self._save()
            self.monitor.batch(batches[-1])

    def _store_batch(self, experience: Experience, metrics: dict[str, Any]) -> None:
        """Store a batch's episodes, and add the greedy episodes' mean outcomes to `metrics`."""
        self.checkpoint.put(self._file(len(self.progress.batches)), experience.to_bytes())
        columns = {name: getattr(experience, name) for name in OUTCOME_KEYS} | {
            "reward": self.recipe.rewards(experience)
        }
        metrics |= {name: float(column[experience.greedy].mean()) for name, column in columns.items()}

    def _teach(self, observation: np.ndarray, mask: np.ndarray, actions: np.ndarray, found: dict[str, float]) -> None:
        agreement = self.agent.teach(
            observation, mask, teaching.with_exploration(observation, mask, actions), self._seed()
        )
        self.progress.notes[self._stage] = {"states": len(actions), "agreement": agreement, **found}
        self.monitor.say(f"{self._stage}: the policy predicts {agreement:.1%} of {len(actions)} next actions")

    def _player(self, **policy: Any) -> Player:
        return Player(self.recipe.engine, self._settings, self._estimator(), self.recipe.alpha_final, **policy)

    def _gate(self) -> StoredGate:
        policy = self.agent.network.to_bytes()
        return StoredGate(LEARNED, policy=policy, estimator=self._estimator(), trained_at=self.recipe.alpha_final)

    def _estimator(self) -> bytes | None:
        return self.checkpoint.get(ESTIMATOR) if self.recipe.refit else None

    def _stored(self, stage: str) -> list[bytes]:
        """Return the stored batches of one stage."""
        numbers = [number for number, batch in enumerate(self.progress.batches) if batch["stage"] == stage]
        return [self.checkpoint.get(self._file(number)) for number in numbers]

    def _file(self, number: int) -> str:
        batches = self.progress.batches
        stage = batches[number]["stage"] if number < len(batches) else self._stage
        return f"batch-{number:04d}.{'json' if stage in (schedule.LABELS, schedule.SCALING) else 'safetensors'}"

    def _seed(self) -> int:
        """Derive a seed from the stage and batch number, so that a checkpoint needs no random state."""
        return int(
            np.random.default_rng([self.recipe.seed, self.progress.stage, len(self.progress.batches)]).integers(2**31)
        )

    def _save(self) -> None:
        self.progress.seconds = self._now()
        self.checkpoint.save(self.progress, self.agent.state())

    def _now(self) -> float:
        return time.monotonic() - self._started

    @property
    def _stage(self) -> str:
        return STAGES[self.progress.stage]
