"""Printed calibration boards, and their corners in an image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from surehand.errors import InputError, pick
from surehand.robot.poses import Array, from_rotation

DICTIONARIES = {name[5:].upper(): getattr(cv2.aruco, name) for name in dir(cv2.aruco) if name.startswith("DICT_")}
# The largest dictionary of each family contains the markers of the smaller dictionaries.
FAMILIES = [name for name in DICTIONARIES if not name.endswith(("_50", "_100", "_250"))]
MAX_CORNERS = 60  # along a side
SQUARE_RANGE = (0.001, 0.5)  # metres
MIN_CORNERS = 6  # of a partly seen ChArUco board; a homography fits any four exactly
MAX_SEARCH_SIZE = 1280  # pixels; larger images are shrunk for the search, which is slow and needs sharp edges


@dataclass(frozen=True, eq=False)
class Sighting:
    points: Array
    """(N, 3) corners in the board's frame."""
    pixels: Array
    """(N, 2) where they are in the image."""

    def pose(self, K: Array) -> tuple[Array, float]:
        """Return `T_camera_board` for an undistorted image, and the RMS reprojection error in pixels."""
        _, turn, shift = cv2.solvePnP(self.points, self.pixels, K, None, flags=cv2.SOLVEPNP_SQPNP)
        turn, shift = cv2.solvePnPRefineLM(self.points, self.pixels, K, None, turn, shift)
        errors = cv2.projectPoints(self.points, turn, shift, K, None)[0].reshape(-1, 2) - self.pixels
        return from_rotation(cv2.Rodrigues(turn)[0], shift.ravel()), float(np.sqrt((errors**2).sum(axis=1).mean()))


