import json

import numpy as np
import pytest
from folders import SHARED
from scipy.spatial.transform import Rotation

import surehand as sh
from surehand.calibration.hand_eye import PosePair, fit_fixed_camera, fit_hand_eye
from surehand.cli.main import main
from surehand.robot.formats.mount_file import read_fixed_mount, read_mount
from surehand.robot.formats.pose_file import read_poses, write_poses
from surehand.robot.poses import angle_between, from_rotation, invert, pose, quaternion_of, shifted, yawed

FRANKA = SHARED / "data" / "hand_eye" / "poses.csv"
MOUNT, BOARD = pose((0.05, -0.02, 0.04), (0.02, 0.03, 0.7, 0.71)), pose((0.5, 0.1, 0.0), (1, 0.2, 0, 0))


def turn(vector, position=(0, 0, 0)):
    return from_rotation(Rotation.from_rotvec(vector).as_matrix(), position)


def recorded(count=12, swing=(0.5, 0.5, 0.7), noise=1.0, seed=0, turns=None, mount=MOUNT):
    """Pairs of poses. At `noise` 1, the board's is off by 0.5 mm and 0.1 degrees an axis."""
    rng, pairs = np.random.default_rng(seed), []
    for vector in rng.uniform(-1, 1, (count, 3)) * swing if turns is None else turns:
        camera = BOARD @ turn(vector) @ pose(rng.uniform(-0.06, 0.06, 3) - (0, 0, 0.35))
        error = turn(rng.normal(0, 0.0017 * noise, 3), rng.normal(0, 0.0005 * noise, 3))
        pairs.append((camera @ invert(mount), invert(camera) @ BOARD @ error))
    return pairs


def fitted(pairs):
    return fit_hand_eye([PosePair(str(number), *pair) for number, pair in enumerate(pairs)])


def off(T, true=MOUNT):
    return np.linalg.norm(np.asarray(T)[:3, 3] - true[:3, 3]), np.degrees(angle_between(np.asarray(T), true))


def scaled(T, factor):
    return from_rotation(T[:3, :3], T[:3, 3] * factor)


def calibrate(capsys, *flags):
    status = main(["calibrate", "hand-eye", "--json", *map(str, flags)])
    printed = capsys.readouterr()
    assert status in (0, 2)
    return json.loads(printed.out) if status == 0 else printed.err


@pytest.mark.skipif(not FRANKA.exists(), reason=f"the real poses are not at {FRANKA}")
def test_the_real_franka_poses_give_their_authors_result(capsys):
    found = calibrate(capsys, "--poses", FRANKA)
    metres, degrees = off(
        found["T_gripper_camera"], pose((0.0482, 0.0096, -0.0365), (-0.0114, -0.0163, 0.7195, 0.6942))
    )
    assert metres < 0.003
    assert degrees < 1
    assert found["residual_m"] < 0.004
    assert (len(found["views"]), found["dropped"]) == (12, [])


@pytest.mark.parametrize("mount", [MOUNT, turn((0, 0, np.pi), (0.1, 0, 0))], ids=["quarter turn", "half turn"])
def test_exact_poses_give_the_exact_mount_even_with_half_turns_among_them(mount):
    turns = [(0, 0, 0), (0, 0, np.pi), (0.4, 0, 0), (0, 0.4, 0), (0.2, -0.3, 3.0), (0, 0, -np.pi / 2)]
    fit = fitted(recorded(noise=0, turns=turns, mount=mount))
    assert np.allclose(fit.T_gripper_camera, mount, atol=1e-8)
    assert np.allclose(fit.T_base_board, BOARD, atol=1e-8)
    assert fit.dropped == {}


def test_the_uncertainty_is_the_size_of_the_error_and_good_views_are_kept():
    fits = [fitted(recorded(seed=seed, noise=0.5)) for seed in range(12)]
    errors = [fit.T_gripper_camera[:3, 3] - MOUNT[:3, 3] for fit in fits]
    scores = [error @ np.linalg.solve(fit.covariance[:3, :3], error) for error, fit in zip(errors, fits, strict=True)]
    assert 0.6 < np.sqrt(np.mean(scores) / 3) < 1.4
    assert not any(fit.dropped for fit in fits)


