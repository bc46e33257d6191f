"""A suite's results as `report.html` and as a table for the terminal."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.markup import escape
from rich.table import Table

from surehand.evaluation.health import versions
from surehand.evaluation.pages import REPORT, write_page
from surehand.evaluation.suite import Row, Suite

EPISODES = "episodes.jsonl"
FILES = (EPISODES, REPORT)
COLUMNS = {
    "episodes": ("episodes", "{}"),
    "success": ("success", "{:.1%}"),
    "wrong": ("wrong", "{:.1%}"),
    "gave_up": ("gave up", "{:.1%}"),
    "extra_calls": ("extra calls", "{:.2f}"),
    "robot_seconds": ("robot s", "{:.1f}"),
}
LISTED = 200  # failed episodes shown in the report


def as_table(rows: Sequence[Row]) -> Table:
    table = Table("task", "gate", box=None)
    for title, _ in COLUMNS.values():
        table.add_column(title, justify="right")
    for row in rows:
        table.add_row(
            escape(row["task"]), escape(row["gate"]), *(form.format(row[key]) for key, (_, form) in COLUMNS.items())
        )
    return table


def write_eval(folder: Path, suite: Suite, episodes: Sequence[Row], rows: Sequence[Row]) -> None:
    failed = sorted(
        (episode for episode in episodes if not episode["success"]),
        key=lambda e: (suite.gates.index(e["gate"]), not e["wrong"]),
    )
    listed = [{**episode, "command": replay_command(episode, suite)} for episode in failed[:LISTED]]
    write_page(
        folder,
        "eval.html",
        suite=suite,
        rows=rows,
        columns=COLUMNS,
        failed=listed,
        failures=len(failed),
        versions=versions(),
    )


def replay_command(episode: Row, suite: Suite) -> str:
    flags = {key: episode[key] for key in ("task", "seed", "gate", "engine")} | suite.settings
    words = ["surehand", "run"]
    for key, value in flags.items():
        words += [f"--{key.replace('_', '-')}", ",".join(value) if isinstance(value, list) else str(value)]
    return shlex.join(words)
