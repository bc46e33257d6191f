import cv2
import numpy as np
import pytest
from folders import SHARED

from surehand.robot.alignment import Alignment, check_alignment
from surehand.robot.colour_order import looks_swapped
from surehand.robot.formats.image_files import read_depth, read_rgb

REAL = SHARED / "data" / "rgbd"
BOXES = [(150, 140, 90, 110, (210, 30, 30)), (380, 90, 70, 120, (30, 70, 200)), (300, 290, 80, 80, (40, 170, 40))]


def scene(table=(175, 150, 120)):
    rgb, depth = np.full((480, 640, 3), table, np.uint8), np.linspace([0.7] * 640, 0.4, 480, dtype=np.float32)
    for x, y, width, height, colour in BOXES:
        rgb[y : y + height, x : x + width] = colour
        depth[y : y + height, x : x + width] -= 0.06
    return rgb, depth


def displaced(depth, zoom, shift):
    """The depth image that this zoom and shift would put right."""
    warp = np.column_stack([zoom * np.eye(2), (1 - zoom) * np.array([319.5, 239.5]) + shift])
    return cv2.warpAffine(depth, warp, (640, 480), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)


@pytest.mark.parametrize(("zoom", "shift"), [(1, (12, 0)), (1, (0, -30)), (1.45, (-20, 0)), (0.8, (0, 0))])
def test_the_zoom_and_shift_of_unaligned_depth_are_found(zoom, shift):
    rgb, depth = scene()
    found = check_alignment(rgb, displaced(depth, zoom, shift))
    assert found.zoom == pytest.approx(zoom, rel=0.03)
    assert found.shift == pytest.approx(shift, abs=4)
    assert "not aligned" in found.problem


def test_an_aligned_pair_passes_and_a_pair_with_no_shared_edges_gets_no_verdict():
    rgb, depth = scene()
    assert check_alignment(rgb, depth) == check_alignment(rgb, displaced(depth, 1, (2, 0))) == Alignment()
    assert Alignment().problem == ""
    assert check_alignment(rgb, np.full_like(depth, np.nan)) is None
    assert check_alignment(np.random.default_rng(0).integers(0, 256, rgb.shape, np.uint8), depth) is None


def test_swapped_channels_show_on_a_wooden_table_and_not_on_a_grey_one():
    wood, grey = scene()[0], scene((128, 128, 128))[0]
    assert [looks_swapped(rgb) for rgb in (wood, wood[..., ::-1], grey, grey[..., ::-1])] == [False, True, False, False]


@pytest.mark.skipif(not REAL.is_dir(), reason=f"the real frames are not at {REAL}")
@pytest.mark.parametrize("name", ["learn6", "learn17", "learn28", "learn38"])
def test_real_frames_raise_an_alarm_only_when_spoilt(name):
    rgb, depth = read_rgb(REAL / f"{name}_rgb.png"), read_depth(REAL / f"{name}_depth.png")[0]
    assert check_alignment(rgb, depth) == Alignment()
    assert check_alignment(rgb, displaced(depth, 1.45, (-20, 0))).problem
    assert (looks_swapped(rgb), looks_swapped(rgb[..., ::-1])) == (False, True)
