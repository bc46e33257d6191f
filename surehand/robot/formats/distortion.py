"""Reads a camera's distortion model and coefficients, under the names that calibration tools give them.

A key that may hold distortion is either read or refused. Ignoring such a key would bend every image silently.
"""

import re

import numpy as np

from surehand.errors import InputError, unknown
from surehand.robot.formats.document import Tree, first, leaves, numbers, plain
from surehand.robot.lens import MODELS
from surehand.robot.poses import Array

VECTOR = re.compile(r"d|(lens)?dist(ortion)?(coeff?s?|coefficients?|param(eter)?s|values)?|coeffs|coefficients|kc")
"""Keys that list all coefficients in the model's own order."""
RADIAL, TANGENTIAL = (
    re.compile(rf"(distortion)?{word}(dist(ortion)?)?(coeff?s?|coefficients)?") for word in ("radial", "tangential")
)
OPENCV_TERMS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "taux", "tauy")
RADIAL_TERMS = ("k1", "k2", "k3", "k4", "k5", "k6")
MODEL_KEYS = ("distortion_model", "distortion_type", "model")
OPTIONAL_MODEL_KEYS = ("camera_model", "lens_model", "model_type", "camera_type", "lens_type", "projection_type")
"""Keys that may name the lens model, and may as well name a product or say just "pinhole"."""
FISHEYE_FLAGS = ("fisheye_model", "fisheye", "is_fisheye")
ALIASES = {
    "none": "plumb_bob",
    "radtan": "plumb_bob",
    "radial_tangential": "plumb_bob",
    "opencv": "plumb_bob",
    "brown_conrady": "plumb_bob",
    # librealsense projects with one formula for both.
    "inverse_brown_conrady": "modified_brown_conrady",
    "rational": "rational_polynomial",
    "fisheye": "equidistant",
    "opencv_fisheye": "equidistant",
    "kannala_brandt": "equidistant",
    "kannala_brandt4": "equidistant",
} | {name: name for name in MODELS}
REALSENSE_MODELS = "none modified_brown_conrady inverse_brown_conrady ftheta brown_conrady kannala_brandt4"
_MODEL_OF = {plain(alias): model for alias, model in ALIASES.items()}
_MAY_BE_DISTORTION = re.compile(
    r"dist(?!an)|radial|tangen|coef|prism|kappa|barrel|fisheye|(^|\.)(xi|omega|codx|cody|tau.|[kd]c?\d+|p\d)$"
)
_HARMLESS_KEY = re.compile(
    # Statistics and settings of the calibration, other sensors, and range limits such as min_dist.
    r"err|std|sigma|uncertain|covar|num|count|flag|fix|estimate|enable|depth|stereo|imu|(^|\.)(ir|min|max)"
)


def read_distortion(tree: Tree) -> tuple[str, Array]:
    """Return the name of the model in `MODELS`, and its coefficients in that model's order."""
    stated, model_keys = _stated_model(tree)
    model = _MODEL_OF.get(stated)
    vectors = [key for key in tree if VECTOR.fullmatch(key) and not _is_empty(tree[key])]
    terms, term_keys = _named_terms(tree)
    _refuse_unread(tree, {*model_keys, *vectors, *term_keys})
    readings = {key: numbers(tree, key) for key in vectors}
    if terms:
        readings[term_keys[0]] = _in_order(terms, model)
    if len({tuple(np.trim_zeros(each, "b").round(4)) for each in readings.values()}) > 1:
        raise InputError(f"The keys {' and '.join(readings)} give different distortions. Keep one.")
    values = next(iter(readings.values()), np.zeros(0))
    if values.any() and stated == "none":
        raise InputError("The distortion model is none, but the coefficients are not zero. Correct one of them.")
    if values.any() and stated and model is None:
        raise unknown("distortion model", stated, ALIASES)
    if values.any() and model is None and len(values) == 4 and not terms:
        raise InputError("Four distortion coefficients fit two models. Add distortion_model: plumb_bob or equidistant.")
    if model in (None, "plumb_bob", "rational_polynomial"):  # OpenCV tells these two apart by length alone
        model = "plumb_bob" if len(values) <= 5 or not values[5:].any() else "rational_polynomial"
    most = MODELS[model][-1]
    # RealSense pads every model to five coefficients, and OpenCV to fourteen.
    return model, values if values[most:].any() else values[:most] if values.any() else np.zeros(0)