@dataclass(frozen=True)
class Board:
    """A chessboard; or, with `marker` and `dictionary`, a ChArUco board.

    Its frame is at its centre, with x along a row, y down a column and z into the paper.
    """

    corners: tuple[int, int] = (9, 6)
    """Inner corners across and down: one fewer than the squares."""
    square: float = 0.025
    """The side of a square in metres."""
    marker: float | None = None
    """The side of a marker in metres."""
    dictionary: str | None = None
    """The name of the ArUco dictionary, such as 6X6_250."""
    legacy: bool = False
    """Whether OpenCV before 4.6 drew the board. Its pattern differs if the number of rows of squares is even."""

    def __post_init__(self) -> None:
        fewest = 2 if self.dictionary else 3
        if min(self.corners) < fewest or max(self.corners) > MAX_CORNERS:
            raise InputError(f"A board has {fewest} to {MAX_CORNERS} inner corners a side, not {self.shape}.")
        if not SQUARE_RANGE[0] <= self.square <= SQUARE_RANGE[1]:
            raise InputError(f"The square's side is in metres, such as 0.025 for 25 mm; got {self.square:g}.")
        if (self.marker is None) != (self.dictionary is None) or (self.legacy and self.marker is None):
            raise InputError("A ChArUco board needs both --marker and --dictionary, such as 0.018 and 6X6_250.")
        if self.marker is None or self.dictionary is None:
            return
        if not 0.1 * self.square < self.marker < self.square:
            raise InputError(f"The marker's side is in metres, and less than the square's; got {self.marker:g}.")
        name = pick("dictionary name", self.dictionary.strip().upper().removeprefix("DICT_"), DICTIONARIES)
        object.__setattr__(self, "dictionary", name)
        if (needed := int(np.prod(np.add(self.corners, 1))) // 2) > len(_dictionary(name).bytesList):
            raise InputError(f"A {self.shape} board has {needed} markers, more than {name} holds. Name a larger one.")

    @property
    def shape(self) -> str:
        return f"{self.corners[0]}x{self.corners[1]}"

    @property
    def size(self) -> Array:
        """Width and height in metres, with a white margin of one square."""
        return np.add(self.corners, 3) * self.square

    @property
    def points(self) -> Array:
        """(N, 3) inner corners, row by row."""
        grid = np.mgrid[: self.corners[0], : self.corners[1], :1].T.reshape(-1, 3)
        return (grid - grid.mean(axis=0)) * self.square

    @property
    def is_symmetric(self) -> bool:
        """Whether the board looks the same after a half turn."""
        return self.dictionary is None and sum(self.corners) % 2 == 0

    def picture(self, pixels_a_square: int = 64) -> Array:
        """Draw the board, with its margin, as a grey image."""
        columns, rows = np.add(self.corners, 1).tolist()
        if self.dictionary is None:
            squares = np.kron(np.indices((rows, columns)).sum(axis=0) % 2, np.full((pixels_a_square,) * 2, 255))
        else:
            squares = self._charuco().generateImage((columns * pixels_a_square, rows * pixels_a_square))
        return np.pad(squares.astype(np.uint8), pixels_a_square, constant_values=255)

    def find(self, grey: Array) -> Sighting | None:
        """Find the board in a uint8 image. A chessboard must be fully visible; a ChArUco board may be occluded."""
        if self.dictionary is None:
            pixels = self._chessboard(grey)
            return None if pixels is None else Sighting(self.points, pixels)
        pixels, ids, _, _ = cv2.aruco.CharucoDetector(self._charuco()).detectBoard(grey)
        if ids is None or len(ids) < MIN_CORNERS:
            return None
        points = self.points[ids.ravel()]
        # A homography needs more than a line and one point beside it.
        if any(np.linalg.matrix_rank(rest - rest[0], 1e-6) < 2 for rest in _without_each(points)):
            return None
        return Sighting(points, pixels.reshape(-1, 2).astype(float))

    def advice(self, images: Iterable[Array]) -> str:
        """Say what to change when `find` fails on images that should show the board."""
        for grey in images:
            found = {name: len(cv2.aruco.ArucoDetector(_dictionary(name)).detectMarkers(grey)[0]) for name in FAMILIES}
            family = max(found, key=lambda name: found[name]) if max(found.values()) >= 4 else None
            if family and self.dictionary is None:
                return f"There are ArUco markers. For a ChArUco board, add --dictionary {family} and --marker SIDE."
            for other in self._lookalikes(family):
                if other.find(grey) is not None:
                    kind = f" --dictionary {other.dictionary} {'--legacy' if other.legacy else 'and no --legacy'}"
                    flags = f"--board {other.shape}{kind if other.dictionary else ''}"
                    return f"A board is found with {flags}; --board counts inner corners, not squares."
        return (
            "--board counts inner corners, not squares. The board must be sharp, flat and free of glare, and a "
            "chessboard must be fully visible, with a white margin."
        )

    def _lookalikes(self, family: str | None) -> Iterator["Board"]:
        """Yield the boards that a user may have meant: squares counted as corners, sides swapped, or legacy."""
        for corners in (self.corners, (self.corners[0] - 1, self.corners[1] - 1)):
            if min(corners) >= 3 and self.dictionary is None:
                yield replace(self, corners=corners)
            elif min(corners) >= 2 and family:
                for turned, legacy in ((1, False), (-1, False), (1, True), (-1, True)):
                    across, down = corners[::turned]
                    if (across + 1) * (down + 1) // 2 <= len(_dictionary(family).bytesList):
                        yield replace(self, corners=(across, down), dictionary=family, legacy=legacy)

    def _charuco(self) -> Any:
        squares = (self.corners[0] + 1, self.corners[1] + 1)
        board = cv2.aruco.CharucoBoard(squares, self.square, self.marker, _dictionary(str(self.dictionary)))
        board.setLegacyPattern(self.legacy)
        return board

    def _chessboard(self, grey: Array) -> Array | None:
        scale = min(1.0, MAX_SEARCH_SIZE / max(grey.shape))
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        found, pixels = cv2.findChessboardCorners(small, self.corners, flags=flags)
        if not found:  # slower, but copes with blur and small squares
            found, pixels = cv2.findChessboardCornersSB(small, self.corners)
        if not found:
            return None
        grid = (pixels.reshape(self.corners[1], self.corners[0], 2) + 0.5) / scale - 0.5
        return _upright(_refined(grey, grid), grey).reshape(-1, 2)


def _dictionary(name: str) -> Any:
    return cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])


def _without_each(points: Array) -> Iterator[Array]:
    return (np.delete(points, row, axis=0) for row in range(len(points)))


def _refined(grey: Array, grid: Array) -> Array:
    """Refine corners (rows, columns, 2) to sub-pixel accuracy, in a window that holds no neighbouring corner."""
    spacing = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    half, stop = max(2, int(0.4 * spacing)), (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-3)
    # On edges sharper than a pixel, the gradients pull each corner towards the pixel lattice.
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.0)
    pixels = cv2.cornerSubPix(smooth, grid.reshape(-1, 1, 2).astype(np.float32), (half, half), (-1, -1), stop)
    return pixels.reshape(grid.shape).astype(float)


def _upright(grid: Array, grey: Array) -> Array:
    """Put the corners in the order of `Board.points`: seen from the front, and starting at a black square."""
    if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
        grid = grid[:, ::-1]
    columns, rows = np.rint((grid[:-1, :-1] + grid[1:, 1:]) / 2).astype(int).transpose(2, 0, 1)
    shades, even = grey[rows, columns], np.indices(rows.shape).sum(axis=0) % 2 == 0
    return grid if shades[even].mean() < shades[~even].mean() else grid[::-1, ::-1]
