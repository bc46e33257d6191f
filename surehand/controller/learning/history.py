"""The learner's append-only log, from which any earlier state can be restored."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from surehand.controller.learning.lessons import FirstCommit, Hesitation, Try
from surehand.controller.learning.revisions import Revision
from surehand.controller.results.certificate import Share
from surehand.errors import InputError, describe
from surehand.files import decode, prepare_folder, read_bytes
from surehand.robot.values import IF_GIVEN, Record
from surehand.skills.policy_trust import PolicyTry

FORMAT = 2  # a log of format 1 is read too, and goes on after a new start line
POLICY_FORMAT = 3  # only for the start line of episodes with a learned policy
FILE = "learning.jsonl"
DEFAULT_FALSE_ALARM = 0.05


class Baseline(Record):
    """The figures of a gate's certificate, with which a site is compared."""

    episodes: PositiveInt
    failed: Share
    """The share of the certificate's episodes that were not a success."""
    extra_calls: NonNegativeFloat
    budget: PositiveInt
    risk: Annotated[float, Field(gt=0, le=1)]


class Start(Record):
    """The settings for the episodes that follow. A new start line is written whenever a setting changes."""

    type: Literal["start"] = "start"
    version: int = FORMAT
    model: str
    """The hash of the estimator that predicted the episodes from here to the next start line."""
    max_drift: NonNegativeFloat
    risk: float
    false_alarm: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_FALSE_ALARM
    usual_force: PositiveFloat | None = None
    """The profile's grip force, in newtons."""
    baseline: Baseline | None = None
    policy: str | None = IF_GIVEN
    """The name of the learned policy that the episodes had."""


class Lesson(Record):
    """What one episode taught."""

    type: Literal["episode"] = "episode"
    tries: tuple[Try, ...] = ()
    hesitations: tuple[Hesitation, ...] = ()
    revisions: tuple[Revision, ...] = ()
    commit: FirstCommit | None = None
    yielded: bool = False
    crushed: bool = False
    """`yielded` and `crushed` say whether the fingers felt an object give way, or collapse."""
    gave_up: bool = False
    extra_calls: NonNegativeInt = 0
    policy_tries: tuple[PolicyTry, ...] | None = IF_GIVEN


Labelled = tuple[Lesson, bool | None]
"""A lesson, and whether a person labelled its episode right. None if nobody labelled it."""


class Label(Record):
    """A person's verdict on whether an episode's outcome was right."""

    type: Literal["label"] = "label"
    episode: PositiveInt
    right: bool


class Rollback(Record):
    """A return to the state after episode `to`."""

    type: Literal["rollback"] = "rollback"
    to: NonNegativeInt


Entry = Start | Lesson | Label | Rollback
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class History:
    """The parsed log. Each episode's parent is the episode that it built on, so rollbacks make the episodes a tree."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._reset()

    def _reset(self) -> None:
        self.start: Start | None = None
        self.lessons: list[Lesson] = []
        """Episode n is at index n - 1."""
        self._starts: list[Start] = []
        self._start_of: list[int] = []
        """For each lesson, the index of the start line under which its episode ran."""
        self.labels: dict[int, bool] = {}
        self._parents: list[int] = []
        self._head = self._size = self._lines = 0

    @property
    def kept(self) -> list[int]:
        """The numbers of the episodes that were not rolled back, oldest first."""
        numbers, number = [], self._head
        while number:
            numbers.append(number)
            number = self._parents[number - 1]
        return numbers[::-1]

    def episodes(self, under: Callable[[Start], bool] = lambda _: True) -> dict[int, Labelled]:
        """Return by number, oldest first, the kept episodes whose settings pass the test `under`."""
        passes = [under(start) for start in self._starts]
        chosen = (number for number in self.kept if passes[self._start_of[number - 1]])
        return {number: (self.lessons[number - 1], self.labels.get(number)) for number in chosen}

    def policy_tries(self) -> dict[str, list[PolicyTry]]:
        """Return each learned policy's tries in the kept episodes, oldest first, by the policy's name."""
        found: dict[str, list[PolicyTry]] = {}
        for number in self.kept:
            name, tries = self._starts[self._start_of[number - 1]].policy, self.lessons[number - 1].policy_tries
            if name is not None and tries:
                found.setdefault(name, []).extend(tries)
        return found

    def refresh(self) -> bool:
        """Read the lines appended since the last call, by any process. Return whether the file had changed."""
        size = self.path.stat().st_size if self.path.is_file() else 0
        if size == self._size:
            return False
        if size < self._size:
            self._reset()
        added = read_bytes(self.path, None)[self._size :] if size else b""
        try:
            for line in decode(added).splitlines():
                self._lines += 1
                self._parse_line(line)
        except InputError:
            self._reset()
            raise
        self._size += len(added)
        return True

    def add(self, entry: Entry) -> None:
        """Append an entry and flush it to disk. If a killed process left a partial line, start a new line first."""
        prepare_folder(self.path.parent, (), overwrite=False)
        with self.path.open("a+b") as file:
            unterminated = file.tell() > 0 and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n"
            file.write(b"\n" * unterminated + entry.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def _parse_line(self, line: str) -> None:
        try:
            stored = json.loads(line)
        except (ValueError, RecursionError):
            truncated = '{"type":'.startswith(line.strip()[:8]) and line.count("{") > line.count("}")
            if truncated or not line.strip():
                return
            stored = None
        where, fix = f"{self.path}, line {self._lines}", "Correct or remove that line, or choose another folder."
        known = POLICY_FORMAT if isinstance(stored, dict) and "policy" in stored else FORMAT
        if isinstance(stored, dict) and isinstance(stored.get("version"), int) and stored["version"] > known:
            raise InputError(f"{where} has format {stored['version']}; this Surehand reads {known}. Upgrade Surehand.")
        try:
            entry = _ENTRY.validate_python(stored)
        except ValidationError as error:
            raise InputError(f"{where} is not a valid learning entry: {describe(error)}. {fix}") from None
        if isinstance(entry, Start):
            self.start = entry
            self._starts.append(entry)
        elif self.start is None:
            raise InputError(f"{where}: the start line is missing. Restore the file, or choose another folder.")
        elif isinstance(entry, Lesson):
            self.lessons.append(entry)
            self._start_of.append(len(self._starts) - 1)
            self._parents.append(self._head)
            self._head = len(self.lessons)
        elif isinstance(entry, Label):
            self.labels[entry.episode] = entry.right
        elif entry.to > len(self.lessons):
            raise InputError(f"{where}: there is no episode {entry.to} to go back to. {fix}")
        else:
            self._head = entry.to
