"""Hand-eye calibration from pairs of poses. Drops outlier views, and refuses views that cannot determine the mount."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from surehand.calibration.mount_solver import LEVER_ARM, Mount, board_jump, board_scale, consensus, inverted, refine
from surehand.calibration.pose_conventions import check_conventions, check_plausible, for_solver
from surehand.errors import InputError
from surehand.robot.poses import Array, is_rigid

MIN_VIEWS = 4  # three views determine the mount, but leave almost no data to check it with
MIN_VIEWS_TO_DROP = 6  # with fewer views, outliers cannot be told from noise
MIN_ROTATION = np.radians(2)  # RMS rotation; with less, 1 mm of noise in a view becomes 3 cm in the mount
MAX_DISTANCE = 5.0  # metres from base to gripper, or from camera to board; more means another unit
# Each two-element array below holds metres and radians. An outlier's residual is above both the floor, and the ratio
# times the RMS residual of the other views.
OUTLIER_RATIO, OUTLIER_FLOOR = 4.0, np.array([0.002, np.radians(0.3)])
SMALL_SAMPLE_MARGIN = 5  # views; widens the outlier threshold for a fit to few views, which understates the scatter
MAX_RESIDUAL = np.array([0.02, np.radians(4)])
WARN_SIGMA, MAX_SIGMA = np.array([0.003, np.radians(0.5)]), np.array([0.01, np.radians(2)])
WARN_SCALE_ERROR, MAX_SCALE_ERROR = 0.01, 0.05  # relative error in the board's distances
MIN_JUMP_IMPROVEMENT = 3.0  # a move is reported only if it makes the residual this many times smaller
MIN_JUMP = 0.004  # metres; a smaller move of the board is treated as noise
_RECORDING_ADVICE = "Record 10 or more views, with the gripper turned by 15 to 40 degrees about each of its three axes."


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
    """The (6, 6) covariance of the camera's pose, in the gripper's frame. It reflects scatter, but not bias."""
    residuals: dict[str, tuple[float, float]]
    """Each view's residual, in metres and radians."""
    dropped: dict[str, str]
    """The reason for each view that was left out."""
    notes: list[str] = field(default_factory=list)

    @property
    def sigma(self) -> Array:
        """One standard deviation of the position in metres, and of the rotation in radians, each on its worst axis."""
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
    """Find the camera's pose on the gripper. Raises `InputError` if the views disagree or cannot determine it."""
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
    kept = _inliers(start, grippers, boards)
    check_conventions(start, recorded, boards, fixed)
    names = [view.name for view in views]
    outliers = ", ".join(name for name, keep in zip(names, kept, strict=True) if not keep)
    _check_motions(recorded[kept], f" once the views that disagree ({outliers}) are left out")
    mount, covariance = refine(grippers[kept], boards[kept])
    residuals = mount.residuals(grippers, boards)
    rms = np.sqrt((residuals[kept] ** 2).mean(axis=0))
    _check_nothing_moved(mount, grippers[kept], boards[kept], [names[row] for row in np.flatnonzero(kept)], fixed)
    notes = _check_scale(*board_scale(mount, grippers[kept], boards[kept]))
    _check_agreement(rms, outliers, fixed)
    check_plausible(mount, boards[kept], fixed)
    fit = kind(
        mount.T_gripper_camera,
        mount.T_base_board,
        float(rms[0]),
        float(rms[1]),
        covariance,
        {name: (float(row[0]), float(row[1])) for name, row in zip(names, residuals, strict=True)},
        {names[row]: _outlier_reason(residuals[row]) for row in np.flatnonzero(~kept)},
        notes,
    )
    if not (fit.sigma < MAX_SIGMA).all():
        raise InputError(
            f"These views cannot determine the mount: it is uncertain by {_in_mm_and_degrees(fit.sigma)}. "
            + _RECORDING_ADVICE
        )
    if (fit.sigma > WARN_SIGMA).any():
        notes.append(
            f"The mount is uncertain by {_in_mm_and_degrees(fit.sigma)}. More views and larger turns would reduce that."
        )
    return fit


def _stacked(views: Sequence[PosePair]) -> tuple[Array, Array]:
    if len(views) < MIN_VIEWS:
        raise InputError(
            f"Too few views to determine the mount: {len(views)}, the minimum is {MIN_VIEWS}. {_RECORDING_ADVICE}"
        )
    if len({view.name for view in views}) < len(views):
        raise InputError("Two views have the same name. Give each view its own name.")
    for view in views:
        if not all(is_rigid(np.asarray(T)) for T in (view.T_base_gripper, view.T_camera_board)):
            raise InputError(f"{view.name}: both poses must be 4x4 rigid transforms.")
    grippers, boards = np.array([(view.T_base_gripper, view.T_camera_board) for view in views], float).swapaxes(0, 1)
    far = {
        name: distance
        for name, poses in (("gripper", grippers), ("board", boards))
        if (distance := np.median(np.linalg.norm(poses[:, :3, 3], axis=1))) > MAX_DISTANCE
    }
    if far:
        raise InputError(
            f"The {' and '.join(far)} positions are about {max(far.values()):.0f} long, so they are not metres. "
            f"Convert them; for millimetres, add --millimetres {'both' if len(far) == 2 else next(iter(far))}."
        )
    return grippers, boards


