"""Where to put the camera so that views of a board determine its mount."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import qmc

from surehand.calibration.board import Board
from surehand.robot.arm import with_roll_of
from surehand.robot.frame import Frame, project
from surehand.robot.poses import Array, invert, look_at, transform, yawed
from surehand.skills.motion.planner import Planner

TILTS = np.radians([15, 38])  # from the board's normal; corners get hard to find beyond
ROLL = np.radians(50)  # either way from how the camera is turned now
FILL = 0.85  # of the image's half width and half height that the board may reach, which leaves room for a wrong mount
DISTANCES = np.arange(0.15, 0.9, 0.02)  # metres
CANDIDATES = 300


def views_of(board: Board, T_base_board: Array, planner: Planner, joints: Array, frame: Frame) -> Iterator[Array]:
    """Joints, near the present ones, from which the whole board shows as large as is safe.

    Any first few of them are well spread in all three rotations.
    """
    arm, half_image = planner.arm, np.array(frame.depth.shape[::-1]) / 2
    x, y = np.add(board.corners, 1) * board.square / 2
    outline = transform(T_base_board, np.array([(x, y, 0), (x, -y, 0), (-x, y, 0), (-x, -y, 0)]))
    centre, T_now = T_base_board[:3, 3], arm.camera_pose(joints)
    for around, lean, roll in qmc.Halton(3, scramble=False).random(CANDIDATES):
        tilt, turn = TILTS[0] + lean * np.ptp(TILTS), 2 * np.pi * around
        away = T_base_board[:3, :3] @ (np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), -np.cos(tilt))
        for distance in DISTANCES:
            T = with_roll_of(T_now, look_at(centre + distance * away, centre)) @ yawed((0, 0, 0), ROLL * (2 * roll - 1))
            if (np.abs(project(frame.K, T, outline)[0] - half_image) > FILL * half_image).any():
                continue
            goal = arm.solve(T @ invert(arm.T_tool_camera), joints)
            if goal is None:
                break
            if planner.gaps(goal[None])[0] > 0 and not arm.touches_itself(goal):
                yield goal
                break
