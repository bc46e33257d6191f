"""Prepares a profile's URDF for the engines: names checked, every link with its shape, and two sliding fingers."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.errors import InputError, unknown
from surehand.robot.formats.link_mesh import engine_mesh
from surehand.robot.formats.urdf_file import find_mesh, read_urdf
from surehand.robot.poses import Array, from_rotation, invert, yawed
from surehand.robot.profile import Gripper, Profile
from surehand.robot.values import Box

MESHES = "collision/geometry/mesh"  # the path from a link to its mesh elements
FINGER_MASS = 0.1  # kg; the simulators add the inertia of the drive, which is far larger
DEFAULT_MASS = 0.3  # kg, for a link whose mass the URDF leaves out
MIN_MASS = 0.01  # kg; a smaller mass is a placeholder, as on a link that only names a frame
DEFAULT_MOMENT = 1e-4  # kg m^2; any valid inertia will do, since the engines compute inertias from the shapes
MAX_SHAPELESS_LENGTH = 0.01  # metres between two joints; a longer link is a physical part and must have a shape
NUMBER_TAGS = ("origin", "axis", "limit", "mass", "inertia", "box", "cylinder", "sphere", "mesh")
NUMBER_KEYS = ("value", "radius", "length", "lower", "upper", "ixx", "iyy", "izz", "ixy", "ixz", "iyz")
USE_FINGER_BOXES = "describe the fingers by gripper.finger_boxes in place of finger_joints; see docs/robot.md"


def source_tree(profile: Profile) -> Element:
    """Return the URDF's links and joints, with collision shapes only and absolute paths to their meshes.

    A link with no collision shape gets its visual shapes as collision shapes. Links that `gripper.finger_boxes`
    replace keep no shape. The result is itself a URDF for the profile.
    """
    path = profile.urdf_path()
    robot = read_urdf(path)
    _check_structure(robot, path)
    for element in (*robot.findall("link"), *robot.findall("joint"), *robot.findall("joint/*")):
        for key in element.attrib.keys() & {"name", "link", "joint"}:
            element.set(key, profile.urdf_name(element.attrib[key]))
    _check_names(robot, profile)
    replaced = _linkage(robot, profile.gripper)
    for link in robot.findall("link"):
        _keep_collision_shapes(link, robot, path, link.get("name") not in replaced)
    robot[:] = [element for element in robot if element.tag in ("link", "joint")]
    return robot


def robot_tree(profile: Profile) -> Element:
    """Return a new `source_tree` whose only moving joints are the profile's joints and `gripper.slides`."""
    robot, gripper = source_tree(profile), profile.gripper
    if gripper.finger_boxes:
        _remove_links(robot, _linkage(robot, gripper))
        _add_gripper(robot, gripper)
    _check_joints(robot, profile)
    _fill_in_limits(robot, profile)
    for name in gripper.slides:
        _gather_shapes(robot, linked(_named(robot, "joint", name), "child"))
    _check_shapes(robot, profile)
    _fill_in_inertials(robot)
    return robot


def linked(joint: Element, end: str) -> str:
    """Return the name of a joint's "parent" or "child" link."""
    return joint.findall(end)[0].attrib["link"]


def beyond(robot: Element, link: str, fixed_only: bool = False) -> set[str]:
    """Return the names of `link` and of all its descendants, or of those that fixed joints attach to it."""
    found, joints = {link}, robot.findall("joint[@type='fixed']" if fixed_only else "joint")
    while more := {linked(joint, "child") for joint in joints if linked(joint, "parent") in found} - found:
        found |= more
    return found


def pose_at_zero(robot: Element, link: str) -> Array:
    """Return `T_base_link` with every joint at 0."""
    for joint in robot.findall("joint"):
        if linked(joint, "child") == link:
            return pose_at_zero(robot, linked(joint, "parent")) @ origin_of(joint)
    return np.eye(4)


def origin_of(element: Element | None) -> Array:
    origin = None if element is None else element.find("origin")
    return from_rotation(Rotation.from_euler("xyz", vector(origin, "rpy")).as_matrix(), vector(origin, "xyz"))


def set_origin(element: Element, T: Array) -> None:
    for old in element.findall("origin"):
        element.remove(old)
    # Yaw is removed first and roll is read from the remainder, which stays exact when the pitch is a right angle.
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


def _named(robot: Element, tag: str, name: str) -> Element:
    return next(element for element in robot.findall(tag) if element.get("name") == name)


