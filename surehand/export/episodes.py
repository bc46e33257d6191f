"""Plays one scene, and renders the episodes that it gives to a dataset. This is the work of one worker."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from surehand.controller.controller import Controller, episode_of, play
from surehand.controller.results.trace import Call
from surehand.evaluation.journal import Job
from surehand.export import stats
from surehand.export.clips import ROUNDING, Clip, Schedule
from surehand.export.features import Features
from surehand.export.lerobot import IMAGE, Episode
from surehand.goal import Goal
from surehand.robot.poses import Array
from surehand.sim_envs.scoring import score
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tape import Instant, Tape
from surehand.version import __version__

BATCH_PIXELS = 5_000_000  # in the images that are held in memory together, which are about 10 MB of PNG


@dataclass(frozen=True)
class Run:
    """One order that was carried out."""

    success: bool
    episodes: list[Episode]


@dataclass(frozen=True)
class Filming:
    features: Features
    picks: bool
    spool: Path
    """A folder in which the images wait for the writer. A long episode's would not fit in memory."""

    def __call__(self, job: Job) -> list[Run]:
        task, seed, suite = job
        robot = suite.robot(task, seed)
        if robot.scene.orders:  # as in `surehand run`, each order starts from what the earlier ones saw
            suite = replace(suite, settings=suite.settings | {"memory": True})
        controller = suite.controller(robot, suite.gates[0])
        return [
            self._run(robot, controller, instruction, {"task": str(task), "seed": seed, "order": order})
            for order, instruction in enumerate(robot.orders(), 1)
        ]

    def _run(self, robot: SimRobot, controller: Controller, instruction: str, origin: dict[str, Any]) -> Run:
        tape, running = robot.tape(), episode_of(controller, instruction)
        goals: dict[Call, Goal] = {}
        result = play(running, lambda call: goals.update({call: running.situation.goal}))
        success, schedule = bool(score(robot, result).success), Schedule(result)
        clips = schedule.picks(success, goals) if self.picks else schedule.whole(success)
        origin = origin | {"outcome": result.outcome, "version": __version__}
        kept = [clip for clip in clips if clip.success or self.features.with_failures]
        return Run(success, [self._episode(tape, schedule, clip, origin) for clip in kept])

    def _episode(self, tape: Tape, schedule: Schedule, clip: Clip, origin: dict[str, Any]) -> Episode:
        features = self.features
        frames = max(math.ceil((clip.end - clip.start - ROUNDING) * features.fps), 1)
        times = clip.start + np.arange(frames + 1) / features.fps
        instants = [tape.at(time) for time in times]
        tools, p_int = zip(*map(schedule.doing, times[:-1]), strict=True)
        columns = features.motion(instants) | {"p_int": np.array(p_int, np.float32), "tool": np.array(tools)}
        if features.with_failures:
            columns["success"] = np.full(frames, clip.success)
        origin = origin | {"start": round(clip.start, 3)}
        # The images' noise depends on the scene and the time alone, so that every export of them is the same.
        key = hashlib.sha256(repr([origin[name] for name in ("task", "seed", "start")]).encode()).hexdigest()
        path, rng = self.spool / f"{key}.arrow", np.random.default_rng(int(key, 16))
        histograms = {name: np.zeros((3, 256), np.int64) for name in features.cameras}
        with pa.ipc.new_stream(str(path), pa.schema(dict.fromkeys(histograms, IMAGE))) as spooled:
            for batch in self._images(tape, instants[:-1], rng, histograms):
                spooled.write_batch(batch)
        return Episode(clip.words, origin, columns, path, histograms)

    def _images(
        self, tape: Tape, instants: list[Instant], rng: np.random.Generator, histograms: dict[str, Array]
    ) -> Iterator[pa.RecordBatch]:
        """Yield every camera's encoded images, some frames at a time, and count their pixels into `histograms`."""
        features, cameras = self.features, self.features.cameras
        size = max(BATCH_PIXELS // sum(math.prod(features.shape_of(camera)) for camera in cameras.values()), 1)
        for first in range(0, len(instants), size):
            images: dict[str, list[Any]] = {name: [] for name in cameras}
            for instant in instants[first : first + size]:
                for name, camera in cameras.items():
                    rgb = tape.picture(instant, camera, features.shape_of(camera), rng)
                    histograms[name] += stats.histogram(rgb)
                    images[name].append({"bytes": features.encoded(rgb), "path": None})
            yield pa.record_batch({name: pa.array(column, IMAGE) for name, column in images.items()})