def test_wrong_views_are_dropped_and_named():
    pairs = recorded()
    for row, error in ((1, pose((0.015, 0, 0))), (5, yawed((0, 0, 0), np.pi)), (6, turn((0.1, 0, 0))), (9, BOARD)):
        pairs[row] = pairs[row][0], pairs[row][1] @ error
    fit = fitted(pairs)
    assert list(fit.dropped) == ["1", "5", "6", "9"]
    assert "180 degrees" in fit.dropped["5"]
    assert fit.residuals["1"][0] == pytest.approx(0.015, abs=0.003)
    assert off(fit.T_gripper_camera)[0] < 0.002
    assert fit.residual_m < 0.001


HALF_TURNS = [Rotation.from_euler("xz", (x, z)).as_rotvec() for x in (0, np.pi) for z in (0, 0.5, 1, 1.5)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"count": 3}, "Too few views"),
        ({"swing": 0}, "rotations are too small"),
        ({"swing": 0.01, "noise": 0}, "rotations are too small"),
        ({"swing": (0.005, 0.005, 1)}, "one axis only"),
        ({"swing": (0.6, 0, 0), "noise": 0}, "one axis only"),
        ({"turns": HALF_TURNS}, "180-degree turns"),
        ({"swing": 0.09, "noise": 6, "count": 6}, "it is uncertain by"),
        ({"noise": 60}, "No mount fits"),
    ],
)
def test_motions_that_cannot_determine_the_mount_are_refused(settings, message):
    with pytest.raises(sh.InputError, match=message):
        fitted(recorded(**settings))


def test_a_second_axis_that_rests_on_one_wrong_view_is_refused():
    pairs = [*recorded(9, swing=(0, 0, 1)), *recorded(turns=[(0.5, 0, 0)], noise=50)]
    with pytest.raises(sh.InputError, match="cannot determine"):
        fitted(pairs)


def misordered(T):
    return pose(T[:3, 3], np.roll(quaternion_of(T), 1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, b: (g, invert(b)), "board's are inverted"),
        (lambda g, b: (invert(g), b), "gripper's are inverted"),
        (lambda g, b: (invert(g), invert(b)), "both poses are inverted"),
        (lambda g, b: (b, g), "changed places"),
        (lambda g, b: (misordered(g), b), "gripper's quaternions are read as w, x, y, z"),
        (lambda g, b: (misordered(g), misordered(b)), "all quaternions"),
        (lambda g, b: (scaled(g, 1000), b), "--millimetres gripper"),
        (lambda g, b: (scaled(g, 1000), scaled(b, 1000)), "--millimetres both"),
        (lambda g, b: (g, scaled(b, 1.25)), r"multiplied by 0\.(79|80)"),
    ],
)
def test_a_wrong_convention_is_named(mistake, message):
    with pytest.raises(sh.InputError, match=message):
        fitted([mistake(*pair) for pair in recorded()])


def test_a_camera_that_lags_by_a_view_is_named():
    grippers, boards = zip(*recorded(), strict=True)
    with pytest.raises(sh.InputError, match="the view before"):
        fitted(zip(grippers[1:], boards, strict=False))


def test_a_board_that_was_moved_halfway_is_refused():
    pairs = [(shifted(g, (0.02 * (n >= 6), 0, 0)), b) for n, (g, b) in enumerate(recorded())]
    with pytest.raises(sh.InputError, match=r"moved by (19|20|21) mm.* before 6"):
        fitted(pairs)