def _check_structure(robot: Element, path: Path) -> None:
    """Raise `InputError` unless the links form one tree and their numbers can be read."""

    def fault(problem: str) -> InputError:
        return InputError(f"Cannot load {path} as a URDF: {problem}.")

    links, joints = robot.findall("link"), robot.findall("joint")
    for tag, elements in (("link", links), ("joint", joints)):
        names = [element.get("name") for element in elements]
        if not all(names):
            raise fault(f"a {tag} has no name. Name it")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise fault(f"two {tag}s are named {repeated[0]}. Rename one")
        for element in elements:
            if problem := _unreadable_number(element):
                raise fault(f"in the {tag} {element.get('name')}, {problem}")
    link_names = {link.attrib["name"] for link in links}
    for joint in joints:
        ends = [{end.get("link") for end in joint.findall(tag)} for tag in ("parent", "child")]
        if "type" not in joint.attrib or not all(len(end) == 1 and end <= link_names for end in ends):
            raise fault(f"the joint {joint.get('name')} needs a type, and a parent and a child that are links of it")
    roots = sorted(link_names - {linked(joint, "child") for joint in joints})
    if len(roots) != 1 or len(joints) != len(links) - 1 or beyond(robot, roots[0]) != link_names:
        raise fault(
            f"its links do not form one tree (roots: {', '.join(roots)}). Give all links but one a parent joint"
        )


def _unreadable_number(owner: Element) -> str | None:
    """Describe the first attribute of a link or a joint that should hold numbers and does not."""
    counts = dict.fromkeys(("xyz", "rpy", "size", "scale"), 3) | dict.fromkeys(NUMBER_KEYS, 1)
    for element in owner.iter():
        for key in sorted(element.attrib.keys() & counts.keys()) if element.tag in NUMBER_TAGS else ():
            try:
                numbers = vector(element, key)
            except ValueError:
                numbers = np.empty(0)
            if len(numbers) != counts[key] or not np.isfinite(numbers).all():
                wanted = "a number" if counts[key] == 1 else "three numbers separated by spaces"
                return f'<{element.tag} {key}="{element.get(key)}"> must be {wanted}, with a point for decimals'
    return None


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
            raise InputError(
                f"finger_joints must be two sliding joints, and {name} is not. For a linkage, {USE_FINGER_BOXES}."
            )
    if loose := [name for name, kind in kinds.items() if kind != "fixed"]:
        raise InputError(
            f"The URDF's joint {loose[0]} moves, and the profile does not list it, so its link's pose is unknown. "
            f"Add it to joints, or make it fixed. If it belongs to the gripper, it must hang from gripper.link: "
            f"{USE_FINGER_BOXES}."
        )


def _keep_collision_shapes(link: Element, robot: Element, urdf: Path, keep: bool) -> None:
    """Leave the link with its collision shapes alone, or with its visual shapes in their place if it has none."""
    name = link.attrib["name"]
    collisions, visuals = (link.findall(f"{role}/geometry/*/../..") for role in ("collision", "visual"))
    link[:] = link.findall("inertial")
    if not keep:
        return
    advice = "" if collisions else f"The link {name} has no collision shape, so its visual shape is needed. "
    for shape in collisions or visuals:
        SubElement(link, "collision").extend(child for child in shape if child.tag in ("origin", "geometry"))
    for mesh in link.findall(MESHES):
        try:
            found = engine_mesh(find_mesh(mesh.get("filename", ""), urdf, robot), hull_only=not collisions)
        except InputError as error:
            raise InputError(f"{advice}{error}") from None
        mesh.set("filename", found.as_posix())
    if visuals and not collisions:
        warnings.warn(
            f"The link {name} of {urdf} has no collision shape, so its visual shape is used as a solid. Add a "
            "<collision> element, or remove the <visual> element if the link is only a marker.",
            stacklevel=1,
        )


def _gather_shapes(robot: Element, finger: str) -> None:
    """Move the shapes of the parts that are fixed to a finger, such as its pad, to the finger's own link."""
    parts, T_finger_base = beyond(robot, finger) - {finger}, invert(pose_at_zero(robot, finger))
    for name in sorted(parts):
        for shape in _named(robot, "link", name).findall("collision"):
            set_origin(shape, T_finger_base @ pose_at_zero(robot, name) @ origin_of(shape))
            _named(robot, "link", finger).append(shape)
    _remove_links(robot, parts)


def require_shapes(profile: Profile) -> None:
    """Raise `InputError` if a moving part has no shape, since no safety check could see that part."""
    with warnings.catch_warnings(action="ignore"):  # they were given when the arm's model was built
        shapeless = _shapeless_parts(robot_tree(profile))
    if shapeless:
        raise _no_shape(shapeless[0], profile)


