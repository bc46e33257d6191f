"""A simulated cell in which to rehearse a hand-eye calibration."""

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.calibration.board import Board
from surehand.robot.poses import Array, from_rotation, pose, unit, yawed
from surehand.robot.profile import Profile
from surehand.sim_envs.factory import sim
from surehand.sim_envs.rendering.poster import Poster
from surehand.sim_envs.scenes.scene import Scene, SceneObject
from surehand.sim_envs.sim_robot import SimRobot

MAX_YAW, MAX_OFFSET = 0.3, 0.03  # radians and metres by which a person may misplace the board
FACE_UP = pose((0, 0, 0), (1, 0, 0, 0))


def knocked(profile: Profile, metres: float, radians: float, seed: int) -> Array:
    """Return the profile's `T_tool_camera`, shifted and turned by these amounts in directions that the seed picks."""
    along, about = unit(np.random.default_rng(seed).normal(size=(2, 3)))
    turn = Rotation.from_rotvec(radians * about).as_matrix()
    return profile.wrist_camera().T_tool_camera @ from_rotation(turn, metres * along)


def board_cell(
    profile: Profile,
    board: Board,
    mount: Array | None = None,
    seed: int = 0,
    engine: str = "mujoco",
    objects: tuple[SceneObject, ...] = (),
) -> SimRobot:
    """Build a simulated robot with the board in the middle of its workspace. `mount` is the true `T_tool_camera`."""
    x, y, yaw = np.random.default_rng([seed, 1]).uniform(-1, 1, 3) * (MAX_OFFSET, MAX_OFFSET, MAX_YAW)
    centre = profile.workspace.center
    facing_base = np.arctan2(centre[1], centre[0]) - np.pi / 2
    T_base_sheet = yawed((centre[0] + x, centre[1] + y, 0.0), facing_base + yaw) @ FACE_UP
    scene = Scene(instruction="put the red can in the bin", objects=objects)  # every scene needs an instruction
    robot = sim(scene, seed, engine=engine, profile=profile, mount=mount)
    robot.poster = Poster(board.picture(), board.size[0], T_base_sheet)
    return robot
