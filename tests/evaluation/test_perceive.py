import json
import re
from functools import cache

import cv2
import numpy as np
import pytest
from tabletop import OBLIQUE, RGBD, clutter, needs_real_frames, photographed, real_frames, standing

import surehand as sh
from surehand.cli.main import main
from surehand.robot.formats.camera_file import write_camera
from surehand.robot.formats.image_files import read_depth, read_rgb
from surehand.robot.lens import Lens
from surehand.robot.poses import from_rotation, grasp_rotation, transform

THINGS = [
    standing("tin", (0.055, 0.055, 0.06), -0.05, -0.27),
    standing("box", (0.16, 0.22, 0.05), 0.05, 0.2, yaw=0.4),
    standing("box", (0.1, 0.12, 0.04), 0.05, 0.2, 0.05, 0.6),
]
LENS = Lens(clutter.K, size=(640, 480))


@cache
def shot():
    return photographed(THINGS)


@pytest.fixture
def perceive(tmp_path, monkeypatch, capsys):
    """Runs the command on files in a scratch folder. Gives the status, and the JSON result or the message."""
    monkeypatch.chdir(tmp_path)

    def run(*flags, rgb=None, depth=None, lens=LENS, name="rgb.png"):
        frame = shot()[0]
        cv2.imwrite(name, (frame.rgb if rgb is None else rgb)[..., ::-1])
        cv2.imwrite("depth.png", np.rint(1000 * frame.depth).astype(np.uint16) if depth is None else depth)
        if lens:
            write_camera(tmp_path / "camera.yaml", lens)
        files = ["--rgb", name, "--depth", "depth.png", "--camera", "camera.yaml", "--out", "out"]
        status = main(["perceive", *files, "--json", *flags])
        printed = capsys.readouterr()
        return status, printed.err if status else json.loads(printed.out)

    return run


def written(name):
    return cv2.imread(f"out/{name}", cv2.IMREAD_UNCHANGED)


def test_the_files_depth_scale_is_used_and_spoilt_images_get_warnings(perceive, tmp_path):
    frame = shot()[0]
    (tmp_path / "camera.yaml").write_text(json.dumps({"K": clutter.K.tolist(), "depth_scale": 0.00025}))
    depth = np.roll(np.rint(4000 * frame.depth).astype(np.uint16), 20, axis=1)
    _, result = perceive(rgb=frame.rgb[..., ::-1], depth=depth, lens=None)
    assert (result["inputs"]["depth_scale"], result["inputs"]["depth_scale_inferred"]) == (0.00025, False)
    assert result["table"]["camera_height_m"] == pytest.approx(frame.T_base_camera[2, 3], abs=0.02)
    assert "not aligned" in result["warnings"][0]
    assert "red and blue" in result["warnings"][1]


def test_it_writes_instances_maps_and_grasps_in_the_camera_frame(perceive, tmp_path):
    (status, result), (frame, truth) = perceive(), shot()
    assert (status, result["version"]) == (0, 1)
    assert result == json.loads((tmp_path / "out/result.json").read_text())
    labels, uncertainty = written("instances.png"), written("uncertainty.png")
    assert (labels.dtype, labels.shape, uncertainty.shape) == (np.uint16, truth.shape, truth.shape)
    assert real_frames.matched_ious(labels, truth).min() > 0.85
    assert [item["pixels"] for item in result["objects"]] == np.bincount(labels.ravel())[1:].tolist()
    maps = [written(f"map_{name}.png") for name in ("occlusion", "identity", "depth", "grasp")]
    assert np.array_equal(uncertainty, np.max(maps, axis=0))
    assert uncertainty[frame.depth == 0].min() == 255
    assert np.median(uncertainty[truth == 0]) == 0

    tin, lower, upper = (result["objects"][int(np.median(labels[truth == n])) - 1] for n in (1, 2, 3))
    assert transform(OBLIQUE, np.array(tin["center_m"])) == pytest.approx((-0.05, -0.27, 0.03), abs=0.006)
    assert upper["size_m"] == pytest.approx((0.12, 0.1, 0.04), abs=0.012)
    assert (lower["under"], upper["under"], upper["grasps"]) == (upper["id"], None, [])
    best = tin["grasps"][0]
    assert best["clear"]
    assert best["width_m"] == pytest.approx(0.055, abs=0.006)
    assert (
        pytest.approx(np.array([(0, 0, -1), (-0.05, -0.27, 0.04)]), abs=0.012)
        == (OBLIQUE @ best["T_camera_tool"])[:3, 2:].T
    )
    assert written("map_affordance.png")[truth == 1].max() > 128


