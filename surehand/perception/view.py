"""Turns a camera frame into a `View`: the robot masked out, the pose levelled, depth cleaned, objects segmented."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.perception.geometry.appearance import color_features
from surehand.perception.geometry.cloud import Cloud, bounds
from surehand.perception.geometry.depth import (
    Surface,
    clean,
    denoised,
    empty_until,
    large_holes,
    pixels_of,
    without_shadows,
)
from surehand.perception.geometry.foreground import foreground_of
from surehand.perception.geometry.resolution import enlarged, kept_stride, stride_of, subsampled
from surehand.perception.geometry.silhouette import Silhouette
from surehand.perception.geometry.table_levelling import level
from surehand.perception.segmentation.pixel_graph import by_number
from surehand.perception.segmentation.segmentation import Segmenter, segment
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import Array
from surehand.robot.safety.zones import solids_in_workspace
from surehand.robot.values import CACHED_ARMS, Box

MIN_SEGMENT_POINTS = 6  # a segment with fewer reliable points is dropped
GRIPPER_MASK_MARGIN = 0.015  # metres; depth readings this close to the gripper are taken to be the gripper
DEPTH_SMEAR_ANGLE = 0.006  # radians over which a real depth sensor blends two neighbouring surfaces
KNOWN_SOLID_MARGIN = 0.004  # metres; a reading this close to a wall or a fixture is taken to be that solid
SAME_VIEW_DISTANCE = 0.04  # metres; the most that two camera positions may differ and still give the same view
SAME_VIEW_COSINE = np.cos(np.radians(12))  # the same limit for the angle between their optical axes


@dataclass(frozen=True, eq=False)
class Glance(SharedOnFork):
    """A frame that is levelled but not segmented, which is enough to check that known objects have not moved."""

    frame: Frame
    distance: float = field(default=0.0, kw_only=True)
    """Metres from a fixed camera to the workspace, which set the working resolution. 0 for any other camera."""
    robot: Silhouette | None = field(default=None, kw_only=True)
    """The robot as it stood in the picture, if the camera was not the one on its wrist."""
    robot_reach: Array | None = field(default=None, kw_only=True)
    """With `robot`, at the working resolution: the depth that each ray onto the robot reached, and 0 for other rays."""

    @cached_property
    def working(self) -> Frame:
        """The frame, subsampled to the working resolution at which geometry is computed."""
        return subsampled(self.frame, stride_of(self.frame, self.distance))

    @cached_property
    def clear_until(self) -> Array:
        """For each pixel of `working`, the depth up to which the pixel and its neighbours saw only empty space."""
        return empty_until(self.working.depth, 5)


@dataclass(frozen=True, eq=False)
class View(Glance):
    """A levelled frame with its cleaned depth and its segmented objects."""

    foreground: Array
    """(H, W) mask of the pixels that show something above the table and inside the workspace."""
    labels: Array
    """(H, W) object labels; 0 is background."""
    clouds: dict[int, Cloud]
    """The point cloud of each object, by label."""
    working_surface: Surface
    working_foreground: Array
    """`working_surface` and `working_foreground` are `surface` and `foreground` at the working resolution."""
    flattest: float
    """The height in metres of the flattest object that this frame can show. Depth noise hides anything lower."""
    whole: bool
    """Whether each segment is a whole object. False with a user's segmenter, which may split a cup into its walls."""
    camera_shape: tuple[int, ...] | None = None
    """The (height, width) of the camera's frame, if `frame` is a subsampled copy of that frame."""

    @cached_property
    def surface(self) -> Surface:
        """The cleaned depth at `frame`'s size. Few decisions need it."""
        return self.working_surface if self.working_surface.depth.shape == self.frame.depth.shape else clean(self.frame)

    @cached_property
    def reach(self) -> tuple[Array, Array]:
        """Two images at the working resolution: the depth that each ray is known to reach, and a mask of large holes.

        Sensor shadows are filled in first, so they do not count as holes. Nor does the robot, which is no glass.
        """
        depth = self.working_surface.depth
        depth = without_shadows(depth if self.robot_reach is None else depth + self.robot_reach, self.working.K[0, 0])
        return depth, large_holes(depth)

    @property
    def masks(self) -> Array:
        """(N, H, W): one mask for each object, in the order of `clouds`."""
        return self.labels == np.array(list(self.clouds), self.labels.dtype).reshape(-1, 1, 1)

    def at_camera_size(self, image: Array) -> Array:
        """Return an image of `frame`'s size, enlarged if necessary to line up with the camera's frame."""
        if self.camera_shape is None:
            return image
        return cv2.resize(image, self.camera_shape[::-1], interpolation=cv2.INTER_NEAREST)

    def repeats(self, T_base_camera: Array) -> bool:
        """Whether a camera at the given pose would take nearly the same picture as this view."""
        return _same_view(self.frame.T_base_camera, T_base_camera)


