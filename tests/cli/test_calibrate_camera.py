import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from folders import SHARED
from scipy.spatial.transform import Rotation

import surehand as sh
from surehand.calibration.board import Board, Sighting
from surehand.calibration.intrinsics import fit_camera
from surehand.cli.main import main
from surehand.robot.formats.camera_file import read_camera, write_camera
from surehand.robot.lens import Lens
from surehand.robot.poses import angle_between, from_rotation, transform

CAMERAS = SHARED / "data" / "cameras"
ROS_PARSER = Path("/usr/lib/camera_calibration_parsers/convert")
SIZE, K = (640, 480), np.array([[520.0, 0, 327.0], [0, 516.0, 232.0], [0, 0, 1]])
D = np.array([-0.22, 0.08, 0.002, -0.001, 0.0])
CHESS = Board((9, 6), 0.025)
CHARUCO = Board((6, 5), 0.035, 0.026, "4X4_50")
LEGACY = Board((6, 5), 0.035, 0.026, "4X4_50", legacy=True)
CHARUCO_FLAGS = ("--board", "6x5", "--square", "0.035", "--marker", "0.026", "--dictionary", "dict_4x4_50")


def poses(count, tilt=0.55, distance=0.42):
    rng = np.random.default_rng(1)
    for turn in np.linspace(0, 2 * np.pi, count, endpoint=False):
        lean = tilt * rng.uniform(0.6, 1) * np.array([np.cos(3 * turn), np.sin(3 * turn), 0])
        rotation = Rotation.from_rotvec(lean) * Rotation.from_rotvec([0, 0, rng.uniform(-0.3, 0.3)])
        yield from_rotation(rotation.as_matrix(), (0.09 * np.cos(turn), 0.06 * np.sin(turn), distance))


def projected(board, T):
    return cv2.projectPoints(transform(T, board.points), np.zeros(3), np.zeros(3), K, D)[0].reshape(-1, 2)


@cache
def fine_rays():
    """Two by two to a pixel, from OpenCV and not from the code under test."""
    fine = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ K
    return cv2.initInverseRectificationMap(fine, D, None, np.eye(3), (2 * SIZE[0], 2 * SIZE[1]), cv2.CV_32FC2)[0]


def photo(board, T):
    picture = board.picture(48)
    pitch, (rows, columns) = board.square / 48, picture.shape
    centred = np.array([[pitch, 0, -pitch * (columns - 1) / 2], [0, pitch, -pitch * (rows - 1) / 2], [0, 0, 1]])
    sources = cv2.perspectiveTransform(fine_rays(), np.linalg.inv(T[:3, [0, 1, 3]] @ centred))
    fine = cv2.GaussianBlur(cv2.remap(picture, sources, None, cv2.INTER_LINEAR, borderValue=120), (0, 0), 1.2)
    grain = np.random.default_rng(0).normal(0, 2, SIZE[::-1])
    return (25 + 0.8 * cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA) + grain).astype(np.uint8)


