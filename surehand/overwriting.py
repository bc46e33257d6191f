"""Replaces a result of several files, so that a kill at any moment leaves the earlier result or the new one whole.

The caller must hold the locks on the files; see `files.prepare_folder`.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from surehand.files import write_atomically


def backup_name(command: str) -> str:
    """Return the name of a command's backup folder. It counts as an earlier result, so only --overwrite removes it."""
    return f"{command}.before-overwrite"


@dataclass(frozen=True)
class Backup:
    """Keeps the earlier results of one command in `folder` until the new result is complete."""

    folder: Path
    command: str

    @property
    def path(self) -> Path:
        """The folder that gets one numbered subfolder for each result that is set aside."""
        return self.folder / backup_name(self.command)

    def set_aside(self, names: Iterable[str]) -> None:
        """Move the named files and folders into the backup. The originals go only after the copy is complete."""
        if not (present := [name for name in names if (self.folder / name).exists()]):
            return
        with self._scratch("copy") as copy:
            for name in present:
                for file in _files(self.folder / name):
                    (target := copy / file.relative_to(self.folder)).parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(target, file.read_bytes())
            copy.rename(self._next_place())
        self._remove([self.folder / name for name in present])

    def discard(self) -> None:
        """Delete the backup. Call this when the new result is complete."""
        if self.path.exists():
            self._remove([self.path])

    @contextmanager
    def replacing(self, earlier: Iterable[str]) -> Iterator[Path]:
        """Yield an empty folder for the new result. If the block succeeds, its files replace the `earlier` ones."""
        with self._scratch("draft") as draft:
            yield draft
            new = [file.relative_to(draft).as_posix() for file in _files(draft)]
            self.set_aside(dict.fromkeys([*earlier, *new]))
            for name in new:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft / name, self.folder / name)
        self.discard()

    @contextmanager
    def swapping(self, names: Sequence[str]) -> Iterator[Path]:
        """Like `replacing`, for a result in the folders `names` that is too large to copy.

        The last folder is the first to go and the last to come, so whenever it is in place, the result is whole.
        """
        with self._scratch("draft") as draft:
            yield draft
            for path in _files(draft):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())  # or else a power cut could lose both results
            if present := [name for name in reversed(names) if (self.folder / name).exists()]:
                (aside := self._next_place()).mkdir()
                for name in present:
                    (self.folder / name).rename(aside / name)
            for name in names:
                (draft / name).rename(self.folder / name)
        self.discard()

    def _next_place(self) -> Path:
        self.path.mkdir(exist_ok=True)
        return next(path for number in count(1) if not (path := self.path / str(number)).exists())

    def _remove(self, paths: list[Path]) -> None:
        """Delete files and folders. Each is moved away first, so that a kill never leaves half of a folder in place."""
        with self._scratch("trash") as trash:
            for number, path in enumerate(paths):
                shutil.move(path, trash / str(number))

    @contextmanager
    def _scratch(self, purpose: str) -> Iterator[Path]:
        scratch = self.folder / f".{self.command}.{purpose}.partial"
        shutil.rmtree(scratch, ignore_errors=True)  # a killed command may have left it
        scratch.mkdir(parents=True)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _files(path: Path) -> list[Path]:
    """Return every file below a folder, or the path itself if it is a file."""
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
