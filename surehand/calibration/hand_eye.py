"""The camera's mount from pairs of poses: drops the views that disagree, and refuses what cannot determine it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from surehand.calibration.mount_solver import LEVER, Mount, board_jump, board_scale, consensus, inverted, refine
from surehand.calibration.pose_conventions import check_conventions, check_plausible, for_solver
from surehand.errors import InputError
from surehand.robot.poses import Array, is_rigid

FEWEST_VIEWS = 4  # three determine the answer, and leave almost nothing to check it with
FEWEST_TO_DROP = 6
LEAST_SWING = np.radians(2)  # RMS; with less, a millimetre of noise in a view becomes three centimetres
FARTHEST = 5.0  # metres from base to gripper, or from camera to board
# Pairs are metres and radians.
OUTLIER_RATIO, OUTLIER_FLOOR = 4.0, np.array([0.002, np.radians(0.3)])
LENIENCE = 5  # views; the best few understate the scatter, and predict the others poorly
WORST_RESIDUAL = np.array([0.02, np.radians(4)])
DOUBTFUL, UNDETERMINED = np.array([0.003, np.radians(0.5)]), np.array([0.01, np.radians(2)])
ODD_SCALE, WRONG_SCALE = 0.01, 0.05
BETTER = 3.0  # how many times smaller a move of the board must make the residual
LEAST_JUMP = 0.004  # metres; a smaller move of the board passes for noise
_MORE = "Record 10 or more views, with the gripper turned by 15 to 40 degrees about each of its three axes."


@dataclass(frozen=True, eq=False)
class PosePair:
    """The gripper's pose and the board's pose at one moment."""

    name: str
    T_base_gripper: Array
    T_camera_board: Array


@dataclass(frozen=True, eq=False)
class HandEyeFit:
    T_gripper_camera: Array
    T_base_board: Array
    residual_m: float
    """The RMS distance, over the views that were kept, between where each puts the board and `T_base_board`."""
    residual_rad: float
    covariance: Array
    """(6, 6) of the camera's position and turn, in the gripper's frame. It knows of scatter, and not of bias."""
    residuals: dict[str, tuple[float, float]]
    """Metres and radians for each view."""
    dropped: dict[str, str]
    """Views left out, and why."""
    notes: list[str] = field(default_factory=list)

    @property
    def sigma(self) -> Array:
        """One standard deviation of the position in metres, and of the turn in radians, each along its worst axis."""
        return _sigma(self.covariance)


@dataclass(frozen=True, eq=False)
class FixedCameraFit:
    """The pose of a fixed camera. The other fields are as in `HandEyeFit`, with `covariance` in the base frame."""

    T_base_camera: Array
    T_gripper_board: Array
    residual_m: float
    residual_rad: float
    covariance: Array
    residuals: dict[str, tuple[float, float]]
    dropped: dict[str, str]
    notes: list[str]

    @property
    def sigma(self) -> Array:
        return _sigma(self.covariance)


Fit = TypeVar("Fit", HandEyeFit, FixedCameraFit)


def fit_hand_eye(views: Sequence[PosePair]) -> HandEyeFit:
    """Where the camera sits on the gripper. Raises `InputError` if the views disagree or cannot determine it."""
    return _fit(views, HandEyeFit)


def fit_fixed_camera(views: Sequence[PosePair]) -> FixedCameraFit:
    """Find a fixed camera's pose in the base frame, from its views of a board on the gripper (eye-to-hand)."""
    return _fit(views, FixedCameraFit)


def _fit(views: Sequence[PosePair], kind: type[Fit]) -> Fit:
    fixed = kind is FixedCameraFit
    recorded, boards = _stacked(views)
    _check_motions(recorded, "")
    grippers = for_solver(recorded, fixed)
    start = consensus(grippers, boards)
    kept = _agreeing(start, grippers, boards)
    check_conventions(start, recorded, boards, fixed)
    names = [view.name for view in views]
    odd = ", ".join(name for name, keep in zip(names, kept, strict=True) if not keep)
    _check_motions(recorded[kept], f" once the views that disagree ({odd}) are left out")
    mount, covariance = refine(grippers[kept], boards[kept])
    residuals = mount.residuals(grippers, boards)
    rms = np.sqrt((residuals[kept] ** 2).mean(axis=0))
    _check_stayed_put(mount, grippers[kept], boards[kept], [names[row] for row in np.flatnonzero(kept)], fixed)
    notes = _check_scale(*board_scale(mount, grippers[kept], boards[kept]))
    _check_agreement(rms, odd, fixed)
    check_plausible(mount, boards[kept], fixed)
    fit = kind(
        mount.T_gripper_camera,
        mount.T_base_board,
        float(rms[0]),
        float(rms[1]),
        covariance,
        {name: (float(row[0]), float(row[1])) for name, row in zip(names, residuals, strict=True)},
        {names[row]: _why(residuals[row]) for row in np.flatnonzero(~kept)},
        notes,
    )
    if not (fit.sigma < UNDETERMINED).all():
        raise InputError(f"These views cannot determine the mount: it is uncertain by {_size(fit.sigma)}. {_MORE}")
    if (fit.sigma > DOUBTFUL).any():
        notes.append(f"The mount is uncertain by {_size(fit.sigma)}. More views and larger turns would narrow that.")
    return fit