def _check_motions(grippers: Array, when: str) -> None:
    """Refuse motions that leave the mount unobservable.

    The camera's offset along an axis of the gripper can be measured only if the direction of that axis changes.
    """
    R = grippers[:, :3, :3]
    _, singular_values, directions = np.linalg.svd(R.mean(axis=0))
    least, _, most = np.sqrt(np.maximum(0, 1 - singular_values**2))
    # Test the mount's rotation too. The first singular value is always 1, and a second 1 means a second solution.
    second = np.linalg.svd(np.einsum("nij,nkl->ikjl", R, R).reshape(9, 9) / len(R), compute_uv=False)[1]
    if most < MIN_ROTATION:
        cause = f"the gripper's rotations are too small, {np.degrees(most):.1f} degrees RMS"
    elif least < MIN_ROTATION:
        axis = directions[0] * np.sign(directions[0][np.abs(directions[0]).argmax()])
        cause = f"the gripper rotates about one axis only, {(axis.round(2) + 0.0).tolist()} in its own frame"
    elif 1 - second**2 < MIN_ROTATION**2:
        cause = "the gripper's rotations about all axes but one are 180-degree turns, which two mounts fit alike"
    else:
        return
    raise InputError(f"These motions cannot determine the mount{when}: {cause}. {_RECORDING_ADVICE}")


def _inliers(start: Mount, grippers: Array, boards: Array) -> Array:
    """Return a mask of the inlier views. Start from the best two thirds, then add each view that the fit explains."""
    count = len(boards)
    if count < MIN_VIEWS_TO_DROP:
        return np.ones(count, bool)
    order = np.argsort(start.residuals(grippers, boards) @ (1, LEVER_ARM))
    kept = np.isin(np.arange(count), order[: max(MIN_VIEWS_TO_DROP - 1, int(np.ceil(2 * count / 3)))])
    while True:
        residuals = refine(grippers[kept], boards[kept])[0].residuals(grippers, boards)
        scatter = np.sqrt((residuals[kept] ** 2).sum(axis=0) / (kept.sum() - 2))  # the fit has 12 unknowns
        ratio = OUTLIER_RATIO * np.hypot(1, SMALL_SAMPLE_MARGIN / (kept.sum() - 2))
        grown = kept | (residuals <= np.maximum(ratio * scatter, OUTLIER_FLOOR)).all(axis=1)
        if (grown == kept).all():
            return kept
        kept = grown


def _check_nothing_moved(mount: Mount, grippers: Array, boards: Array, names: list[str], fixed: bool) -> None:
    """Refuse a recording during which something moved. Outlier rejection misses an error that many views share."""
    jumps = {"The board was moved by {} mm, or the camera slipped,": board_jump(mount, grippers, boards)}
    if fixed:  # inverting the equation puts the camera in the board's place, so the same test finds a moved camera
        backwards = Mount(mount.T_base_board, mount.T_gripper_camera), inverted(grippers), inverted(boards)
        jumps["The camera was moved by {} mm"] = board_jump(*backwards)
    event, (first, metres, left) = min(jumps.items(), key=lambda item: item[1][2])
    if metres > MIN_JUMP and MIN_JUMP_IMPROVEMENT * left < 1:
        raise InputError(
            f"{event.format(round(1000 * metres))} just before {names[first]}. "
            "Fasten both and record again, or keep only the views before or after that point."
        )


def _check_scale(scale: float, sigma: float) -> list[str]:
    if abs(scale - 1) < max(WARN_SCALE_ERROR, 4 * sigma):
        return []
    finding = (
        f"The views agree best if the board's distances are multiplied by {scale:.3f}. "
        "Measure the printed squares, and check the units and the camera's focal length."
    )
    if abs(scale - 1) > MAX_SCALE_ERROR and sigma < MAX_SCALE_ERROR * scale:
        raise InputError(finding)
    return [finding]


def _check_agreement(rms: Array, outliers: str, fixed: bool) -> None:
    if (rms > MAX_RESIDUAL).any():
        still, carried = ("camera", "board") if fixed else ("board", "camera")
        without = f", even without {outliers}" if outliers else ""
        raise InputError(
            f"No mount fits these views: they disagree by {_in_mm_and_degrees(rms)}{without}. The {still} must stay "
            f"still, and the {carried} must be rigid on the gripper. Record both poses of a view at the same moment."
        )


def _sigma(covariance: Array) -> Array:
    return np.sqrt([np.linalg.eigvalsh(covariance[k : k + 3, k : k + 3])[-1] for k in (0, 3)])


def _outlier_reason(residual: Array) -> str:
    if residual[1] > np.radians(170):
        return "its board is turned by 180 degrees, as when a chessboard's corners are counted from the other end"
    return f"it puts the board {_in_mm_and_degrees(residual)} from where the others do"


def _in_mm_and_degrees(pair: Array) -> str:
    return f"{1000 * pair[0]:.1f} mm and {np.degrees(pair[1]):.2f} degrees"
