"""What to keep clear of while the camera's mount is in doubt, so that depth cannot be placed exactly."""

import numpy as np
from scipy import ndimage

from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.voxels import VOXEL, grid_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

LOW = 0.03  # metres above the table; anything lower is taken for the board or for noise
FLOOR = 0.08  # metres above the table that the robot never enters
SPREAD = 0.06  # metres round anything taller: what a mount 15 mm and 3 degrees off misplaces at arm's length
STEEPEST, FARTHEST = np.radians(10), 0.1  # a plane that is further from z = 0 is not the table
FITS, FEWEST_CELLS = 6, 100


def keep_out(frame: Frame, profile: Profile) -> Clearance:
    """The whole workspace, less the air over those parts of the table that this frame shows to be bare."""
    grid = grid_for(profile.workspace)
    cells = grid.centers[:, :, 0] * (1, 1, 0)
    pixels, depths = frame.project(cells.reshape(-1, 3))
    columns, rows = np.rint(np.clip(pixels, -1, frame.depth.shape[::-1])).astype(int).T
    depth, points = np.pad(frame.depth, (0, 1)), frame.points()  # index -1 and the index past the end find no reading
    read = (depths > 0) & (depth[rows, columns] > 0)
    bare, tall = np.zeros(len(read), bool), np.zeros(cells.shape[:2], bool)
    met = points[rows[read], columns[read]]
    if (plane := _table(met)) is not None:
        bare[read] = np.abs(_heights(met, plane)) < LOW
        raised = ndimage.binary_opening((_heights(points, plane) > LOW) & (frame.depth > 0))  # drops stray pixels
        tall |= grid.marked(points[raised]).any(axis=2)
    unseen = ~bare.reshape(tall.shape)
    side = max(1, round(profile.smallest_object / VOXEL))
    tall |= ndimage.binary_opening(unseen, np.ones((side, side)))  # a dropout is too small to hold anything
    if tall.any():
        tall = ndimage.distance_transform_edt(~tall) * VOXEL <= SPREAD
    return Clearance(tall[..., None] | (grid.axes[2] < FLOOR), grid, profile)


def _table(points: Array) -> Array | None:
    """(a, b, c) of the plane z = ax + by + c that the better half of the points lie on."""
    if len(points) < FEWEST_CELLS:
        return None
    design, plane = np.column_stack([points[:, :2], np.ones(len(points))]), np.zeros(3)
    for _ in range(FITS):
        off = np.abs(_heights(points, plane))
        near = off <= np.median(off)
        plane = np.linalg.lstsq(design[near], points[near, 2])[0]
    level = np.hypot(*plane[:2]) < np.tan(STEEPEST) and np.abs(design @ plane).mean() < FARTHEST
    return plane if level else None


def _heights(points: Array, plane: Array) -> Array:
    return points[..., 2] - points[..., :2] @ plane[:2] - plane[2]
