"""The robot and the objects as URDF text for PyBullet."""

from collections.abc import Iterable
from functools import lru_cache
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np
import pybullet
from scipy.spatial.transform import Rotation

from surehand.robot.poses import Array, from_rotation, invert, pose, shifted, unit, yawed
from surehand.robot.profile import Profile
from surehand.sim_envs.bullet_client import Client, Write
from surehand.sim_envs.bullet_meshes import hull_obj, triangles
from surehand.sim_envs.cell import PAD_PROUD, PAD_THICKNESS
from surehand.sim_envs.scene import SceneObject
from surehand.sim_envs.shapes import Part

MARGIN = 0.001  # metres by which Bullet grows a mesh on every side; no primitive can be thinner than twice this
HOUSING, PADS = "surehand/housing", ("surehand/pad0", "surehand/pad1")
HOUSING_MASS, PAD_MASS = 0.05, 0.002  # kg
# The square of a unit shape's radius of gyration about a plane through its centre. A mesh counts as its box.
_SPREAD = {"cylinder": (1 / 4, 1 / 4, 1 / 3), "ellipsoid": (1 / 5,) * 3, "box": (1 / 3,) * 3, "mesh": (1 / 3,) * 3}


def robot_urdf(profile: Profile, role: str, write: Write) -> str:
    """The profile's URDF with a camera housing and finger pads. Its collision shapes are its only ones, and they
    serve as `role`: "collision" or "visual".

    Only what is needed is copied, because Bullet complains on stdout about much else.
    """
    path, gripper = profile.urdf_path(), profile.gripper
    source, robot = fromstring(path.read_bytes()), Element("robot", name="robot")
    for original in source.findall("link"):
        link = SubElement(robot, "link", name=original.attrib["name"])
        mass = original.find("inertial/mass")
        _add_inertial(link, 0.0 if mass is None else float(mass.attrib["value"]), _origin(original.find("inertial")))
        for shape in original.findall("collision"):
            SubElement(link, role).extend(child for child in shape if child.tag in ("origin", "geometry"))
    for mesh in robot.iter("mesh"):
        mesh.set("filename", (path.parent / mesh.attrib["filename"].removeprefix("package://")).resolve().as_posix())
    robot.extend(source.findall("joint"))
    joints = {joint.attrib["name"]: joint for joint in robot.findall("joint")}
    for joint in profile.joints:
        for limit in joints[joint.name].findall("limit"):
            limit.attrib |= {"lower": str(joint.range[0]), "upper": str(joint.range[1])}

    T_hand_tool = pose(gripper.tool_position, gripper.tool_quaternion)
    T_hand_camera, size = T_hand_tool @ profile.camera.T_tool_camera, profile.camera.housing
    # A millimetre behind the optical frame, so that the camera does not see the inside of its own housing.
    T_hand_housing = shifted(T_hand_camera, -T_hand_camera[:3, 2] * (size[2] / 2 + 0.001))
    _attach_box(robot, role, HOUSING, gripper.link, T_hand_housing, size, HOUSING_MASS)
    T_base_tool = _at_zero(robot, gripper.link) @ T_hand_tool
    for pad, name in zip(PADS, gripper.finger_joints, strict=True):
        finger, outward = _linked(joints[name], "child"), unit(_vector(joints[name].find("axis"), "xyz", "1 0 0"))
        T_finger_tool = invert(_at_zero(robot, finger)) @ T_base_tool
        T_finger_pad = shifted(T_finger_tool, outward * PAD_THICKNESS / 2)
        for shape in robot.findall(f"link[@name='{finger}']/{role}"):
            _set_origin(shape, shifted(_origin(shape), outward * PAD_PROUD))
        size = (gripper.pad_size[0], PAD_THICKNESS, gripper.pad_size[1])
        _attach_box(robot, role, pad, finger, T_finger_pad, size, PAD_MASS)
    # The gripper passes within millimetres of things, so it must not grow by the margin. The arm may.
    gripping = {gripper.link, *(_linked(joints[name], "child") for name in gripper.finger_joints)}
    for link in (link for link in robot.findall("link") if link.get("name") in gripping):
        for mesh in link.findall("collision/geometry/mesh"):
            hull = _inset_hull(mesh.attrib["filename"], tuple(_vector(mesh, "scale", "1 1 1")))
            mesh.attrib = {"filename": write(".obj", hull)}
    return tostring(robot, encoding="unicode")


def center_of_mass(item: SceneObject) -> Array:
    """(3,) metres in the object's frame. Bullet puts a body's origin here."""
    parts = item.parts()
    return _shares(parts) @ np.array([part.center for part in parts])


