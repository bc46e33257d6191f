import json

import cv2
import numpy as np
import pytest
from folders import SHARED

import surehand as sh
from surehand.robot.formats.camera_file import read_camera, read_camera_file
from surehand.robot.formats.image_files import read_depth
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
SIZE, PINHOLE = {"width": 640, "height": 480}, {"fx": 610.5, "fy": 608, "cx": 322, "cy": 236.5}
TERMS = dict(zip(("k1", "k2", "p1", "p2", "k3"), D, strict=True))
LISTS = {"RadialDistortion": D[:2], "TangentialDistortion": D[2:4]}
OAK = SIZE | {"cameraType": 0, "intrinsicMatrix": K, "distortionCoeff": D + [0.0] * 9, "specHfovDeg": 68.8}
OAK |= {"extrinsics": {"rotationMatrix": [], "translation": {"x": -3.7, "y": 0, "z": 0}}, "lensPosition": 120}
ZIVID = """__version__:
  serializer: 1
  data: 1
CameraIntrinsics:
  CameraMatrix: {CX: 322, CY: 236.5, FX: 610.5, FY: 608}
  Distortion: {K1: -0.2, K2: 0.05, K3: 0, P1: 1e-05, P2: 0.002}
"""
SHAPES = {
    "oak": json.dumps({"boardName": "OAK-D", "cameraData": [[2, OAK | {"width": 1280}], [0, OAK]], "version": 7}),
    "zivid": ZIVID + "width: 640\nheight: 480\n",
    "matlab": json.dumps(
        LISTS | {"FocalLength": [610.5, 608], "PrincipalPoint": [323, 237.5], "ImageSize": [480, 640]}
    ),
    "radial and tangential": json.dumps(SIZE | LISTS | {"K": K}),
    "named terms": json.dumps(SIZE | PINHOLE | TERMS | {"board_distance": 0.4, "distortion_std": [0.01]}),
    "given twice alike": json.dumps(SIZE | PINHOLE | TERMS | {"dist": D}),
    "a section": json.dumps(SIZE | {"intrinsics": K, "distortion": {"type": "radtan", "parameters": D}}),
    "a lens section": json.dumps(SIZE | PINHOLE | {"lens": TERMS}),
    "prefixed": json.dumps(
        {"rgb_intrinsic": SIZE | PINHOLE, "rgb_distortion": TERMS, "depth_intrinsic": DEPTH, "depth_dist": {"k1": 1}}
    ),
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
        (json.dumps(PINHOLE | {"kappa": -0.2}), "'kappa' is unknown, and may hold distortion"),
        (json.dumps(PINHOLE | TERMS | {"k0": 0.1}), "'k0' is unknown"),
        (json.dumps(PINHOLE | {"optics": {"k1": -2e-1}}), "'optics.k1' is unknown"),
        (json.dumps(PINHOLE | {"distortion": {"k1": 0.1, "b1": 0.1}}), "'distortion.b1' is unknown"),
        (json.dumps(COLOUR | {"thin_prism": [0, 0.01]}), "'thinprism' is unknown"),
        (json.dumps(COLOUR | {"k1": 0.3}), "coeffs and k1 give different distortions"),
        (json.dumps(STREAM | {"model": "none"}), "model is none, but"),
        (json.dumps(PINHOLE | {"k1": 0.1, "k2": 0.1, "k3": 0.1, "k4": 0.1}), "fit two models"),
        (json.dumps(PINHOLE | TERMS | {"model": "fisheye"}), "only k1 to k4, not p1"),
        (json.dumps({"cameraData": [[1, OAK]]}), "no camera on socket 0"),
        (json.dumps({"cameraData": [[0, OAK | {"cameraType": 2}]]}), "cameraType 2 is not supported"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(sh.InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("keys", "model", "distortion"),
    [
        ({"k1": 0.1, "k2": 0.2, "k3": 0.3, "distortion_model": "plumb_bob"}, "plumb_bob", [0.1, 0.2, 0, 0, 0.3]),
        ({"k1": 0.1, "k2": 0.2, "k3": 0.3}, "plumb_bob", [0.1, 0.2, 0, 0, 0.3]),
        ({"p2": 0.01}, "plumb_bob", [0, 0, 0, 0.01, 0]),
        ({"radial": [0.1, 0.2, 0.3]}, "plumb_bob", [0.1, 0.2, 0, 0, 0.3]),
        ({"k1": 0.1, "k4": 0.4, "k6": 0.6}, "rational_polynomial", [0.1, 0, 0, 0, 0, 0.4, 0, 0.6]),
        ({"k1": 0.1, "s1": 0.01}, "rational_polynomial", [0.1, 0, 0, 0, 0, 0, 0, 0, 0.01, 0, 0, 0]),
        ({"k1": 0.1, "k3": 0.3, "camera_model": "OPENCV_FISHEYE"}, "equidistant", [0.1, 0, 0.3, 0]),
        ({"kappa": 0.0, "D": [], "model": "D435"}, "plumb_bob", [0] * 5),
    ],
)
def test_each_named_coefficient_lands_in_its_own_place(tmp_path, keys, model, distortion):
    lens = read(tmp_path, json.dumps(PINHOLE | keys))
    assert (lens.model, lens.distortion.tolist()) == (model, distortion)


def test_a_bare_matrix_is_read(tmp_path):
    np.savetxt(tmp_path / "cam_K.txt", K)
    assert read_camera(tmp_path / "cam_K.txt").K.tolist() == K


def test_an_oak_is_scaled_to_a_stream_of_its_shape_and_may_be_a_fisheye(tmp_path):
    fisheye = OAK | {"cameraType": 1, "distortionCoeff": [0.1, 0.2] + [0] * 12}
    assert read(tmp_path, json.dumps({"cameraData": [[0, fisheye]]})).model == "equidistant"
    half = read_camera_file(tmp_path / "camera", image_size=(320, 240))
    assert (half.lens.K[0].tolist(), half.lens.size, len(half.notes)) == ([305.25, 0, 161], (320, 240), 1)
    assert read_camera_file(tmp_path / "camera", image_size=(300, 300)).lens.size == (640, 480)


def test_a_bop_file_gives_the_entry_of_the_image(tmp_path):
    entry = {"cam_K": FLAT, "depth_scale": 0.1}
    assert (
        read(
            tmp_path,
            json.dumps(
                {
                    n: entry | {"cam_t_w2c": [n, 0, 0], "cam_K": [610.5, n * 0.0 if n else 0, *FLAT[2:]]}
                    for n in range(3)
                }
            ),
        ).K.tolist()
        == K
    )
    with pytest.raises(sh.InputError, match="differ in cam_K"):
        read(tmp_path, json.dumps({0: entry | {"cam_K": [700, *FLAT[1:]]}, 12: entry}))
    found = read_camera_file(tmp_path / "camera", image_name="000012")
    assert (found.lens.K.tolist(), found.depth_units[0].scales) == (K, (0.0001,))


def depth_with(tmp_path, keys, reading, scale=None):
    read(tmp_path, json.dumps(COLOUR | keys))
    np.save(tmp_path / "depth.npy", np.full((48, 64), reading))
    return read_depth(tmp_path / "depth.npy", scale, read_camera_file(tmp_path / "camera").depth_units)


@pytest.mark.parametrize(
    ("keys", "reading", "notes"),
    [
        ({"depth_scale": 0.0002500000118743628}, 1600, 0),
        ({"depth_scale": 4000}, 1600, 0),
        ({"depth_scale": 0.25}, 1600, 0),
        ({"depth_scale": 1.0}, 400, 0),
        ({"depth": {"units": 0.00025}}, 1600, 0),
        ({"param-depthunits": "100"}, 4000, 0),
        ({"DepthMapFactor": 5000}, 2000.0, 0),
        ({"depth_unit": "cm"}, 40, 0),
        ({"scale": 1, "units": "pixels"}, 400, 0),
        ({"depth_scale": 0.00025}, 0.4, 1),
    ],
)
def test_the_depth_unit_that_a_camera_file_states_is_used(tmp_path, keys, reading, notes):
    found = depth_with(tmp_path, keys, reading)
    assert (found.metres[0, 0], len(found.notes)) == (pytest.approx(0.4), notes)


@pytest.mark.parametrize(
    "keys",
    [
        {"scale": 0.25},
        {"depth_scale": "quarter mm"},
        {"depth_scale": 0},
        {"depth_scale": 0.005},
        {"depth_scale": 0.00025, "depth_units": 0.001},
    ],
)
def test_a_doubtful_depth_unit_is_refused_until_the_flag_settles_it(tmp_path, keys):
    with pytest.raises(sh.InputError, match=r"the camera file has .* Give --depth-scale"):
        depth_with(tmp_path, keys, 1600)
    found = depth_with(tmp_path, keys, 1600, 0.00025)
    assert (found.metres[0, 0], len(found.notes)) == (pytest.approx(0.4), int("scale" not in keys))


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
