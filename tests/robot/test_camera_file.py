import json

import cv2
import numpy as np
import pytest
from folders import SHARED

import surehand as sh
from surehand.robot.formats.camera_file import read_camera
from surehand.robot.lens import Lens

CAMERAS = SHARED / "data" / "cameras"
K, D = [[610.5, 0.0, 322.0], [0.0, 608.0, 236.5], [0.0, 0.0, 1.0]], [-0.2, 0.05, 1e-05, 0.002, 0.0]
FLAT, P = np.ravel(K).tolist(), [500.0, 0.0, 320.0, 0.0, 0.0, 500.0, 240.0, 0.0, 0.0, 0.0, 1.0, 0.0]
ROS = f"""image_width: 640
image_height: 480
camera_matrix: {{rows: 3, cols: 3, data: {FLAT}}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: {D}}}
projection_matrix: {{rows: 3, cols: 4, data: {P}}}
"""
ROS_1 = f"""header:
  seq: 7
  stamp: {{secs: 1, nsecs:   5}}
  frame_id: "eye"
height: 480
width: 640
distortion_model: "plumb_bob"
D: {D}
K: {FLAT}
P: {P}
binning_x: 0
binning_y: 0
roi: {{x_offset: 0, y_offset: 0, height: 0, width: 0, do_rectify: False}}
---
"""
ROS_2 = "header:\n  frame_id: eye\nheight: 480\nwidth: 640\ndistortion_model: plumb_bob\n" + "".join(
    f"{key}:\n" + "".join(f"- {value}\n" for value in values) for key, values in (("d", D), ("k", FLAT), ("p", P))
)
STREAM = {"width": 640, "height": 480, "fx": 610.5, "fy": 608.0, "ppx": 322.0, "ppy": 236.5, "coeffs": D}
COLOUR, DEPTH = STREAM | {"model": "distortion.brown_conrady"}, STREAM | {"fx": 380}
SHAPES = {
    "ros": ROS,
    "ros 1 echo": ROS_1 + ROS_1 + "header:\n  se",
    "ros 2 echo": ROS_2 + "---\n",
    "ros 2 echo after a lost message": "A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n" + ROS_2,
    "rosbridge": json.dumps({"op": "publish", "msg": {"width": 640, "height": 480, "k": FLAT, "d": D}}),
    "realsense": json.dumps(COLOUR, indent="\t"),
    "realsense commented": "// D435\n" + json.dumps(COLOUR),
    "realsense printed": str(STREAM | {"model": 4}),
    "realsense streams": json.dumps({"depth": {"intrinsics": DEPTH}, "color": {"intrinsics": COLOUR}}),
    "realsense keys": json.dumps({"depth_scale": 0.001, "depth_intrinsics": DEPTH, "color_intrinsics": COLOUR}),
    "realsense list": json.dumps([DEPTH | {"stream": "Depth"}, COLOUR | {"stream": "Color"}]),
    "numpy": json.dumps({"mtx": K, "dist": [D], "image_size": [640, 480]}),
    "kalibr": f"cam0:\n  intrinsics: [610.5, 608, 322, 236.5]\n  distortion_model: radtan\n"
    f"  distortion_coeffs: {D[:4]}\n  resolution: [640, 480]\n",
    "opencv 4": "%YAML:1.0\n---\n" + ROS.replace(": {rows", ": !!opencv-matrix {dt: d, rows"),
    "windows": ("# caméra\n" + ROS).replace("\n", "\r\n").encode("utf-16"),
}


def read(tmp_path, content, **options):
    (tmp_path / "camera").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_camera(tmp_path / "camera", **options)


