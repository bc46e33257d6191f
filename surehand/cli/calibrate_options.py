"""The options that `calibrate camera` and `calibrate hand-eye` share."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.cli.output import print_json
from surehand.errors import InputError
from surehand.files import prepare_folder

if TYPE_CHECKING:
    from surehand.calibration.board import Board

CAMERA_FRAME = "camera_color_optical_frame"


@dataclass(kw_only=True)
class CalibrationOptions:
    board: str = "9x6"
    """Inner corners across and down: one fewer than the squares."""
    square: float = 0.025
    """The side of a square in metres, measured on the print."""
    marker: float | None = None
    """For a ChArUco board, the side of a marker in metres."""
    dictionary: str | None = None
    """For a ChArUco board, its marker dictionary, such as 6X6_250."""
    legacy: bool = False
    """The ChArUco board was drawn by OpenCV before 4.6."""
    camera_frame: str | None = None
    """The name to save for the optical frame (camera_color_optical_frame if not given)."""
    overwrite: bool = False
    """Replace --out."""
    json: bool = False
    """Print one JSON object, and explain it on stderr."""

    def printed_board(self) -> "Board":
        from surehand.calibration.board import Board

        found = re.fullmatch(r"\s*(\d{1,4})\s*[x\u00d7*,]\s*(\d{1,4})\s*", self.board, re.IGNORECASE)
        if found is None:
            raise InputError(f"--board takes the inner corners across and down, such as 9x6; got {self.board!r}.")
        return Board((int(found[1]), int(found[2])), self.square, self.marker, self.dictionary, self.legacy)

    def frame_of_camera(self) -> str:
        return self.camera_frame or CAMERA_FRAME

    def prepare(self, out: Path | None, suffixes: tuple[str, ...]) -> None:
        if out is None:
            return
        if out.suffix not in suffixes or out.is_dir():  # ROS's readers go by the suffix
            raise InputError(f"--out must name a {suffixes[0]} file, such as wrist{suffixes[0]}.")
        prepare_folder(out.parent, [out.name], self.overwrite)

    def report(self, lines: list[str], summary: dict[str, Any], out: Path | None, key: str | None) -> None:
        """Print the result. `key` is the profile key that takes the saved file, if a profile can use the file."""
        saved = f"Saved as {out}." if out else "Add --out FILE to save the result."
        if out and key:
            saved = f'Saved. In a profile, under [camera]: {key} = "{out}"'
        print("\n".join([*lines, *summary["notes"], saved]), file=sys.stderr if self.json else sys.stdout)
        if self.json:
            print_json(summary | {"out": out and str(out)})