def object_urdf(item: SceneObject, write: Write) -> str:
    """The object's solid parts as one link, whose origin is the centre of mass."""
    robot = Element("robot", name="object")
    link, parts, center = SubElement(robot, "link", name="object"), item.parts(), center_of_mass(item)
    squares = [np.square(part.half) * _SPREAD[part.shape] + np.square(part.center - center) for part in parts]
    spread = item.kilograms * _shares(parts) @ np.array(squares)
    _add_inertial(link, 0.0 if item.fixed else item.kilograms, np.eye(4), spread.sum() - spread)
    for part in (part for part in parts if part.solid):
        half = np.maximum(part.half, MARGIN)
        # A sheet that is too thin grows downwards, so that what stands on it stays at its height.
        T = shifted(yawed(part.center - center, part.yaw), (0, 0, part.half[2] - half[2]))
        if part.shape == "box":
            _add_shape(link, "collision", T, "box", size=_text(2 * half))
        elif part.shape == "cylinder":
            _add_shape(link, "collision", T, "cylinder", radius=str(half[0]), length=str(2 * half[2]))
        elif part.shape == "ellipsoid" and min(part.half) == max(part.half):
            _add_shape(link, "collision", T, "sphere", radius=str(half[0]))
        else:
            hull = hull_obj(triangles(part)[..., :3].reshape(-1, 3) - center, MARGIN)
            _add_shape(link, "collision", np.eye(4), "mesh", filename=write(".obj", hull))
    return tostring(robot, encoding="unicode")


@lru_cache(maxsize=16)
def _inset_hull(path: str, scale: tuple[float, ...]) -> str:
    """As OBJ text, what Bullet must be given so that a mesh file collides at its true size."""
    client = Client()
    body = client.createMultiBody(0, client.createCollisionShape(pybullet.GEOM_MESH, fileName=path))
    return hull_obj(np.array(client.getMeshData(body)[1]) * scale, MARGIN)


def _shares(parts: list[Part]) -> Array:
    """Each part's share of the mass."""
    volumes = np.array([np.prod(part.half) * part.solid for part in parts])
    return volumes / volumes.sum()


def _attach_box(robot: Element, role: str, name: str, parent: str, T: Array, size: Iterable[float], kg: float) -> None:
    link, joint = SubElement(robot, "link", name=name), SubElement(robot, "joint", name=name, type="fixed")
    _add_inertial(link, kg, np.eye(4))
    _add_shape(link, role, np.eye(4), "box", size=_text(size))
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=name)
    _set_origin(joint, T)


def _add_inertial(link: Element, mass: float, T: Array, moments: Iterable[float] = (0, 0, 0)) -> None:
    inertial = SubElement(link, "inertial")
    _set_origin(inertial, T)
    SubElement(inertial, "mass", value=str(mass))
    diagonal = dict(zip(("ixx", "iyy", "izz"), map(str, moments), strict=True))
    SubElement(inertial, "inertia", diagonal, ixy="0", ixz="0", iyz="0")


def _add_shape(link: Element, role: str, T: Array, kind: str, **sizes: str) -> None:
    shape = SubElement(link, role)
    _set_origin(shape, T)
    SubElement(SubElement(shape, "geometry"), kind, sizes)


def _at_zero(robot: Element, link: str) -> Array:
    """`T_base_link` with every joint at 0."""
    for joint in robot.findall("joint"):
        if _linked(joint, "child") == link:
            return _at_zero(robot, _linked(joint, "parent")) @ _origin(joint)
    return np.eye(4)


def _linked(joint: Element, end: str) -> str:
    return joint.findall(end)[0].attrib["link"]


def _origin(element: Element | None) -> Array:
    origin = None if element is None else element.find("origin")
    return from_rotation(Rotation.from_euler("xyz", _vector(origin, "rpy")).as_matrix(), _vector(origin, "xyz"))


def _set_origin(element: Element, T: Array) -> None:
    for old in element.findall("origin"):
        element.remove(old)
    # Roll comes from what yaw leaves over, which stays exact when the pitch is a right angle.
    yaw = np.arctan2(T[1, 0], T[0, 0])
    rest = yawed((0, 0, 0), -yaw) @ T
    rpy = (np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw)
    SubElement(element, "origin", xyz=_text(T[:3, 3]), rpy=_text(rpy))


def _vector(element: Element | None, key: str, default: str = "0 0 0") -> Array:
    return np.array((default if element is None else element.get(key, default)).split(), float)


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9f}" for number in numbers)
