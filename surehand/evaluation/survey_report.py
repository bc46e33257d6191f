"""Writes the results of `surehand perceive`: label and map images, `result.json` and `report.html`."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surehand.evaluation import pictures
from surehand.evaluation.pages import REPORT, embedded, write_page
from surehand.evaluation.perceive import Survey, Thing, fits
from surehand.files import write_atomically
from surehand.overwriting import Backup, backup_name
from surehand.perception.analysis.maps import NAMES
from surehand.robot.formats.image_files import png
from surehand.robot.lens import Lens
from surehand.robot.poses import Array, invert, transform

FORMAT = 1
INSTANCES, UNCERTAINTY, RESULT = "instances.png", "uncertainty.png", "result.json"
MAPS = {name: f"map_{name}.png" for name in (*NAMES, "affordance")}  # the prefix avoids an input named depth.png
FILES = (INSTANCES, UNCERTAINTY, *MAPS.values(), RESULT, REPORT, backup_name("perceive"))
MAX_GRASPS = 10  # listed for each object
MAX_NOVELTY = 0.5  # above this, a warning says that the grounder cannot judge the object
MAX_TABLE_SCATTER = 0.004  # metres; with more scatter, the table's own depth readings can be mistaken for objects


def write_survey(folder: Path, survey: Survey, lens: Lens, inputs: dict[str, Any]) -> dict[str, Any]:
    """Write every result file, and return the content of `result.json`, which includes `inputs`.

    The PNG files are in the camera's raw, distorted pixels.
    """
    labels = lens.redistort(survey.view.labels)
    # A pixel that undistortion left out gets the highest depth uncertainty.
    maps = {name: lens.redistort(image, fill=name == "depth") for name, image in survey.maps.items()}
    result = _result(survey, labels, inputs)
    overall = np.max([maps[name] for name in NAMES], axis=0)
    shown = {"objects": pictures.instances_view(survey.view), "grasps": _grasps_view(survey)}
    shown |= pictures.maps_over(survey.view.frame.rgb, survey.maps)
    images = {name: embedded(image) for name, image in shown.items()}
    with Backup(folder, "perceive").replacing(MAPS.values()) as draft:
        write_atomically(draft / INSTANCES, png(labels.astype(np.uint16)))
        for name, image in {UNCERTAINTY: overall, **{MAPS[name]: image for name, image in maps.items()}}.items():
            write_atomically(draft / name, png(np.rint(255 * image).astype(np.uint8)))
        write_atomically(draft / RESULT, json.dumps(result, indent=1) + "\n")
        write_page(draft, "perceive.html", result=result, headline=headline(result), images=images)
    return result


def headline(result: dict[str, Any]) -> str:
    objects = result["objects"]
    graspable = sum(any(grasp["clear"] for grasp in item["grasps"]) for item in objects)
    text = f"{len(objects)} object{'' if len(objects) == 1 else 's'} on the table, {graspable} with a clear grasp."
    if result["query"] is None:
        return text
    if result["target"] is None:
        return f'{text} None is known to be the "{result["query"]}".'
    return f'{text} Object {result["target"]} fits "{result["query"]}" best.'


def _result(survey: Survey, labels: Array, inputs: dict[str, Any]) -> dict[str, Any]:
    T_table_camera = survey.view.frame.T_base_camera
    T_camera_table = invert(T_table_camera)
    return {
        "version": FORMAT,
        "inputs": inputs,
        "width": labels.shape[1],
        "height": labels.shape[0],
        "table": {
            "T_camera_table": _rounded(T_camera_table),
            "camera_height_m": _rounded(T_table_camera[2, 3]),
            "tilt_deg": _rounded(np.degrees(np.arccos(np.clip(-T_table_camera[2, 2], -1, 1))), 1),
            "scatter_m": _rounded(survey.table.scatter),
        },
        "objects": [_object(thing, labels == thing.number, T_camera_table) for thing in survey.things],
        "query": None if survey.query is None else str(survey.query),
        "target": None if survey.target is None else survey.target.number,
        "warnings": _warnings(survey),
        "seconds": {stage: round(seconds, 3) for stage, seconds in survey.seconds.items()},
    }


def _object(thing: Thing, mask: Array, T_camera_table: Array) -> dict[str, Any]:
    cloud, match = thing.track.cloud, thing.match
    middle, sides, _ = cv2.minAreaRect(cloud.footprint.astype(np.float32))
    grasps = [(found.grasp, found.quality) for found in thing.clear] or [(g, g.score) for g in thing.proposed]
    return {
        "id": thing.number,
        "pixels": int(mask.sum()),
        "box_px": list(cv2.boundingRect(mask.view(np.uint8))),
        "center_m": _rounded(transform(T_camera_table, np.array([*middle, (thing.base + cloud.top) / 2]))),
        "size_m": _rounded([max(sides), min(sides), cloud.top - thing.base]),
        "under": thing.under,
        "match": None if match is None else _rounded(match.fit),
        "novelty": None if match is None else _rounded(match.novelty),
        "grasps": [
            {
                "T_camera_tool": _rounded(T_camera_table @ grasp.T_base_tool),
                "width_m": _rounded(grasp.width),
                "quality": _rounded(quality),
                "clear": bool(thing.clear),
            }
            for grasp, quality in grasps[:MAX_GRASPS]
        ],
    }


def _warnings(survey: Survey) -> list[str]:
    matches = {thing.number: thing.match for thing in survey.things if thing.match}
    novel = [str(number) for number, match in matches.items() if match.novelty > MAX_NOVELTY]
    fitting = [str(number) for number, match in matches.items() if fits(match)]
    found = [
        (
            novel,
            f"The grounder cannot judge {len(novel)} of {len(matches)} objects ({', '.join(novel)}): they are unlike "
            "the pictures it was trained on. Check the camera, and give --grounder a pretrained model.",
        ),
        (len(fitting) > 1, f"Objects {', '.join(fitting)} may all fit the words."),
        (survey.query and survey.query.weight, "A picture cannot tell full from empty, so each match is halved."),
        (
            survey.dropped,
            f"{survey.dropped} of the segmenter's segments were left out: they have too few readings above the table.",
        ),
        (
            survey.table.scatter > MAX_TABLE_SCATTER,
            f"The table's readings scatter by {1000 * survey.table.scatter:.0f} mm, so low objects may be missed or "
            "invented. Move the camera nearer, and check its calibration.",
        ),
    ]
    return [*survey.notes, *(text for applies, text in found if applies)]


def _grasps_view(survey: Survey) -> Array:
    frame = survey.view.frame
    image = frame.rgb.copy()
    for thing in survey.things:
        if thing.proposed:
            grasp = thing.clear[0].grasp if thing.clear else thing.proposed[0]
            color = pictures.TARGET_COLOR if thing.clear else pictures.BLOCKED_COLOR
            pictures.draw_grasp(image, frame, grasp.T_base_tool, color)
    return image


def _rounded(values: Any, digits: int = 5) -> Any:
    return np.round(np.asarray(values, float), digits).tolist()
