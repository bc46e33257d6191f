"""Small tables with two Pandas that face each other. They share x from 0.49 to 0.73 m; the second reaches to 0.93."""

import math
from functools import cache

import surehand as sh
from surehand.robot.base_pose import BasePose
from surehand.robot.poses import yawed

ACROSS = BasePose(position=(1.22, 0.0), yaw=math.pi)
TRULY_ACROSS = yawed((1.223, -0.002, 0.0), math.pi + 0.002)


@cache
def panda(base=None, has_bin=True):
    usual = sh.load_profile("panda")
    return usual.model_copy(update={"base": base, "bin": usual.bin if has_bin else None})


def can(name, x, y, color="red", **more):
    return sh.SceneObject(name=name, kind="can", color=color, position=(x, y), size=(0.045, 0.045, 0.07), **more)


def table(instruction, *objects, bins=(True, False), senses_force=None):
    profiles = [panda(None, bins[0]), panda(ACROSS, bins[1])]
    scene = sh.Scene(instruction=instruction, objects=objects)
    return sh.sim_team(sh.TeamScene(scene, profiles, [yawed((0, 0, 0), 0), TRULY_ACROSS], senses_force))


def jobs(result):
    return [call.arguments["job"] for call in result.calls if call.tool == "Delegate"]
