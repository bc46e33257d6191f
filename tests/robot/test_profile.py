"""Profiles that extend others, and robots whose URDF has no sliding fingers."""

import numpy as np
import pytest
from helpers import PLAIN, PROFILE

import surehand as sh
from surehand.robot.arm import arm_for
from surehand.robot.profile import BUILT_IN
from surehand.sim_envs.scenes.scene_check import check_scene

LENS = "image_width: 640\nimage_height: 480\ncamera_matrix: {data: [500, 0, 320, 0, 500, 240, 0, 0, 1]}\n"
BOX = "{ low = [0.45, 0.05, 0.0], high = [0.55, 0.15, 0.1] }"
BARE_HOME = (2.35, -2.41, 1.97, -1.51, -1.21, -2.29)


def written(folder, text, name="cell.toml"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def test_tables_merge_key_by_key_and_lists_are_replaced(tmp_path):
    written(tmp_path, f'extends = "Panda"\nfixtures = [{BOX}]\n[motion]\ntool_speed = 0.5', "shared/base.toml")
    cell = written(tmp_path, 'extends = "shared/base.toml"\nfixtures = []\n[motion]\ncontact_force = 8.0')
    motion = PROFILE.motion.model_copy(update={"tool_speed": 0.5, "contact_force": 8.0})
    assert sh.load_profile(cell) == PROFILE.model_copy(update={"motion": motion})


def test_a_path_is_relative_to_the_file_that_gives_it(tmp_path):
    written(tmp_path, LENS, "shared/lens.yaml")
    written(tmp_path, 'extends = "panda"\nurdf = "arm.urdf"\n[camera]\nintrinsics = "lens.yaml"', "shared/base.toml")
    profile = sh.load_profile(written(tmp_path, 'extends = "../shared/base.toml"', "cells/one.toml"))
    assert profile.urdf == str(tmp_path.resolve() / "shared" / "arm.urdf")
    assert (profile.camera.width, profile.camera.optics.K[0][0]) == (640, 500)

    typed = 'extends = "shared/base.toml"\n[camera]\nwidth = 160\nheight = 120\nfocal_px = 115.0'
    camera = sh.load_profile(written(tmp_path, typed)).camera
    assert (camera.width, camera.optics) == (160, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "xarm"', "Did you mean 'xarm6'"),
        ('extends = "gone.toml"', "cell.toml: extends: Cannot read .*gone.toml"),
        ('extends = ["panda"]', "one built-in name or one path"),
        ('extends = "cell.toml"', r"circle \(cell.toml -> cell.toml\)"),
        ('extends = "other.toml"', r"circle \(cell.toml -> other.toml -> cell.toml\)"),
        ('[motion]\ntool_speed = 0.5\nextends = "panda"', r"inside the table \[motion\]"),
        ('extends = "panda"\n[motion]\ntool_sped = 0.5', "motion.tool_sped: unknown key"),
        ('extends = "xarm6"\nnever_collide = []', r'touch each other: .*\["link_base", "link1"\]'),
        ('extends = "panda"\n[gripper]\ntool_quaternion = [0, 0, 0.707, 0.707]', "tool frame's y axis"),
        ('extends = "xarm6"\n[gripper]\nfinger_joints = ["drive_joint", "left_finger_joint"]', "finger_boxes"),
        ('extends = "xarm6"\n[gripper]\nlink = "link5"', "joint6 must be a revolute joint .* between"),
        (f'extends = "xarm6"\n[gripper]\nfinger_boxes = [{BOX}]', "least y must be 0"),
        (f'extends = "panda"\n[gripper]\npalm_boxes = [{BOX}]', "or else finger_boxes"),
        ('extends = "panda"\n[bin]\nhigh = [0.48, -0.2, 0.08]', "bin overlaps the workspace"),
        ('extends = "panda"\nurdf = "cell.toml"', "Cannot load .* as a URDF"),
        ('extends = "panda"\nurdf = "arm.xacro"', "Expand it first"),
        ('extends = "panda"\nurdf = "meshless.urdf"', "link0.obj, which was not found"),
        ('extends = "panda"\n[workspace]\nlow = [0.7, -0.3, 0.0]', "Give a scene file or your own task"),
    ],
)
def test_a_mistake_names_its_cause(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("surehand.sim_envs.factory.MAX_CELL_ATTEMPTS", 2)
    written(tmp_path, 'extends = "cell.toml"', "other.toml")
    written(tmp_path, '<robot xmlns:xacro="http://wiki.ros.org/xacro"><xacro:arm/></robot>', "arm.xacro")
    written(tmp_path, PROFILE.urdf_path().read_text(), "meshless.urdf")
    with pytest.raises(sh.InputError, match=message):
        sh.sim(profile=written(tmp_path, text)).capture()


def test_new_keys_stay_out_of_the_dump_that_certificates_hash():
    assert set(PROFILE.gripper.model_dump()) == {
        *("link", "tool_position", "tool_quaternion", "finger_joints", "max_width", "speed"),
        *("max_force", "grip_force", "pad_size", "finger_reach"),
    }


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_keep_out_box_is_an_obstacle_but_no_solid(tmp_path, engine):
    profile = sh.load_profile(written(tmp_path, f'extends = "panda"\n[safety]\nkeep_out = [{BOX}]'))
    assert profile.obstacles == [*PROFILE.obstacles, *profile.safety.keep_out]
    robot = sh.sim(PLAIN, profile=profile, engine=engine)  # its can stands inside the box
    robot.wait(0.3)
    np.testing.assert_allclose(robot.truth().placed()[0].T_base_object[:3, 3], (0.5, 0.1, 0), atol=0.002)


def test_a_scene_that_a_fixture_is_in_the_way_of_is_drawn_again(tmp_path):
    profile = sh.load_profile(written(tmp_path, f'extends = "panda"\nfixtures = [{BOX}]'))
    scenes = [(sh.sim("clear", seed).scene, sh.sim("clear", seed, profile=profile).scene) for seed in range(6)]
    for _, own in scenes:
        check_scene(own, profile)
    assert {usual == own for usual, own in scenes} == {True, False}


def bare_arm():
    """A URDF with no gripper and an offset wrist, of about a UR5e's size, in bars along its links."""
    quarter = np.pi / 2
    origins = [
        ((0, 0, 0.16), 0),
        ((0, 0, 0), quarter),
        ((-0.425, 0, 0), 0),
        ((-0.39, 0, 0.13), 0),
        ((0, -0.1, 0), quarter),
        ((0, 0.1, 0), -quarter),
    ]
    bars = [
        ("0 0 0.05", "0.1 0.1 0.1"),
        ("0 0 0", "0.1 0.1 0.1"),
        ("-0.21 0 0.13", "0.42 0.07 0.07"),
        ("-0.2 0 0", "0.39 0.06 0.06"),
        ("0 0 0", "0.06 0.06 0.06"),
        ("0 0 0", "0.06 0.06 0.06"),
        ("0 0 -0.02", "0.05 0.05 0.04"),
    ]
    inertia = '<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>'
    parts = [
        f'<link name="l{n}"><inertial><mass value="1.5"/>{inertia}</inertial>'
        f'<visual><geometry><mesh filename="package://nowhere/l{n}.dae"/></geometry></visual>'
        f'<collision><origin xyz="{at}"/><geometry><box size="{size}"/></geometry></collision></link>'
        for n, (at, size) in enumerate(bars)
    ]
    parts += [
        f'<joint name="j{n}" type="continuous"><parent link="l{n}"/><child link="l{n + 1}"/><axis xyz="0 0 1"/>'
        f'<origin xyz="{x} {y} {z}" rpy="{roll} 0 0"/></joint>'
        for n, ((x, y, z), roll) in enumerate(origins)
    ]
    flange = '<link name="tool0"/><joint name="flange" type="fixed"><parent link="l6"/><child link="tool0"/></joint>'
    return f'<robot name="bare">{"".join(parts)}{flange}</robot>'


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_an_arm_with_no_gripper_in_its_urdf_delivers(tmp_path, engine):
    written(tmp_path, bare_arm(), "bare.urdf")
    limits = "range = [-6.28, 6.28], velocity = 3.14, acceleration = 10, jerk = 500, effort = 100"
    joints = (f'{{ name = "j{n}", {limits}, home = {q} }}' for n, q in enumerate(BARE_HOME))
    text = f"""
        extends = "{(BUILT_IN / "xarm6.toml").as_posix()}"
        urdf = "bare.urdf"
        never_collide = []
        joints = [{", ".join(joints)}]
        [gripper]
        link = "tool0"
        palm_boxes = [{{ low = [-0.035, -0.05, -0.162], high = [0.035, 0.05, -0.047] }}]
    """
    robot = sh.sim(PLAIN, profile=written(tmp_path, text), engine=engine)
    assert arm_for(robot.profile).hand_skin[:, 2].min() < -0.15
    assert sh.score(robot, sh.Controller(robot).run(PLAIN.instruction)).success
