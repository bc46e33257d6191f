"""`Frame`: one RGB-D image, with the intrinsics and the camera pose that place it in the world."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.robot.poses import Array, invert, is_rigid


@dataclass(frozen=True, eq=False)
class Frame(SharedOnFork):
    """A registered colour and depth image. Zero, negative and non-finite depths all mean "no reading"."""

    rgb: Array
    """(H, W, 3) uint8."""
    depth: Array
    """(H, W) metres along the optical z axis."""
    K: Array
    """(3, 3) pinhole intrinsics of the undistorted image."""
    T_base_camera: Array
    """(4, 4) pose of the optical frame (z forward, y down) in the robot's base frame."""
    time: float = 0.0
    """Seconds on the robot's clock."""

    def __post_init__(self) -> None:
        rgb, depth = np.ascontiguousarray(self.rgb), np.asarray(self.depth)
        K, T = np.array(self.K, dtype=float), np.array(self.T_base_camera, dtype=float)
        if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8:
            raise InputError(f"Frame.rgb must be (H, W, 3) uint8, not {rgb.shape} {rgb.dtype}.")
        if depth.shape != rgb.shape[:2]:
            raise InputError(f"Frame.depth is {depth.shape} but rgb is {rgb.shape[:2]}. Align depth to colour first.")
        if depth.dtype.kind != "f":
            raise InputError(f"Frame.depth must be float metres, not {depth.dtype}. Divide millimetres by 1000.")
        if K.shape != (3, 3) or not np.isfinite(K).all() or min(K[0, 0], K[1, 1]) <= 0:
            raise InputError("Frame.K must be a 3x3 matrix with positive focal lengths. Calibrate the camera.")
        if not is_rigid(T):
            raise InputError("Frame.T_base_camera must be a 4x4 rigid transform.")
        depth = np.array(depth, np.float32, order="C")
        if not (depth.min(initial=0) >= 0 and depth.max(initial=0) < np.inf):
            depth[~(np.isfinite(depth) & (depth > 0))] = 0
        for name, value in (("rgb", rgb), ("depth", depth), ("K", K), ("T_base_camera", T)):
            object.__setattr__(self, name, value)

    @property
    def eye(self) -> Array:
        """The camera's position in the base frame."""
        return self.T_base_camera[:3, 3]

    def directions(self) -> Array:
        """Return the pixels' rays (H, W, 3) in the base frame, scaled so that `eye + depth * ray` is the seen point."""
        rays = pixel_rays(self.K, *self.depth.shape)
        return (rays.reshape(-1, 3) @ self.T_base_camera[:3, :3].T.astype(np.float32)).reshape(rays.shape)

    def points(self, depth: Array | None = None) -> Array:
        """Return each pixel's point (H, W, 3) in the base frame, as float32.

        `depth`, if given, replaces the frame's own depth. A pixel with no reading gives the camera's position.
        """
        points = self.directions()
        for axis, start in enumerate(self.eye.astype(np.float32)):
            points[..., axis] = points[..., axis] * (self.depth if depth is None else depth) + start
        return points

    def project(self, points: Array) -> tuple[Array, Array]:
        """Return the pixels (N, 2) as (column, row), and the depths (N,), of points (N, 3) in the base frame."""
        return project(self.K, self.T_base_camera, points)


def project(K: Array, T_base_camera: Array, points: Array) -> tuple[Array, Array]:
    """Do the same as `Frame.project`, for a camera with these intrinsics and this pose."""
    T_camera_base = invert(T_base_camera)
    local = T_camera_base[:3, :3] @ points.T + T_camera_base[:3, 3:]
    return (K[:2] @ local / np.maximum(local[2], 1e-6)).T, local[2]


def pixel_rays(K: Array, height: int, width: int) -> Array:
    """Return the rays (H, W, 3) through the pixel centres in the optical frame, each with z = 1.

    The array is cached and shared between callers, so do not write to it.
    """
    return _pixel_rays(float(K[0, 0]), float(K[1, 1]), float(K[0, 2]), float(K[1, 2]), height, width)


@lru_cache(maxsize=8)
def _pixel_rays(fx: float, fy: float, cx: float, cy: float, height: int, width: int) -> Array:
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([(columns - cx) / fx, (rows - cy) / fy, np.ones((height, width))]).astype(np.float32)
