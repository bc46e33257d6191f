"""The unit of a depth image: from `--depth-scale`, from the camera file, or from the readings themselves."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from surehand.errors import InputError
from surehand.robot.formats.document import Tree, leaves, plain

# The distance in metres to the near part of the scene must lie in these ranges.
INFERRED_RANGE, STATED_RANGE = (0.1, 2.0), (0.03, 3.5)
SCALES = "0.001 for millimetres, 1 for metres, 0.0001 or 0.00025 for some RealSense cameras"
UNIT_NAMES = {"mm": 0.001, "millimeter": 0.001, "millimetre": 0.001, "m": 1.0, "meter": 1.0, "metre": 1.0}
UNIT_NAMES |= {"cm": 0.01, "centimeter": 0.01, "centimetre": 0.01}
_DEPTH_KEY = re.compile(r"depth.*(scal|unit|factor|shift|multipl)|(scal|unit|factor).*depth|(^|\.)z(scale|units?)$")
_BARE_KEY = re.compile(r"scal(e|ing)(factor)?|units?|factor")
_OTHER_KEY = re.compile(r"disparity|filter|decimation|extrinsic|translation|resiz|downscal|visual")


@dataclass(frozen=True)
class StatedUnit:
    """A key of a camera file that may give the depth unit."""

    key: str
    text: str
    scales: tuple[float, ...]
    """The metres per unit that the value may mean. Tools give metres per unit, its inverse, or millimetres per unit."""
    names_depth: bool = True
    """False for a key such as `scale`, which may be about something else."""

    def __str__(self) -> str:
        return f"{self.key} = {self.text}"


def stated_units(tree: Tree, is_bop: bool) -> list[StatedUnit]:
    found = []
    for key, value in leaves(tree):
        names_depth = bool(_DEPTH_KEY.search(key))
        if not (names_depth or _BARE_KEY.fullmatch(key)) or _OTHER_KEY.search(key):
            continue
        text = str(value).strip()
        scales = _meanings(key, text, is_bop)
        if scales or (names_depth and text.lower() not in ("", "none", "null", "true", "false")):
            found.append(StatedUnit(key, text[:40], scales, names_depth))
    return found


def choose_scale(
    path: Path, near: float, kind: str, given: float | None, stated: list[StatedUnit]
) -> tuple[float, list[str]]:
    """Return the metres per unit of a depth image, and warnings.

    `near` is a low quantile of its readings. `kind` is "integer", "whole" for floats with no fraction, or "fractional".
    """
    if given is not None:
        if not _within(near * given, STATED_RANGE):
            raise InputError(
                f"With --depth-scale {given:g}, the nearest things in {path} are {near * given:g} m away, which is not "
                f"within {STATED_RANGE[0]:g} to {STATED_RANGE[1]:g} m. The scale is metres for one unit: {SCALES}."
            )
        differing = [unit for unit in stated if unit.names_depth and _rounded(given) not in unit.scales]
        return given, [f"--depth-scale {given:g} was used, though the camera file has {unit}." for unit in differing]
    usual = (0.001,) if kind == "integer" else (0.001, 1.0)
    inferred = {scale for scale in usual if _within(near * scale, INFERRED_RANGE)}
    fitting = [{scale for scale in unit.scales if _within(near * scale, STATED_RANGE)} for unit in stated]
    options = set().union(*fitting)
    # A camera's raw units are whole numbers, so fractions mean that a program may have converted them already.
    if kind == "fractional" or not any(unit.names_depth for unit in stated):
        options |= inferred
    elif not all(scales for unit, scales in zip(stated, fitting, strict=True) if unit.names_depth):
        options = set()
    if len(options) == 1:
        scale = options.pop()
        unused = [unit for unit in stated if scale not in unit.scales]
        return scale, [
            f"The camera file's {unit} does not fit the depth readings, and was not used." for unit in unused
        ]
    if stated:
        readings = " or ".join(f"{near * scale:.3g} m" for scale in sorted(options)) or "at no plausible distance"
        raise InputError(
            f"Cannot tell the unit of {path}: the camera file has {' and '.join(map(str, stated))}, and the nearest "
            f"readings, about {near:g}, would be {readings}. Give --depth-scale: {SCALES}."
        )
    units = "millimetres" if kind == "integer" else "metres or in millimetres"
    raise InputError(
        f"Cannot tell the unit of {path}: its nearest readings are about {near:g}, which is not "
        f"{INFERRED_RANGE[0]:g} to {INFERRED_RANGE[1]:g} m in {units}. Give --depth-scale: {SCALES}."
    )


def _meanings(key: str, text: str, is_bop: bool) -> tuple[float, ...]:
    if scale := UNIT_NAMES.get(plain(text).removesuffix("s")):
        return (scale,)
    try:
        value = float(text)
    except ValueError:
        return ()
    if not (math.isfinite(value) and value > 0):
        return ()
    if is_bop:
        scales = [value / 1000]
    elif value <= 1:  # metres or millimetres per unit
        scales = [value, value / 1000] if value >= 0.01 else [value]
    elif value < 100:  # millimetres per unit, or its inverse
        scales = [value / 1000, 0.001 / value]
    else:  # units per metre; RealSense's advanced mode gives its depth units in micrometres
        scales = [1 / value, value / 1e6] if "unit" in key and "per" not in key else [1 / value]
    return tuple(map(_rounded, scales))


def _rounded(scale: float) -> float:
    """Drop the digits that float32 adds, as in RealSense's 0.0010000000474974513."""
    return float(f"{scale:.6g}")


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]
