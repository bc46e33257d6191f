"""A tool of your own proposes options and runs them. This one reads a second, fixed camera.

cd examples && surehand run --task occluded --seed 0 --tools own_tool:CeilingCamera
"""

from collections.abc import Iterator

import numpy as np

import surehand as sh

# Optical frame: above the far edge of the table, looking down and back towards the robot.
T_BASE_CAMERA = np.array([[0, 0.866, -0.5, 0.8], [1, 0, 0, 0], [0, -0.5, -0.866, 0.52], [0, 0, 0, 1]])
HOME = sh.load_profile().home


class CeilingCamera(sh.Tool):
    name = "CeilingCamera"
    description = "Take a frame from the camera above the table. The arm does not move."

    def options(self, situation: sh.Situation) -> Iterator[sh.Option]:
        if np.abs(situation.joints - HOME).max() > 0.1:
            return  # elsewhere the arm would be in the picture, and be taken for an obstacle
        reveals = situation.reveals(T_BASE_CAMERA)  # the share of each uncertainty map that it would see anew
        yield sh.Option(self.name, arguments={}, seconds=0.2, purpose="see the table from behind", reveals=reveals)

    def run(self, robot: sh.Robot, situation: sh.Situation, arguments: sh.Arguments) -> sh.ToolResult:
        # The simulator's own method, and not public. In a real cell, build an sh.Frame from your camera's driver.
        frame, _ = robot.photograph(T_BASE_CAMERA)
        situation.add_frame(frame)
        return sh.ToolResult("seen", "took a frame from above")
