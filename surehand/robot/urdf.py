"""A profile's URDF as every engine gets it: names checked, meshes found, and a gripper with two sliding fingers."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.errors import InputError, unknown
from surehand.files import read_bytes
from surehand.robot.poses import Array, from_rotation, yawed
from surehand.robot.profile import Gripper, Profile
from surehand.robot.values import Box

FINGER_MASS = 0.1  # kg; the simulators add the inertia of the drive, which is far larger
DESCRIBE = "describe the fingers by gripper.finger_boxes in place of finger_joints; see docs/robot.md"


def robot_tree(profile: Profile) -> Element:
    """A fresh tree whose only moving joints are the profile's and `gripper.slides`, with absolute mesh paths."""
    path = profile.urdf_path()
    try:
        robot = fromstring(read_bytes(path))
        if any("xacro" in element.tag for element in robot.iter()):
            raise InputError(f"{path} is a xacro file. Expand it first: xacro {path.name} > robot.urdf")
        _check_names(robot, profile)
        if profile.gripper.finger_boxes:
            _drop_linkage(robot, profile.gripper.link)
            _add_gripper(robot, profile.gripper)
        _check_joints(robot, profile)
        for link in robot.findall("link"):
            for visual in link.findall("visual"):
                link.remove(visual)
        for mesh in robot.findall("link/collision/geometry/mesh"):
            mesh.set("filename", _mesh_path(mesh.attrib["filename"], path).as_posix())
    except ParseError as error:
        raise InputError(f"Cannot load {path} as a URDF: {error}") from None
    except (KeyError, IndexError):
        raise InputError(f"Cannot load {path} as a URDF: it lacks a name, a type, a parent or a child.") from None
    return robot


def linked(joint: Element, end: str) -> str:
    """The name of a joint's "parent" or "child" link."""
    return joint.findall(end)[0].attrib["link"]


def beyond(robot: Element, link: str, fixed_only: bool = False) -> set[str]:
    """`link` and the links that hang from it."""
    found, joints = {link}, robot.findall("joint[@type='fixed']" if fixed_only else "joint")
    while more := {linked(joint, "child") for joint in joints if linked(joint, "parent") in found} - found:
        found |= more
    return found


def origin_of(element: Element | None) -> Array:
    origin = None if element is None else element.find("origin")
    return from_rotation(Rotation.from_euler("xyz", vector(origin, "rpy")).as_matrix(), vector(origin, "xyz"))


def set_origin(element: Element, T: Array) -> None:
    for old in element.findall("origin"):
        element.remove(old)
    # Roll comes from what yaw leaves over, which stays exact when the pitch is a right angle.
    yaw = np.arctan2(T[1, 0], T[0, 0])
    rest = yawed((0, 0, 0), -yaw) @ T
    rpy = (np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw)
    SubElement(element, "origin", xyz=text(T[:3, 3]), rpy=text(rpy))


def add_inertial(link: Element, mass: float, T: Array, moments: Iterable[float] = (0, 0, 0)) -> None:
    inertial = SubElement(link, "inertial")
    set_origin(inertial, T)
    SubElement(inertial, "mass", value=str(mass))
    diagonal = dict(zip(("ixx", "iyy", "izz"), map(str, moments), strict=True))
    SubElement(inertial, "inertia", diagonal, ixy="0", ixz="0", iyz="0")


def add_shape(link: Element, role: str, T: Array, kind: str, **sizes: str) -> None:
    shape = SubElement(link, role)
    set_origin(shape, T)
    SubElement(SubElement(shape, "geometry"), kind, sizes)


def vector(element: Element | None, key: str, default: str = "0 0 0") -> Array:
    return np.array((default if element is None else element.get(key, default)).split(), float)


def text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9f}" for number in numbers)


def _check_names(robot: Element, profile: Profile) -> None:
    joints, links = ([element.attrib["name"] for element in robot.findall(tag)] for tag in ("joint", "link"))
    for name in (*(joint.name for joint in profile.joints), *(profile.gripper.finger_joints or ())):
        if name not in joints:
            raise unknown("URDF joint", name, joints)
    for name in (profile.gripper.link, *(name for pair in profile.never_collide for name in pair)):
        if name not in links:
            raise unknown("URDF link", name, links)


def _check_joints(robot: Element, profile: Profile) -> None:
    kinds = {joint.attrib["name"]: joint.attrib["type"] for joint in robot.findall("joint")}
    for joint in profile.joints:
        if kinds.pop(joint.name, None) not in ("revolute", "continuous"):
            raise InputError(
                f"{joint.name} must be a revolute joint of the URDF between the base and gripper.link, listed once."
            )
    for name in profile.gripper.slides:
        if kinds.pop(name, None) != "prismatic":
            raise InputError(f"finger_joints must be two sliding joints, and {name} is not. For a linkage, {DESCRIBE}.")
    if loose := [name for name, kind in kinds.items() if kind != "fixed"]:
        raise InputError(
            f"The URDF's joint {loose[0]} moves, and the profile does not list it, so its link could be anywhere. "
            f"Add it to joints, or make it fixed. If it belongs to the gripper, it must hang from gripper.link: "
            f"{DESCRIBE}."
        )


def _drop_linkage(robot: Element, hand: str) -> None:
    """Remove all that moves beyond the hand. What is fixed to it stays."""
    gone = beyond(robot, hand) - beyond(robot, hand, fixed_only=True)
    for element in (*robot.findall("link"), *robot.findall("joint")):
        if (element.attrib["name"] if element.tag == "link" else linked(element, "child")) in gone:
            robot.remove(element)


def _add_gripper(robot: Element, gripper: Gripper) -> None:
    hand = next(link for link in robot.findall("link") if link.get("name") == gripper.link)
    _add_boxes(hand, gripper.palm_boxes or (), gripper.T_link_tool)
    for name, turn in zip(gripper.slides, (0.0, np.pi), strict=True):
        finger = SubElement(robot, "link", name=name)
        add_inertial(finger, FINGER_MASS, np.eye(4), (1e-4,) * 3)  # the engines take inertias from the shapes
        _add_boxes(finger, gripper.finger_boxes or (), np.eye(4))
        joint = SubElement(robot, "joint", name=name, type="prismatic")
        SubElement(joint, "parent", link=gripper.link)
        SubElement(joint, "child", link=name)
        set_origin(joint, gripper.T_link_tool @ yawed((0, 0, 0), turn))
        SubElement(joint, "axis", xyz="0 1 0")
        limits = {"upper": gripper.max_width / 2, "effort": gripper.max_force, "velocity": gripper.speed / 2}
        SubElement(joint, "limit", {key: str(value) for key, value in limits.items()}, lower="0")


def _add_boxes(link: Element, boxes: Iterable[Box], T_link_tool: Array) -> None:
    for box in boxes:
        add_shape(link, "collision", T_link_tool @ yawed(box.center, 0.0), "box", size=text(box.size))


def _mesh_path(name: str, urdf: Path) -> Path:
    """A ROS package is a folder of that name beside the URDF or above it, as in a workspace or in `share`."""
    folders = urdf.parents if name.startswith("package://") else [urdf.parent]
    rest = name.removeprefix("package://").removeprefix("file://")
    if found := next((folder / rest for folder in folders if (folder / rest).is_file()), None):
        return found.resolve()
    raise InputError(f"{urdf} names the mesh {name}, which was not found. Put it at {urdf.parent / rest}.")
