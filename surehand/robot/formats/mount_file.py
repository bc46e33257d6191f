"""Reads and writes a camera's pose between two named frames, as easy_handeye2's `.calib` files hold it.

The YAML files of easy_handeye for ROS 1 are read too. A wrist camera and a fixed camera have separate types and
readers, so that the file of one is never taken for the other.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from surehand.errors import InputError
from surehand.files import write_atomically
from surehand.robot.formats.document import VERSION, VERSION_KEY, Tree, numbers, plain, read_document
from surehand.robot.poses import UNIT_TOLERANCE, Array, pose, quaternion_of

WRIST, FIXED = "eye_in_hand", "eye_on_base"
MAX_DISTANCE = {WRIST: 2.0, FIXED: 10.0}  # metres from the gripper, or from the base
_KIND_OF_FLAG = dict.fromkeys(("true", "yes", "1"), WRIST) | dict.fromkeys(("false", "no", "0"), FIXED)
_CAMERA = {WRIST: "a camera on the wrist", FIXED: "a fixed camera"}


@dataclass(frozen=True, eq=False)
class NamedMount:
    T_gripper_camera: Array
    gripper_frame: str
    camera_frame: str
    base_frame: str = ""


@dataclass(frozen=True, eq=False)
class FixedMount:
    T_base_camera: Array
    base_frame: str
    camera_frame: str
    gripper_frame: str = ""


def read_mount(path: Path) -> NamedMount:
    """Read a wrist camera's file."""
    return NamedMount(*_read(path, WRIST, "robot_effector_frame", "robot_base_frame"))


def read_fixed_mount(path: Path) -> FixedMount:
    """Read a fixed camera's file."""
    return FixedMount(*_read(path, FIXED, "robot_base_frame", "robot_effector_frame"))


def write_mount(path: Path, mount: NamedMount | FixedMount, remark: str = "") -> None:
    """Write a `.calib` file. The version and `remark` are comments, since easy_handeye2 rejects unknown keys."""
    kind, T = (FIXED, mount.T_base_camera) if isinstance(mount, FixedMount) else (WRIST, mount.T_gripper_camera)
    content = {
        "parameters": {
            "name": path.stem,
            "calibration_type": kind,
            "robot_base_frame": mount.base_frame,
            "robot_effector_frame": mount.gripper_frame,
            "tracking_base_frame": mount.camera_frame,
            "tracking_marker_frame": "board",
            "freehand_robot_movement": True,
        },
        "transform": {
            "translation": dict(zip("xyz", T[:3, 3].tolist(), strict=True)),
            "rotation": dict(zip("xyzw", quaternion_of(T).tolist(), strict=True)),
        },
    }
    comments = "".join(f"# {line}\n" for line in (f"{VERSION_KEY}: {VERSION}", *remark.splitlines()))
    write_atomically(path, comments + yaml.safe_dump(content, sort_keys=False))


def _read(path: Path, kind: str, parent_key: str, other_key: str) -> tuple[Array, str, str, str]:
    """Return the camera's pose, and the names of its parent frame, its own frame and the robot's other frame."""
    document = read_document(path)
    try:
        # Early versions of easy_handeye put the parameters at the top.
        parameters = document if "eyeonhand" in document else _section(document, "parameters")
        _check_kind(parameters, kind)
        position, quaternion = _transform(document)
        if abs(np.linalg.norm(quaternion) - 1) > UNIT_TOLERANCE:
            raise InputError(f"Its rotation {quaternion.tolist()} is no unit quaternion. Calibrate again.")
        if np.linalg.norm(position) > MAX_DISTANCE[kind]:
            raise InputError(f"Its translation {position.tolist()} is too long for {_CAMERA[kind]}. Give metres.")
        parent, camera = _text(parameters, parent_key), _text(parameters, "tracking_base_frame")
        return pose(position, quaternion), parent, camera, str(parameters.get(plain(other_key), ""))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_kind(parameters: Tree, wanted: str) -> None:
    """Check easy_handeye2's `calibration_type` and easy_handeye's `eye_on_hand`, whichever the file has."""
    stated = {}
    if "eyeonhand" in parameters:
        flag = str(parameters["eyeonhand"]).lower()
        stated[f"eye_on_hand is {flag}"] = _KIND_OF_FLAG.get(flag, "")
    if "calibrationtype" in parameters or not stated:
        name = _text(parameters, "calibration_type")
        stated[f"calibration_type is {name}"] = name.lower()
    for statement, kind in stated.items():
        if kind != wanted:
            meaning = f", so it describes {_CAMERA[kind]}" if kind in _CAMERA else ""
            raise InputError(f"Its {statement}{meaning}. Give the calibration of {_CAMERA[wanted]} ({wanted}).")


def _transform(document: Tree) -> tuple[Array, Array]:
    if "transformation" in document and "transform" not in document:
        section = _section(document, "transformation")
        values = [numbers(section, key, (1,))[0] for key in ("x", "y", "z", "qx", "qy", "qz", "qw")]
    else:
        section = _section(document, "transform")
        parts = ("translation", "xyz"), ("rotation", "xyzw")
        values = [numbers(_section(section, name), axis, (1,))[0] for name, axes in parts for axis in axes]
    return np.array(values[:3]), np.array(values[3:])


def _section(tree: Tree, name: str) -> Tree:
    if not isinstance(section := tree.get(name), dict):
        raise InputError(
            f"It has no section {name}. Give a result of easy_handeye, easy_handeye2 or `calibrate hand-eye`."
        )
    return section


def _text(tree: Tree, name: str) -> str:
    if not isinstance(text := tree.get(plain(name)), str) or not text.strip():
        raise InputError(f"parameters.{name} is missing. Add it.")
    return text.strip()