def _stated_model(tree: Tree) -> tuple[str, list[str]]:
    """Return the model's name as the file spells it ("" if it gives none), and the keys that were consulted."""
    keys = [plain(key) for key in (*MODEL_KEYS, *FISHEYE_FLAGS)]
    if any(str(tree.get(plain(key))).lower() in ("1", "true") for key in FISHEYE_FLAGS):
        return "fisheye", keys
    if stated := next((str(tree[key]) for key in map(plain, MODEL_KEYS) if tree.get(key)), ""):
        stated = dict(enumerate(REALSENSE_MODELS.split())).get(int(stated), stated) if stated.isdecimal() else stated
        spelled = plain(stated).removeprefix("distortion.").removeprefix("rs2distortion")
        if spelled in _MODEL_OF or first(tree, MODEL_KEYS) != "model":
            return spelled, keys
    named = (plain(tree.get(plain(key), "")) for key in OPTIONAL_MODEL_KEYS)
    return next((name for name in named if name in _MODEL_OF and name != "none"), plain(stated)), keys


def _named_terms(tree: Tree) -> tuple[dict[str, float], list[str]]:
    """Return the coefficients that are given by name or as radial and tangential lists, and their keys."""
    terms, keys = dict[str, float](), []
    for key in tree:
        names = RADIAL_TERMS if RADIAL.fullmatch(key) else ("p1", "p2") if TANGENTIAL.fullmatch(key) else (key,)
        if names[0] not in OPENCV_TERMS or _is_empty(tree[key]):
            continue
        keys.append(key)
        values = numbers(tree, key, (1, 2, 3, 4, 6) if names == RADIAL_TERMS else () if len(names) == 1 else (2,))
        if len(values) > len(names):  # K1 or P2 of a stereo pair, which is a matrix
            continue
        for name, value in zip(names, values, strict=False):
            if terms.setdefault(name, float(value)) != value:
                raise InputError(f"The coefficient {name} is given twice, with different values. Keep one.")
    return terms, keys


def _in_order(terms: dict[str, float], model: str | None) -> Array:
    used = {name for name, value in terms.items() if value}
    if model == "equidistant":
        order: tuple[str, ...] = RADIAL_TERMS[:4]
        if extra := sorted(used - set(order)):
            raise InputError(f"An equidistant lens has only k1 to k4, not {extra[0]}. Correct the distortion model.")
    elif "k4" in used and not terms.keys() & {"k5", "k6"} and model != "rational_polynomial":
        raise InputError(
            "The coefficients k1 to k4 fit two models. Add distortion_model: equidistant for a fisheye, or "
            "rational_polynomial if k4 is OpenCV's."
        )
    else:
        order = OPENCV_TERMS[: next(count for count in (5, 8, 12, 14) if used <= set(OPENCV_TERMS[:count]))]
    return np.array([terms.get(name, 0.0) for name in order])


def _refuse_unread(tree: Tree, read: set[str]) -> None:
    for path, value in leaves({key: value for key, value in tree.items() if key not in read}):
        if _MAY_BE_DISTORTION.search(path) and not _HARMLESS_KEY.search(path) and _holds_nonzero_number(value):
            raise InputError(
                f"The key {path!r} is unknown, and may hold distortion. Give the coefficients as "
                "distortion_coefficients, or as k1, k2, p1, p2 and k3; or remove the key."
            )


def _is_empty(value: object) -> bool:
    return not value or value in ("null", "~", "None", "none")


def _holds_nonzero_number(value: object) -> bool:
    return bool(re.search(r"(?<![\w.])[0.]*[1-9]", re.sub(r"(?<=[\d.])[eE][+-]?\d+", "", str(value))))