def glance(frame: Frame, arm: Arm, robot: Silhouette | None = None) -> Glance:
    """Mask out the robot and level the frame, without segmenting it. A very large frame is subsampled first.

    The wrist camera sees only the gripper. To mask the whole arm out of another camera's frame, give `robot`.
    """
    frame, profile = subsampled(frame, kept_stride(frame)), arm.profile
    # A frame from an unknown pose may be one that the wrist camera took earlier.
    on_wrist = profile.camera is not None and profile.fixed_camera_at(frame.T_base_camera) is None
    frame = level(_without_gripper(frame, arm) if on_wrist else denoised(frame), profile.workspace)
    distance = 0.0 if on_wrist else math.dist(frame.eye, profile.workspace.center * (1, 1, 0))
    if robot is None or (on_wrist and _same_view(frame.T_base_camera, arm.camera_pose(robot.joints))):
        return Glance(frame, distance=distance)
    reach, stride = robot.reach_in(frame), stride_of(frame, distance)
    masked = replace(frame, depth=np.where(reach > 0, 0, frame.depth))
    return Glance(masked, distance=distance, robot=robot, robot_reach=reach[::stride, ::stride].copy())


def observe(frame: Frame, arm: Arm, segmenter: Segmenter | None = None, robot: Silhouette | None = None) -> View:
    """Do as `glance` does, and segment the frame. Without a `segmenter`, the built-in one is used."""
    seen, stride, (height, width) = glance(frame, arm, robot), kept_stride(frame), frame.depth.shape

    def segment_full_frame(levelled: Frame) -> Array:
        """A user's segmenter still gets the camera's resolution."""
        assert segmenter is not None
        masked = (levelled.depth == 0).repeat(stride, axis=0).repeat(stride, axis=1)[:height, :width]
        full = replace(frame, depth=np.where(masked, 0, frame.depth), T_base_camera=levelled.T_base_camera)
        return _validated_labels(segmenter(full), full)[::stride, ::stride]

    own = segmenter if segmenter is None or stride == 1 else segment_full_frame
    view = view_of(seen.frame, arm.profile.workspace.contains, own, solids_in_workspace(arm.profile), seen.distance)
    camera_shape = None if stride == 1 else (height, width)
    return replace(view, camera_shape=camera_shape, robot=seen.robot, robot_reach=seen.robot_reach)


def view_of(
    frame: Frame,
    within: Callable[[Array], Array],
    segmenter: Segmenter | None,
    solids: Sequence[Box] = (),
    distance: float = 0.0,
) -> View:
    """Segment a frame that is already levelled. `within(points)` tells which points (N, 3) are in the workspace.

    Readings on the known `solids` stay in the foreground, and belong to no object. `distance` is as in `Glance`.
    """
    working = subsampled(frame, stride := stride_of(frame, distance))
    surface = clean(working)
    foreground, flattest = foreground_of(surface, within)
    loose = _off_solids(foreground, surface, solids)
    given = None if segmenter is None else _validated_labels(segmenter(frame), frame)
    labels = segment(working, surface, loose, flattest) if given is None else given[::stride, ::stride]
    clouds = _object_clouds(working, surface, labels, loose)
    both = 2 * labels + foreground
    both = both if stride == 1 else enlarged(both, frame.depth, stride)
    labels = both >> 1 if given is None else given
    return View(frame, both & 1 > 0, labels, clouds, surface, foreground, flattest, given is None, distance=distance)