def test_an_untidy_file_gives_the_clean_result_and_it_is_saved_with_its_frames(tmp_path, capsys):
    path, out = tmp_path / "poses.csv", tmp_path / "wrist.calib"
    write_poses(path, recorded())
    clean = calibrate(capsys, "--poses", path, "--out", out, "--gripper-frame", "flange", "--camera-frame", "eye")
    saved = read_mount(out)
    assert (saved.gripper_frame, saved.camera_frame) == ("flange", "eye")
    assert np.allclose(saved.T_gripper_camera, clean["T_gripper_camera"], atol=1e-12)
    assert off(saved.T_gripper_camera)[0] < 0.002
    assert "--overwrite" in calibrate(capsys, "--poses", path, "--out", out)

    lines = path.read_text().replace(",", ";").replace(".", ",").upper().splitlines()
    path.write_text("\r\n".join(["Cell 4", "", *lines, lines[1]]), encoding="utf-16")
    untidy = calibrate(capsys, "--poses", path)
    assert untidy["T_gripper_camera"] == clean["T_gripper_camera"]
    assert "Skipped as a repeat of line 4: line 16." in untidy["notes"]

    write_poses(path, [(scaled(g, 1000), b) for g, b in recorded()])
    converted = calibrate(capsys, "--poses", path, "--millimetres", "gripper")
    assert np.allclose(converted["T_gripper_camera"], clean["T_gripper_camera"], atol=1e-6)


def test_bad_files_and_flags_are_named(tmp_path, capsys):
    path = tmp_path / "poses.csv"
    write_poses(path, recorded())
    assert "either --poses" in calibrate(capsys)
    assert "--square does nothing with --poses" in calibrate(capsys, "--poses", path, "--square", 0.03)
    text = path.read_text()
    path.write_text(text + ",".join(["0.3"] * 14) + ",1\n")
    assert "line 14: gripper_qx to gripper_qw have the length 0.6" in calibrate(capsys, "--poses", path)
    path.write_text(text.replace(",1\n", ",2\n"))
    assert "Upgrade Surehand" in calibrate(capsys, "--poses", path)


TRIPOD, HELD = pose((1.1, 0.1, 0.6), (0.65, 0.65, -0.28, -0.28)), pose((0.02, 0.0, 0.12), (0.1, 0, 0.3, 0.95))


def watched(face=(0, 0, 0)):
    """A fixed camera's pairs of poses. `face` turns the board's frame, as ArUco's has z out of the paper."""
    rng, pairs = np.random.default_rng(1), []
    for vector in rng.uniform(-0.5, 0.5, (14, 3)):
        seen = turn(vector, rng.uniform(-0.1, 0.1, 3) + np.array([0, 0, 0.7]))
        error = turn(rng.normal(0, 0.001, 3), rng.normal(0, 0.0003, 3))
        pairs.append((TRIPOD @ seen @ invert(HELD), seen @ error @ turn(face)))
    return pairs


def fixed(pairs):
    return fit_fixed_camera([PosePair(str(number), *pair) for number, pair in enumerate(pairs)])


def test_a_fixed_camera_is_found_and_its_file_is_never_a_wrist_mount(tmp_path, capsys):
    path, out = tmp_path / "poses.csv", tmp_path / "tripod.calib"
    pairs = watched()
    pairs[3] = pairs[3][0], pairs[3][1] @ pose((0.02, 0, 0))
    write_poses(path, pairs)
    found = calibrate(capsys, "--poses", path, "--fixed-camera", "--out", out, "--base-frame", "link0")
    assert np.less(off(found["T_base_camera"], TRIPOD), (0.002, 0.2)).all()
    assert np.less(off(found["T_gripper_board"], HELD), (0.002, 0.2)).all()
    assert (found["calibration_type"], found["dropped"]) == ("eye_on_base", ["line 5"])
    assert "T_gripper_camera" not in found
    saved = read_fixed_mount(out)
    assert np.allclose(saved.T_base_camera, found["T_base_camera"], atol=1e-12)
    assert saved.base_frame == "link0"
    with pytest.raises(sh.InputError, match="eye_on_base, so it describes a fixed camera"):
        read_mount(out)
    assert "wrist camera only" in calibrate(capsys, "--robot", "panda", "--fixed-camera")


