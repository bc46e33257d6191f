"""Validated types for the values in a scene. Where a mistake is obvious, such as a wrong unit, the error says so."""

import math
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from surehand.errors import pick, unknown
from surehand.robot.poses import UNIT_TOLERANCE
from surehand.sim_envs.scenes.shapes import COLORS

# Limits in metres. A number beyond them must be in another unit, since nothing on a table is so large, far or small.
MAX_EXTENT, MAX_COORDINATE, MIN_LONGEST_EXTENT, MIN_EXTENT = 1.5, 2.0, 0.002, 0.0001
MIN_MASS = 1e-5  # kilograms
SUSPICIOUS_MASS = 10.0  # kilograms; a larger mass that also exceeds `MAX_DENSITY` must have been given in grams
MAX_DENSITY = 22_600.0  # kilograms per cubic metre of the densest metal
MAX_FRICTION = 10.0
MIN_CRUSH_FORCE = 0.1  # newtons
MAX_GIVE = 0.1  # metres; a larger give must be in millimetres
MAX_ANGLE = 4 * math.pi  # radians; a larger angle must have been given in degrees

_EXAMPLES = {
    "instruction": '"put the red can in the bin"',
    "name": '"soda"',
    "object": '"soda"',
    "color": '"blue"',
    "at_seconds": "1.0",
    "position": "[0.5, 0.1]",
}
_shown = reprlib.repr