def _check_shapes(robot: Element, profile: Profile) -> None:
    """Refuse a finger that has no shape, and warn of any other link that may be a physical part without one.

    Such a URDF still serves for simulation and for replaying a record. The guard of a robot refuses it.
    """
    fingers = {linked(_named(robot, "joint", name), "child") for name in profile.gripper.slides}
    if missing := sorted(fingers.intersection(_shapeless_parts(robot))):
        raise _no_shape(missing[0], profile)
    shaped = {link.get("name") for link in robot.findall("link[collision]")}
    for joint in _moving_joints(robot):
        rigid = beyond(robot, linked(joint, "child"), fixed_only=True)
        for name in sorted(rigid - shaped):
            if not rigid & shaped or _mass(_named(robot, "link", name)) > MIN_MASS:
                warnings.warn(
                    f"The link {name} of {profile.urdf_path()} has no shape, so the safety checks do not see it. If it "
                    "is a physical part, add a <collision> element that encloses it.",
                    stacklevel=1,
                )


def _shapeless_parts(robot: Element) -> list[str]:
    """Return the first link of each moving rigid part that has no shape, and is too long to be only a frame."""
    moving, shapeless = _moving_joints(robot), []
    shaped = {link.get("name") for link in robot.findall("link[collision]")}
    for first in (linked(joint, "child") for joint in moving):
        rigid = beyond(robot, first, fixed_only=True)
        ends = [pose_at_zero(robot, linked(j, "child")) for j in moving if linked(j, "parent") in rigid]
        lengths = [np.linalg.norm((T - pose_at_zero(robot, first))[:3, 3]) for T in ends]
        if not rigid & shaped and max(lengths, default=np.inf) > MAX_SHAPELESS_LENGTH:
            shapeless.append(first)
    return shapeless


def _moving_joints(robot: Element) -> list[Element]:
    return [joint for joint in robot.findall("joint") if joint.get("type") != "fixed"]


def _no_shape(link: str, profile: Profile) -> InputError:
    return InputError(
        f"The link {link} of {profile.urdf_path()} has neither a collision shape nor a visual shape, so the "
        "safety checks could not keep it out of anything. Add a <collision> element that encloses it."
    )


def _fill_in_limits(robot: Element, profile: Profile) -> None:
    """Give every moving joint the profile's range. A finger keeps a longer travel that the URDF gives it."""
    ranges = {joint.name: joint.range for joint in profile.joints}
    for joint in robot.findall("joint"):
        if joint.get("type") == "fixed":
            continue
        limit = next(joint.iter("limit"), None)
        limit = SubElement(joint, "limit") if limit is None else limit
        finger_travel = (0.0, max(float(limit.get("upper", 0)), profile.gripper.max_width / 2))
        lower, upper = ranges.get(joint.attrib["name"], finger_travel)
        limit.attrib = {"effort": "0", "velocity": "0"} | limit.attrib | {"lower": str(lower), "upper": str(upper)}


def _fill_in_inertials(robot: Element) -> None:
    """Give a mass to each link that has a shape or a moving joint, and a valid inertia to each link with a mass."""
    driven = {linked(joint, "child") for joint in robot.findall("joint") if joint.get("type") != "fixed"}
    for link in robot.findall("link"):
        mass, inertial = _mass(link), link.find("inertial")
        if mass < MIN_MASS and (link.get("name") in driven or link.find("collision") is not None):
            mass = DEFAULT_MASS if link.get("name") in driven else MIN_MASS
        elif inertial is None or _has_valid_inertia(inertial):
            continue
        link[:] = link.findall("collision")
        if mass > 0:
            add_inertial(link, mass, origin_of(inertial), (DEFAULT_MOMENT,) * 3)


def _mass(link: Element) -> float:
    return float(vector(link.find("inertial/mass"), "value", "0")[0])


def _has_valid_inertia(inertial: Element) -> bool:
    keys = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")
    tensor = np.reshape([vector(inertial.find("inertia"), key, "nan") for key in keys], (3, 3))
    complete = inertial.find("mass[@value]") is not None and np.isfinite(tensor).all()
    return bool(complete and np.linalg.eigvalsh(tensor).min() > 1e-12)


def _linkage(robot: Element, gripper: Gripper) -> set[str]:
    """Return the links that `gripper.finger_boxes` replace: all that move relative to the hand."""
    if not gripper.finger_boxes:
        return set()
    return beyond(robot, gripper.link) - beyond(robot, gripper.link, fixed_only=True)


def _remove_links(robot: Element, names: set[str]) -> None:
    for element in (*robot.findall("link"), *robot.findall("joint")):
        if (element.attrib["name"] if element.tag == "link" else linked(element, "child")) in names:
            robot.remove(element)


def _add_gripper(robot: Element, gripper: Gripper) -> None:
    hand = _named(robot, "link", gripper.link)
    _add_boxes(hand, gripper.palm_boxes or (), gripper.T_link_tool)
    for name, turn in zip(gripper.slides, (0.0, np.pi), strict=True):
        finger = SubElement(robot, "link", name=name)
        add_inertial(finger, FINGER_MASS, np.eye(4), (DEFAULT_MOMENT,) * 3)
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
