"""Decodes sensor_msgs' Image, CompressedImage and CameraInfo. A bad message raises `ValueError`."""

import base64
import struct

import cv2
import numpy as np

from surehand.bridges.ros.messages import Message
from surehand.robot.formats.distortion import read_distortion
from surehand.robot.lens import Lens
from surehand.robot.poses import Array

COLORS = {"rgb8": (3, None), "bgr8": (3, cv2.COLOR_BGR2RGB), "rgba8": (4, cv2.COLOR_RGBA2RGB)}
COLORS |= {"bgra8": (4, cv2.COLOR_BGRA2RGB), "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY), "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY)}
COLORS |= {"yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2), "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2)}
"""For each colour encoding: the bytes in a pixel, and OpenCV's conversion to RGB."""
DEPTHS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
DEPTH_HEADER = struct.Struct("<iff")  # compressedDepth's header: a format, then A and B of depth = A / (value - B)
PNG = b"\x89PNG"


def color_of(message: Message) -> Array:
    """Return the image as (H, W, 3) uint8 RGB."""
    if "format" in message:
        # The JPEG or PNG has the usual channel order whatever the raw encoding was, unless `format` says otherwise.
        image = _decoded(_data(message), cv2.IMREAD_COLOR)
        return image if message["format"].endswith("compressed rgb8") else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    if message["encoding"] not in COLORS:
        raise ValueError(f"its encoding is {message['encoding']}, not one of {', '.join(COLORS)}")
    channels, conversion = COLORS[message["encoding"]]
    image = _pixels(message, "u1", channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def depth_of(message: Message, scale: float) -> Array:
    """Return (H, W) float32 metres, with 0 for no reading. `scale` is the unit of a 16-bit image, in metres."""
    if "format" in message:
        values = _compressed_depth(_data(message), message["format"])
    elif message["encoding"] in DEPTHS:
        values = _pixels(message, DEPTHS[message["encoding"]], 1)[..., 0]
    else:
        raise ValueError(f"its encoding is {message['encoding']}, not one of {', '.join(DEPTHS)}")
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values) & (values > 0), values, 0).astype(np.float32)
    return np.where(values < 0xFFFF, values * scale, 0).astype(np.float32)  # some drivers saturate what is too far


def lens_of(message: Message, rectified: bool) -> Lens:
    """Return the lens of the streamed images, which includes the region of interest and the binning."""
    info = {key.lower(): value for key, value in message.items()}  # ROS 1 names these fields K, D and P
    K = np.array(info["p"], float).reshape(3, 4)[:, :3] if rectified else np.array(info["k"], float).reshape(3, 3)
    size, roi = np.array([info["width"], info["height"]]), info.get("roi", {})
    if roi.get("width") and roi.get("height"):
        K[:2, 2], size = K[:2, 2] - (roi["x_offset"], roi["y_offset"]), np.array([roi["width"], roi["height"]])
    binning = np.maximum(1, [info.get("binning_x", 1), info.get("binning_y", 1)])
    K[:2], (width, height) = K[:2] / binning[:, None], size // binning
    if rectified:
        return Lens(K, size=(width, height))
    # The reader of camera files does this, so a live message and a saved one give the same lens.
    model, distortion = read_distortion({"distortionmodel": info["distortion_model"], "d": list(map(str, info["d"]))})
    return Lens(K, distortion, model, (width, height))


def _data(message: Message) -> bytes:
    data = message["data"]
    return base64.b64decode(data) if isinstance(data, str) else bytes(data)


def _pixels(message: Message, kind: str, channels: int) -> Array:
    data, height, width, step = _data(message), message["height"], message["width"], message["step"]
    dtype = np.dtype((">" if message["is_bigendian"] else "<") + kind)
    row = width * channels * dtype.itemsize
    if not 0 < row <= step or not 0 < height * step == len(data):
        raise ValueError(f"its {len(data)} bytes are not {height} rows of {step}, each with {width} pixels")
    rows = np.frombuffer(data, np.uint8).reshape(height, step)[:, :row]
    return rows.copy().view(dtype).reshape(height, width, channels)


def _compressed_depth(data: bytes, form: str) -> Array:
    start = 0 if data.startswith(PNG) else DEPTH_HEADER.size
    if not data.startswith(PNG, start):
        raise ValueError(f"its format, {form!r}, is not PNG; set the transport's format to png, or use raw images")
    values = _decoded(data[start:], cv2.IMREAD_UNCHANGED)
    if values.dtype != np.uint16 or values.ndim != 2:
        raise ValueError("it is not one channel of 16 bits; use the /compressedDepth topic")
    if not (start and form.startswith("32FC1")):
        return values
    _, a, b = DEPTH_HEADER.unpack_from(data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(values > 0, a / (values.astype(np.float32) - b), 0)


def _decoded(data: bytes, flags: int) -> Array:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise ValueError("its data cannot be read as PNG or JPEG")
    return image
