"""The PyBullet engine: its pictures against MuJoCo's, its grasps against Coulomb's law, and its housekeeping."""

import copy
import gc
import subprocess
import sys

import numpy as np
import pybullet
import pytest
from helpers import ARM, HIDDEN, MISSING, PLAIN, PROFILE, position, scene, thing

import surehand as sh
from surehand.robot.poses import from_rotation, grasp_rotation, look_at, yawed
from surehand.robot.trajectory import time_scaled
from surehand.sim_envs.bullet.world import BulletWorld
from surehand.sim_envs.meshes.mesh import Mesh
from surehand.sim_envs.mujoco.world import MujocoWorld
from surehand.sim_envs.scenes.shapes import KINDS, Kind, Part

K, SHAPE = PROFILE.camera.K, (PROFILE.camera.height, PROFILE.camera.width)
HOME_VIEW = ARM.camera_pose(PROFILE.home)
EVERYTHING = scene(
    thing("box", "red box", (0.42, -0.24), yaw=0.4),
    thing("can", "green can", (0.42, -0.08), label={"color": "white", "facing": 3.0}),
    thing("ball", "blue ball", (0.42, 0.08)),
    thing("bottle", "yellow bottle", (0.42, 0.24)),
    thing("mug", "orange mug", (0.6, -0.24), yaw=2.0),
    thing("cover", "purple cover", (0.6, -0.1)),
    thing("beneath", "red box", (0.6, -0.1)),
    thing("shelf", "white shelf", (0.62, 0.08), fixed=True),
    thing("sheet", "white box", (0.6, 0.26), size=(0.12, 0.12, 0.001), fixed=True, transparent=True),
    thing("on sheet", "black can", on="sheet"),
)


def bullet(task, seed=0):
    return sh.sim(task, seed, engine="pybullet")


def move(robot, x, y, z, seconds=0.8):
    start = robot.state().joints
    goal = ARM.solve(from_rotation(grasp_rotation(-np.pi / 2, 0), (x, y, z)), start)
    return robot.follow(time_scaled(np.array([start, goal]), PROFILE, seconds), PROFILE.motion.contact_force)


def lifted(words="red can", force=25, **fields):
    """A robot that has gripped an object near its top and risen by 0.1 m, with no guard tripped."""
    item = thing("target", words, (0.5, 0.0), **fields)
    robot, z = bullet(scene(item)), item.extents[2] - 0.02
    assert move(robot, 0.5, 0, 0.22) and move(robot, 0.5, 0, z)
    robot.grip(0, force)
    assert move(robot, 0.5, 0, z + 0.1)
    robot.wait(0.2)
    return robot


@pytest.mark.parametrize("view", [HOME_VIEW, look_at((0.3, -0.1, 0.2), (0.5, 0, 0))])
def test_both_engines_draw_the_same_picture(view):
    off_centre = K + np.array([[0, 0, 7.3], [0, 12, -4.6], [0, 0, 0]])
    ours, theirs = (world(EVERYTHING, PROFILE).render(view, off_centre, SHAPE) for world in (BulletWorld, MujocoWorld))
    objects = theirs.index >= 0
    assert (ours.index != theirs.index).mean() < 0.003
    assert np.median(np.abs(ours.depth - theirs.depth)) < 5e-5  # half a pixel's error would make this 1 mm
    assert np.percentile(np.abs(ours.rgb - theirs.rgb)[objects], 98) < 0.08
    assert np.percentile(np.abs(ours.facing - theirs.facing), 98) < 0.05


def test_every_kind_stands_still():
    robot = bullet(EVERYTHING)
    robot.wait(2)
    assert {item.kind for item in EVERYTHING.objects} >= {"box", "can", "ball", "bottle", "mug", "cover", "shelf"}
    for now, then in zip(robot.truth().placed(), EVERYTHING.placed(), strict=True):
        assert now.T_base_object[:3, 3] == pytest.approx(then.T_base_object[:3, 3], abs=5e-4), now.item.name
    assert robot.truth().at_rest


def test_glass_gives_no_depth_and_stops_the_arm():
    pane = scene(thing("pane", "white box", (0.5, 0), size=(0.2, 0.2, 0.1), fixed=True, transparent=True))
    robot = bullet(pane)
    frame = robot.capture()
    column, row = frame.project(np.array([[0.5, 0, 0.1]]))[0][0].round().astype(int)
    assert frame.depth[row, column] == 0
    assert move(robot, 0.5, 0, 0.2) and not move(robot, 0.5, 0, 0.05, seconds=2)
    assert ARM.tool_pose(robot.state().joints)[2, 3] > 0.1


