"""An alcove of fixed boards at the far side of the table, whose back is to the first arm."""

import itertools
from dataclasses import dataclass

import numpy as np

from surehand.robot.poses import Array, transform, yawed
from surehand.sim_envs.scenes.scene import Placed
from surehand.sim_envs.scenes.shapes import MUG_HANDLE_REACH, SHELF_BOARD_THICKNESS
from surehand.sim_envs.tasks.layout import Layout
from surehand.sim_envs.team.tasks.cell import Station

# Ranges in metres. The width leaves room for a hand whose fingers close across the opening.
DEPTHS, WIDTHS, HEIGHTS = (0.11, 0.14), (0.24, 0.28), (0.19, 0.25)
FRONT_AREA = np.array([[0.695, -0.16], [0.72, 0.16]])  # the low and high (x, y) of the middle of the opening
MAX_TURN = 0.15  # radians by which the opening is turned from the peer
HIDING_MARGIN = 0.003  # metres around a hidden object that are hidden too, since a camera's pose has an error
WELL_SEEN = 0.7  # the share of an object's bounding box that a view must show
_LATTICE = np.array(list(itertools.product((-0.5, 0, 0.5), (-0.5, 0, 0.5), (0.02, 0.5, 1))))


@dataclass(frozen=True)
class Alcove:
    boards: list[Placed]
    T_table_alcove: Array
    """Its frame is at the middle of the floor, with x towards the opening."""
    depth: float
    width: float

    def inside(self, rng: np.random.Generator) -> Array:
        """A random spot on the floor."""
        local = rng.uniform((-0.1, -0.25, 0), (0.3, 0.25, 0)) * (self.depth, self.width, 0)
        return transform(self.T_table_alcove, local)[:2]

    def hides(self, placed: Placed, station: Station) -> bool:
        """Whether no standard view of an arm shows any of the object, even with all other objects taken away."""
        return not station.sees(_around(placed), self.boards).any()


def add_alcove(layout: Layout) -> Alcove | None:
    """Add a shelf, which is a back and a roof, with a board on each side."""
    u, board = layout.rng.uniform, SHELF_BOARD_THICKNESS
    depth, width, height = u(*DEPTHS), u(*WIDTHS), u(*HEIGHTS)
    yaw = u(-MAX_TURN, MAX_TURN)
    T = yawed((*u(*FRONT_AREA), 0.0), yaw) @ yawed((-depth / 2, 0.0, 0.0), 0.0)
    aside = (width + board) / 2 + layout.TOUCH_GAP
    pieces = [
        ("shelf", (depth, width, height), 0.0),
        *(("box", (depth, board, height), side * aside) for side in (-1, 1)),
    ]
    boards = []
    for kind, size, y in pieces:
        position = tuple(transform(T, np.array([0.0, y, 0.0]))[:2].tolist())
        if (placed := layout.add_fixed(kind, size=size, position=position, yaw=yaw, label=None)) is None:
            return None
        boards.append(placed)
    return Alcove(boards, T, depth, width)


def sees_well(station: Station, placed: Placed, others: list[Placed]) -> bool:
    """Whether one standard view of an arm shows most of the object."""
    return bool(station.sees(_around(placed), others).mean(axis=1).max() >= WELL_SEEN)


def _around(placed: Placed) -> Array:
    """Points (N, 3) on and in a box that encloses the object."""
    handle = MUG_HANDLE_REACH * (placed.item.kind == "mug")
    size = np.add(placed.item.extents, (2 * HIDING_MARGIN + handle, 2 * HIDING_MARGIN, HIDING_MARGIN))
    return transform(placed.T_base_object, _LATTICE * size + (handle / 2, 0, 0))
