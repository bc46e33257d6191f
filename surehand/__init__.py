"""Surehand: a robot-arm controller that knows when it does not know.

The public API is the names in `__all__`, with the members that docs/api.md lists. Each name is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from surehand import gym_ids
from surehand.version import __version__ as __version__

gym_ids.register()

# The module that defines each public name.
_MODULE_OF = {
    "Action": "controller.gates.actions",
    "Arguments": "skills.tool",
    "Assessment": "controller.estimator.assessment",
    "Board": "calibration.board",
    "Controller": "controller.controller",
    "Frame": "robot.frame",
    "Goal": "goal",
    "Grasp": "perception.analysis.grasps",
    "Gripper": "robot.profile",
    "Guard": "robot.safety.guard",
    "InputError": "errors",
    "Learner": "controller.learning.learner",
    "OBSERVATION": "controller.gates.actions",
    "OPTION_FEATURES": "controller.gates.padded",
    "STATE_FEATURES": "controller.gates.padded",
    "OpenClipGrounder": "perception.grounding.open_vocabulary",
    "Option": "skills.tool",
    "PolicyLayout": "skills.policy.layout",
    "Question": "robot.operator",
    "Result": "controller.results.trace",
    "Robot": "robot.protocol",
    "RobotError": "errors",
    "RobotState": "robot.protocol",
    "Scene": "sim_envs.scenes.scene",
    "SceneObject": "sim_envs.scenes.scene",
    "SensorNoise": "sim_envs.sensors",
    "Situation": "skills.situation",
    "TeamScene": "sim_envs.team.scene",
    "LinkFaults": "team.mail.link",
    "Team": "team.team",
    "TeamAction": "team.gates.actions",
    "TEAM_OBSERVATION": "team.gates.actions",
    "Tool": "skills.tool",
    "ToolResult": "skills.tool",
    "Trajectory": "robot.trajectory",
    "calibrate_hand_eye": "skills.hand_eye.board_survey",
    "check_robot": "robot.conformance",
    "connect": "bridges.connect",
    "load_profile": "robot.profile",
    "load_scene": "sim_envs.scenes.scene_file",
    "replay": "team.recording.replay",
    "save_scene": "sim_envs.scenes.scene_file",
    "score": "sim_envs.scoring",
    "sim": "sim_envs.factory",
    "sim_team": "sim_envs.team.factory",
    "team_env": "sim_envs.team.env",
    "terminal_operator": "robot.operator",
}
__all__ = [
    "OBSERVATION",
    "OPTION_FEATURES",
    "STATE_FEATURES",
    "TEAM_OBSERVATION",
    "Action",
    "Arguments",
    "Assessment",
    "Board",
    "Controller",
    "Frame",
    "Goal",
    "Grasp",
    "Gripper",
    "Guard",
    "InputError",
    "Learner",
    "LinkFaults",
    "OpenClipGrounder",
    "Option",
    "PolicyLayout",
    "Question",
    "Result",
    "Robot",
    "RobotError",
    "RobotState",
    "Scene",
    "SceneObject",
    "SensorNoise",
    "Situation",
    "Team",
    "TeamAction",
    "TeamScene",
    "Tool",
    "ToolResult",
    "Trajectory",
    "calibrate_hand_eye",
    "check_robot",
    "connect",
    "load_profile",
    "load_scene",
    "replay",
    "save_scene",
    "score",
    "sim",
    "sim_team",
    "team_env",
    "terminal_operator",
]  # fmt: skip

if TYPE_CHECKING:  # type checkers and editors cannot follow `__getattr__`
    from surehand.bridges.connect import connect
    from surehand.calibration.board import Board
    from surehand.controller.controller import Controller
    from surehand.controller.estimator.assessment import Assessment
    from surehand.controller.gates.actions import OBSERVATION, Action
    from surehand.controller.gates.padded import OPTION_FEATURES, STATE_FEATURES
    from surehand.controller.learning.learner import Learner
    from surehand.controller.results.trace import Result
    from surehand.errors import InputError, RobotError
    from surehand.goal import Goal
    from surehand.perception.analysis.grasps import Grasp
    from surehand.perception.grounding.open_vocabulary import OpenClipGrounder
    from surehand.robot.conformance import check_robot
    from surehand.robot.frame import Frame
    from surehand.robot.operator import Question, terminal_operator
    from surehand.robot.profile import Gripper, load_profile
    from surehand.robot.protocol import Robot, RobotState
    from surehand.robot.safety.guard import Guard
    from surehand.robot.trajectory import Trajectory
    from surehand.sim_envs.factory import sim
    from surehand.sim_envs.scenes.scene import Scene, SceneObject
    from surehand.sim_envs.scenes.scene_file import load_scene, save_scene
    from surehand.sim_envs.scoring import score
    from surehand.sim_envs.sensors import SensorNoise
    from surehand.sim_envs.team.env import team_env
    from surehand.sim_envs.team.factory import sim_team
    from surehand.sim_envs.team.scene import TeamScene
    from surehand.skills.hand_eye.board_survey import calibrate_hand_eye
    from surehand.skills.policy.layout import PolicyLayout
    from surehand.skills.situation import Situation
    from surehand.skills.tool import Arguments, Option, Tool, ToolResult
    from surehand.team.gates.actions import TEAM_OBSERVATION, TeamAction
    from surehand.team.mail.link import LinkFaults
    from surehand.team.recording.replay import replay
    from surehand.team.team import Team


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"surehand has no {name!r}. It has: {', '.join(__all__)}.")
    return getattr(importlib.import_module(f"surehand.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
