"""Fits a lens to views of a board with OpenCV's solver, and adds outlier rejection and uncertainty checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from surehand.calibration.board import Sighting
from surehand.errors import InputError, pick
from surehand.robot.lens import Lens
from surehand.robot.poses import Array

COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
MIN_VIEWS = 3
MIN_TILT = np.radians(10)  # between two views; parallel boards confound focal length with distance
# Limits in pixels are for a 640x480 image, and grow with the image's diagonal.
OUTLIER_RATIO, OUTLIER_FLOOR, MAX_RMS = 3.0, 0.5, 1.5
MIN_NOISE = 0.05  # pixels per axis; the uncertainty assumes this much noise, however well the corners fit
WARN_SIGMA, MAX_SIGMA = 0.005, 0.02  # one sigma of fx, fy, cx or cy, as a share of the focal length
GOOD_COVERAGE = 0.6  # share of the image; the user gets a note if the corners cover less
_STOP_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-10)
_RECORDING_ADVICE = (
    "Take 15 or more views, tilted 20 to 45 degrees in different directions, that reach the image's corners."
)


@dataclass(frozen=True, eq=False)
class CameraFit:
    lens: Lens
    rms_px: float
    """The RMS reprojection error in pixels, over the corners of the views that were kept."""
    sigma_px: Array
    """One standard deviation of fx, fy, cx and cy."""
    coverage: float
    """The share of the image inside the outline of all corners."""
    residuals: dict[str, float]
    """Each view's RMS error in pixels. A dropped view has its error in the last fit that included it."""
    dropped: dict[str, str]
    """The reason for each view that was left out."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Solution:
    K: Array
    distortion: Array
    normals: Array
    errors: list[Array]
    """For each view, each corner's squared error."""
    sigma: Array
    """The standard deviations of fx, fy, cx, cy and the free distortion coefficients."""


def fit_camera(views: Mapping[str, Sighting], size: tuple[int, int], model: str = "plumb_bob") -> CameraFit:
    """Calibrate images of `size` (width, height). Raises `InputError` if the views cannot determine the lens."""
    model, scale = pick("model", model, COEFFICIENTS), max(1.0, float(np.hypot(*size)) / 800)
    if len(views) < MIN_VIEWS:
        raise InputError(
            f"The board was found in {len(views)} of the images, too few to determine a lens. {_RECORDING_ADVICE}"
        )
    kept, residuals, dropped = dict(views), dict[str, float](), {}
    while True:
        solution = _solve(list(kept.values()), size, model, COEFFICIENTS[model])
        now = dict(zip(kept, (float(np.sqrt(errors.mean())) for errors in solution.errors), strict=True))
        residuals |= now
        worst, usual = max(now, key=lambda name: now[name]), float(np.median(list(now.values())))
        spare = len(kept) > max(MIN_VIEWS, np.ceil(2 * len(views) / 3))
        if not spare or now[worst] <= max(OUTLIER_RATIO * usual, OUTLIER_FLOOR * scale):
            break
        dropped[worst] = f"its corners miss by {now[worst]:.2f} px, and a usual view's by {usual:.2f}"
        del kept[worst]
    if model == "plumb_bob" and abs(solution.distortion[4]) < 3 * solution.sigma[8]:
        # Fix k3 at zero unless it is significant, since a k3 fitted to noise distorts the image's edges.
        solution = _solve(list(kept.values()), size, model, 4)
        residuals |= zip(kept, (float(np.sqrt(errors.mean())) for errors in solution.errors), strict=True)
    rms = float(np.sqrt(np.concatenate(solution.errors).mean()))
    _check(solution, rms, scale)
    lens = Lens(solution.K, solution.distortion, model, size)
    hull = cv2.convexHull(np.concatenate([view.pixels for view in kept.values()]).astype(np.float32))
    coverage, sigma = cv2.contourArea(hull) / (size[0] * size[1]), solution.sigma[:4]
    return CameraFit(lens, rms, sigma, coverage, residuals, dropped, _notes(lens, size, sigma, coverage))