def _same_view(T_a: Array, T_b: Array) -> bool:
    near = math.dist(T_a[:3, 3].tolist(), T_b[:3, 3].tolist()) < SAME_VIEW_DISTANCE
    return bool(near and T_a[:3, 2] @ T_b[:3, 2] > SAME_VIEW_COSINE)


def _off_solids(foreground: Array, surface: Surface, solids: Sequence[Box]) -> Array:
    """Return the foreground mask without the readings that lie on the solids."""
    if not solids:
        return foreground
    points, loose = pixels_of(surface.points, foreground), foreground.copy()
    on_each = [(np.abs(points - box.center) < box.size / 2 + KNOWN_SOLID_MARGIN).all(axis=1) for box in solids]
    loose[foreground] = ~np.any(on_each, axis=0)
    return loose


def _object_clouds(frame: Frame, surface: Surface, labels: Array, foreground: Array) -> dict[int, Cloud]:
    """Each label's point cloud, built from reliable readings away from other segments."""
    trusted = foreground & surface.reliable & (labels > 0) & ~_near_other_segment(labels, frame)
    points, colors = pixels_of(surface.points, trusted).astype(float), color_features(pixels_of(frame.rgb, trusted))
    return {
        number: Cloud.union([Cloud(points.take(own, axis=0), colors.take(own, axis=0))]).trimmed()
        for number, own in by_number(labels[trusted]).items()
        if len(own) >= MIN_SEGMENT_POINTS
    }


def _near_other_segment(labels: Array, frame: Frame) -> Array:
    """(H, W) mask of the pixels near another segment.

    The sensor blends their depth with the neighbour's, so using them would enlarge the object's outline.
    """
    window = np.ones((2 * round(DEPTH_SMEAR_ANGLE * frame.K[0, 0]) + 1,) * 2, np.uint8)
    numbers = labels.astype(np.float32)
    return cv2.dilate(numbers, window) > cv2.erode(np.where(labels > 0, numbers, np.float32(np.inf)), window)


def _without_gripper(frame: Frame, arm: Arm) -> Frame:
    """Return the frame with zero depth wherever the robot's fingers or palm could be, at any gripper opening."""
    depth = frame.depth.copy()
    for enters, leaves in _gripper_depths(arm, frame.K.tobytes(), *depth.shape):
        depth[(depth > enters) & (depth < leaves)] = 0
    return replace(frame, depth=depth)


@lru_cache(maxsize=CACHED_ARMS)
def _gripper_depths(arm: Arm, K: bytes, height: int, width: int) -> Array:
    """(boxes, 2, H, W): the depths at which each pixel's ray enters and leaves each box around the gripper."""
    T, spans = arm.T_tool_camera, []
    rays = np.moveaxis(pixel_rays(np.frombuffer(K).reshape(3, 3), height, width) @ T[:3, :3].T, 2, 0).copy()
    rays[rays == 0] = 1e-12
    for low, high in _gripper_boxes(arm):
        a, b = (
            (side - T[:3, 3])[:, None, None] / rays for side in (low - GRIPPER_MASK_MARGIN, high + GRIPPER_MASK_MARGIN)
        )
        leaves = np.minimum(np.maximum(a, b).min(axis=0), max(0.25, arm.finger_depth + 0.03))
        spans.append((np.minimum(a, b).max(axis=0), leaves))
    return np.array(spans, np.float32)


def _gripper_boxes(arm: Arm) -> tuple[Array, Array]:
    """Two boxes in the tool frame, each as its low and high corner (2, 3).

    The first has the open gripper's outline and the thickness of its fingers. The second encloses the palm.
    """
    width = arm.profile.gripper.max_width
    corners = np.array(bounds(arm.gripper_skin(width)[:, :3]))
    corners[:, :1] = bounds(arm.finger_skin(width)[:, :1])
    return corners, np.array(bounds(arm.hand_skin[:, :3]))


def _validated_labels(labels: Array, frame: Frame) -> Array:
    """Return a user segmenter's output as int32. Raises `InputError` if its shape or type is wrong."""
    labels = np.asarray(labels)
    if labels.shape != frame.depth.shape or labels.dtype.kind not in "iub":
        raise InputError(
            f"The segmenter returned {labels.shape} {labels.dtype}; it must return {frame.depth.shape} integers, "
            "with 0 for background."
        )
    return labels.astype(np.int32)
