"""The outline of a `Robot` in docs/robot.md works, and reads only public members of the profile."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from helpers import ARM, PLAIN, PROFILE
from pydantic import BaseModel

import surehand as sh

DOCS = Path(__file__).parents[2] / "docs"
PUBLIC = dict(re.findall(r"(?m)^\| `(\w+)` \|([^|]*)\|", (DOCS / "api.md").read_text()))


class PublicOnly:
    """A part of a profile that refuses every member that docs/api.md does not list."""

    def __init__(self, part):
        self._part = part

    def __getattr__(self, name):
        assert name in re.findall(r"`(\w+)", PUBLIC[type(self._part).__name__]), name
        value = getattr(self._part, name)
        if name == "joints":
            return [PublicOnly(joint) for joint in value]
        return PublicOnly(value) if isinstance(value, BaseModel) else value


def driver_for(sim):
    def images():
        frame = sim.capture()
        return frame.rgb, frame.depth

    return SimpleNamespace(
        angles=lambda names: sim.state().joints[[int(name[-1]) - 1 for name in names]],
        gap=lambda: sim.state().gripper_width,
        force=lambda: sim.state().force,
        time=lambda: sim.state().time,
        images=images,
        link_pose=lambda link: ARM.tool_pose(sim.state().joints) @ np.linalg.inv(PROFILE.gripper.T_link_tool),
        move=lambda *motion: sim.follow(sh.Trajectory(*motion[:3]), motion[3]),
        grip=sim.grip,
        stop=sim.stop,
    )


def test_the_documented_robot_delivers_with_public_members_alone():
    names, sim = {}, sh.sim(PLAIN)
    exec(re.search(r"(?s)```python\n(.*?class MyRobot.*?)```", (DOCS / "robot.md").read_text())[1], names)
    own = names["MyRobot"](driver_for(sim), "panda")
    own.profile = PublicOnly(own.profile)
    methods = {name: getattr(own, name) for name in ("state", "capture", "follow", "grip", "stop")}
    result = sh.Controller(SimpleNamespace(profile=PROFILE, **methods)).run(PLAIN.instruction)
    assert sh.score(sim, result).success
