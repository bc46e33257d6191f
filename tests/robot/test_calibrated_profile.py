import re

import numpy as np
import pytest
import yaml
from helpers import PROFILE

import surehand as sh
from surehand.robot.formats.camera_file import write_camera
from surehand.robot.formats.mount_file import NamedMount, write_mount
from surehand.robot.lens import Lens
from surehand.robot.poses import pose, yawed
from surehand.robot.profile import BUILT_IN

LENS = Lens([[236, 0, 163], [0, 235, 117], [0, 0, 1]], [-0.05, 0.01, 0, 0, 0], size=(320, 240), frame="eye")
IN_TOOL = PROFILE.camera.T_tool_camera
IN_HAND = pose((0, 0, 0.1034)) @ IN_TOOL
CELL = re.sub(r"(?m)^(position|quaternion|width|height|focal_px) .*\n", "", (BUILT_IN / "panda.toml").read_text())
CELL = CELL.replace("[camera]", '[camera]\nintrinsics = "eye.yaml"\nhand_eye = "eye.calib"')
CELL = CELL.replace("[gripper]", '[gripper]\ntool_frame = "tcp"')


def cell(folder, T=IN_HAND, frame="panda_hand"):
    write_camera(folder / "eye.yaml", LENS)
    write_mount(folder / "eye.calib", NamedMount(T, frame, "eye", "panda_link0"))
    (folder / "cell.toml").write_text(CELL)
    return folder / "cell.toml"


@pytest.mark.parametrize(
    ("frame", "T"), [("tcp", IN_TOOL), ("panda_hand", IN_HAND), ("panda_link8", yawed((0, 0, 0), -np.pi / 4) @ IN_HAND)]
)
def test_a_mount_in_any_frame_of_the_gripper_comes_to_the_same(tmp_path, frame, T):
    assert np.allclose(sh.load_profile(cell(tmp_path, T, frame)).camera.T_tool_camera, IN_TOOL, atol=1e-6)


def test_a_calibrated_profile_runs_and_a_certificate_sees_what_its_files_hold(tmp_path):
    profile = sh.load_profile(cell(tmp_path))
    robot = sh.sim(profile=profile)
    frame = robot.capture()
    assert np.array_equal(profile.camera.lens.distortion, LENS.distortion)
    assert np.array_equal(frame.K, LENS.undistort(frame.rgb, frame.depth)[2])
    assert "camera pose" in sh.check_robot(robot)
    assert "-0.05,0.01" in profile.model_dump_json()
    assert not re.search("optics|frame|null", PROFILE.model_dump_json())


def test_the_mount_file_has_only_the_fields_of_easy_handeye2s_message(tmp_path):
    saved = yaml.safe_load(cell(tmp_path).with_name("eye.calib").read_text())
    frames = {"robot_base_frame", "robot_effector_frame", "tracking_base_frame", "tracking_marker_frame"}
    assert set(saved) == {"parameters", "transform"}
    assert set(saved["parameters"]) == {"name", "calibration_type", "freehand_robot_movement", *frames}
    assert saved["transform"]["translation"] == pytest.approx({"x": 0.05, "y": 0, "z": 0.0234})
    assert saved["transform"]["rotation"] == pytest.approx({"x": 0, "y": 0, "z": 0.5**0.5, "w": 0.5**0.5})


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("eye.calib", "panda_hand", "panda_link6", "not fixed to this gripper.*panda_link8"),
        ("eye.calib", "frame: eye", "frame: camera_link", "the images are in 'eye'"),
        ("eye.calib", "eye_in_hand", "eye_on_base", "on the wrist"),
        ("eye.calib", "x: 0.05", "x: 50", "Give metres"),
        ("eye.calib", "w: 0.7", "w: 7", "no unit quaternion"),
        ("eye.calib", "version: 1", "version: 2", "Upgrade"),
        ("cell.toml", "[camera]", "[camera]\nfocal_px = 230", "intrinsics replaces focal_px"),
        ("cell.toml", "eye.yaml", "other.yaml", "Cannot read"),
        ("cell.toml", "eye.calib", "eye.yaml", "no section parameters"),
    ],
)
def test_files_that_do_not_fit_the_profile_are_refused(tmp_path, name, old, new, message):
    path = cell(tmp_path).with_name(name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(sh.InputError, match=message):
        sh.load_profile(tmp_path / "cell.toml")


def test_the_mount_of_a_frame_that_is_not_optical_is_refused(tmp_path):
    with pytest.raises(sh.InputError, match="must be an optical frame"):
        sh.load_profile(cell(tmp_path, IN_HAND @ pose((0, 0, 0), (0.5, -0.5, 0.5, 0.5))))
