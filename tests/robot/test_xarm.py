"""The second arm, in both engines and through the commands."""

import json
import pickle
from xml.etree.ElementTree import fromstring

import gymnasium as gym
import numpy as np
import pytest
from helpers import ARM, HIDDEN, PLAIN

import surehand as sh
from surehand.cli.main import main
from surehand.evaluation.eval_tables import replay_command
from surehand.evaluation.suite import Suite
from surehand.perception.analysis.grasps import antipodal
from surehand.robot.arm import arm_for
from surehand.robot.poses import invert, pose, transform
from surehand.robot.urdf import linked, origin_of, vector
from surehand.robot.values import Box

XARM = sh.load_profile("xarm6")


@pytest.mark.parametrize(("engine", "scene"), [("mujoco", HIDDEN), ("pybullet", PLAIN)])
def test_it_delivers(engine, scene):
    robot = sh.sim(scene, profile="xarm6", engine=engine, noise=sh.SensorNoise(force=0, force_bias=0))
    assert robot.state().joints.shape == (6,) and not robot.state().force.any()
    sh.check_robot(robot)
    assert sh.score(robot, sh.Controller(robot).run(scene.instruction)).success


@pytest.mark.parametrize(("newtons", "held"), [(9.0, True), (15.0, False)])
def test_it_holds_by_friction_alone(newtons, held):
    can = PLAIN.objects[0].model_copy(update={"friction": 0.25, "mass": newtons / 9.81})  # 2 x 0.25 x 25 N = 12.5 N
    robot = sh.sim(PLAIN.model_copy(update={"objects": (can,)}), profile="xarm6")
    first = sh.Controller(robot, "never", budget=2).run(PLAIN.instruction).calls[0]
    assert (first.tool, first.result.status) == ("PickUp", "held" if held else "slipped")


def test_a_task_is_as_hard_as_for_the_panda():
    assert sh.sim("occluded", 1, profile="xarm6").scene == sh.sim("occluded", 1).scene
    np.testing.assert_allclose(arm_for(XARM).camera_pose(XARM.home), ARM.camera_pose(ARM.profile.home), atol=0.001)


def linkage(angle):
    """The vertices of the left finger's three links in the tool frame, from the URDF's own joints and meshes."""
    joints = {linked(joint, "child"): joint for joint in fromstring(XARM.urdf_path().read_bytes()).findall("joint")}
    poses, parts = {XARM.gripper.link: invert(XARM.gripper.T_link_tool)}, {}
    for name in ("left_inner_knuckle", "left_outer_knuckle", "left_finger"):
        joint = joints[name]
        turn = pose((0, 0, 0), (*vector(joint.find("axis"), "xyz") * np.sin(angle / 2), np.cos(angle / 2)))
        poses[name] = poses[linked(joint, "parent")] @ origin_of(joint) @ turn
        stl = (XARM.urdf_path().parent / f"xarm_gripper/meshes/{name}.STL").read_bytes()[84:]
        corners = np.frombuffer(stl, [("normal", "3f4"), ("corners", "(3,3)f4"), ("spare", "u2")])["corners"]
        parts[name] = transform(poses[name], np.concatenate([*corners.swapaxes(0, 1), corners.mean(axis=1)]))
    return parts


@pytest.mark.parametrize("angle", np.linspace(0.05, 0.85, 9).round(2))
def test_the_boxes_enclose_the_real_linkage(angle):
    parts, gripper = linkage(angle), XARM.gripper
    points, slid = np.concatenate(list(parts.values())), (0, parts["left_finger"][:, 1].min(), 0)
    boxes = [(box, slid) for box in gripper.finger_boxes] + [(box, 0) for box in gripper.palm_boxes]
    grown = [Box(low=tuple(np.add(b.low, by) - 1e-4), high=tuple(np.add(b.high, by) + 1e-4)) for b, by in boxes]
    assert np.any([box.contains(points) for box in grown], axis=0).all()


@pytest.mark.usefixtures("no_charts")
def test_eval_plays_and_records_the_profile(tmp_path):
    options = ["--tasks", "helpers:plain", "--gates", "threshold", "--seeds", "0:1", "--workers", "1"]
    assert main(["eval", "--profile", "xarm6", *options, "--out", str(tmp_path)]) == 0
    row = json.loads((tmp_path / "episodes.jsonl").read_text())
    assert (row["profile"], row["success"], row["certified"]) == ("xarm6", True, False)
    assert "profile has changed" in row["certificate"]
    assert replay_command(row, {"profile": "xarm6"}).endswith("--profile xarm6")


def test_a_suite_carries_its_profile_to_workers_that_lack_the_file(tmp_path):
    (cell := tmp_path / "cell.toml").write_text('extends = "xarm6"\nname = "cell"')
    suite = Suite.checked(["clear"], ["threshold"], range(1), "mujoco", {"profile": str(cell)})
    before = suite.dependencies()
    cell.write_text('extends = "xarm6"\nname = "cell"\nsmallest_object = 0.02')
    assert Suite.checked(["clear"], ["threshold"], range(1), "mujoco", suite.settings).dependencies() != before
    cell.unlink()
    assert pickle.loads(pickle.dumps(suite)).robot("clear", 0).profile.name == "cell"


def test_an_environment_takes_a_profile(tmp_path):
    (tmp_path / "cell.toml").write_text('extends = "xarm6"\n[camera]\nwidth = 160\nheight = 120\nfocal_px = 115.0')
    env = gym.make("Surehand/Clear-v0", profile=tmp_path / "cell.toml", raw=True)
    observation, _ = env.reset(seed=0)
    assert observation["depth"].shape == (120, 160) and observation in env.observation_space


def test_behind_a_wall_at_the_end_of_its_reach_it_needs_the_least_standoff():
    robot = sh.sim("occluded", 113, profile="xarm6")
    assert sh.score(robot, sh.Controller(robot, budget=3).run(robot.scene.instruction)).success
    usual = XARM.model_copy(update={"motion": XARM.motion.model_copy(update={"least_standoff": None})})
    robot = sh.sim("occluded", 113, profile=usual)
    assert sh.Controller(robot, budget=3).run(robot.scene.instruction).outcome == "gave_up"


def test_a_slanted_fingertip_hangs_no_lower_than_an_upright_one():
    block = np.mgrid[0.48:0.52:9j, -0.02:0.02:9j, 0:0.04:9j].reshape(3, -1).T
    grasps = list(antipodal(block, XARM.gripper, 0.0, np.radians([0, 50, -70]), 4))
    corners = np.array([(x, 0, 0.0135) for x in (-0.016, 0.016)])
    lowest = [transform(grasp.T_base_tool, corners)[:, 2].min() for grasp in grasps]
    assert min(lowest) == pytest.approx(0.004)
