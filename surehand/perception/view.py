"""One frame, worked into evidence: a levelled pose, cleaned depth and the objects that show."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surehand.errors import InputError
from surehand.perception.cloud import Cloud, color_features
from surehand.perception.depth import Surface, clean, empty_until
from surehand.perception.segmentation import Segmenter, segment
from surehand.perception.table import level
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array, transform

ABOVE_TABLE = 0.007  # metres; anything flatter counts as table
FEWEST_POINTS = 6
SAME_PLACE, SAME_DIRECTION = 0.04, np.cos(np.radians(12))


@dataclass(frozen=True, eq=False)
class Glance:
    """A frame that is levelled and no more: enough to tell whether things are still in their places."""

    frame: Frame

    @cached_property
    def clear_until(self) -> Array:
        """(H, W) depths up to which each pixel and its neighbours saw nothing."""
        return empty_until(self.frame.depth, 5)


@dataclass(frozen=True, eq=False)
class View(Glance):
    surface: Surface
    foreground: Array
    """(H, W): the pixel shows something that stands in the workspace."""
    labels: Array
    """(H, W) instance numbers; 0 for none."""
    clouds: dict[int, Cloud]

    def __deepcopy__(self, memo: object) -> "View":
        return self

    @cached_property
    def masks(self) -> Array:
        """(N, H, W), one for each of `clouds`."""
        return self.labels == np.reshape(list(self.clouds), (-1, 1, 1))

    def repeats(self, T_base_camera: Array) -> bool:
        """Whether a camera at this pose would show the same thing again."""
        T = self.frame.T_base_camera
        near = np.linalg.norm(T[:3, 3] - T_base_camera[:3, 3]) < SAME_PLACE
        return bool(near and T[:3, 2] @ T_base_camera[:3, 2] > SAME_DIRECTION)


def glance(frame: Frame, arm: Arm) -> Glance:
    return Glance(level(_without_gripper(frame, arm), arm.profile.workspace))


def observe(frame: Frame, arm: Arm, segmenter: Segmenter | None = None) -> View:
    workspace = arm.profile.workspace
    frame = glance(frame, arm).frame
    surface = clean(frame)
    foreground = (surface.depth > 0) & (surface.points[..., 2] > ABOVE_TABLE)
    foreground[foreground] = workspace.contains(surface.points[foreground])
    labels = segment(frame, surface, foreground) if segmenter is None else _checked(segmenter(frame), frame)
    trusted = foreground & surface.reliable & (labels > 0)
    numbers, points, colors = labels[trusted], surface.points[trusted].astype(float), color_features(frame.rgb[trusted])
    clouds = {
        int(number): Cloud.union([Cloud.of(points[numbers == number], colors[numbers == number])])
        for number, count in zip(*np.unique(numbers, return_counts=True), strict=True)
        if count >= FEWEST_POINTS
    }
    return View(frame, surface, foreground, labels, clouds)


def _without_gripper(frame: Frame, arm: Arm) -> Frame:
    """Blank the readings that fall on the robot's own fingers and palm, at any opening."""
    skin = arm.gripper_skin(arm.profile.gripper.max_width)[:, :3]
    near = (frame.depth > 0) & (frame.depth < 0.25)
    in_tool = transform(arm.T_tool_camera, pixel_rays(frame.K, *near.shape)[near] * frame.depth[near, None])
    fingers = arm.finger_skin(arm.profile.gripper.max_width)[:, :3]
    low, high = (
        np.append(fingers.min(axis=0)[0], skin.min(axis=0)[1:]),
        np.append(fingers.max(axis=0)[0], skin.max(axis=0)[1:]),
    )
    near[near] = np.all((in_tool > low - 0.015) & (in_tool < high + 0.015), axis=1)
    return replace(frame, depth=np.where(near, np.float32(0), frame.depth))


def _checked(labels: Array, frame: Frame) -> Array:
    labels = np.asarray(labels)
    if labels.shape != frame.depth.shape or labels.dtype.kind not in "iub":
        raise InputError(
            f"The segmenter returned {labels.shape} {labels.dtype}; it must return {frame.depth.shape} integers, "
            "with 0 for background."
        )
    return labels.astype(np.int32)
