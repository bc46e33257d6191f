"""Hand-eye calibration by moving the camera around a board, through the `Robot` protocol alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from surehand.calibration.board import Board
from surehand.calibration.hand_eye import MIN_VIEWS, HandEyeFit, PosePair, fit_hand_eye
from surehand.errors import InputError, RobotError
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame, project
from surehand.robot.poses import UP, Array, invert, look_at, transform
from surehand.robot.protocol import Robot
from surehand.skills.hand_eye.board_views import views_of
from surehand.skills.hand_eye.keep_out import keep_out
from surehand.skills.motion.planner import Planner, follow

DEFAULT_VIEWS, MAX_VIEWS = 18, 100
SEARCH_HEIGHTS, SEARCH_STEP = (0.45, 0.35, 0.6), 0.2  # metres; the step is a share of the workspace's size
EXTRA_CLEARANCE = 0.02  # metres added around the gripper, since the camera's housing may not be where the profile says
MAX_JOINT_DRIFT = 5e-4  # radians that a joint may move while a frame is taken
MAX_SETTLE_FRAMES = 5  # frames to take while waiting for the arm to settle
MAX_PIXEL_ERROR = 1.0  # RMS reprojection error in a 640x480 image; more means blur, a bent board or a wrong K
MAX_BOARD_TILT = np.radians(45)
MAX_DEPTH_MISMATCH = 0.08  # relative difference between the board's distance from depth and from its corners


def calibrate_hand_eye(
    robot: Robot, board: Board, views: int = DEFAULT_VIEWS, on_view: Callable[[PosePair], None] | None = None
) -> HandEyeFit:
    """Find where the camera sits, in the frame of the profile's `gripper.link`.

    THE ROBOT MOVES, at the profile's approach speed, and returns to where it started. Start at home with an empty
    gripper, and the board fixed face up in a bare workspace. The profile's mount must be right to about 2 cm and 5
    degrees. `on_view` gets each view as it is taken. On contact or a fault the arm stops and stays where it is.
    """
    if not MIN_VIEWS <= views <= MAX_VIEWS:
        raise InputError(f"The number of views must be from {MIN_VIEWS} to {MAX_VIEWS}, not {views}.")
    robot.profile.wrist_camera()
    if board.is_symmetric:
        raise InputError(
            f"A {board.shape} chessboard looks the same after a half turn, so its pose is ambiguous. "
            "Use one with an odd and an even count of corners, such as 9x6, or a ChArUco board."
        )
    try:
        survey = _Survey(robot, board)
        pairs, missed = survey.tour(views, on_view)
    except BaseException:
        with suppress(Exception):  # the first fault is the one to report
            robot.stop()
        raise
    try:
        fit = fit_hand_eye(pairs)
    except InputError as error:
        lost = "".join(f" {name}: {why}." for name, why in list(missed.items())[:3])
        raise InputError(f"{error} The robot took {len(pairs)} usable views of {views}.{lost}") from None
    if len(pairs) < views:
        fit.notes.append(f"Only {len(pairs)} of {views} views could be reached and used.")
    if not survey.is_back:
        fit.notes.append("No clear way back was found, and the arm stands at its last view.")
    return replace(fit, dropped=missed | fit.dropped)


class _Survey:
    def __init__(self, robot: Robot, board: Board) -> None:
        self._robot, self._board, self._arm = robot, board, arm_for(robot.profile)
        self._start, self._frame = self._at_rest()
        self.is_back = True
        clearance = keep_out(self._frame, robot.profile)
        self._planner = Planner(self._arm, clearance, robot.state().gripper_width, slack=-EXTRA_CLEARANCE)
        if self._planner.gaps(self._start[None])[0] <= 0:
            raise InputError("The arm starts too near the table, or space that the camera cannot see. Move it home.")

    def tour(self, count: int, on_view: Callable[[PosePair], None] | None) -> tuple[list[PosePair], dict[str, str]]:
        """Visit the views. Return the usable views, and the reason why each other view was unusable."""
        pairs: list[PosePair] = []
        missed: dict[str, str] = {}
        try:
            T_base_board = self._locate()
        except InputError:
            self._go_back()
            raise
        goals = views_of(self._board, T_base_board, self._planner, self._robot.state().joints, self._frame)
        # The first batch is spread evenly. Later batches replace views that could not be reached or used.
        while len(missed) < count and (batch := list(islice(goals, count - len(pairs)))):
            while batch:
                here = self._robot.state().joints
                if not self._go(batch.pop(int(np.abs(np.subtract(batch, here)).max(axis=1).argmin()))):
                    continue
                name = f"view {len(pairs) + len(missed) + 1}"
                if isinstance(seen := self._look(name), str):
                    missed[name] = seen
                    continue
                pairs.append(seen)
                if on_view:
                    on_view(seen)
        self._go_back()
        return pairs, missed

    def _locate(self) -> Array:
        """Search for the board, and return `T_base_board` as estimated with the profile's mount."""
        seen, workspace = self._look(""), self._robot.profile.workspace
        for height in SEARCH_HEIGHTS:
            for step in ((0, 0), (0, 1), (0, -1), (-1, 0), (1, 0)):
                if isinstance(seen, str):
                    spot = np.append(workspace.center[:2] + SEARCH_STEP * workspace.size[:2] * step, 0.0)
                    goal = self._arm.aim(look_at(spot + height * UP, spot), self._start)
                    if goal is not None and self._go(goal):
                        seen = self._look("")
        if isinstance(seen, str):
            advice = self._board.advice([cv2.cvtColor(self._frame.rgb, cv2.COLOR_RGB2GRAY)])
            raise InputError(
                f"The robot looked over the workspace for a {self._board.shape} board, and {seen}. Lay it in the "
                f"middle; squares of under 10 pixels need a larger board. {advice}"
            )
        T_base_board = self._frame.T_base_camera @ seen.T_camera_board
        self._check_distance(seen.T_camera_board)
        if -T_base_board[2, 2] < np.cos(MAX_BOARD_TILT):
            raise InputError(
                f"By the profile's camera mount, the board is tilted {np.degrees(np.arccos(-T_base_board[2, 2])):.0f} "
                "degrees. Lay it flat, or correct the profile's camera.quaternion roughly first."
            )
        return T_base_board

    def _check_distance(self, T_camera_board: Array) -> None:
        """Check the square size against depth. A wrong size would misplace the board and every planned view."""
        points = transform(T_camera_board, self._board.points)
        pixels = np.rint(project(self._frame.K, np.eye(4), points)[0]).astype(int)
        inside = ((pixels >= 0) & (pixels < self._frame.depth.shape[::-1])).all(axis=1)
        ratios = self._frame.depth[pixels[inside, 1], pixels[inside, 0]] / points[inside, 2]
        if ratios.any() and abs((ratio := np.median(ratios[ratios > 0])) - 1) > MAX_DEPTH_MISMATCH:
            raise InputError(
                f"By the depth image the board's squares are {ratio * self._board.square:.4f} m wide, not "
                f"{self._board.square:g}. Measure them, and check the camera's intrinsics and depth scale."
            )

    def _go(self, goal: Array) -> bool:
        """Move to the joint positions `goal`. Return False if there is no collision-free path."""
        leg = self._planner.transit(self._robot.state().joints, goal)
        if leg is not None and not follow(self._robot, self._arm, [replace(leg, careful=True)]):
            raise RobotError(
                "The arm touched something, and has stopped where it is. Clear the workspace, list other obstacles "
                "as fixtures in the profile, and move the arm home."
            )
        return leg is not None

    def _go_back(self) -> None:
        self.is_back = self._go(self._start)

    def _look(self, name: str) -> PosePair | str:
        """Take a view from the present pose, or return the reason why it is unusable."""
        joints, self._frame = self._at_rest()
        sighting = self._board.find(cv2.cvtColor(self._frame.rgb, cv2.COLOR_RGB2GRAY))
        if sighting is None:
            return "the board was not found"
        T_camera_board, error = sighting.pose(self._frame.K)
        if error > MAX_PIXEL_ERROR * max(1.0, np.hypot(*self._frame.depth.shape) / 800):
            return f"the board's corners miss a flat grid by {error:.1f} px"
        # Use the joints, because the frame's camera pose depends on the mount that is being measured.
        T_base_link = self._arm.tool_pose(joints) @ invert(self._robot.profile.gripper.T_link_tool)
        return PosePair(name, T_base_link, T_camera_board)

    def _at_rest(self) -> tuple[Array, Frame]:
        for _ in range(MAX_SETTLE_FRAMES):
            before, frame, after = self._robot.state().joints, self._robot.capture(), self._robot.state().joints
            if np.abs(after - before).max() < MAX_JOINT_DRIFT:
                return after, frame
        raise RobotError("The arm keeps moving while the camera takes a frame. Let follow() return once it is at rest.")
