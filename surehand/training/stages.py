"""Runs the stages that turn tasks into a certified gate, with a checkpoint after every batch."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from surehand.controller.gates.stored import CERTIFICATE
from surehand.evaluation.certification import Certification
from surehand.evaluation.parallel import OutOfTime, Pool
from surehand.training.checkpoint import Checkpoint, Progress
from surehand.training.monitor import Monitor
from surehand.training.schedule import FITTING_SECONDS, LABELS, RL, SCALING, SELECTION, Schedule, stages_of
from surehand.version import __version__

FIRST_CALIBRATION_SEED = 1_200_000


class Stages(ABC):
    """A subclass defines how the gate of one arm, or of a team, learns."""

    def __init__(
        self, out: Path, progress: Progress, pool: Pool, monitor: Monitor, device: str, started: float
    ) -> None:
        """`started` is the `time.monotonic` value at which the run would have started if it had never been paused."""
        self.out, self.progress, self.pool, self.monitor, self._device = out, progress, pool, monitor, device
        self.recipe, self.checkpoint, self._started = progress.recipe, Checkpoint(out), started
        self.schedule = Schedule(self.recipe, 60 * progress.minutes, progress.batches)
        pool.track = monitor.track

    def run(self) -> None:
        """Run the remaining stages. If the time budget runs out during certification, save and return."""
        stages = (*self._learning_stages(), self._certify)
        self._save()
        while self.progress.stage < len(stages):
            try:
                stages[self.progress.stage]()
            except OutOfTime:
                return self._save()
            self.progress.stage += 1
            self._save()

    @abstractmethod
    def _learning_stages(self) -> tuple[Callable[[], None], ...]:
        """Return a function for each of `stages_of(recipe)` before the certification."""

    @abstractmethod
    def _write_gate(self, training: dict[str, Any]) -> None:
        """Write the trained gate into `out`, with this description of its training."""

    @abstractmethod
    def _certification(self, risk: float, seeds: range, compared: bool) -> Certification:
        """Return the trained gate's certification. If `compared`, `threshold` plays the same scenes."""

    def _certify(self) -> None:
        recipe, notes = self.recipe, self.progress.notes
        updates = sum(batch["stage"] == RL for batch in self.progress.batches)
        # A gate is passed on to others, so it names its folders without their paths.
        folders = {key: Path(recipe.settings[key]).name for key in ("objects", "taught") if key in recipe.settings}
        described = recipe.model_dump() | {"settings": recipe.settings | folders, "updates": updates}
        self._write_gate({"surehand": __version__, **described})
        if recipe.risk is None:
            return
        if "plan" not in notes:
            notes["plan"] = self.schedule.certification(self._now())
            self._save()
        count, compared = notes["plan"]
        seeds = range(FIRST_CALIBRATION_SEED, FIRST_CALIBRATION_SEED + count)
        job = self._certification(recipe.risk, seeds, compared)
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
            self.pool.deadline = self._started + self.schedule.end_of_learning - FITTING_SECONDS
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

    def _stored(self, stage: str) -> list[bytes]:
        """Return the stored batches of one stage."""
        numbers = [number for number, batch in enumerate(self.progress.batches) if batch["stage"] == stage]
        return [self.checkpoint.get(self._file(number)) for number in numbers]

    def _file(self, number: int) -> str:
        batches = self.progress.batches
        stage = batches[number]["stage"] if number < len(batches) else self._stage
        return f"batch-{number:04d}.{'json' if stage in (LABELS, SCALING, SELECTION) else 'safetensors'}"

    def _save(self) -> None:
        self.progress.seconds = self._now()
        self.checkpoint.save(self.progress)

    def _now(self) -> float:
        return time.monotonic() - self._started

    @property
    def _stage(self) -> str:
        return stages_of(self.recipe)[self.progress.stage]
