"""Counts how often the gates that are language models fell back to `threshold`, and how long their replies took."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from surehand.evaluation.suite import Row
from surehand.evaluation.summary import grouped
from surehand.evaluation.tables import Cell, Column, Table

MAX_REASONS = 3  # the most frequent reasons that a caveat names


def tables(episodes: Sequence[Row]) -> list[Table]:
    """Return one table, or none if no gate is a language model."""
    rows: list[list[Cell]] = []
    for gate, own in grouped((e for e in episodes if "model_steps" in e), "gate").items():
        steps, fell_back = _steps(own), sum(episode["fallbacks"] for episode in own)
        models = ", ".join(sorted({step["model"] for step in steps} - {None})) or None
        unaided = sum(episode["fallbacks"] == len(episode["model_steps"]) for episode in own)
        waits = [step["seconds"] for step in steps if step["seconds"] is not None]
        rows.append([gate, models, len(steps), fell_back, unaided, *map(float, np.percentile(waits, (50, 95)))])
    waited = [Column(title, ".1f") for title in ("median wait, s", "95th percentile")]
    columns: list[Column | str] = ["gate", "model", "steps", "fallbacks", "episodes all fallback", *waited]
    note = "A fallback is a step that threshold chose. Robot seconds in simulation leave out the wait for the model."
    return [Table("fallbacks", "Language models", columns, rows, note)] if rows else []


def caveats(episodes: Sequence[Row]) -> list[str]:
    """Return a warning for each gate whose results are partly or wholly those of `threshold`."""
    said = []
    for gate, own in grouped(episodes, "gate").items():
        steps = _steps(own)
        if reasons := Counter(step["fallback"] for step in steps if "fallback" in step):
            why = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common(MAX_REASONS))
            some = f"{reasons.total()} of {len(steps)} steps fell back to threshold"
            every = "the model chose nothing, so the results are threshold's"
            said.append(f"Under {gate}, {every if reasons.total() == len(steps) else some}: {why}.")
    return said


def _steps(episodes: Sequence[Row]) -> list[Row]:
    return [step for episode in episodes for step in episode.get("model_steps", ())]
