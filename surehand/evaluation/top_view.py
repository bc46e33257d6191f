"""`TopView` gives the shapes of a team's table, seen from above, for an SVG. x runs to the right, and y upwards."""

from collections.abc import Sequence

import numpy as np

from surehand.robot.poses import Array
from surehand.robot.values import Box
from surehand.team.space.table import CELL, Seat, Table

SCALE = 400  # units of the drawing in a metre
MARGIN = 0.09  # metres around the bases, workspaces and containers


class TopView:
    def __init__(self, table: Table) -> None:
        self.seats, self._table = list(table.seats.values()), table
        workspaces = [_corners(seat, seat.profile.workspace) for seat in self.seats]
        containers = [_corners(seat, box) for seat in self.seats for box in seat.profile.containers.values()]
        bases = np.array([seat.base.position for seat in self.seats])
        self.workspaces = _view_box(np.concatenate(workspaces), CELL)
        self.everything = _view_box(np.concatenate([*workspaces, *containers, bases]), MARGIN)
        """`workspaces` and `everything` are values for `viewBox`."""

    def at(self, spot: Array | Sequence[float]) -> list[float]:
        """Return where a spot of the table's frame is in the drawing."""
        return np.round(SCALE * np.asarray(spot)[:2] * (1, -1), 1).tolist()

    def length(self, metres: float) -> float:
        return round(SCALE * metres, 1)

    def outline(self, seat: Seat, box: Box) -> str:
        """Return the points of a polygon around a box of an arm's base frame."""
        return " ".join("{},{}".format(*self.at(corner)) for corner in _corners(seat, box))

    def middle(self, seat: Seat, box: Box) -> list[float]:
        return self.at(seat.to_table(box.center[:2]))

    def area(self, mask: Array) -> str:
        """Return a path that fills a mask of the table, with a rectangle for each run of cells along y."""
        edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(int), axis=1)
        side, runs = self.length(CELL), []
        for (row, first), (_, end) in zip(np.argwhere(edges > 0), np.argwhere(edges < 0), strict=True):
            x, y = self.at(self._table.centers[row, first] - CELL / 2)
            runs.append(f"M{x} {y}h{side}v{-side * (end - first)}h{-side}z")
        return "".join(runs)


def _view_box(points: Array, margin: float) -> str:
    low, high = SCALE * (points.min(axis=0) - margin), SCALE * (points.max(axis=0) + margin)
    return f"{low[0]:.0f} {-high[1]:.0f} {high[0] - low[0]:.0f} {high[1] - low[1]:.0f}"


def _corners(seat: Seat, box: Box) -> Array:
    (x0, y0, _), (x1, y1, _) = box.low, box.high
    return seat.to_table(np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]))