def test_results_are_in_the_pixels_of_a_distorted_image(perceive):
    (frame, truth), lens = shot(), Lens(clutter.K, np.array([-0.3, 0.08, 0, 0, 0]), size=(640, 480))
    pixels = np.dstack(np.meshgrid(np.arange(640.0), np.arange(480.0))).reshape(-1, 1, 2)
    sources = cv2.undistortPoints(pixels, lens.K, lens.distortion, P=lens.K).reshape(480, 640, 2).astype(np.float32)
    rgb, depth, bent = (cv2.remap(image, sources, None, cv2.INTER_NEAREST) for image in (frame.rgb, frame.depth, truth))
    result = perceive(rgb=rgb, depth=np.rint(1000 * depth).astype(np.uint16), lens=lens)[1]
    assert real_frames.matched_ious(truth, bent).min() < 0.8
    assert real_frames.matched_ious(written("instances.png"), bent).min() > 0.85
    assert result["table"]["camera_height_m"] == pytest.approx(OBLIQUE[2, 3], abs=0.002)


def halves(frame):
    return np.where(np.arange(640) < 320, 70_000, 5) * np.ones((480, 1), int) - (np.arange(480)[:, None] < 20) * 4


def on_the_right(frame, masks, words):
    return [0.9 if np.nonzero(mask)[1].mean() > 320 else 0.1 for mask in masks]


def from_above(points, gripper):
    return [sh.Grasp(from_rotation(grasp_rotation(0, 0), points[points[:, 2].argmax()]), 0.0321)]


def test_users_own_parts_are_used_and_their_text_stays_text(perceive, tmp_path):
    parts = {"segmenter": "halves", "grounder": "on_the_right", "grasps": "from_above"}
    flags = [f"--{what}=test_perceive:{name}" for what, name in parts.items()]
    result = perceive(*flags, "--query", "<script>x</script>", name="<b>.png")[1]
    labels, truth = written("instances.png"), shot()[1]
    assert labels.max() == 2
    assert result["target"] == np.median(labels[truth == 1])
    assert {grasp["width_m"] for item in result["objects"] for grasp in item["grasps"]} == {0.0321}
    assert any("2 of the segmenter's segments were left out" in warning for warning in result["warnings"])
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r'<script|<b>|src="(?!data:)', page)


@needs_real_frames
def test_the_embedded_model_doubts_a_real_frame(perceive, tmp_path):
    rgb, depth = read_rgb(RGBD / "learn6_rgb.png"), cv2.imread(str(RGBD / "learn6_depth.png"), cv2.IMREAD_UNCHANGED)
    result = perceive("--query", "the red box", "--grounder", "embedded", rgb=rgb, depth=depth)[1]
    assert result["target"] is None
    assert [(item["match"], item["novelty"]) for item in result["objects"]] == [(0.5, 1.0)] * 2
    assert written("map_identity.png")[written("instances.png") > 0].min() == 255
    page = (tmp_path / "out/report.html").read_text()
    assert "cannot judge 2 of 2" in page
    assert page.count("is in the way") == sum(not item["grasps"][0]["clear"] for item in result["objects"]) > 0


