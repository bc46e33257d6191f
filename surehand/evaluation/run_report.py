"""Prepares the folder of `surehand run`, and writes its `report.html`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.recording import record_file
from surehand.controller.results.trace import Call, Result
from surehand.controller.results.trace_file import TRACE
from surehand.errors import InputError
from surehand.evaluation import pictures
from surehand.evaluation.pages import REPORT, embedded, embedded_film, write_page
from surehand.files import prepare_folder
from surehand.overwriting import Backup
from surehand.sim_envs import scoring
from surehand.sim_envs.sim_robot import SimRobot

FILES = (TRACE, REPORT, record_file.FOLDER)
_WITHOUT_NEW_MAPS = ("Place", "Consult", "Delegate")  # for these, the pictures of an unchanged view say nothing new


def prepare(folder: Path, overwrite: bool) -> Backup:
    """Create and lock the folder, and return the backup for an earlier run's files. Nothing is moved yet."""
    backup = Backup(folder, "run")
    prepare_folder(folder, FILES, overwrite=True)  # lock first: a run that is just starting has an incomplete record
    record = folder / record_file.FOLDER
    is_record = (record / record_file.LOG).is_file() or (record.is_dir() and not any(record.iterdir()))
    if record.is_symlink() or (record.exists() and not is_record):
        raise InputError(f"{record} is in the way, and is no record of a run. Move it, or choose another --out.")
    prepare_folder(folder, (*FILES, backup.path.name), overwrite)
    return backup


def verdict_of(summary: dict[str, Any]) -> str:
    """Return a sentence with the simulator's verdict, or one that says that there is no verdict."""
    if summary["success"] is None:
        return "No simulator judged this: the outcome is the controller's own claim."
    return f"The simulator says: {scoring.in_words(summary)}."


def write_report(folder: Path, robot: SimRobot | None, result: Result, summary: dict[str, Any]) -> None:
    """Write the report. A connected robot has no film, so the report shows its first wrist view instead."""
    steps = steps_of(result.calls, result)
    captions = [(step["time"], f"{step['tool']}   p_int {step['assessment'].p_int:.2f}") for step in steps]
    captions.append((result.robot_seconds, result.outcome))
    film = robot and embedded_film(*pictures.film(robot, captions, since=result.clock[0]))
    first = None if robot or not steps else embedded(steps[0]["assessment"].view.frame.rgb)
    shown = {"verdict": verdict_of(summary), "steps": steps, "film": film, "first_frame": first}
    write_page(folder, "run.html", result=result, summary=summary, guesses=guesses_of(result), **shown)


def steps_of(calls: Sequence[Call], result: Result | None) -> list[dict[str, Any]]:
    """Return one arm's decisions with their pictures: its calls, and then the `result`'s own decision, if any."""
    steps = [_step(call.tool, call.time, call.assessment, call) for call in calls]
    cut_off = bool(calls) and calls[-1].result.status in ("fault", "dry_run")
    if result is not None and result.outcome != "done" and result.assessment is not None and not cut_off:
        steps.append(_step(result.outcome, result.robot_seconds, result.assessment, None))
        for last in result.model_steps[-1:]:
            if (last.action, result.outcome) in (("give_up", "gave_up"), ("commit", "absent"), ("retry", "absent")):
                steps[-1]["model_step"] = last
    for step, before in zip(steps, [None, *steps], strict=False):
        assessment = step["assessment"]
        unchanged = before is not None and before["assessment"].view is assessment.view
        step["pictures"] = {} if unchanged and step["tool"] in _WITHOUT_NEW_MAPS else _pictures(assessment)
    return steps


def guesses_of(result: Result) -> list[tuple[str, str]]:
    return [(guess.describe(), embedded(pictures.enlarged(guess.picture))) for guess in result.candidates]


def _step(tool: str, time: float, assessment: Assessment, call: Call | None) -> dict[str, Any]:
    return {"tool": tool, "time": time, "assessment": assessment, "call": call, "model_step": call and call.model_step}


def _pictures(assessment: Assessment) -> dict[str, str]:
    images = {"camera": pictures.camera_view(assessment), **pictures.map_views(assessment)}
    return {name: embedded(image) for name, image in images.items()}
