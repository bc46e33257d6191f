"""`surehand calibrate camera`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.cli.calibrate_options import CalibrationOptions
from surehand.errors import InputError, pick

if TYPE_CHECKING:
    from surehand.calibration.intrinsics import CameraFit


@dataclass(kw_only=True)
class CalibrateCamera(CalibrationOptions):
    """Find a camera's intrinsics and distortion from images of a chessboard or a ChArUco board."""

    images: Path
    """A folder of raw images of the board, from one camera at one resolution."""
    model: str = "plumb_bob"
    """plumb_bob; rational_polynomial for a wide lens; equidistant for a fisheye."""
    out: Path | None = None
    """The ROS camera file to write, such as camera.yaml."""

    def execute(self) -> int:
        from surehand.calibration.board_photos import find_boards
        from surehand.calibration.intrinsics import COEFFICIENTS, fit_camera
        from surehand.robot.formats.camera_file import write_camera

        board, model = self.printed_board(), pick("model", self.model, COEFFICIENTS)
        self.prepare(self.out, (".yaml", ".yml"))
        photos = find_boards(self.images, board)
        try:
            fit = fit_camera(photos.views, photos.size, model)
        except InputError as error:
            raise InputError(f"{error} {photos.missed_in_words()}".strip()) from None
        if self.out:
            write_camera(self.out, replace(fit.lens, frame=self.frame_of_camera()), self.out.stem)
        dropped = photos.missed | fit.dropped
        views = [
            {"name": name, "rms_px": fit.residuals.get(name), "dropped": dropped.get(name)} for name in photos.names
        ]
        summary = {
            "K": fit.lens.K.tolist(),
            "rms_px": fit.rms_px,
            "distortion": fit.lens.distortion.tolist(),
            "model": model,
            "size": photos.size,
            "frame": self.frame_of_camera(),
            "sigma_px": dict(zip(("fx", "fy", "cx", "cy"), fit.sigma_px.tolist(), strict=True)),
            "coverage": fit.coverage,
            "views": views,
            "dropped": list(dropped),
            "notes": fit.notes,
        }
        self.report(_lines(fit, views), summary, self.out, "intrinsics")
        return 0


def _lines(fit: "CameraFit", views: list[dict[str, Any]]) -> list[str]:
    lines, width = [], max(len(view["name"]) for view in views)
    for view in views:
        error = "" if view["rms_px"] is None else f"{view['rms_px']:.2f} px"
        why = f"dropped: {view['dropped']}" if view["dropped"] else ""
        lines.append(f"{view['name']:{width}}  {error:>8}  {why}".rstrip())
    values = fit.lens.K[[0, 1, 0, 1], [0, 1, 2, 2]]
    terms = zip(("fx", "fy", "cx", "cy"), values, fit.sigma_px, strict=True)
    return [
        *lines,
        f"RMS {fit.rms_px:.2f} px over {sum(not view['dropped'] for view in views)} of {len(views)} images.",
        "  ".join(f"{name} {value:.2f} +- {sigma:.2f}" for name, value, sigma in terms),
        f"{fit.lens.model}: {', '.join(f'{value:.5f}' for value in fit.lens.distortion)}",
    ]
