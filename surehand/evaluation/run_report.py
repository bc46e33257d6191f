"""One episode as `trace.jsonl` and `report.html`."""

from pathlib import Path
from typing import Any

from surehand.controller.assessment import Assessment
from surehand.controller.trace import Call, Result, trace_lines
from surehand.evaluation import pictures
from surehand.evaluation.pages import REPORT, embedded, embedded_film, write_page
from surehand.files import write_atomically
from surehand.sim_envs import scoring
from surehand.sim_envs.sim_robot import SimRobot

TRACE = "trace.jsonl"
FILES = (TRACE, REPORT)


def write_run(folder: Path, robot: SimRobot, result: Result, summary: dict[str, Any]) -> None:
    write_atomically(folder / TRACE, trace_lines(summary, result.thresholds))
    steps = [_step(call.tool, call.time, call.assessment, call) for call in result.calls]
    if result.outcome != "done" and result.assessment is not None:  # the last decision was no call
        steps.append(_step(result.outcome, result.robot_seconds, result.assessment, None))
    for step, before in zip(steps, [None, *steps], strict=False):
        assessment = step["assessment"]
        unchanged = before is not None and before["assessment"].view is assessment.view and step["tool"] == "Place"
        step["pictures"] = {} if unchanged else _pictures(assessment)
    captions = [(step["time"], f"{step['tool']}   p_int {step['assessment'].p_int:.2f}") for step in steps]
    film = embedded_film(*pictures.film(robot, [*captions, (result.robot_seconds, result.outcome)]))
    write_page(
        folder, "run.html", result=result, summary=summary, verdict=scoring.in_words(summary), steps=steps, film=film
    )


def _step(tool: str, time: float, assessment: Assessment, call: Call | None) -> dict[str, Any]:
    return {"tool": tool, "time": time, "assessment": assessment, "call": call}


def _pictures(assessment: Assessment) -> dict[str, str]:
    images = {"camera": pictures.camera_view(assessment), **pictures.map_views(assessment)}
    return {name: embedded(image) for name, image in images.items()}
