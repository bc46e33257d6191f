"""Saves a mistake as a scene file, plays that file again, and draws what happened."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surehand.evaluation import pictures
from surehand.evaluation.hunting.mistakes import CAUSES, Mistake
from surehand.evaluation.hunting.trial import Case, Watched, watch
from surehand.evaluation.pages import embedded
from surehand.evaluation.suite import Suite
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, look_at
from surehand.robot.profile import load_profile
from surehand.sim_envs.factory import sim
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.scenes.scene_file import save_scene
from surehand.sim_envs.sim_robot import SimRobot
from surehand.skills.registry import PICKING_TOOLS

MEANT_COLOR, TAKEN_COLOR = (60, 255, 120), (255, 70, 60)
PICTURE_WIDTH, PICTURE_HEIGHT, PICTURE_FOCAL_PX = 560, 420, 700.0
MIN_PICTURE_DISTANCE = 0.35  # metres
BEARINGS = np.radians([20, -50, 80, -120, 150])  # from which the scene is tried, to find one that shows the objects


@dataclass(frozen=True)
class Finding:
    """One kind of mistake, with the scene file that shows it."""

    case: Case
    mistake: Mistake
    file: Path
    command: str
    """The `surehand run` command that plays the file."""
    reproduced: bool
    """Whether the saved file gave the same mistake when it was loaded and played again."""
    objects_at_first: int
    shrunk: bool
    """False if shrinking was left out or cut short."""
    narration: tuple[str, ...]
    pictures: dict[str, str] = field(repr=False)
    """Data URLs by their captions."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.mistake.kind,
            **asdict(self.mistake),
            "explanation": CAUSES[self.mistake.cause],
            "instruction": self.case.scene.instruction,
            "scene": str(self.file),
            "seed": self.case.seed,
            "command": self.command,
            "reproduced": self.reproduced,
            "origin": self.case.origin,
            "mutations": list(self.case.changes),
            "objects": len(self.case.scene.objects),
            "objects_at_first": self.objects_at_first,
            "shrunk": self.shrunk,
        }


def saved(
    case: Case,
    mistake: Mistake,
    suite: Suite,
    file: Path,
    command: Callable[[Path, int], str],
    objects_at_first: int,
    shrunk: bool,
) -> Finding:
    """Write the scene file, and check it as a user would: load it, and run it with the case's seed."""
    file.parent.mkdir(exist_ok=True)
    save_scene(case.scene, file)
    before, robot = (sim(file, case.seed, engine=suite.engine, profile=suite.profile) for _ in range(2))
    again = watch(case, robot, suite)
    repeated = again.trial.mistake
    reproduced = repeated is not None and repeated.kind == mistake.kind
    mistake = repeated if repeated and reproduced else mistake
    narration = (*(call.narrate() for call in again.result.calls), again.result.narrate())
    shown = _pictures(before, again, mistake)
    return Finding(
        case, mistake, file, command(file, case.seed), reproduced, objects_at_first, shrunk, narration, shown
    )


def _pictures(before: SimRobot, played: Watched, mistake: Mistake) -> dict[str, str]:
    overview = _overview(before, {*mistake.meant, *mistake.taken})
    images = {"The scene": _marked(overview.rgb, overview, before.truth(), mistake)}
    result, history = played.result, played.robot.history
    picks = [call.assessment for call in result.calls if call.tool in PICKING_TOOLS]
    last = picks[-1] if picks and mistake.taken else result.assessment
    if last is not None:
        first = result.calls[0].assessment if result.calls else last
        views = {first.view: "The robot's first view", last.view: "The robot's last view before it decided"}
        for view, title in views.items():
            world = history.after(view.frame.time) if history.acted_since(view.frame.time) else played.robot.truth()
            image = pictures.camera_view(last if view is last.view else first)
            images[f"{title}, with each segment outlined"] = _marked(image, view.frame, world, mistake)
    images["The end"] = next(played.robot.film(1))[1]
    return {caption: embedded(image) for caption, image in images.items()}


def _overview(robot: SimRobot, names: set[str]) -> Frame:
    """Photograph the whole scene from the side that shows most of the named objects."""
    standing = [placed for placed in robot.truth().placed() if not placed.item.away]
    points = np.concatenate([placed.outline for placed in standing] or [robot.profile.workspace.center[None]])
    middle, span = (points.min(axis=0) + points.max(axis=0)) / 2, float(np.linalg.norm(np.ptp(points, axis=0)))
    distance = max(MIN_PICTURE_DISTANCE, span * PICTURE_FOCAL_PX / PICTURE_HEIGHT)
    size = {"width": PICTURE_WIDTH, "height": PICTURE_HEIGHT, "focal_px": PICTURE_FOCAL_PX}
    camera = load_profile().wrist_camera().model_copy(update=size)
    wanted = [index for index, item in enumerate(robot.scene.objects) if item.name in names]
    eyes = (middle + distance * np.array([np.cos(angle), np.sin(angle), 1.0]) / np.sqrt(2) for angle in BEARINGS)
    shots = (robot.photograph(look_at(eye, middle), camera) for eye in eyes)
    return max(shots, key=lambda shot: sum(np.sqrt(np.count_nonzero(shot[1] == index)) for index in wanted))[0]


def _marked(image: Array, frame: Frame, world: Moment, mistake: Mistake) -> Array:
    """Ring the objects that were meant and taken, whether or not they can be seen. `image` shows `frame`."""
    scale = PICTURE_WIDTH / frame.rgb.shape[1]
    image = cv2.resize(image, (PICTURE_WIDTH, round(scale * len(frame.rgb))), interpolation=cv2.INTER_AREA)
    marks = dict.fromkeys(mistake.meant, ("meant", MEANT_COLOR)) | dict.fromkeys(mistake.taken, ("taken", TAKEN_COLOR))
    for name in sorted(marks.keys() & world.shapes.keys()):
        shape, (text, color) = world.shapes[name], marks[name]
        (pixel,), (depth,) = frame.project(shape.center[None])
        if depth > 0:
            x, y = (scale * pixel).clip(-1e4, 1e4).astype(int).tolist()
            radius = round(min(1e4, 0.7 * max(shape.item.extents) * scale * frame.K[0, 0] / depth))
            for shade, thickness in (((0, 0, 0), 5), (color, 3)):
                cv2.circle(image, (x, y), radius, shade, thickness, cv2.LINE_AA)
            y = min(max(y - radius - 16 if text == "meant" else y + radius + 16, 16), len(image) - 16)
            cv2.rectangle(image, (x - 46, y - 15), (x + 46, y + 15), color, -1)
            cv2.putText(image, text, (x - 39, y + 8), cv2.FONT_HERSHEY_SIMPLEX, 0.85, (0, 0, 0), 2, cv2.LINE_AA)
    return image
