"""A learner's file. Lines are only ever added, so every earlier state can be returned to."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from surehand.controller.learning.lessons import Hesitation, Try
from surehand.errors import InputError, describe
from surehand.files import decode, prepare_folder, read_bytes
from surehand.robot.values import Record

FORMAT = 1
FILE = "learning.jsonl"


class Start(Record):
    type: Literal["start"] = "start"
    version: int = FORMAT
    model: str
    """The hash of the estimator that predicted the episodes from here to the next start line."""
    max_drift: float
    risk: float


class Lesson(Record):
    type: Literal["episode"] = "episode"
    tries: tuple[Try, ...]
    hesitations: tuple[Hesitation, ...]


class Label(Record):
    type: Literal["label"] = "label"
    episode: PositiveInt
    right: bool


class Rollback(Record):
    type: Literal["rollback"] = "rollback"
    to: NonNegativeInt


Entry = Start | Lesson | Label | Rollback
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class History:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._forget()

    def _forget(self) -> None:
        self.start: Start | None = None
        self.lessons: list[Lesson] = []
        """Episode n is at index n - 1."""
        self.estimators: list[str] = []
        """For each of the lessons, the hash of the estimator that predicted its tries."""
        self.labels: dict[int, bool] = {}
        self._parents: list[int] = []
        self._head = self._size = self._lines = 0

    @property
    def kept(self) -> list[int]:
        """The episodes that count, oldest first: all but those that were rolled back."""
        numbers, number = [], self._head
        while number:
            numbers.append(number)
            number = self._parents[number - 1]
        return numbers[::-1]

    def refresh(self) -> bool:
        """Take in what was added, also by another process. Returns whether there was any."""
        size = self.path.stat().st_size if self.path.is_file() else 0
        if size == self._size:
            return False
        if size < self._size:
            self._forget()
        added = read_bytes(self.path, None)[self._size :] if size else b""
        try:
            for line in decode(added).splitlines():
                self._lines += 1
                self._take(line)
        except InputError:
            self._forget()
            raise
        self._size += len(added)
        return True

    def add(self, entry: Entry) -> None:
        prepare_folder(self.path.parent, (), overwrite=False)
        with self.path.open("a+b") as file:
            torn = file.tell() > 0 and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n"
            file.write(b"\n" * torn + entry.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def _take(self, line: str) -> None:
        try:
            stored = json.loads(line)
        except (ValueError, RecursionError):
            cut_by_a_kill = '{"type":'.startswith(line.strip()[:8]) and line.count("{") > line.count("}")
            if cut_by_a_kill or not line.strip():
                return
            stored = None
        where, fix = f"{self.path}, line {self._lines}", "Mend or remove that line, or choose another folder."
        if isinstance(stored, dict) and isinstance(stored.get("version"), int) and stored["version"] > FORMAT:
            raise InputError(f"{where}: it has format {stored['version']}; this Surehand reads {FORMAT}. Upgrade it.")
        try:
            entry = _ENTRY.validate_python(stored)
        except ValidationError as error:
            raise InputError(f"{where} is no record of learning: {describe(error)}. {fix}") from None
        if isinstance(entry, Start):
            self.start = entry
        elif self.start is None:
            raise InputError(f"{where}: the start line is missing. Restore the file, or choose another folder.")
        elif isinstance(entry, Lesson):
            self.lessons.append(entry)
            self.estimators.append(self.start.model)
            self._parents.append(self._head)
            self._head = len(self.lessons)
        elif isinstance(entry, Label):
            self.labels[entry.episode] = entry.right
        elif entry.to > len(self.lessons):
            raise InputError(f"{where}: there is no episode {entry.to} to go back to. {fix}")
        else:
            self._head = entry.to
