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
from surehand.team.table import Seat

POSE_SPACING = 0.03  # metres that a link's origin or the gripper moves between two sampled poses
# Metres between the points of two volumes, on top of the error of their bases. The surface lies within 2 cm of a point
# of its pose, and a pose within 1.5 cm of a sampled one; these errors are at right angles. That leaves 2 cm.
SEPARATION = 0.07
BOX_SPAN = 0.3  # metres; the boxes around a volume are cut at this spacing, so that they follow its shape
HAND_RADIUS = 0.15  # metres from the tool frame within which the hand's rotation counts as motion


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

    def intrudes(self, seat: Seat) -> bool:
        """Whether the volume reaches into an arm's workspace, or has the tool above it, where it would hide things."""
        box = seat.profile.workspace
        low = self.points[self.points[:, 2] < box.high[2]]
        return bool(box.is_over(seat.to_base(np.concatenate([self.tool, low])[:, :2])).any())

    def boxes(self, seat: Seat, margin: float) -> tuple[Box, ...]:
        """Return a few boxes, in an arm's base frame, that enclose the volume with `margin` to spare."""
        points = seat.to_base(self.points)
        _, group = np.unique(np.floor((points - points.min(axis=0)) / BOX_SPAN), axis=0, return_inverse=True)
        each = (_bounds(points[group == number]) for number in range(group.max() + 1))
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
    turned = HAND_RADIUS * lengths(np.diff(tool[:, :3, :3], axis=0).swapaxes(1, 2)).max(axis=1)
    moved = lengths(np.diff(np.concatenate([links, tool[None]])[..., :3, 3], axis=1)).max(axis=0)
    stretch = np.append(0, (moved + turned).cumsum()) // POSE_SPACING
    kept = np.union1d(np.unique(stretch, return_index=True)[1], [len(path) - 1])
    hand = _hand(arm) if load is None else np.concatenate([_hand(arm), load])
    parts = [base_skin(arm.profile, LINK_SPACING)[:, :3]]
    for skin, poses in (*zip(arm.link_skins, links[:, kept], strict=True), (hand, tool[kept])):
        parts.append((skin[:, :3] @ poses[:, :3, :3].mT + poses[:, None, :3, 3]).reshape(-1, 3))
    return Volume(seat.to_table(np.concatenate(parts)), seat.to_table(tool[kept, :3, 3]))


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
