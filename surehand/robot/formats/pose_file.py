"""The CSV file of a hand-eye calibration: a row a view, with the gripper's pose and the board's."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from surehand.csv_file import Columns, Table
from surehand.errors import InputError, pick
from surehand.files import write_atomically
from surehand.robot.formats.document import VERSION, VERSION_KEY, check_version
from surehand.robot.poses import UNIT_TOLERANCE, Array, pose, quaternion_of

PARTS, KEYS = ("gripper", "board"), ("x", "y", "z", "qx", "qy", "qz", "qw")
COLUMNS = [f"{part}_{key}" for part in PARTS for key in KEYS]


def read_poses(path: Path, millimetres: str | None = None) -> tuple[dict[str, tuple[Array, Array]], list[str]]:
    """`T_base_gripper` and `T_camera_board` by "line N", and notes for the user.

    `millimetres` says whose positions are in that unit: "gripper", "board" or "both".
    """
    scaled = millimetres and pick("--millimetres value", millimetres, (*PARTS, "both"))
    table = Table(path, COLUMNS)
    _check_version(table)
    columns = table.read(COLUMNS)
    grippers, boards = (_poses(path, columns, part, 0.001 if scaled in (part, "both") else 1.0) for part in PARTS)
    views, seen, notes = {}, dict[bytes, int](), list(columns.notes)
    for line, gripper, board in zip(columns.lines, grippers, boards, strict=True):
        if (earlier := seen.setdefault(gripper.tobytes() + board.tobytes(), line)) == line:
            views[f"line {line}"] = gripper, board
        else:  # counted twice, it would make the result look surer than it is
            notes.append(f"Skipped as a repeat of line {earlier}: line {line}.")
    return views, notes


def write_poses(path: Path, views: Iterable[tuple[Array, Array]]) -> None:
    """The file that `read_poses` reads. Its version is a column, which other readers of CSV can ignore."""
    rows = [[*(f"{x:.9f}" for T in view for x in (*T[:3, 3], *quaternion_of(T))), str(VERSION)] for view in views]
    write_atomically(path, "".join(",".join(row) + "\n" for row in [[*COLUMNS, VERSION_KEY], *rows]))


def _check_version(table: Table) -> None:
    try:
        stated = table.read([VERSION_KEY]).values[VERSION_KEY].max() if VERSION_KEY in table.titles else VERSION
    except InputError:  # rows that the user added may leave the column empty
        return
    check_version(table.path, stated)


def _poses(path: Path, columns: Columns, part: str, metres: float) -> list[Array]:
    rows = np.transpose([columns.values[f"{part}_{key}"] for key in KEYS])
    for line, row in zip(columns.lines, rows, strict=True):
        if abs((length := np.linalg.norm(row[3:])) - 1) > UNIT_TOLERANCE:
            raise InputError(
                f"{path}, line {line}: {part}_qx to {part}_qw have the length {length:.3g}, so they are no "
                "unit quaternion. Convert angles to a quaternion, correct the row, or delete it."
            )
    return [pose(row[:3] * metres, row[3:]) for row in rows]
