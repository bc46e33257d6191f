"""`Volume`: the space that an arm fills or sweeps, as points on its surface in the table's frame."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from surehand.robot.arm import LINK_SPACING, Arm
from surehand.robot.model import base_skin
from surehand.robot.poses import Array, lengths
from surehand.robot.skin import thin
from surehand.robot.values import CACHED_ARMS, Box
from surehand.team.space.table import Seat

POSE_SPACING = 0.03  # metres that any point of the arm or its load moves between two sampled poses
# Metres between the points of two volumes, on top of the error of their bases. All that an arm sweeps lies within
# `COVER` of a point of its volume. The rest is for errors in tracking a motion and in stopping it.
SEPARATION = 0.07
COVER = 0.025
BOX_SPAN = 0.3  # metres; the boxes around a volume are cut at this spacing, so that they follow its shape
_CORNERS = np.indices((2, 2, 2), bool).reshape(3, -1).T


@dataclass(frozen=True, eq=False)
class Volume:
    points: Array
    """(N, 3)."""
    tool: Array
    """(K, 3): the positions of the tool."""

    def nears(self, other: "Volume", distance: float) -> bool:
        """Whether the two volumes come closer than `distance`."""
        mine = _within(self.points, other.bounds, distance)
        if not len(mine) or not len(theirs := _within(other.points, _bounds(mine), distance)):
            return False
        fewer, more = sorted((mine, theirs), key=len)
        tree = KDTree(fewer, balanced_tree=False, compact_nodes=False)
        return bool(np.isfinite(tree.query(more, distance_upper_bound=distance)[0]).any())

    def hovers(self, seat: Seat) -> bool:
        """Whether the tool is in or above an arm's workspace."""
        return bool(seat.profile.workspace.is_over(seat.to_base(self.tool[:, :2])).any())

    def inside(self, seat: Seat) -> Array:
        """Return the points (N, 3) that lie in an arm's workspace, in that arm's base frame."""
        box = seat.profile.workspace
        low = seat.to_base(self.points[self.points[:, 2] < box.high[2]])
        return low[box.is_over(low[:, :2])]

    def boxes(self, seat: Seat, margin: float) -> tuple[Box, ...]:
        """Return a few boxes, in an arm's base frame, that enclose the volume with `margin` to spare."""
        points = seat.to_base(self.points)
        cells = ((points - _bounds(points)[0]) / BOX_SPAN).astype(int).T
        group = np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)
        each = (_bounds(points[group == number]) for number in np.unique(group))
        return tuple(
            Box(low=tuple((low - margin).round(3)), high=tuple((high + margin).round(3))) for low, high in each
        )

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return _bounds(self.points)


def swept(seat: Seat, arm: Arm, path: Array, load: Array | None = None) -> Volume:
    """Return the volume of an arm along a dense joint path (K, n), at any opening of the fingers.

    `load` holds the points (N, 3) of a held object in the tool frame.
    """
    links, tool = arm.poses_along(path)
    hand = _hand(arm) if load is None else np.concatenate([_hand(arm), load])
    bodies = [*zip(arm.link_skins, links, strict=True), (hand, tool)]
    kept = _spaced(bodies) if len(path) > 1 else np.array([0])
    parts = [base_skin(arm.profile, LINK_SPACING)[:, :3]]
    parts += [_placed(skin[:, :3], poses[kept]).reshape(-1, 3) for skin, poses in bodies]
    return Volume(seat.to_table(np.concatenate(parts)), seat.to_table(tool[kept, :3, 3]))


def _spaced(bodies: list[tuple[Array, Array]]) -> Array:
    """Return the indices of the poses to sample. No point of a body moves further than a corner of its box."""
    corners = [_placed(np.where(_CORNERS, *_bounds(skin[:, :3])), poses) for skin, poses in bodies]
    moved = lengths(np.diff(np.concatenate(corners, axis=1), axis=0)).max(axis=1)
    stretch = np.append(0, moved.cumsum()) // POSE_SPACING
    return np.union1d(np.unique(stretch, return_index=True)[1], [len(moved)])


def _placed(points: Array, poses: Array) -> Array:
    """Return points (N, 3) at each of the poses (K, 4, 4), as (K, N, 3)."""
    return points @ poses[:, :3, :3].mT + poses[:, None, :3, 3]


@lru_cache(maxsize=CACHED_ARMS)
def _hand(arm: Arm) -> Array:
    widths = np.linspace(0, arm.profile.gripper.max_width, 3)
    return thin(np.concatenate([arm.hand_skin, *map(arm.finger_skin, widths)])[:, :3], LINK_SPACING * 2 / 3)


def _bounds(points: Array) -> tuple[Array, Array]:
    columns = np.ascontiguousarray(points.T)
    return columns.min(axis=1), columns.max(axis=1)


def _within(points: Array, bounds: tuple[Array, Array], margin: float) -> Array:
    for axis, (low, high) in enumerate(zip(*bounds, strict=True)):
        points = points[(points[:, axis] > low - margin) & (points[:, axis] < high + margin)]
    return points
