"""A segmenter, a grounder and a source of grasps of your own. Each may be given without the others.

cd examples && surehand run --scene kitchen.toml --instruction "put the blue thing in the bin" \
    --segmenter own_perception:blobs --grounder own_perception:ByHue --grasps own_perception:from_above
"""

from collections.abc import Iterator

import cv2
import numpy as np

import surehand as sh

HUES = {"red": 0, "orange": 28, "yellow": 52, "green": 130, "blue": 222, "purple": 280}  # degrees


def blobs(frame: sh.Frame) -> np.ndarray:
    """Label everything on the table, split where the depth jumps. Return (H, W) integers, with 0 for background."""
    standing = (frame.depth > 0) & (frame.points()[..., 2] > 0.01)  # points are in the base frame
    jumps = cv2.morphologyEx(cv2.medianBlur(frame.depth, 3), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0.015
    return cv2.connectedComponents((standing & ~jumps).astype(np.uint8), connectivity=4)[1]


class ByHue:
    """Recognises objects by colour alone. A class is instantiated once, so its `__init__` can load a network."""

    def check(self, words: str) -> None:
        """Optional: reject unknown words before the robot moves."""
        if words not in (f"{color} thing" for color in HUES):
            raise sh.InputError(f"ByHue knows no {words!r}. Say 'red thing', or another of {', '.join(HUES)}.")

    def __call__(self, frame: sh.Frame, masks: np.ndarray, words: str) -> np.ndarray:
        """Return, for each mask (N, H, W), the probability that it fits the words. The values need not sum to 1."""
        if words.split()[0] not in HUES:  # the controller also asks which objects are a "cover"
            return np.zeros(len(masks))
        colors = np.array([[np.median(frame.rgb[mask], axis=0) / 255 for mask in masks]], np.float32)
        hue, saturation, value = cv2.cvtColor(colors, cv2.COLOR_RGB2HSV)[0].T
        apart = np.abs((hue - HUES[words.split()[0]] + 180) % 360 - 180)
        return np.where((apart < 14) & (saturation > 0.5) & (value > 0.2), 0.9999, 0.0001)

    def novelty(self, frame: sh.Frame, masks: np.ndarray) -> np.ndarray:
        """Optional: return 1 for each mask that cannot be judged. In the dark, "not red" would be a guess."""
        return np.full(len(masks), float(frame.rgb.mean() < 20))


def from_above(points: np.ndarray, gripper: sh.Gripper) -> Iterator[sh.Grasp]:
    """Yield grasps across each side of the smallest rectangle around one object's points (N, 3), in the base frame."""
    center, sides, degrees = cv2.minAreaRect(points[:, :2].astype(np.float32))
    for width, yaw in zip(sides, np.radians([degrees, degrees + 90]), strict=True):
        for sign in (1, -1) if 0 < width < gripper.max_width else ():  # the wrist may reach only one of the two yaws
            closing, approach = sign * np.array([np.cos(yaw), np.sin(yaw), 0]), np.array([0, 0, -1])
            T_base_tool = np.eye(4)
            T_base_tool[:3, :3] = np.column_stack([np.cross(closing, approach), closing, approach])  # x, y, z
            T_base_tool[:3, 3] = (*center, max(points[:, 2].max() - 0.025, 0.017))  # between the finger pads
            yield sh.Grasp(T_base_tool, width)
