"""From the images of the camera that is there to those of the camera that the profile describes."""

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.robot.frame import pixel_rays
from surehand.robot.lens import OUTSIDE, Lens
from surehand.robot.poses import Array
from surehand.robot.profile import Camera

LEAST_COVERED = 0.98  # of the profile's image; what the camera cannot see would be taken for holes in the depth
USUAL_WIDTH = 320  # pixels; perception's thresholds were set at this size


class Optics:
    """Views are planned with the profile's K and size, so every frame is given those, whatever is streamed."""

    def __init__(self, camera: Camera, streamed: Lens, rectified: bool) -> None:
        """`streamed` is from CameraInfo. A lens calibration in the profile takes its place, for raw images."""
        self._calibrated = camera.optics is not None and not rectified
        self.lens = lens = camera.lens if self._calibrated else streamed
        self._sources: Array | None = None
        assert streamed.size is not None
        if lens.size != streamed.size:
            raise InputError(
                f"The camera streams {size_of(streamed.size)}, and camera.intrinsics is for {camera.width}x"
                f"{camera.height}. Stream at that size, or remove camera.intrinsics to use the driver's CameraInfo."
            )
        same = lens.is_pinhole and lens.size == (camera.width, camera.height) and np.allclose(lens.K, camera.K)
        if self._calibrated or same:
            return
        rays = pixel_rays(camera.K, camera.height, camera.width)[..., :2].reshape(-1, 2)
        sources = np.nan_to_num(lens.pixels(rays), nan=OUTSIDE)
        covered = ((sources >= -0.5) & (sources < np.subtract(streamed.size, 0.5))).all(axis=1).mean()
        if covered < LEAST_COVERED:
            raise InputError(
                f"The camera sees only {covered:.0%} of the view that the profile describes. In its [camera] table, "
                f"set {_fitting(lens)}."
            )
        self._sources = sources.reshape(camera.height, camera.width, 2).astype(np.float32)
        self._shrink = lens.K[0, 0] / camera.K[0, 0]

    def convert(self, rgb: Array, depth: Array) -> tuple[Array, Array]:
        if self._calibrated:
            return self.lens.undistort(rgb, depth)[:2]
        if self._sources is None:
            return rgb, depth
        if self._shrink > 1.5:  # or fine patterns would alias
            rgb = cv2.GaussianBlur(rgb, (0, 0), 0.4 * self._shrink)
        # The nearest depth, since a blend across an edge would be a surface that is not there.
        return cv2.remap(rgb, self._sources, None, cv2.INTER_LINEAR), cv2.remap(depth, self._sources, None, 0)


def size_of(size: tuple[int, ...]) -> str:
    return f"{size[0]}x{size[1]}"


def _fitting(lens: Lens) -> str:
    """The profile's keys for the widest centred view that lies inside the lens's."""
    assert lens.size is not None
    along, last = np.linspace(0, 1, 9), np.subtract(lens.size, 1)
    reach = []
    for axis in (0, 1):
        edges = np.array([np.roll((end, share), axis) for end in (0, 1) for share in along]) * last
        reach.append(np.nanmin(np.abs(lens.rays(edges)[:, axis]), initial=2.0))
    focal = np.ceil(USUAL_WIDTH / 2 / reach[0])
    return f"width = {USUAL_WIDTH}, height = {int(reach[1] * focal) * 2}, focal_px = {focal:.1f}"
