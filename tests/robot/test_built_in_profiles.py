"""The FR3 and UR5e profiles, and the camera presets."""

import numpy as np
import pytest
from helpers import ARM, HIDDEN, PLAIN, PROFILE

import surehand as sh
from surehand.robot.arm import LIMIT_MARGIN, arm_for
from surehand.robot.trajectory import time_scaled

LENS = "image_width: 640\nimage_height: 480\ncamera_matrix: {data: [500, 0, 320, 0, 500, 240, 0, 0, 1]}\n"


def camera_of(folder, keys, base="panda"):
    (folder / "cell.toml").write_text(f'extends = "{base}"\n[camera]\n{keys}')
    return sh.load_profile(folder / "cell.toml").camera


@pytest.mark.parametrize("name", ["fr3", "ur5e"])
@pytest.mark.parametrize(("engine", "scene"), [("mujoco", HIDDEN), ("pybullet", PLAIN)])
def test_the_arm_delivers(name, engine, scene):
    robot = sh.sim(scene, profile=name, engine=engine)
    assert sh.score(robot, sh.Controller(robot).run(scene.instruction)).success


@pytest.mark.parametrize("name", ["fr3", "ur5e"])
def test_the_home_view_is_the_pandas(name):
    profile = sh.load_profile(name)
    np.testing.assert_allclose(arm_for(profile).camera_pose(profile.home), ARM.camera_pose(PROFILE.home), atol=0.002)


def test_the_ur5e_has_the_makers_dimensions():
    profile = sh.load_profile("ur5e")
    flange = arm_for(profile).tool_pose(np.zeros(6)) @ np.linalg.inv(profile.gripper.T_link_tool)
    np.testing.assert_allclose(flange[:3, 3], (0.425 + 0.3922, 0.1333 + 0.0996, 0.1625 - 0.0997), atol=1e-5)


def test_the_fr3_keeps_to_its_speed_limits_near_the_ends_of_its_ranges():
    """The limit is `sqrt(gain * distance to the end) - offset`, with the numbers of libfranka's rate_limiting.h."""
    gain, offset = np.array([12, 5.17, 7, 8, 34, 11, 34]), np.array([0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35])
    upper_ends = np.array([2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196])
    profile = sh.load_profile("fr3")
    for joint, distance in np.ndindex(7, 20):
        end = profile.per_joint("range")[:, 1] - LIMIT_MARGIN
        motion = time_scaled(np.array([end - 0.02 * 1.28**distance * np.eye(7)[joint], end]), profile)
        assert (motion.velocities <= np.sqrt(gain * (upper_ends - motion.positions)) - offset).all()


def test_a_hand_eye_file_may_name_a_renamed_link(tmp_path):
    (tmp_path / "mount.calib").write_text(
        "parameters: {calibration_type: eye_in_hand, robot_base_frame: fr3_link0, robot_effector_frame: fr3_hand,\n"
        "  tracking_base_frame: optical}\n"
        "transform: {translation: {x: 0.05, y: 0, z: 0.03}, rotation: {x: 0, y: 0, z: 0, w: 1}}"
    )
    np.testing.assert_allclose(camera_of(tmp_path, 'hand_eye = "mount.calib"', "fr3").position, (0.05, 0, -0.0734))


@pytest.mark.parametrize(
    ("preset", "degrees", "min_range", "housing"),
    [("d405", (87, 58), 0.07, (0.042, 0.042, 0.023)), ("D435", (69, 42), 0.28, (0.09, 0.025, 0.025))],
)
def test_a_preset_has_the_data_sheets_figures(tmp_path, preset, degrees, min_range, housing):
    camera = camera_of(tmp_path, f'preset = "{preset}"')
    field_of_view = 2 * np.degrees(np.arctan(np.array([camera.width, camera.height]) / 2 / camera.focal_px))
    np.testing.assert_allclose(field_of_view, degrees, atol=1)
    assert (camera.min_range, camera.housing, camera.position) == (min_range, housing, PROFILE.camera.position)


def test_the_d435s_housing_extends_to_the_right_of_its_colour_lens(tmp_path):
    camera = camera_of(tmp_path, 'preset = "d435"')
    centre = (np.linalg.inv(camera.T_tool_camera) @ camera.housing_pose(np.eye(4)))[:3, 3]
    np.testing.assert_allclose(centre, (0.0325, 0, -0.0135), atol=1e-9)


def test_explicit_keys_override_a_preset(tmp_path):
    small = camera_of(tmp_path, 'preset = "d435"\nwidth = 640\nheight = 480\nmin_range = 0.175')
    assert (small.width, small.height, round(small.focal_px), small.min_range) == (640, 480, 621, 0.175)
    (tmp_path / "lens.yaml").write_text(LENS)
    calibrated = camera_of(tmp_path, 'preset = "d435"\nintrinsics = "lens.yaml"')
    assert (calibrated.width, calibrated.focal_px, calibrated.min_range) == (640, 500, 0.28)
    (tmp_path / "cell.toml").rename(tmp_path / "base.toml")
    assert camera_of(tmp_path, 'preset = "d405"\nwidth = 424', "base.toml").K[:2, 2].tolist() == [211.5, 119.5]
    with pytest.raises(sh.InputError, match="Valid camera presets: d405, d435"):
        camera_of(tmp_path, 'preset = "d415"')
