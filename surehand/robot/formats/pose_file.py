"""Reads and writes the CSV file of a hand-eye calibration. Each row holds the gripper's pose and the board's."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.csv_file import Columns, Table
from surehand.errors import InputError, pick
from surehand.files import write_atomically
from surehand.robot.formats.document import VERSION, VERSION_KEY, check_version
from surehand.robot.poses import UNIT_TOLERANCE, Array, pose, quaternion_of

PARTS, POSITION = ("gripper", "board"), ("x", "y", "z")
QUATERNION, ROTATION_VECTOR, EULER_ANGLES = ("qx", "qy", "qz", "qw"), ("rx", "ry", "rz"), ("roll", "pitch", "yaw")
COLUMNS = [f"{part}_{key}" for part in PARTS for key in (*POSITION, *QUATERNION)]
MAX_RADIANS = 2 * np.pi + 0.01  # a larger angle must be in degrees


def read_poses(path: Path, millimetres: str | None = None) -> tuple[dict[str, tuple[Array, Array]], list[str]]:
    """Return `T_base_gripper` and `T_camera_board` for each view, keyed by "line N", and notes for the user.

    `millimetres` says whose positions are in that unit: "gripper", "board" or "both".
    """
    scaled = millimetres and pick("--millimetres value", millimetres, (*PARTS, "both"))
    table = Table(path, [f"{part}_{key}" for part in PARTS for key in POSITION])
    _check_version(table)
    forms = {part: _rotation_form(table, part) for part in PARTS}
    columns = table.read([f"{part}_{key}" for part in PARTS for key in (*POSITION, *forms[part])])
    poses = []
    for part, form in forms.items():
        positions = _stacked(columns, part, POSITION) * (0.001 if scaled in (part, "both") else 1.0)
        poses.append([pose(*row) for row in zip(positions, _quaternions(table, columns, part, form), strict=True)])
    views, seen, notes = {}, dict[bytes, int](), columns.notes
    for line, gripper, board in zip(columns.lines, *poses, strict=True):
        if (earlier := seen.setdefault(gripper.tobytes() + board.tobytes(), line)) == line:
            views[f"line {line}"] = gripper, board
        else:  # counting a view twice would understate the uncertainty
            notes.append(f"Skipped as a repeat of line {earlier}: line {line}.")
    return views, notes


def write_poses(path: Path, views: Iterable[tuple[Array, Array]]) -> None:
    """Write the file that `read_poses` reads. The format's version is a column, which other programs can ignore."""
    rows = [[*(f"{x:.9f}" for T in view for x in (*T[:3, 3], *quaternion_of(T))), str(VERSION)] for view in views]
    write_atomically(path, "".join(",".join(row) + "\n" for row in [[*COLUMNS, VERSION_KEY], *rows]))


def _check_version(table: Table) -> None:
    try:
        stated = table.read([VERSION_KEY]).values[VERSION_KEY].max() if VERSION_KEY in table.titles else VERSION
    except InputError:  # rows that the user added may leave the column empty
        return
    check_version(table.path, stated)


def _rotation_form(table: Table, part: str) -> tuple[str, ...]:
    forms = QUATERNION, ROTATION_VECTOR, EULER_ANGLES
    missing = [[name for key in form if (name := f"{part}_{key}") not in table.titles] for form in forms]
    if [] in missing:
        return forms[missing.index([])]
    begun = [names for form, names in zip(forms, missing, strict=True) if len(names) < len(form)]
    cause = f"no column is named {' or '.join(begun[0])}" if begun else f"no columns give the {part}'s rotation"
    raise InputError(
        f"{table.path}: {cause}. Give a quaternion as {part}_qx, _qy, _qz and _qw; a rotation vector as {part}_rx, _ry "
        f"and _rz; or angles about the fixed x, y and z axes as {part}_roll, _pitch and _yaw."
    )


def _quaternions(table: Table, columns: Columns, part: str, form: tuple[str, ...]) -> Array:
    """Return the rotations as (N, 4) xyzw quaternions. How angles were interpreted is added to `columns.notes`."""
    values, names = _stacked(columns, part, form), f"{part}_{form[0]} to {part}_{form[-1]}"
    if form == QUATERNION:
        for line, length in zip(columns.lines, np.linalg.norm(values, axis=1), strict=True):
            if abs(length - 1) > UNIT_TOLERANCE:
                raise InputError(
                    f"{table.path}, line {line}: {names} have the length {length:.3g}, so they are not a unit "
                    "quaternion. Correct the row or delete it. Angles belong in columns such as "
                    f"{part}_rx or {part}_roll."
                )
        return values
    heading = table.header[table.titles.index(f"{part}_{form[0]}")].lower()
    degrees = "deg" in heading or "\u00b0" in heading
    too_large = np.flatnonzero(np.abs(values).max(axis=1) > MAX_RADIANS)
    if len(too_large) and not degrees:
        if form == ROTATION_VECTOR or "rad" in heading or 2 * len(too_large) < len(values):
            raise InputError(
                f"{table.path}, line {columns.lines[too_large[0]]}: {names} are too large for radians. If they are "
                f"angles about the fixed x, y and z axes, name them {part}_roll, _pitch and _yaw. If they are in "
                "degrees, add (deg) to their names."
            )
        degrees = True
    if (np.abs(values) > np.degrees(MAX_RADIANS)).any():
        raise InputError(f"{table.path}: {names} hold an angle of more than a full turn. Correct the columns.")
    unit = "degrees" if degrees else "radians"
    if form == ROTATION_VECTOR:
        columns.notes.append(
            f"{names} are read as a rotation vector in {unit}. Angles about the fixed x, y and z axes must be named "
            f"{part}_roll, _pitch and _yaw instead."
        )
        return Rotation.from_rotvec(values, degrees).as_quat()
    columns.notes.append(f"{names} are read as {unit} about the fixed x, y and z axes, in that order.")
    return Rotation.from_euler("xyz", values, degrees).as_quat()


def _stacked(columns: Columns, part: str, keys: tuple[str, ...]) -> Array:
    return np.column_stack([columns.values[f"{part}_{key}"] for key in keys])
