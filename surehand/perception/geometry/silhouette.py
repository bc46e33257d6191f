"""The robot as a camera sees it: which readings lie on the robot, and which points the robot hides."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numba import njit

from surehand.forking import SharedOnFork
from surehand.perception.geometry.cloud import Cloud, bounds
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.arm import LINK_SPACING, Arm
from surehand.robot.frame import Frame
from surehand.robot.model import base_skin
from surehand.robot.poses import Array, invert, lengths
from surehand.robot.skin import moved, spheres, thin

# Metres added around the robot's skin, for the error of a camera's calibration: 5 mm and 0.4 degrees at a metre.
CALIBRATION_MARGIN = 0.012
GRIPPER_SPACING = 0.015  # metres between the gripper's spheres; its own skin is finer than a mask needs
HELD_SPACING = 0.015  # metres between the spheres that fill a held object, and their radius before the margin
DEPTH_ERROR = 0.01  # metres, times the depth squared, by which a reading may miss the surface
FRINGE_ANGLE = 0.009  # radians beside the robot in which a depth sensor blends the robot with what is behind it
NO_REACH = 1e-3  # metres; the reach of a ray that is blocked by the robot and gave no reading


@dataclass(frozen=True, eq=False)
class Silhouette(SharedOnFork):
    """The arm at `joints`, from its base to its fingers, with whatever it holds."""

    arm: Arm
    joints: Array
    gripper_width: float
    held: Array | None = None
    """The spheres (N, 4) of the held object in the tool frame, from `held_spheres`."""

    @cached_property
    def spheres(self) -> Array:
        """Spheres (N, 4) in the base frame, which enclose the robot even for a camera that is slightly off."""
        links, T_base_tool = self.arm.sweep(self.joints[None])
        skin = self.arm.gripper_skin(self.gripper_width)
        gripper = spheres(thin(skin[:, :3], GRIPPER_SPACING), GRIPPER_SPACING * 2 / 3)
        carried = gripper if self.held is None else np.concatenate([gripper, self.held])
        whole = np.concatenate([base_skin(self.arm.profile, LINK_SPACING), links[0], moved(T_base_tool[0], carried)])
        return whole + np.array([0, 0, 0, CALIBRATION_MARGIN])

    def hides(self, points: Array, eye: Array) -> Array:
        """Return which points (N, 3) the robot hides from a camera at `eye`."""
        hidden = np.zeros(len(points), bool)
        _find_hidden(hidden, np.ascontiguousarray(points - eye, float), self._around(eye) - np.append(eye, 0))
        return hidden

    def reach_in(self, frame: Frame) -> Array:
        """Return (H, W): for each pixel on the robot, the depth that its ray is known to reach, and 0 for the others.

        A reading in front of the robot, or well behind where the robot should be, is something else and is left alone.
        """
        near, far = np.full(frame.depth.shape, np.inf, np.float32), np.zeros(frame.depth.shape, np.float32)
        _draw(near, far, moved(invert(frame.T_base_camera), self._around(frame.eye)), frame.K)
        depth = frame.depth
        behind_front = depth > near
        on_robot = behind_front & (depth < far + DEPTH_ERROR * depth * depth)
        window = np.ones((2 * math.ceil(FRINGE_ANGLE * frame.K[0, 0]) + 1,) * 2, np.uint8)
        on_robot |= behind_front & cv2.dilate(on_robot.view(np.uint8), window).view(bool)
        return np.where(on_robot | ((depth == 0) & (far > 0)), np.maximum(depth, NO_REACH), 0).astype(np.float32)

    def _around(self, eye: Array) -> Array:
        """The spheres that a camera at `eye` can see. One that encloses the camera is only its margin."""
        return self.spheres[lengths(self.spheres[:, :3] - eye) > self.spheres[:, 3]]


def held_spheres(shape: Cloud, base: float, T_base_grasp: Array) -> Array:
    """Return spheres (N, 4), in the tool frame, that fill the prism of an object that stood at the height `base`."""
    (x0, y0), (x1, y1) = bounds(shape.footprint)
    axes = (np.linspace(a, b, int(abs(b - a) / HELD_SPACING) + 2) for a, b in ((x0, x1), (y0, y1), (base, shape.top)))
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    inside = depth_inside(shape.footprint, points[:, :2]) > -HELD_SPACING / 2
    return moved(invert(T_base_grasp), spheres(points[inside], HELD_SPACING))


@njit(cache=True)
def _find_hidden(hidden: Array, points: Array, spheres: Array) -> None:
    """Mark each point whose line to the origin passes through a sphere."""
    for p in range(len(points)):
        x, y, z = points[p, 0], points[p, 1], points[p, 2]
        squared = max(x * x + y * y + z * z, 1e-12)
        for s in range(len(spheres)):
            a, b, c = spheres[s, 0], spheres[s, 1], spheres[s, 2]
            share = min(max((a * x + b * y + c * z) / squared, 0.0), 1.0)
            if (a - share * x) ** 2 + (b - share * y) ** 2 + (c - share * z) ** 2 < spheres[s, 3] ** 2:
                hidden[p] = True
                break


@njit(cache=True)
def _draw(near: Array, far: Array, spheres: Array, K: Array) -> None:
    """Widen `near` and `far` to the depths at which each pixel's ray enters and leaves spheres in the optical frame."""
    height, width = near.shape
    for s in range(len(spheres)):
        a, b, c, radius = spheres[s, 0], spheres[s, 1], spheres[s, 2], spheres[s, 3]
        if c + radius <= 0:
            continue
        left, right = _window(a, c, radius, K[0, 0], K[0, 2], width)
        top, bottom = _window(b, c, radius, K[1, 1], K[1, 2], height)
        beyond = a * a + b * b + c * c - radius * radius
        for row in range(top, bottom):
            y = (row - K[1, 2]) / K[1, 1]
            for column in range(left, right):
                x = (column - K[0, 2]) / K[0, 0]
                squared, along = x * x + y * y + 1, a * x + b * y + c
                spread = along * along - squared * beyond
                if along > 0 and spread > 0:
                    half = math.sqrt(spread)
                    near[row, column] = min(near[row, column], (along - half) / squared)
                    far[row, column] = max(far[row, column], (along + half) / squared)


@njit(cache=True)
def _window(across: float, depth: float, radius: float, focal: float, middle: float, size: int) -> tuple[int, int]:
    """Return the range of pixels, along one axis of the image, that the cube around a sphere can cover."""
    front, back = max(depth - radius, 1e-6), depth + radius
    low = min((across - radius) / front, (across - radius) / back) * focal + middle
    high = max((across + radius) / front, (across + radius) / back) * focal + middle
    return int(min(max(low, 0), size)), int(min(max(high + 1, 0), size))
