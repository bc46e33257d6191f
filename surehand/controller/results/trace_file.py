"""`trace.jsonl` on disk. A label is a line of the trace itself, so it cannot outlive the run that it judges."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.files import read_text, write_atomically

FORMAT = 1
TRACE = "trace.jsonl"


@dataclass(frozen=True)
class Trace:
    start: dict[str, Any]
    calls: list[dict[str, Any]]
    result: dict[str, Any]
    success: bool | None
    """What the last label says; None if there is none."""

    @property
    def identity(self) -> str:
        """Equal for copies of one run, whatever verdicts and labels were added to them."""
        claims = [self.result.get(key) for key in ("instruction", "gate", "outcome", "robot_seconds", "p_final")]
        return json.dumps([self.calls, claims], sort_keys=True)


def as_label(success: bool) -> bool:
    if not isinstance(success, int | np.integer | np.bool_) or success not in (0, 1):  # the text "no" is truthy
        raise InputError(f"A label is True (the run was right) or False (it was wrong), not {success!r}.")
    return bool(success)


def label_line(success: bool, note: str) -> str:
    return json.dumps({"type": "label", "success": as_label(success), "note": str(note)}) + "\n"


def save(folder: Path, trace: str, label: str = "") -> Path:
    """Write a trace, or keep the one that is there if it is of the same run; then add the label."""
    path = folder / TRACE
    if path.exists():
        saved = read_text(path)
        if _parse(saved, path).identity != _parse(trace, path).identity:
            raise InputError(f"{folder} already holds another run. Give each run a folder of its own.")
        trace = saved.rstrip() + "\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {folder}: {error.strerror}. Choose another.") from None
    write_atomically(path, trace + label)
    return path


def load(path: Path) -> Trace:
    return _parse(read_text(path), path)


def _parse(text: str, path: Path) -> Trace:
    found: dict[str, list[dict[str, Any]]] = {"start": [], "call": [], "result": [], "label": []}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            entry = _entry(line, f"{path}, line {number}")
            found.setdefault(entry["type"], []).append(entry)
    if len(found["start"]) != 1 or len(found["result"]) != 1:
        raise InputError(
            f"{path} is not one whole run: it has {len(found['start'])} start and {len(found['result'])} result lines. "
            "Restore the file, or move it away."
        )
    success = found["label"][-1]["success"] if found["label"] else None
    return Trace(found["start"][0], found["call"], found["result"][0], success)


def _entry(line: str, where: str) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise InputError(f'{where}: {line[:60]!r} is not a JSON object with a "type". Mend it, or move the file away.')
    if entry["type"] == "start" and entry.get("version") != FORMAT:
        raise InputError(
            f"{where}: the trace has format {entry.get('version')!r}, and this Surehand reads format {FORMAT}. "
            "Use the Surehand that wrote it."
        )
    if entry["type"] == "label" and not isinstance(entry.get("success"), bool):
        raise InputError(f'{where}: the label gives no verdict. Write "success": true or "success": false.')
    return entry
