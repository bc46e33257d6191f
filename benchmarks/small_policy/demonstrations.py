"""Reads the picks in a dataset that `surehand export lerobot --picks` wrote."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow.parquet as pq

from surehand.errors import InputError
from surehand.robot.arm import arm_for
from surehand.robot.poses import Array

from .eye import HEIGHT, PROFILE, WIDTH

IMAGE, STATE = "observation.images.wrist", "observation.state"
MIN_VERTICAL = 0.99  # the cosine from straight down below which a grasp is slanted, which the policy cannot imitate


@dataclass(frozen=True, eq=False)
class Demonstration:
    """One pick from above, up to the frame at which the hand has arrived and the fingers are told to shut."""

    prompt: str
    joints: Array
    """(frames, 7)."""
    pictures: list[Array]


def read(folder: Path) -> list[Demonstration]:
    """Return the dataset's picks from above. Only the wrist images, the joints, the actions and the text are read."""
    advice = f"Write it with `surehand export lerobot --picks --width {WIDTH}`, for the Panda."
    try:
        features = json.loads((folder / "meta/info.json").read_text())["features"]
        shapes = [features[key]["shape"] for key in (IMAGE, STATE)]
        tasks = {row["task_index"]: row["task"] for row in pq.read_table(folder / "meta/tasks.parquet").to_pylist()}
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder} is no dataset with a wrist camera ({error!r}). {advice}") from None
    if shapes != [[HEIGHT, WIDTH, 3], [len(PROFILE.home) + 1]]:
        raise InputError(f"{folder} has images of shape {shapes[0]} and states of shape {shapes[1]}. {advice}")
    found = []
    for _, episode in groupby(_frames(folder), lambda frame: frame["episode_index"]):
        frames = list(episode)
        # An action spans the time to the next frame, so the hand may still be arriving in the first that shuts.
        shut = [index for index, frame in enumerate(frames[:-1]) if frame["action"][-1] > 0.5]
        frames = frames[: shut[0] + 2] if shut else []
        joints = np.array([frame[STATE][:-1] for frame in frames])
        if frames and -arm_for(PROFILE).tool_pose(joints[-1])[2, 2] > MIN_VERTICAL:
            files = (np.frombuffer(frame[IMAGE]["bytes"], np.uint8) for frame in frames)
            pictures = [cv2.imdecode(file, cv2.IMREAD_COLOR_RGB) for file in files]
            found.append(Demonstration(tasks[frames[0]["task_index"]], joints, pictures))
    if len({each.prompt for each in found}) < 2:
        raise InputError(f"{folder} has picks from above for fewer than two instructions. Export more seeds.")
    return found


def _frames(folder: Path) -> Iterator[dict[str, Any]]:
    for file in sorted(folder.glob("data/*/*.parquet")):
        yield from pq.read_table(file, columns=[IMAGE, STATE, "action", "episode_index", "task_index"]).to_pylist()