def assert_is_the_camera(lens):
    assert (lens.K.tolist(), lens.model, lens.size) == (K, "plumb_bob", (640, 480))
    assert lens.distortion[:4].tolist() == D[:4]


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_file_gives_the_same_lens(tmp_path, name):
    assert_is_the_camera(read(tmp_path, SHAPES[name]))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_opencv_itself_writes_is_read(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    for key, value in (("image_width", 640), ("image_height", 480), ("cameraMatrix", np.array(K))):
        storage.write(key, value)
    storage.write("distCoeffs", np.pad(D, (0, 9)))
    storage.release()
    assert_is_the_camera(read_camera(path))


def test_rectified_images_take_P_and_no_distortion(tmp_path):
    lens = read(tmp_path, ROS_2, rectified=True)
    assert (lens.K[0].tolist(), lens.is_pinhole, lens.frame) == ([500, 0, 320], True, "eye")


def test_binning_and_a_region_of_interest_change_K(tmp_path):
    text = ROS_1.replace("_x: 0", "_x: 2").replace("_y: 0", "_y: 2").replace("x_offset: 0", "x_offset: 100")
    lens = read(tmp_path, text.replace("height: 0, width: 0", "height: 400, width: 400"))
    assert (lens.K[0].tolist(), lens.size) == ([305.25, 0, 111], (200, 200))


def test_open3d_writes_K_column_by_column(tmp_path):
    text = json.dumps({"width": 640, "height": 480, "intrinsic_matrix": np.transpose(K).ravel().tolist()})
    assert read(tmp_path, text).K.tolist() == K


@pytest.mark.parametrize(
    ("changes", "model", "count"),
    [
        ({"model": "Inverse Brown Conrady"}, "modified_brown_conrady", 5),
        ({"model": "RS2_DISTORTION_KANNALA_BRANDT4"}, "equidistant", 4),
        ({"model": 3, "coeffs": [0.9, 0, 0, 0, 0]}, "ftheta", 1),
        ({"coeffs": [*D, 0.1, 0, 0]}, "rational_polynomial", 8),
        ({"coeffs": D[:4], "fisheye_model": 1}, "equidistant", 4),
    ],
)
def test_models_are_told_apart(tmp_path, changes, model, count):
    lens = read(tmp_path, json.dumps(STREAM | changes))
    assert (lens.model, len(lens.distortion), lens.is_pinhole) == (model, count, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROS_1.replace(str(FLAT), str([0.0] * 9)), "uncalibrated"),
        (ROS.replace(str(FLAT), str(np.eye(3).ravel().tolist())), "uncalibrated"),
        (ROS.replace("640", "320"), "another resolution"),
        (ROS.replace("610.5", "610,5"), "10 numbers, not 9"),
        (ROS.replace("610.5", ".nan"), "camera_matrix must hold finite numbers"),
        (ROS.replace("plumb_bob", "double_sphere"), "Unknown distortion model"),
        (ROS.replace("distortion_coefficients", "distortion_coeficients"), "may hold distortion"),
        (ROS + "image_width: 1280\n", "given twice"),
        (ROS + "surehand_version: 2\n", "Upgrade Surehand"),
        (ROS[:-20], "not valid YAML"),
        (json.dumps(STREAM | {"coeffs": D[:4]}), "fit two models"),
        (json.dumps({"left": COLOUR, "right": COLOUR}), r"several cameras \(left, right\)"),
        (json.dumps({"controls-laserpower": "150"}), "no intrinsics"),
        ("", "no keys"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(sh.InputError, match=message):
        read(tmp_path, text)


@pytest.mark.skipif(not CAMERAS.is_dir(), reason=f"the real camera files are not at {CAMERAS}")
def test_real_files_are_read():
    assert read_camera(CAMERAS / "ros_camera_info.yaml").K[0, 0] == 438.783367
    assert read_camera(CAMERAS / "ros_camera_info.yaml", rectified=True).K[0, 0] == 393.6538
    assert read_camera(CAMERAS / "opencv_camera.yml").distortion[4] == pytest.approx(2.954259)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", [-0.36, 0.11, 0.001, 0.002, 0]),
        ("rational_polynomial", [0.4, 0.05, 0, 0, 0, 0.7, 0.1, 0]),
        ("equidistant", [0, 0, 0, 0]),
        ("modified_brown_conrady", [-0.1, 0.05, 0.01, 0.01, 0]),
        ("ftheta", [0.9]),
    ],
)
def test_undistorting_keeps_the_edges_invents_no_depth_and_can_be_undone(model, distortion):
    lens = Lens([[220, 0, 163], [0, 222, 118], [0, 0, 1]], distortion, model, (320, 240))
    rows, columns = np.mgrid[:240, :320]
    labels = (1 + rows // 30 * 20 + columns // 30).astype(np.uint16)
    rgb, straight, pinhole = lens.undistort(np.dstack([columns, rows, rows]).astype(np.float32), labels)
    assert set(np.unique(straight)) - {0} == set(np.unique(labels))
    assert (lens.redistort(straight) == labels).mean() > 0.97
    ray = np.linalg.solve(pinhole, (250, 60, 1))[None, :2]
    assert np.allclose(rgb[60, 250, :2], lens.pixels(ray), atol=0.05)
    assert np.allclose(lens.rays(lens.pixels(ray)), ray, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "distortion", "expected"),
    [
        ("equidistant", [0, 0, 0, 0], (np.arctan(0.5), 0)),
        ("ftheta", [np.pi / 2], (0.5, 0)),
        ("plumb_bob", [0.4, 0, 0.1, 0.1, 0], (0.55 + 0.1 * (0.25 + 2 * 0.5**2), 0.025)),
        ("modified_brown_conrady", [0.4, 0, 0.1, 0.1, 0], (0.55 + 0.1 * (0.25 + 2 * 0.55**2), 0.025)),
    ],
)
def test_each_model_bends_a_ray_as_its_formula_says(model, distortion, expected):
    assert np.allclose(Lens(K, distortion, model).pixels(np.array([[0.5, 0]])), (K @ np.append(expected, 1))[:2])


def test_a_pinhole_changes_nothing_but_still_checks_the_size():
    lens, rgb, depth = Lens(K, size=(640, 480)), np.zeros((480, 640, 3), np.uint8), np.ones((480, 640))
    assert lens.undistort(rgb, depth)[1] is depth is lens.redistort(depth)
    with pytest.raises(sh.InputError, match="320x240, but the camera was calibrated at 640x480"):
        lens.undistort(rgb[::2, ::2], depth[::2, ::2])
    with pytest.raises(sh.InputError, match="Align depth"):
        lens.undistort(rgb, depth[::2, ::2])
