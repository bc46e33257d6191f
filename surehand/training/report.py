"""Writes a training run's report.html, and summarises the result in a sentence."""

from pathlib import Path
from typing import Any

import numpy as np

from surehand.controller.results.certificate import Trial
from surehand.evaluation import charts
from surehand.evaluation.certification import trials_table
from surehand.evaluation.pages import embedded_svg, write_page
from surehand.evaluation.tables import Cell, Column, Table
from surehand.training.checkpoint import Progress
from surehand.training.schedule import stages_of

CURVES = {"reward": ".3f", "success": ".1%", "wrong": ".1%", "extra_calls": ".2f", "robot_seconds": ".1f"}


def verdict(out: Path, progress: Progress) -> str:
    recipe, found = progress.recipe, progress.notes.get("certification")
    tasks = f" --tasks {','.join(recipe.tasks)}" if recipe.team else ""
    command = f"`surehand calibrate gate --gate {out}{tasks} --risk {recipe.risk or 0.02:g}`"
    if progress.stage < len(stages_of(recipe)):
        return (
            "The gate is trained, but uncertified: the budget ran out. To finish, repeat the command with --resume and "
            "more --budget-minutes."
        )
    if found is None:
        return f"The gate is uncertified, as asked. To certify it, run {command}."
    if found["alpha_final"] is None:
        wrong = f"{found['trials'][0]['wrong']} of {found['episodes']} episodes ended wrong"
        more = f"Try {command} on {found['episodes_needed']} episodes or more." if found["episodes_needed"] else ""
        return f"The gate is uncertified: {wrong}, too many for a risk of {recipe.risk:g}. {more}".strip()
    return (
        f"Certified at alpha_final {found['alpha_final']:g}: at most {100 * (recipe.risk or 0):g}% of episodes end "
        f"wrong, with {100 * recipe.confidence:g}% confidence."
    )


def results(progress: Progress) -> list[Table]:
    """Return the table of certification trials, and any comparison with `threshold`."""
    tables = [_selection(progress.notes["selection"])] if "selection" in progress.notes else []
    if (found := progress.notes.get("certification")) is None:
        return tables
    trials = [Trial(**trial) for trial in found["trials"]]
    tables.append(trials_table(trials, found["episodes"], progress.recipe.confidence, found["passed"]))
    if len(found["means"]) > 1:
        keys = list(CURVES)[1:]
        rows: list[list[Cell]] = [[gate, *(means[key] for key in keys)] for gate, means in found["means"].items()]
        note = "These scenes also chose alpha_final. For figures on new scenes, with intervals, use `surehand eval`."
        tables.append(Table("compared", "On the certification's scenes", ["gate", *_columns(keys)], rows, note))
    return tables


def write_report(out: Path, progress: Progress) -> None:
    played = [batch for batch in progress.batches if "reward" in batch]
    scenes = np.cumsum([batch["scenes"] for batch in played])
    panels = {
        key.replace("_", " "): {
            stage: [[(x, batch[key]) for x, batch in zip(scenes, played, strict=True) if batch["stage"] == stage]]
            for stage in dict.fromkeys(batch["stage"] for batch in played)
        }
        for key in ("reward", "success", "extra_calls", "robot_seconds")
    }
    settings: list[list[Cell]] = [[key, _as_text(value)] for key, value in progress.recipe.model_dump().items()]
    write_page(
        out,
        "train.html",
        verdict=verdict(out, progress),
        minutes=progress.seconds / 60,
        budget=progress.minutes,
        curves=embedded_svg(charts.curves(panels, "scenes played").svg),
        tables=[*results(progress), _stages(progress), Table("recipe", "Recipe", ["setting", "value"], settings)],
    )


def _selection(found: dict[str, Any]) -> Table:
    rows: list[list[Cell]] = [
        [name, *(means[key] for key in CURVES), name == f"update {found['update']}"]
        for name, means in found["means"].items()
    ]
    note = "These scenes chose the update to keep. For figures on new scenes, with intervals, use `surehand eval`."
    title = f"On {found['scenes']} scenes that training did not play"
    return Table("selection", title, ["policy", *_columns(list(CURVES)), "kept"], rows, note)


def _stages(progress: Progress) -> Table:
    rows: list[list[Cell]] = []
    for stage in stages_of(progress.recipe):
        if batches := [batch for batch in progress.batches if batch["stage"] == stage]:
            scenes = [batch["scenes"] for batch in batches]
            means = [
                float(np.average([b[key] for b in batches], weights=scenes)) if key in batches[0] else None
                for key in CURVES
            ]
            plays, minutes = sum(b.get("plays", 0) for b in batches), sum(b["seconds"] for b in batches) / 60
            rows.append([stage, sum(scenes), plays or None, minutes, *means])
    columns: list[Column | str] = ["stage", "scenes", "plays", Column("minutes", ".1f"), *_columns(list(CURVES))]
    note = "The warm start's figures are those of threshold. Plays count the forks too."
    if progress.recipe.team:
        note = "The figures are those of the policy's likeliest actions. Plays count the branches too."
    note += " The stages play different scenes, so compare gates with `surehand eval`."
    return Table("stages", "Stages", columns, rows, note)


def _columns(keys: list[str]) -> list[Column]:
    return [Column(key.replace("_", " "), CURVES[key]) for key in keys]


def _as_text(value: Any) -> str:
    return ", ".join(value) if isinstance(value, tuple | list) else "not set" if value in (None, {}) else str(value)