@pytest.mark.parametrize(
    ("flags", "files", "cause"),
    [
        ([], {"depth": np.full((240, 320), 700, np.uint16)}, "320x240 and the colour image 640x480"),
        ([], {"lens": Lens(clutter.K, size=(1280, 720))}, "calibrated at 1280x720"),
        ([], {"depth": np.full((480, 640), 70, np.uint8)}, "8-bit"),
        ([], {"depth": np.zeros((480, 640), np.uint16)}, "is empty"),
        ([], {"depth": np.random.default_rng(0).integers(500, 1500, (480, 640), np.uint16)}, "No table is in view"),
        ([], {"depth": np.full((480, 640), 7000, np.uint16)}, "Give --depth-scale"),
        (["--depth-scale", "1"], {}, "m away"),
        (["--depth-scale", "0"], {}, "metres for one unit"),
        (["--rgb", "depth.png"], {}, "swapped"),
        (["--rgb", "camera.yaml"], {}, "no image"),
        (["--query", "the cereal", "--grounder", "embedded"], {}, "does not know 'cereal'"),
        (["--query", "red can then blue box"], {}, "one object"),
        (["--segmenter", "nowhere:f"], {}, "Cannot import"),
        (["--out", ".", "--overwrite"], {"name": "instances.png"}, "replace the input"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(perceive, tmp_path, flags, files, cause):
    status, message = perceive(*flags, **files)
    assert status == 2
    assert cause in message
    assert not (tmp_path / "out").exists()


def test_an_uncalibrated_camera_is_named(perceive, tmp_path):
    (tmp_path / "camera.yaml").write_text("width: 640\nheight: 480\nk: [0, 0, 0, 0, 0, 0, 0, 0, 0]\n")
    status, message = perceive(lens=None)
    assert status == 2
    assert "uncalibrated" in message


def test_earlier_results_are_kept_unless_told(perceive, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/result.json").write_text("mine")
    assert "--overwrite" in perceive()[1]
    assert (tmp_path / "out/result.json").read_text() == "mine"
    assert perceive("--overwrite")[0] == 0


@pytest.mark.parametrize(
    ("name", "dtype", "unit", "stated", "none"),
    [
        ("d.png", np.uint16, 0.001, False, [0, 65535]),
        ("d.png", np.uint16, 0.00025, True, [0]),
        ("d.tiff", np.float32, 1.0, False, [0, np.nan, np.inf, -np.inf]),
        ("d.tiff", np.float64, 0.001, False, [np.nan, -1]),
        ("d.npy", np.float16, 1.0, False, [np.nan, np.inf]),
        ("d.npy", np.float64, 1.0, False, [1e300]),
        ("d.npy", ">u2", 0.001, False, [0]),
        ("d.npy", np.int32, 0.001, False, [-1]),
    ],
)
def test_depth_is_read_as_metres(tmp_path, name, dtype, unit, stated, none):
    metres = np.linspace(0.6, 1.2, 48 * 64).reshape(48, 64).round(3)
    stored = (metres / unit).round(3).astype(dtype)
    stored[0, : len(none)], metres[0, : len(none)] = none, 0
    np.save(tmp_path / name, stored[..., None]) if name.endswith("npy") else cv2.imwrite(str(tmp_path / name), stored)
    depth, scale, _ = read_depth(tmp_path / name, unit if stated else None)
    assert scale == unit
    assert depth == pytest.approx(metres, abs=6e-4)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "d.npy", np.full((48, 64), 0.7, object), allow_pickle=True)
    with pytest.raises(sh.InputError, match="no image"):
        read_depth(tmp_path / "d.npy")


def test_colour_is_rgb_with_or_without_alpha(tmp_path):
    for bgr in ((10, 20, 200), (10, 20, 200, 255)):
        cv2.imwrite(str(tmp_path / "c.png"), np.full((48, 64, len(bgr)), bgr, np.uint8))
        assert read_rgb(tmp_path / "c.png")[0, 0].tolist() == [200, 20, 10]
