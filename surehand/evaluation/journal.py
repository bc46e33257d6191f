"""Keeps each finished job of a long run on disk, so that the same command goes on where it was interrupted."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from surehand.errors import InputError
from surehand.evaluation.parallel import Workers, in_parallel
from surehand.files import write_atomically

FORMAT = 1
Job = tuple[Any, ...]
"""A task and a seed, and then whatever all jobs of a stage share."""


class Journal:
    def __init__(self, path: Path, run: Mapping[str, Any], overwrite: bool = False) -> None:
        """`run` holds all that the results depend on. A journal of another run is an error, unless `overwrite`."""
        self.path, self._head = path, json.loads(json.dumps({"version": FORMAT, **run}))
        self._done: dict[str, Any] = {}
        if path.exists() and not overwrite:
            self._read()

    @property
    def resumes(self) -> bool:
        """Whether it holds finished jobs of this very run."""
        return bool(self._done)

    def run(self, stage: str, work: Callable[[Job], Any], jobs: Sequence[Job], workers: Workers) -> list[Any]:
        """`work(job)` for each job, as JSON would hold it."""
        keys = [json.dumps([stage, *job[:2]]) for job in jobs]
        left = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self._done}
        if len(left) < len(jobs):
            print(f"{stage}: resuming, with {len(jobs) - len(left)} of {len(jobs)} scenes done.", file=sys.stderr)
        # Written anew, so that nothing is appended to a line that a kill cut short.
        write_atomically(self.path, "".join(json.dumps(line) + "\n" for line in (self._head, *self._done.items())))
        with self.path.open("a", encoding="utf-8") as file:
            for key, done in zip(left, in_parallel(work, list(left.values()), workers, stage), strict=True):
                print(line := json.dumps([key, done]), file=file, flush=True)
                self._done[key] = json.loads(line)[1]
        return [self._done[key] for key in keys]

    def close(self) -> None:
        """Once the results are safe elsewhere."""
        self.path.unlink(missing_ok=True)

    def _read(self) -> None:
        lines = []
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError):
                lines.append(json.loads(line))
        head = lines[0] if lines and isinstance(lines[0], dict) else {}
        if "version" not in head:
            raise InputError(f"{self.path} is in the way, and is no journal of a run. Move it, or add --overwrite.")
        self._done = dict(line for line in lines if isinstance(line, list) and len(line) == 2)
        if self._done and (changed := [key for key in self._head if head.get(key) != self._head[key]]):
            then = "; ".join(f"{key} {head.get(key)}" for key in changed if key != "scope")
            then = then or "other objects, or another model, profile, version or code of your own"
            raise InputError(
                f"{self.path} holds an interrupted run that had {then}. "
                "Repeat that command to finish it, choose another --out, or add --overwrite."
            )