def validate_keys(data: Any, fields: Mapping[str, FieldInfo], also: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the table `data` with its keys spelt as in `fields` or `also`.

    Raises `ValueError` if a key is unknown, repeated, or required but missing.
    """
    if not isinstance(data, Mapping):
        raise ValueError(f"expected a table with the keys {', '.join(fields)}, not {_shown(data)}")
    valid = [*fields, *also]
    result = {}
    for given, value in data.items():
        key = given if given in fields else _respelt(str(given), valid)
        if key not in valid:
            raise unknown("key", given, valid)
        if key in result:
            raise ValueError(f"{key} is given twice, in two spellings; keep one")
        result[key] = value
    for key, field in fields.items():
        if key not in result and field.is_required():
            raise ValueError(f"{key} is missing; add it, as in {key} = {_EXAMPLES.get(key, '...')}")
    return result


def _respelt(key: str, valid: list[str]) -> str | None:
    spellings = {name.replace("_", ""): name for name in valid} | {"colour": "color"}
    return spellings.get(re.sub(r"[-_ ]", "", key))


def check_kilograms(mass: float, extents: tuple[float, ...]) -> None:
    """Raise `ValueError` if `mass` is so large for an object of this size that it must be in grams."""
    if mass > SUSPICIOUS_MASS and mass > MAX_DENSITY * math.prod(extents):
        raise ValueError(
            f"mass: {mass:g} kilograms is denser than any metal at this size. If that is grams, write "
            f"{mass / 1000:g}; for an object that cannot be moved, set fixed = true"
        )


def in_metres(lengths: tuple[float, ...]) -> str:
    """Suggest the values in metres for lengths that were given in millimetres or centimetres."""
    return f"{format_list(lengths, 1e-3)} if that is millimetres, or {format_list(lengths, 1e-2)} if centimetres"


def format_list(lengths: Any, scale: float = 1.0) -> str:
    return f"[{', '.join(f'{length * scale:.4g}' for length in lengths)}]"


def _number(value: Any) -> float:
    if isinstance(value, str):
        raise ValueError(f"{_shown(value)} is text, not a number; write a number like 0.5, with no quotes or unit")
    is_number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not (is_number and abs(value) < 1e30):
        raise ValueError(f"{_shown(value)} is not a finite number; write a number like 0.5")
    return float(value)


def _numbers(value: Any, count: int, form: str) -> tuple[float, ...]:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != count:
        raise ValueError(f"expected {count} numbers, not {_shown(value)}; write {form}")
    return tuple(_number(item) for item in value)


def _within(low: float, high: float, wanted: str) -> BeforeValidator:
    def check(value: Any) -> float:
        if not low <= (number := _number(value)) <= high:
            raise ValueError(f"{number:g} is out of range; give {wanted}")
        return number

    return BeforeValidator(check)


def _extents(value: Any) -> tuple[float, ...]:
    size = _numbers(value, 3, "the full extents [x, y, z] in metres")
    if min(size) < MIN_EXTENT or max(size) < MIN_LONGEST_EXTENT:
        raise ValueError(
            f"{format_list(size)} is too small; give metres, each extent at least {MIN_EXTENT:g} "
            f"and one at least {MIN_LONGEST_EXTENT:g}"
        )
    if max(size) > MAX_EXTENT:
        raise ValueError(f"{format_list(size)} is too large: sizes are in metres. Write {in_metres(size)}")
    return size


def _spot(value: Any) -> tuple[float, ...]:
    spot = _numbers(value, 2, "[x, y] in metres (the height follows from what the object stands on)")
    if max(map(abs, spot)) > MAX_COORDINATE:
        raise ValueError(f"{format_list(spot)} is out of reach: positions are in metres. Write {in_metres(spot)}")
    return spot


def _angle(value: Any) -> float:
    if abs(angle := _number(value)) > MAX_ANGLE:
        raise ValueError(f"angles are in radians; if {angle:g} is degrees, write {math.radians(angle):.4g}")
    return angle


def _direction(value: Any) -> tuple[float, ...]:
    direction = _numbers(value, 3, "a vector [x, y, z]")
    if not 1e-6 < math.hypot(*direction) < 1e6:
        raise ValueError(f"{format_list(direction)} is not a direction; give a unit vector, such as [0, 0, 1]")
    return direction


def _quaternion(value: Any) -> tuple[float, ...]:
    quaternion = _numbers(value, 4, "a quaternion [x, y, z, w]")
    if abs(math.hypot(*quaternion) - 1) > UNIT_TOLERANCE:
        raise ValueError(
            f"{format_list(quaternion)} does not have length 1; give a unit quaternion, such as [0.707, 0, 0, 0.707]"
        )
    return quaternion


def _seed(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"{_shown(value)} is not a valid seed; give a whole number from 0 up, with no quotes")
    return int(value)


def _rgb(value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        return COLORS[pick("colour", value, COLORS)]
    rgb = _numbers(value, 3, "[r, g, b] in 0..1, or a colour's name")
    if min(rgb) < 0 or max(rgb) > 1:
        fix = f"if that is 0..255, write {format_list(rgb, 1 / 255)}" if min(rgb) >= 0 and 2 <= max(rgb) <= 255 else ""
        raise ValueError(f"{format_list(rgb)} is outside 0..1; {fix or 'give three shares in that range, or a name'}")
    return rgb


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, not {_shown(value)}")
    return " ".join(value.split())


def _name(value: Any) -> str:
    if not (name := _text(value)):
        raise ValueError("it is empty; give a name")
    return name


def _names(value: Any) -> str | tuple[str, ...]:
    return tuple(_name(item) for item in value) if isinstance(value, list | tuple) else _name(value)


def _phrases(value: Any) -> tuple[str, ...]:
    return tuple(_name(item) for item in (value if isinstance(value, list | tuple) else [value]))


def _flag(value: Any) -> bool:
    if isinstance(value, str) and value.strip().lower() in ("true", "yes", "false", "no"):
        return value.strip().lower() in ("true", "yes")
    if value not in (True, False):
        raise ValueError(f"expected true or false, not {_shown(value)}")
    return bool(value)


Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[str | tuple[str, ...], BeforeValidator(_names)]
Phrases = Annotated[tuple[str, ...], BeforeValidator(_phrases)]
Seed = Annotated[int, BeforeValidator(_seed)]
Flag = Annotated[bool, BeforeValidator(_flag)]
Share = Annotated[float, _within(0, 1, "a share from 0 to 1")]
Seconds = Annotated[float, _within(0, math.inf, "seconds from 0 up")]
Height = Annotated[float, _within(0, MAX_EXTENT, f"metres from 0 to {MAX_EXTENT:g}")]
Mass = Annotated[float, _within(MIN_MASS, math.inf, f"kilograms, at least {MIN_MASS:.5f}")]
Friction = Annotated[float, _within(1e-6, MAX_FRICTION, f"a coefficient above 0 and up to {MAX_FRICTION:g}")]
CrushForce = Annotated[float, _within(MIN_CRUSH_FORCE, math.inf, f"newtons, at least {MIN_CRUSH_FORCE:g}")]
Give = Annotated[float, _within(0, MAX_GIVE, f"metres from 0 to {MAX_GIVE:g}, such as 0.004 for 4 mm")]
Angle = Annotated[float, BeforeValidator(_angle)]
Extents = Annotated[tuple[float, float, float], BeforeValidator(_extents)]
Spot = Annotated[tuple[float, float], BeforeValidator(_spot)]
Direction = Annotated[tuple[float, float, float], BeforeValidator(_direction)]
Orientation = Annotated[tuple[float, float, float, float], BeforeValidator(_quaternion)]
Rgb = Annotated[tuple[float, float, float], BeforeValidator(_rgb)]
"""A colour's name, or red, green and blue in 0..1."""
