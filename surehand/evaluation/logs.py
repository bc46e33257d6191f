"""Reads rows of score and success from a user's CSV file, or from a folder of labelled runs."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from surehand.controller.results import trace_file
from surehand.controller.results.trace_file import TRACE, Trace
from surehand.csv_file import Table, some
from surehand.errors import InputError

LEFT_OUT_REASONS = {
    "unlabelled": "with no label",
    "gave_up": "that gave up before any irreversible decision",
    "error": "that ended in a fault before any irreversible decision",
    "copy": "that only copy another",
}
"""The reasons for which a run is left out of the log, and their wording."""


@dataclass(frozen=True)
class Runs:
    found: int
    left_out: dict[str, int]
    """A count for each key of `LEFT_OUT_REASONS`."""
    gates: list[str]
    """The gates of the runs that were kept, as name@alpha/alpha_final."""


@dataclass(frozen=True)
class Log:
    scores: NDArray[np.float64]
    successes: NDArray[np.bool_]
    notes: list[str] = field(default_factory=list)
    """Remarks for the user: what was left out, and how cells were interpreted."""
    runs: Runs | None = None
    """None for a CSV file."""


def read_log(path: Path) -> Log:
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
        return _read_runs(path)
    if path.name == TRACE:
        raise InputError(f"{path} is a single run. Give the folder that holds all the runs.")
    columns = Table(path, ("score", "success")).read(numbers=["score"], flags=["success"])
    return Log(columns.values["score"], columns.values["success"], columns.notes)


def _read_runs(folder: Path) -> Log:
    scores, successes, gates = [], [], set()
    left_out: dict[str, list[Path]] = {reason: [] for reason in LEFT_OUT_REASONS}
    rows: dict[bytes, tuple[Path, bool]] = {}
    wrong_anyway = []
    paths = list(_traces(folder))
    if not paths:
        raise InputError(
            f"{folder} holds no {TRACE}, at any depth. Save runs with result.label(success, folder), "
            "or give the path of a CSV file."
        )
    for path in paths:
        trace, name = trace_file.load(path), path.parent.relative_to(folder)
        score, digest = _score(trace, path), hashlib.sha256(trace.identity.encode()).digest()
        if score is None:
            left_out["error" if trace.result.get("outcome") == "error" else "gave_up"].append(name)
            wrong_anyway += [name] * (trace.success is False)
        elif trace.success is None:
            left_out["unlabelled"].append(name)
        elif digest not in rows:
            rows[digest] = path, trace.success
            scores.append(score)
            successes.append(trace.success)
            gates.add(_gate(trace))
        elif rows[digest][1] == trace.success:
            left_out["copy"].append(name)
        else:
            raise InputError(f"{rows[digest][0]} and {path} are one run with opposite labels. Remove the wrong one.")
    notes = [
        f"Left out, runs {LEFT_OUT_REASONS[reason]}: {len(names)} ({some(names)})."
        for reason, names in left_out.items()
        if names
    ]
    if wrong_anyway:
        notes.append(f"Labelled wrong among those, and outside the bound: {len(wrong_anyway)} ({some(wrong_anyway)}).")
    if len(gates) > 1:
        notes.append(f"The runs used different gates ({some(sorted(gates))}). A bound covers only that mixture.")
    counts = {reason: len(names) for reason, names in left_out.items()}
    return Log(np.array(scores, float), np.array(successes, bool), notes, Runs(len(paths), counts, sorted(gates)))


def _traces(folder: Path) -> Iterator[Path]:
    """Yield every trace below the folder in a fixed order, following symbolic links."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions, or move it away.")

    visited = set()
    for parent, children, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            children.clear()
            continue
        visited.add(real)
        children.sort()
        if TRACE in files:
            yield Path(parent, TRACE)


def _score(trace: Trace, path: Path) -> float | None:
    score = trace.result.get("p_final")
    if score is None and trace.result.get("outcome") in ("gave_up", "error"):
        return None
    if not isinstance(score, int | float) or not 0 <= score <= 1:
        raise InputError(f"{path}: its result line has no p_final from 0 to 1. Restore the file, or move it away.")
    return float(score)


def _gate(trace: Trace) -> str:
    name, alpha, alpha_final = (trace.start.get(key) for key in ("gate", "alpha", "alpha_final"))
    return f"{'team ' * ('arms' in trace.start)}{str(name).partition('@')[0]}@{alpha}/{alpha_final}"
