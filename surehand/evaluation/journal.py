"""Keeps each finished job of a long run on disk, so that the same command resumes after an interruption."""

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
"""A task and a seed, followed by any values that all jobs of a stage share."""


class Journal:
    def __init__(self, path: Path, run: Mapping[str, Any], overwrite: bool = False) -> None:
        """Open the journal at `path`. `run` holds every setting that the results depend on.

        A journal with other settings raises `InputError`, unless `overwrite` is set.
        """
        self.path, self._head = path, json.loads(json.dumps({"version": FORMAT, **run}))
        self._done: dict[str, Any] = {}
        if path.exists() and not overwrite:
            self._read()

    @property
    def resumes(self) -> bool:
        """Whether the journal holds finished jobs of this run."""
        return bool(self._done)

    def run(self, stage: str, work: Callable[[Job], Any], jobs: Sequence[Job], workers: Workers) -> list[Any]:
        """Return `work(job)` for each job, as JSON values. Jobs that the journal already holds are not run again."""
        keys = [json.dumps([stage, *job[:2]]) for job in jobs]
        left = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self._done}
        if len(left) < len(jobs):
            print(f"{stage}: resuming, with {len(jobs) - len(left)} of {len(jobs)} scenes done.", file=sys.stderr)
        # The file is rewritten first, so that nothing is appended to a line that a kill cut short.
        write_atomically(self.path, "".join(json.dumps(line) + "\n" for line in (self._head, *self._done.items())))
        with self.path.open("a", encoding="utf-8") as file:
            for key, done in zip(left, in_parallel(work, list(left.values()), workers, stage), strict=True):
                print(line := json.dumps([key, done]), file=file, flush=True)
                self._done[key] = json.loads(line)[1]
        return [self._done[key] for key in keys]

    def close(self) -> None:
        """Delete the journal. Call this after the results have been saved."""
        self.path.unlink(missing_ok=True)

    def _read(self) -> None:
        lines = []
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError):
                lines.append(json.loads(line))
        head = lines[0] if lines and isinstance(lines[0], dict) else {}
        if "version" not in head:
            raise InputError(f"{self.path} is in the way, and is not a run's journal. Move it, or add --overwrite.")
        self._done = dict(line for line in lines if isinstance(line, list) and len(line) == 2)
        if self._done and (changed := [key for key in self._head if head.get(key) != self._head[key]]):
            then = "; ".join(f"{key} {head.get(key)}" for key in changed if key != "scope")
            others = "other objects or scene files, or another policy, layout, model, profile, version or code"
            then = then or f"{others} of your own"
            raise InputError(
                f"{self.path} holds an interrupted run that had {then}. "
                "Repeat that command to finish it, choose another --out, or add --overwrite."
            )
