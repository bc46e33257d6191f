"""`Surroundings`: the obstacles that a team adds to an arm's cell, outside the workspace that its belief covers.

They are the other arms, and whatever may stand in the parts of their workspaces that lie outside this arm's.
"""

from dataclasses import replace

import cv2
import numpy as np

from surehand.perception.belief.belief import Belief
from surehand.perception.belief.height_map import CELL, HeightMap
from surehand.perception.geometry.cloud import bounds
from surehand.perception.geometry.depth import empty_until, pixels_of
from surehand.perception.view import View
from surehand.robot.poses import Array
from surehand.robot.values import Box
from surehand.team.space.table import Seat, Table

TILE = 6  # cells of the height map along each side of a box
HEIGHT_STEP = 0.03  # metres to which heights are rounded up, so that neighbouring tiles merge
MIN_HEIGHT = 0.015  # metres; lower readings are the table


class Surroundings:
    def __init__(self, table: Table, seat: Seat, belief: Belief) -> None:
        self.arms: tuple[Box, ...] = ()
        """The boxes around other arms."""
        self._belief, self._views = belief, 0
        self._things: tuple[Box, ...] = ()
        self._heights: HeightMap | None = None
        outside = table.whole & ~table.widened(table.workspaces[seat.name])
        if outside.any():
            outside = table.widened(outside) & ~table.workspaces[seat.name]
            bare = HeightMap.bare(*bounds(seat.to_base(table.centers[outside])))
            self._top = max(each.profile.workspace.high[2] for each in table.seats.values())
            self._outside = table.region(seat, outside)(bare.centers) & ~seat.profile.workspace.is_over(bare.centers)
            self._set(replace(bare, most=self._outside * np.float32(self._top)))

    def put_at(self, center: Array, radius: float, top: float) -> None:
        """Record that another arm has left an object within `radius` of `center` (2,)."""
        if self._heights is not None:
            (x0, y0), (x1, y1) = center - radius, center + radius
            self._set(self._heights.with_solids([Box(low=(x0, y0, 0.0), high=(x1, y1, top))]))

    def update(self) -> None:
        """Take in the belief's new views, and give the belief the obstacles if they have changed."""
        for view in self._belief.views[self._views :]:
            self._saw(view)
        self._views = len(self._belief.views)
        if (boxes := (*self.arms, *self._things)) != self._belief.surroundings:
            self._belief.surrounded_by(boxes)

    def _saw(self, view: View) -> None:
        if self._heights is not None:
            surface, (travelled, holes) = view.working_surface, view.reach
            heights = surface.points[..., 2]
            points = pixels_of(surface.points, surface.reliable & (heights > MIN_HEIGHT) & (heights < self._top))
            self._set(self._heights.updated(view.working, points, empty_until(travelled, 3, holes)))

    def _set(self, heights: HeightMap) -> None:
        """Keep a height map, and cover it with boxes. Unseen space too narrow for any object is left out."""
        side = max(2, round(self._belief.profile.smallest_object / CELL)) | 1
        most = np.minimum(heights.most, self._top) * self._outside
        roomy = cv2.morphologyEx(most, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
        self._heights, self._things = heights, tuple(_boxes(heights, np.maximum(roomy, heights.least * self._outside)))


def _boxes(heights: HeightMap, tops: Array) -> list[Box]:
    """Return boxes around the cells that have a height. Neighbouring tiles that are alike share one."""
    boxes: list[list[float]] = []
    for i in range(0, tops.shape[0], TILE):
        for j in range(0, tops.shape[1], TILE):
            tile = tops[i : i + TILE, j : j + TILE]
            if (top := float(tile.max())) <= MIN_HEIGHT:
                continue
            rows, columns = np.nonzero(tile > MIN_HEIGHT)
            x0, y0, x1, y1 = i + rows.min(), j + columns.min(), i + rows.max() + 1, j + columns.max() + 1
            box = [x0, y0, x1, y1, np.ceil(top / HEIGHT_STEP - 1e-3) * HEIGHT_STEP]
            if boxes and [boxes[-1][k] for k in (0, 2, 3, 4)] == [x0, x1, y0, box[4]]:
                boxes[-1][3] = y1
            else:
                boxes.append(box)
    x, y = heights.corner
    return [
        Box(low=((x + x0) * CELL, (y + y0) * CELL, 0.0), high=((x + x1) * CELL, (y + y1) * CELL, top))
        for x0, y0, x1, y1, top in boxes
    ]
