"""Writes the robot and the objects as URDF text for PyBullet."""

from collections.abc import Iterable
from functools import lru_cache
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import pybullet

from surehand.robot.poses import Array, invert, shifted, unit
from surehand.robot.profile import Profile
from surehand.robot.urdf import (
    MESHES,
    add_inertial,
    add_shape,
    beyond,
    linked,
    origin_of,
    pose_at_zero,
    robot_tree,
    set_origin,
    text,
    vector,
)
from surehand.sim_envs.bullet.client import Client, Write
from surehand.sim_envs.bullet.meshes import hull_obj, triangles
from surehand.sim_envs.cell import FINGER_SETBACK, PAD_THICKNESS
from surehand.sim_envs.scenes.mesh_file import collision_pieces
from surehand.sim_envs.scenes.scene import SceneObject
from surehand.sim_envs.scenes.shapes import Part

COLLISION_MARGIN = (
    0.001  # metres by which Bullet grows a mesh on every side; no primitive can be thinner than twice this
)
HOUSING, PADS = "surehand/housing", ("surehand/pad0", "surehand/pad1")
HOUSING_MASS, PAD_MASS = 0.05, 0.002  # kg
# The square of a unit shape's radius of gyration about a plane through its centre.
_UNIT_VARIANCES = {"cylinder": (1 / 4, 1 / 4, 1 / 3), "ellipsoid": (1 / 5,) * 3, "box": (1 / 3,) * 3}


def robot_urdf(profile: Profile, role: str, write: Write) -> str:
    """Return the profile's URDF with a camera housing and finger pads added.

    The collision shapes are written as `role`, which is "collision" or "visual". There are no other shapes.

    Only what is needed is copied, because Bullet prints warnings on stdout about many other elements.
    """
    gripper, source, robot = profile.gripper, robot_tree(profile), Element("robot", name="robot")
    for original in source.findall("link"):
        link = SubElement(robot, "link", name=original.attrib["name"])
        mass = original.find("inertial/mass")
        add_inertial(link, 0.0 if mass is None else float(mass.attrib["value"]), origin_of(original.find("inertial")))
        for shape in original.findall("collision"):
            SubElement(link, role).extend(child for child in shape if child.tag in ("origin", "geometry"))
    robot.extend(source.findall("joint"))
    joints = {joint.attrib["name"]: joint for joint in robot.findall("joint")}

    T_hand_tool, camera = gripper.T_link_tool, profile.camera
    if camera is not None:
        _attach_box(robot, role, HOUSING, gripper.link, camera.housing_pose(T_hand_tool), camera.housing, HOUSING_MASS)
    T_base_tool = pose_at_zero(robot, gripper.link) @ T_hand_tool
    for pad, name in zip(PADS, gripper.slides, strict=True):
        finger, outward = linked(joints[name], "child"), unit(vector(joints[name].find("axis"), "xyz", "1 0 0"))
        T_finger_tool = invert(pose_at_zero(robot, finger)) @ T_base_tool
        T_finger_pad = shifted(T_finger_tool, outward * PAD_THICKNESS / 2)
        for shape in robot.findall(f"link[@name='{finger}']/{role}"):
            set_origin(shape, shifted(origin_of(shape), outward * FINGER_SETBACK))
        size = (gripper.pad_size[0], PAD_THICKNESS, gripper.pad_size[1])
        _attach_box(robot, role, pad, finger, T_finger_pad, size, PAD_MASS)
    # The gripper passes within millimetres of objects, so its meshes are shrunk to cancel Bullet's margin.
    gripping = beyond(robot, gripper.link)
    for link in (link for link in robot.findall("link") if link.get("name") in gripping):
        for mesh in link.findall(MESHES):
            hull = _inset_hull(mesh.attrib["filename"], tuple(vector(mesh, "scale", "1 1 1")))
            mesh.attrib = {"filename": write(".obj", hull)}
    return _urdf_text(robot)


def center_of_mass(item: SceneObject) -> Array:
    """Return the centre of mass (3,) in the object's frame. Bullet puts a body's origin there."""
    parts = item.parts()
    return _mass_shares(parts) @ np.array([_mass_properties(part)[0] for part in parts])


def object_urdf(item: SceneObject, write: Write) -> str:
    """Return a URDF of the object's solid parts as one link, whose origin is the centre of mass."""
    robot = Element("robot", name="object")
    link, parts, center = SubElement(robot, "link", name="object"), item.parts(), center_of_mass(item)
    squares = [own + np.square(middle - center) for middle, own in map(_mass_properties, parts)]
    spread = item.kilograms * _mass_shares(parts) @ np.array(squares)
    add_inertial(link, 0.0 if item.fixed else item.kilograms, np.eye(4), spread.sum() - spread)
    for part in (part for part in parts if part.solid):
        half = np.maximum(part.half, COLLISION_MARGIN)
        # A sheet that is too thin grows downwards, so that what stands on it stays at its height.
        T = shifted(shifted(part.T_object_part, -center), (0, 0, part.half[2] - half[2]))
        if part.shape == "box":
            add_shape(link, "collision", T, "box", size=text(2 * half))
        elif part.shape == "cylinder":
            add_shape(link, "collision", T, "cylinder", radius=str(half[0]), length=str(2 * half[2]))
        elif part.shape == "ellipsoid" and min(part.half) == max(part.half):
            add_shape(link, "collision", T, "sphere", radius=str(half[0]))
        else:
            pieces = collision_pieces(part, item.mesh) if part.mesh else [triangles(part)[..., :3].reshape(-1, 3)]
            for corners in pieces:
                hull = write(".obj", hull_obj(corners - center, COLLISION_MARGIN))
                add_shape(link, "collision", np.eye(4), "mesh", filename=hull)
    return _urdf_text(robot)


def _urdf_text(robot: Element) -> str:
    """Put each element on its own line. Bullet breaks a line of more than 8 kB, even in the middle of a number."""
    indent(robot)
    return tostring(robot, encoding="unicode")


@lru_cache(maxsize=16)
def _inset_hull(path: str, scale: tuple[float, ...]) -> str:
    """Return OBJ text for a mesh file's hull, shrunk by Bullet's margin so that it collides at its true size."""
    client = Client()
    body = client.createMultiBody(0, client.createCollisionShape(pybullet.GEOM_MESH, fileName=path))
    return hull_obj(np.array(client.getMeshData(body)[1]) * scale, COLLISION_MARGIN)


def _mass_properties(part: Part) -> tuple[Array, Array]:
    """Return a part's centre of mass, and the variance of its mass along each of the object's axes."""
    if part.mesh is not None:
        center, covariance = part.mesh.mass_properties
        return center + part.center, covariance.diagonal()
    return np.array(part.center), np.square(part.T_object_part[:3, :3]) @ (
        np.square(part.half) * _UNIT_VARIANCES[part.shape]
    )


def _mass_shares(parts: list[Part]) -> Array:
    """Return each part's share of the mass."""
    volumes = np.array([np.prod(part.half) * part.solid for part in parts])
    return volumes / volumes.sum()


def _attach_box(robot: Element, role: str, name: str, parent: str, T: Array, size: Iterable[float], kg: float) -> None:
    link, joint = SubElement(robot, "link", name=name), SubElement(robot, "joint", name=name, type="fixed")
    add_inertial(link, kg, np.eye(4))
    add_shape(link, role, np.eye(4), "box", size=text(size))
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=name)
    set_origin(joint, T)
