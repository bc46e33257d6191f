"""Turns the calibration files that a camera's table in a profile names into that table's keys."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.errors import InputError
from surehand.robot.formats.camera_file import read_camera
from surehand.robot.formats.mount_file import read_fixed_mount, read_mount
from surehand.robot.formats.urdf_file import read_urdf
from surehand.robot.poses import Array, from_rotation, invert, quaternion_of

REPLACED = {"intrinsics": ("width", "height", "focal_px"), "hand_eye": ("position", "quaternion", "look_at")}
"""Each key that names a file, and the keys that the file replaces."""
MAX_CAMERA_TILT = np.radians(75)  # from the approach direction; a ROS camera_link's z axis is at 90 degrees


def take_files(camera: dict[str, Any], table: str) -> dict[str, Path]:
    """Remove the names of files from a camera's table, whose key is `table`, and return their paths."""
    files = {}
    for key in REPLACED.keys() & camera.keys():
        if not isinstance(name := camera.pop(key), str):
            raise InputError(f"{table}.{key} must be the path of a file, in quotes.")
        if twice := [other for other in REPLACED[key] if other in camera]:
            raise InputError(f"{table}.{key} replaces {' and '.join(twice)}. Give only the file, or only those keys.")
        files[key] = Path(name)
    return files


def lens_keys(path: Path) -> dict[str, Any]:
    lens = read_camera(path)
    if lens.size is None:
        raise InputError(f"{path} does not give the image's size. Add image_width and image_height.")
    optics = {"K": lens.K.tolist(), "distortion": lens.distortion.tolist(), "model": lens.model}
    focal = float(lens.pinhole_K(lens.size).diagonal()[:2].max())
    named = {"frame": lens.frame} if lens.frame else {}
    return {"width": lens.size[0], "height": lens.size[1], "focal_px": focal, "optics": optics, **named}


def mount_keys(path: Path, T_tool_frames: dict[str, Array], camera_frame: str | None) -> dict[str, Any]:
    mount = read_mount(path)
    if (T_tool_gripper := T_tool_frames.get(mount.gripper_frame.lstrip("/"))) is None:
        raise InputError(
            f"{path} places the camera in the frame {mount.gripper_frame!r}, which is not fixed to this gripper. Set "
            f"its robot_effector_frame to the frame that the poses were of ({', '.join(T_tool_frames)}); or, if that "
            "is your name for the tool frame, give it as gripper.tool_frame."
        )
    _check_camera_frame(path, mount.camera_frame, camera_frame)
    T = T_tool_gripper @ mount.T_gripper_camera
    if T[2, 2] < np.cos(MAX_CAMERA_TILT):
        raise InputError(
            f"{path} has the camera facing {np.degrees(np.arccos(T[2, 2])):.0f} degrees away from the gripper's "
            f"approach. {mount.camera_frame!r} must be an optical frame, with z forward and y down."
        )
    return {"position": T[:3, 3].tolist(), "quaternion": quaternion_of(T).tolist(), "frame": mount.camera_frame}


def fixed_mount_keys(path: Path, T_base_frames: dict[str, Array], camera_frame: str | None) -> dict[str, Any]:
    mount = read_fixed_mount(path)
    if (T_base_named := T_base_frames.get(mount.base_frame.lstrip("/"))) is None:
        raise InputError(
            f"{path} places the camera in the frame {mount.base_frame!r}, which is not fixed to this robot's base. "
            f"Set its robot_base_frame to the frame that the poses were in ({', '.join(T_base_frames)})."
        )
    _check_camera_frame(path, mount.camera_frame, camera_frame)
    T = T_base_named @ mount.T_base_camera
    return {"position": T[:3, 3].tolist(), "quaternion": quaternion_of(T).tolist(), "frame": mount.camera_frame}


def _check_camera_frame(path: Path, calibrated: str, of_images: str | None) -> None:
    if of_images and of_images.lstrip("/") != calibrated.lstrip("/"):
        raise InputError(
            f"{path} is for the camera frame {calibrated!r}, and the images are in {of_images!r}. "
            "Calibrate the optical frame of the colour camera, and use the same name in both places."
        )


def base_links(urdf: Path, rename: Callable[[str], str]) -> dict[str, Array]:
    """Return the base-frame pose of the URDF's root link, and of every link that is attached to it by fixed joints.

    `base_link` is the usual name of the base frame in ROS, so it stands for the root if the URDF has no such link.
    """
    robot = read_urdf(urdf)
    children = {_attribute(joint, "child", "link") for joint in robot.findall("joint")}
    links = [link.get("name", "") for link in robot.findall("link")]
    root = next((name for name in links if name not in children), "")
    return {"base_link": np.eye(4)} | fixed_links(urdf, rename(root), np.eye(4), rename)


def fixed_links(urdf: Path, link: str, T_link_tool: Array, rename: Callable[[str], str]) -> dict[str, Array]:
    """Return the tool-frame pose of `link`, and of every link that is attached to it by fixed joints."""
    joints = read_urdf(urdf).findall("joint[@type='fixed']")
    try:
        edges = [
            (_attribute(joint, "parent", "link"), _attribute(joint, "child", "link"), _origin(joint))
            for joint in joints
        ]
    except ValueError as error:
        raise InputError(f"Cannot load {urdf} as a URDF: {error}") from None
    edges = [(rename(parent), rename(child), T) for parent, child, T in edges]
    edges += [(child, parent, invert(T)) for parent, child, T in edges]
    found = {link: invert(T_link_tool)}
    while new := {end: found[start] @ T for start, end, T in edges if start in found and end not in found}:
        found |= new
    return found


def _attribute(joint: ElementTree.Element, tag: str, attribute: str) -> str:
    element = joint.find(tag)
    return "" if element is None else element.get(attribute, "")


def _origin(joint: ElementTree.Element) -> Array:
    xyz, rpy = (np.array((_attribute(joint, "origin", key) or "0 0 0").split(), float) for key in ("xyz", "rpy"))
    return from_rotation(Rotation.from_euler("xyz", rpy).as_matrix(), xyz)
