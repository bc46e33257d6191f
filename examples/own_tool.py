"""A tool of your own proposes options and runs them. This one looks at the table from behind.

cd examples && surehand run --task occluded --seed 0 --tools own_tool:LookFromBehind --without Look
"""

from collections.abc import Iterator

import numpy as np

import surehand as sh

# The camera's optical frame: beyond the middle of the table, looking down and back towards the robot.
T_BASE_CAMERA = np.array([[0, -0.940, -0.342, 0.66], [-1, 0, 0, 0], [0, 0.342, -0.940, 0.40], [0, 0, 0, 1]])


def route(situation: sh.Situation) -> sh.Trajectory | None:
    """Plan a collision-free motion that brings the camera to its pose."""
    return situation.trajectory_to(T_BASE_CAMERA @ np.linalg.inv(situation.profile.camera.T_tool_camera))


class LookFromBehind(sh.Tool):
    name = "LookFromBehind"
    description = "Move the camera to the far side of the table, and take a frame."

    def options(self, situation: sh.Situation) -> Iterator[sh.Option]:
        if situation.held is None and (trajectory := route(situation)) is not None:
            reveals = situation.reveals(T_BASE_CAMERA)  # the share of each uncertainty map that this view would show
            yield sh.Option(self.name, {}, trajectory.duration, "see the table from behind", reveals)

    def obstacle(self, situation: sh.Situation, arguments: sh.Arguments) -> str | None:
        return "The way there is not known to be clear." if route(situation) is None else None

    def run(self, robot: sh.Robot, situation: sh.Situation, arguments: sh.Arguments) -> sh.ToolResult:
        if not robot.follow(route(situation), max_force=20.0):
            situation.touched(robot.state())
            return sh.ToolResult("contact", "touched something on the way")
        situation.add_frame(robot.capture())
        return sh.ToolResult("seen", "took a frame from behind")
