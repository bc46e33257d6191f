"""Camera presets: the `[camera]` keys that `preset = "NAME"` stands for. docs/robot.md gives the sources."""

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


def apply_preset(camera: dict[str, Any]) -> None:
    """Replace the `preset` key of a `[camera]` table by the preset's values, except those that the table gives.

    If the table gives another image size and no `focal_px`, the picture is scaled and then cropped to that size, as
    the camera itself does. If it gives only one side, the other keeps the aspect ratio.
    """
    if "preset" not in camera:
        return
    if not isinstance(name := camera.pop("preset"), str):
        raise InputError(f"camera.preset must be one name in quotes: {', '.join(PRESETS)}.")
    preset = dict(PRESETS[pick("camera preset", name, PRESETS)])
    sides = [side for side in ("width", "height") if isinstance(camera.get(side), int | float)]
    scale = max((camera[side] / preset[side] for side in sides), default=1.0)
    for key in ("width", "height", "focal_px"):
        scaled = preset.pop(key) * scale
        if "intrinsics" not in camera:
            preset[key] = scaled if key == "focal_px" else round(scaled, 0)
    camera.update(preset | camera)
