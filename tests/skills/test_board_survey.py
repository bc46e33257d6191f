import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import PROFILE, Wrapper, thing

import surehand as sh
from surehand.calibration.board import Board
from surehand.calibration.hand_eye import PosePair
from surehand.cli.main import main
from surehand.robot.poses import angle_between, invert
from surehand.robot.profile import BUILT_IN
from surehand.sim_envs.rehearsal import board_cell, knocked
from surehand.skills.hand_eye.board_survey import calibrate_hand_eye
from surehand.skills.hand_eye.keep_out import keep_out

CHESS, CHARUCO = Board(), Board((6, 4), 0.04, 0.03, "4X4_50")
MOUNT = knocked(PROFILE, 0.015, np.radians(3), seed=1)
TOWER = thing("tower", "blue box", (0.42, 0.22), size=(0.08, 0.06, 0.27))


def assert_recovered(T_tool_camera, true=MOUNT):
    assert np.linalg.norm(T_tool_camera[:3, 3] - true[:3, 3]) < 0.002
    assert np.degrees(angle_between(T_tool_camera, true)) < 0.3


@pytest.mark.parametrize(("board", "engine"), [(CHESS, "pybullet"), (CHARUCO, "mujoco")])
def test_a_knocked_camera_is_found_through_the_protocol_alone_and_nothing_is_touched(board, engine):
    robot = board_cell(PROFILE, board, MOUNT, 1, engine, (TOWER,))

    def follow(trajectory, max_force):
        return robot.follow(trajectory, 2.0)  # the lightest touch ends the calibration

    fit = calibrate_hand_eye(Wrapper(robot, follow=follow), board, views=10)
    assert_recovered(invert(PROFILE.gripper.T_link_tool) @ fit.T_gripper_camera)
    assert len(fit.residuals) == 10
    assert np.allclose(robot.state().joints, PROFILE.home, atol=0.005)
    assert np.allclose(robot.truth().placed()[0].center[:2], TOWER.position, atol=0.001)


def test_the_air_over_a_thing_or_over_unseen_table_is_kept_clear():
    frame = board_cell(PROFILE, CHESS, MOUNT, objects=(TOWER,)).capture()
    over_tower, over_board = np.array([[[0.42, 0.22, 0.2, 0.01]], [[0.5, -0.05, 0.2, 0.01]]])
    assert keep_out(frame, PROFILE).of(over_tower[None]) < 0 < keep_out(frame, PROFILE).of(over_board[None])
    assert keep_out(replace(frame, depth=0 * frame.depth), PROFILE).of(over_board[None]) < 0


def test_an_interrupted_overwrite_keeps_the_earlier_poses(tmp_path, monkeypatch):
    def fails_after_one_view(robot, board, views, on_view):
        on_view(PosePair("1", np.eye(4), np.eye(4)))
        raise sh.RobotError("The link was lost.")

    monkeypatch.setattr("surehand.skills.hand_eye.board_survey.calibrate_hand_eye", fails_after_one_view)
    (tmp_path / "wrist.poses.csv").write_text("earlier")
    assert main(["calibrate", "hand-eye", "--robot", "panda", "--out", str(tmp_path / "wrist.calib"), "--overwrite"])
    assert (tmp_path / "wrist.poses.csv.before-overwrite/1/wrist.poses.csv").read_text() == "earlier"


def test_the_rehearsal_says_what_it_is_and_its_files_load(tmp_path, capsys):
    out = tmp_path / "wrist.calib"
    flags = ["--knock-mm", "15", "--knock-degrees", "3", "--seed", "1", "--views", "8", "--out", str(out), "--json"]
    assert main(["calibrate", "hand-eye", "--robot", str(BUILT_IN / "panda.toml"), *flags]) == 0
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert (found["simulated"], found["base_frame"], found["gripper_frame"]) == (True, "panda_link0", "panda_hand")
    assert "rehearsal" in printed.err
    assert "rehearsal" in out.read_text()

    lines = (BUILT_IN / "panda.toml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith(("position", "quaternion")))
    (tmp_path / "cell.toml").write_text(text.replace("[camera]", '[camera]\nhand_eye = "wrist.calib"'))
    profile = sh.load_profile(tmp_path / "cell.toml")
    assert_recovered(profile.camera.T_tool_camera)

    def table_heights(believed):
        frame = sh.sim(sh.Scene(instruction="the red can"), profile=believed, mount=MOUNT).capture()
        return np.median(np.abs(frame.points()[60:140, 100:220, 2]))

    assert table_heights(profile) < 0.003 < 0.008 < table_heights(PROFILE)
    assert main(["calibrate", "hand-eye", "--poses", str(tmp_path / "wrist.poses.csv"), "--json"]) == 0
    assert np.allclose(json.loads(capsys.readouterr().out)["T_gripper_camera"], found["T_gripper_camera"], atol=1e-6)


def test_a_view_in_which_the_board_is_hidden_is_named_and_replaced():
    robot, frames = board_cell(PROFILE, CHESS, MOUNT), []

    def capture():
        frames.append(frame := robot.capture())
        return replace(frame, rgb=0 * frame.rgb) if len(frames) == 5 else frame

    fit = calibrate_hand_eye(Wrapper(robot, capture=capture), CHESS, views=6)
    assert (list(fit.dropped.values()), len(fit.residuals)) == (["the board was not found"], 6)


def test_contact_stops_the_arm_for_good():
    robot, calls = board_cell(PROFILE, CHESS), []
    wrapped = Wrapper(robot, follow=lambda *_: calls.append("follow"), stop=lambda: calls.append("stop"))
    with pytest.raises(sh.RobotError, match="touched something"):
        calibrate_hand_eye(wrapped, CHESS)
    assert calls == ["follow", "stop"]


@pytest.mark.parametrize(
    ("told", "message"),
    [
        (Board((8, 6)), "same after a half turn"),
        (Board((9, 6), 0.03), r"squares are 0\.02[45]\d m wide"),
        (CHARUCO, "board was not found"),
    ],
)
def test_the_wrong_board_is_refused_with_the_arm_back_at_home(told, message):
    robot = board_cell(PROFILE, CHESS)
    with pytest.raises(sh.InputError, match=message):
        calibrate_hand_eye(robot, told)
    assert np.allclose(robot.state().joints, PROFILE.home, atol=0.005)


def test_a_certificate_does_not_mistake_a_knocked_camera_for_the_usual_one():
    assert "15.0 mm and 3.00 degrees" in sh.sim(mount=MOUNT).identity
    with pytest.raises(sh.InputError, match="rigid"):
        sh.sim(mount=np.eye(3))
