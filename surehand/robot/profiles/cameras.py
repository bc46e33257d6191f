"""Camera presets: the camera's keys that `preset = "NAME"` stands for. docs/robot.md gives the sources."""

from typing import Any

from surehand.errors import InputError, pick

# Depth is aligned to colour, so the field of view is the colour camera's. The near limit depends on the resolution.
PRESETS: dict[str, dict[str, Any]] = {
    "d405": {
        "width": 848,
        "height": 480,
        "focal_px": 442.0,  # 87 x 58 degrees, to within 1
        "min_range": 0.07,
        "housing": (0.042, 0.042, 0.023),
        "housing_shift": 0.009,
    },
    "d435": {
        "width": 1280,
        "height": 720,
        "focal_px": 931.0,  # 69 x 42 degrees
        "min_range": 0.28,
        "housing": (0.09, 0.025, 0.025),
        "housing_shift": 0.0325,
    },
}
PRESET_KEYS = tuple(PRESETS["d435"])
FIXED_DEFAULTS: dict[str, Any] = {
    "width": 640,
    "height": 480,
    "focal_px": 460.0,  # 70 x 55 degrees
    "min_range": 0.2,
    "housing": (0.09, 0.025, 0.025),
}
"""The keys that a fixed camera's table may leave out."""


def apply_preset(camera: dict[str, Any], key: str) -> None:
    """Replace the `preset` key of a camera's table by the preset's values. `key` names the table in messages."""
    if "preset" not in camera:
        return
    if not isinstance(name := camera.pop("preset"), str):
        raise InputError(f"{key}.preset must be one name in quotes: {', '.join(PRESETS)}.")
    camera.update(fill_in(camera, PRESETS[pick("camera preset", name, PRESETS)]))


def fill_in(camera: dict[str, Any], preset: dict[str, Any]) -> dict[str, Any]:
    """Return a camera's table with the preset's values for the keys that it leaves out.

    If the table gives another image size and no `focal_px`, the picture is scaled and then cropped to that size, as
    the camera itself does. If it gives only one side, the other keeps the aspect ratio.
    """
    preset = dict(preset)
    sides = [side for side in ("width", "height") if isinstance(camera.get(side), int | float)]
    scale = max((camera[side] / preset[side] for side in sides), default=1.0)
    for key in ("width", "height", "focal_px"):
        scaled = preset.pop(key) * scale
        if "intrinsics" not in camera:
            preset[key] = scaled if key == "focal_px" else round(scaled, 0)
    return preset | camera
