"""The table plane, found in a frame's own depth, and the pose correction that it gives."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import UP, Array, from_rotation, unit
from surehand.robot.profile import Box

BANDS = (0.03, 0.012, 0.005, 0.004)  # metres about the plane; each fit narrows the last one's inliers
FEWEST_POINTS = 150
NARROWEST = 0.02  # metres (one sigma) of spread that fix a plane's tilt
STEEPEST = np.radians(4)  # a larger disagreement is a bad fit or a bad calibration, and not jitter
SUNKEN, SUNKEN_SHARE = 0.04, 0.3


def fit_table(points: Array) -> tuple[Array, Array] | None:
    """The unit normal and a point of the plane near z = 0 among points (N, 3); None if too little of it shows."""
    normal, origin, rows = UP, np.zeros(3), np.ascontiguousarray(points.T)
    for band in BANDS:
        inliers = rows.compress(np.abs(normal @ rows - normal @ origin) < band, axis=1)
        if inliers.shape[1] < FEWEST_POINTS:
            return None
        origin = inliers.mean(axis=1)
        inliers -= origin[:, None]
        spread, axes = np.linalg.eigh(np.einsum("in,jn->ij", inliers, inliers) / (inliers.shape[1] - 1))
        normal = axes[:, 0] * np.sign(axes[2, 0])
        if spread[1] < NARROWEST**2:
            return None
    return (normal, origin) if normal[2] > np.cos(STEEPEST) else None


def level(frame: Frame, workspace: Box) -> Frame:
    """The frame with its pose corrected so that the table it sees is z = 0; unchanged if it sees none.

    Raises `InputError` if the depth passes through the table: fused, it would mark everything as empty.
    """
    stride = max(1, frame.depth.shape[1] // 80)
    depth = frame.depth[::stride, ::stride]
    rays = pixel_rays(frame.K, *frame.depth.shape)[::stride, ::stride].transpose(2, 0, 1)
    local = np.multiply(rays, depth, dtype=float, order="C").reshape(3, -1).compress(depth.ravel() > 0, axis=1)
    points = (frame.T_base_camera[:3, :3] @ local + frame.eye[:, None]).T
    _refuse_sunken(points, frame.eye, workspace)
    plane = fit_table(points)
    if plane is None:
        return frame
    normal, origin = plane
    turn = cv2.Rodrigues(unit(np.array([normal[1], -normal[0], 0.0])) * np.arccos(min(1.0, normal[2])))[0]
    eye = np.append(frame.eye[:2], (frame.eye - origin) @ normal)
    return replace(frame, T_base_camera=from_rotation(turn @ frame.T_base_camera[:3, :3], eye))


def _refuse_sunken(points: Array, eye: Array, workspace: Box) -> None:
    if np.count_nonzero(points[:, 2] < -SUNKEN) <= SUNKEN_SHARE * FEWEST_POINTS:
        return
    falling = points.T.compress(points[:, 2] < eye[2] - 1e-3, axis=1)
    x, y = eye[:2, None] + (falling[:2] - eye[:2, None]) * (eye[2] / (eye[2] - falling[2]))
    low, high = workspace.low, workspace.high
    heights = falling[2, (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1])]
    if len(heights) >= FEWEST_POINTS and np.mean(heights < -SUNKEN) > SUNKEN_SHARE:
        raise InputError(
            f"The depth image puts the table {-np.median(heights):.2f} m below z = 0. "
            "Check that depth is in metres, and that T_base_camera is the optical frame in the base frame."
        )
