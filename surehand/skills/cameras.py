"""Shows given points with whichever camera sees them best, for the checks that picks and deliveries make."""

from dataclasses import replace

import numpy as np

from surehand.perception.analysis.vantages import aside_poses
from surehand.perception.analysis.viewpoints import depths_from
from surehand.perception.geometry.silhouette import Silhouette
from surehand.perception.view import glance
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths
from surehand.robot.protocol import Robot, capture_with
from surehand.robot.values import Box
from surehand.skills.motion.close_looks import back_to_depth_range
from surehand.skills.motion.planner import Leg, Planner
from surehand.skills.situation import Situation

MAX_POINTS = 48  # of the points to show, only this many are tested
WORTHWHILE_SHARE = 0.1  # the arm moves out of the way only if a camera then sees this much more of the points
SURFACE_TOLERANCE = 0.01  # a solid that a line of sight meets within this share of its length is the point's support


def frame_of(robot: Robot, situation: Situation, points: Array, holding: bool = True) -> Frame:
    """Take a frame with the camera that best shows points (N, 3), without moving.

    A fixed camera's frame comes back with no depth on the robot. Pass `holding=False` once the fingers have let go of
    an object that the belief still has in the gripper.
    """
    if not situation.profile.cameras:
        return robot.capture()
    body = situation.silhouette(robot.state())
    body = body if holding else replace(body, held=None)
    worth = {name: share / np.sqrt(far) for name, (share, far) in _prospects(situation, body, points).items()}
    camera = max(worth, key=worth.__getitem__)
    frame = capture_with(robot, camera)
    return frame if camera is None else glance(frame, situation.arm, body).frame


def share_in_view(situation: Situation, joints: Array, points: Array) -> float:
    """Return the share of points (N, 3) that the best camera should show, with an empty gripper at `joints`."""
    body = Silhouette(situation.arm, joints, situation.profile.gripper.max_width)
    return max(share for share, _ in _prospects(situation, body, points).values())


def clear_the_view(situation: Situation, planner: Planner, joints: Array, points: Array) -> Leg | None:
    """Plan a motion of the empty gripper from `joints` after which a camera sees points (N, 3) better, if one helps.

    A wrist camera backs away to beyond its near limit. An arm without one moves out of the fixed cameras' way.
    """
    if situation.profile.camera is not None:
        return back_to_depth_range(planner, joints, points)
    now = share_in_view(situation, joints, points)
    goals = sorted(aside_poses(situation.arm).values(), key=lambda goal: np.abs(goal - joints).max())
    shares = [share_in_view(situation, goal, points) for goal in goals]
    least = max(now + WORTHWHILE_SHARE, max(shares) - WORTHWHILE_SHARE)
    legs = (planner.transit(joints, goal) for goal, share in zip(goals, shares, strict=True) if share >= least)
    return next(filter(None, legs), None)


def _prospects(situation: Situation, body: Silhouette, points: Array) -> dict[str | None, tuple[float, float]]:
    """Return the share of the points that each camera should show, and their distance. None is the wrist camera."""
    profile, found = situation.profile, {}
    points = points[np.linspace(0, len(points) - 1, min(len(points), MAX_POINTS)).astype(int)]
    poses: dict[str | None, Array] = {None: body.arm.camera_pose(body.joints)} if profile.camera else {}
    for name, T in (poses | {name: camera.T_base_camera for name, camera in profile.cameras.items()}).items():
        shown = depths_from(situation.space, points, T[None], [None if name is None else body])[0] > 0
        for solid in profile.solids:
            if not solid.contains(T[:3, 3]):  # a fixture around a camera stands for its bracket
                shown &= ~_blocks(solid, points, T[:3, 3])
        found[name] = float(shown.mean()), float(lengths(points - T[:3, 3]).mean())
    return found


def _blocks(box: Box, points: Array, eye: Array) -> Array:
    """Return which of the lines from points (N, 3) to `eye` pass through the box."""
    steps = eye - points
    a, b = ((side - points) / np.where(steps == 0, 1e-12, steps) for side in np.array([box.low, box.high]))
    return np.maximum(np.minimum(a, b).max(axis=1), SURFACE_TOLERANCE) < np.minimum(np.maximum(a, b).min(axis=1), 1)
