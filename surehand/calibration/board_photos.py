"""Finds the calibration board in each image of a folder."""

from collections import defaultdict
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np

from surehand.calibration.board import Board, Sighting
from surehand.csv_file import some
from surehand.errors import InputError
from surehand.files import read_bytes
from surehand.robot.formats.image_files import check_declared_size
from surehand.robot.poses import Array

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
MAX_SIDE = 10_000  # pixels along a side
IMAGES_FOR_ADVICE = 3  # if no board is found, this many images are searched for a similar board


@dataclass(frozen=True, eq=False)
class Photos:
    names: list[str]
    size: tuple[int, int]
    views: dict[str, Sighting]
    missed: dict[str, str]
    """The images that gave no view, and why."""

    def missed_in_words(self) -> str:
        reasons = [f"{name} ({why})" for name, why in self.missed.items()]
        return f"Not used: {some(reasons)}." if reasons else ""


def find_boards(folder: Path, board: Board) -> Photos:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the images of the board.")
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != ".")
    if not paths:
        raise InputError(f"{folder} holds no images. They must end in {', '.join(SUFFIXES)}.")
    views, missed, digests, sizes = {}, {}, dict[bytes, str](), defaultdict(list)
    for path in paths:
        if (grey := _grey(path)) is None:
            missed[path.name] = "it cannot be read as an image"
        elif (first := digests.setdefault(sha256(grey.tobytes()).digest(), path.name)) != path.name:
            missed[path.name] = f"it is a copy of {first}"
        elif (sighting := board.find(grey)) is None:
            missed[path.name] = "the board was not found"
        else:
            views[path.name] = sighting
            sizes[grey.shape[1], grey.shape[0]].append(path.name)
    if not digests:
        raise InputError(f"None of the files in {folder} can be read as an image. Save them as PNG.")
    if not views:
        advice = board.advice(grey for path in paths[:IMAGES_FOR_ADVICE] if (grey := _grey(path)) is not None)
        raise InputError(f"No {board.shape} board was found in any image in {folder}. {advice}")
    if len(sizes) > 1:
        groups = "; ".join(f"{width}x{height}: {some(names)}" for (width, height), names in sizes.items())
        raise InputError(f"The images differ in size ({groups}). A calibration is for one size: remove the others.")
    return Photos([path.name for path in paths], next(iter(sizes)), views, missed)


def _grey(path: Path) -> Array | None:
    """Read a grey image in the sensor's own orientation, ignoring any EXIF rotation. None if it is unreadable."""
    raw = read_bytes(path) if path.is_file() else b""
    check_declared_size(raw, path, MAX_SIDE)
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(raw, np.uint8), flags) if raw else None
    if image is None or image.dtype == np.uint8:
        return image
    return cv2.normalize(np.nan_to_num(image), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)  # often 10 or 12 bits
