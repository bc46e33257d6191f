"""Fits the table plane in a frame's depth, and corrects the camera pose so that the table is at z = 0."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import UP, Array, from_rotation, unit
from surehand.robot.profile import Box

INLIER_DISTANCES = (0.03, 0.012, 0.005, 0.004)  # metres from the plane; each refit uses the next, tighter threshold
MIN_TABLE_POINTS = 150
MIN_INLIER_SPREAD = 0.02  # metres (one sigma); a narrower patch of inliers does not determine the plane's tilt
MAX_TILT_CORRECTION = np.radians(4)  # a larger tilt means a bad fit or a bad calibration, not pose jitter
MAX_DEPTH_BELOW_TABLE = 0.04  # metres; a reading further below z = 0 cannot be the table
# A frame is refused if a larger fraction of its rays into the workspace gives such readings.
MAX_SHARE_BELOW_TABLE = 0.3


def fit_table(points: Array) -> tuple[Array, Array] | None:
    """Fit a plane near z = 0 to `points` (N, 3), and return its unit normal and a point on it.

    Returns None if too little of the plane is visible, or if it is tilted too much.
    """
    normal, origin, rows = UP, np.zeros(3), np.ascontiguousarray(points.T)
    for band in INLIER_DISTANCES:
        inliers = rows.compress(np.abs(normal @ rows - normal @ origin) < band, axis=1)
        if inliers.shape[1] < MIN_TABLE_POINTS:
            return None
        origin = inliers.mean(axis=1)
        inliers -= origin[:, None]
        spread, axes = np.linalg.eigh(np.einsum("in,jn->ij", inliers, inliers) / (inliers.shape[1] - 1))
        normal = axes[:, 0] * np.sign(axes[2, 0])
        if spread[1] < MIN_INLIER_SPREAD**2:
            return None
    return (normal, origin) if normal[2] > np.cos(MAX_TILT_CORRECTION) else None


def level(frame: Frame, workspace: Box) -> Frame:
    """Return the frame with its pose corrected so that the table is at z = 0, or unchanged if no table is visible.

    Raises `InputError` if the readings lie well below the table. Fusing such a frame would mark every object as empty
    space.
    """
    stride = max(1, frame.depth.shape[1] // 80)
    depth = frame.depth[::stride, ::stride]
    rays = pixel_rays(frame.K, *frame.depth.shape)[::stride, ::stride].transpose(2, 0, 1)
    local = np.multiply(rays, depth, dtype=float, order="C").reshape(3, -1).compress(depth.ravel() > 0, axis=1)
    points = (frame.T_base_camera[:3, :3] @ local + frame.eye[:, None]).T
    _check_not_below_table(points, frame.eye, workspace)
    plane = fit_table(points)
    if plane is None:
        return frame
    normal, origin = plane
    turn = cv2.Rodrigues(unit(np.array([normal[1], -normal[0], 0.0])) * np.arccos(min(1.0, normal[2])))[0]
    eye = np.append(frame.eye[:2], (frame.eye - origin) @ normal)
    return replace(frame, T_base_camera=from_rotation(turn @ frame.T_base_camera[:3, :3], eye))


def _check_not_below_table(points: Array, eye: Array, workspace: Box) -> None:
    """Raise `InputError` if many of the rays that cross z = 0 inside the workspace end well below that plane."""
    if np.count_nonzero(points[:, 2] < -MAX_DEPTH_BELOW_TABLE) <= MAX_SHARE_BELOW_TABLE * MIN_TABLE_POINTS:
        return
    falling = points.T.compress(points[:, 2] < eye[2] - 1e-3, axis=1)
    x, y = eye[:2, None] + (falling[:2] - eye[:2, None]) * (eye[2] / (eye[2] - falling[2]))
    low, high = workspace.low, workspace.high
    heights = falling[2, (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])]
    if len(heights) >= MIN_TABLE_POINTS and np.mean(heights < -MAX_DEPTH_BELOW_TABLE) > MAX_SHARE_BELOW_TABLE:
        raise InputError(
            f"The depth image puts the table {-np.median(heights):.2f} m below z = 0. "
            "Check that depth is in metres, and that T_base_camera is the optical frame in the base frame."
        )
