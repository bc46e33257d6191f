"""Reads and saves `trace.jsonl`. A label is a line of the trace, so a label cannot outlive the run that it judges."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.files import locked, read_text, write_atomically

FORMAT = 1
TEAM_FORMAT = 2  # the start line names the `arms`; the calls are those of all arms, and messages have lines too
TRACE = "trace.jsonl"
WALL_TIME = "wall_time"
MAX_ORDER_ID_CHARACTERS = 500
RELEASE_STATUSES = (
    "delivered",
    "unconfirmed",
    "fault",
)  # after a release with one of these, the object may be in the bin
NO_RESULT_MESSAGE = "The trace has no result line: the run was killed, or is still running."


@dataclass(frozen=True)
class Trace:
    start: dict[str, Any]
    calls: list[dict[str, Any]]
    result: dict[str, Any]
    """The result line. A trace that has none gets the outcome `error`, with `cut_short` true."""
    success: bool | None
    """The verdict of the last label, or None if there is no label."""

    @property
    def identity(self) -> str:
        """A text that is equal for copies of one run, whatever their verdicts, labels and wall-clock times."""
        claims = [self.result.get(key) for key in ("instruction", "gate", "outcome", "robot_seconds", "p_final")]
        return json.dumps([[call | {WALL_TIME: None} for call in self.calls], claims], sort_keys=True)


def is_irreversible(phase: str, status: str, ran: bool) -> bool:
    """Return whether a call released an object into the bin, or ran a user's irreversible tool."""
    return (phase == "commit" and status in RELEASE_STATUSES) or (phase == "irreversible" and ran)


def check_order_id(order_id: object) -> None:
    """Raise `InputError` unless `order_id` is None or a text that every output can hold."""
    if order_id is None:
        return
    if not isinstance(order_id, str) or not order_id.strip() or len(order_id) > MAX_ORDER_ID_CHARACTERS:
        raise InputError(
            f"An order id is a text of 1 to {MAX_ORDER_ID_CHARACTERS} characters, such as 'PO-0042'; "
            f"got {order_id!r:.60}."
        )
    try:
        order_id.encode()
    except UnicodeEncodeError:
        raise InputError(f"The order id {order_id!r} holds bytes that are not text. Give it in UTF-8.") from None


def as_label(success: bool) -> bool:
    if not isinstance(success, int | np.integer | np.bool_) or success not in (0, 1):  # the text "no" is truthy
        raise InputError(f"A label is True (the run was right) or False (it was wrong), not {success!r}.")
    return bool(success)


def label_line(success: bool, note: str) -> str:
    return json.dumps({"type": "label", "success": as_label(success), "note": str(note)}) + "\n"


@contextmanager
def reserved(folder: Path) -> Iterator[Path]:
    """Create the folder, lock its trace against other writers, and yield the trace's path."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {folder}: {error.strerror}. Choose another.") from None
    with locked(folder / TRACE):
        yield folder / TRACE


def occupied(folder: Path) -> InputError:
    return InputError(f"{folder} already holds another run. Give each run a folder of its own.")


def save(folder: Path, trace: str, label: str = "") -> Path:
    """Write a trace and add the label. A complete trace of the same run is kept, with its earlier labels."""
    with reserved(folder) as path:
        if path.exists():
            saved = read_text(path)
            old, new = _parse(saved, path), _parse(trace, path)
            if old.identity == new.identity and old.start.get("order_id") == new.start.get("order_id"):
                trace = saved.rstrip() + "\n"
            elif not (old.result.get("cut_short") and old.start == new.start and old.success is None):
                raise occupied(folder)
        write_atomically(path, trace + label)
    return path


def load(path: Path) -> Trace:
    return _parse(read_text(path), path)


def _parse(text: str, path: Path) -> Trace:
    found: dict[str, list[dict[str, Any]]] = {"start": [], "call": [], "result": [], "label": []}
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and not (number == len(lines) and not found["result"] and _is_half_written(line)):
            entry = _entry(line, f"{path}, line {number}")
            found.setdefault(entry["type"], []).append(entry)
    starts, calls, results = found["start"], found["call"], found["result"]
    if not any(found.values()):  # the run was killed while it wrote its first line
        starts = [{}]
    if len(starts) == 1 and not results and all(map(_is_call, calls)):
        results = [_missing_result(starts[0], calls)]
    if len(starts) != 1 or len(results) != 1:
        raise InputError(
            f"{path} is not one whole run: it has {len(starts)} start and {len(results)} result lines. "
            "Restore the file, or move it away."
        )
    return Trace(starts[0], calls, results[0], found["label"][-1]["success"] if found["label"] else None)


def _is_half_written(line: str) -> bool:
    """Return whether a line is only the beginning of a start, call, message or result line."""
    heads = (f'{{"type": "{kind}"' for kind in ("start", "call", "message", "result"))
    return any(head.startswith(line[: len(head)]) for head in heads) and _loaded(line) is None


def _is_call(entry: dict[str, Any]) -> bool:
    return {"phase", "kind", "status"} <= entry.keys() and isinstance(entry.get("p_right"), int | float)


def _missing_result(start: dict[str, Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    """Return what the lines of an unfinished run say of its result."""
    final = [c["p_right"] for c in calls if is_irreversible(c["phase"], c["status"], c["kind"] == "external")]
    known = {key: start[key] for key in ("instruction", "gate", "order_id") if key in start}
    return known | {
        "outcome": "error",
        "message": NO_RESULT_MESSAGE,
        "p_final": min(final, default=None),
        "cut_short": True,
    }


def _loaded(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _entry(line: str, where: str) -> dict[str, Any]:
    entry = _loaded(line)
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise InputError(f'{where}: {line[:60]!r} is not a JSON object with a "type". Mend it, or move the file away.')
    if entry["type"] == "start" and entry.get("version") != (known := TEAM_FORMAT if "arms" in entry else FORMAT):
        raise InputError(
            f"{where}: the trace has format {entry.get('version')!r}, and this Surehand reads format {known}. "
            "Use the Surehand that wrote it."
        )
    if entry["type"] == "label" and not isinstance(entry.get("success"), bool):
        raise InputError(f'{where}: the label gives no verdict. Write "success": true or "success": false.')
    return entry
