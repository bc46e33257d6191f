"""Chooses camera poses whose views of a board determine the camera's mount."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import qmc

from surehand.calibration.board import Board
from surehand.robot.arm import with_roll_of
from surehand.robot.frame import Frame, project
from surehand.robot.poses import Array, invert, look_at, transform, yawed
from surehand.skills.motion.planner import Planner

TILT_RANGE = np.radians([15, 38])  # from the board's normal; corners are hard to find at steeper angles
MAX_ROLL = np.radians(50)  # either way from the camera's present roll
MAX_FILL = 0.85  # share of the image's width and height that the board may span; the rest allows for mount error
DISTANCES = np.arange(0.15, 0.9, 0.02)  # metres
CANDIDATE_VIEWS = 300


def views_of(board: Board, T_base_board: Array, planner: Planner, joints: Array, frame: Frame) -> Iterator[Array]:
    """Yield joint positions, near the present positions, from which the whole board appears as large as is safe.

    The views follow a Halton sequence, so even the first few are well spread in all three rotations.
    """
    arm, half_image = planner.arm, np.array(frame.depth.shape[::-1]) / 2
    x, y = np.add(board.corners, 1) * board.square / 2
    outline = transform(T_base_board, np.array([(x, y, 0), (x, -y, 0), (-x, y, 0), (-x, -y, 0)]))
    centre, T_now = T_base_board[:3, 3], arm.camera_pose(joints)
    for around, lean, roll in qmc.Halton(3, scramble=False).random(CANDIDATE_VIEWS):
        tilt, turn = TILT_RANGE[0] + lean * np.ptp(TILT_RANGE), 2 * np.pi * around
        away = T_base_board[:3, :3] @ (np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), -np.cos(tilt))
        for distance in DISTANCES:
            T = with_roll_of(T_now, look_at(centre + distance * away, centre)) @ yawed(
                (0, 0, 0), MAX_ROLL * (2 * roll - 1)
            )
            if (np.abs(project(frame.K, T, outline)[0] - half_image) > MAX_FILL * half_image).any():
                continue
            goal = arm.solve(T @ invert(arm.T_tool_camera), joints)
            if goal is None:
                break
            if planner.gaps(goal[None])[0] > 0 and not arm.touches_itself(goal):
                yield goal
                break
