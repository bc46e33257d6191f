"""easy_handeye2's `.calib` files: where a camera is mounted, between two named frames."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from surehand.errors import InputError
from surehand.files import write_atomically
from surehand.robot.formats.document import VERSION, VERSION_KEY, Tree, numbers, plain, read_document
from surehand.robot.poses import UNIT_TOLERANCE, Array, pose, quaternion_of

FARTHEST = 2.0  # metres from the gripper


@dataclass(frozen=True, eq=False)
class NamedMount:
    T_gripper_camera: Array
    gripper_frame: str
    camera_frame: str
    base_frame: str = ""


def read_mount(path: Path) -> NamedMount:
    document = read_document(path)
    try:
        parameters, transform = _section(document, "parameters"), _section(document, "transform")
        if (kind := _text(parameters, "calibration_type")).lower() != "eye_in_hand":
            raise InputError(f"Its calibration_type is {kind}. Surehand needs a camera on the wrist: eye_in_hand.")
        position, quaternion = (
            np.concatenate([numbers(_section(transform, name), axis, (1,)) for axis in axes])
            for name, axes in (("translation", "xyz"), ("rotation", "xyzw"))
        )
        if abs(np.linalg.norm(quaternion) - 1) > UNIT_TOLERANCE:
            raise InputError(f"Its rotation {quaternion.tolist()} is no unit quaternion. Calibrate again.")
        if np.linalg.norm(position) > FARTHEST:
            raise InputError(f"Its translation {position.tolist()} is too long for a wrist camera. Give metres.")
        frames = (_text(parameters, key) for key in ("robot_effector_frame", "tracking_base_frame"))
        base = parameters.get(plain("robot_base_frame"), "")
        return NamedMount(pose(position, quaternion), next(frames), next(frames), str(base))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_mount(path: Path, mount: NamedMount, remark: str = "") -> None:
    """easy_handeye2 rejects keys that it does not know, so the version and `remark` are comments."""
    content = {
        "parameters": {
            "name": path.stem,
            "calibration_type": "eye_in_hand",
            "robot_base_frame": mount.base_frame,
            "robot_effector_frame": mount.gripper_frame,
            "tracking_base_frame": mount.camera_frame,
            "tracking_marker_frame": "board",
            "freehand_robot_movement": True,
        },
        "transform": {
            "translation": dict(zip("xyz", mount.T_gripper_camera[:3, 3].tolist(), strict=True)),
            "rotation": dict(zip("xyzw", quaternion_of(mount.T_gripper_camera).tolist(), strict=True)),
        },
    }
    comments = "".join(f"# {line}\n" for line in (f"{VERSION_KEY}: {VERSION}", *remark.splitlines()))
    write_atomically(path, comments + yaml.safe_dump(content, sort_keys=False))


def _section(tree: Tree, name: str) -> Tree:
    if not isinstance(section := tree.get(name), dict):
        raise InputError(f"It has no section {name}. Give a .calib file of easy_handeye2 or `calibrate hand-eye`.")
    return section


def _text(tree: Tree, name: str) -> str:
    if not isinstance(text := tree.get(plain(name)), str) or not text.strip():
        raise InputError(f"parameters.{name} is missing. Add it.")
    return text.strip()
