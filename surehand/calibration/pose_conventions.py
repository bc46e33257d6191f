"""Names the mistake when hand-eye poses were recorded in another convention, or with another kind of camera.

A wrist camera satisfies `T_base_gripper @ T_gripper_camera @ T_camera_board = T_base_board`. A fixed camera satisfies
the same equation with the gripper's poses inverted, and its two constants are `T_base_camera` and `T_gripper_board`.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.calibration.mount_solver import Mount, consensus, inverted
from surehand.errors import InputError
from surehand.robot.poses import Array, from_rotations

MIN_MISFIT = 0.002  # metres; poses that agree better than this need no other explanation
MIN_IMPROVEMENT = 3.0  # another convention is named only if it makes the misfit this many times smaller
MAX_MOUNT_DISTANCE = 0.3  # metres from the gripper within which a camera or a board is always plausible
MAX_VIEW_ANGLE = np.radians(75)  # from the optical axis; no usable lens sees a board further out
MIN_VIEWS_FOR_LAG = 7
_INVERTED_BOARD = "the board's are inverted. Give the board in the camera's frame"
_OTHER_CAMERA = {
    False: "they are of a fixed camera (eye-to-hand) that watches a board on the gripper. Add --fixed-camera",
    True: "they are of a camera on the wrist (eye-in-hand) that watches a fixed board. Leave out --fixed-camera",
}


def for_solver(grippers: Array, fixed: bool) -> Array:
    """Return the gripper's poses in the form that `mount_solver` takes for this kind of camera."""
    return inverted(grippers) if fixed else grippers


def check_conventions(start: Mount, grippers: Array, boards: Array, fixed: bool) -> None:
    """Refuse poses that fit far better under another convention. `start` is the fit under the documented one."""
    misfit = start.misfit(for_solver(grippers, fixed), boards)
    if misfit < MIN_MISFIT:
        return
    misfits = []
    for cause, other_grippers, other_boards in _alternatives(grippers, boards, fixed):
        poses = for_solver(other_grippers, fixed), other_boards
        if not _is_swapped(other := consensus(*poses), fixed):
            misfits.append((other.misfit(*poses), cause))
    least, cause = min(misfits, default=(misfit, ""))
    if MIN_IMPROVEMENT * least < misfit:
        raise InputError(f"The poses disagree by {1000 * misfit:.0f} mm, and agree if {cause}.")


def check_plausible(mount: Mount, boards: Array, fixed: bool) -> None:
    """Refuse poses that agree with each other, and yet describe an impossible cell."""
    if _is_swapped(mount, fixed):
        held, other = ("board", "camera") if fixed else ("camera", "board")
        raise InputError(
            f"The views put the {held} {_distances(mount, fixed)[0]:.2f} m from the gripper, farther than the {other} "
            "is from the base: both poses are inverted, or they have changed places. Give the gripper in the base "
            "frame, and the board in the camera's frame."
        )
    if not _is_in_view(boards) and _is_in_view(inverted(boards)):
        raise InputError(
            "The board's poses put it behind or beside the camera, where the camera cannot see it. Give the board in "
            "the camera's optical frame, with z forward. If you inverted the board's poses to make them agree, use the "
            f"original poses: {_OTHER_CAMERA[fixed]}."
        )


def _alternatives(grippers: Array, boards: Array, fixed: bool) -> Iterator[tuple[str, Array, Array]]:
    """Yield each common mistake, and the poses with that mistake undone."""
    yield _explain_inverted_board(boards, fixed), grippers, inverted(boards)
    yield "the gripper's are inverted. Give the gripper in the base frame", inverted(grippers), boards
    order = "quaternions are read as w, x, y, z. Correct the names of their columns"
    yield f"the gripper's {order}", _scalar_first(grippers), boards
    yield f"the board's {order}", grippers, _scalar_first(boards)
    yield f"all {order}", _scalar_first(grippers), _scalar_first(boards)
    if len(boards) >= MIN_VIEWS_FOR_LAG:
        lag = "each board pose goes with the gripper's of the view {}. Record both with the arm at rest"
        yield lag.format("before"), grippers[:-1], boards[1:]
        yield lag.format("after"), grippers[1:], boards[:-1]


def _explain_inverted_board(boards: Array, fixed: bool) -> str:
    """Tell inverted board poses from correct poses of the other kind of camera.

    Both satisfy the same equation. They differ only in which form of the poses puts the board in front of the camera.
    """
    if not _is_in_view(boards):
        return _INVERTED_BOARD
    if not _is_in_view(inverted(boards)):
        return _OTHER_CAMERA[fixed]
    where = "fixed" if fixed else "on the wrist"
    return (
        f"{_OTHER_CAMERA[fixed]}. Only if the camera really is {where}, {_INVERTED_BOARD.replace('are', 'poses are')}"
    )


def _is_in_view(boards: Array) -> bool:
    x, y, z = boards[:, :3, 3].T
    return bool(np.median(np.arctan2(np.hypot(x, y), z)) < MAX_VIEW_ANGLE)


def _scalar_first(poses: Array) -> Array:
    misread = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    return from_rotations(Rotation.from_quat(misread, scalar_first=True).as_matrix(), poses[:, :3, 3])


def _is_swapped(mount: Mount, fixed: bool) -> bool:
    """Detect that both poses are inverted or exchanged. The views then still agree, but the two results swap places."""
    from_gripper, from_base = _distances(mount, fixed)
    return from_gripper > max(MAX_MOUNT_DISTANCE, from_base)


def _distances(mount: Mount, fixed: bool) -> tuple[float, float]:
    """Return how far the carried part is from the gripper, and how far the standing part is from the base."""
    camera, board = (float(np.linalg.norm(T[:3, 3])) for T in (mount.T_gripper_camera, mount.T_base_board))
    return (board, camera) if fixed else (camera, board)
