"""Camera files: reads those of ROS, OpenCV, RealSense, Open3D and Kalibr, and writes ROS's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from surehand.csv_file import some
from surehand.errors import InputError, unknown
from surehand.files import write_atomically
from surehand.robot.formats.document import VERSION, VERSION_KEY, Tree, first, numbers, plain, read_document
from surehand.robot.lens import MODELS, Lens
from surehand.robot.poses import Array

MATRIX = ("camera_matrix", "K", "intrinsic_matrix", "mtx", "cam_K")
PROJECTION = ("projection_matrix", "P")
DISTORTION = ("distortion_coefficients", "D", "dist_coeffs", "distortion_coeffs", "dist_coeff", "coeffs", "dist")
SIZE = ("resolution", "image_size", "camera_resolution")
ALIASES = {
    "none": "plumb_bob",
    "radtan": "plumb_bob",
    "brown_conrady": "plumb_bob",
    # librealsense projects with one formula for both.
    "inverse_brown_conrady": "modified_brown_conrady",
    "rational": "rational_polynomial",
    "fisheye": "equidistant",
    "kannala_brandt4": "equidistant",
} | {name: name for name in MODELS}
RS2_DISTORTION = "none modified_brown_conrady inverse_brown_conrady ftheta brown_conrady kannala_brandt4"
DEEPEST = 4  # levels of nesting that are searched for a camera


def read_camera(path: str | Path, rectified: bool = False) -> Lens:
    """The lens of the camera's raw images (K and D); or, with `rectified`, of those that ROS has rectified (P).

    Of a file with several streams, the colour one is taken, since depth must be aligned to it.
    """
    document = read_document(Path(path))
    try:
        return _lens(_colour_camera(document), rectified)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_camera(path: Path, lens: Lens, name: str = "camera") -> None:
    """Save as ROS camera YAML. ROS's reader ignores the keys that it does not know: the frame and the version."""
    if lens.size is None or lens.model not in ("plumb_bob", "rational_polynomial", "equidistant"):
        raise InputError("A ROS camera file needs the image size, and plumb_bob, rational_polynomial or equidistant.")
    distortion = np.pad(lens.distortion, (0, int(lens.model == "plumb_bob" and len(lens.distortion) == 4)))
    content = {
        "image_width": lens.size[0],
        "image_height": lens.size[1],
        "camera_name": name,
        "camera_matrix": _matrix(lens.K),
        "distortion_model": lens.model,
        "distortion_coefficients": _matrix(distortion[None]),
        "rectification_matrix": _matrix(np.eye(3)),
        "projection_matrix": _matrix(np.column_stack([lens.pinhole_K(lens.size), np.zeros(3)])),
        **({"frame_id": lens.frame} if lens.frame else {}),
        VERSION_KEY: VERSION,
    }
    write_atomically(path, yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=200))


def _matrix(values: Array) -> dict[str, object]:
    return {"rows": values.shape[0], "cols": values.shape[1], "data": values.ravel().tolist()}


def _colour_camera(document: Tree) -> Tree:
    found = dict(_cameras(document, "", {}))
    if not found:
        raise InputError(
            f"It holds no intrinsics: no camera_matrix, K or fx is among its keys ({some(list(document), 8)}). "
            "Give a ROS camera file or CameraInfo dump, an OpenCV calibration, or RealSense intrinsics."
        )
    colour = {name: tree for name, tree in found.items() if any(word in name for word in ("color", "colour", "rgb"))}
    if len(colour or found) > 1:
        raise InputError(f"It describes several cameras ({', '.join(colour or found)}). Keep only the colour camera.")
    return next(iter((colour or found).values()))


