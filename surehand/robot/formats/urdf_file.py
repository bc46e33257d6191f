"""Reads a URDF file, and finds the files that it names."""

import os
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from surehand.errors import InputError
from surehand.files import read_text

PACKAGE_SCHEME = "package://"
OTHER_FORMATS = {"mujoco": "an MJCF file", "sdf": "an SDF file"}  # by the tag of the root element


def read_urdf(path: Path) -> Element:
    """Return the file's `<robot>` element.

    Namespaces are not resolved, as in ROS's own parser: URDFs often use a prefix such as `drake:` without declaring it.
    """
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(read_text(path).lstrip(), True)
    except expat.ExpatError as error:
        raise InputError(f"Cannot load {path} as a URDF: {error}. Correct the XML there.") from None
    robot = builder.close()
    if robot.tag != "robot":
        kind = OTHER_FORMATS.get(robot.tag, f"a <{robot.tag}> document")
        raise InputError(f"Cannot load {path} as a URDF: it is {kind}. Give a file whose root element is <robot>.")
    if any(_is_xacro(element) for element in robot.iter()):
        raise InputError(f"{path} is a xacro file. Expand it first: xacro {path.name} > robot.urdf")
    return robot


def find_ros_file(uri: str) -> Path | None:
    """Return the file `package://NAME/...` of a sourced ROS 2 or ROS 1 workspace, or None."""
    return _first_file(folder / uri.removeprefix(PACKAGE_SCHEME) for folder in _ros_folders())


def find_mesh(name: str, urdf: Path, robot: Element) -> Path:
    """Return the mesh file that the URDF calls `name`.

    A package is a folder beside the URDF or above it, or else a package of a sourced ROS workspace. MuJoCo's
    `<compiler meshdir strippath>` tag is honoured.
    """
    in_package = name.startswith(PACKAGE_SCHEME)
    rest = name.removeprefix(PACKAGE_SCHEME).removeprefix("file://").replace("\\", "/")
    candidates = [folder / rest for folder in ([*urdf.parents, *_ros_folders()] if in_package else [urdf.parent])]
    for compiler in robot.findall("mujoco/compiler"):
        folder = urdf.parent / compiler.get("meshdir", compiler.get("assetdir", ""))
        stripped = folder / Path(rest).name
        candidates = [stripped, *candidates] if compiler.get("strippath") == "true" else [folder / rest, *candidates]
        if "strippath" not in compiler.attrib:  # older versions of MuJoCo strip a URDF's paths by default
            candidates.append(stripped)
    if found := _first_file(candidates):
        return found
    fix = ", or source the ROS workspace that holds the package (AMENT_PREFIX_PATH)" if in_package else ""
    raise InputError(f"{urdf} names the mesh {name}, which was not found. Put it at {candidates[0]}{fix}.")


def _is_xacro(element: Element) -> bool:
    has_expression = element.tag in ("origin", "link", "joint") and any("${" in v for v in element.attrib.values())
    return element.tag.startswith("xacro:") or has_expression


def _ros_folders() -> list[Path]:
    """Return the folders that hold ROS packages, in the order in which ROS searches them."""
    ament, ros1 = (os.environ.get(name, "").split(os.pathsep) for name in ("AMENT_PREFIX_PATH", "ROS_PACKAGE_PATH"))
    return [Path(prefix, "share") for prefix in ament if prefix] + [Path(folder) for folder in ros1 if folder]


def _first_file(candidates: Iterable[Path]) -> Path | None:
    return next((path.resolve() for path in candidates if path.is_file()), None)
