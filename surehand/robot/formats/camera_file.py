"""Reads the camera files of ROS, OpenCV, RealSense and other tools, and writes ROS camera YAML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from surehand.csv_file import some
from surehand.errors import InputError
from surehand.files import write_atomically
from surehand.robot.formats.depth_unit import StatedUnit, stated_units
from surehand.robot.formats.distortion import read_distortion
from surehand.robot.formats.document import (
    MAX_NESTING,
    VERSION,
    VERSION_KEY,
    Tree,
    first,
    numbers,
    read_document,
)
from surehand.robot.lens import Lens
from surehand.robot.poses import Array

MATRIX = ("camera_matrix", "K", "intrinsic_matrix", "mtx", "cam_K")
PROJECTION = ("projection_matrix", "P")
SIZE = ("resolution", "image_size", "camera_resolution")
OAK_MODELS = {"0": "plumb_bob", "1": "equidistant"}  # by DepthAI's `CameraModel`; its other models are not supported
_COLOUR = re.compile("colou?r|rgb")
_SECTION = re.compile(r"cameramatrix|k|intrinsic(matrix)?|lens|resolution|(lens)?dist(?!an).*|d|coeffs|coefficients")
"""Keys under which some tools nest a part of the camera, such as Zivid's `CameraMatrix` and `Distortion`."""
_SECTION_KEYS = {"type": "distortiontype", "name": "distortiontype"}
_SECTION_KEYS |= dict.fromkeys(("params", "parameters", "values"), "distortionvalues")


@dataclass(frozen=True)
class CameraFile:
    lens: Lens
    depth_units: list[StatedUnit]
    """The keys that may give the unit of this camera's depth images."""
    notes: list[str]
    """Remarks for the user on how the file was interpreted."""


def read_camera(path: str | Path, rectified: bool = False) -> Lens:
    """Read the lens for the camera's raw images (K and D), or with `rectified` for ROS's rectified images (P).

    If the file describes several streams, the colour stream is read, since depth must be aligned to colour.
    """
    return read_camera_file(Path(path), rectified).lens


def read_camera_file(
    path: Path, rectified: bool = False, image_name: str = "", image_size: tuple[int, int] | None = None
) -> CameraFile:
    """Read all that the file says about one image.

    `image_name`, such as 000012, selects an entry of a BOP file. An OAK's calibration is scaled to `image_size`.
    """
    document = read_document(path)
    try:
        is_oak, is_bop = "cameradata" in document and _is_oak(document["cameradata"]), _is_bop(document)
        if is_oak:
            document = _oak_colour_camera(document)
        elif is_bop:
            document = _bop_image(document, image_name)
        camera = _colour_camera(document)
        lens, notes = _lens(camera, rectified), list[str]()
        if is_oak and image_size:
            lens, notes = _scaled(lens, image_size)
        return CameraFile(lens, stated_units(document, is_bop or "camk" in camera), notes)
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


def _is_oak(cameras: object) -> bool:
    return isinstance(cameras, list) and all(
        isinstance(pair, list) and len(pair) == 2 and isinstance(pair[1], dict) for pair in cameras
    )


def _oak_colour_camera(document: Tree) -> Tree:
    """Select socket 0 (CAM_A) from DepthAI's list of [socket, camera] pairs."""
    camera = next((camera for socket, camera in document["cameradata"] if socket in ("0", "0.0")), None)
    if camera is None:
        raise InputError("This OAK calibration has no camera on socket 0. Save the colour camera's intrinsics alone.")
    if (model := OAK_MODELS.get(kind := str(camera.get("cameratype", "0")).removesuffix(".0"))) is None:
        raise InputError(f"The cameraType {kind} is not supported. Only 0 (perspective) and 1 (fisheye) are.")
    return {key: value for key, value in document.items() if "depth" in key} | camera | {"distortionmodel": model}


def _scaled(lens: Lens, size: tuple[int, int]) -> tuple[Lens, list[str]]:
    """Scale a lens to a stream of the same aspect ratio. An OAK stores one resolution, and streams others."""
    if lens.size is None or lens.size == size or lens.size[0] * size[1] != lens.size[1] * size[0]:
        return lens, []
    factor = size[0] / lens.size[0]
    note = (
        f"The OAK's calibration was scaled from {lens.size[0]}x{lens.size[1]} to {size[0]}x{size[1]}. "
        "That is right only if the stream was resized and not cropped."
    )
    return replace(lens, K=np.diag([factor, factor, 1]) @ lens.K, size=size), [note]


def _is_bop(document: Tree) -> bool:
    return all(key.isdecimal() and isinstance(image, dict) and "camk" in image for key, image in document.items())