def _cameras(node: object, name: str, above: Tree) -> Iterator[tuple[str, Tree]]:
    """Each mapping that holds intrinsics, under its path. It inherits what stands beside it, such as the size."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = {str(item.get("stream", "")).lower() + str(n): item for n, item in enumerate(node) if type(item) is dict}
    if not isinstance(node, dict) or name.count(".") > DEEPEST:
        return
    node_and_above = above | node
    if first(node, (*MATRIX, *PROJECTION, "fx")) or isinstance(node.get("intrinsics"), list):
        yield name.lstrip("."), node_and_above
        return
    for key, child in node.items():
        yield from _cameras(child, f"{name}.{key}", node_and_above)


def _lens(tree: Tree, rectified: bool) -> Lens:
    header = tree.get("header")
    frame = (header if isinstance(header, dict) else tree).get("frameid")
    frame = frame if isinstance(frame, str) and frame else None
    projection = first(tree, PROJECTION)
    if rectified and projection is None:
        raise InputError("It has no projection_matrix (P), which describes rectified images. Use the raw images.")
    if projection and (rectified or not first(tree, MATRIX)):
        K, size = _as_streamed(tree, numbers(tree, projection, (12,)).reshape(3, 4)[:, :3])
        return Lens(K, size=size, frame=frame)
    K, size = _as_streamed(tree, _intrinsics(tree))
    model, distortion = _distortion(tree)
    return Lens(K, distortion, model, size, frame)


def _intrinsics(tree: Tree) -> Array:
    if key := first(tree, MATRIX):
        K = numbers(tree, key, (9,)).reshape(3, 3)
        return K.T if key == "intrinsic_matrix" and K[2, :2].any() else K  # Open3D writes column by column
    if "fx" in tree:
        keys = ("fx", "fy", "ppx", "ppy") if "ppx" in tree or "ppy" in tree else ("fx", "fy", "cx", "cy")
        fx, fy, cx, cy = (numbers(tree, key, (1,))[0] for key in keys)
    else:
        fx, fy, cx, cy = numbers(tree, "intrinsics", (4,))
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _distortion(tree: Tree) -> tuple[str, Array]:
    key = first(tree, (*DISTORTION, "distortion"))
    if key:
        values = numbers(tree, key)
    elif "k1" in tree:
        terms = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6") if "p1" in tree else ("k1", "k2", "k3", "k4")
        count = max(4, *(n + 1 for n, term in enumerate(terms) if term in tree))
        values = np.array([numbers(tree, term, (1,))[0] if term in tree else 0.0 for term in terms[:count]])
    else:
        values = np.zeros(0)
        if odd := [key for key in tree if key.startswith("dist") and key != "distortionmodel"]:
            raise InputError(f"The key {odd[0]!r} is unknown, and may hold distortion. Name it {DISTORTION[0]}.")
    stated = str(tree.get("distortionmodel") or tree.get("model") or "")
    stated = dict(enumerate(RS2_DISTORTION.split())).get(int(stated), stated) if stated.isdecimal() else stated
    spelled = plain(stated).removeprefix("distortion.").removeprefix("rs2distortion")
    if str(tree.get("fisheyemodel")).lower() in ("1", "true"):
        spelled = "fisheye"
    if spelled == "none":
        return "plumb_bob", np.zeros(5)
    model = {plain(alias): model for alias, model in ALIASES.items()}.get(spelled)
    if model is None and values.any() and spelled:
        raise unknown("distortion model", stated, ALIASES)
    if model is None and values.any() and len(values) == 4 and "p1" not in tree:
        raise InputError("Four distortion coefficients fit two models. Add distortion_model: plumb_bob or equidistant.")
    if model in (None, "plumb_bob", "rational_polynomial"):  # one family: OpenCV tells them apart by length
        model = "plumb_bob" if len(values) <= 5 or not values[5:].any() else "rational_polynomial"
    most = MODELS[model][-1]
    # RealSense pads every model to five coefficients, and OpenCV to fourteen.
    return model, values if values[most:].any() else values[:most] if values.any() else np.zeros(0)


def _as_streamed(tree: Tree, K: Array) -> tuple[Array, tuple[int, int] | None]:
    """K and the size, after the region of interest and the binning of a CameraInfo message."""
    if key := first(tree, SIZE):
        size = numbers(tree, key, (2,))
    elif key := first(tree, ("image_width", "width")):
        size = np.concatenate([numbers(tree, name, (1,)) for name in (key, key.replace("width", "height"))])
    else:
        return K, None
    if (size < 0).any() or (size % 1).any():
        raise InputError(f"The image size must be whole pixels, not {size[0]:g} by {size[1]:g}.")
    K, roi = K.copy(), tree.get("roi")
    if isinstance(roi, dict) and K.any():
        x, y, width, height = (numbers(roi, key, (1,))[0] for key in ("x_offset", "y_offset", "width", "height"))
        if width and height:
            K[:2, 2], size = K[:2, 2] - (x, y), np.array([width, height])
    if "binningx" in tree:
        binning = np.maximum(1, [numbers(tree, f"binning_{axis}", (1,))[0] for axis in "xy"])
        K[:2], size = K[:2] / binning[:, None], size // binning
    return K, (int(size[0]), int(size[1])) if size.all() else None