def test_a_mesh_is_drawn_as_it_is_and_rests_on_its_hull(monkeypatch):
    corners = np.array([(-1, -1, -1), (1, -1, -1), (1, 1, -1), (-1, 1, -1), (0, 0, 1)]) * 0.03
    pyramid = Mesh(corners, np.array([(0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)]))
    part = Part("mesh", (0.03,) * 3, (0, 0, 0.03), mesh=pyramid)
    monkeypatch.setitem(KINDS, "pyramid", Kind(lambda *size: [part], (0.06,) * 3, round=False))
    robot = bullet(scene(thing("target", "red pyramid", (0.5, 0))))
    robot.wait(0.5)
    frame, index = robot.photograph(look_at((0.5, 0, 0.3), (0.5, 0, 0)))
    assert position(robot, "target") == pytest.approx((0.5, 0, 0), abs=5e-4)
    assert frame.points()[(index == 0) & (frame.depth > 0), 2].mean() == pytest.approx(0.023, abs=0.004)


@pytest.mark.parametrize(
    ("mass", "friction", "force", "holds"), [(0.4, 0.05, 25, False), (0.8, 0.12, 25, False), (0.8, 0.12, 70, True)]
)
def test_friction_and_force_decide_whether_a_grasp_holds(mass, friction, force, holds):
    robot = lifted(mass=mass, friction=friction, force=force)
    assert position(robot, "target")[2] == pytest.approx(0.1 * holds, abs=0.005)
    assert robot.truth().bodies[0].touched == holds


@pytest.mark.parametrize(("words", "mass"), [("red can", 0.03), ("red can", 0.4), ("red mug", 0.15), ("red box", 0.2)])
def test_the_wrist_weighs_what_it_holds(words, mass):
    assert lifted(words, mass=mass)._world.force() / 9.81 == pytest.approx((0, 0, -mass), abs=0.01)


def test_the_fingers_collide_at_their_true_size():
    def stopped_at(engine):
        wall = thing("wall", "blue box", (0.5, 0.12), size=(0.1, 0.1, 0.05), fixed=True)
        robot = sh.sim(scene(wall), engine=engine)
        assert move(robot, 0.5, 0, 0.2) and move(robot, 0.5, 0, 0.04)
        assert not move(robot, 0.5, 0.025, 0.04, seconds=1.5)
        return ARM.tool_pose(robot.state().joints)[1, 3]

    assert stopped_at("pybullet") == pytest.approx(stopped_at("mujoco"), abs=5e-4)


def test_a_fork_in_mid_grasp_has_the_future_of_its_original():
    robot = lifted()
    fork, bystander = copy.deepcopy(robot), copy.deepcopy(robot)
    for each in (robot, fork):
        move(each, 0.45, 0.1, 0.25)
        each.grip(0.08, 25)
        each.wait(0.5)
    assert np.array_equal(position(robot, "target"), position(fork, "target"))
    assert np.array_equal(robot.capture().depth, fork.capture().depth)
    assert position(bystander, "target") == pytest.approx((0.5, 0, 0.1), abs=0.005)


def test_put_moves_an_object_and_a_snapshot_remembers_where_it_was():
    world = BulletWorld(PLAIN, PROFILE)
    before, snapshot = world.render(HOME_VIEW, K, SHAPE), world.snapshot()
    world.put(0, yawed((0.6, 0.2, 0), 1.0))
    assert copy.deepcopy(world).bodies()[0].T_base_object == pytest.approx(yawed((0.6, 0.2, 0), 1.0))
    assert not np.array_equal(world.render(HOME_VIEW, K, SHAPE).index, before.index)
    assert np.array_equal(world.render(HOME_VIEW, K, SHAPE, snapshot).rgb, before.rgb)


@pytest.mark.parametrize(("task", "outcome"), [(HIDDEN, "done"), (MISSING, "absent")])
def test_the_controller_succeeds(task, outcome):
    robot = bullet(task)
    result = sh.Controller(robot).run(robot.scene.instruction)
    assert (result.outcome, sh.score(robot, result).success) == (outcome, True)


def test_a_plain_episode_succeeds_and_its_seed_fixes_it():
    robots = [bullet(PLAIN, 3) for _ in range(2)]
    for robot in robots:
        assert sh.score(robot, sh.Controller(robot).run(robot.scene.instruction)).success
    first, second = ([body.T_base_object for body in robot.truth().bodies] for robot in robots)
    assert np.array_equal(first, second)


def test_a_dropped_world_frees_its_simulations():
    def connected():
        gc.collect()
        return sum(pybullet.isConnected(client) for client in range(1024))

    before, robot = connected(), bullet(PLAIN)
    robot.capture()
    assert connected() > before
    del robot
    assert connected() == before


def test_nothing_is_printed_on_stdout():
    code = "import copy, surehand as sh; copy.deepcopy(sh.sim('occluded', engine='pybullet')).capture()"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b""
