"""The looks that a fixed camera offers: with the arm where it is, or after the arm has moved out of the way."""

from functools import lru_cache
from typing import Literal

import numpy as np

from surehand.perception.analysis.viewpoints import Viewpoint
from surehand.perception.geometry.silhouette import Silhouette
from surehand.robot.arm import LIMIT_MARGIN, Arm
from surehand.robot.poses import Array
from surehand.robot.values import CACHED_ARMS

Aside = Literal["home", "left", "right"]
ASIDE_TURN = np.radians(70)  # of the first joint from home; enough to swing the arm clear of a workspace in front
AT_POSE_TOLERANCE = 0.05  # radians on each joint within which the arm is already at a pose


def fixed_view(robot: Silhouette, name: str, aside: Aside | None = None) -> Viewpoint:
    """Return the view of the fixed camera `name`, with the arm where `robot` is, or at one of `aside_poses`."""
    T = robot.arm.profile.cameras[name].T_base_camera
    robot = robot if aside is None else _aside(robot.arm, aside)
    return Viewpoint(T[:3, 3], T[:3, 3] + T[:3, 2], robot.joints, T, name, aside, robot)


def fixed_views(robot: Silhouette) -> list[Viewpoint]:
    """Return every fixed camera's views. An arm that holds something stays where it is."""
    poses = aside_poses(robot.arm) if robot.arm.profile.cameras and robot.held is None else {}
    moves = [aside for aside, joints in poses.items() if np.abs(joints - robot.joints).max() > AT_POSE_TOLERANCE]
    return [fixed_view(robot, name, aside) for name in robot.arm.profile.cameras for aside in (None, *moves)]


@lru_cache(maxsize=CACHED_ARMS)
def aside_poses(arm: Arm) -> dict[Aside, Array]:
    """Return the joints at home, and with the first joint turned from there to the robot's left and right."""
    home, (low, high) = arm.profile.home, arm.profile.joints[0].range
    angles = np.clip(home[0] + np.array([ASIDE_TURN, -ASIDE_TURN]), low + LIMIT_MARGIN, high - LIMIT_MARGIN)
    left, right = (np.append(angle, home[1:]) for angle in angles)
    turn = arm.tool_pose(left)[:3, :3] @ arm.tool_pose(home)[:3, :3].T
    if turn[1, 0] < turn[0, 1]:  # this arm's first joint turns clockwise
        left, right = right, left
    return {"home": home, "left": left, "right": right}


@lru_cache(maxsize=12)
def _aside(arm: Arm, aside: Aside) -> Silhouette:
    return Silhouette(arm, aside_poses(arm)[aside], arm.profile.gripper.max_width)
