"""The ray caster against MuJoCo's own."""

import mujoco
import numpy as np
import pytest

from surehand.robot.poses import look_at
from surehand.sim_envs.mujoco.rays import cast, cast_in_mujoco, ray_slopes

K, SHAPE = np.array([[60.0, 0, 41.3], [0, 64.0, 28.6], [0, 0, 1]]), (60, 80)
EVERY_SHAPE = """
<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  .3 0 0  0 .2 0  .05 .05 .25  .2 .2 .1"/></asset>
  <worldbody>
    <geom type="plane" size="0 0 1" pos="0 0 -.3"/>
    <body pos=".3 0 0" euler="10 20 30"><geom type="box" size=".1 .2 .05"/></body>
    <body pos="-.3 0 0" euler="40 0 10"><geom type="cylinder" size=".08 .15"/></body>
    <body pos="0 .3 0" euler="0 30 50"><geom type="ellipsoid" size=".15 .05 .1"/></body>
    <body pos="0 -.3 0"><geom type="sphere" size=".1"/></body>
    <body pos="0 0 .2" euler="70 10 0"><geom type="capsule" size=".05 .15"/></body>
    <body pos="-.1 -.1 -.1"><geom type="mesh" mesh="wedge"/></body>
    <body pos="0 0 .5"><geom type="box" size=".3 .3 .01" group="4"/></body>
  </worldbody>
</mujoco>
"""


@pytest.mark.parametrize("group", [0, 4, 5], ids=["every shape", "one pane", "nothing"])
def test_each_pixel_meets_what_mujoco_says_from_outside_among_and_inside_the_shapes(group):
    model = mujoco.MjModel.from_xml_string(EVERY_SHAPE)
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    mujoco.mj_kinematics(model, data)
    eyes = [*rng.uniform((-0.7, -0.7, -0.2), 0.7, (40, 3)), *(data.geom_xpos[1:] + 0.003)]
    for eye in eyes:
        T = look_at(eye, rng.uniform(-0.3, 0.3, 3))
        x, y = ray_slopes(K, SHAPE)
        ours = cast(model, data, group, T, x, y)
        theirs = cast_in_mujoco(model, data, group, T, *(slopes.ravel() for slopes in np.meshgrid(x, y)))
        assert np.array_equal(ours.geom, theirs.geom)
        assert np.allclose(ours.depth, theirs.depth, rtol=1e-6)
        assert np.allclose(ours.normal, theirs.normal, atol=1e-5)