def _bop_image(document: Tree, image_name: str) -> Tree:
    """Select the entry of a BOP scene_camera.json that has the image's number, or any entry if all are alike."""
    if image_name.isdecimal() and (own := document.get(image_name.lstrip("0") or "0", document.get(image_name))):
        return own
    images = list(document.values())
    if len({(*numbers(image, "cam_K"), *(unit.scales for unit in stated_units(image, True))) for image in images}) > 1:
        raise InputError(
            f"Its images ({some(list(document))}) differ in cam_K or depth_scale. Keep one entry; or, for perceive, "
            "give a colour image that is named by its number, such as 000001.png."
        )
    return images[0]


def _colour_camera(document: Tree) -> Tree:
    found = dict(_cameras(document, ""))
    if not found:
        raise InputError(
            f"It holds no intrinsics: no camera_matrix, K or fx is among its keys ({some(list(document), 8)}). "
            "Give a ROS camera file or CameraInfo dump, an OpenCV calibration, or RealSense intrinsics."
        )
    colour = {name: tree for name, tree in found.items() if _COLOUR.search(name)}
    if len(colour or found) > 1:
        names = some(list(colour or found), 8)
        raise InputError(f"It describes several cameras ({names}). Keep only the colour camera.")
    return _flattened(next(iter((colour or found).values())))


def _cameras(node: object, name: str) -> Iterator[tuple[str, Tree]]:
    """Yield the path and the keys of each mapping that holds intrinsics.

    A camera inherits the keys of the mappings around it, such as the image size, but not those of other cameras.
    """
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = {str(item.get("stream", "")).lower() + str(n): item for n, item in enumerate(node) if type(item) is dict}
    if not isinstance(node, dict) or name.count(".") > MAX_NESTING:
        return
    is_camera = (
        first(node, (*MATRIX, *PROJECTION, "fx"))
        or isinstance(node.get("intrinsics"), list)
        or {"focallength", "principalpoint"} <= node.keys()
    )
    below = {key: list(_cameras(child, f"{name}.{key}")) for key, child in node.items()}
    shared = {key: child for key, child in node.items() if not below[key] or _SECTION.fullmatch(key)}
    if is_camera:
        yield name.lstrip("."), shared
    else:
        yield from ((path, shared | camera) for cameras in below.values() for path, camera in cameras)


def _flattened(camera: Tree) -> Tree:
    """Lift the keys of nested sections to the top, and read a key such as `rgb_distortion` as `distortion`."""
    flat: Tree = {}
    for key in sorted(camera, key=lambda key: bool(_COLOUR.match(key))):  # the colour camera's keys come last, and win
        value, name = camera[key], _COLOUR.sub("", key, count=1) if _COLOUR.match(key) else key
        if not (_SECTION.fullmatch(name) and isinstance(value, dict) and "data" not in value):
            flat[name] = value
        elif "dist" in name:  # an unknown key keeps the section's name, and so is refused as possible distortion
            for inner, item in value.items():
                is_known = re.fullmatch(r"[kps]\d|tau.|model|coeffs|coefficients|radial.*|tangential.*|dist.*", inner)
                flat[inner if is_known else _SECTION_KEYS.get(inner, f"{name}.{inner}")] = item
        else:
            flat |= _flattened(value)
    return flat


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
    K = _intrinsics(tree)
    if {"radialdistortion", "principalpoint"} <= tree.keys():  # MATLAB's own export counts pixels from 1
        K[:2, 2] -= 1
    K, size = _as_streamed(tree, K)
    model, distortion = read_distortion(tree)
    return Lens(K, distortion, model, size, frame)


def _intrinsics(tree: Tree) -> Array:
    if key := first(tree, MATRIX):
        K = numbers(tree, key, (9,)).reshape(3, 3)
        return K.T if key == "intrinsic_matrix" and K[2, :2].any() else K  # Open3D writes column by column
    if "fx" in tree:
        keys = ("fx", "fy", "ppx", "ppy") if "ppx" in tree or "ppy" in tree else ("fx", "fy", "cx", "cy")
        fx, fy, cx, cy = (numbers(tree, key, (1,))[0] for key in keys)
    elif "intrinsics" not in tree:
        fx, fy = np.resize(numbers(tree, "focal_length", (1, 2)), 2)
        cx, cy = numbers(tree, "principal_point", (2,))
    elif len(values := numbers(tree, "intrinsics", (4, 9))) == 9:
        return values.reshape(3, 3)
    else:
        fx, fy, cx, cy = values
    return np.array([[fx, numbers(tree, "skew", (1,))[0] if "skew" in tree else 0, cx], [0, fy, cy], [0, 0, 1]])


def _as_streamed(tree: Tree, K: Array) -> tuple[Array, tuple[int, int] | None]:
    """Return K and the image size, after applying a CameraInfo message's region of interest and binning."""
    if key := first(tree, SIZE):
        size = numbers(tree, key, (2,))
        # MATLAB and NumPy give the rows first. The principal point, which is near the centre, shows the order.
        if 3 * np.abs(size[::-1] / 2 - K[:2, 2]).sum() < np.abs(size / 2 - K[:2, 2]).sum():
            size = size[::-1]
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
