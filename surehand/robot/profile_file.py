"""Reads a profile's TOML file, and merges its keys over those of the profiles that it extends."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from surehand.errors import InputError, pick
from surehand.files import read_toml
from surehand.robot import calibrated
from surehand.robot.formats.urdf_file import PACKAGE_SCHEME, find_ros_file
from surehand.robot.profiles.cameras import PRESET_KEYS
from surehand.robot.values import plain_name

BUILT_IN = Path(__file__).parent / "profiles"
NAMED_TABLES = ("places", "cameras")  # the user chooses the keys of these tables
_REMOVABLE = (
    "camera",
    "bin",
    "base",
    "ros",
    "remote",
)  # `KEY = false` above the first table removes the inherited table
# Settings that can be given in two ways: one key, and the keys that are the alternative to that key.
_CAMERA_ALTERNATIVES = (*calibrated.REPLACED.items(), ("look_at", ("quaternion",)))
_GRIPPER_ALTERNATIVES = (("finger_joints", ("finger_boxes", "palm_boxes")),)


def is_name(source: str, folder: Path) -> bool:
    return not Path(source).suffix and not (folder / source).is_file()


def built_in_file(name: str) -> Path:
    return BUILT_IN / f"{pick('profile', name, sorted(path.stem for path in BUILT_IN.glob('*.toml')))}.toml"


def read_with_bases(path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Return a file's keys merged over those of the profile that it extends.

    `extended_by` holds the files that extend this file, directly or not, so that a cycle can be detected.
    """
    data = read_toml(path)
    _make_paths_absolute(data, path.parent)
    _refuse_misplaced_keys(data, path)
    if "extends" not in data:
        return _without_removed_bridges(data)
    source, extended_by = data.pop("extends"), (*extended_by, path.resolve())
    try:
        if not isinstance(source, str) or not source.strip():
            raise InputError('give one built-in name or one path, in quotes, such as extends = "panda".')
        file = built_in_file(source) if is_name(source, path.parent) else path.parent / Path(source).expanduser()
        if file.resolve() in extended_by:
            circle = " -> ".join(step.name for step in (*extended_by[extended_by.index(file.resolve()) :], file))
            raise InputError(f"the profiles extend each other in a circle ({circle}). Remove one `extends`.")
        base = read_with_bases(file, extended_by)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    _respell_names(base, data)
    _drop_replaced_keys(base, data)
    return _without_removed_bridges(_merged(base, data))


def camera_tables(data: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each camera's table, with its key as messages give it: `camera`, or `cameras.NAME`."""
    fixed = data["cameras"] if isinstance(data.get("cameras"), dict) else {}
    tables = {"camera": data.get("camera")} | {f"cameras.{name}": table for name, table in fixed.items()}
    return ((key, table) for key, table in tables.items() if isinstance(table, dict))


def plain_control(control: Any) -> Any:
    """Return the value of `gripper.control` in its usual spelling, whatever its case and separators."""
    return "_".join(re.findall(r"[^\s/_-]+", control.lower())) if isinstance(control, str) else control


def _without_removed_bridges(data: dict[str, Any]) -> dict[str, Any]:
    """Read `ros = false` and `remote = false` as no such table. TOML has no null to remove an inherited one."""
    return {key: value for key, value in data.items() if not (key in ("ros", "remote") and value is False)}


def _respell_names(base: dict[str, Any], given: dict[str, Any]) -> None:
    """Spell each place and camera of `base` as `given` does, so that the two merge whatever their case or spacing."""
    for key, own in given.items():
        if not (isinstance(own, dict) and isinstance(inherited := base.get(key), dict)):
            continue
        if key == "ros":
            _respell_names(inherited, own)
        elif key in NAMED_TABLES:
            spelt = {plain_name(name): name for name in own}
            base[key] = {spelt.get(plain_name(name), name): table for name, table in inherited.items()}


def _drop_replaced_keys(base: dict[str, Any], given: dict[str, Any]) -> None:
    """Remove from `base` each setting that `given` makes in another way. A new preset replaces the camera's model."""
    if isinstance(inherited := base.get("gripper"), dict) and isinstance(own := given.get("gripper"), dict):
        _drop_alternatives(inherited, own, _GRIPPER_ALTERNATIVES)
        if plain_control(own.get("control", inherited.get("control"))) == "open_shut":  # it has only `grip_force`
            inherited.pop("min_force", None)
            inherited.pop("max_force", None)
    cameras = dict(camera_tables(base))
    for name, own in camera_tables(given):
        _drop_alternatives(inherited := cameras.get(name, {}), own, _CAMERA_ALTERNATIVES)
        for key in (*PRESET_KEYS, "intrinsics") if "preset" in own else ():
            inherited.pop(key, None)


def _drop_alternatives(
    inherited: dict[str, Any], own: dict[str, Any], alternatives: tuple[tuple[str, tuple[str, ...]], ...]
) -> None:
    for one, others in alternatives:
        for key in others if one in own else [one] if own.keys() & others else []:
            inherited.pop(key, None)


def _refuse_misplaced_keys(data: dict[str, Any], path: Path, within: str = "") -> None:
    """Refuse an `extends` or a `KEY = false` that was written below a table's header, and so became part of it."""
    for name, table in data.items():
        if not isinstance(table, dict):
            continue
        header = within + name
        if "extends" in table:
            raise InputError(f"{path}: `extends` is inside the table [{header}]. Move it above the first table.")
        for key in _REMOVABLE:
            if table.get(key) is False and header not in NAMED_TABLES and (header, key) != ("ros", "camera"):
                raise InputError(
                    f"{path}: `{key} = false` is inside the table [{header}]. Move it above the first table."
                )
        _refuse_misplaced_keys(table, path, f"{header}.")


def _make_paths_absolute(data: dict[str, Any], folder: Path) -> None:
    """Make a file's paths absolute, so that they keep their meaning in a profile that extends it."""
    files = ((table, key) for _, table in camera_tables(data) for key in calibrated.REPLACED)
    remote = data["remote"] if isinstance(data.get("remote"), dict) else {}
    for table, key in ((data, "urdf"), *files, (remote, "token_file"), (remote, "ca_file")):
        if not isinstance(name := table.get(key), str):
            continue
        in_package = name.startswith(PACKAGE_SCHEME)
        table[key] = str((find_ros_file(name) or name) if in_package else (folder / Path(name).expanduser()).resolve())


def _merged(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Merge tables key by key. Any other value in `given`, a list too, replaces the value in `base`."""
    both = [key for key, value in given.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return base | given | {key: _merged(base[key], given[key]) for key in both}
