"""One frame, worked into evidence: a levelled pose, cleaned depth and the objects that show."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.perception.cloud import Cloud, bounds, color_features
from surehand.perception.crispness import is_crisp
from surehand.perception.depth import Surface, clean, empty_until, large_holes, pixels_of, without_shadows
from surehand.perception.pixel_graph import by_number
from surehand.perception.segmentation import Segmenter, segment
from surehand.perception.table import level
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array

ABOVE_TABLE = 0.007  # metres; anything flatter counts as table
FEWEST_POINTS = 6
HALO = 0.015  # metres round the gripper within which a reading is taken for its own
SMEAR = 0.006  # radians over which a real depth sensor blends two surfaces
SAME_PLACE, SAME_DIRECTION = 0.04, np.cos(np.radians(12))


@dataclass(frozen=True, eq=False)
class Glance:
    """A frame that is levelled and no more: enough to tell whether things are still in their places."""

    frame: Frame

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def large_holes(self) -> Array:
        """(H, W): where too many readings are missing for the frame to prove anything."""
        return large_holes(self.frame.depth)

    @cached_property
    def clear_until(self) -> Array:
        """(H, W) depths up to which each pixel and its neighbours saw nothing."""
        return empty_until(self.frame.depth, 5, self.large_holes)


@dataclass(frozen=True, eq=False)
class View(Glance):
    surface: Surface
    foreground: Array
    """(H, W): the pixel shows something that stands in the workspace."""
    labels: Array
    """(H, W) instance numbers; 0 for none."""
    clouds: dict[int, Cloud]
    crisp: bool = True
    """See `crispness.py`."""
    whole: bool = False
    """Each segment is a whole object, as one found by shape is. One found by colour may be a label or a lone face."""

    @cached_property
    def reach(self) -> tuple[Array, Array]:
        """(H, W) each: the depth that each ray is known to have travelled, and the large holes that remain."""
        if self.crisp:
            return self.surface.depth, self.large_holes
        depth = without_shadows(self.surface.depth, self.frame.K[0, 0])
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
    frame = glance(frame, arm).frame
    return view_of(frame, clean(frame), arm.profile.workspace.contains, segmenter)


def view_of(frame: Frame, surface: Surface, within: Callable[[Array], Array], segmenter: Segmenter | None) -> View:
    """The objects in a levelled frame. `within(points)` tells which points (N, 3) are in the workspace."""
    foreground = (surface.depth > 0) & (surface.points[..., 2] > ABOVE_TABLE)
    foreground[foreground] = within(np.asfortranarray(pixels_of(surface.points, foreground)))  # quicker by columns
    crisp = is_crisp(frame, surface, foreground)
    labels = segment(frame, surface, foreground, crisp) if segmenter is None else _checked(segmenter(frame), frame)
    trusted = foreground & surface.reliable & (labels > 0)
    if not crisp:
        trusted &= ~_seams(labels, frame)
    numbers, points = labels[trusted], pixels_of(surface.points, trusted).astype(float)
    colors, clouds = color_features(pixels_of(frame.rgb, trusted)), {}
    for number, own in by_number(numbers).items():
        if len(own) >= FEWEST_POINTS:
            cloud = (Cloud.of if crisp else Cloud.maybe_printed)(points.take(own, axis=0), colors.take(own, axis=0))
            clouds[number] = Cloud.union([cloud])
    return View(frame, surface, foreground, labels, clouds, crisp, whole=not crisp)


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
