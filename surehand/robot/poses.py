"""Rigid transforms as 4x4 matrices. `T_a_b` maps points in frame b to frame a; quaternions are xyzw."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[Any]
Vector = Sequence[float] | Array

UP = np.array([0.0, 0.0, 1.0])
GRAVITY = 9.81  # m/s^2
UNIT_TOLERANCE = 0.02  # how far a file's quaternion may be from unit length; enough for rounding to two decimals
_IDENTITY = np.eye(4)


def pose(position: Vector, quaternion: Vector = (0.0, 0.0, 0.0, 1.0)) -> Array:
    """Return the transform with a position in metres and an xyzw quaternion."""
    return from_rotation(Rotation.from_quat(quaternion).as_matrix(), position)


def from_rotation(rotation: Array, position: Vector) -> Array:
    T = _IDENTITY.copy()
    T[:3, :3] = rotation
    T[:3, 3] = position
    return T


def from_rotations(rotations: Array, positions: Vector) -> Array:
    """Build transforms (..., 4, 4) from rotations (..., 3, 3) and positions (..., 3)."""
    T = np.zeros((*rotations.shape[:-2], 4, 4))
    T[..., :3, :3], T[..., :3, 3], T[..., 3, 3] = rotations, positions, 1.0
    return T


def yawed(position: Vector, yaw: float) -> Array:
    """Return the transform at `position` that is rotated by `yaw` radians about z."""
    c, s = np.cos(yaw), np.sin(yaw)
    return from_rotation(np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]]), position)


def quaternion_of(T: Array) -> Array:
    return Rotation.from_matrix(T[:3, :3]).as_quat()


def invert(T: Array) -> Array:
    return from_rotation(T[:3, :3].T, -T[:3, :3].T @ T[:3, 3])


def transform(T: Array, points: Array) -> Array:
    """Apply `T` to points of shape (..., 3)."""
    return points @ T[:3, :3].T + T[:3, 3]


def shifted(T: Array, offset: Vector) -> Array:
    """Return `T` translated by `offset`, which is given in the parent frame."""
    return from_rotation(T[:3, :3], T[:3, 3] + offset)


def lengths(vectors: Array) -> Array:
    """Return the norm over the last axis. On a short axis this is several times faster than `np.linalg.norm`."""
    squares = vectors * vectors
    total = squares[..., 0]
    for axis in range(1, squares.shape[-1]):
        total = total + squares[..., axis]
    return np.sqrt(total)


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(lengths(vectors), 1e-12)[..., None]


def angle_between(T_a: Array, T_b: Array) -> float:
    """Return the angle in radians between the orientations of two transforms."""
    return float(np.arccos(np.clip((np.sum(T_a[:3, :3] * T_b[:3, :3]) - 1) / 2, -1, 1)))


def look_at(eye: Vector, target: Vector) -> Array:
    """Return an optical frame (z forward, y down) at `eye` that faces `target`, with the horizon level."""
    forward = unit(np.subtract(target, eye, dtype=float))
    right = np.cross(forward, UP)
    right = unit(right) if np.linalg.norm(right) > 1e-6 else np.array([0.0, -1.0, 0.0])
    return from_rotation(np.column_stack([right, np.cross(forward, right), forward]), eye)


def grasp_rotation(yaw: float, tilt: float) -> Array:
    """Return a tool orientation whose closing axis (y) is horizontal and points in the direction `yaw`.

    The approach (z) is straight down at `tilt` 0, and leans about the closing axis otherwise.
    """
    c, s = math.cos(yaw), math.sin(yaw)
    ct, st = math.cos(tilt), math.sin(tilt)
    return np.array([[-s * ct, c, -s * st], [c * ct, s, c * st], [st, 0.0, -ct]])


def is_rigid(T: Array) -> bool:
    if T.shape != (4, 4) or not np.isfinite(T).all():
        return False
    R = T[:3, :3]
    return bool(np.abs(R @ R.T - _IDENTITY[:3, :3]).max() <= 1e-3 and np.linalg.det(R) > 0)
