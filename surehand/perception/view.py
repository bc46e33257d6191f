"""One frame, worked into evidence: a levelled pose, cleaned depth and the objects that show."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.perception.geometry.appearance import color_features
from surehand.perception.geometry.cloud import Cloud, bounds
from surehand.perception.geometry.depth import Surface, clean, empty_until, large_holes, pixels_of, without_shadows
from surehand.perception.geometry.foreground import foreground_of
from surehand.perception.geometry.resolution import enlarged, stride_of, thinned
from surehand.perception.geometry.table_levelling import level
from surehand.perception.segmentation.pixel_graph import by_number
from surehand.perception.segmentation.segmentation import Segmenter, segment
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array

FEWEST_POINTS = 6
HALO = 0.015  # metres round the gripper within which a reading is taken for its own
SMEAR = 0.006  # radians over which a real depth sensor blends two surfaces
SAME_PLACE, SAME_DIRECTION = 0.04, np.cos(np.radians(12))


@dataclass(frozen=True, eq=False)
class Glance(SharedOnFork):
    """A frame that is levelled and no more: enough to tell whether things are still in their places."""

    frame: Frame

    @cached_property
    def working(self) -> Frame:
        """The frame at the resolution at which geometry is worked out."""
        return thinned(self.frame)

    @cached_property
    def clear_until(self) -> Array:
        """For each pixel of `working`, the depth up to which it and its neighbours saw nothing."""
        return empty_until(self.working.depth, 5)


@dataclass(frozen=True, eq=False)
class View(Glance):
    surface: Surface
    foreground: Array
    """(H, W): the pixel shows something that stands in the workspace."""
    labels: Array
    """(H, W) instance numbers; 0 for none."""
    clouds: dict[int, Cloud]
    working_surface: Surface
    working_foreground: Array
    """As `surface` and `foreground`, for the frame `working`."""
    flattest: float
    """Metres. The depth noise of this frame hides anything lower."""
    whole: bool
    """The pieces of each object have been rejoined. A user's segmenter may leave a cup's walls apart."""

    @cached_property
    def reach(self) -> tuple[Array, Array]:
        """For each pixel of `working`: the depth that its ray is known to have travelled, and the holes that remain."""
        depth = without_shadows(self.working_surface.depth, self.working.K[0, 0])
        return depth, large_holes(depth)

    @property
    def masks(self) -> Array:
        """(N, H, W), one for each of `clouds`."""
        return self.labels == np.array(list(self.clouds), self.labels.dtype).reshape(-1, 1, 1)

    def repeats(self, T_base_camera: Array) -> bool:
        """Whether a camera at this pose would show the same thing again."""
        T = self.frame.T_base_camera
        near = math.dist(T[:3, 3].tolist(), T_base_camera[:3, 3].tolist()) < SAME_PLACE
        return bool(near and T[:3, 2] @ T_base_camera[:3, 2] > SAME_DIRECTION)


def glance(frame: Frame, arm: Arm) -> Glance:
    return Glance(level(_without_gripper(frame, arm), arm.profile.workspace))


def observe(frame: Frame, arm: Arm, segmenter: Segmenter | None = None) -> View:
    return view_of(glance(frame, arm).frame, arm.profile.workspace.contains, segmenter)


def view_of(frame: Frame, within: Callable[[Array], Array], segmenter: Segmenter | None) -> View:
    """The objects in a levelled frame. `within(points)` tells which points (N, 3) are in the workspace."""
    working, stride = thinned(frame), stride_of(frame)
    surface = clean(working)
    foreground, flattest = foreground_of(surface, within)
    given = None if segmenter is None else _checked(segmenter(frame), frame)
    labels = segment(working, surface, foreground, flattest) if given is None else given[::stride, ::stride]
    clouds = _clouds(working, surface, labels, foreground)
    if stride == 1:
        return View(frame, surface, foreground, labels, clouds, surface, foreground, flattest, given is None)
    both = enlarged(2 * labels + foreground, frame.depth, stride)
    labels = both >> 1 if given is None else given
    return View(frame, clean(frame), both & 1 > 0, labels, clouds, surface, foreground, flattest, given is None)


def _clouds(frame: Frame, surface: Surface, labels: Array, foreground: Array) -> dict[int, Cloud]:
    trusted = foreground & surface.reliable & (labels > 0) & ~_seams(labels, frame)
    points, colors = pixels_of(surface.points, trusted).astype(float), color_features(pixels_of(frame.rgb, trusted))
    return {
        number: Cloud.union([Cloud(points.take(own, axis=0), colors.take(own, axis=0))]).trimmed()
        for number, own in by_number(labels[trusted]).items()
        if len(own) >= FEWEST_POINTS
    }


def _seams(labels: Array, frame: Frame) -> Array:
    """(H, W): near another segment, where smeared depth is partly the neighbour's and would swell the outline."""
    window = np.ones((2 * round(SMEAR * frame.K[0, 0]) + 1,) * 2, np.uint8)
    numbers = labels.astype(np.float32)
    return cv2.dilate(numbers, window) > cv2.erode(np.where(labels > 0, numbers, np.float32(np.inf)), window)


def _without_gripper(frame: Frame, arm: Arm) -> Frame:
    """Blank the readings that fall on the robot's own fingers and palm, at any opening."""
    depth = frame.depth.copy()
    for enters, leaves in _gripper_depths(arm, frame.K.tobytes(), *depth.shape):
        depth[(depth > enters) & (depth < leaves)] = 0
    return replace(frame, depth=depth)


@lru_cache(maxsize=4)
def _gripper_depths(arm: Arm, K: bytes, height: int, width: int) -> Array:
    """(boxes, 2, H, W): the depths at which each pixel's ray enters and leaves each box round the gripper."""
    T, spans = arm.T_tool_camera, []
    rays = np.moveaxis(pixel_rays(np.frombuffer(K).reshape(3, 3), height, width) @ T[:3, :3].T, 2, 0).copy()
    rays[rays == 0] = 1e-12
    for low, high in _gripper_boxes(arm):
        a, b = ((side - T[:3, 3])[:, None, None] / rays for side in (low - HALO, high + HALO))
        leaves = np.minimum(np.maximum(a, b).min(axis=0), max(0.25, arm.finger_depth + 0.03))
        spans.append((np.minimum(a, b).max(axis=0), leaves))
    return np.array(spans, np.float32)


def _gripper_boxes(arm: Arm) -> tuple[Array, Array]:
    """(2, 3) corners in the tool frame: of the gripper's outline as thick as its fingers, and of the palm."""
    width = arm.profile.gripper.max_width
    corners = np.array(bounds(arm.gripper_skin(width)[:, :3]))
    corners[:, :1] = bounds(arm.finger_skin(width)[:, :1])
    return corners, np.array(bounds(arm.hand_skin[:, :3]))


def _checked(labels: Array, frame: Frame) -> Array:
    labels = np.asarray(labels)
    if labels.shape != frame.depth.shape or labels.dtype.kind not in "iub":
        raise InputError(
            f"The segmenter returned {labels.shape} {labels.dtype}; it must return {frame.depth.shape} integers, "
            "with 0 for background."
        )
    return labels.astype(np.int32)