@pytest.mark.parametrize(
    ("fit", "pairs", "message"),
    [
        (fitted, watched(), r"fixed camera \(eye-to-hand\).* Add --fixed-camera\.$"),
        (fitted, watched((np.pi, 0, 0)), "Add --fixed-camera. Only if the camera really is on the wrist"),
        (fitted, [(g, invert(b)) for g, b in watched()], "behind or beside the camera.* Add --fixed-camera"),
        (fixed, recorded(), r"camera on the wrist.* Leave out --fixed-camera\.$"),
        (fixed, [(g, invert(b)) for g, b in recorded()], "behind or beside the camera.* Leave out"),
        (fixed, [(g, invert(b)) for g, b in watched()], "board's are inverted"),
        (fixed, [(invert(g), b) for g, b in watched()], "gripper's are inverted"),
        (fixed, [(invert(g), invert(b)) for g, b in watched()], "both poses are inverted"),
        (fixed, [(misordered(g), b) for g, b in watched()], "gripper's quaternions"),
        (
            fixed,
            [(shifted(g, (0, 0.02 * (n >= 7), 0)), b) for n, (g, b) in enumerate(watched())],
            "camera was moved by (19|20|21) mm just before 7",
        ),
    ],
    ids=range(10),
)
def test_the_other_kind_of_camera_and_a_fixed_cameras_mistakes_are_named(fit, pairs, message):
    with pytest.raises(sh.InputError, match=message):
        fit(pairs)


def with_angles(path, names, convert):
    header = [f"{part}_{name}" for part in ("gripper", "board") for name in ("x", "y", "z", *names.split(","))]
    rows = [[x for T in pair for x in (*T[:3, 3], *convert(Rotation.from_matrix(T[:3, :3])))] for pair in recorded()]
    np.savetxt(path, rows, delimiter=",", header=",".join(header), comments="")
    return path


@pytest.mark.parametrize(
    ("names", "convert"),
    [
        ("rx,ry,rz", lambda R: R.as_rotvec()),
        ("RX (deg),RY (deg),RZ (deg)", lambda R: R.as_rotvec(degrees=True)),
        ("roll,pitch,yaw", lambda R: R.as_euler("xyz")),
        ("yaw [\u00b0],pitch [\u00b0],roll [\u00b0]", lambda R: R.as_euler("ZYX", degrees=True)),
        ("roll,pitch,yaw", lambda R: R.as_euler("xyz", degrees=True)),
    ],
)
def test_every_form_of_rotation_gives_the_same_poses(tmp_path, names, convert):
    views, notes = read_poses(with_angles(tmp_path / "poses.csv", names, convert))
    assert np.allclose(list(views.values()), recorded(), atol=1e-9)
    assert len(notes) == 2


@pytest.mark.parametrize(
    ("names", "convert", "message"),
    [
        ("rx,ry,rz", lambda R: R.as_euler("xyz", degrees=True), "too large for radians"),
        ("rx,ry,rz", lambda R: R.as_euler("xyz"), "must be named gripper_roll"),
        ("a,b,c", lambda R: R.as_rotvec(), "no columns give the gripper's rotation"),
        ("qx,qy,qz,w", lambda R: R.as_quat(), "no column is named gripper_qw"),
    ],
)
def test_rotations_under_the_wrong_names_are_refused(tmp_path, capsys, names, convert, message):
    assert message in calibrate(capsys, "--poses", with_angles(tmp_path / "poses.csv", names, convert))


@pytest.mark.parametrize("section", ["parameters:\n  ", ""], ids=["current", "early"])
def test_the_files_of_easy_handeye_for_ros_1_are_read_as_their_own_kind(tmp_path, section):
    keys = ["eye_on_hand: true", "robot_base_frame: base", "robot_effector_frame: tool0", "tracking_base_frame: eye"]
    text = section + ("\n  " if section else "\n").join(keys)
    text += "\ntransformation: {qw: 0.8, qx: 0, qy: 0, qz: 0.6, x: 0.05, y: 0, z: 0.03}\n"
    path, T = tmp_path / "result.yaml", pose((0.05, 0, 0.03), (0, 0, 0.6, 0.8))
    path.write_text(text)
    assert np.allclose(read_mount(path).T_gripper_camera, T)
    assert (read_mount(path).gripper_frame, read_mount(path).camera_frame) == ("tool0", "eye")
    with pytest.raises(sh.InputError, match="describes a camera on the wrist"):
        read_fixed_mount(path)
    path.write_text(text.replace("true", "False"))
    assert np.allclose(read_fixed_mount(path).T_base_camera, T)
    with pytest.raises(sh.InputError, match="eye_on_hand is false, so it describes a fixed camera"):
        read_mount(path)