def _stacked(views: Sequence[PosePair]) -> tuple[Array, Array]:
    if len(views) < FEWEST_VIEWS:
        raise InputError(f"Too few views to determine the mount: {len(views)}, the least is {FEWEST_VIEWS}. {_MORE}")
    if len({view.name for view in views}) < len(views):
        raise InputError("Two views have the same name. Give each its own.")
    for view in views:
        if not all(is_rigid(np.asarray(T)) for T in (view.T_base_gripper, view.T_camera_board)):
            raise InputError(f"{view.name}: both poses must be 4x4 rigid transforms.")
    grippers, boards = np.array([(view.T_base_gripper, view.T_camera_board) for view in views], float).swapaxes(0, 1)
    far = {
        name: distance
        for name, poses in (("gripper", grippers), ("board", boards))
        if (distance := np.median(np.linalg.norm(poses[:, :3, 3], axis=1))) > FARTHEST
    }
    if far:
        raise InputError(
            f"The {' and '.join(far)} positions are about {max(far.values()):.0f} long, so they are not metres. "
            f"Convert them; for millimetres, add --millimetres {'both' if len(far) == 2 else next(iter(far))}."
        )
    return grippers, boards


def _check_motions(grippers: Array, when: str) -> None:
    """The mount's position along a direction of the gripper shows only as far as that direction swings."""
    R = grippers[:, :3, :3]
    _, steadiness, directions = np.linalg.svd(R.mean(axis=0))
    least, _, most = np.sqrt(np.maximum(0, 1 - steadiness**2))
    # The same for the mount's rotation. The first value is always 1; a second 1 means a second answer.
    second = np.linalg.svd(np.einsum("nij,nkl->ikjl", R, R).reshape(9, 9) / len(R), compute_uv=False)[1]
    if most < LEAST_SWING:
        cause = f"the gripper's rotations are too small, {np.degrees(most):.1f} degrees RMS"
    elif least < LEAST_SWING:
        axis = directions[0] * np.sign(directions[0][np.abs(directions[0]).argmax()])
        cause = f"the gripper rotates about one axis only, {(axis.round(2) + 0.0).tolist()} in its own frame"
    elif 1 - second**2 < LEAST_SWING**2:
        cause = "the gripper's rotations about all axes but one are 180-degree turns, which two mounts fit alike"
    else:
        return
    raise InputError(f"These motions cannot determine the mount{when}: {cause}. {_MORE}")


def _agreeing(start: Mount, grippers: Array, boards: Array) -> Array:
    """Which views to keep. It starts from the best two thirds, and takes back those that the fit then explains."""
    count = len(boards)
    if count < FEWEST_TO_DROP:
        return np.ones(count, bool)
    order = np.argsort(start.residuals(grippers, boards) @ (1, LEVER))
    kept = np.isin(np.arange(count), order[: max(FEWEST_TO_DROP - 1, int(np.ceil(2 * count / 3)))])
    while True:
        residuals = refine(grippers[kept], boards[kept])[0].residuals(grippers, boards)
        scatter = np.sqrt((residuals[kept] ** 2).sum(axis=0) / (kept.sum() - 2))  # the fit uses up two views
        ratio = OUTLIER_RATIO * np.hypot(1, LENIENCE / (kept.sum() - 2))
        grown = kept | (residuals <= np.maximum(ratio * scatter, OUTLIER_FLOOR)).all(axis=1)
        if (grown == kept).all():
            return kept
        kept = grown


def _check_stayed_put(mount: Mount, grippers: Array, boards: Array, names: list[str], fixed: bool) -> None:
    """When half of the views are off alike, none of them is an outlier."""
    jumps = {"The board was moved by {} mm, or the camera slipped,": board_jump(mount, grippers, boards)}
    if fixed:  # read backwards, the equation has the camera in the board's place
        backwards = Mount(mount.T_base_board, mount.T_gripper_camera), inverted(grippers), inverted(boards)
        jumps["The camera was moved by {} mm"] = board_jump(*backwards)
    event, (first, metres, left) = min(jumps.items(), key=lambda item: item[1][2])
    if metres > LEAST_JUMP and BETTER * left < 1:
        raise InputError(
            f"{event.format(round(1000 * metres))} just before {names[first]}. "
            "Fix both in place and record again, or keep only the views on one side of that."
        )


def _check_scale(scale: float, sigma: float) -> list[str]:
    if abs(scale - 1) < max(ODD_SCALE, 4 * sigma):
        return []
    finding = (
        f"The views agree best if the board's distances are multiplied by {scale:.3f}. "
        "Measure the printed squares, and check the units and the camera's focal length."
    )
    if abs(scale - 1) > WRONG_SCALE and sigma < WRONG_SCALE * scale:
        raise InputError(finding)
    return [finding]


def _check_agreement(rms: Array, odd: str, fixed: bool) -> None:
    if (rms > WORST_RESIDUAL).any():
        still, carried = ("camera", "board") if fixed else ("board", "camera")
        raise InputError(
            f"No mount fits these views: they disagree by {_size(rms)}{f', even without {odd}' if odd else ''}. The "
            f"{still} must stay still, and the {carried} must be rigid on the gripper. Record both poses of a view at "
            "the same moment."
        )


def _sigma(covariance: Array) -> Array:
    return np.sqrt([np.linalg.eigvalsh(covariance[k : k + 3, k : k + 3])[-1] for k in (0, 3)])


def _why(residual: Array) -> str:
    if residual[1] > np.radians(170):
        return "its board is turned by 180 degrees, as when a chessboard's corners are counted from the other end"
    return f"it puts the board {_size(residual)} from where the others do"


def _size(pair: Array) -> str:
    return f"{1000 * pair[0]:.1f} mm and {np.degrees(pair[1]):.2f} degrees"