def _solve(views: list[Sighting], size: tuple[int, int], model: str, free: int) -> _Solution:
    try:
        K, distortion, turns, shifts = _opencv(views, size, model, free)
    except cv2.error:
        raise InputError(
            f"These views cannot determine the lens: the {model} fit fails on them. {_RECORDING_ADVICE}"
        ) from None
    information, errors = np.zeros((4 + free, 4 + free)), []
    for view, turn, shift in zip(views, turns, shifts, strict=True):
        if model == "equidistant":
            pixels, jacobian = cv2.fisheye.projectPoints(view.points[:, None], turn, shift, K, distortion)
            by_lens, by_pose = jacobian[:, :8], jacobian[:, 8:14]
        else:
            pixels, jacobian = cv2.projectPoints(view.points, turn, shift, K, distortion)
            by_lens, by_pose = jacobian[:, 6 : 10 + free], jacobian[:, :6]
        errors.append(((pixels.reshape(-1, 2) - view.pixels) ** 2).sum(axis=1))
        if not np.isfinite(jacobian).all():
            raise InputError(
                f"These views cannot determine the lens: the {model} fit diverges on them. {_RECORDING_ADVICE}"
            )
        # Marginalise out the view's pose, to keep only the information about the lens. OpenCV's standard deviations
        # are not used: they come from a pseudo-inverse, which reports an undetermined direction as certain.
        own = by_lens - by_pose @ np.linalg.lstsq(by_pose, by_lens)[0]
        information += own.T @ own
    squares = np.concatenate(errors)
    variance = max(MIN_NOISE**2, squares.sum() / max(1, 2 * len(squares) - 6 * len(views) - 4 - free))
    units = np.sqrt(information.diagonal()) + 1e-12
    spread = np.linalg.inv(information / np.outer(units, units) + 1e-12 * np.eye(len(units))).diagonal()
    normals = Rotation.from_rotvec(np.reshape(turns, (-1, 3))).as_matrix()[:, :, 2]
    return _Solution(K, distortion, normals, errors, np.sqrt(variance * np.abs(spread)) / units)


def _opencv(views: list[Sighting], size: tuple[int, int], model: str, free: int) -> tuple[Array, Array, Array, Array]:
    if model == "equidistant":
        points, pixels = [view.points[None] for view in views], [view.pixels[None] for view in views]
        flags = cv2.fisheye.CALIB_RECOMPUTE_EXTRINSIC | cv2.fisheye.CALIB_FIX_SKEW
        found = cv2.fisheye.calibrate(points, pixels, size, None, None, flags=flags, criteria=_STOP_CRITERIA)
    else:
        points, pixels = ([getattr(view, key).astype(np.float32) for view in views] for key in ("points", "pixels"))
        flags = {4: cv2.CALIB_FIX_K3, 5: 0, 8: cv2.CALIB_RATIONAL_MODEL}[free]
        found = cv2.calibrateCamera(points, pixels, size, None, None, flags=flags, criteria=_STOP_CRITERIA)
    _, K, distortion, turns, shifts = found
    return K, distortion.ravel()[: COEFFICIENTS[model]], turns, shifts


def _check(solution: _Solution, rms: float, scale: float) -> None:
    if rms > MAX_RMS * scale:
        raise InputError(
            f"No lens fits these views: the corners miss by {rms:.1f} px RMS. Use sharp images of one flat board from "
            "one camera with its focus and zoom locked; for a fisheye, add --model equidistant."
        )
    tilt = np.arccos(min(1.0, np.abs(solution.normals @ solution.normals.T).min()))
    if tilt < MIN_TILT:
        raise InputError(
            f"These views cannot determine the focal length: the board's tilt differs by only {np.degrees(tilt):.1f} "
            f"degrees among them. {_RECORDING_ADVICE}"
        )
    worst = int(solution.sigma[:4].argmax())
    if not (share := solution.sigma[worst] / abs(solution.K[0, 0])) < MAX_SIGMA:
        raise InputError(
            f"These views cannot determine the lens: {('fx', 'fy', 'cx', 'cy')[worst]} is uncertain by {share:.0%} of "
            f"the focal length. The board is too small in them, or too little tilted. {_RECORDING_ADVICE}"
        )


def _notes(lens: Lens, size: tuple[int, int], sigma: Array, coverage: float) -> list[str]:
    notes = []
    if sigma.max() > WARN_SIGMA * lens.K[0, 0]:
        notes.append(f"K is uncertain by {sigma.max():.1f} px. More views, nearer and more tilted, would reduce that.")
    if coverage < GOOD_COVERAGE:
        notes.append(f"The corners cover {coverage:.0%} of the image, and distortion outside that is a guess.")
    if np.isnan(lens.rays(np.mgrid[:2, :2].reshape(2, -1).T * np.subtract(size, 1.0))).any():
        notes.append("The model does not reach the image's corners, which undistorting will lose. Add views there.")
    return notes
