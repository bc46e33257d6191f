"""A cautious obstacle map for use before the camera's mount is known, when depth readings may be misplaced."""

import numpy as np
from scipy import ndimage

from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.voxels import VOXEL, grid_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

MIN_OBSTACLE_HEIGHT = 0.03  # metres above the table; anything lower is treated as the board or as noise
TABLE_CLEARANCE = 0.08  # metres; the robot stays this far above the table
OBSTACLE_MARGIN = 0.06  # metres around each obstacle; covers a mount error of 15 mm and 3 degrees at arm's length
MAX_TABLE_TILT, MAX_TABLE_OFFSET = np.radians(10), 0.1  # radians and metres from z = 0 for the table
FIT_ITERATIONS, MIN_TABLE_CELLS = 6, 100


def keep_out(frame: Frame, profile: Profile) -> Clearance:
    """Treat the whole workspace as occupied, except above the parts of the table that this frame shows to be bare."""
    grid = grid_for(profile.workspace)
    cells = grid.centers[:, :, 0] * (1, 1, 0)
    pixels, depths = frame.project(cells.reshape(-1, 3))
    columns, rows = np.rint(np.clip(pixels, -1, frame.depth.shape[::-1])).astype(int).T
    depth, points = np.pad(frame.depth, (0, 1)), frame.points()  # index -1 and the index past the end find no reading
    read = (depths > 0) & (depth[rows, columns] > 0)
    bare, tall = np.zeros(len(read), bool), np.zeros(cells.shape[:2], bool)
    met = points[rows[read], columns[read]]
    if (plane := _table(met)) is not None:
        bare[read] = np.abs(_heights(met, plane)) < MIN_OBSTACLE_HEIGHT
        raised = ndimage.binary_opening(
            (_heights(points, plane) > MIN_OBSTACLE_HEIGHT) & (frame.depth > 0)
        )  # drops stray pixels
        tall |= grid.marked(points[raised]).any(axis=2)
    unseen = ~bare.reshape(tall.shape)
    side = max(1, round(profile.smallest_object / VOXEL))
    tall |= ndimage.binary_opening(unseen, np.ones((side, side)))  # small depth holes can hide no object
    if tall.any():
        tall = ndimage.distance_transform_edt(~tall) * VOXEL <= OBSTACLE_MARGIN
    return Clearance(tall[..., None] | (grid.axes[2] < TABLE_CLEARANCE), grid, profile)


def _table(points: Array) -> Array | None:
    """Fit z = ax + by + c to the closer half of the points. Return (a, b, c), or None if it is not a table."""
    if len(points) < MIN_TABLE_CELLS:
        return None
    design, plane = np.column_stack([points[:, :2], np.ones(len(points))]), np.zeros(3)
    for _ in range(FIT_ITERATIONS):
        off = np.abs(_heights(points, plane))
        near = off <= np.median(off)
        plane = np.linalg.lstsq(design[near], points[near, 2])[0]
    level = np.hypot(*plane[:2]) < np.tan(MAX_TABLE_TILT) and np.abs(design @ plane).mean() < MAX_TABLE_OFFSET
    return plane if level else None


def _heights(points: Array, plane: Array) -> Array:
    return points[..., 2] - points[..., :2] @ plane[:2] - plane[2]