def sightings(transforms, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    pixels = [projected(CHESS, T) + rng.normal(0, noise, (54, 2)) for T in transforms]
    return {f"{n}.png": Sighting(CHESS.points, found) for n, found in enumerate(pixels)}


def folder_of(board, folder, count=10):
    for number, T in enumerate(poses(count)):
        cv2.imwrite(str(folder / f"{number:02}.png"), photo(board, T))
    return folder


def calibrate(capsys, folder, *flags):
    status = main(["calibrate", "camera", "--images", str(folder), "--json", *map(str, flags)])
    printed = capsys.readouterr()
    return (json.loads(printed.out), printed.err) if status == 0 else (status, printed.err)


def test_rendered_chessboards_give_their_lens_and_bad_images_are_named(tmp_path, capsys):
    folder_of(CHESS, tmp_path)
    rows, columns = np.mgrid[:480, :640].astype(np.float32)
    shaken = cv2.remap(photo(CHESS, next(poses(1))), columns + 3 * np.sin(rows / 25), rows, cv2.INTER_LINEAR)
    cv2.imwrite(str(tmp_path / "shaken.png"), shaken)
    cv2.imwrite(str(tmp_path / "wall.JPG"), np.full((48, 64), 128, np.uint8))
    cv2.imwrite(str(tmp_path / "03.png"), cv2.imread(str(tmp_path / "03.png"), 0).astype(np.uint16) * 16)
    shutil.copy(tmp_path / "00.png", tmp_path / "again.png")
    (tmp_path / "empty.png").touch()
    out = tmp_path / "out" / "wrist.yaml"
    found, told = calibrate(
        capsys, tmp_path, "--board", "9x6", "--square", 0.025, "--out", out, "--camera-frame", "eye"
    )
    assert np.abs(found["K"] - K).max() < 0.7
    assert np.allclose(found["distortion"], D, atol=0.01)
    assert found["rms_px"] < 0.1
    assert sorted(found["dropped"]) == ["again.png", "empty.png", "shaken.png", "wall.JPG"]
    assert {view["name"]: view["rms_px"] for view in found["views"]}["shaken.png"] > 1
    assert "copy of 00.png" in told
    saved = read_camera(out)
    assert (saved.K.tolist(), saved.size, saved.frame) == (found["K"], SIZE, "eye")

    before = out.read_bytes()
    status, told = calibrate(capsys, tmp_path, "--out", out)
    assert (status, out.read_bytes()) == (2, before)
    assert "--overwrite" in told


@pytest.mark.parametrize("board", [CHARUCO, LEGACY], ids=["current", "legacy"])
def test_rendered_charuco_boards_give_their_lens(tmp_path, capsys, board):
    found, _ = calibrate(capsys, folder_of(board, tmp_path), *CHARUCO_FLAGS, *["--legacy"] * board.legacy)
    assert np.abs(found["K"] - K).max() < 1.5
    assert found["dropped"] == []


@pytest.mark.parametrize("board", [CHESS, CHARUCO], ids=["chessboard", "charuco"])
@pytest.mark.parametrize("roll", [0.2, 1.7, 3.3, 4.6])
def test_corners_are_unbiased_and_keep_their_order_however_the_board_is_turned(board, roll):
    T = from_rotation(Rotation.from_euler("zx", [roll, 0.4]).as_matrix(), (0, 0, 0.45))
    errors = board.find(photo(board, T)).pixels - projected(board, T)
    assert np.abs(errors).max() < 0.4
    assert np.abs(errors.mean(axis=0)).max() < 0.05


def test_a_half_hidden_charuco_board_still_gives_its_pose():
    T = from_rotation(Rotation.from_euler("y", 0.4).as_matrix(), (0.25, 0, 0.45))
    seen = CHARUCO.find(photo(CHARUCO, T))
    straight = Lens(K, D).rays(seen.pixels) * K.diagonal()[:2] + K[:2, 2]
    found, _ = Sighting(seen.points, straight).pose(K)
    assert len(seen.points) < 25
    assert np.linalg.norm(found[:3, 3] - T[:3, 3]) < 0.002
    assert angle_between(found, T) < 0.01


@pytest.mark.parametrize(
    ("board", "flags", "message"),
    [
        (CHESS, ("--board", "10x7"), "found with --board 9x6"),
        (LEGACY, CHARUCO_FLAGS, "--board 6x5 --dictionary 4X4_1000 --legacy"),
        (CHARUCO, (), "add --dictionary 4X4_1000"),
        (CHESS, (), "found in 1 of the images"),
        (CHESS, ("--square", 25), "in metres"),
        (CHESS, ("--board", "nine"), "such as 9x6"),
        (CHESS, ("--marker", 0.02), "both --marker and --dictionary"),
        (CHESS, ("--out", "camera.txt"), ".yaml"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, capsys, board, flags, message):
    status, told = calibrate(capsys, folder_of(board, tmp_path, 1), *flags)
    assert status == 2
    assert message in told


def test_images_of_two_sizes_and_an_empty_folder_are_refused(tmp_path, capsys):
    assert "holds no images" in calibrate(capsys, tmp_path)[1]
    cv2.imwrite(str(folder_of(CHESS, tmp_path, 1) / "big.png"), cv2.resize(photo(CHESS, next(poses(1))), (1600, 1200)))
    assert "640x480: 00.png; 1600x1200: big.png" in calibrate(capsys, tmp_path)[1]


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (lambda: sightings(poses(12, tilt=0)), "cannot determine"),
        (lambda: sightings([next(poses(1))] * 12), "tilt differs by only"),
        (lambda: sightings(poses(5, distance=2.5), noise=0.3), "uncertain by"),
        (lambda: sightings(poses(8), noise=3), "No lens fits"),
    ],
    ids=["face on", "one pose", "far", "noise"],
)
def test_views_that_cannot_determine_the_lens_are_refused(views, message):
    with pytest.raises(sh.InputError, match=message):
        fit_camera(views(), SIZE)


def test_the_uncertainty_of_K_is_the_size_of_its_error():
    fits = [fit_camera(sightings(poses(8), 0.3, seed), SIZE) for seed in range(12)]
    scores = [(fit.lens.K - K)[[0, 1, 0, 1], [0, 1, 2, 2]] / fit.sigma_px for fit in fits]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.5


@pytest.mark.parametrize(
    ("model", "distortion"),
    [("equidistant", [0.05, -0.02, 0, 0]), ("rational_polynomial", [0.4, 0.05, 0, 0, 0, 0.7, 0.1, 0])],
)
def test_wide_lenses_are_fitted(model, distortion):
    true, rng = Lens([[300, 0, 325], [0, 301, 236], [0, 0, 1]], distortion, model, SIZE), np.random.default_rng(0)
    corners = [transform(T, CHESS.points) for T in poses(12, distance=0.22)]
    pixels = [true.pixels(points[:, :2] / points[:, 2:]) + rng.normal(0, 0.1, (54, 2)) for points in corners]
    fit = fit_camera({str(n): Sighting(CHESS.points, found) for n, found in enumerate(pixels)}, SIZE, model)
    rays = rng.uniform(-0.6, 0.6, (100, 2))
    assert np.abs(fit.lens.pixels(rays) - true.pixels(rays)).max() < 1
    assert fit.sigma_px.max() < 1


@pytest.mark.skipif(not CAMERAS.is_dir(), reason=f"the real photograph is not at {CAMERAS}")
def test_a_real_charuco_photograph_fits_its_published_lens(tmp_path, capsys):
    image, lens = cv2.imread(str(CAMERAS / "charuco.jpg"), 0), read_camera(CAMERAS / "opencv_camera.yml")
    straight, _, pinhole = lens.undistort(image, image)
    seen = Board((4, 6), 0.04, 0.02, "6X6_250").find(straight)
    assert len(seen.points) == 24
    assert seen.pose(pinhole)[1] < 0.5
    shutil.copy(CAMERAS / "charuco.jpg", tmp_path)
    flags = ("--square", 0.04, "--marker", 0.02, "--dictionary", "6X6_250")
    assert "found with --board 4x6" in calibrate(capsys, tmp_path, "--board", "5x7", *flags)[1]
    assert "too few" in calibrate(capsys, tmp_path, "--board", "4x6", *flags)[1]


@pytest.mark.skipif(not ROS_PARSER.exists(), reason="needs ROS's parser: apt install camera-calibration-parsers-tools")
@pytest.mark.parametrize(
    ("model", "distortion"),
    [("plumb_bob", [-0.2, 0.1, 1e-5, 0, 0]), ("rational_polynomial", np.arange(8) / 50), ("equidistant", D[:4])],
)
def test_the_parser_of_ros_reads_our_file(tmp_path, model, distortion):
    lens = Lens(K, distortion, model, SIZE, "eye")
    write_camera(tmp_path / "ours.yaml", lens, "wrist")
    subprocess.run([ROS_PARSER, tmp_path / "ours.yaml", tmp_path / "theirs.yaml"], check=True, timeout=30)
    theirs = yaml.safe_load((tmp_path / "theirs.yaml").read_text())
    assert (theirs["camera_name"], theirs["distortion_model"], theirs["image_width"]) == ("wrist", model, 640)
    back = read_camera(tmp_path / "theirs.yaml")
    assert np.allclose(back.K, K)
    assert np.allclose(back.distortion, distortion, atol=1e-9)
    assert np.allclose(read_camera(tmp_path / "theirs.yaml", rectified=True).K, lens.pinhole_K(SIZE))
